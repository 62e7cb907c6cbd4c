CREATE EXTENSION kproducer;
SELECT kproducer.configure('bootstrap.servers=127.0.0.1:1');
SELECT kproducer.pause();

CREATE TYPE mood AS ENUM ('sad', 'happy');
CREATE TYPE pair AS (a int, b int);
CREATE TABLE t (id int PRIMARY KEY, v text, feeling mood, "Odd" pair);
CREATE TABLE keyless (n int);
CREATE TABLE "no topic" (id int PRIMARY KEY);
CREATE TEMP TABLE passing (id int PRIMARY KEY);
CREATE VIEW seen AS SELECT 1;

-- What cannot be captured.
SELECT kproducer.capture(NULL);
SELECT kproducer.capture('seen');
SELECT kproducer.capture('passing');
SELECT kproducer.capture('pg_class');
SELECT kproducer.capture('kproducer.capture_backfill');
SELECT kproducer.capture('"no topic"');
SELECT kproducer.uncapture('t');
CALL kproducer.backfill('t');

-- Bad arguments.
SELECT kproducer.capture('t', 'a/b');
SELECT kproducer.capture('t', format => 'xml');
SELECT kproducer.capture('t', producer => 'other');
SELECT kproducer.capture('t', key_columns => '{ctid}');
SELECT kproducer.capture('t', columns => '{}');
SELECT kproducer.capture('t', columns => '{v,NULL}');
SELECT kproducer.capture('t', exclude_columns => '{id}');
SELECT kproducer.capture('t', operations => '{upsert}');
SELECT kproducer.capture('t', operations => '{}');
SELECT kproducer.capture('t', options => '[]');
SELECT kproducer.capture('t', options => '{"schemas.enable": true}');
SELECT kproducer.capture('t', options => '{"include.replicated": "perhaps"}');
SELECT kproducer.capture('t', format => 'outbox');
SELECT kproducer.capture('t', format => 'outbox', operations => '{delete}');
SELECT kproducer.capture('t', format => 'outbox', options => '{"route.topic.regex": "(.*)("}');
SELECT kproducer.capture('t', format => 'outbox',
    options => '{"route.topic.regex": "(.*)(", "route.topic.replacement": "$1"}');
SELECT kproducer.capture('t', format => 'outbox',
    options => '{"table.fields.additional.placement": "v:footer"}');

-- A condition is one immutable boolean expression of the row.
SELECT kproducer.capture('t', condition => '');
SELECT kproducer.capture('t', condition => 'id');
SELECT kproducer.capture('t', condition => 'nope > 1');
SELECT kproducer.capture('t', condition => 'true; DROP TABLE t');
SELECT kproducer.capture('t', condition => 'true FROM pg_authid');
SELECT kproducer.capture('t', condition => 'id IN (SELECT 1)');
SELECT kproducer.capture('t', condition => 'random() < 0.5');
SELECT kproducer.capture('t', condition => 't IS NOT NULL');
SELECT count(*) FROM kproducer.captures;

-- Notices and warnings.
SELECT kproducer.capture('keyless');
SELECT kproducer.capture('keyless', key_columns => '{N}');
SELECT kproducer.capture('t', format => 'Debezium', condition => $$t.feeling = 'happy'$$,
    options => '{"topic.prefix": " shop ", "Decimal.Handling.Mode": "STRING"}');
ALTER TABLE t RENAME feeling TO mood;
SELECT tbl, topic, format, key_columns, operations, condition, options, state
FROM kproducer.captures ORDER BY topic \gx

ALTER TABLE t DROP id;
DROP TYPE mood CASCADE;
ALTER TABLE t DROP "Odd", ADD plain int, ALTER v TYPE varchar;
ALTER TABLE t ADD filled int DEFAULT 1;
ALTER TABLE t ALTER filled TYPE bigint;
TRUNCATE t;

-- Under an invalid condition, writes succeed and their messages have a reason to be held.
ALTER TYPE mood RENAME VALUE 'happy' TO 'glad';
INSERT INTO t VALUES (1, 'a', 'glad');
SELECT topic, convert_from(key, 'UTF8') AS key FROM kproducer.outbox;

CREATE TABLE parted (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
SELECT kproducer.capture('parted');
CREATE TABLE one PARTITION OF parted FOR VALUES IN (1);
INSERT INTO one VALUES (1);
CREATE TABLE rest PARTITION OF parted DEFAULT PARTITION BY HASH (id);
CREATE SCHEMA elsewhere CREATE TABLE deep PARTITION OF public.rest FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO rest VALUES (2);
ALTER TABLE parted ALTER v TYPE text;
TRUNCATE elsewhere.deep;
ALTER TABLE parted DETACH PARTITION one;
ALTER TABLE parted ATTACH PARTITION one FOR VALUES IN (1);
INSERT INTO rest VALUES (2);
DROP TABLE rest;

-- The view shows triggers that are out of order, and capture() mends them.  Their names vary.
SET client_min_messages = error;
CREATE VIEW health AS
SELECT state, regexp_replace(split_part(detail, '. ', 1), '\d+', 'N') AS detail FROM kproducer.captures WHERE topic = 'public.parted';
SELECT kproducer.alter_capture('parted', accept_stale_keys => true);
CALL kproducer.backfill('parted');
TABLE health;
ALTER TABLE one DISABLE TRIGGER USER;
TABLE health;
SELECT kproducer.capture('parted');
TABLE health;
SELECT min(tgname::text) AS row_trigger FROM pg_trigger WHERE tgrelid = 'parted'::regclass \gset
DROP TRIGGER :"row_trigger" ON parted;
TABLE health;
SELECT kproducer.capture('parted');
TABLE health;
RESET client_min_messages;
DROP TABLE parted;
SELECT topic FROM kproducer.captures ORDER BY topic;

-- Being an administrator is not enough, and the trigger function is no way to publish.
CREATE ROLE regress_capture IN ROLE kproducer_admin;
GRANT ALL ON "no topic" TO regress_capture;
SET ROLE regress_capture;
SELECT kproducer.capture('"no topic"', 'topic');
SELECT kproducer.uncapture('t');
CALL kproducer.backfill('t');
CREATE TRIGGER forged AFTER INSERT ON "no topic" FOR EACH ROW EXECUTE FUNCTION kproducer.capture_trigger();
INSERT INTO "no topic" VALUES (1), (2);
SELECT kproducer.capture_trigger();
RESET ROLE;
SELECT count(*) FROM kproducer.outbox;
DROP OWNED BY regress_capture;
DROP ROLE regress_capture;
