"""Dumps, upgrades, logical copies, DDL on the relay's database, and the worker itself."""

import uuid

import psycopg
import pytest

from harness import Api, Postgres, wait_until
from harness.ledger import Writers
from harness.outbox import (
    await_status,
    numbers,
    pause,
    send,
    send_noise,
    send_numbers,
    status,
    stays_unflushed,
    values,
)


def test_restored_dump_keeps_everything_and_waits_for_resume(
    pg, db, make_db, kafka, topic, cleanup
):
    missing = f"t-{uuid.uuid4().hex[:12]}"
    cleanup.callback(kafka.delete_topics, missing)
    db.configure({"compression.type": "lz4"}, topic=topic)
    send_numbers(db, topic, 1, 2)
    send(db, missing, "k", "held")
    await_status(db, held=1, pending=0)
    pause(db)
    send_numbers(db, topic, 3, 3000, width=100)
    pg.run("pg_dump", "-Fc", "-f", f"{db.name}.dump", db.name)

    copy = make_db(extension=False)
    pg.run("pg_restore", "-j4", "--exit-on-error", "-d", copy.name, f"{db.name}.dump")
    for view in ("outbox", "settings"):
        assert copy.sql(f"TABLE kproducer.{view}") == db.sql(f"TABLE kproducer.{view}")
    send(copy, topic, 0, 3001)
    await_status(copy, state="paused", detail="restored", pending=2999, held=1)
    assert stays_unflushed(copy)

    pg.drop_database(db)
    kafka.create_topic(missing)
    copy.sql("SELECT kproducer.resume()")
    copy.flush()
    assert numbers(kafka, topic) == list(range(1, 3002))
    assert values(kafka, missing) == ["held"]


def test_template_copy_keeps_quiet_and_the_original_goes_on(db, make_db, kafka, topic):
    await_status(db, state="idle")
    db.close()
    copy = make_db(options=f"TEMPLATE {db.name}", extension=False)
    send(copy, topic, None, "copy")
    await_status(copy, state="paused", detail="copy")
    send(db, topic, None, "original")
    db.flush()
    with pytest.raises(psycopg.errors.ObjectInUse):
        copy.sql("SELECT kproducer.resume()")
    assert values(kafka, topic) == ["original"]


def test_logical_subscriber_keeps_quiet(make_pg, make_db, proxy, kafka, topic):
    source, subscriber = make_pg({"wal_level": "logical"}).admin, make_db()
    source.sql("CREATE EXTENSION kproducer; CREATE PUBLICATION everything FOR ALL TABLES")
    subscriber.sql(
        f"""CREATE SUBSCRIPTION s CONNECTION '{source.dsn}' PUBLICATION everything
            WITH (copy_data = false)"""
    )
    try:
        source.configure({"bootstrap.servers": proxy.bootstrap})
        send_numbers(source, topic, 1, 5)
        source.flush()
        source.sql("SELECT kproducer.pause(); SELECT kproducer.resume()")
        await_status(source, state="idle")
        delivered = "SELECT count(*) FROM kproducer.outbox WHERE state = 'delivered'"
        wait_until(lambda: subscriber.value(delivered) == 5)
        await_status(subscriber, state="paused", detail="subscriber")
        send(subscriber, topic, None, 6)
        assert stays_unflushed(subscriber)
        assert numbers(kafka, topic) == [1, 2, 3, 4, 5]
    finally:
        subscriber.sql("DROP SUBSCRIPTION s")


