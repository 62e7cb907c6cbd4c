"""The outbox beside the rest of PostgreSQL: parallel query, DROP, limits, clocks and standbys."""

import glob
import itertools
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until
from harness.outbox import (
    await_status,
    outbox_bytes,
    pause,
    send,
    send_noise,
    send_numbers,
    status,
    values,
)
from harness.postgres import server_account


def test_sending_in_a_parallel_query_is_refused(db, topic):
    db.sql(f"""
        CREATE TABLE t AS SELECT n FROM generate_series(1, 300000) AS n;
        CREATE FUNCTION wrapper(n int) RETURNS uuid PARALLEL SAFE LANGUAGE plpgsql
            AS $$ BEGIN RETURN kafka_send('{topic}', n); END $$;
        SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0""")
    with pytest.raises(psycopg.errors.InvalidTransactionState, match="parallel operation"):
        db.sql("SELECT count(wrapper(n)) FROM t")
    assert db.value("SELECT count(*) FROM kproducer.outbox") == 0


@pytest.mark.parametrize("commit", ["COMMIT", "PREPARE TRANSACTION 'p'"])
def test_pause_applies_to_a_message_that_commits_with_it(db, kafka, topic, commit):
    # Many invalidations lengthen the time between the commit and the relay's hearing of it.
    db.sql("CREATE TABLE t ()")
    many = "; ".join(f"CREATE TABLE t{n} (); DROP TABLE t{n}" for n in range(30))
    for count in range(1, 13):
        send(db, topic, None, "before")
        db.flush()
        db.sql(f"BEGIN; {many}; SELECT kproducer.pause(), kafka_send('{topic}', 'x'); {commit}")
        if commit != "COMMIT":
            db.sql("COMMIT PREPARED 'p'")
        assert await_status(db, state="paused").pending == 1, count
        db.sql("SELECT kproducer.resume(force => true)")


def test_open_change_of_settings_delays_nothing(db, kafka, topic):
    db.connect().execute("BEGIN; SELECT kproducer.pause()")
    send(db, topic, None, "goes")
    assert values(kafka, topic, 1) == ["goes"]


@pytest.mark.parametrize("drop", ["DROP EXTENSION kproducer", "DROP SCHEMA public CASCADE"])
def test_drop_says_how_many_messages_it_deletes(db, make_topic, drop):
    topic = make_topic(config={"cleanup.policy": "compact"})
    connection, warnings = db.connect(), []
    connection.add_notice_handler(
        lambda notice: notice.severity == "WARNING" and warnings.append(notice.message_primary)
    )
    send(db, topic, "key", "delivered")
    db.flush()
    connection.execute(f"BEGIN; {drop}; ROLLBACK")
    assert warnings == []

    send(db, topic, None, "held")
    await_status(db, held=1)
    pause(db)
    send_numbers(db, topic, 1, 41)
    connection.execute("CREATE TABLE other (); DROP TABLE other")
    connection.execute(drop)
    assert warnings == ["dropping extension kproducer deletes 42 undelivered messages"]


def test_replay_needs_no_temporary_file(make_db, kafka, topic):
    db = make_db()
    db.sql(f"ALTER DATABASE {db.name} SET temp_file_limit = '1MB'")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    send_noise(db, topic, 10_000, 1000)
    db.flush()
    assert db.value("SELECT kproducer.replay(%s, '-infinity')", [topic]) == 10_000
    db.flush()
    records = [(record.key, record.value) for record in kafka.read(topic)]
    assert len(records) == 20_000 and records[:10_000] == records[10_000:]


