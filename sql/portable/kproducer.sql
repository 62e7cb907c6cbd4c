-- The SQL edition of kproducer: kafka_send for PostgreSQL 14 or later, with no library.  Run this
-- file as the database's owner.  A gateway publishes what is sent here: see docs/gateway.md.
--
-- It is one statement, so it takes effect whole or not at all under any migration tool.  It changes
-- nothing where this version is installed, and upgrades an older one in place.  It has no percent
-- sign, which some drivers take for a parameter.
DO $install$
DECLARE
    this_version CONSTANT integer := 1;
    installed_version integer := 0;
    callers_path CONSTANT text := pg_catalog.current_setting('search_path');
    send_schema name := pg_catalog.current_schema();
    older_objects oid[] := '{}';
    statement text;
BEGIN
PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

IF current_setting('server_version_num')::integer < 140000 THEN
    RAISE feature_not_supported USING MESSAGE = 'the SQL edition of kproducer needs PostgreSQL 14 or later';
END IF;
IF EXISTS (SELECT FROM pg_extension WHERE extname = 'kproducer') THEN
    RAISE duplicate_object USING
        MESSAGE = 'cannot install the SQL edition of kproducer over the extension',
        HINT = 'The extension has kafka_send already. To change editions, drain it and drop it first.';
END IF;
IF to_regprocedure('kproducer.sql_edition_version()') IS NOT NULL THEN
    installed_version := kproducer.sql_edition_version();
    send_schema := (SELECT nspname FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
        WHERE proname = 'kafka_send' AND strpos(prosrc, 'kproducer.store') > 0 LIMIT 1);
    older_objects := ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = 'kproducer'::regnamespace OR proname IN ('kafka_send', 'kafka_send_at')
        UNION ALL SELECT oid FROM pg_class WHERE relnamespace = 'kproducer'::regnamespace);
END IF;
IF installed_version >= this_version THEN
    PERFORM set_config('search_path', callers_path, true);
    RETURN;
END IF;
IF send_schema IS NULL THEN
    RAISE invalid_schema_name USING MESSAGE = 'no schema has been selected to create kafka_send in',
        HINT = 'Put one first in search_path.';
END IF;

IF installed_version < 1 THEN
    CREATE SCHEMA kproducer;
    COMMENT ON SCHEMA kproducer IS 'The outbox of the SQL edition of kproducer';

    CREATE TYPE kproducer.encoded AS (bytes bytea, type oid);
    COMMENT ON TYPE kproducer.encoded IS 'A key or value as the serializer auto writes it, and its base type';

    -- With a topic of type text, flush('1 s', 'audit') could mean either form.
    CREATE DOMAIN kproducer.topic_name AS text;
    COMMENT ON DOMAIN kproducer.topic_name IS 'Text, in an argument that must be passed by name';

    CREATE SEQUENCE kproducer.positions;
    COMMENT ON SEQUENCE kproducer.positions IS 'Numbers transactions as they commit, and batches';

    -- Every row is deleted soon, so autovacuum should not wait for a share of a large backlog, nor
    -- take an exclusive lock to give back pages that are about to be used again.
    CREATE TABLE kproducer.messages (
        transaction uuid NOT NULL,
        place bigint NOT NULL,
        id uuid NOT NULL,
        sent_at timestamptz NOT NULL,
        event_time timestamptz,
        partition integer,
        key_type oid,
        value_type oid,
        is_first boolean NOT NULL,
        producer text COLLATE "C" NOT NULL,
        topic text NOT NULL,
        key bytea,
        value bytea,
        headers jsonb,
        error text,
        PRIMARY KEY (transaction, place)
    ) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_insert_threshold = -1, vacuum_truncate = off);
    COMMENT ON TABLE kproducer.messages IS 'Messages that Kafka does not have yet; read kproducer.outbox instead';
    COMMENT ON COLUMN kproducer.messages.place IS 'How many bytes its transaction had sent before it';
    COMMENT ON COLUMN kproducer.messages.is_first IS 'Whether it makes its transaction take a position';

    CREATE TABLE kproducer.scheduled_messages (
        LIKE kproducer.messages,
        deliver_at timestamptz NOT NULL,
        position bigint,
        PRIMARY KEY (id)
    ) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = off);
    CREATE INDEX scheduled_messages_transaction ON kproducer.scheduled_messages (transaction)
        WHERE position IS NULL;
    CREATE INDEX scheduled_messages_due ON kproducer.scheduled_messages (producer, deliver_at, position, place)
        WHERE position IS NOT NULL;
    COMMENT ON TABLE kproducer.scheduled_messages IS 'Messages that wait for their time; read kproducer.outbox instead';

    CREATE TABLE kproducer.transactions (
        position bigint NOT NULL,
        xid xid8 NOT NULL,
        bytes bigint NOT NULL,
        committed_at timestamptz NOT NULL,
        id uuid NOT NULL,
        trigger_depth integer,
        is_scheduled boolean NOT NULL,
        producer text COLLATE "C" NOT NULL,
        PRIMARY KEY (producer, position)
    ) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
        autovacuum_vacuum_insert_threshold = -1, vacuum_truncate = off);
    CREATE INDEX transactions_xid ON kproducer.transactions (producer, xid);
    COMMENT ON TABLE kproducer.transactions IS 'Transactions that no gateway has claimed yet, in commit order';

    CREATE TABLE kproducer.batches (
        id uuid PRIMARY KEY,
        number bigint NOT NULL,
        first_position bigint NOT NULL,
        producer text COLLATE "C" NOT NULL,
        transactions uuid[] NOT NULL
    ) WITH (vacuum_truncate = off);
    ALTER TABLE kproducer.batches ALTER transactions SET STORAGE EXTERNAL;
    COMMENT ON TABLE kproducer.batches IS 'Claimed transactions, until Kafka has all of their messages';

    CREATE TABLE kproducer.gateways (
        producer text COLLATE "C" PRIMARY KEY,
        identity uuid NOT NULL,
        addresses text[] NOT NULL,
        term uuid,
        connection uuid,
        seen_at timestamptz NOT NULL
    );
    COMMENT ON TABLE kproducer.gateways IS 'Which gateway publishes for each producer';
    COMMENT ON COLUMN kproducer.gateways.identity IS 'The transactional.id derives from it';
    COMMENT ON COLUMN kproducer.gateways.addresses IS 'Where this database was pulled; elsewhere it may be a copy';
    COMMENT ON COLUMN kproducer.gateways.term IS 'New with each takeover';
    COMMENT ON COLUMN kproducer.gateways.connection IS 'New each time the gateway connects; no other may claim';
