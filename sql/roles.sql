CREATE EXTENSION kproducer;
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
-- Nothing is committed, so no relay tries this address.
\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT kproducer.configure('bootstrap.servers=localhost:1');
CREATE ROLE regress_admin IN ROLE kproducer_admin;
CREATE ROLE regress_monitor IN ROLE kproducer_monitor;
CREATE ROLE regress_team IN ROLE kproducer_sender;
CREATE ROLE regress_app IN ROLE regress_team;
CREATE ROLE regress_other IN ROLE kproducer_sender;
GRANT CREATE ON SCHEMA public TO PUBLIC;
CREATE FUNCTION send(topic text) RETURNS text RETURN CASE WHEN kafka_send(topic, 'v') IS NOT NULL THEN 'sent' END;

-- Each role keeps to its part.
SET SESSION AUTHORIZATION regress_monitor;
SELECT count(*) > 0 FROM kproducer.settings;
SELECT send('t');
SELECT kproducer.configure('linger.ms=1');
SET SESSION AUTHORIZATION regress_app;
SELECT send('t');
TABLE kproducer.settings;
SELECT kproducer.limit_topics('regress_app', NULL);

-- Limits on topics
SET SESSION AUTHORIZATION regress_admin;
SELECT kproducer.limit_topics('regress_team', '{orders.*}');
SELECT kproducer.limit_topics('regress_app', '{audit}');
SELECT kproducer.limit_topics('regress_app', '{a*b}');
SELECT kproducer.limit_topics('regress_app', '{NULL}');
SELECT kproducer.limit_topics(NULL, '{audit}');
SELECT role, topics FROM kproducer.topic_limits ORDER BY role;
SET SESSION AUTHORIZATION regress_other;
CREATE FUNCTION delegated() RETURNS text SECURITY DEFINER RETURN send('payments');
SET SESSION AUTHORIZATION regress_app;
SELECT send('orders.new'), send('audit'), delegated();
SELECT send('audits');
\set VERBOSITY terse
SET ROLE kproducer_sender;
SELECT send('payments');
CREATE FUNCTION own_detour() RETURNS text SECURITY DEFINER RETURN send('payments');
RESET ROLE;
SELECT own_detour();
SET SESSION AUTHORIZATION regress_admin;
SELECT kproducer.limit_topics('regress_team', '{}'), kproducer.limit_topics('regress_app', NULL);
SET SESSION AUTHORIZATION regress_app;
SELECT send('audit');
\set VERBOSITY default

-- A function runs as its owner, restricted, whatever the sender's path and rights.
RESET SESSION AUTHORIZATION;
CREATE SCHEMA private AUTHORIZATION regress_admin;
CREATE FUNCTION of_superuser(text) RETURNS bytea RETURN '\x00'::bytea;
SET SESSION AUTHORIZATION regress_admin;
CREATE FUNCTION private.report(value text) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% with %', current_user, current_setting('search_path');
    EXECUTE value;
    RETURN '';
END
$$;
SELECT kproducer.configure('value.serializer=of_superuser');
SELECT kproducer.configure('value.serializer=private.report', topic => 'f');
SET SESSION AUTHORIZATION regress_other;
SELECT kafka_send('f', 'SET work_mem = 777') IS NOT NULL;
SELECT current_user, current_setting('search_path'), current_setting('work_mem') <> '777kB';
SELECT kafka_send('f', 'RESET ROLE');
SELECT kafka_send('f', 'CREATE TEMP TABLE planted ()');
SELECT kafka_send('f', $$SELECT public.kafka_send('f', 'SELECT')$$) IS NOT NULL;

-- A function is found by its names, however the version that stored them quoted or spelt them.
RESET SESSION AUTHORIZATION;
CREATE TYPE "odd [type]" AS ENUM ('a');
CREATE FUNCTION "odd (one)"("odd [type]"[]) RETURNS bytea RETURN '\x00'::bytea;
CREATE FUNCTION plain(json) RETURNS bytea RETURN '\x00'::bytea;
SELECT kproducer.configure('key.serializer="odd (one)"', topic => 'names');
INSERT INTO kproducer.stored_settings VALUES (0, 'names', 'value.serializer', '"public".plain(pg_catalog."json")');
SELECT value FROM kproducer.settings WHERE topic = 'names';
SELECT kafka_send('names', '{a}'::"odd [type]"[], '1'::json) IS NOT NULL;

-- A function that a setting names cannot be taken away, however that is done.
DROP FUNCTION private.report;
\set VERBOSITY terse
DROP SCHEMA private CASCADE;
DROP OWNED BY regress_admin;
DROP TYPE "odd [type]" CASCADE;
ALTER TYPE "odd [type]" RENAME TO even;
ALTER FUNCTION private.report RENAME TO other;
ALTER FUNCTION private.report SET SCHEMA public;
ALTER SCHEMA private RENAME TO hidden;
ALTER FUNCTION private.report OWNER TO regress_other;
REASSIGN OWNED BY regress_admin TO regress_other;
ALTER ROLE regress_admin RENAME TO regress_renamed;
\set VERBOSITY default

-- A restore may.  The name then does not carry over to a function that the admin could not have named.
SET check_function_bodies = off;
ALTER FUNCTION private.report OWNER TO regress_other;
SELECT send('f');
DROP FUNCTION private.report;
SELECT send('f');
RESET check_function_bodies;
DROP SCHEMA private CASCADE;

-- The right to write every table is no way around the checks of configure.
GRANT pg_write_all_data TO regress_admin;
SET SESSION AUTHORIZATION regress_admin;
INSERT INTO kproducer.stored_settings VALUES (0, 'files', 'value.serializer', 'pg_catalog.pg_read_binary_file(text)');
\set VERBOSITY terse
UPDATE kproducer.stored_settings SET function_owners = NULL;
UPDATE kproducer.producers SET identity = gen_random_uuid();
DELETE FROM kproducer.topic_limits;
UPDATE kproducer.capture_definition SET condition = 'true';
\set VERBOSITY default
RESET SESSION AUTHORIZATION;

-- A sender's cast runs with the sender's rights, or not at all.
CREATE FUNCTION any_json(anyelement) RETURNS bytea LANGUAGE sql AS $$ SELECT convert_to(to_json($1)::text, 'UTF8') $$;
CREATE FUNCTION of_json(jsonb) RETURNS bytea RETURN '\x00'::bytea;
SELECT kproducer.configure('value.serializer=any_json', topic => 'any');
SELECT kproducer.configure('value.serializer=of_json', topic => 'json');
SET SESSION AUTHORIZATION regress_other;
CREATE TYPE mood AS ENUM ('fine');
CREATE TYPE diary AS (moods mood[]);
SELECT kafka_send('any', ROW('{fine}')::diary) IS NOT NULL, kafka_send('any', ROW(1, 'fine'::mood)) IS NOT NULL;
CREATE FUNCTION mood_json(mood) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'cast by %', current_user;
    RETURN '1';
END
$$;
CREATE CAST (mood AS jsonb) WITH FUNCTION mood_json AS IMPLICIT;
SELECT kafka_send('json', 'fine'::mood) IS NOT NULL;
SELECT kafka_send('json', 1.5);
SELECT kafka_send('any', ROW('{fine}')::diary);
\set VERBOSITY terse
SELECT kafka_send('any', ROW(1, 'fine'::mood));
SELECT kafka_send('any', ROW(ROW('fine'::mood)));
ROLLBACK;
