import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.Encoder;
import org.apache.avro.io.EncoderFactory;

/** Answers one question per line, each a JSON array, with Avro's own library. */
public class AvroOracle {
    static Schema parse(JsonNode text) {
        return new Schema.Parser().parse(text.asText());
    }

    /** Decodes the whole message, and encodes it again. */
    static String recode(Schema schema, String hex) throws Exception {
        BinaryDecoder in = DecoderFactory.get().binaryDecoder(HexFormat.of().parseHex(hex), null);
        Object value = new GenericDatumReader<>(schema).read(null, in);
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        Encoder out = EncoderFactory.get().directBinaryEncoder(bytes, null);
        new GenericDatumWriter<>(schema).write(value, out);
        return HexFormat.of().formatHex(bytes.toByteArray());
    }

    static String answer(JsonNode question) throws Exception {
        Schema schema = parse(question.get(1));
        return switch (question.get(0).asText()) {
            case "parse" -> "valid";
            case "recode" -> recode(schema, question.get(2).asText());
            default -> SchemaCompatibility
                .checkReaderWriterCompatibility(schema, parse(question.get(2))).getType().name();
        };
    }

    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            String answer;
            try {
                answer = answer(json.readTree(line));
            } catch (Exception problem) {
                answer = "error: " + problem;
            }
            System.out.println(json.writeValueAsString(answer));
        }
    }
}
