
ALTER TABLE kproducer.producers SET ACCESS METHOD heap;
ALTER TABLE kproducer.stored_settings SET ACCESS METHOD heap;
ALTER TABLE kproducer.topic_limits SET ACCESS METHOD heap;

ALTER TABLE kproducer.topic_limits ADD role_id oid;
UPDATE kproducer.topic_limits SET role_id = role;
ALTER TABLE kproducer.topic_limits ALTER role TYPE text COLLATE "C";
COMMENT ON COLUMN kproducer.topic_limits.role IS 'The role''s name when the limit was stored';
COMMENT ON COLUMN kproducer.topic_limits.role_id IS
    'Null if the role was missing when the limit was restored; the limit then binds it by name';

-- A dump has each role's present name, and not its OID, which means nothing on another server.
SELECT pg_extension_config_dump('kproducer.topic_limits', $$WHERE role_id IS NULL
        AND role NOT IN (SELECT role_id::pg_catalog.regrole::pg_catalog.text
            FROM kproducer.topic_limits WHERE role_id IS NOT NULL)
    UNION ALL SELECT role_id::pg_catalog.regrole::pg_catalog.text, topics, NULL
    FROM kproducer.topic_limits WHERE role_id IN (SELECT oid FROM pg_catalog.pg_roles)$$);

CREATE OR REPLACE FUNCTION kproducer.limit_topics(role regrole, topics text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE oid = limit_topics.role) THEN
        RAISE undefined_object USING MESSAGE = format('role %s does not exist', quote_nullable(role));
    END IF;
    PERFORM kproducer.check_topic_pattern(pattern) FROM unnest(topics) AS pattern;
    LOCK kproducer.topic_limits IN SHARE UPDATE EXCLUSIVE MODE;
    DELETE FROM kproducer.topic_limits AS old
    WHERE coalesce(role_id, to_regrole(old.role)) = limit_topics.role
        OR NOT EXISTS (SELECT FROM pg_roles WHERE oid = role_id) AND role_id IS NOT NULL;

    -- The others are stored anew under their present names, since one may have had this role's.
    WITH old AS (DELETE FROM kproducer.topic_limits AS old RETURNING old.*)
    INSERT INTO kproducer.topic_limits
    SELECT DISTINCT ON (1) coalesce(role_id::regrole::text, old.role), old.topics
    FROM old ORDER BY 1, role_id;
    INSERT INTO kproducer.topic_limits SELECT role::text, topics WHERE topics IS NOT NULL;
END
$$;

CREATE FUNCTION kproducer.refuse_direct_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_refuse_direct_write';
COMMENT ON FUNCTION kproducer.refuse_direct_write() IS
    'Keeps all but a table''s owner from writing it with SQL, members of pg_write_all_data too';

CREATE FUNCTION kproducer.move_secret() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_move_secret';
COMMENT ON FUNCTION kproducer.move_secret() IS
    'Moves a secret that arrives in a row of stored_settings to the user mapping';
CREATE TRIGGER move_secret BEFORE INSERT OR UPDATE ON kproducer.stored_settings
    FOR EACH ROW EXECUTE FUNCTION kproducer.move_secret();
ALTER TABLE kproducer.stored_settings ENABLE ALWAYS TRIGGER move_secret;

CREATE FUNCTION kproducer.find_limited_role() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.role_id := to_regrole(NEW.role);
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION kproducer.find_limited_role() IS
    'Ties a new row of topic_limits to the role that has its name on this server';
CREATE TRIGGER find_role BEFORE INSERT ON kproducer.topic_limits
    FOR EACH ROW EXECUTE FUNCTION kproducer.find_limited_role();
ALTER TABLE kproducer.topic_limits ENABLE ALWAYS TRIGGER find_role;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{producers,stored_settings,topic_limits}'::text[] LOOP
        EXECUTE format($ddl$
            CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.%1$I
                EXECUTE FUNCTION kproducer.refuse_direct_write();
            ALTER TABLE kproducer.%1$I ENABLE ALWAYS TRIGGER owner_only
        $ddl$, name);
    END LOOP;
END
$$;
CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON kproducer.capture_definition
    EXECUTE FUNCTION kproducer.refuse_direct_write();
ALTER TABLE kproducer.capture_definition ENABLE ALWAYS TRIGGER owner_only;

-- The trigger moves the secrets.  Rewriting the table then removes their old rows and statistics,
-- which kproducer_admin could otherwise read.
UPDATE kproducer.stored_settings SET value = value;
ALTER TABLE kproducer.stored_settings ALTER value TYPE text USING value || '';
COMMENT ON TABLE kproducer.stored_settings IS
    'What kproducer.configure has stored; read kproducer.settings instead';
COMMENT ON COLUMN kproducer.stored_settings.value IS
    'Empty for a secret, which is kept in the user mapping on server kproducer';

CREATE FUNCTION kproducer.configure(settings text, replace boolean, topic text DEFAULT NULL,
    producer text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_configure_text';
COMMENT ON FUNCTION kproducer.configure(text, boolean, text, text) IS
    'With replace, also resets the settings of the producer or of the topic that are not given';

CREATE FUNCTION kproducer.configure(settings jsonb, replace boolean, topic text DEFAULT NULL,
    producer text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_configure_jsonb';
COMMENT ON FUNCTION kproducer.configure(jsonb, boolean, text, text) IS
    'With replace, also resets the settings of the producer or of the topic that are not given';

GRANT EXECUTE ON FUNCTION kproducer.configure(text, boolean, text, text),
    kproducer.configure(jsonb, boolean, text, text) TO kproducer_admin;

CREATE OR REPLACE VIEW kproducer.settings AS
SELECT shown.*,
    CASE WHEN shown.topic IS NOT NULL OR (shown.producer, shown.name) IN (
            SELECT p.name, s.name FROM kproducer.stored_settings s
            JOIN kproducer.producers p ON p.number = s.producer WHERE s.topic = '')
        THEN 'stored'
        WHEN shown.value IS DISTINCT FROM shown.default_value THEN 'derived'
        ELSE 'default' END AS source
FROM kproducer.setting_rows() AS shown;

CREATE FUNCTION kproducer.drop_producer(producer text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'kproducer_drop_producer';
COMMENT ON FUNCTION kproducer.drop_producer(text) IS
    'Removes a producer, its settings and its history, unless it has undelivered messages or captures';
GRANT EXECUTE ON FUNCTION kproducer.drop_producer(text) TO kproducer_admin;
