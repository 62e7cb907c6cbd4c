CREATE EXTENSION kproducer;
-- Paused from the start, and with this server's own address, so that nothing else is contacted.
SELECT '127.0.0.1:' || current_setting('port') AS address \gset
SELECT kproducer.configure(jsonb_build_object('bootstrap.servers', :'address',
    'schema.registry.url', 'http://' || :'address')), kproducer.pause();
\pset format unaligned
\set VERBOSITY terse

-- Derived schemas
CREATE TYPE place AS (name text);
CREATE TABLE orders (id bigint NOT NULL, total numeric(10, 2), rounded numeric(3, -2), exact numeric,
    tags text[], placed timestamptz, home place, office place);
INSERT INTO orders (id) VALUES (1);
SELECT count(kproducer.configure('value.serializer=' || format, format))
FROM unnest('{avro,protobuf,json_schema}'::text[]) format;
SELECT count(kafka_send(format, orders)) FROM orders, unnest('{avro,protobuf,json_schema}'::text[]) format;
SELECT format, record_name, definition FROM kproducer.schemas ORDER BY format;

-- A change to a type inside the row is noticed.
ALTER TYPE place ADD ATTRIBUTE floor int;
SELECT count(kafka_send('protobuf', orders)) FROM orders;
SELECT count(*) FROM kproducer.schemas WHERE definition LIKE '%floor = 2%';

-- What a derived schema cannot hold
SELECT kafka_send('avro', ROW(ARRAY[[1], [2]]));
SELECT kafka_send('avro', ROW('24:00'::time));
SELECT kafka_send('protobuf', ROW(ARRAY[1, NULL]));
SELECT kafka_send('protobuf', ROW('0044-03-15 BC'::date));

-- A mismatch with a given schema names the field.
SELECT kproducer.configure(jsonb_build_object('value.serializer', 'avro', 'value.schema', '{
    "type": "record", "name": "Order", "fields": [
        {"name": "id", "type": "int"},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW"]}, "default": "NEW"},
        {"name": "line", "default": null, "type": ["null", {"type": "record", "name": "Line", "fields": [
            {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}}]}]},
        {"name": "day", "type": ["null", {"type": "int", "logicalType": "date"}]},
        {"name": "note", "type": ["null", "string"]}]}'), 'given');
SELECT kafka_send('given', '{"id": 1}') IS NOT NULL AS sent;
SELECT kafka_send('given', '{}');
SELECT kafka_send('given', '{"id": null}');
SELECT kafka_send('given', '{"id": "1"}');
SELECT kafka_send('given', '{"id": 1.5}');
SELECT kafka_send('given', '{"id": 2147483648}');
SELECT kafka_send('given', '{"id": 1, "note": 1}');
SELECT kafka_send('given', '{"id": 1, "nose": "a"}');
SELECT kafka_send('given', '{"id": 1, "state": "OLD"}');
SELECT kafka_send('given', '{"id": 1, "day": "2023-02-29"}');
SELECT kafka_send('given', '{"id": 1, "line": {"price": 1.005}}');
SELECT kafka_send('given', '{"id": 1, "line": {"price": 100}}');
SELECT kafka_send('given', '{"id": 1, "line": []}');
SELECT kafka_send('given', '{"id": 1');
SELECT kafka_send('given', r) FROM (SELECT now() - now() AS id) r;
SELECT kafka_send('given', r) FROM (SELECT 1 AS id, 2 AS extra) r;
SELECT kafka_send('given', 1);

SELECT kproducer.configure('value.serializer=protobuf
    value.schema=message M {}', 'encoded');
SELECT kafka_send('encoded', ROW(1));

-- A schema that cannot be used is refused when it is set.
CREATE FUNCTION problem(format text, schema text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM kproducer.configure(jsonb_build_object('value.serializer', format, 'value.schema', schema), 'bad');
    RETURN 'accepted';
EXCEPTION WHEN invalid_parameter_value THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN concat_ws(' ', SQLERRM, nullif(detail, ''));
END
$$;
SELECT problem(format, schema) FROM (VALUES
    ('avro', '{"type": '), ('avro', '"integer"'), ('avro', '{"type": "record", "name": "R"}'),
    ('avro', '{"type": "record", "fields": []}'), ('avro', '{"type": "array"}'),
    ('avro', '{"type": "enum", "name": "E", "symbols": ["A", "A"]}'), ('avro', '[["int"]]'),
    ('avro', '{"type": "fixed", "name": "F", "size": -1}'),
    ('avro', '{"type": "bytes", "logicalType": "decimal", "precision": 1, "scale": 2}'),
    ('protobuf', '// message M {}'), ('protobuf', 'message M {'), ('json_schema', '[]')) AS bad (format, schema);
