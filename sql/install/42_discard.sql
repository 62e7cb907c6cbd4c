CREATE TABLE kproducer.discarded_ranges (
    position bigint NOT NULL,
    first_ordinal bigint NOT NULL,
    last_ordinal bigint NOT NULL,
    bytes bigint NOT NULL,
    producer integer NOT NULL,
    PRIMARY KEY (producer, position, last_ordinal)
);
COMMENT ON TABLE kproducer.discarded_ranges IS 'Messages that were discarded while pending, and are still in their chunks';
SELECT pg_extension_config_dump('kproducer.discarded_ranges', '');

CREATE FUNCTION kproducer.discard_topic(topic text, pending boolean, producer text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_discard_topic';
COMMENT ON FUNCTION kproducer.discard_topic(text, boolean, text) IS
    'Deletes all held messages of a topic and, from a paused producer, the pending ones; returns how many';
GRANT EXECUTE ON FUNCTION kproducer.discard_topic(text, boolean, text) TO kproducer_admin;
