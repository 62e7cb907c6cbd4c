CREATE EXTENSION kproducer;
\set SHOW_CONTEXT never
CREATE VIEW changed AS
    SELECT producer, topic, name, value FROM kproducer.settings
    WHERE (value IS DISTINCT FROM default_value OR topic IS NOT NULL) AND name <> 'transactional.id';

-- Shows what the settings would come to, and leaves them as they are.
CREATE FUNCTION try(settings text, topic text DEFAULT NULL) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    lines text[];
BEGIN
    BEGIN
        PERFORM kproducer.configure(settings, topic);
        lines := ARRAY(SELECT concat_ws(' ', c.topic, name || '=' || value) FROM changed c
                       WHERE (name, value) <> ('bootstrap.servers', 'localhost:1'));
        RAISE SQLSTATE 'KP000';
    EXCEPTION WHEN SQLSTATE 'KP000' THEN
        RETURN QUERY SELECT unnest(lines);
    END;
END
$$;
\pset format unaligned
\pset tuples_only on

BEGIN READ ONLY;
SELECT kproducer.configure('linger.ms=1');
ROLLBACK;

-- Nothing is committed, so no relay tries these addresses.
\set ON_ERROR_ROLLBACK on
BEGIN;

-- Before there is a producer, the view has the defaults.
SELECT producer, name, value, default_value FROM kproducer.settings WHERE name IN ('acks', 'linger.ms');
SELECT kproducer.configure('bootstrap.servers=localhost:1');
SELECT value ~ '^kproducer-[0-9a-f]{32}$' FROM kproducer.settings WHERE name = 'transactional.id';

-- Merging, resetting, and the three forms of input
SELECT kproducer.configure('{"linger.ms": 5, "partitioner.ignore.keys": true}'::jsonb);
SELECT kproducer.configure(' {"compression.type": "LZ4", "partitioner.ignore.keys": null}');
SELECT kproducer.configure(E'# tuning\r\nBatch.Size : 1000  \r\n', topic => 'orders');
TABLE changed;
SELECT kproducer.configure(E'linger.ms=\ncompression.type=');
SELECT kproducer.configure('{"batch.size": null}', topic => 'orders');
TABLE changed;

-- It is transactional.
SAVEPOINT outer_change;
SELECT kproducer.configure('linger.ms=1');
SAVEPOINT s;
SELECT kproducer.configure('linger.ms=2');
ROLLBACK TO s;
TABLE changed;
ROLLBACK TO outer_change;
TABLE changed;

-- Addresses
SELECT try('{"bootstrap.servers": ["SASL_SSL://a.example:9093", "b_2", "[::1]:19092"]}');
SELECT try('bootstrap.servers = a:1, b:2 ,');
SELECT try('bootstrap.servers="a:1"');
SELECT try('bootstrap.servers=::1:9092');
SELECT try('bootstrap.servers=a:70000');
SELECT try('bootstrap.servers=a 9092');
SELECT try('bootstrap.servers=');
SELECT try('schema.registry.url=registry:8081');
SELECT try('schema.registry.url=https://user:hunter2@registry');

-- Values
SELECT try('batch.size=16k');
SELECT try('batch.size=-2');
SELECT try('buffer.memory=99999999999999999999');
SELECT try('compression.type=brotli');
SELECT try('acks=all # safest');
SELECT try('socket.keepalive.enable=maybe');
SELECT try('cursor.topic=a b');
SELECT try('sasl.login.refresh.window.factor=nan');
SELECT try('ssl.enabled.protocols=TLSv1.1');
SELECT try(E'security.protocol=ssl\nssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1');
SELECT try('client.id=${env:HOME}');
SELECT try(E'acks=-1\nretention.ms=-1\ndelivery.guarantee=AT-LEAST-ONCE\nsasl.login.refresh.window.factor=.9');

-- Names
SELECT try('bootstrap.server=a:1');
SELECT try('BOOTSTRAP_SERVERS=a:1');
SELECT try('producer.compression.type=lz4');
SELECT try('localhost:9092');
SELECT try('linger.ms=5 acks=all');
SELECT try('client.id=a\nsasl.password=hunter2');
SELECT try(E'linger.ms=1\nlinger.ms=2');
SELECT try('acks=all', 'orders');
SELECT try('batch.size=1', 'no such topic');
SELECT try('compression.type', 'lz4');
SELECT try(E' compression.type \r\n', 'lz4');
SELECT try(E'compression.type\u00a0', 'lz4');