def test_pg_upgrade_sends_nothing_during_and_everything_after(
    make_pg, proxy, kafka, topic, cleanup
):
    old = make_pg()
    db = old.create_database("app")
    db.configure({"bootstrap.servers": proxy.bootstrap})
    send_numbers(db, topic, 1, 3)
    db.flush()
    proxy.refuse()
    send_numbers(db, topic, 4, 1000)
    db.sql("""CREATE SCHEMA s; CREATE COLLATION own FROM "C"; SELECT kproducer.capture_schema('s');
              CREATE TABLE t (id int PRIMARY KEY, v text COLLATE own);
              SELECT kproducer.capture('t', condition => 'v > ''a''')""")
    db.sql("VACUUM FREEZE")
    old.stop()
    proxy.heal()

    new = Postgres()
    cleanup.callback(new.destroy)
    requests = proxy.requests.total()
    arguments = ["-b", old.bindir, "-d", old.data, "-D", new.data, "-p", new.port, "-P", new.port]
    new.run("pg_upgrade", "--no-sync", "-U", "postgres", *arguments)
    assert proxy.requests.total() == requests
    new.start()
    assert numbers(kafka, topic, 1000) == list(range(1, 1001))
    db = new.database("app")
    db.sql("INSERT INTO t VALUES (1, 'a'); ALTER TABLE t SET (fillfactor = 90)")
    db.sql("CREATE TABLE s.later (id int PRIMARY KEY)")
    assert db.sql("SELECT state FROM kproducer.captures") == [("active",), ("active",)]


def test_rename_and_drop_of_the_database(pg, make_db, kafka, topic):
    db, logged = make_db("before"), len(pg.log())
    db.configure({"bootstrap.servers": kafka.bootstrap})
    await_status(db, state="idle")
    db.close()
    pg.admin.sql("ALTER DATABASE before RENAME TO after")
    db = pg.database("after")
    send(db, topic, None, "x")
    assert values(kafka, topic, 1) == ["x"]
    db.close()
    pg.admin.sql("DROP DATABASE after")
    pg.admin.sql("SELECT pg_sleep(0.5)")
    assert pg.admin.sql("SELECT FROM pg_stat_activity WHERE backend_type ~ 'kproducer [rs]'") == []
    assert "FATAL" not in pg.log()[logged:]


def test_drop_and_create_of_the_extension(db, kafka, topic):
    logged = len(db.cluster.log())
    for n in range(4):
        send_numbers(db, topic, n, n)
        db.flush()
        db.sql("BEGIN; DROP EXTENSION kproducer; ROLLBACK")
        db.sql("DROP EXTENSION kproducer")
        db.sql("CREATE EXTENSION kproducer")
        db.configure({"bootstrap.servers": kafka.bootstrap})
    assert numbers(kafka, topic) == [0, 1, 2, 3]
    db.relay_pid()
    db.sql("DROP EXTENSION kproducer")
    wait_until(lambda: not db.sql("SELECT FROM pg_stat_activity WHERE backend_type ~ 'relay'"))
    assert "ERROR" not in db.cluster.log()[logged:]


def test_maintenance_commands_lose_nothing(db, kafka, topic):
    with Writers(db, topic) as writers:
        wait_until(lambda: writers.commits > 20)
        for command in ("VACUUM FULL {}", "REINDEX TABLE CONCURRENTLY {}", "VACUUM FREEZE {}"):
            for table in ("chunks_0_0", "receipts_0_0", "activations"):
                db.sql(command.format(f"kproducer.{table}"))
    db.sql("SELECT pg_terminate_backend(%s)", [db.relay_pid()])
    writers.check(kafka)
    assert status(db).state == "idle"


