\echo Use "ALTER EXTENSION kproducer UPDATE" to load this file. \quit

-- Objects in @extschema@ must not capture the names that this script uses.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;
