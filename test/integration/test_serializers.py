"""The serializers, against Java's own."""

import math
import random
import struct
import uuid

from harness import run_java

ORACLE = """
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.common.serialization.*;

public class SerializerOracle {
    static <T> byte[] run(Serializer<T> serializer, String encoding, T value) {
        serializer.configure(Map.of("serializer.encoding", encoding), false);
        return serializer.serialize("topic", value);
    }

    static byte[] serialize(String name, String encoding, String text) {
        return switch (name) {
            case "string" -> run(new StringSerializer(), encoding, text);
            case "uuid" -> run(new UUIDSerializer(), encoding, UUID.fromString(text));
            case "short" -> run(new ShortSerializer(), encoding, Short.valueOf(text));
            case "integer" -> run(new IntegerSerializer(), encoding, Integer.valueOf(text));
            case "long" -> run(new LongSerializer(), encoding, Long.valueOf(text));
            case "float" -> run(new FloatSerializer(), encoding, Float.valueOf(text));
            case "double" -> run(new DoubleSerializer(), encoding, Double.valueOf(text));
            case "boolean" -> run(new BooleanSerializer(), encoding, Boolean.valueOf(text));
            default -> run(new ByteArraySerializer(), encoding,
                HexFormat.of().parseHex(text.substring(2)));
        };
    }

    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] parts = line.split(" ", -1);
            String text = new String(HexFormat.of().parseHex(parts[2]), StandardCharsets.UTF_8);
            System.out.println(HexFormat.of().formatHex(serialize(parts[0], parts[1], text)));
        });
    }
}
"""
UNICODE = ["UTF-8", "UTF-16", "UTF-16BE", "UTF-16LE", "UTF-32", "UTF-32BE", "UTF-32LE"]
SINGLE_BYTE = ["US-ASCII", "ISO-8859-1", "ISO-8859-2", "ISO-8859-15", "KOI8-R"]
SINGLE_BYTE += ["windows-1250", "windows-1251", "windows-1252"]
generator = random.Random(4)


def integers(bits):
    edges = [0, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))]
    spread = [generator.randrange(-(2**n), 2**n) for n in range(bits) for _ in range(5)]
    return [str(number) for number in edges + spread]


def reals(layout):
    numbers = [
        struct.unpack(layout, generator.randbytes(struct.calcsize(layout))) for _ in range(300)
    ]
    finite = [repr(number) for (number,) in numbers if math.isfinite(number)]
    return ["NaN", "Infinity", "-Infinity", "0", "1.00000005960464477539062500001", *finite]


def strings(encoding):
    if encoding in UNICODE:
        spans = [range(1, 0x80), range(0x80, 0x800), range(0x800, 0xD800), range(0x10000, 0x110000)]
        letters = [chr(code) for span in spans for code in generator.sample(span, 100)]
    else:
        letters = list(bytes(range(1, 256)).decode(encoding, errors="ignore"))
    words = ["".join(generator.choices(letters, k=length)) for length in range(100)]
    return [*words, "".join(letters)]


def generated_cases():
    """(serializer, encoding, the SQL types to send them as, values as text)"""
    uuids = [str(uuid.UUID(bytes=generator.randbytes(16))).upper() for _ in range(100)]
    yield "short", "UTF-8", ["int2", "int8", "float4", "text"], integers(16)
    yield "integer", "UTF-8", ["int4", "numeric(12,2)", "float8", "jsonb"], integers(32)
    yield "long", "UTF-8", ["int8", "numeric", "text"], integers(64)
    yield "float", "UTF-8", ["float4", "numeric", "text"], reals("f")
    yield "double", "UTF-8", ["float8", "numeric", "text"], reals("d")
    yield "double", "UTF-8", ["int8"], integers(64)
    yield "double", "UTF-8", ["float8", "float4", "text"], ["-0"]
    yield "boolean", "UTF-8", ["bool", "text"], ["true", "false"]
    yield "bytes", "UTF-8", ["bytea"], ["\\x" + generator.randbytes(n).hex() for n in range(200)]
    yield "uuid", "UTF-8", ["uuid", "text"], uuids
    yield "uuid", "UTF-16", ["uuid"], uuids
    for encoding in UNICODE + SINGLE_BYTE:
        yield "string", encoding, ["text"], strings(encoding)


def test_thousands_of_values_get_javas_bytes(db, kafka, topic):
    connection, lines = db.connect(), []
    for serializer, encoding, types, texts in generated_cases():
        name = {"bytes": "ByteArray", "uuid": "UUID"}.get(serializer, serializer.title())
        settings = {
            "key.serializer": serializer,
            "value.serializer": f"org.apache.kafka.common.serialization.{name}Serializer",
            "serializer.encoding": encoding,
        }
        db.configure(settings, topic=topic)
        for cast in types:
            send = f"SELECT kafka_send(%s, t::{cast}, t::{cast}) FROM unnest(%s::text[]) t"
            connection.execute(send, [topic, texts])
            lines += [f"{serializer} {encoding} {text.encode().hex()}\n" for text in texts]
    expected = run_java(ORACLE, input="".join(lines)).splitlines()
    db.flush()
    records = kafka.read(topic)
    assert len(records) == len(lines) > 5000
    for line, java, record in zip(lines, expected, records, strict=True):
        assert record.key.hex() == record.value.hex() == java, line


def test_a_partitioner_function_places_by_key_or_by_message(db, kafka, make_topic):
    by_key, by_header = make_topic(partitions=5), make_topic(partitions=5)
    db.sql("""
        CREATE FUNCTION number_in(key bytea) RETURNS int RETURN convert_from(key, 'UTF8')::int;
        CREATE FUNCTION tenant_of(m kproducer.message) RETURNS bigint
            RETURN (m.headers ->> 'tenant')::bigint""")
    db.configure({"partitioner": "public.number_in"}, topic=by_key)
    db.configure({"partitioner": "public.tenant_of"}, topic=by_header)
    db.sql(f"""
        SELECT kafka_send('{by_key}', n, n),
               kafka_send('{by_header}', NULL, n, jsonb_build_object('tenant', n + 5e12))
        FROM generate_series(-20, 20) n;
        SELECT kafka_send('{by_key}', 'not a number', 3, partition => 3)""")
    db.flush()
    assert all(r.partition == (int(r.value) & 0x7FFFFFFF) % 5 for r in kafka.read(by_key, 42))
    assert all(r.partition == int(r.value) % 5 for r in kafka.read(by_header, 41))