def test_no_database_setting_stops_the_workers(pg, db, kafka, topic):
    """Every switch is flipped and every number is at its least, but for the sake of the log."""
    db.sql("""CREATE TABLE acknowledged (id uuid);
              CREATE FUNCTION note(m kproducer.outbox[]) RETURNS void LANGUAGE sql
                  AS 'INSERT INTO public.acknowledged SELECT id FROM unnest(m)'""")
    db.configure({"interceptors.on.acknowledgement": "note"})
    hostile = db.sql("""
        SELECT name, coalesce(min_val, (NOT setting::boolean)::text) FROM pg_settings
        WHERE context IN ('user', 'superuser') AND vartype IN ('bool', 'integer')
            AND name !~ '^(log|debug|trace|ignore|zero|transaction_(read|def)|default_with)'
        UNION ALL SELECT name, '1' FROM pg_settings
            WHERE context = 'user' AND name ~ '(lock|statement|transaction|session)_timeout'
        UNION ALL VALUES ('session_authorization', 'pg_monitor'), ('role', 'pg_monitor'),
            ('default_transaction_isolation', 'serializable'), ('search_path', 'nowhere'),
            ('session_replication_role', 'replica')""")
    for name, value in hostile:
        pg.admin.sql(f"ALTER DATABASE {db.name} SET {name} = '{value}'")
    try:
        db.sql("""SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
                  WHERE backend_type ~ 'kproducer' AND datname = current_database()""")
        send_noise(db, topic, 5000, 8000)
        db.flush()
        wait_until(lambda: db.value("SELECT count(*) FROM acknowledged") == 5000)
        assert db.value("SELECT kproducer.replay(%s, '-infinity')", [topic]) == 5000
        db.flush()
        db.configure({"retention.ms": 0})
        wait_until(lambda: db.value("SELECT count(*) FROM kproducer.outbox") == 0)
        assert status(db).last_error is None
    finally:
        pg.admin.sql(f"ALTER DATABASE {db.name} RESET ALL")


def test_statistics_and_autovacuum_see_the_relay(make_pg, kafka, topic):
    settings = {"autovacuum_naptime": 1, "autovacuum_vacuum_insert_threshold": 2}
    db = make_pg(settings).admin
    db.sql("CREATE EXTENSION kproducer")
    db.sql("ALTER TABLE kproducer.receipts_0_0 RESET (autovacuum_vacuum_insert_threshold)")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    send_noise(db, topic, 100, 8000)
    db.close()  # a backend reports its statistics as it ends
    for n in range(3):
        db.sql("SELECT kproducer.wait(%s)", [send(db, topic, None, n)])
    query = """SELECT n_tup_ins >= 6 AND autovacuum_count > 0 FROM pg_stat_user_tables
               WHERE relname = 'receipts_0_0'"""
    wait_until(lambda: db.value(query))
    [(inserts, visits)] = db.sql("""SELECT n_tup_ins, autovacuum_count + autoanalyze_count
                                    FROM pg_stat_user_tables WHERE relname = 'chunks_0_0'""")
    assert inserts >= 100 and visits == 0


def test_no_free_worker_slot(make_pg, kafka, topic):
    pg = make_pg({"max_worker_processes": 2, "max_logical_replication_workers": 0})
    first, second = pg.create_database(), pg.create_database()
    first.configure({"bootstrap.servers": kafka.bootstrap})
    await_status(first, state="idle")
    second.configure({"bootstrap.servers": kafka.bootstrap})
    send(second, topic, None, "x")
    await_status(second, state="stopped", hint="max_worker_processes")
    first.sql("DROP EXTENSION kproducer")
    assert values(kafka, topic, 1) == ["x"]
    assert pg.log().count("out of background worker slots") <= 2


def test_launcher_restart_keeps_one_relay(pg, db, kafka, topic):
    relay = db.relay_pid()
    query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'kproducer launcher'"
    launcher = db.value(query)
    db.sql("SELECT pg_terminate_backend(%s)", [launcher])
    wait_until(lambda: db.value(query) not in (None, launcher))
    assert db.relay_pid() == relay
    db.sql("SELECT pg_terminate_backend(%s, 10000)", [relay])
    send(db, topic, None, "x")
    assert values(kafka, topic, 1) == ["x"]


@pytest.mark.parametrize("api", [Api.PRODUCE, Api.END_TXN])
def test_fast_shutdown_does_not_wait_for_kafka(pg, proxied_db, proxy, kafka, topic, api):
    """Any timeout that could end the wait is far longer than the harness allows a shutdown."""
    timeouts = {"request": 500_000, "delivery": 600_000, "transaction": 700_000}
    proxied_db.configure({f"{name}.timeout.ms": ms for name, ms in timeouts.items()})
    silence = proxy.on_request(api, lambda frame: frame.drop())
    send(proxied_db, topic, None, "x")
    wait_until(lambda: silence.calls)
    pg.stop()
    proxy.heal()
    pg.start()
    assert values(kafka, topic, 1) == ["x"]
