import java.io.InputStream;
import java.io.OutputStream;
import java.util.HexFormat;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecord;
import org.apache.flink.formats.avro.AvroRowDataDeserializationSchema;
import org.apache.flink.formats.avro.AvroToRowDataConverters;
import org.apache.flink.formats.avro.RegistryAvroDeserializationSchema;
import org.apache.flink.formats.avro.SchemaCoder;
import org.apache.flink.formats.avro.typeutils.AvroSchemaConverter;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.RowType;

/**
 * Reads one message as Flink's avro-confluent format does, into the table that Flink makes of the
 * schema. Arguments: the schema, and the message in hex. Prints each column's name, type and value.
 */
public class FlinkReader {
    record KnownSchema(String text) implements SchemaCoder {
        public Schema readSchema(InputStream in) throws java.io.IOException {
            in.skipNBytes(5);
            return new Schema.Parser().parse(text);
        }

        public void writeSchema(Schema schema, OutputStream out) {}
    }

    public static void main(String[] arguments) throws Exception {
        RowType table = (RowType) AvroSchemaConverter.convertToDataType(arguments[0]).getLogicalType();
        var records = new RegistryAvroDeserializationSchema<>(GenericRecord.class,
            AvroSchemaConverter.convertToSchema(table), () -> new KnownSchema(arguments[0]));
        RowData row = new AvroRowDataDeserializationSchema(records,
            AvroToRowDataConverters.createRowConverter(table), null)
            .deserialize(HexFormat.of().parseHex(arguments[1]));
        for (int i = 0; i < table.getFieldCount(); i++) {
            Object value = RowData.createFieldGetter(table.getTypeAt(i), i).getFieldOrNull(row);
            System.out.println(table.getFieldNames().get(i) + "|" + table.getTypeAt(i) + "|" + value);
        }
    }
}
