\echo Use "ALTER EXTENSION kproducer UPDATE" to load this file. \quit

-- Objects in @extschema@ must not capture the names that this script uses.
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL default_table_access_method = heap;

-- Senders queue behind this script while it waits for a lock.  So it takes all its locks first, and if
-- a dump or an open transaction has one, it lets go of them and tries again.  Each wait is shorter
-- than the default deadlock_timeout, so that it is this script that gives way.
DO $$
DECLARE
    users_timeout CONSTANT text := current_setting('lock_timeout');
    deadline CONSTANT timestamptz := clock_timestamp() + nullif(users_timeout, '0')::interval;
    wait_ms integer := 100;
    is_told boolean := false;
    relation record;
BEGIN
    LOOP
        DECLARE
            give_way_at CONSTANT timestamptz := clock_timestamp() + wait_ms * interval '1 ms';
        BEGIN
            -- Views before tables, and the settings before the rest, as queries take them.
            FOR relation IN
                SELECT c.oid::regclass AS name, relkind, relowner::regrole FROM pg_class AS c
                JOIN pg_depend AS d ON (d.classid, d.objid, d.deptype) = (c.tableoid, c.oid, 'e')
                WHERE relnamespace = 'kproducer'::regnamespace AND relkind IN ('r', 'v')
                ORDER BY relkind DESC, c.oid
            LOOP
                PERFORM set_config('lock_timeout',
                    greatest(1, 1000 * extract(epoch FROM give_way_at - clock_timestamp()))::integer::text, true);
                -- LOCK on a view would also lock the system catalogs that it reads.
                EXECUTE format(CASE relation.relkind WHEN 'v' THEN 'ALTER VIEW %s OWNER TO %s' ELSE 'LOCK %s' END,
                    relation.name, relation.relowner);
            END LOOP;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= deadline THEN
                RAISE;
            ELSIF wait_ms >= 400 AND NOT is_told THEN
                is_told := true;
                RAISE WARNING 'waiting for the transactions that use %', relation.name
                    USING HINT = 'pg_locks shows them, prepared ones too. The application goes on meanwhile.';
            END IF;
        END;
        PERFORM pg_sleep(4 * wait_ms / 1000.0);
        wait_ms := least(2 * wait_ms, 800);
    END LOOP;
    PERFORM set_config('lock_timeout', users_timeout, true);
END
$$;