-- Malformed input
SELECT kproducer.configure(NULL);
SELECT kproducer.configure('[1]'::jsonb);
SELECT try('{"sasl.password": "hunter2",}');
SELECT try('{"bootstrap": {"servers": "a:1"}}');
SELECT try(E'acks=all\nssl.ca.location=C:\\users\\me');
SELECT try(E'bootstrap.servers=a:1,\\ \n b:2');
SELECT try('# acks=all');
SELECT try(E'client.id="a"\naws.region=b # c');
SELECT try(repeat('#', 2000000));

-- Other clients' names and values
SELECT try(E'metadata.broker.list=a:1\nqueue.buffering.max.ms=7\nqueue.buffering.max.kbytes=8192
    message.timeout.ms=0\nsocket.send.buffer.bytes=0\ncompression.level=5\ncompression.codec=zstd
    partitioner=consistent_random');
SELECT try(E'linger.ms=5\nqueue.buffering.max.ms=05');
SELECT try(E'linger.ms=5\nqueue.buffering.max.ms=6');
SELECT try('compression.level=5');
SELECT try(E'key.serializer=org.apache.kafka.common.serialization.LongSerializer
    value.serializer=io.confluent.kafka.serializers.KafkaAvroSerializer\nschema.registry.url=http://r
    value.subject.name.strategy=io.confluent.kafka.serializers.subject.RecordNameStrategy
    partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner\ninterceptor.classes=');
SELECT try('partitioner.class=org.apache.kafka.clients.producer.UniformStickyPartitioner');
SELECT try('partitioner.class=com.example.RoundRobinPartitioner');
SELECT try('value.serializer=com.example.OrderSerializer');
SELECT try('interceptor.classes=com.example.Tracer');
SELECT try(E'group.id=g\nmetrics.num.samples=3\nssl.truststore.type=JKS\njson.fail.invalid.schema=FALSE');
SELECT try('json.fail.invalid.schema=true');
SELECT try('sasl.mechanism=gssapi');
SELECT try('sasl.username=u');

-- Nothing weakens the guarantee silently.
SELECT try('acks=1');
SELECT try('enable.idempotence=false');
SELECT try(E'delivery.guarantee=at_least_once\nmax.in.flight=6');
SELECT try(E'delivery.guarantee=none\nacks=0\nmax.in.flight=6');
SELECT try(E'delivery.guarantee=none\nenable.idempotence=true');

-- Defaults give way; only what the user has set can conflict.
SELECT try('request.timeout.ms=60000');
SELECT try('delivery.timeout.ms=120000');
SELECT try('transaction.timeout.ms=10000');
SELECT try(E'retry.backoff.ms=1000\nreconnect.backoff.max.ms=10');
SELECT try('buffer.memory=65536');
SELECT try('max.request.size=100000000');
SELECT try(E'delivery.timeout.ms=1000\nrequest.timeout.ms=2000');
SELECT try('value.serializer=avro', 'orders');
SELECT try('{"schema.registry.url": "http://r", "value.serializer": "avro", "value.schema": {"type": "nothing"}}');
SELECT kproducer.configure('batch.size=1000000', topic => 'orders');
SELECT kproducer.configure('buffer.memory=65536');
SELECT kproducer.configure('batch.size=', topic => 'orders');

-- Functions
CREATE FUNCTION "Odd, name"(jsonb) RETURNS bytea RETURN '\x00'::bytea;
CREATE FUNCTION twice(int) RETURNS bytea RETURN '\x00'::bytea;
CREATE FUNCTION twice(text) RETURNS bytea RETURN '\x00'::bytea;
CREATE FUNCTION pg_temp.fleeting(int) RETURNS bytea RETURN '\x00'::bytea;
SELECT try(E'value.serializer="Odd, name"\nkey.serializer=TWICE(int4)');
SELECT try('key.serializer=twice');
SELECT try('key.serializer=strnig');
SELECT try('key.serializer=pg_temp.fleeting');
SELECT try('partitioner=twice');

-- Producers
SELECT kproducer.configure('linger.ms=1', producer => 'defualt');
SELECT kproducer.configure('bootstrap.servers=localhost:1', producer => 'a b');
SELECT count(kproducer.configure('bootstrap.servers=localhost:1', producer => 'p' || n))
FROM generate_series(1, 7) n;
SELECT number, name FROM kproducer.producers ORDER BY number;
SELECT kproducer.configure('transactional.id=shop', producer => 'p1');
SELECT kproducer.configure('transactional.id=shop', producer => 'p2');
SELECT kproducer.configure('bootstrap.servers=localhost:1', producer => 'p8');
ROLLBACK;