END IF;

EXECUTE 'CREATE OR REPLACE FUNCTION kproducer.sql_edition_version() RETURNS integer
    LANGUAGE sql IMMUTABLE RETURN ' || this_version;
COMMENT ON FUNCTION kproducer.sql_edition_version IS 'The version of these tables and functions';

-- Encoding.  It runs with the sender's rights, because to_json calls the casts of users' types.

CREATE OR REPLACE FUNCTION kproducer.base_type(type oid) RETURNS oid
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    described record;
BEGIN
    SELECT typtype, typbasetype, typsubscript INTO STRICT described FROM pg_type WHERE oid = type;
    RETURN CASE
        WHEN described.typtype = 'd' THEN kproducer.base_type(described.typbasetype)
        WHEN described.typtype = 'c' THEN 'record'::regtype::oid
        WHEN described.typsubscript = 'array_subscript_handler'::regproc THEN 'anyarray'::regtype::oid
        ELSE type END;
END
$$;
COMMENT ON FUNCTION kproducer.base_type IS 'A domain''s base type; record for a row, and anyarray for an array';

CREATE OR REPLACE FUNCTION kproducer.money_as_numbers(document json, type oid, sent bytea) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base CONSTANT oid := kproducer.base_type(type);
    is_row CONSTANT boolean := base = 'record'::regtype;
    at integer := 5;
    length integer;
    dimensions integer := 0;
    item record;
    parts text[] := '{}';
