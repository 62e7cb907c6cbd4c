-- The outbox's storage.  The library reads and writes these tables directly, by column position;
-- no role has any privilege on them.

SET LOCAL default_table_access_method = heap;

-- A row may fill a page, so no value of a segment is ever toasted.  Storage PLAIN would do that too,
-- but VACUUM FULL would then drop the TOAST table, which pg_repack and outbox/hooks.c rely on.
DO $$
DECLARE
    suffix text;
    -- No query is planned on a segment, and it is truncated before VACUUM could help it.
    options CONSTANT text :=
        'autovacuum_vacuum_insert_threshold = -1, autovacuum_analyze_threshold = 2147483647, '
        || 'toast_tuple_target = ' || current_setting('block_size')::integer - 32;
BEGIN
    FOR suffix IN
        SELECT format('%s_%s', producer, segment)
        FROM generate_series(0, 7) AS producer, generate_series(0, 3) AS segment
    LOOP
        EXECUTE format($ddl$
            CREATE TABLE kproducer.chunks_%1$s (
                position bigint NOT NULL,
                first_serial bigint,
                chunk integer NOT NULL,
                is_landmark boolean NOT NULL,
                data bytea NOT NULL,
                PRIMARY KEY (position, chunk)
            ) WITH (%2$s);
            CREATE INDEX chunks_%1$s_serial ON kproducer.chunks_%1$s (first_serial)
                WHERE is_landmark;
            ALTER TABLE kproducer.chunks_%1$s ALTER data SET STORAGE MAIN, ALTER data SET STATISTICS 0;
            COMMENT ON TABLE kproducer.chunks_%1$s IS
                'Packed messages of one producer and segment; read kproducer.outbox instead';

            CREATE TABLE kproducer.receipts_%1$s (
                round bigint NOT NULL,
                position bigint,
                ordinal bigint,
                written_at timestamptz NOT NULL,
                part integer NOT NULL,
                data bytea NOT NULL,
                PRIMARY KEY (round, part)
            ) WITH (%2$s);
            CREATE INDEX receipts_%1$s_address ON kproducer.receipts_%1$s (position, ordinal);
            ALTER TABLE kproducer.receipts_%1$s ALTER data SET STORAGE MAIN, ALTER data SET STATISTICS 0;
            COMMENT ON TABLE kproducer.receipts_%1$s IS
                'Cursors, partitions and offsets of one producer and segment';

            SELECT pg_extension_config_dump('kproducer.chunks_%1$s', '');
            SELECT pg_extension_config_dump('kproducer.receipts_%1$s', '');
        $ddl$, suffix, options);
    END LOOP;
END
$$;

CREATE TABLE kproducer.reserve (unused boolean PRIMARY KEY)
    WITH (autovacuum_enabled = off, vacuum_truncate = off);
COMMENT ON TABLE kproducer.reserve IS 'Empty pages, which the relay gives back when the disk is full';

CREATE TABLE kproducer.segments (
    producer integer,
    segment integer,
    turn bigint NOT NULL,
    started_at timestamptz NOT NULL,
    started_round bigint NOT NULL,
    reclaimed_until_us bigint NOT NULL,
    delivered_at timestamptz,
    delivered_cursor text,
    PRIMARY KEY (producer, segment)
);
COMMENT ON TABLE kproducer.segments IS 'Where each segment stands, from being written to being reclaimed';

CREATE TABLE kproducer.held_messages (
    number bigint NOT NULL,
    position bigint NOT NULL,
    committed_us bigint NOT NULL,
    held_at timestamptz NOT NULL,
    id uuid NOT NULL,
    producer integer NOT NULL,
    lane integer NOT NULL,
    key_hash integer,
    parked boolean NOT NULL,
    refused boolean NOT NULL,
    topic text COLLATE "C" NOT NULL,
    key bytea,
    error text,
    message bytea NOT NULL,
    PRIMARY KEY (producer, number),
    CHECK ((key IS NULL) = (key_hash IS NULL))
);
CREATE INDEX held_messages_id ON kproducer.held_messages (id, producer);
CREATE INDEX held_messages_chain ON kproducer.held_messages (producer, topic, key_hash, number);
CREATE INDEX held_messages_lane ON kproducer.held_messages (producer, parked, topic, lane, number);
COMMENT ON TABLE kproducer.held_messages IS 'Messages that are set aside; read kproducer.held instead';

CREATE TABLE kproducer.released_messages (
    LIKE kproducer.held_messages,
    release_number bigint,
    PRIMARY KEY (producer, release_number)
);
CREATE INDEX released_messages_id ON kproducer.released_messages (id, producer);
COMMENT ON TABLE kproducer.released_messages IS 'Messages that were held and have been sent since';

CREATE TABLE kproducer.decision_totals (
    producer integer PRIMARY KEY,
    calls bigint NOT NULL,
    discarded bigint NOT NULL
);
COMMENT ON TABLE kproducer.decision_totals IS 'Counts the calls that retried or discarded messages';

CREATE TABLE kproducer.replays (
    producer integer,
    requested_at timestamptz,
    since_us bigint NOT NULL,
    topic text COLLATE "C",
    until_us bigint,
    key bytea,
    PRIMARY KEY (producer, requested_at, topic)
);
COMMENT ON TABLE kproducer.replays IS 'Calls of kproducer.replay that the relay has yet to act on';

CREATE TABLE kproducer.acknowledged (
    producer integer PRIMARY KEY,
    cursor text NOT NULL
);
COMMENT ON TABLE kproducer.acknowledged IS 'How far the acknowledgement interceptors have got';

CREATE TABLE kproducer.pauses (producer integer PRIMARY KEY);
COMMENT ON TABLE kproducer.pauses IS 'The producers that kproducer.pause has paused';

SELECT pg_extension_config_dump('kproducer.segments', '');
SELECT pg_extension_config_dump('kproducer.held_messages', '');
SELECT pg_extension_config_dump('kproducer.released_messages', '');
SELECT pg_extension_config_dump('kproducer.decision_totals', '');
SELECT pg_extension_config_dump('kproducer.replays', '');
SELECT pg_extension_config_dump('kproducer.acknowledged', '');
SELECT pg_extension_config_dump('kproducer.pauses', '');

-- These two are not dumped, which is what keeps a restored database from publishing.
CREATE TABLE kproducer.activations (
    producer integer PRIMARY KEY,
    database oid NOT NULL,
    directory bigint,
    token bigint NOT NULL,
    forced boolean NOT NULL
);
COMMENT ON TABLE kproducer.activations IS 'Marks that tell the database that publishes from its copies';

-- The library's own writes fire no trigger.
CREATE FUNCTION kproducer.skip_row() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS 'BEGIN RETURN NULL; END';
COMMENT ON FUNCTION kproducer.skip_row() IS 'Keeps replication from copying a row of kproducer.activations';
CREATE TRIGGER not_copied BEFORE INSERT ON kproducer.activations
    FOR EACH ROW EXECUTE FUNCTION kproducer.skip_row();
ALTER TABLE kproducer.activations ENABLE ALWAYS TRIGGER not_copied;

CREATE TABLE kproducer.relay_notes (
    producer integer PRIMARY KEY,
    token bigint NOT NULL,
    forced boolean NOT NULL,
    bootstrap_servers text NOT NULL,
    cluster_id text,
    halt_reason text,
    directory bigint
);
COMMENT ON TABLE kproducer.relay_notes IS 'Which cluster each relay found, and why it paused itself';

