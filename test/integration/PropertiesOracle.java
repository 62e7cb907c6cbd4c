import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.config.types.Password;
import org.apache.kafka.common.security.JaasContext;

/** Reads hexadecimal texts, one a line, and prints the value of a property or a JAAS option. */
public class PropertiesOracle {
    static String property(String text, String name) throws IOException {
        Properties properties = new Properties();
        // At the very end, Java takes a lone backslash for a property without a name.
        properties.load(new StringReader(text + "\n\n"));
        if (!Set.of(name).containsAll(properties.keySet())) throw new IllegalArgumentException();
        return properties.getProperty(name, "").trim();
    }

    static String option(String text, String name) {
        JaasContext jaas = JaasContext.loadClientContext(Map.of("sasl.jaas.config", new Password(text)));
        return (String) jaas.configurationEntries().get(0).getOptions().get(name);
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments[0].equals("names")) ProducerConfig.configNames().forEach(System.out::println);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        HexFormat hex = HexFormat.of();
        for (String line; (line = input.readLine()) != null; ) {
            String text = new String(hex.parseHex(line), StandardCharsets.UTF_8);
            try {
                String value = arguments[0].equals("jaas") ? option(text, arguments[1]) : property(text, arguments[1]);
                System.out.println(hex.formatHex(value.getBytes(StandardCharsets.UTF_8)));
            } catch (RuntimeException refused) {
                System.out.println("refused");
            }
        }
    }
}
