-- The outbox without a broker: the producer is paused from the start.
CREATE EXTENSION kproducer;
SELECT kproducer.flush();
SELECT count(*) FROM kproducer.status;
BEGIN;
SELECT kproducer.configure('bootstrap.servers=127.0.0.1:1');
SELECT kproducer.pause();
COMMIT;
SELECT kproducer.flush('0');

CREATE TABLE sent (name text, id uuid);
BEGIN;
INSERT INTO sent VALUES ('kept', kafka_send('t', 'a', 'kept', '{"h": "1"}', 3, '2026-01-02 03:04:05.678+00'));
SAVEPOINT s;
INSERT INTO sent VALUES ('undone', kafka_send('t', 'a', 'undone'));
ROLLBACK TO s;
INSERT INTO sent VALUES ('binary', kafka_send('u', NULL, '\x00ff'::bytea));
COMMIT;

SELECT producer, topic, kproducer.readable(key) AS key, kproducer.readable(value) AS value, headers,
    event_time = '2026-01-02 03:04:05.678+00' AS timed, state, kafka_partition, kafka_offset,
    delivered_at, error
FROM kproducer.outbox;
SELECT state IN ('paused', 'pausing') AS paused, pending, held, detail, hint FROM kproducer.status;

-- Conditions that narrow the scan give what a full scan gives.
SELECT name, (SELECT topic FROM kproducer.outbox o WHERE o.id = sent.id) FROM sent;
SELECT topic FROM kproducer.outbox WHERE id = ANY (ARRAY(SELECT id FROM sent, generate_series(1, 2)) || NULL::uuid)
ORDER BY topic;
SELECT (SELECT count(*) FROM kproducer.outbox WHERE state = s) AS messages, s
FROM unnest('{pending, delivered, held, other, NULL}'::text[]) AS s;
SELECT count(*) FROM kproducer.outbox WHERE 'default' = producer AND state = 'pending';
SELECT count(*) FROM kproducer.outbox WHERE producer = 'other';
SELECT count(*) FROM kproducer.outbox WHERE id = '00000000-0000-7000-bfff-ffffffffffff';
SELECT to_jsonb(o) ->> 'value' AS whole_row FROM kproducer.outbox o LIMIT 1;
DELETE FROM kproducer.outbox;

SELECT kproducer.flush('10 ms');
SELECT kproducer.flush(NULL);
SELECT kproducer.flush(producer => 'other');
SELECT kproducer.wait('00000000-0000-7000-8000-000000000000');
\set VERBOSITY sqlstate
SELECT kproducer.wait(id, '10 ms') FROM sent WHERE name = 'kept';
SELECT kproducer.wait(kafka_send('t', 'own and uncommitted'));
\set VERBOSITY default

BEGIN;
SELECT kproducer.retry(id), kproducer.discard(id) FROM sent WHERE name = 'kept';
ROLLBACK;
SELECT kproducer.retry_topic('t'), kproducer.discard_topic('t'), kproducer.replay('t', '-infinity'),
    kproducer.replay('t', 'infinity');
SELECT kproducer.discard(NULL);
SELECT kproducer.replay('no such topic!', now());

BEGIN READ ONLY;
SELECT kafka_send('t', 'x');
ROLLBACK;
BEGIN READ ONLY;
SELECT kproducer.resume();
ROLLBACK;

BEGIN;
SELECT kafka_send('t', 'x') IS NOT NULL AS sent;
DROP EXTENSION kproducer;
COMMIT;
SELECT count(*) FROM kproducer.outbox;

-- A monitor sees what happened to messages, but not what they say.
SET ROLE kproducer_monitor;
SELECT topic, state FROM kproducer.outbox;
SELECT value FROM kproducer.outbox;
SELECT o FROM kproducer.held o;
SELECT data FROM kproducer.chunks_0_0;
SELECT kproducer.pause();
RESET ROLE;