def test_held_messages_count_against_the_backlog_limit(db, make_topic):
    topic = make_topic(config={"cleanup.policy": "compact"})
    db.configure({"backlog.max.bytes": 1_000_000, "max.block.ms": 0})
    for held in range(1, 5):
        send(db, topic, None, "x" * 300_000)
        row = await_status(db, held=held, pending=0)
        assert 0 < row.pending_bytes - held * 300_000 < 1000
    for _ in range(2):
        with pytest.raises(psycopg.errors.InsufficientResources, match="backlog.max.bytes"):
            send(db, topic, "key", "waits")
        db.cluster.restart()

    undone = db.connect()
    undone.execute("BEGIN; SELECT kproducer.discard(id) FROM kproducer.held LIMIT 1")
    undone.execute("TABLE kproducer.status; ROLLBACK")
    db.sql("SELECT kproducer.discard_topic(%s)", [topic])
    assert status(db).pending_bytes == 0
    send(db, topic, "key", "goes")


def test_jump_of_the_clock_affects_only_what_is_sent_during_it(make_pg, kafka, topic):
    (library,) = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
    faking = {"FAKETIME_TIMESTAMP_FILE": "clock", "FAKETIME_NO_CACHE": "1"}
    pg = make_pg(environment={"LD_PRELOAD": library, "DONT_FAKE_MONOTONIC": "1", **faking})
    db = pg.create_database()
    db.configure({"bootstrap.servers": kafka.bootstrap})
    pause(db)
    for offset in ("+0", "+1d", "+0"):
        (pg.data / "next").write_text(offset)
        (pg.data / "next").replace(pg.data / "clock")
        send(db, topic, None, offset)
    ahead = "SELECT event_time > now() + '23 h' FROM kproducer.outbox"
    assert db.sql(ahead) == [(False,), (True,), (False,)]

    db.sql("SELECT kproducer.resume()")
    await_status(db, pending=0, held=1)
    assert values(kafka, topic, 2) == ["+0", "+0"]
    assert db.value("SELECT kproducer.replay(%s, now())", [topic]) == 0


def test_looking_at_the_outbox_fails_no_serializable_transaction(db, topic):
    def work(connection):
        for _ in range(15):
            connection.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
            connection.execute("SELECT kproducer.flush('0 s'), * FROM kproducer.status")
            connection.execute("SELECT count(*) FROM kproducer.outbox")
            send(connection, topic, None, "x")
            connection.execute("COMMIT")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [db.connect() for _ in range(8)]))
    assert db.value("SELECT count(*) FROM kproducer.outbox") == 8 * 15


def test_dump_on_a_standby_and_truncation_leave_each_other_alone(db, pg, topic):
    db.sql("CREATE TABLE large AS SELECT repeat('x', 100) FROM generate_series(1, 20000)")
    db.configure({"retention.bytes": 1_000_000})
    send_noise(db, topic, 600, 1000)
    standby = pg.standby({"hot_standby_feedback": "on", "wal_receiver_status_interval": 1})
    wait_until(lambda: db.value("SELECT count(delivered_at) FROM kproducer.segments"))
    noted = db.value("SELECT pg_current_xact_id()::xid")
    feedback = "SELECT age(backend_xmin) < age(%s::xid) FROM pg_stat_replication"
    wait_until(lambda: db.value(feedback, [noted]))

    # The dump stops in the large table, which comes after ours, until its output is read on.
    command = [standby.bindir / "pg_dump", db.name]
    environment = standby.client_environment()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, cwd=standby.folder, **server_account()
    ) as dump:
        tables = itertools.takewhile(lambda line: b"COPY public.large" not in line, dump.stdout)
        assert any([line.startswith(b"COPY kproducer.chunks_0_0") for line in tables])
        locks = "SELECT count(*) FROM pg_locks WHERE relation::regclass::text ~ '_0_0'"
        assert standby.database(db.name).value(locks) == 0

        db.configure({"retention.ms": 0})
        time.sleep(2.5)
        assert outbox_bytes(db) > 0
        standby.wait_for_replay(pg)
        assert b"dump complete" in dump.stdout.read()
    assert dump.returncode == 0
    wait_until(lambda: outbox_bytes(db) == 0)
