\echo Use "CREATE EXTENSION kproducer" to load this file. \quit

-- Objects in @extschema@ must not capture the names that this script uses.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The library writes its tables with the functions of the heap.
SET LOCAL default_table_access_method = heap;

CREATE SCHEMA kproducer;
COMMENT ON SCHEMA kproducer IS 'Settings, outbox and monitoring of the kproducer extension';

