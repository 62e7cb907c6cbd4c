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
