\echo Use "CREATE EXTENSION kproducer" to load this file. \quit

-- Objects in @extschema@ must not capture the names that this script uses.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The library writes its tables with the functions of the heap.
SET LOCAL default_table_access_method = heap;

DO $$
BEGIN
    IF to_regprocedure('kproducer.sql_edition_version()') IS NOT NULL THEN
        RAISE duplicate_object USING
            MESSAGE = 'cannot install the kproducer extension over the SQL edition',
            HINT = 'To change editions, let the gateway drain this database, and drop the SQL edition first.';
    END IF;
END
$$;

CREATE SCHEMA kproducer;
COMMENT ON SCHEMA kproducer IS 'Settings, outbox and monitoring of the kproducer extension';

