-- Roles belong to the whole server, so another database may have created them, even just now.
DO $$
DECLARE
    role_name name;
    purpose text;
BEGIN
    FOR role_name, purpose IN VALUES
        ('kproducer_sender', 'May call kafka_send and wait for delivery'),
        ('kproducer_monitor', 'May read the state and metrics of kproducer, but no payloads'),
        ('kproducer_admin', 'May configure and control kproducer, send, and read payloads')
    LOOP
        CONTINUE WHEN to_regrole(role_name) IS NOT NULL;
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
            EXECUTE format('COMMENT ON ROLE %I IS %L', role_name, purpose);
        EXCEPTION WHEN duplicate_object OR unique_violation THEN
            NULL;
        END;
    END LOOP;

    FOREACH role_name IN ARRAY '{kproducer_sender,kproducer_monitor}'::name[] LOOP
        CONTINUE WHEN pg_has_role('kproducer_admin', role_name, 'MEMBER');
        BEGIN
            EXECUTE format('GRANT %I TO kproducer_admin', role_name);
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA kproducer TO kproducer_sender, kproducer_monitor, kproducer_admin;

