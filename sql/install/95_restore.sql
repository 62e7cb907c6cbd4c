CREATE FUNCTION kproducer.accepts_restore() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_accepts_restore';
COMMENT ON FUNCTION kproducer.accepts_restore() IS
    'Raises an error if a restore or a subscription writes to a database that has an outbox of its own';

-- On every dumped table whose rows belong to a producer's number.
DO $$
DECLARE
    name regclass;
BEGIN
    FOR name IN
        SELECT c.oid FROM pg_extension JOIN pg_class AS c ON c.oid = ANY (extconfig)
        WHERE extname = 'kproducer' AND relkind = 'r' AND (relname ~ '^(producers$|chunks_|receipts_)'
            OR EXISTS (SELECT FROM pg_attribute
                WHERE (attrelid, attname, atttypid) = (c.oid, 'producer', 'integer'::regtype)))
    LOOP
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT one_outbox CHECK (kproducer.accepts_restore()) NOT VALID',
            name);
    END LOOP;
END
$$;

