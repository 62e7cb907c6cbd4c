"""Debian's pg_repack, on the extension's tables while they are in use."""

import re
import threading

import psycopg
import pytest

from harness import wait_until
from harness.outbox import await_status, numbers, pause, send, send_noise, send_numbers, status


@pytest.fixture
def db(db):
    if not (db.cluster.bindir / "pg_repack").exists():
        pytest.skip("pg_repack is not installed for this PostgreSQL")
    db.sql("CREATE EXTENSION pg_repack")
    return db


def files(db):
    query = "SELECT relname, pg_relation_filenode(relid) FROM repack.tables WHERE pkid IS NOT NULL"
    return dict(db.sql(query))


def repack_around(db, table, work):
    """Runs `work` after pg_repack has copied the table, and before it swaps the two."""
    old = db.connect()
    old.execute("BEGIN; SELECT 1")  # pg_repack waits for older transactions before it swaps
    before = files(db)[table]
    repack = db.cluster.spawn("pg_repack", "-d", db.name, "-t", table)
    copy = "SELECT to_regclass('repack.table_' || %s::regclass::oid)"
    wait_until(lambda: db.value(copy, [table]), what="pg_repack's copy")
    work()
    old.execute("COMMIT")
    assert repack.wait(60) == 0
    assert files(db)[table] != before


def test_messages_that_are_held_or_discarded_meanwhile(db, kafka, make_topic):
    topic = make_topic(config={"max.message.bytes": "1000"})
    first = send(db, topic, 0, "x" * 5000)
    await_status(db, held=1)

    def work():
        second = send(db, topic, 0, "y" * 5000)
        send_numbers(db, topic, 1, 100, width=200)
        await_status(db, held=102)
        assert db.value("SELECT kproducer.discard(%s)", [first]) == 1
        work.second = second

    db.configure({"compression.type": "none"})
    repack_around(db, "kproducer.held_messages", work)
    assert db.value("SELECT count(*) FROM kproducer.held") == 101
    db.sql("SELECT kproducer.discard(%s)", [work.second])
    assert numbers(kafka, topic, 100) == list(range(1, 101))


def test_messages_that_are_sent_meanwhile(db, kafka, topic):
    pause(db)
    send_noise(db, topic, 100, 1000)
    repack_around(db, "kproducer.chunks_0_0", lambda: send_noise(db, topic, 100, 2000))
    db.sql("SELECT kproducer.resume()")
    db.flush()
    assert [len(record.value) for record in kafka.read(topic)] == [1000] * 100 + [2000] * 100


@pytest.mark.parametrize("source", ["kproducer.chunks_0_0", "(SELECT * FROM kproducer.pauses)"])
def test_dump_that_would_miss_rows_fails(db, topic, source):
    pause(db)
    send(db, topic, None, "pending")
    dump, table = db.connect(), re.search(r"kproducer.\w+", source)[0]

    def copy():
        with dump.cursor().copy(f"COPY {source} TO STDOUT") as rows:
            return len(list(rows))

    repack_around(db, table, lambda: dump.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT"))
    with pytest.raises(psycopg.errors.SerializationFailure, match="rewritten"):
        copy()
    dump.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert copy() == 1


def test_after_vacuum_full(db, kafka, topic):
    pause(db)
    send_noise(db, topic, 100, 1000)
    db.sql("VACUUM FULL kproducer.chunks_0_0, kproducer.receipts_0_0")
    for table in ("kproducer.chunks_0_0", "kproducer.receipts_0_0"):
        db.cluster.run("pg_repack", "-d", db.name, "-t", table)
    toast = "SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE relname = 'chunks_0_0'"
    assert db.value(toast) == 0
    db.sql("SELECT kproducer.resume()")
    db.flush()
    assert len(kafka.read(topic)) == 100


def test_whole_database_while_it_publishes(db, kafka, topic):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    db.sql("SELECT kproducer.capture('t', topic => %s)", [topic])
    stop, sent = threading.Event(), []

    def keep_writing(connection):
        while not stop.wait(0.002):
            connection.execute("INSERT INTO t VALUES (%s)", [len(sent)])
            sent.append(len(sent))

    writer = threading.Thread(target=keep_writing, args=[db.connect()])
    before = files(db)
    writer.start()
    try:
        db.cluster.run("pg_repack", "-d", db.name, "--no-analyze")
    finally:
        stop.set()
        writer.join()
    assert len(before) > 70 and not before.items() & files(db).items()

    db.cluster.restart()
    db.sql("INSERT INTO t VALUES (%s)", [len(sent)])
    db.flush()
    assert [int(record.key) for record in kafka.read(topic)] == [*sent, len(sent)]
    assert status(db).state == "idle"
