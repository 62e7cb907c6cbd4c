import java.io.*;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Kafka's own client, for what the tests compare with. */
public class ProducerOracle {
    static final HexFormat HEX = HexFormat.of();

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "place" -> place(Integer.parseInt(arguments[1]));
            case "read" -> read(arguments[1], arguments[2].split(","), Integer.parseInt(arguments[3]));
            case "limit" -> limit(arguments[1], arguments[2], Double.parseDouble(arguments[3]));
            default -> throw new IllegalArgumentException(arguments[0]);
        }
    }

    /** The partition of each key, given as a line of hex. */
    static void place(int partitions) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(key ->
            System.out.println(BuiltInPartitioner.partitionForKey(HEX.parseHex(key), partitions)));
    }

    static void read(String servers, String[] topics, int count) {
        Map<String, Object> settings =
            Map.of("bootstrap.servers", servers, "isolation.level", "read_committed");
        var bytes = new ByteArrayDeserializer();
        var partitions = Arrays.stream(topics).map(topic -> new TopicPartition(topic, 0)).toList();
        var output = new StringBuilder();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            for (int polls = 0; count > 0 && polls < 600; polls++)
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    output.append(record.topic() + " " + HEX.formatHex(record.value()) + "\n");
                    count--;
                }
        }
        System.out.print(output);
    }

    static void limit(String servers, String clientId, double bytesPerSecond) throws Exception {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", servers))) {
            var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, clientId));
            var quota = new ClientQuotaAlteration.Op("producer_byte_rate", bytesPerSecond);
            admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(quota))))
                .all().get();
        }
    }
}
