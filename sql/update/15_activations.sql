
-- Version 0.1.0 told a subscriber by the row's xmin, which pg_repack changes too.
DELETE FROM kproducer.activations WHERE xmin <> written_by;
ALTER TABLE kproducer.activations ALTER written_by DROP NOT NULL;
ALTER TABLE kproducer.activations ALTER written_by TYPE bigint USING NULL;
ALTER TABLE kproducer.activations RENAME written_by TO directory;
ALTER TABLE kproducer.relay_notes ADD directory bigint;

CREATE FUNCTION kproducer.skip_row() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS 'BEGIN RETURN NULL; END';
COMMENT ON FUNCTION kproducer.skip_row() IS 'Keeps replication from copying a row of kproducer.activations';
CREATE TRIGGER not_copied BEFORE INSERT ON kproducer.activations
    FOR EACH ROW EXECUTE FUNCTION kproducer.skip_row();
ALTER TABLE kproducer.activations ENABLE ALWAYS TRIGGER not_copied;
