CREATE FUNCTION kproducer.metric_rows()
    RETURNS TABLE (producer text, topic text, broker integer, name text, value float8,
        description text, address text, error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_metric_rows';
COMMENT ON FUNCTION kproducer.metric_rows() IS 'The rows behind kproducer.metrics, topics and brokers';

CREATE FUNCTION kproducer.delivery_latency()
    RETURNS TABLE (producer text, within_seconds float8, messages bigint, total_seconds float8)
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_delivery_latency';
COMMENT ON FUNCTION kproducer.delivery_latency() IS
    'The cumulative histogram of the time from commit to delivery; its last row has the sum';

CREATE VIEW kproducer.metrics AS
    SELECT producer, topic, broker, name, value, description FROM kproducer.metric_rows();
COMMENT ON VIEW kproducer.metrics IS
    'Metrics under the names of Java''s producer: of a topic, of a broker, or with neither of the whole producer';

CREATE VIEW kproducer.topics AS
    WITH sent AS (
        SELECT producer, topic,
            max(value) FILTER (WHERE name = 'partition-count')::integer AS partitions,
            max(value) FILTER (WHERE name = 'record-send-total')::bigint AS records,
            max(value) FILTER (WHERE name = 'byte-total')::bigint AS bytes,
            max(value) FILTER (WHERE name = 'record-send-rate')::numeric(20, 1) AS rate,
            max(value) FILTER (WHERE name = 'compression-rate')::numeric(10, 3) AS compression_rate,
            max(value) FILTER (WHERE name = 'record-retry-total')::bigint AS retried,
            max(value) FILTER (WHERE name = 'record-error-total')::bigint AS refused
        FROM kproducer.metric_rows()
        WHERE topic IS NOT NULL
        GROUP BY producer, topic
    ), held AS (
        SELECT name AS producer, topic, count(*) AS held
        FROM kproducer.held_messages JOIN kproducer.producers ON producers.number = producer
        GROUP BY name, topic
    )
    SELECT producer, topic, partitions, coalesce(records, 0) AS records_sent,
        coalesce(bytes, 0) AS bytes_sent, coalesce(rate, 0) AS records_per_second, compression_rate,
        coalesce(retried, 0) AS records_retried, coalesce(refused, 0) AS records_refused,
        coalesce(held, 0) AS held
    FROM sent FULL JOIN held USING (producer, topic)
    ORDER BY producer, topic;
COMMENT ON VIEW kproducer.topics IS
    'Each topic that has been written since the server started, or has held messages';

CREATE VIEW kproducer.brokers AS
    SELECT producer, broker, address,
        max(value) FILTER (WHERE name = 'connection-count')::integer AS connections,
        max(value) FILTER (WHERE name = 'requests-in-flight')::integer AS requests_in_flight,
        max(value) FILTER (WHERE name = 'request-total')::bigint AS requests,
        max(value) FILTER (WHERE name = 'outgoing-byte-total')::bigint AS bytes_sent,
        max(value) FILTER (WHERE name = 'request-latency-avg')::numeric(20, 2) AS latency_avg_ms,
        max(value) FILTER (WHERE name = 'request-latency-max')::numeric(20, 2) AS latency_max_ms,
        max(value) FILTER (WHERE name = 'produce-throttle-time-max')::bigint AS throttle_max_ms,
        error
    FROM kproducer.metric_rows()
    WHERE broker IS NOT NULL
    GROUP BY producer, broker, address, error
    ORDER BY producer, broker;
COMMENT ON VIEW kproducer.brokers IS
    'Each broker that a running relay knows, and why it is failing; a bootstrap address has a negative id';

CREATE FUNCTION kproducer.prometheus() RETURNS text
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
COMMENT ON FUNCTION kproducer.prometheus() IS
    'The state and metrics of this database''s producers, in the text format of Prometheus';

GRANT SELECT ON kproducer.metrics, kproducer.topics, kproducer.brokers TO kproducer_monitor;
GRANT EXECUTE ON FUNCTION kproducer.metric_rows(), kproducer.delivery_latency(),
    kproducer.prometheus() TO kproducer_monitor;

