
-- On the new objects only the three roles keep privileges.  This takes back what PUBLIC gets on every
-- new function, and whatever ALTER DEFAULT PRIVILEGES has handed to other roles.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH member AS (
            SELECT classid, objid
            FROM pg_depend
            WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
                AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'kproducer')
                AND age(xmin) <= 0
        ), object (kind, name, owner, acl) AS (
            SELECT 'ROUTINE', oid::regprocedure::text, proowner,
                coalesce(proacl, acldefault('f', proowner))
            FROM pg_proc JOIN member ON (classid, objid) = (tableoid, oid)
            -- Whoever adds a partition to a captured table must be able to execute its trigger.
            WHERE proname <> 'capture_trigger'
            UNION ALL
            SELECT 'TABLE', oid::regclass::text, relowner, relacl
            FROM pg_class JOIN member ON (classid, objid) = (tableoid, oid)
            UNION ALL
            SELECT 'SCHEMA', nspname::text, nspowner, nspacl
            FROM pg_namespace JOIN member ON (classid, objid) = (tableoid, oid)
        )
        SELECT DISTINCT format('REVOKE ALL ON %s %s FROM %s', kind, name,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM object, aclexplode(acl)
        WHERE grantee NOT IN (owner, 'kproducer_sender'::regrole, 'kproducer_monitor'::regrole,
            'kproducer_admin'::regrole)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- A member of kproducer_admin can dump the database.  None of these tables holds a secret.
DO $$
BEGIN
    EXECUTE (SELECT format('GRANT SELECT ON %s TO kproducer_admin', string_agg(dumped::regclass::text, ', '))
        FROM pg_extension, unnest(extconfig) AS dumped WHERE extname = 'kproducer');
END
$$;

-- What users had granted on backfill, and on the view of captures, goes on working.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT EXECUTE ON ROUTINE %s TO %s%s', routines,
            CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
            CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM (SELECT 'kproducer.backfill', proacl, proowner FROM pg_proc
              WHERE oid = 'kproducer.released_backfill'::regproc
              UNION ALL
              SELECT 'kproducer.capture_state, kproducer.uncaptured_tables', relacl, relowner FROM pg_class
              WHERE oid = 'kproducer.captures'::regclass) AS released (routines, acl, owner),
            aclexplode(acl)
        WHERE grantee <> owner AND privilege_type IN ('EXECUTE', 'SELECT')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
DROP PROCEDURE kproducer.released_backfill;
