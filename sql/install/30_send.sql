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
    schema_references text,
    stored_form text,
    version text,
    PRIMARY KEY (fingerprint, copy)
);
COMMENT ON TABLE kproducer.schemas
    IS 'The Avro, Protobuf and JSON schemas that messages have been encoded with';
COMMENT ON COLUMN kproducer.schemas.field_numbers
    IS 'For each Protobuf field: its message, name, number, and the type and column that it came from';
COMMENT ON COLUMN kproducer.schemas.stored_form
    IS 'If the relay encodes these messages: how they are stored until then';
COMMENT ON COLUMN kproducer.schemas.version
    IS 'The version of kproducer that stored the schema; null for 0.1.0';
SELECT pg_extension_config_dump('kproducer.schemas', '');
GRANT SELECT ON kproducer.schemas TO kproducer_admin;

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

