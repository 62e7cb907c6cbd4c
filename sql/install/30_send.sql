CREATE TYPE kproducer.message AS (
    topic text,
    key bytea,
    value bytea,
    headers jsonb,
    partition integer,
    event_time timestamptz
);
COMMENT ON TYPE kproducer.message IS 'A message as interceptors and partitioners see it';

-- "any" alone cannot take a driver's untyped parameter, so key and value each have a text form too.
CREATE FUNCTION @extschema@.kafka_send(topic text, key text, value text,
    headers jsonb DEFAULT NULL, partition integer DEFAULT NULL,
    event_time timestamptz DEFAULT NULL, producer text DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kafka_send';
COMMENT ON FUNCTION @extschema@.kafka_send(text, text, text, jsonb, integer, timestamptz, text)
    IS 'Publishes a message to Kafka if this transaction commits, and returns its id';
GRANT EXECUTE ON FUNCTION @extschema@.kafka_send(text, text, text, jsonb, integer, timestamptz, text)
    TO kproducer_sender;

CREATE FUNCTION @extschema@.kafka_send(topic text, key text, value "any",
    headers jsonb DEFAULT NULL, partition integer DEFAULT NULL,
    event_time timestamptz DEFAULT NULL, producer text DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kafka_send';
COMMENT ON FUNCTION @extschema@.kafka_send(text, text, "any", jsonb, integer, timestamptz, text)
    IS 'Publishes a message to Kafka if this transaction commits, and returns its id';
GRANT EXECUTE ON FUNCTION @extschema@.kafka_send(text, text, "any", jsonb, integer, timestamptz, text)
    TO kproducer_sender;

CREATE FUNCTION @extschema@.kafka_send(topic text, key "any", value text,
    headers jsonb DEFAULT NULL, partition integer DEFAULT NULL,
    event_time timestamptz DEFAULT NULL, producer text DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kafka_send';
COMMENT ON FUNCTION @extschema@.kafka_send(text, "any", text, jsonb, integer, timestamptz, text)
    IS 'Publishes a message to Kafka if this transaction commits, and returns its id';
GRANT EXECUTE ON FUNCTION @extschema@.kafka_send(text, "any", text, jsonb, integer, timestamptz, text)
    TO kproducer_sender;

CREATE FUNCTION @extschema@.kafka_send(topic text, key "any", value "any",
    headers jsonb DEFAULT NULL, partition integer DEFAULT NULL,
    event_time timestamptz DEFAULT NULL, producer text DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kafka_send';
COMMENT ON FUNCTION @extschema@.kafka_send(text, "any", "any", jsonb, integer, timestamptz, text)
    IS 'Publishes a message to Kafka if this transaction commits, and returns its id';
GRANT EXECUTE ON FUNCTION @extschema@.kafka_send(text, "any", "any", jsonb, integer, timestamptz, text)
    TO kproducer_sender;

CREATE FUNCTION @extschema@.kafka_send(topic text, value text)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kafka_send_keyless';
COMMENT ON FUNCTION @extschema@.kafka_send(text, text)
    IS 'Publishes a message with no key to Kafka if this transaction commits, and returns its id';
GRANT EXECUTE ON FUNCTION @extschema@.kafka_send(text, text) TO kproducer_sender;

CREATE FUNCTION @extschema@.kafka_send(topic text, value "any")
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'kafka_send_keyless';
COMMENT ON FUNCTION @extschema@.kafka_send(text, "any")
    IS 'Publishes a message with no key to Kafka if this transaction commits, and returns its id';
GRANT EXECUTE ON FUNCTION @extschema@.kafka_send(text, "any") TO kproducer_sender;

-- Senders that meet a new schema at the same time each store a copy, so that none waits for another.
CREATE TABLE kproducer.schemas (
    fingerprint bigint NOT NULL,
    copy uuid NOT NULL,
    format text NOT NULL,
    record_name text,
    definition text NOT NULL,
    field_numbers text[],
    stored_at timestamptz NOT NULL,
    PRIMARY KEY (fingerprint, copy)
);
COMMENT ON TABLE kproducer.schemas
    IS 'The Avro, Protobuf and JSON schemas that messages have been encoded with';
COMMENT ON COLUMN kproducer.schemas.field_numbers
    IS 'For each Protobuf field: its message, name, number, and the type and column that it came from';
SELECT pg_extension_config_dump('kproducer.schemas', '');
GRANT SELECT ON kproducer.schemas TO kproducer_admin;

