\echo Use "ALTER EXTENSION kproducer UPDATE" to load this file. \quit

-- Objects in @extschema@ must not capture the names that this script uses.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;

-- Senders queue behind this script while it waits for a lock.  So it takes all its locks first, and if
-- a dump or an open transaction has one, it lets go of them and tries again.  Each wait is shorter
-- than the default deadlock_timeout, so that it is this script that gives way.
DO $$
DECLARE
    users_timeout CONSTANT text := current_setting('lock_timeout');
    deadline CONSTANT timestamptz := clock_timestamp() + nullif(users_timeout, '0')::interval;
    wait_ms integer := 100;
    is_told boolean := false;
    relation record;
BEGIN
    LOOP
        DECLARE
            give_way_at CONSTANT timestamptz := clock_timestamp() + wait_ms * interval '1 ms';
        BEGIN
            -- Views before tables, and the settings before the rest, as queries take them.
            FOR relation IN
                SELECT c.oid::regclass AS name, relkind, relowner::regrole FROM pg_class AS c
                JOIN pg_depend AS d ON (d.classid, d.objid, d.deptype) = (c.tableoid, c.oid, 'e')
                WHERE relnamespace = 'kproducer'::regnamespace AND relkind IN ('r', 'v')
                ORDER BY relkind DESC, c.oid
            LOOP
                PERFORM set_config('lock_timeout',
                    greatest(1, 1000 * extract(epoch FROM give_way_at - clock_timestamp()))::integer::text, true);
                -- LOCK on a view would also lock the system catalogs that it reads.
                EXECUTE format(CASE relation.relkind WHEN 'v' THEN 'ALTER VIEW %s OWNER TO %s' ELSE 'LOCK %s' END,
                    relation.name, relation.relowner);
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= deadline THEN
                RAISE;
            ELSIF wait_ms >= 400 AND NOT is_told THEN
                is_told := true;
                RAISE WARNING 'waiting for the transactions that use %', relation.name
                    USING HINT = 'pg_locks shows them, prepared ones too. The application goes on meanwhile.';
            END IF;
        END;
        PERFORM pg_sleep(4 * wait_ms / 1000.0);
        wait_ms := least(2 * wait_ms, 800);
    END LOOP;
    PERFORM set_config('lock_timeout', users_timeout, true);
END
$$;

ALTER TABLE kproducer.producers SET ACCESS METHOD heap;
ALTER TABLE kproducer.stored_settings SET ACCESS METHOD heap;
ALTER TABLE kproducer.topic_limits SET ACCESS METHOD heap;

ALTER TABLE kproducer.topic_limits ADD role_id oid;
UPDATE kproducer.topic_limits SET role_id = role;
ALTER TABLE kproducer.topic_limits ALTER role TYPE text COLLATE "C";
COMMENT ON COLUMN kproducer.topic_limits.role IS 'The role''s name when the limit was stored';
COMMENT ON COLUMN kproducer.topic_limits.role_id IS
    'Null if the role was missing when the limit was restored; the limit then binds it by name';

-- A dump has each role's present name, and not its OID, which means nothing on another server.
SELECT pg_extension_config_dump('kproducer.topic_limits', $$WHERE role_id IS NULL
        AND role NOT IN (SELECT role_id::pg_catalog.regrole::pg_catalog.text
            FROM kproducer.topic_limits WHERE role_id IS NOT NULL)
    UNION ALL SELECT role_id::pg_catalog.regrole::pg_catalog.text, topics, NULL
    FROM kproducer.topic_limits WHERE role_id IN (SELECT oid FROM pg_catalog.pg_roles)$$);

CREATE OR REPLACE FUNCTION kproducer.limit_topics(role regrole, topics text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE oid = limit_topics.role) THEN
        RAISE undefined_object USING MESSAGE = format('role %s does not exist', quote_nullable(role));
    END IF;
    PERFORM kproducer.check_topic_pattern(pattern) FROM unnest(topics) AS pattern;
    LOCK kproducer.topic_limits IN SHARE UPDATE EXCLUSIVE MODE;
    DELETE FROM kproducer.topic_limits AS old
    WHERE coalesce(role_id, to_regrole(old.role)) = limit_topics.role
        OR NOT EXISTS (SELECT FROM pg_roles WHERE oid = role_id) AND role_id IS NOT NULL;

    -- The others are stored anew under their present names, since one may have had this role's.
    WITH old AS (DELETE FROM kproducer.topic_limits AS old RETURNING old.*)
    INSERT INTO kproducer.topic_limits
    SELECT DISTINCT ON (1) coalesce(role_id::regrole::text, old.role), old.topics
    FROM old ORDER BY 1, role_id;
    INSERT INTO kproducer.topic_limits SELECT role::text, topics WHERE topics IS NOT NULL;
END
$$;