BEGIN
    IF sent IS NULL OR document::text = '[]' OR (NOT is_row AND base NOT IN ('money'::regtype, 'anyarray'::regtype)) THEN
        RETURN document;
    ELSIF base = 'money'::regtype THEN
        RETURN (document #>> '{}')::money::numeric;
    ELSIF NOT is_row THEN
        dimensions := get_byte(sent, 3);
        type := ('x' || encode(substr(sent, 9, 4), 'hex'))::bit(32)::bigint;
        at := 13 + 8 * dimensions;
        FOR dimension IN 2 .. dimensions LOOP
            document := (SELECT json_agg(cell) FROM json_array_elements(document) AS line,
                json_array_elements(line) AS cell);
        END LOOP;
    END IF;
    FOR item IN
        SELECT to_json(key)::text || ':' AS label, value FROM json_each(CASE WHEN is_row THEN document END)
        UNION ALL
        SELECT '', value FROM json_array_elements(CASE WHEN NOT is_row THEN document END)
    LOOP
        IF is_row THEN
            type := ('x' || encode(substr(sent, at, 4), 'hex'))::bit(32)::bigint;
            at := at + 4;
        END IF;
        length := ('x' || encode(substr(sent, at, 4), 'hex'))::bit(32)::integer;
        parts := parts || (item.label || kproducer.money_as_numbers(item.value, type,
            CASE WHEN length >= 0 THEN substr(sent, at + 4, length) END));
        at := at + 4 + greatest(length, 0);
    END LOOP;
    FOR dimension IN REVERSE dimensions .. 1 LOOP
        length := ('x' || encode(substr(sent, 5 + 8 * dimension, 4), 'hex'))::bit(32)::integer;
        parts := ARRAY(SELECT '[' || array_to_string(parts[first : first + length - 1], ',') || ']'
            FROM generate_series(1, cardinality(parts), length) AS first);
    END LOOP;
    RETURN CASE WHEN is_row THEN '{' || array_to_string(parts, ',') || '}' ELSE parts[1] END;
END
$$;
COMMENT ON FUNCTION kproducer.money_as_numbers IS
    'Rewrites the money in a value''s JSON; its binary form says which fields those are';

CREATE OR REPLACE FUNCTION kproducer.as_text(value anyelement, base oid) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET DateStyle = ISO SET TimeZone = 'UTC'
    SET IntervalStyle = postgres SET bytea_output = hex SET extra_float_digits = 1
    SET quote_all_identifiers = off AS $$
DECLARE
    document json;
BEGIN
    IF base = 'money'::regtype THEN
        RETURN value::numeric;
    ELSIF base IN ('boolean'::regtype, 'character'::regtype) THEN
        RETURN value::text;
    ELSIF base NOT IN ('record'::regtype, 'anyarray'::regtype) THEN
        RETURN concat(value);
    END IF;
    document := to_json(value);
    IF strpos(document::text, btrim(0::money::text, '0., ')) = 0 THEN
        RETURN document;
    ELSIF base = 'record'::regtype THEN
        RETURN kproducer.money_as_numbers(document, base, record_send(value));
    END IF;
    RETURN kproducer.money_as_numbers(document, pg_typeof(value), array_send(value));
EXCEPTION WHEN undefined_function THEN
    RETURN document; -- One of its types has no binary form.
END
$$;
COMMENT ON FUNCTION kproducer.as_text IS 'A value as the serializer auto writes it, whatever the session''s settings';

-- This and kafka_send qualify each name, which costs less than to set search_path.
CREATE OR REPLACE FUNCTION kproducer.encode(value anyelement) RETURNS kproducer.encoded
    LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    type pg_catalog.oid := pg_catalog.pg_typeof(value);
BEGIN
    IF type OPERATOR(pg_catalog.=) ANY ('{pg_catalog.text, pg_catalog.int4, pg_catalog.int8, pg_catalog.jsonb,
        pg_catalog.uuid, pg_catalog.json, pg_catalog.numeric}'::pg_catalog.regtype[])
    THEN
        RETURN ROW(pg_catalog.convert_to(pg_catalog.concat(value), 'UTF8'), type)::kproducer.encoded;
    ELSIF type OPERATOR(pg_catalog.<>) 'pg_catalog.bytea'::pg_catalog.regtype THEN
        type := kproducer.base_type(type);
    END IF;
    IF type OPERATOR(pg_catalog.=) 'pg_catalog.bytea'::pg_catalog.regtype THEN
        RETURN ROW(value, type)::kproducer.encoded;
    END IF;
    RETURN ROW(pg_catalog.convert_to(kproducer.as_text(value, type), 'UTF8'), type)::kproducer.encoded;
END
$$;
COMMENT ON FUNCTION kproducer.encode IS 'Encodes a key or value';

-- Sending.  A transaction keeps what it has sent to each producer in a local setting, which follows
-- savepoints: its id, then "+" or, once it has its position, "=", then the bytes so far.  So senders
-- read no table, and SERIALIZABLE finds no conflict between them.

CREATE OR REPLACE FUNCTION kproducer.state_setting(producer text, is_scheduled boolean) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN is_scheduled THEN 'kproducer_scheduled.x' ELSE 'kproducer_sent.x' END
        || encode(convert_to(producer, 'UTF8'), 'hex');
COMMENT ON FUNCTION kproducer.state_setting IS 'The name of the setting with what this transaction has sent';

CREATE OR REPLACE FUNCTION kproducer.check_options(headers jsonb, partition integer, event_time timestamptz,
    producer text) RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    offender jsonb;
BEGIN
    -- The gateway reads in UTF-8, and could not get past a header that has no such form.
    IF getdatabaseencoding() <> 'UTF8' THEN
        PERFORM convert_to(headers::text, 'UTF8');
    END IF;
    IF jsonb_typeof(headers) = 'array' THEN
        SELECT item INTO offender FROM jsonb_array_elements(headers) AS item
        WHERE CASE WHEN jsonb_typeof(item) <> 'object' THEN true
            WHEN jsonb_exists_all(item, '{name, bytes}') AND item - 'name' - 'bytes' = '{}' THEN
                CASE WHEN jsonb_typeof(item -> 'name') = 'string' AND jsonb_typeof(item -> 'bytes') IN ('string', 'null')
                    THEN length((item ->> 'bytes')::bytea) < 0 ELSE true END
            ELSE (SELECT count(*) <> 1 FROM jsonb_object_keys(item)) END;
    ELSIF jsonb_typeof(headers) NOT IN ('object', 'null') THEN
        offender := headers;
    END IF;
    IF offender IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'malformed headers: ' || left(offender::text, 200),
            HINT = 'Give an object such as {"a": "1"}, or an array of objects with one key each, such as [{"a": "1"}, {"a": "2"}]. '
                || 'In an array, {"name": "a", "bytes": "' || repeat(chr(92), 2) || 'x01"} is a header of raw bytes.';
    ELSIF partition < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'partition ' || partition || ' is negative',
            HINT = 'Partitions count from 0. Pass NULL to let the partitioner choose.';
    ELSIF NOT isfinite(event_time) OR event_time < 'epoch' THEN
        RAISE datetime_field_overflow USING MESSAGE = 'event time "' || event_time || '" is out of range',
            HINT = 'Kafka takes finite times from 1970 on. Pass NULL for the current time.';
    ELSIF producer ~ '[^A-Za-z0-9._-]' OR length(producer) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_name USING MESSAGE = 'invalid producer name "' || producer || '"',
            HINT = 'Use 1 to 63 letters, digits, dots, hyphens and underscores.';
    END IF;
END
$$;
COMMENT ON FUNCTION kproducer.check_options IS 'Raises an error for a bad optional argument of kafka_send';

CREATE OR REPLACE FUNCTION kproducer.refuse_message(topic text, size bigint) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    problem CONSTANT text := CASE
        WHEN topic = '' THEN 'The name is empty.'
        WHEN octet_length(topic) > 249 THEN 'The name is too long.'
        WHEN topic IN ('.', '..') THEN 'The names "." and ".." are reserved.'
        WHEN topic ~ '[^A-Za-z0-9._-]' THEN 'The name has a character that Kafka does not allow.' END;
BEGIN
    IF topic IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'topic must not be null',
            HINT = 'Name the Kafka topic that the message is for.';
    ELSIF problem IS NOT NULL THEN
        RAISE invalid_name USING MESSAGE = 'invalid topic name "' || left(topic, 250) || '"', DETAIL = problem,
            HINT = 'Use 1 to 249 ASCII letters, digits, periods, underscores and hyphens.';
    END IF;
    RAISE program_limit_exceeded USING MESSAGE = 'message for topic "' || topic || '" is too large',
        DETAIL = 'It takes ' || size || ' bytes, and the limit is 33554432.',
        HINT = 'Send a reference to the data instead.';
END
$$;
COMMENT ON FUNCTION kproducer.refuse_message IS 'Says what is wrong with a message''s topic or size';

CREATE OR REPLACE FUNCTION kproducer.store(topic text, key kproducer.encoded, value kproducer.encoded,
    headers jsonb, partition integer, event_time timestamptz, producer text, deliver_at timestamptz) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sent_at CONSTANT timestamptz := clock_timestamp();
    id CONSTANT uuid := lpad(to_hex(floor(date_part('epoch', sent_at) * 1000)::bigint), 12, '0')
        || '7' || substr(gen_random_uuid()::text, 16);
    size CONSTANT bigint := 100 + coalesce(length(key.bytes), 0) + coalesce(length(value.bytes), 0)
        + coalesce(pg_column_size(headers), 0);
    setting CONSTANT text := kproducer.state_setting(coalesce(producer, 'default'), deliver_at IS NOT NULL);
    state CONSTANT text := coalesce(nullif(current_setting(setting, true), ''), id || '=0');
    new_state text; -- An assignment is quicker than PERFORM.
BEGIN
    IF (topic ~ '[^A-Za-z0-9._-]' OR length(topic) NOT BETWEEN 1 AND 249 OR topic IN ('.', '..')
        OR size > 33554432) IS NOT FALSE
    THEN
        PERFORM kproducer.refuse_message(topic, size);
    ELSIF jsonb_typeof(headers) <> 'object' OR num_nonnulls(partition, event_time, producer) > 0
        OR headers IS NOT NULL AND getdatabaseencoding() <> 'UTF8'
    THEN
        PERFORM kproducer.check_options(headers, partition, event_time, producer);
    END IF;

    -- The setting comes first, because the trigger that reads it may fire with the INSERT.
    new_state := set_config(setting, left(state, 36) || '+' || (substr(state, 38)::bigint + size), true);
    IF deliver_at IS NULL THEN
        INSERT INTO kproducer.messages VALUES (left(state, 36)::uuid, substr(state, 38)::bigint, id, sent_at,
            event_time, partition, key.type, value.type, substr(state, 37, 1) = '=',
            coalesce(producer, 'default'), topic, key.bytes, value.bytes, headers);
    ELSE
        INSERT INTO kproducer.scheduled_messages VALUES (left(state, 36)::uuid, substr(state, 38)::bigint, id, sent_at,
            coalesce(event_time, deliver_at), partition, key.type, value.type, substr(state, 37, 1) = '=',
            coalesce(producer, 'default'), topic, key.bytes, value.bytes, headers, NULL, deliver_at);
    END IF;
    RETURN id;
END
$$;
COMMENT ON FUNCTION kproducer.store IS 'Checks and stores a message that kafka_send has encoded';

-- A transaction takes its position while it holds its locks, so positions are in commit order.  Other
-- deferred triggers may take more locks, so the row that this one writes queues a second, which runs
-- after them.

CREATE OR REPLACE FUNCTION kproducer.take_position() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state text;
BEGIN
    IF NOT NEW.is_first THEN
        RETURN NULL;
    END IF;
    state := coalesce(current_setting(kproducer.state_setting(NEW.producer, TG_TABLE_NAME <> 'messages'), true), '');
    IF NEW.sent_at < now() AND left(state, 36) <> NEW.transaction::text THEN
        RETURN NULL; -- A restore or a subscription loads it, and its transaction's row too.
    ELSIF NEW.place > 0 THEN
        -- Another deferred trigger has sent a message after the position was settled.
        DELETE FROM kproducer.transactions
        WHERE producer = NEW.producer AND xid = pg_current_xact_id() AND id = NEW.transaction;
    END IF;
    INSERT INTO kproducer.transactions VALUES (nextval('kproducer.positions'), pg_current_xact_id(),
        ('0' || substr(state, 38))::bigint, clock_timestamp(), NEW.transaction, pg_trigger_depth(),
        TG_TABLE_NAME <> 'messages', NEW.producer);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION kproducer.take_position IS 'Adds the row of a transaction that has sent messages';

CREATE OR REPLACE FUNCTION kproducer.settle_position() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    setting CONSTANT text := kproducer.state_setting(NEW.producer, NEW.is_scheduled);
    state text := current_setting(setting, true);
BEGIN
    IF NEW.xid <> pg_current_xact_id() THEN
        RETURN NULL; -- A restore or a subscription loads it.
    ELSIF NEW.trigger_depth IS NULL THEN
        -- Either this is the commit, or SET CONSTRAINTS has been called again.  The next event tells.
        UPDATE kproducer.transactions SET trigger_depth = pg_trigger_depth(), bytes = ('0' || substr(state, 38))::bigint
        WHERE ctid = NEW.ctid;
    ELSIF pg_trigger_depth() > NEW.trigger_depth THEN
        -- It fired inside the write that queued it, so SET CONSTRAINTS has made it immediate.
        SET CONSTRAINTS kproducer.commit_order DEFERRED;
        UPDATE kproducer.transactions SET trigger_depth = NULL WHERE ctid = NEW.ctid;
    ELSE
        state := set_config(setting, replace(state, '+', '='), true);
        IF pg_sequence_last_value('kproducer.positions') <> NEW.position THEN
            UPDATE kproducer.transactions SET position = nextval('kproducer.positions') WHERE ctid = NEW.ctid;
        END IF;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION kproducer.settle_position IS
    'Takes a new position at the very end of a transaction, if another has taken one since';

IF installed_version < 1 THEN
    -- The three share a name, so that SET CONSTRAINTS treats them alike.  They fire always, or
    -- session_replication_role = replica would lose messages.
    CREATE CONSTRAINT TRIGGER commit_order AFTER INSERT ON kproducer.messages
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION kproducer.take_position();
    CREATE CONSTRAINT TRIGGER commit_order AFTER INSERT ON kproducer.scheduled_messages
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION kproducer.take_position();
    CREATE CONSTRAINT TRIGGER commit_order AFTER INSERT OR UPDATE OF trigger_depth ON kproducer.transactions
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION kproducer.settle_position();
    ALTER TABLE kproducer.messages ENABLE ALWAYS TRIGGER commit_order;
    ALTER TABLE kproducer.scheduled_messages ENABLE ALWAYS TRIGGER commit_order;
    ALTER TABLE kproducer.transactions ENABLE ALWAYS TRIGGER commit_order;
END IF;

-- PL/pgSQL has no "any".  anyelement cannot take an untyped parameter, so the key has a text form too.
FOR statement IN
    SELECT unnest(ARRAY[
        'CREATE OR REPLACE FUNCTION ' || name || '(' || time_argument || 'topic text, ' || arguments
            || ') RETURNS uuid LANGUAGE plpgsql AS $$ BEGIN ' || time_check || 'RETURN kproducer.store(topic, '
            || passed || ', ' || time_passed || '); END $$',
        'COMMENT ON FUNCTION ' || name || '(' || time_argument || 'text, ' || types || ') IS '
            || quote_literal('Publishes a message to Kafka' || occasion || ' if this transaction commits, and returns its id')])
    FROM (VALUES
        (quote_ident(send_schema) || '.kafka_send', '', '', 'NULL', ''),
        (quote_ident(send_schema) || '.kafka_send_at', 'deliver_at timestamptz, ',
            'PERFORM kproducer.check_delivery_time(deliver_at); ', 'deliver_at', ' at that time')
    ) AS function (name, time_argument, time_check, time_passed, occasion), LATERAL (
        SELECT 'key ' || key_type || ', value anycompatible, headers jsonb DEFAULT NULL, partition integer DEFAULT NULL, '
                || 'event_time timestamptz DEFAULT NULL, producer text DEFAULT NULL',
            key_type || ', anycompatible, jsonb, integer, timestamptz, text',
            'kproducer.encode(key), kproducer.encode(value), headers, partition, event_time, producer'
        FROM unnest('{text, anyelement}'::text[]) AS key_type
        UNION ALL
        SELECT 'value anycompatible', 'anycompatible',
            'NULL, kproducer.encode(value), NULL, NULL, NULL, NULL'
    ) AS form (arguments, types, passed)
LOOP
    EXECUTE statement;
END LOOP;

CREATE OR REPLACE FUNCTION kproducer.check_delivery_time(deliver_at timestamptz) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF deliver_at IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'argument "deliver_at" must not be null';
    ELSIF NOT isfinite(deliver_at) OR deliver_at < 'epoch' THEN
        RAISE datetime_field_overflow USING MESSAGE = 'delivery time "' || deliver_at || '" is out of range',
            HINT = 'Give a finite time from 1970 on.';
    END IF;
END
$$;
COMMENT ON FUNCTION kproducer.check_delivery_time IS 'Raises an error for a bad first argument of kafka_send_at';

-- What the gateway calls.  Transaction ids, positions and LSNs repeat after a failover or a restore, so
-- none of them decides what is taken or deleted.

CREATE OR REPLACE FUNCTION kproducer.commit_durably() RETURNS void
    LANGUAGE sql
    BEGIN ATOMIC
        SELECT set_config('client_min_messages', 'warning', true), set_config('synchronous_commit',
            CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true);
    END;
COMMENT ON FUNCTION kproducer.commit_durably IS
    'Makes this commit wait for disk and standbys, and so for every commit that it has seen';

CREATE OR REPLACE FUNCTION kproducer.gateway_identify(producer text, addresses text[], is_moved boolean)
    RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    known kproducer.gateways;
BEGIN
    PERFORM kproducer.commit_durably();
    SELECT * INTO known FROM kproducer.gateways WHERE producer = gateway_identify.producer;
    IF NOT FOUND OR known.addresses <> gateway_identify.addresses
        AND (is_moved OR known.addresses && gateway_identify.addresses)
    THEN
        INSERT INTO kproducer.gateways (producer, identity, addresses, seen_at)
        VALUES (gateway_identify.producer, gen_random_uuid(), gateway_identify.addresses, now())
        ON CONFLICT (producer) DO UPDATE SET addresses = excluded.addresses
        RETURNING * INTO known;
    END IF;
    RETURN CASE WHEN known.addresses = gateway_identify.addresses THEN known.identity END;
END
$$;
COMMENT ON FUNCTION kproducer.gateway_identify IS
    'The identity to publish under; NULL if this database was pulled at other addresses, and so may be a copy';

CREATE OR REPLACE FUNCTION kproducer.gateway_attach(producer text, INOUT term uuid, may_take_over boolean,
    OUT connection uuid, OUT batches uuid[])
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
#variable_conflict use_column
BEGIN
    PERFORM kproducer.commit_durably();
    UPDATE kproducer.gateways
    SET term = CASE WHEN term = gateway_attach.term THEN term ELSE gen_random_uuid() END,
        connection = gen_random_uuid(), seen_at = now()
    WHERE producer = gateway_attach.producer AND (term = gateway_attach.term OR may_take_over)
    RETURNING term, connection INTO gateway_attach.term, gateway_attach.connection;
    batches := ARRAY(SELECT id FROM kproducer.batches WHERE producer = gateway_attach.producer ORDER BY number);
END
$$;
COMMENT ON FUNCTION kproducer.gateway_attach IS
    'Makes the caller the only one who may claim, and lists the claimed batches; the term is NULL if it is another''s';

CREATE OR REPLACE FUNCTION kproducer.claim_scheduled(producer text, due_from timestamptz, due_until timestamptz,
    max_bytes bigint, OUT transaction uuid, OUT reached timestamptz)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    pseudo_transaction CONSTANT uuid := gen_random_uuid();
BEGIN
    WITH due AS (
        SELECT id, sum(100 + coalesce(length(key), 0) + coalesce(length(value), 0))
            OVER (ORDER BY deliver_at, position, place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS place
        FROM kproducer.scheduled_messages
        WHERE producer = claim_scheduled.producer AND position IS NOT NULL AND deliver_at BETWEEN due_from AND due_until
        ORDER BY deliver_at, position, scheduled_messages.place LIMIT 20000
    ), taken AS (
        DELETE FROM kproducer.scheduled_messages AS scheduled USING due
        WHERE scheduled.id = due.id AND coalesce(due.place, 0) < max_bytes
        RETURNING scheduled.*, coalesce(due.place, 0) AS new_place
    ), moved AS (
        INSERT INTO kproducer.messages
        SELECT pseudo_transaction, new_place, id, deliver_at, event_time, partition, key_type, value_type, false,
            producer, topic, key, value, headers
        FROM taken
    )
    SELECT max(deliver_at) INTO reached FROM taken;
    transaction := CASE WHEN reached IS NOT NULL THEN pseudo_transaction END;
END
$$;
COMMENT ON FUNCTION kproducer.claim_scheduled IS 'Makes one transaction of the first messages that are due';

-- Under an old snapshot the tables keep their dead rows, and the bookmark lets a claim pass them by.  It says
-- that each transaction up to a position is claimed, unless a given snapshot did not see it yet, and that
-- no scheduled message is due before a given time.  It holds only on the server that made it.
CREATE OR REPLACE FUNCTION kproducer.gateway_claim(producer text, connection uuid, batch uuid,
    INOUT bookmark text[], OUT is_current boolean, OUT is_claimed boolean, OUT has_more boolean)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
    SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    max_transactions CONSTANT integer := 20000;
    max_bytes CONSTANT bigint := 8 * 1024 * 1024;
    server CONSTANT text := date_part('epoch', pg_postmaster_start_time());
    claimed_through bigint := 0;
    seen pg_snapshot := '1:1:';
    due_from timestamptz := '-infinity';
    due_until timestamptz := clock_timestamp();
    next record;
    due record;
BEGIN
    IF bookmark[1] = server AND bookmark[2]::bigint <= pg_sequence_last_value('kproducer.positions') THEN
        claimed_through := bookmark[2];
        seen := bookmark[3];
        due_from := bookmark[4];
    END IF;

    WITH candidate AS (
        (SELECT ctid, * FROM kproducer.transactions
         WHERE producer = gateway_claim.producer AND position > claimed_through ORDER BY position LIMIT max_transactions)
        UNION ALL
        SELECT ctid, * FROM kproducer.transactions
        WHERE claimed_through > 0 AND producer = gateway_claim.producer AND xid >= pg_snapshot_xmax(seen)
            AND position + 0 <= claimed_through
        UNION ALL
        SELECT ctid, * FROM kproducer.transactions
        WHERE producer = gateway_claim.producer AND xid = ANY (ARRAY(SELECT pg_snapshot_xip(seen)))
            AND position + 0 <= claimed_through
    ), prefix AS (
        SELECT *, sum(bytes) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) - bytes < max_bytes AS fits FROM candidate
    )
    SELECT pg_current_snapshot() AS snapshot, array_agg(ctid) FILTER (WHERE fits) AS rows,
        array_agg(id ORDER BY position) FILTER (WHERE fits AND NOT is_scheduled) AS ids,
        min(position) FILTER (WHERE fits) AS first_position, max(position) FILTER (WHERE fits) AS last_position,
        max(committed_at) FILTER (WHERE fits) AS committed_at, bool_or(fits AND is_scheduled) AS has_scheduled,
        count(*) >= max_transactions OR bool_or(NOT fits) IS TRUE AS has_more,
        EXISTS (SELECT FROM kproducer.gateways
            WHERE producer = gateway_claim.producer AND connection = gateway_claim.connection) AS is_current,
        EXISTS (SELECT FROM kproducer.scheduled_messages WHERE producer = gateway_claim.producer
            AND position IS NOT NULL AND deliver_at BETWEEN due_from AND due_until) AS has_due
    INTO next FROM prefix;

    -- Up to here nothing is written, not even a row lock.
    is_current := next.is_current;
    is_claimed := false;
    has_more := next.has_more;
    IF next.rows IS NULL AND NOT next.has_due THEN
        RETURN;
    END IF;
    PERFORM kproducer.commit_durably() FROM kproducer.gateways
    WHERE producer = gateway_claim.producer AND connection = gateway_claim.connection FOR SHARE;
    is_current := FOUND;
    IF NOT is_current THEN
        RETURN;
    END IF;

    IF next.has_scheduled THEN
        WITH placed AS (
            UPDATE kproducer.scheduled_messages AS scheduled SET position = claimed.position
            FROM kproducer.transactions AS claimed
            WHERE claimed.ctid = ANY (next.rows) AND scheduled.transaction = claimed.id AND scheduled.position IS NULL
            RETURNING deliver_at
        )
        SELECT least(due_from, min(deliver_at)) INTO due_from FROM placed;
    END IF;
    DELETE FROM kproducer.transactions WHERE ctid = ANY (next.rows);
    IF next.has_scheduled OR next.has_due THEN
        -- A transaction that is still unclaimed may have scheduled something earlier.
        due_until := CASE WHEN has_more THEN least(due_until, next.committed_at) ELSE due_until END;
        due := kproducer.claim_scheduled(producer, due_from, due_until, max_bytes);
        IF due.transaction IS NOT NULL THEN
            next.ids := next.ids || due.transaction;
            due_from := due.reached;
            has_more := true;
        END IF;
    END IF;

    is_claimed := next.ids IS NOT NULL;
    IF is_claimed THEN
        INSERT INTO kproducer.batches
        VALUES (batch, nextval('kproducer.positions'), coalesce(next.first_position, 0), producer, next.ids);
    END IF;
    bookmark := ARRAY[server, coalesce(next.last_position, claimed_through)::text, next.snapshot::text,
        to_json(due_from) #>> '{}'];
END
$$;
COMMENT ON FUNCTION kproducer.gateway_claim IS 'Makes a batch of the first unclaimed transactions, and of what is due';

CREATE OR REPLACE VIEW kproducer.gateway_messages AS
    SELECT batches.id AS batch, message.*
    FROM kproducer.batches, unnest(transactions) AS claimed (id), LATERAL (
        SELECT id, topic, key, key_type, value, value_type, headers, partition, event_time
        FROM kproducer.messages WHERE transaction = claimed.id ORDER BY place
    ) AS message;
COMMENT ON VIEW kproducer.gateway_messages IS 'The messages of each batch, in order';

CREATE OR REPLACE FUNCTION kproducer.gateway_prepare_copy() RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_sort = off;
    SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL jit = off;
END
$$;
COMMENT ON FUNCTION kproducer.gateway_prepare_copy IS
    'Makes this transaction read gateway_messages by index and in order, whatever the statistics say';

CREATE OR REPLACE FUNCTION kproducer.gateway_finish(producer text, finished uuid[], held uuid[], errors text[])
    RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
    SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    claimed CONSTANT uuid[] := ARRAY(SELECT unnest(transactions) FROM kproducer.batches WHERE id = ANY (finished));
BEGIN
    PERFORM kproducer.commit_durably();
    IF held = '{}' THEN
        DELETE FROM kproducer.messages WHERE transaction = ANY (claimed);
        DELETE FROM kproducer.batches WHERE id = ANY (finished);
    ELSE
        DELETE FROM kproducer.messages WHERE transaction = ANY (claimed) AND id NOT IN (SELECT unnest(held));
        DELETE FROM kproducer.batches WHERE id = ANY (finished)
            AND NOT EXISTS (SELECT FROM kproducer.messages WHERE transaction = ANY (transactions));
        -- The planner takes each array for ten elements, and would compare all with all.
        PERFORM set_config('enable_nestloop', 'off', true);
        UPDATE kproducer.messages SET error = refused.error FROM unnest(held, errors) AS refused (id, error)
        WHERE transaction = ANY (claimed) AND messages.id = refused.id AND messages.error IS DISTINCT FROM refused.error;
    END IF;
    UPDATE kproducer.gateways SET seen_at = now()
    WHERE producer = gateway_finish.producer AND seen_at < now() - interval '10 s';
END
$$;
COMMENT ON FUNCTION kproducer.gateway_finish IS 'Deletes the messages of these batches, but for those that are held';

-- What users call.

CREATE OR REPLACE FUNCTION kproducer.readable(bytes bytea) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN convert_from(bytes, 'UTF8');
EXCEPTION WHEN character_not_in_repertoire OR untranslatable_character THEN
    RETURN chr(92) || 'x' || encode(bytes, 'hex');
END
$$;
COMMENT ON FUNCTION kproducer.readable IS 'A key or value as text if it is UTF-8, else in hex';

-- As in the extension, a header's value shows as the text that Kafka gets.
CREATE OR REPLACE VIEW kproducer.outbox AS
    SELECT id, producer COLLATE "default", topic, key, value,
        (SELECT CASE WHEN array_agg(name ORDER BY item_number, entry_number)
                = ARRAY(SELECT jsonb_object_keys(jsonb_object_agg(name, content)))
            THEN jsonb_object_agg(name, content)
            ELSE jsonb_agg(jsonb_build_object(name, content) ORDER BY item_number, entry_number) END
         FROM jsonb_path_query(nullif(headers, 'null'), 'lax $[*]') WITH ORDINALITY AS list (item, item_number),
            jsonb_each_text(CASE WHEN jsonb_typeof(headers) = 'array' AND jsonb_exists_all(item, '{name, bytes}')
                THEN jsonb_build_object(item ->> 'name', kproducer.readable((item ->> 'bytes')::bytea)) ELSE item END)
                WITH ORDINALITY AS entry (name, content, entry_number)) AS headers,
        date_trunc('milliseconds', coalesce(event_time, sent_at)) AS event_time,
        CASE WHEN transaction::text = left(current_setting(kproducer.state_setting(producer, is_scheduled), true), 36)
                THEN 'staged'
            WHEN is_scheduled THEN 'scheduled' WHEN error IS NULL THEN 'pending' ELSE 'held' END AS state,
        NULL::integer AS kafka_partition, NULL::bigint AS kafka_offset, NULL::timestamptz AS delivered_at, error
    FROM (
        SELECT transaction, id, sent_at, event_time, producer, topic, key, value, headers, error, false
        FROM kproducer.messages
        UNION ALL
        SELECT transaction, id, sent_at, event_time, producer, topic, key, value, headers, error, true
        FROM kproducer.scheduled_messages
    ) AS message (transaction, id, sent_at, event_time, producer, topic, key, value, headers, error, is_scheduled);
COMMENT ON VIEW kproducer.outbox IS 'Every message that Kafka does not have yet: staged, scheduled, pending or held';

CREATE OR REPLACE VIEW kproducer.held AS SELECT * FROM kproducer.outbox WHERE state = 'held';
COMMENT ON VIEW kproducer.held IS 'Messages that the gateway holds; retry or discard them there';

CREATE OR REPLACE VIEW kproducer.status AS
    WITH backlog AS (
        SELECT producer, count(*) FILTER (WHERE error IS NULL) AS pending, count(error) AS held,
            clock_timestamp() - min(sent_at) FILTER (WHERE error IS NULL) AS oldest_pending_age
        FROM kproducer.messages GROUP BY producer
    )
    SELECT producer COLLATE "default", coalesce(pending, 0) AS pending, coalesce(held, 0) AS held, oldest_pending_age,
        seen_at AS gateway_seen_at
    FROM backlog FULL JOIN kproducer.gateways USING (producer) FULL JOIN (VALUES ('default')) AS usual (producer) USING (producer);
COMMENT ON VIEW kproducer.status IS 'The backlog of each producer, and when a gateway last connected or delivered';

CREATE OR REPLACE FUNCTION kproducer.flush(timeout interval, topic kproducer.topic_name, producer text DEFAULT NULL)
    RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    called_at CONSTANT timestamptz := clock_timestamp();
    last_position CONSTANT bigint := coalesce(pg_sequence_last_value('kproducer.positions'), 0);
BEGIN
    IF timeout IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'argument "timeout" must not be null';
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING MESSAGE = 'cannot wait for delivery under one snapshot',
            HINT = 'Call kproducer.flush in a READ COMMITTED transaction.';
    END IF;
    WHILE EXISTS (
        SELECT FROM kproducer.transactions
        WHERE position <= last_position AND NOT is_scheduled AND producer = coalesce(flush.producer, producer)
            AND xid IS DISTINCT FROM pg_current_xact_id_if_assigned()
        UNION ALL
        SELECT FROM kproducer.batches WHERE first_position <= last_position AND producer = coalesce(flush.producer, producer)
    ) AND (topic IS NULL OR EXISTS (
        SELECT FROM kproducer.messages
        WHERE topic = flush.topic AND sent_at <= called_at AND producer = coalesce(flush.producer, producer)
            AND transaction::text IS DISTINCT FROM left(current_setting(kproducer.state_setting(producer, false), true), 36)
    )) LOOP
        IF clock_timestamp() >= called_at + timeout THEN
            RETURN false;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN true;
END
$$;
COMMENT ON FUNCTION kproducer.flush(interval, kproducer.topic_name, text) IS
    'Waits until all that was committed to a topic before the call is delivered; false at the timeout';

CREATE OR REPLACE FUNCTION kproducer.flush(timeout interval DEFAULT '60 s', producer text DEFAULT NULL)
    RETURNS boolean LANGUAGE sql RETURN kproducer.flush(timeout, topic => NULL, producer => producer);
COMMENT ON FUNCTION kproducer.flush(interval, text) IS
    'Waits until all that was committed before the call is delivered; false at the timeout';

CREATE OR REPLACE FUNCTION kproducer.discard(id uuid, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    its_topic text;
BEGIN
    DELETE FROM kproducer.scheduled_messages WHERE id = discard.id AND producer = coalesce(discard.producer, producer)
    RETURNING topic INTO its_topic;
    IF FOUND THEN
        RAISE LOG USING MESSAGE = 'kproducer: role "' || session_user || '" discarded 1 message of topic "' || its_topic || '"';
    END IF;
    RETURN FOUND::integer;
END
$$;
COMMENT ON FUNCTION kproducer.discard IS 'Cancels a scheduled message; returns 1 if that was in time, and else 0';

CREATE OR REPLACE FUNCTION kproducer.purge(undelivered boolean DEFAULT false, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
    gone record;
    total bigint := 0;
BEGIN
    -- This transaction's own row stays, since it may send more.
    FOR gone IN
        WITH message AS (
            DELETE FROM kproducer.messages WHERE undelivered AND producer = coalesce(purge.producer, producer)
            RETURNING topic
        ), scheduled AS (
            DELETE FROM kproducer.scheduled_messages WHERE undelivered AND producer = coalesce(purge.producer, producer)
            RETURNING topic
        ), transaction AS (
            DELETE FROM kproducer.transactions WHERE undelivered AND producer = coalesce(purge.producer, producer)
                AND xid <> pg_current_xact_id()
        ), batch AS (
            DELETE FROM kproducer.batches WHERE undelivered AND producer = coalesce(purge.producer, producer)
        )
        SELECT topic, count(*) FROM (TABLE message UNION ALL TABLE scheduled) AS deleted GROUP BY topic
    LOOP
        RAISE LOG USING MESSAGE = 'kproducer: role "' || session_user || '" purged ' || gone.count
            || ' undelivered messages of topic "' || gone.topic || '"';
        total := total + gone.count;
    END LOOP;
    RETURN total;
END
$$;
COMMENT ON FUNCTION kproducer.purge IS 'With undelivered, deletes every message, for tests; this edition keeps no others';

-- A role needs several grants for each duty, and which ones may change with the version.
CREATE OR REPLACE FUNCTION kproducer.grant_duty(duty text, role regrole) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    functions CONSTANT name[] := CASE lower(btrim(duty))
        WHEN 'sender' THEN '{encode, base_type, as_text, money_as_numbers, check_delivery_time, store, flush}'
        WHEN 'gateway' THEN '{sql_edition_version, gateway_identify, gateway_attach, gateway_claim,
            gateway_prepare_copy, gateway_finish}'
        WHEN 'monitor' THEN '{}'
        WHEN 'admin' THEN '{state_setting, readable, discard, purge}' END;
    views CONSTANT name[] := CASE lower(btrim(duty))
        WHEN 'gateway' THEN '{gateway_messages}' WHEN 'monitor' THEN '{status}' WHEN 'admin' THEN '{status, outbox, held}' END;
    object text;
BEGIN
    IF functions IS NULL OR role IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'cannot grant duty ' || quote_nullable(duty) || ' to ' || quote_nullable(role),
            HINT = 'Give sender, gateway, monitor or admin, and a role.';
    END IF;
    FOR object IN
        SELECT 'USAGE ON SCHEMA kproducer'
        UNION ALL
        SELECT 'SELECT ON kproducer.' || unnest(views)
        UNION ALL
        SELECT 'EXECUTE ON FUNCTION ' || oid::regprocedure FROM pg_proc
        WHERE pronamespace = 'kproducer'::regnamespace AND proname = ANY (functions)
            OR 'store' = ANY (functions) AND proname IN ('kafka_send', 'kafka_send_at') AND strpos(prosrc, 'kproducer.store') > 0
    LOOP
        EXECUTE 'GRANT ' || object || ' TO ' || role;
    END LOOP;
    IF 'purge' = ANY (functions) THEN
        PERFORM kproducer.grant_duty('sender', role);
    END IF;
END
$$;
COMMENT ON FUNCTION kproducer.grant_duty IS 'Grants a role what a sender, a gateway, a monitor or an admin needs';

-- This takes back what PUBLIC gets on each new function, and what ALTER DEFAULT PRIVILEGES has handed out.
-- Grants on older objects stay.
FOR statement IN
    WITH object (kind, name, owner, acl) AS (
        SELECT 'FUNCTION', oid::regprocedure::text, proowner, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
        WHERE (pronamespace = 'kproducer'::regnamespace OR proname IN ('kafka_send', 'kafka_send_at')
            AND strpos(prosrc, 'kproducer.store') > 0) AND oid <> ALL (older_objects)
        UNION ALL
        SELECT 'TABLE', oid::regclass::text, relowner, relacl FROM pg_class
        WHERE relnamespace = 'kproducer'::regnamespace AND oid <> ALL (older_objects)
        UNION ALL
        SELECT 'SCHEMA', nspname::text, nspowner, nspacl FROM pg_namespace WHERE nspname = 'kproducer' AND installed_version = 0
    )
    SELECT DISTINCT 'REVOKE ALL ON ' || kind || ' ' || name || ' FROM '
        || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM object, aclexplode(acl) WHERE grantee <> owner
LOOP
    EXECUTE statement;
END LOOP;

PERFORM set_config('search_path', callers_path, true);
END
$install$;
