-- What holds for every object of the extension, even under generous default privileges.
CREATE ROLE regress_outsider;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC, regress_outsider;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO PUBLIC, regress_outsider;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO regress_outsider;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC, regress_outsider;
CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;
SET default_table_access_method = other;
CREATE EXTENSION kproducer;
\pset format unaligned
\pset tuples_only on

CREATE TEMP VIEW member AS
    SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
    FROM pg_depend JOIN pg_extension e ON refobjid = e.oid
    WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e' AND extname = 'kproducer';
SELECT count(*) > 10 FROM member;

-- PUBLIC can do nothing.  The trigger function cannot be called, and is idle without a capture.
SELECT name FROM member
WHERE CASE classid
    WHEN 'pg_proc'::regclass THEN has_function_privilege('regress_outsider', objid, 'EXECUTE')
    WHEN 'pg_namespace'::regclass THEN has_schema_privilege('regress_outsider', objid, 'USAGE, CREATE')
    WHEN 'pg_class'::regclass THEN
        has_table_privilege('regress_outsider', objid, 'DELETE, TRUNCATE, TRIGGER')
        OR has_any_column_privilege('regress_outsider', objid, 'SELECT, INSERT, UPDATE, REFERENCES')
    END AND name <> 'function kproducer.capture_trigger()';

-- No role writes a table or creates anything in the schema.
SELECT name FROM member
WHERE CASE classid
    WHEN 'pg_namespace'::regclass THEN has_schema_privilege('kproducer_admin', objid, 'CREATE')
    WHEN 'pg_class'::regclass THEN
        has_table_privilege('kproducer_admin', objid, 'DELETE, TRUNCATE, TRIGGER')
        OR has_any_column_privilege('kproducer_admin', objid, 'INSERT, UPDATE')
    END;

-- An admin can read all that is dumped, and every table is a heap.
SELECT dumped::regclass FROM pg_extension, unnest(extconfig) dumped
WHERE NOT has_table_privilege('kproducer_admin', dumped, 'SELECT');
SELECT name FROM member JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
WHERE relkind = 'r' AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap');

-- A sender or a monitor can read no column that holds payloads.
SELECT role, name, attname
FROM member JOIN pg_attribute ON classid = 'pg_class'::regclass AND attrelid = objid
    JOIN pg_class c ON c.oid = objid AND relkind <> 'c',
    unnest('{kproducer_sender,kproducer_monitor}'::name[]) role
WHERE (atttypid = 'bytea'::regtype OR attname = 'headers') AND has_column_privilege(role, objid, attnum, 'SELECT');

-- No function looks anything up in the caller's search_path.
SELECT name FROM member JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid
    JOIN pg_language l ON l.oid = prolang
WHERE lanname <> 'c' AND prosqlbody IS NULL AND prokind <> 'p'
    AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false);

-- Every object has a comment, but for the row and array types that come with others.
SELECT name FROM member
WHERE NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0))
    AND NOT EXISTS (
        SELECT FROM pg_depend d WHERE (d.classid, d.objid) = (member.classid, member.objid) AND deptype = 'i');

-- Every table has a primary key, as a publication FOR ALL TABLES needs.
SELECT name FROM member JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
WHERE relkind = 'r' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = objid AND indisprimary);

DROP OWNED BY regress_outsider;
DROP ROLE regress_outsider;
