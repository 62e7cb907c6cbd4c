CREATE FUNCTION kproducer.outbox_handler() RETURNS fdw_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_outbox_handler';
COMMENT ON FUNCTION kproducer.outbox_handler() IS 'Scans kproducer.outbox';

CREATE FOREIGN DATA WRAPPER kproducer HANDLER kproducer.outbox_handler;
COMMENT ON FOREIGN DATA WRAPPER kproducer IS 'Unpacks the stored messages for kproducer.outbox';
CREATE SERVER kproducer FOREIGN DATA WRAPPER kproducer;
COMMENT ON SERVER kproducer IS 'This database''s own outbox; nothing remote';

CREATE FOREIGN TABLE kproducer.outbox (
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
    error text
) SERVER kproducer;
COMMENT ON FOREIGN TABLE kproducer.outbox IS
    'Every retained message, and those that the caller has staged.  Conditions on id, producer and state are quick';

CREATE VIEW kproducer.held AS SELECT * FROM kproducer.outbox WHERE state = 'held';
COMMENT ON VIEW kproducer.held IS 'Messages that Kafka refused, and those that wait behind them';

CREATE FUNCTION kproducer.readable(bytes bytea) RETURNS text
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kproducer_readable';
COMMENT ON FUNCTION kproducer.readable(bytea) IS 'A key or value as text if it is UTF-8, else in hex';

CREATE FUNCTION kproducer.status_rows()
    RETURNS TABLE (producer text, state text, pid integer, pending bigint, held bigint,
        oldest_pending_age interval, last_error text, last_error_at timestamptz, detail text,
        hint text, pending_bytes bigint, messages_per_second double precision,
        time_to_catch_up interval, last_delivery_at timestamptz)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'kproducer_status_rows';
COMMENT ON FUNCTION kproducer.status_rows() IS 'The rows of kproducer.status';

CREATE VIEW kproducer.status AS SELECT * FROM kproducer.status_rows();
COMMENT ON VIEW kproducer.status IS 'What each producer is doing, why, and what to do about it';

CREATE FUNCTION kproducer.flush(timeout interval DEFAULT '60 s', producer text DEFAULT NULL)
    RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_flush';
COMMENT ON FUNCTION kproducer.flush(interval, text) IS
    'Waits until all that was committed before the call is delivered; false at the timeout';

CREATE FUNCTION kproducer.wait(id uuid, timeout interval DEFAULT '60 s', producer text DEFAULT NULL,
    OUT topic text, OUT kafka_partition integer, OUT kafka_offset bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_wait';
COMMENT ON FUNCTION kproducer.wait(uuid, interval, text) IS
    'Waits until a committed message is delivered, and says where it is';

CREATE FUNCTION kproducer.pause(producer text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_pause';
COMMENT ON FUNCTION kproducer.pause(text) IS 'Stops publishing; messages collect in the outbox';

CREATE FUNCTION kproducer.resume(producer text DEFAULT NULL, force boolean DEFAULT false)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_resume';
COMMENT ON FUNCTION kproducer.resume(text, boolean) IS
    'Lets this database publish; with force, even while another server does';

CREATE FUNCTION kproducer.retry(id uuid, producer text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_retry';
COMMENT ON FUNCTION kproducer.retry(uuid, text) IS
    'Sends a held message again, with the others of its key; returns how many';

CREATE FUNCTION kproducer.retry_topic(topic text, producer text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_retry_topic';
COMMENT ON FUNCTION kproducer.retry_topic(text, text) IS
    'Sends all held messages of a topic again; returns how many';

CREATE FUNCTION kproducer.discard(id uuid, producer text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_discard';
COMMENT ON FUNCTION kproducer.discard(uuid, text) IS
    'Deletes a scheduled or held message, or a pending one of a paused producer; returns 1, or else 0';

CREATE FUNCTION kproducer.discard_topic(topic text, producer text DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_discard_topic';
COMMENT ON FUNCTION kproducer.discard_topic(text, text) IS
    'Deletes all held messages of a topic; returns how many';

CREATE FUNCTION kproducer.replay(topic text, since timestamptz, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_replay';
COMMENT ON FUNCTION kproducer.replay(text, timestamptz, text) IS
    'Publishes again the delivered messages of a topic that were committed since then; returns how many';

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

GRANT EXECUTE ON FUNCTION kproducer.flush(interval, text), kproducer.wait(uuid, interval, text)
    TO kproducer_sender;

GRANT SELECT ON kproducer.status TO kproducer_monitor;
GRANT EXECUTE ON FUNCTION kproducer.status_rows() TO kproducer_monitor;
GRANT SELECT (id, producer, topic, event_time, state, kafka_partition, kafka_offset, delivered_at, error)
    ON kproducer.outbox, kproducer.held TO kproducer_monitor;

GRANT SELECT ON kproducer.outbox, kproducer.held TO kproducer_admin;
GRANT EXECUTE ON FUNCTION kproducer.readable(bytea), kproducer.pause(text),
    kproducer.resume(text, boolean), kproducer.retry(uuid, text), kproducer.retry_topic(text, text),
    kproducer.discard(uuid, text), kproducer.discard_topic(text, text),
    kproducer.replay(text, timestamptz, text)
    TO kproducer_admin;

