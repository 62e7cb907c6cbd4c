CREATE EXTENSION kproducer;
\set SHOW_CONTEXT never
SELECT kafka_send('orders', 'too early');
-- Paused from the start, and with this server's own address, so that nothing else is contacted.
SELECT '127.0.0.1:' || current_setting('port') AS address \gset
SELECT kproducer.configure('bootstrap.servers=' || :'address'), kproducer.pause();

CREATE FUNCTION sent() RETURNS TABLE (key text, value text, headers jsonb) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT encode(o.key, 'escape'), encode(o.value, 'escape'), o.headers
        FROM kproducer.outbox o WHERE o.topic = current_setting('test.topic') ORDER BY o.id;
END
$$;

-- Every mix of literals, NULLs, parameters and types finds its overload.
SET test.topic = 'mixes';
CREATE DOMAIN code AS varchar(5);
PREPARE untyped AS SELECT kafka_send($1, $2, $3) IS NOT NULL AS ok;
PREPARE half_typed AS SELECT kafka_send('mixes', 1, $1, $2) IS NOT NULL AS ok;
EXECUTE untyped('mixes', 'k', 'v');
EXECUTE half_typed('v', '{"h": 1}');
SELECT count(id) FROM (VALUES
    (kafka_send('mixes', 'keyless')),
    (kafka_send('mixes', NULL)),
    (kafka_send('mixes', 1.50)),
    (kafka_send('mixes', NULL, NULL)),
    (kafka_send('mixes', 'k', true)),
    (kafka_send('mixes', 2, 'v')),
    (kafka_send('mixes', 'a'::varchar, 'b'::code)),
    (kafka_send('mixes', 'a'::name, 'b'::char(3))),
    (kafka_send('mixes', ARRAY[1, 2], ROW(1, 'x'))),
    (kafka_send('mixes', 12.5::money, '\x00ff'::bytea)),
    (kafka_send(value => 'named', topic => 'mixes')),
    (kafka_send('mixes', value => 'named', key => 3, producer => 'default')),
    (kafka_send('mixes', NULL, 'v', '[{"b": "1"}, {"a": null}, {"b": {"c": 2}}]')),
    (kafka_send('mixes', NULL, 'v', 'null'))) AS sends (id);
SELECT * FROM sent();

-- Bad input
\set VERBOSITY default
SELECT kafka_send(NULL, 'v');
SELECT kafka_send('', 'v');
SELECT kafka_send('..', 'v');
SELECT kafka_send('my orders', 'v');
SELECT kafka_send(repeat('t', 250), 'v');
SELECT kafka_send('t', 'k', 'v', '"text"');
SELECT kafka_send('t', 'k', 'v', '[{"a": 1, "b": 2}]');
SELECT kafka_send('t', 'k', 'v', '[["a", "b"]]');
SELECT kafka_send('t', 'k', 'v', partition => -1);
SELECT kafka_send('t', 'k', 'v', event_time => '1969-12-31 23:59:59.999999+00');
SELECT kafka_send('t', 'k', 'v', event_time => 'infinity');
SELECT kafka_send('t', 'k', 'v', producer => 'other');
SELECT kafka_send('t', repeat('x', 1048576));
SELECT kproducer.configure('{"max.request.size": 8000000, "buffer.memory": 4000000}');
SELECT kafka_send('t', repeat('x', 4000000));
BEGIN READ ONLY;
SELECT kafka_send('t', 'v');
ROLLBACK;
SELECT count(*) FROM kproducer.outbox WHERE topic <> 'mixes';

-- A cast to json that a user has written is not called, so it borrows nobody's rights.
SET test.topic = 'casts';
CREATE TYPE mood AS ENUM ('calm');
CREATE FUNCTION mood_json(mood) RETURNS json LANGUAGE plpgsql AS $$ BEGIN RAISE 'called'; END $$;
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
SELECT count(kafka_send('casts', 'sent'::regproc, ROW('calm'::mood, 'mood'::regtype)));
SELECT * FROM sent();

-- Serializers: what fits, and what does not.
CREATE FUNCTION try(serializer text, expression text, encoding text DEFAULT 'UTF-8') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    topic text := 'try-' || nextval('tries');
BEGIN
    PERFORM kproducer.configure(jsonb_build_object('value.serializer', serializer,
        'serializer.encoding', encoding), topic);
    EXECUTE format('SELECT kafka_send(%L, %s)', topic, expression);
    RETURN topic;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || regexp_replace(SQLERRM, '.*?": ', '');
END
$$;
CREATE SEQUENCE tries;
CREATE FUNCTION reversed(text) RETURNS bytea RETURN convert_to(reverse($1), 'UTF8');
CREATE FUNCTION type_name(anyelement) RETURNS bytea LANGUAGE sql
    AS $$ SELECT convert_to(pg_typeof($1)::text, 'UTF8') $$;
CREATE TABLE tried AS
SELECT row_number() OVER () AS n, serializer, expression, try(serializer, expression, encoding)
FROM (VALUES
    ('short', '32767', 'UTF-8'), ('short', '32768', 'UTF-8'), ('short', '-32769', 'UTF-8'),
    ('integer', $$E' 42\n'$$, 'UTF-8'), ('integer', '1.5', 'UTF-8'), ('integer', $$''$$, 'UTF-8'),
    ('long', '9223372036854775808', 'UTF-8'), ('long', $$'NaN'::float8$$, 'UTF-8'),
    ('long', '1e19::float8', 'UTF-8'), ('long', 'NULL', 'UTF-8'), ('long', 'ARRAY[1]', 'UTF-8'),
    ('float', '1e39::float8', 'UTF-8'), ('float', '1e-50', 'UTF-8'), ('double', $$'1,5'$$, 'UTF-8'),
    ('double', $$'inf'::float8 - 'inf'$$, 'UTF-8'), ('boolean', $$'Yes'$$, 'UTF-8'),
    ('boolean', '2', 'UTF-8'), ('uuid', $$'a0ee'$$, 'UTF-8'), ('void', 'NULL', 'UTF-8'),
    ('void', '1', 'UTF-8'), ('bytes', '1', 'UTF-8'), ('string', $$'\xff'::bytea$$, 'UTF-8'),
    ('string', '7', 'UTF-16'), ('string', 'chr(8364)', 'ISO-8859-1'), ('json', $$'a'$$, 'UTF-8'),
    ('public.reversed', $$'ab'$$, 'UTF-8'), ('public.reversed', 'NULL', 'UTF-8'),
    ('public.type_name', 'current_date', 'UTF-8')) AS cases (serializer, expression, encoding);
SELECT serializer, expression,
    CASE WHEN o.id IS NULL THEN try ELSE coalesce(o.value::text, 'null') END AS result
FROM tried LEFT JOIN kproducer.outbox o ON o.topic = try ORDER BY n;
