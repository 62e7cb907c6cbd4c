import io.apicurio.registry.utils.converter.AvroConverter;
import io.debezium.connector.jdbc.JdbcSinkConnectorTask;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.Converter;

/**
 * Feeds Debezium's JDBC sink through a Kafka Connect Avro converter. Arguments: the registry's URL,
 * the database's, and the table to create. Each line of input is "key,value" in hex.
 */
public class JdbcSink {
    static Converter converter(String registry, boolean isKey) {
        Converter converter = new AvroConverter<>();
        converter.configure(Map.of("apicurio.registry.url", registry,
            "apicurio.registry.as-confluent", "true", "apicurio.registry.use-id", "contentId",
            "apicurio.registry.headers.enabled", "false"), isKey);
        return converter;
    }

    static SchemaAndValue convert(Converter converter, String hex) {
        return converter.toConnectData("t", hex.isEmpty() ? null : HexFormat.of().parseHex(hex));
    }

    public static void main(String[] arguments) throws Exception {
        Converter keys = converter(arguments[0], true), values = converter(arguments[0], false);
        JdbcSinkConnectorTask task = new JdbcSinkConnectorTask();
        task.start(Map.of("name", "sink", "connection.url", arguments[1],
            "connection.username", "postgres", "connection.password", "none",
            "collection.name.format", arguments[2], "insert.mode", "upsert",
            "primary.key.mode", "record_key", "delete.enabled", "true", "schema.evolution", "basic"));
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        long offset = 0;
        for (String line; (line = lines.readLine()) != null; ) {
            String[] parts = line.split(",", -1);
            SchemaAndValue key = convert(keys, parts[0]), value = convert(values, parts[1]);
            task.put(List.of(new SinkRecord("t", 0, key.schema(), key.value(), value.schema(),
                value.value(), offset++)));
        }
        task.put(List.of()); // raises the last record's failure, if any
        task.stop();
        System.exit(0);
    }
}