CREATE FUNCTION kproducer.refuse_direct_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_refuse_direct_write';
COMMENT ON FUNCTION kproducer.refuse_direct_write() IS
    'Keeps all but a table''s owner from writing it with SQL, members of pg_write_all_data too';

CREATE FUNCTION kproducer.move_secret() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_move_secret';
COMMENT ON FUNCTION kproducer.move_secret() IS
    'Moves a secret that arrives in a row of stored_settings to the user mapping';
CREATE TRIGGER move_secret BEFORE INSERT OR UPDATE ON kproducer.stored_settings
    FOR EACH ROW EXECUTE FUNCTION kproducer.move_secret();
ALTER TABLE kproducer.stored_settings ENABLE ALWAYS TRIGGER move_secret;

CREATE FUNCTION kproducer.find_limited_role() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.role_id := to_regrole(NEW.role);
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION kproducer.find_limited_role() IS
    'Ties a new row of topic_limits to the role that has its name on this server';
CREATE TRIGGER find_role BEFORE INSERT ON kproducer.topic_limits
    FOR EACH ROW EXECUTE FUNCTION kproducer.find_limited_role();
ALTER TABLE kproducer.topic_limits ENABLE ALWAYS TRIGGER find_role;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{producers,stored_settings,topic_limits}'::text[] LOOP
        EXECUTE format($ddl$
            CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.%1$I
                EXECUTE FUNCTION kproducer.refuse_direct_write();
            ALTER TABLE kproducer.%1$I ENABLE ALWAYS TRIGGER owner_only
        $ddl$, name);
    END LOOP;
END
$$;
CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.capture_definition
    EXECUTE FUNCTION kproducer.refuse_direct_write();
ALTER TABLE kproducer.capture_definition ENABLE ALWAYS TRIGGER owner_only;

-- The trigger moves the secrets.  Rewriting the table then removes their old rows and statistics,
-- which kproducer_admin could otherwise read.
UPDATE kproducer.stored_settings SET value = value;
ALTER TABLE kproducer.stored_settings ALTER value TYPE text USING value || '';
COMMENT ON TABLE kproducer.stored_settings IS
    'What kproducer.configure has stored; read kproducer.settings instead';
COMMENT ON COLUMN kproducer.stored_settings.value IS
    'Empty for a secret, which is kept in the user mapping on server kproducer';

