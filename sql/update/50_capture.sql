-- Captures record what they depend on, and why their topics may be wrong.
ALTER TABLE kproducer.capture_definition
    ADD follows_table_key boolean,
    ADD key_schema text,
    ADD first_name text,
    ADD table_name text COLLATE "C",
    ADD by_schema boolean,
    ADD masked_columns text[],
    ADD masks text[];
CREATE INDEX capture_definition_table_name ON kproducer.capture_definition (table_name);
ALTER TABLE kproducer.capture_backfill ADD faults bigint;

CREATE TABLE kproducer.capture_faults (
    tbl regclass NOT NULL,
    id bigint NOT NULL,
    kind text NOT NULL,
    cause text NOT NULL,
    partition regclass,
    PRIMARY KEY (tbl, id)
);
COMMENT ON TABLE kproducer.capture_faults IS
    'Why the topic of a capture may disagree with its table; read it through kproducer.captures';
SELECT pg_extension_config_dump('kproducer.capture_faults',
    'WHERE tbl::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class)');

-- By name, because pg_upgrade keeps no schema's OID, and refuses a column of type regnamespace.
CREATE TABLE kproducer.capture_schemas (
    name text COLLATE "C" PRIMARY KEY,
    exclude text[],
    format text NOT NULL,
    options jsonb NOT NULL,
    producer text NOT NULL,
    captured_by text NOT NULL
);
COMMENT ON TABLE kproducer.capture_schemas IS 'The schemas whose tables are captured as they are created';
SELECT pg_extension_config_dump('kproducer.capture_schemas', '');
CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.capture_schemas
    EXECUTE FUNCTION kproducer.refuse_direct_write();
ALTER TABLE kproducer.capture_schemas ENABLE ALWAYS TRIGGER owner_only;

CREATE TABLE kproducer.capture_dependencies (
    tbl oid PRIMARY KEY,
    column_count integer NOT NULL,
    key_strength integer NOT NULL,
    facts text[],
    names_objects boolean NOT NULL
);
CREATE INDEX capture_dependencies_names_objects ON kproducer.capture_dependencies (names_objects);
COMMENT ON TABLE kproducer.capture_dependencies IS
    'What the messages of each captured table depend on in the catalogs, to compare after DDL';

CREATE FUNCTION kproducer.capture_restored()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture_restored';
COMMENT ON FUNCTION kproducer.capture_restored IS
    'Records the dependencies of a capture that arrives from a dump';
CREATE TRIGGER restored AFTER INSERT OR UPDATE ON kproducer.capture_definition
    FOR EACH ROW EXECUTE FUNCTION kproducer.capture_restored();

-- backfill gains two arguments.  An overload would make calls with an untyped chunk_size ambiguous.
ALTER PROCEDURE kproducer.backfill RENAME TO released_backfill;

