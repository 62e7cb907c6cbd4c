
CREATE TABLE kproducer.suspect_partitions (
    producer integer,
    topic text COLLATE "C",
    partition integer,
    stage integer NOT NULL,
    round bigint NOT NULL,
    open_through bigint NOT NULL,
    first_offset bigint NOT NULL,
    end_offset bigint NOT NULL,
    PRIMARY KEY (producer, topic, partition)
);
COMMENT ON TABLE kproducer.suspect_partitions IS 'Partitions where Kafka may have left a transaction open';

CREATE TABLE kproducer.suspect_messages (
    producer integer,
    topic text COLLATE "C",
    partition integer,
    kafka_offset bigint,
    message bytea NOT NULL,
    PRIMARY KEY (producer, topic, partition, kafka_offset)
);
COMMENT ON TABLE kproducer.suspect_messages IS 'Copies of the committed messages that may still be open on a suspect partition';

SELECT pg_extension_config_dump('kproducer.suspect_partitions', '');
SELECT pg_extension_config_dump('kproducer.suspect_messages', '');
