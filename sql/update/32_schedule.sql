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