CREATE FUNCTION kproducer.alter_capture(
    tbl regclass,
    topic text DEFAULT NULL,
    format text DEFAULT NULL,
    key_columns text[] DEFAULT NULL,
    columns text[] DEFAULT NULL,
    exclude_columns text[] DEFAULT NULL,
    operations text[] DEFAULT NULL,
    condition text DEFAULT NULL,
    options jsonb DEFAULT NULL,
    accept_stale_keys boolean DEFAULT false,
    producer text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_alter_capture';
COMMENT ON FUNCTION kproducer.alter_capture IS
    'Changes only the given arguments of a capture, and mends its triggers';

CREATE FUNCTION kproducer.capture_schema(
    schema regnamespace,
    exclude text[] DEFAULT NULL,
    format text DEFAULT NULL,
    options jsonb DEFAULT NULL,
    producer text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_capture_schema';
COMMENT ON FUNCTION kproducer.capture_schema IS
    'Captures every table of a schema, now and as they are created';

CREATE FUNCTION kproducer.uncapture_schema(schema regnamespace)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_uncapture_schema';
COMMENT ON FUNCTION kproducer.uncapture_schema IS 'Ends the captures that capture_schema has made';

CREATE PROCEDURE kproducer.backfill(
    tbl regclass,
    chunk_size integer DEFAULT 5000,
    restart boolean DEFAULT false,
    condition text DEFAULT NULL,
    rows_per_second integer DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_backfill';
COMMENT ON PROCEDURE kproducer.backfill IS
    'Publishes the present rows of a captured table, going on from where an interrupted call stopped';

CREATE PROCEDURE kproducer.backfill_all(rows_per_second integer DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_backfill_all';
COMMENT ON PROCEDURE kproducer.backfill_all IS 'Backfills every capture that needs it';

CREATE FUNCTION kproducer.capture_state(tbl regclass) RETURNS TABLE (state text, detail text)
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'kproducer_capture_state';
COMMENT ON FUNCTION kproducer.capture_state IS 'The state behind kproducer.captures';

CREATE FUNCTION kproducer.uncaptured_tables(schema regnamespace) RETURNS SETOF regclass
LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'kproducer_uncaptured_tables';
COMMENT ON FUNCTION kproducer.uncaptured_tables IS
    'The tables of a captured schema that could not be captured, for kproducer.captures';

DROP EVENT TRIGGER kproducer_capture_alter;
CREATE EVENT TRIGGER kproducer_capture_alter ON ddl_command_end
    EXECUTE FUNCTION kproducer.capture_ddl();
COMMENT ON EVENT TRIGGER kproducer_capture_alter IS
    'Compares captures with their tables after DDL, and captures the new tables of captured schemas';
ALTER EVENT TRIGGER kproducer_capture_alter ENABLE ALWAYS;

CREATE OR REPLACE VIEW kproducer.captures AS
SELECT d.tbl, d.topic, d.format, d.key_columns, d.columns, d.exclude_columns, d.operations, d.condition,
       (SELECT coalesce(jsonb_object_agg(regexp_replace(key, '(?<=[.]with[.]salt[.]).*', '********'), value), '{}')
        FROM jsonb_each(d.options)) AS options,
       d.producer,
       CASE WHEN held.detail IS NULL THEN s.state ELSE 'needs attention' END AS state,
       coalesce(held.detail, s.detail) AS detail,
       b.sent AS backfill_rows,
       b.started_at AS backfill_started_at,
       b.finished_at AS backfill_finished_at
FROM kproducer.capture_definition d
CROSS JOIN kproducer.capture_state(d.tbl) s
LEFT JOIN kproducer.capture_backfill b ON b.tbl = d.tbl::oid
LEFT JOIN LATERAL (
    SELECT format('Messages of topic "%s" are held. kproducer.held gives the reasons.', d.topic) AS detail
    FROM kproducer.held_messages h JOIN kproducer.producers p ON p.number = h.producer
    WHERE s.state = 'active' AND p.name = d.producer AND h.topic = d.topic COLLATE "C"
    LIMIT 1) held ON true
UNION ALL
SELECT tbl, NULL, format, NULL, NULL, NULL, NULL, NULL, NULL, producer, 'needs attention',
       format('Its schema is captured, but this table could not be. To see why, SELECT kproducer.capture_schema(%L). '
              'To leave it out, SELECT kproducer.uncapture(%L).', schema, tbl),
       NULL, NULL, NULL
FROM kproducer.capture_schemas, to_regnamespace(quote_ident(name)) AS schema,
    kproducer.uncaptured_tables(schema) AS tbl
WHERE schema IS NOT NULL;
COMMENT ON VIEW kproducer.captures IS
    'Each captured table: its definition, whether its topic agrees with it, and its latest backfill';

GRANT EXECUTE ON ROUTINE kproducer.alter_capture, kproducer.capture_schema, kproducer.uncapture_schema,
    kproducer.backfill, kproducer.backfill_all TO kproducer_admin;
GRANT EXECUTE ON FUNCTION kproducer.capture_state, kproducer.uncaptured_tables TO kproducer_monitor;

-- Its trigger records each capture's dependencies, and stores the schema that its keys have now.
UPDATE kproducer.capture_definition SET tbl = tbl;
