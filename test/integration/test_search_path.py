"""An ordinary role's look-alike functions and operators are never called."""

LOOK_ALIKES = """
DO $$
DECLARE
    each record;
BEGIN
    FOR each IN
        SELECT proname, oidvectortypes(proargtypes) AS arguments, prorettype::regtype AS result
        FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT EXISTS (
            SELECT FROM pg_type
            WHERE oid = ANY (proargtypes::oid[] || prorettype) AND typtype = 'p'
                AND typname !~ '^(any.+|void|record)$')
    LOOP
        BEGIN
            EXECUTE format('CREATE FUNCTION trap.%I(%s) RETURNS %s LANGUAGE plpgsql AS %L',
                each.proname, each.arguments, each.result,
                'BEGIN RAISE WARNING ''trapped''; RAISE ''trapped''; END');
        EXCEPTION WHEN invalid_function_definition OR feature_not_supported THEN
        END;
    END LOOP;
    FOR each IN
        SELECT oprname, oprleft::regtype, oprright::regtype, proname
        FROM pg_operator JOIN pg_proc ON pg_proc.oid = oprcode
        WHERE oprkind = 'b' AND proargtypes[0] = oprleft AND proargtypes[1] = oprright
            AND to_regprocedure(
                format('trap.%I(%s)', proname, oidvectortypes(proargtypes))) IS NOT NULL
    LOOP
        EXECUTE format('CREATE OPERATOR trap.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = trap.%I)',
            each.oprname, each.oprleft, each.oprright, each.proname);
    END LOOP;
END
$$
"""

VIEWS = "settings status outbox held captures metrics topics brokers topic_limits"


def test_look_alikes_are_never_called(pg, make_db, kafka, topic, cleanup):
    pg.admin.sql("CREATE ROLE path_owner")
    cleanup.callback(pg.admin.sql, "DROP ROLE path_owner")
    db = make_db(options="OWNER path_owner", extension=False)
    db.sql(f"""SET LOCAL ROLE path_owner; CREATE SCHEMA trap; {LOOK_ALIKES};
        CREATE TABLE public.orders (id int PRIMARY KEY, note text);
        ALTER DATABASE {db.name} SET search_path = trap, public, pg_catalog""")
    assert (
        db.value("SELECT count(*) FROM pg_operator WHERE oprnamespace = 'trap'::regnamespace") > 700
    )
    db.close()
    log_start = len(pg.log())

    db.sql("CREATE EXTENSION kproducer SCHEMA trap")
    db.sql("""CREATE FUNCTION public.same(kproducer.message) RETURNS kproducer.message RETURN $1;
        CREATE FUNCTION public.told(kproducer.outbox[]) RETURNS void LANGUAGE sql AS ''""")
    db.configure(
        {
            "bootstrap.servers": kafka.bootstrap,
            "interceptors.on.send": "same",
            "interceptors.on.acknowledgement": "told",
        }
    )
    db.sql("SELECT kproducer.limit_topics('path_owner', '{a*}')")
    db.sql("SELECT kproducer.capture('orders', %s)", [topic])
    db.sql("INSERT INTO orders VALUES (1, 'a')")
    db.sql("ALTER TABLE orders ADD COLUMN total numeric")
    db.sql("CALL kproducer.backfill('orders')")
    sent = db.value("""SELECT kafka_send(%s, 1, ROW(2, 'b'::text), '{"h": 1}')""", [topic])
    db.sql("SELECT kproducer.wait(%s)", [sent])
    db.sql("SELECT kproducer.pause()")
    db.sql("SELECT kproducer.resume()")
    db.sql("SELECT kproducer.replay(%s, 'infinity')", [topic])
    db.sql("SELECT kproducer.retry_topic(%s), kproducer.discard_topic(%s)", [topic, topic])
    db.sql("SELECT kproducer.flush(), kproducer.prometheus(), kproducer.diagnose()")
    for view in VIEWS.split():
        db.sql(f"TABLE kproducer.{view}")
    db.sql("SELECT kproducer.uncapture('orders')")

    assert len(kafka.read(topic, 3)) == 3
    assert "trapped" not in pg.log()[log_start:]
