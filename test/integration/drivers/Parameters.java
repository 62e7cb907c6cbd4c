import java.sql.DriverManager;
import java.util.UUID;

/** Takes pairs of a kind of value and a statement, and runs each with such a parameter. */
public class Parameters {
    public static void main(String[] arguments) throws Exception {
        try (var connection = DriverManager.getConnection(System.getenv("DATABASE_URL"))) {
            for (int i = 0; i < arguments.length; i += 2) {
                try (var statement = connection.prepareStatement(arguments[i + 1])) {
                    switch (arguments[i]) {
                        case "text" -> statement.setString(1, "café");
                        case "integer" -> statement.setLong(1, 42);
                        case "uuid" -> statement.setObject(1, new UUID(0, 42));
                        case "bytes" -> statement.setBytes(1, new byte[] {0, -1, 'a'});
                        default -> statement.setString(1, "{\"a\": \"b\"}");
                    }
                    statement.execute();
                } catch (java.sql.SQLException error) {
                    System.out.println(arguments[i + 1] + ": " + error);
                }
            }
        }
    }
}
