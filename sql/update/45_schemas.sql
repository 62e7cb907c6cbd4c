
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
