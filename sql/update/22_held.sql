-- wal_position keeps a message's notes apart, so the relay never waits for one to be deleted.
CREATE TABLE kproducer.held_again (
    producer integer,
    number bigint,
    wal_position bigint,
    PRIMARY KEY (producer, number, wal_position)
);
COMMENT ON TABLE kproducer.held_again IS
    'Held messages that were refused or held anew, until the acknowledgement interceptors are told';
SELECT pg_extension_config_dump('kproducer.held_again', '');
