
-- What a producer with source.url stores.  No role has any privilege on these but to dump them.

CREATE TABLE kproducer.sources (
    producer integer PRIMARY KEY,
    term uuid,
    doubted_at text,
    doubted_token bigint NOT NULL
);
COMMENT ON TABLE kproducer.sources IS
    'The term under which each gateway pulls, and the addresses at which its source looks like a copy';

CREATE TABLE kproducer.batches (
    producer integer,
    id uuid,
    position bigint NOT NULL,
    holds_before bigint NOT NULL,
    bytes bigint NOT NULL,
    reported_held bigint NOT NULL,
    PRIMARY KEY (producer, id)
);
CREATE INDEX batches_unreported ON kproducer.batches (producer, position) WHERE reported_held < 0;
COMMENT ON TABLE kproducer.batches IS 'The batches that a gateway has pulled, until its source has deleted them';
COMMENT ON COLUMN kproducer.batches.reported_held IS
    'How many of its messages the source was told to keep; -1 until it has been told anything';

SELECT pg_extension_config_dump('kproducer.sources', '');
SELECT pg_extension_config_dump('kproducer.batches', '');
