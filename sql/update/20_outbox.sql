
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