CREATE FUNCTION kproducer.configure(settings text, replace boolean, topic text DEFAULT NULL,
    producer text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_configure_text';
COMMENT ON FUNCTION kproducer.configure(text, boolean, text, text) IS
    'With replace, also resets the settings of the producer or of the topic that are not given';

CREATE FUNCTION kproducer.configure(settings jsonb, replace boolean, topic text DEFAULT NULL,
    producer text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_configure_jsonb';
COMMENT ON FUNCTION kproducer.configure(jsonb, boolean, text, text) IS
    'With replace, also resets the settings of the producer or of the topic that are not given';

GRANT EXECUTE ON FUNCTION kproducer.configure(text, boolean, text, text),
    kproducer.configure(jsonb, boolean, text, text) TO kproducer_admin;

CREATE OR REPLACE VIEW kproducer.settings AS
SELECT shown.*,
    CASE WHEN shown.topic IS NOT NULL OR (shown.producer, shown.name) IN (
            SELECT p.name, s.name FROM kproducer.stored_settings s
            JOIN kproducer.producers p ON p.number = s.producer WHERE s.topic = '')
        THEN 'stored'
        WHEN shown.value IS DISTINCT FROM shown.default_value THEN 'derived'
        ELSE 'default' END AS source
FROM kproducer.setting_rows() AS shown;

CREATE FUNCTION kproducer.drop_producer(producer text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_drop_producer';
COMMENT ON FUNCTION kproducer.drop_producer(text) IS
    'Removes a producer, its settings and its history, unless it has undelivered messages or captures';
GRANT EXECUTE ON FUNCTION kproducer.drop_producer(text) TO kproducer_admin;

-- Version 0.1.0 told a subscriber by the row's xmin, which pg_repack changes too.
DELETE FROM kproducer.activations WHERE xmin <> written_by;
ALTER TABLE kproducer.activations ALTER written_by DROP NOT NULL;
ALTER TABLE kproducer.activations ALTER written_by TYPE bigint USING NULL;
ALTER TABLE kproducer.activations RENAME written_by TO directory;
ALTER TABLE kproducer.relay_notes ADD directory bigint;

CREATE FUNCTION kproducer.skip_row() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS 'BEGIN RETURN NULL; END';
COMMENT ON FUNCTION kproducer.skip_row() IS 'Keeps replication from copying a row of kproducer.activations';
CREATE TRIGGER not_copied BEFORE INSERT ON kproducer.activations
    FOR EACH ROW EXECUTE FUNCTION kproducer.skip_row();
ALTER TABLE kproducer.activations ENABLE ALWAYS TRIGGER not_copied;

-- This adds a TOAST table, without which pg_repack fails on a segment.  It stays empty.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN
        SELECT format('%s_%s_%s', kind, producer, segment)
        FROM generate_series(0, 7) AS producer, generate_series(0, 3) AS segment,
            unnest('{chunks,receipts}'::text[]) AS kind
    LOOP
        EXECUTE format('ALTER TABLE kproducer.%s ALTER data SET STORAGE MAIN, SET (toast_tuple_target = %s)',
            name, current_setting('block_size')::integer - 32);
    END LOOP;
END
$$;

CREATE TABLE kproducer.reserve (unused boolean PRIMARY KEY)
    WITH (autovacuum_enabled = off, vacuum_truncate = off);
COMMENT ON TABLE kproducer.reserve IS 'Empty pages, which the relay gives back when the disk is full';

ALTER TABLE kproducer.replays ADD until_us bigint, ADD key bytea;

COMMENT ON FOREIGN TABLE kproducer.outbox IS
    'Every retained message, and those that the caller has staged.  Conditions on id, producer and state are quick';

CREATE FUNCTION kproducer.replay(topic text, since timestamptz, key bytea, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_replay';
COMMENT ON FUNCTION kproducer.replay(text, timestamptz, bytea, text) IS
    'Publishes again the delivered messages of one key that were committed since then; returns how many';

CREATE FUNCTION kproducer.replay(topic text, since timestamptz, until timestamptz,
    key bytea DEFAULT NULL, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_replay';
COMMENT ON FUNCTION kproducer.replay(text, timestamptz, timestamptz, bytea, text) IS
    'Publishes again the delivered messages that were committed between two times; returns how many';

CREATE FUNCTION kproducer.purge(undelivered boolean DEFAULT false, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_purge';
COMMENT ON FUNCTION kproducer.purge(boolean, text) IS
    'Deletes delivered messages now, or with undelivered all; returns how many undelivered it deleted';

-- With a topic of type text, flush('1 s', 'audit') could mean this form as well as the other.
CREATE DOMAIN kproducer.topic_name AS text;
COMMENT ON DOMAIN kproducer.topic_name IS 'Text, in an argument that must be passed by name';

CREATE FUNCTION kproducer.flush(timeout interval, topic kproducer.topic_name, producer text DEFAULT NULL)
    RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_flush';
COMMENT ON FUNCTION kproducer.flush(interval, kproducer.topic_name, text) IS
    'Waits until all that was committed to a topic before the call is delivered; false at the timeout';

GRANT EXECUTE ON FUNCTION kproducer.flush(interval, kproducer.topic_name, text) TO kproducer_sender;
GRANT EXECUTE ON FUNCTION kproducer.replay(text, timestamptz, bytea, text),
    kproducer.replay(text, timestamptz, timestamptz, bytea, text), kproducer.purge(boolean, text)
    TO kproducer_admin;
-- wal_position keeps a message's notes apart, so the relay never waits for one to be deleted.
CREATE TABLE kproducer.held_again (
    producer integer,
    number bigint,
    wal_position bigint,
    PRIMARY KEY (producer, number, wal_position)
);
COMMENT ON TABLE kproducer.held_again IS
    'Held messages that were refused or held anew, until the acknowledgement interceptors are told';
SELECT pg_extension_config_dump('kproducer.held_again', '');

CREATE TABLE kproducer.suspect_partitions (
    producer integer,
    topic text COLLATE "C",
    partition integer,
    stage integer NOT NULL,
    round bigint NOT NULL,
    open_through bigint NOT NULL,
    first_offset bigint NOT NULL,
    end_offset bigint NOT NULL,
    PRIMARY KEY (producer, topic, partition)
);
COMMENT ON TABLE kproducer.suspect_partitions IS 'Partitions where Kafka may have left a transaction open';

CREATE TABLE kproducer.suspect_messages (
    producer integer,
    topic text COLLATE "C",
    partition integer,
    kafka_offset bigint,
    message bytea NOT NULL,
    PRIMARY KEY (producer, topic, partition, kafka_offset)
);
COMMENT ON TABLE kproducer.suspect_messages IS 'Copies of the committed messages that may still be open on a suspect partition';

SELECT pg_extension_config_dump('kproducer.suspect_partitions', '');
SELECT pg_extension_config_dump('kproducer.suspect_messages', '');
SET LOCAL default_table_access_method = heap;

CREATE TABLE kproducer.scheduled_messages (
    deliver_us bigint NOT NULL,
    position bigint NOT NULL,
    ordinal bigint NOT NULL,
    id uuid NOT NULL,
    producer integer NOT NULL,
    message bytea NOT NULL,
    PRIMARY KEY (producer, deliver_us, position, ordinal)
);
CREATE INDEX scheduled_messages_id ON kproducer.scheduled_messages (id);
ALTER TABLE kproducer.scheduled_messages ALTER message SET STATISTICS 0;
COMMENT ON TABLE kproducer.scheduled_messages IS 'Messages that wait for their time; read kproducer.outbox instead';
SELECT pg_extension_config_dump('kproducer.scheduled_messages', '');

-- One for each form of kafka_send.
DO $$
DECLARE
    form record;
BEGIN
    FOR form IN
        SELECT format('key %s, value %s, headers jsonb DEFAULT NULL, partition integer DEFAULT NULL, '
                'event_time timestamptz DEFAULT NULL, producer text DEFAULT NULL', key, value) AS arguments,
            format('%s, %s, jsonb, integer, timestamptz, text', key, value) AS types
        FROM unnest(ARRAY['text', '"any"']) AS key, unnest(ARRAY['text', '"any"']) AS value
        UNION ALL
        SELECT 'value ' || value, value FROM unnest(ARRAY['text', '"any"']) AS value
    LOOP
        EXECUTE format($ddl$
            CREATE FUNCTION @extschema@.kafka_send_at(deliver_at timestamptz, topic text, %1$s)
                RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_send_at';
            COMMENT ON FUNCTION @extschema@.kafka_send_at(timestamptz, text, %2$s)
                IS 'Publishes a message to Kafka at that time if this transaction commits, and returns its id';
            GRANT EXECUTE ON FUNCTION @extschema@.kafka_send_at(timestamptz, text, %2$s) TO kproducer_sender;
        $ddl$, form.arguments, form.types);
    END LOOP;
END
$$;

-- What a producer with source.url stores.  No role has any privilege on these but to dump them.

CREATE TABLE kproducer.sources (
    producer integer PRIMARY KEY,
    term uuid,
    doubted_at text,
    doubted_token bigint NOT NULL
);
COMMENT ON TABLE kproducer.sources IS
    'The term under which each gateway pulls, and the addresses at which its source looks like a copy';

CREATE TABLE kproducer.batches (
    producer integer,
    id uuid,
    position bigint NOT NULL,
    holds_before bigint NOT NULL,
    bytes bigint NOT NULL,
    reported_held bigint NOT NULL,
    PRIMARY KEY (producer, id)
);
CREATE INDEX batches_unreported ON kproducer.batches (producer, position) WHERE reported_held < 0;
COMMENT ON TABLE kproducer.batches IS 'The batches that a gateway has pulled, until its source has deleted them';
COMMENT ON COLUMN kproducer.batches.reported_held IS
    'How many of its messages the source was told to keep; -1 until it has been told anything';

SELECT pg_extension_config_dump('kproducer.sources', '');
SELECT pg_extension_config_dump('kproducer.batches', '');
CREATE TABLE kproducer.discarded_ranges (
    position bigint NOT NULL,
    first_ordinal bigint NOT NULL,
    last_ordinal bigint NOT NULL,
    bytes bigint NOT NULL,
    producer integer NOT NULL,
    PRIMARY KEY (producer, position, last_ordinal)
);
COMMENT ON TABLE kproducer.discarded_ranges IS 'Messages that were discarded while pending, and are still in their chunks';
SELECT pg_extension_config_dump('kproducer.discarded_ranges', '');

CREATE FUNCTION kproducer.discard_topic(topic text, pending boolean, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_discard_topic';
COMMENT ON FUNCTION kproducer.discard_topic(text, boolean, text) IS
    'Deletes all held messages of a topic and, from a paused producer, the pending ones; returns how many';
GRANT EXECUTE ON FUNCTION kproducer.discard_topic(text, boolean, text) TO kproducer_admin;

COMMENT ON FUNCTION kproducer.discard(uuid, text) IS
    'Deletes a scheduled or held message, or a pending one of a paused producer; returns 1, or else 0';
-- Users' interceptors take rows of kproducer.outbox, and may store them whole.  So the columns that
-- only held messages need are in a table of their own.
CREATE FOREIGN TABLE kproducer.held_rows (
    id uuid,
    producer text,
    topic text,
    key bytea,
    value bytea,
    headers jsonb,
    event_time timestamptz,
    state text,
    kafka_partition integer,
    kafka_offset bigint,
    delivered_at timestamptz,
    error text,
    error_code text,
    blocked_by uuid
) SERVER kproducer;
COMMENT ON FOREIGN TABLE kproducer.held_rows IS 'The rows of kproducer.held';

CREATE OR REPLACE VIEW kproducer.held AS SELECT * FROM kproducer.held_rows WHERE state = 'held';
GRANT SELECT (error_code, blocked_by) ON kproducer.held TO kproducer_monitor;

ALTER TABLE kproducer.decision_totals ADD mends bigint;

CREATE FUNCTION kproducer.retry(id uuid, value bytea, topic text DEFAULT NULL, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_retry_with_value';
COMMENT ON FUNCTION kproducer.retry(uuid, bytea, text, text) IS
    'Sends a held message with a new value, and perhaps to another topic; returns how many it changed';

CREATE FUNCTION kproducer.retry(id uuid, topic kproducer.topic_name, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_retry_to';
COMMENT ON FUNCTION kproducer.retry(uuid, kproducer.topic_name, text) IS
    'Sends a held message to another topic; returns how many it changed';

CREATE FUNCTION kproducer.retry_topic(topic text, to_topic kproducer.topic_name, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_retry_topic_to';
COMMENT ON FUNCTION kproducer.retry_topic(text, kproducer.topic_name, text) IS
    'Sends all held messages of a topic to another topic; returns how many';

GRANT EXECUTE ON FUNCTION kproducer.retry(uuid, bytea, text, text),
    kproducer.retry(uuid, kproducer.topic_name, text),
    kproducer.retry_topic(text, kproducer.topic_name, text)
    TO kproducer_admin;

ALTER TABLE kproducer.schemas ADD schema_references text, ADD stored_form text, ADD version text;
COMMENT ON COLUMN kproducer.schemas.stored_form
    IS 'If the relay encodes these messages: how they are stored until then';
COMMENT ON COLUMN kproducer.schemas.version
    IS 'The version of kproducer that stored the schema; null for 0.1.0';

CREATE TABLE kproducer.topic_schemas (
    topic text COLLATE "C" NOT NULL,
    is_key boolean NOT NULL,
    stored_at timestamptz NOT NULL,
    copy uuid NOT NULL,
    fingerprint bigint NOT NULL,
    origins text[],
    type_names text[],
    record_names text[],
    PRIMARY KEY (topic, is_key, stored_at, copy)
);
COMMENT ON TABLE kproducer.topic_schemas
    IS 'The record names that each topic has given to row types, and the key schemas that it must keep';
SELECT pg_extension_config_dump('kproducer.topic_schemas', '');
GRANT SELECT ON kproducer.topic_schemas TO kproducer_admin;

-- A row with no schema says that the topic was captured under 0.1.0, so that its keys stay as they are.
INSERT INTO kproducer.topic_schemas (topic, is_key, stored_at, copy, fingerprint)
SELECT topic, true, now(), gen_random_uuid(), 0
FROM kproducer.capture_definition
WHERE format IN ('row', 'cloudevents') AND topic IS NOT NULL AND EXISTS (SELECT FROM kproducer.schemas);
-- Captures record what they depend on, and why their topics may be wrong.
ALTER TABLE kproducer.capture_definition
    ADD follows_table_key boolean,
    ADD key_schema text,
    ADD first_name text,
    ADD table_name text COLLATE "C",
    ADD by_schema boolean,
    ADD masked_columns text[],
    ADD masks text[];
CREATE INDEX capture_definition_table_name ON kproducer.capture_definition (table_name);
ALTER TABLE kproducer.capture_backfill ADD faults bigint;

CREATE TABLE kproducer.capture_faults (
    tbl regclass NOT NULL,
    id bigint NOT NULL,
    kind text NOT NULL,
    cause text NOT NULL,
    partition regclass,
    PRIMARY KEY (tbl, id)
);
COMMENT ON TABLE kproducer.capture_faults IS
    'Why the topic of a capture may disagree with its table; read it through kproducer.captures';
SELECT pg_extension_config_dump('kproducer.capture_faults',
    'WHERE tbl::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class)');

-- By name, because pg_upgrade keeps no schema's OID, and refuses a column of type regnamespace.
CREATE TABLE kproducer.capture_schemas (
    name text COLLATE "C" PRIMARY KEY,
    exclude text[],
    format text NOT NULL,
    options jsonb NOT NULL,
    producer text NOT NULL,
    captured_by text NOT NULL
);
COMMENT ON TABLE kproducer.capture_schemas IS 'The schemas whose tables are captured as they are created';
SELECT pg_extension_config_dump('kproducer.capture_schemas', '');
CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.capture_schemas
    EXECUTE FUNCTION kproducer.refuse_direct_write();
ALTER TABLE kproducer.capture_schemas ENABLE ALWAYS TRIGGER owner_only;

CREATE TABLE kproducer.capture_dependencies (
    tbl oid PRIMARY KEY,
    column_count integer NOT NULL,
    key_strength integer NOT NULL,
    facts text[],
    names_objects boolean NOT NULL
);
CREATE INDEX capture_dependencies_names_objects ON kproducer.capture_dependencies (names_objects);
COMMENT ON TABLE kproducer.capture_dependencies IS
    'What the messages of each captured table depend on in the catalogs, to compare after DDL';

CREATE FUNCTION kproducer.capture_restored()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture_restored';
COMMENT ON FUNCTION kproducer.capture_restored IS
    'Records the dependencies of a capture that arrives from a dump';
CREATE TRIGGER restored AFTER INSERT OR UPDATE ON kproducer.capture_definition
    FOR EACH ROW EXECUTE FUNCTION kproducer.capture_restored();

-- backfill gains two arguments.  An overload would make calls with an untyped chunk_size ambiguous.
ALTER PROCEDURE kproducer.backfill RENAME TO released_backfill;

CREATE FUNCTION kproducer.alter_capture(
    tbl regclass,
    topic text DEFAULT NULL,
    format text DEFAULT NULL,
    key_columns text[] DEFAULT NULL,
    columns text[] DEFAULT NULL,
    exclude_columns text[] DEFAULT NULL,
    operations text[] DEFAULT NULL,
    condition text DEFAULT NULL,
    options jsonb DEFAULT NULL,
    accept_stale_keys boolean DEFAULT false,
    producer text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_alter_capture';
COMMENT ON FUNCTION kproducer.alter_capture IS
    'Changes only the given arguments of a capture, and mends its triggers';

CREATE FUNCTION kproducer.capture_schema(
    schema regnamespace,
    exclude text[] DEFAULT NULL,
    format text DEFAULT NULL,
    options jsonb DEFAULT NULL,
    producer text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture_schema';
COMMENT ON FUNCTION kproducer.capture_schema IS
    'Captures every table of a schema, now and as they are created';

CREATE FUNCTION kproducer.uncapture_schema(schema regnamespace)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_uncapture_schema';
COMMENT ON FUNCTION kproducer.uncapture_schema IS 'Ends the captures that capture_schema has made';

CREATE PROCEDURE kproducer.backfill(
    tbl regclass,
    chunk_size integer DEFAULT 5000,
    restart boolean DEFAULT false,
    condition text DEFAULT NULL,
    rows_per_second integer DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_backfill';
COMMENT ON PROCEDURE kproducer.backfill IS
    'Publishes the present rows of a captured table, going on from where an interrupted call stopped';

CREATE PROCEDURE kproducer.backfill_all(rows_per_second integer DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_backfill_all';
COMMENT ON PROCEDURE kproducer.backfill_all IS 'Backfills every capture that needs it';

CREATE FUNCTION kproducer.capture_state(tbl regclass) RETURNS TABLE (state text, detail text)
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'kproducer_capture_state';
COMMENT ON FUNCTION kproducer.capture_state IS 'The state behind kproducer.captures';

CREATE FUNCTION kproducer.uncaptured_tables(schema regnamespace) RETURNS SETOF regclass
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'kproducer_uncaptured_tables';
COMMENT ON FUNCTION kproducer.uncaptured_tables IS
    'The tables of a captured schema that could not be captured, for kproducer.captures';

DROP EVENT TRIGGER kproducer_capture_alter;
CREATE EVENT TRIGGER kproducer_capture_alter ON ddl_command_end
    EXECUTE FUNCTION kproducer.capture_ddl();
COMMENT ON EVENT TRIGGER kproducer_capture_alter IS
    'Compares captures with their tables after DDL, and captures the new tables of captured schemas';
ALTER EVENT TRIGGER kproducer_capture_alter ENABLE ALWAYS;

CREATE OR REPLACE VIEW kproducer.captures AS
SELECT d.tbl, d.topic, d.format, d.key_columns, d.columns, d.exclude_columns, d.operations, d.condition,
       (SELECT coalesce(jsonb_object_agg(regexp_replace(key, '(?<=[.]with[.]salt[.]).*', '********'), value), '{}')
        FROM jsonb_each(d.options)) AS options,
       d.producer,
       CASE WHEN held.detail IS NULL THEN s.state ELSE 'needs attention' END AS state,
       coalesce(held.detail, s.detail) AS detail,
       b.sent AS backfill_rows,
       b.started_at AS backfill_started_at,
       b.finished_at AS backfill_finished_at
FROM kproducer.capture_definition d
CROSS JOIN kproducer.capture_state(d.tbl) s
LEFT JOIN kproducer.capture_backfill b ON b.tbl = d.tbl::oid
LEFT JOIN LATERAL (
    SELECT format('Messages of topic "%s" are held. kproducer.held gives the reasons.', d.topic) AS detail
    FROM kproducer.held_messages h JOIN kproducer.producers p ON p.number = h.producer
    WHERE s.state = 'active' AND p.name = d.producer AND h.topic = d.topic COLLATE "C"
    LIMIT 1) held ON true
UNION ALL
SELECT tbl, NULL, format, NULL, NULL, NULL, NULL, NULL, NULL, producer, 'needs attention',
       format('Its schema is captured, but this table could not be. To see why, SELECT kproducer.capture_schema(%L). '
              'To leave it out, SELECT kproducer.uncapture(%L).', schema, tbl),
       NULL, NULL, NULL
FROM kproducer.capture_schemas, to_regnamespace(quote_ident(name)) AS schema,
    kproducer.uncaptured_tables(schema) AS tbl
WHERE schema IS NOT NULL;
COMMENT ON VIEW kproducer.captures IS
    'Each captured table: its definition, whether its topic agrees with it, and its latest backfill';

GRANT EXECUTE ON ROUTINE kproducer.alter_capture, kproducer.capture_schema, kproducer.uncapture_schema,
    kproducer.backfill, kproducer.backfill_all TO kproducer_admin;
GRANT EXECUTE ON FUNCTION kproducer.capture_state, kproducer.uncaptured_tables TO kproducer_monitor;

-- Its trigger records each capture's dependencies, and stores the schema that its keys have now.
UPDATE kproducer.capture_definition SET tbl = tbl;
CREATE OR REPLACE FUNCTION kproducer.prometheus() RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 AS $$
    WITH metric AS MATERIALIZED (
        SELECT * FROM kproducer.metrics
    ), export (name, scope, family, scale) AS (
        VALUES
            ('record-send-total', '', 'records_sent_total', 1),
            ('record-retry-total', '', 'records_retried_total', 1),
            ('record-error-total', '', 'records_refused_total', 1),
            ('byte-total', '', 'sent_bytes_total', 1),
            ('batch-split-total', '', 'batch_splits_total', 1),
            ('buffer-exhausted-total', '', 'buffer_waits_total', 1),
            ('buffer-total-bytes', '', 'buffer_limit_bytes', 1),
            ('buffer-available-bytes', '', 'buffer_available_bytes', 1),
            ('scheduled-count', '', 'scheduled_messages', 1),
            ('scheduled-overdue', '', 'scheduled_overdue_seconds', 1),
            ('round-total', '', 'rounds_total', 1),
            ('round-failure-total', '', 'round_failures_total', 1),
            ('failed-authentication-total', '', 'failed_authentications_total', 1),
            ('batch-size-avg', '', 'batch_size_average_bytes', 1),
            ('compression-rate-avg', '', 'compression_ratio', 1),
            ('record-send-total', 'topic_', 'records_sent_total', 1),
            ('record-retry-total', 'topic_', 'records_retried_total', 1),
            ('record-error-total', 'topic_', 'records_refused_total', 1),
            ('byte-total', 'topic_', 'sent_bytes_total', 1),
            ('request-total', 'broker_', 'requests_total', 1),
            ('outgoing-byte-total', 'broker_', 'sent_bytes_total', 1),
            ('connection-creation-total', 'broker_', 'connections_opened_total', 1),
            ('connection-count', 'broker_', 'connections', 1),
            ('requests-in-flight', 'broker_', 'requests_in_flight', 1),
            ('request-latency-avg', 'broker_', 'request_latency_average_seconds', 0.001),
            ('produce-throttle-time-avg', 'broker_', 'throttle_average_seconds', 0.001)
    ), sample (family, suffix, help, producer, label, label_value, value, rank) AS (
        SELECT gauge.family, '', help, producer, label, state, value, 0
        FROM kproducer.status, LATERAL (VALUES
            ('state', 'The producer is in this state', 'state', 1),
            ('pending_messages', 'Messages that are committed and not yet delivered', NULL, pending),
            ('pending_bytes', 'Bytes of the pending messages', NULL, pending_bytes),
            ('held_messages', 'Messages that Kafka has refused, or that wait behind such', NULL, held),
            ('collected_timestamp_seconds', 'When these metrics were collected', NULL,
                round(extract(epoch FROM clock_timestamp()))::float8),
            ('oldest_pending_age_seconds', 'Age of the oldest pending message', NULL,
                coalesce(extract(epoch FROM oldest_pending_age), 0)::float8)
        ) AS gauge (family, help, label, value)
        UNION ALL
        SELECT scope || family, '', replace(description, 'Milliseconds', 'Seconds'), producer,
            nullif(rtrim(scope, '_'), ''), coalesce(topic, broker::text), value * scale, 0
        FROM metric JOIN export USING (name)
        WHERE scope = CASE WHEN topic IS NOT NULL THEN 'topic_' WHEN broker IS NOT NULL THEN 'broker_' ELSE '' END
        UNION ALL
        SELECT 'delivery_latency_seconds', suffix, 'Time from commit to delivery', producer, label,
            replace(within_seconds::text, 'Infinity', '+Inf'), value, within_seconds
        FROM kproducer.delivery_latency(), LATERAL (VALUES
            ('_bucket', 'le', messages),
            ('_count', NULL, CASE WHEN total_seconds IS NOT NULL THEN messages END),
            ('_sum', NULL, total_seconds)
        ) AS part (suffix, label, value)
        UNION ALL
        SELECT 'topic_held_messages', '', 'Messages of the topic that are held', producer, 'topic', topic, held, 0
        FROM kproducer.topics
    ), labelled AS (
        SELECT *, NULL AS state FROM sample
        UNION ALL
        SELECT 'capture_state', '', 'The capture of the table is in this state', producer, 'table', tbl::text, 1, 0, state
        FROM kproducer.captures
    ), family AS (
        SELECT family, format(E'# HELP kproducer_%1$s %2$s.\n# TYPE kproducer_%1$s %3$s\n', family, help,
                CASE WHEN family ~ '_total$' THEN 'counter' WHEN max(suffix) <> '' THEN 'histogram' ELSE 'gauge' END)
            || string_agg(format(E'kproducer_%s%s{database="%s",producer="%s"%s} %s\n', family, suffix,
                    escaped[1], producer,
                    concat(',' || label || '="' || escaped[2] || '"', ',state="' || state || '"'), value),
                '' ORDER BY producer, suffix, rank, label_value) AS lines
        FROM labelled, LATERAL (
            SELECT array_agg(replace(regexp_replace(raw, E'["\\\\]', E'\\\\\\&', 'g'), E'\n', E'\\n'))
            FROM (VALUES (current_database()::text), (label_value COLLATE "C")) AS texts (raw)) AS texts (escaped)
        WHERE value IS NOT NULL
        GROUP BY family, help
    )
    SELECT coalesce(string_agg(lines, '' ORDER BY family), '') FROM family
$$;

CREATE FUNCTION kproducer.accepts_restore() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_accepts_restore';
COMMENT ON FUNCTION kproducer.accepts_restore() IS
    'Raises an error if a restore or a subscription writes to a database that has an outbox of its own';

-- On every dumped table whose rows belong to a producer's number.
DO $$
DECLARE
    name regclass;
BEGIN
    FOR name IN
        SELECT c.oid FROM pg_extension JOIN pg_class AS c ON c.oid = ANY (extconfig)
        WHERE extname = 'kproducer' AND relkind = 'r' AND (relname ~ '^(producers$|chunks_|receipts_)'
            OR EXISTS (SELECT FROM pg_attribute
                WHERE (attrelid, attname, atttypid) = (c.oid, 'producer', 'integer'::regtype)))
    LOOP
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT one_outbox CHECK (kproducer.accepts_restore()) NOT VALID',
            name);
    END LOOP;
END
$$;

-- On the new objects only the three roles keep privileges.  This takes back what PUBLIC gets on every
-- new function, and whatever ALTER DEFAULT PRIVILEGES has handed to other roles.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH member AS (
            SELECT classid, objid
            FROM pg_depend
            WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
                AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'kproducer')
                AND age(xmin) <= 0
        ), object (kind, name, owner, acl) AS (
            SELECT 'ROUTINE', oid::regprocedure::text, proowner,
                coalesce(proacl, acldefault('f', proowner))
            FROM pg_proc JOIN member ON (classid, objid) = (tableoid, oid)
            -- Whoever adds a partition to a captured table must be able to execute its trigger.
            WHERE proname <> 'capture_trigger'
            UNION ALL
            SELECT 'TABLE', oid::regclass::text, relowner, relacl
            FROM pg_class JOIN member ON (classid, objid) = (tableoid, oid)
            UNION ALL
            SELECT 'SCHEMA', nspname::text, nspowner, nspacl
            FROM pg_namespace JOIN member ON (classid, objid) = (tableoid, oid)
        )
        SELECT DISTINCT format('REVOKE ALL ON %s %s FROM %s', kind, name,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM object, aclexplode(acl)
        WHERE grantee NOT IN (owner, 'kproducer_sender'::regrole, 'kproducer_monitor'::regrole,
            'kproducer_admin'::regrole)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- A member of kproducer_admin can dump the database.  None of these tables holds a secret.
DO $$
BEGIN
    EXECUTE (SELECT format('GRANT SELECT ON %s TO kproducer_admin', string_agg(dumped::regclass::text, ', '))
        FROM pg_extension, unnest(extconfig) AS dumped WHERE extname = 'kproducer');
END
$$;

-- What users had granted on backfill, and on the view of captures, goes on working.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO %s%s', routines,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM (SELECT 'kproducer.backfill', proacl, proowner FROM pg_proc
              WHERE oid = 'kproducer.released_backfill'::regproc
              UNION ALL
              SELECT 'kproducer.capture_state, kproducer.uncaptured_tables', relacl, relowner FROM pg_class
              WHERE oid = 'kproducer.captures'::regclass) AS released (routines, acl, owner),
            aclexplode(acl)
        WHERE grantee <> owner AND privilege_type IN ('EXECUTE', 'SELECT')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
DROP PROCEDURE kproducer.released_backfill;
