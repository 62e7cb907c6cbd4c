-- Table changes as messages.

-- Columns are kept by name, since their numbers change when a table is dumped and restored.
CREATE TABLE kproducer.capture_definition (
    tbl regclass PRIMARY KEY,
    trigger_name text NOT NULL,
    producer text NOT NULL,
    topic text,
    format text NOT NULL,
    key_columns text[],
    key_labels text[],
    columns text[],
    exclude_columns text[],
    needed_columns text[],
    operations text[] NOT NULL,
    condition text,
    options jsonb NOT NULL
);
COMMENT ON TABLE kproducer.capture_definition IS
    'How each captured table is published; read it through kproducer.captures';
SELECT pg_extension_config_dump('kproducer.capture_definition',
    'WHERE tbl::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class)');
CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.capture_definition
    EXECUTE FUNCTION kproducer.refuse_direct_write();
ALTER TABLE kproducer.capture_definition ENABLE ALWAYS TRIGGER owner_only;

CREATE TABLE kproducer.capture_backfill (
    tbl oid PRIMARY KEY,
    leaf oid NOT NULL,
    walked_index oid NOT NULL,
    last_key text[],
    steps bigint NOT NULL,
    sent bigint NOT NULL,
    started_at timestamptz NOT NULL,
    finished_at timestamptz
);
COMMENT ON TABLE kproducer.capture_backfill IS 'How far the latest backfill of each table has come';

CREATE FUNCTION kproducer.capture(
    tbl regclass,
    topic text DEFAULT NULL,
    format text DEFAULT 'row',
    key_columns text[] DEFAULT NULL,
    columns text[] DEFAULT NULL,
    exclude_columns text[] DEFAULT NULL,
    operations text[] DEFAULT NULL,
    condition text DEFAULT NULL,
    options jsonb DEFAULT NULL,
    producer text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture';
COMMENT ON FUNCTION kproducer.capture IS
    'Publishes every later change to a table; calling it again replaces the definition';

CREATE FUNCTION kproducer.uncapture(tbl regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_uncapture';
COMMENT ON FUNCTION kproducer.uncapture IS 'Stops publishing the changes to a table';

CREATE PROCEDURE kproducer.backfill(
    tbl regclass,
    chunk_size integer DEFAULT 5000,
    restart boolean DEFAULT false)
LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_backfill';
COMMENT ON PROCEDURE kproducer.backfill IS
    'Publishes the present rows of a captured table, going on from where an interrupted call stopped';

CREATE FUNCTION kproducer.capture_trigger()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture_trigger';
COMMENT ON FUNCTION kproducer.capture_trigger IS
    'Sends the changes to a captured table; does nothing on any other';

CREATE FUNCTION kproducer.capture_ddl()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture_ddl';
COMMENT ON FUNCTION kproducer.capture_ddl IS 'Keeps captures in step with DDL';

CREATE EVENT TRIGGER kproducer_capture_alter ON ddl_command_end
    WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE', 'ALTER TYPE', 'ALTER DOMAIN',
                 'ALTER SCHEMA', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER COLLATION',
                 'ALTER EXTENSION', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION kproducer.capture_ddl();
COMMENT ON EVENT TRIGGER kproducer_capture_alter IS
    'Follows the renamed columns and the partitions of captured tables';

CREATE EVENT TRIGGER kproducer_capture_drop ON sql_drop
    EXECUTE FUNCTION kproducer.capture_ddl();
COMMENT ON EVENT TRIGGER kproducer_capture_drop IS
    'Forgets dropped tables, and refuses to drop a column that a capture needs';

CREATE EVENT TRIGGER kproducer_capture_rewrite ON table_rewrite
    EXECUTE FUNCTION kproducer.capture_ddl();
COMMENT ON EVENT TRIGGER kproducer_capture_rewrite IS
    'Warns when a change of type rewrites the rows of a captured table';

ALTER EVENT TRIGGER kproducer_capture_alter ENABLE ALWAYS;
ALTER EVENT TRIGGER kproducer_capture_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER kproducer_capture_rewrite ENABLE ALWAYS;

CREATE VIEW kproducer.captures AS
SELECT d.tbl, d.topic, d.format, d.key_columns, d.columns, d.exclude_columns, d.operations,
       d.condition, d.options, d.producer,
       coalesce(fault.state, 'active') AS state,
       fault.detail,
       b.sent AS backfill_rows,
       b.started_at AS backfill_started_at,
       b.finished_at AS backfill_finished_at
FROM kproducer.capture_definition d
LEFT JOIN kproducer.capture_backfill b ON b.tbl = d.tbl::oid
LEFT JOIN LATERAL (
    -- Not pg_partition_tree(), which waits for locks.
    WITH RECURSIVE tree AS (
        SELECT oid, relkind FROM pg_class WHERE oid = d.tbl::oid
        UNION ALL
        SELECT c.oid, c.relkind
        FROM tree
        JOIN pg_inherits i ON i.inhparent = tree.oid
        JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition)
    SELECT 'trigger ' || found.fault AS state,
           format('Trigger %I on %s is %s.', wanted.name, tree.oid::regclass, found.fault) AS detail
    FROM tree
    JOIN LATERAL (VALUES (d.trigger_name, tree.relkind <> 'p' OR tree.oid = d.tbl::oid),
                         (d.trigger_name || '_truncate', tree.relkind = 'r' OR tree.oid = d.tbl::oid)
                 ) wanted (name, applies) ON wanted.applies
    LEFT JOIN pg_trigger t ON t.tgrelid = tree.oid AND t.tgname = wanted.name::name
    CROSS JOIN LATERAL (SELECT CASE WHEN t.oid IS NULL THEN 'missing' ELSE 'disabled' END) found (fault)
    WHERE t.oid IS NULL OR t.tgenabled NOT IN ('O', 'A')
    ORDER BY tree.oid, wanted.name
    LIMIT 1) fault ON true;
COMMENT ON VIEW kproducer.captures IS
    'Each captured table: its definition, the state of its triggers and its latest backfill';

GRANT EXECUTE ON ROUTINE kproducer.capture, kproducer.uncapture, kproducer.backfill
    TO kproducer_admin;
GRANT SELECT ON kproducer.captures TO kproducer_monitor;

