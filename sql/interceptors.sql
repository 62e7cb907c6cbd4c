CREATE EXTENSION kproducer;
-- Paused from the start, and with this server's own address, so that nothing else is contacted.
SELECT '127.0.0.1:' || current_setting('port') AS address \gset
SELECT kproducer.configure('bootstrap.servers=' || :'address'), kproducer.pause();
CREATE VIEW sent AS
    SELECT topic, encode(key, 'escape') AS key, encode(value, 'escape') AS value, headers
    FROM kproducer.outbox ORDER BY id;

CREATE FUNCTION stamp(m kproducer.message) RETURNS kproducer.message LANGUAGE plpgsql AS $$
BEGIN
    m.headers := m.headers || jsonb_build_object('saw', convert_from(m.value, 'UTF8'));
    RETURN m;
END
$$;
CREATE FUNCTION nines(m kproducer.message) RETURNS kproducer.message LANGUAGE plpgsql AS $$
BEGIN
    m.value := convert_to(replace(convert_from(m.value, 'UTF8'), '1', '9'), 'UTF8');
    RETURN m;
END
$$;

-- They run in order, before the serializers, which get a changed value in its own type.
CREATE TYPE pair AS (n int, tags text[]);
CREATE FUNCTION described(anyelement) RETURNS bytea LANGUAGE sql
    AS $$ SELECT convert_to(pg_typeof($1) || ' ' || $1::text, 'UTF8') $$;
SELECT kproducer.configure('interceptors.on.send = public.stamp, public.nines', 'before');
SELECT kproducer.configure('interceptors.on.send = public.nines, public.stamp
    value.serializer = short', 'after');
SELECT kproducer.configure('interceptors.on.send = public.nines
    value.serializer = public.described', 'typed');
SELECT count(id) FROM (VALUES
    (kafka_send('before', 1, 12, '{"mine": "kept"}')),
    (kafka_send('before', NULL)),
    (kafka_send('after', 1, 1)),
    (kafka_send('typed', 1.10)),
    (kafka_send('typed', ARRAY[[1, 2], [NULL, 1]])),
    (kafka_send('typed', ROW(1, '{a1}')::pair)),
    (kafka_send('typed', '{"a": 1}'::jsonb)),
    (kafka_send('typed', '1'::bytea))) AS sends (id);
TABLE sent;
\set VERBOSITY terse
SELECT kafka_send('typed', date '2001-01-11');

-- A new topic brings its own serializer.  An interceptor may send, and change the settings.
CREATE FUNCTION reroute(m kproducer.message) RETURNS kproducer.message LANGUAGE plpgsql AS $$
BEGIN
    PERFORM public.kafka_send('again.audit', m.topic, ROW(m.partition, m.event_time), m.headers);
    PERFORM kproducer.configure('key.serializer = json', 'again.moved');
    m.topic := 'again.moved';
    m.headers := NULL;
    m.event_time := m.event_time + interval '1 hour';
    RETURN m;
END
$$;
SELECT kproducer.configure('interceptors.on.send = public.reroute', 'again');
SELECT count(kafka_send('again', 'k' || n, ARRAY[n], '{"h": "1"}', n, '2024-01-01 00:00+00'))
FROM generate_series(1, 2) n;
SELECT * FROM sent WHERE topic LIKE 'again%';
SELECT DISTINCT event_time AT TIME ZONE 'UTC' FROM kproducer.outbox WHERE topic = 'again.moved';

-- What they return is checked as a caller's arguments are.
CREATE FUNCTION spoil(m kproducer.message) RETURNS kproducer.message LANGUAGE plpgsql AS $$
BEGIN
    CASE convert_from(m.value, 'UTF8')
        WHEN 'null' THEN RETURN NULL;
        WHEN 'raise' THEN RAISE 'refused';
        WHEN 'no topic' THEN m.topic := NULL;
        WHEN 'bad topic' THEN m.topic := 'a b';
        WHEN 'partition' THEN m.partition := -2;
        WHEN 'headers' THEN m.headers := '[1]';
        WHEN 'size' THEN m.value := repeat('x', 2000000);
        WHEN 'loop' THEN PERFORM public.kafka_send(m.topic, m.value);
    END CASE;
    RETURN m;
END
$$;
SELECT kproducer.configure('interceptors.on.send = public.spoil', 'spoiled');
SELECT kafka_send('spoiled', 'null');
SELECT kafka_send('spoiled', 'raise');
SELECT kafka_send('spoiled', 'no topic');
SELECT kafka_send('spoiled', 'bad topic');
SELECT kafka_send('spoiled', 'partition');
SELECT kafka_send('spoiled', 'headers');
SELECT kafka_send('spoiled', 'size');
SET max_stack_depth = '100kB';
SELECT kafka_send('spoiled', 'loop');
SELECT count(*) FROM sent WHERE topic = 'spoiled';

-- The producer's run first, then the topic's, and none runs twice.
RESET max_stack_depth;
SELECT kproducer.configure('interceptors.on.send = public.nines');
SELECT kproducer.configure('interceptors.on.send = public.stamp', 'both.traced');
SELECT kproducer.configure('interceptors.on.send = public.stamp, public.nines', 'both.listed');
SELECT count(kafka_send(topic, '4111')) FROM unnest('{both.plain,both.traced,both.listed}'::text[]) topic;
SELECT * FROM sent WHERE topic LIKE 'both%';

-- They do not stand in the way of dropping the extension.
SET client_min_messages = error;
DROP EXTENSION kproducer CASCADE;
