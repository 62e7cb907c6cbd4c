"""Outages, large backlogs, old snapshots and corrupt rows."""

import threading

import psycopg
import pytest

from harness import wait_until
from harness.outbox import (
    await_status,
    memory_mb,
    numbers,
    outbox_bytes,
    pause,
    send,
    send_noise,
    send_numbers,
    status,
    values,
)


def buffers_read(db, query, parameters=None):
    plan = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}", parameters)[0]["Plan"]
    return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]


def wal_bytes_of_a_send(db, topic):
    before = db.value("SELECT pg_current_wal_insert_lsn()")
    send(db, topic, "k", 0)
    return db.value("SELECT pg_current_wal_insert_lsn() - %s", [before])


def test_outage_shows_in_status_and_costs_senders_nothing(proxied_db, proxy, kafka, topic):
    db, logged = proxied_db, len(proxied_db.cluster.log())
    await_status(db, state="idle")
    proxy.refuse()
    early = min(wal_bytes_of_a_send(db, topic) for _ in range(5))
    send_numbers(db, topic, 1, 100_000, width=100)
    assert min(wal_bytes_of_a_send(db, topic) for _ in range(5)) <= early + 16

    row = await_status(db, state="retrying", pending=100_010, held=0)
    assert str(proxy.ports[0]) in row.detail
    assert 10_000_000 < row.pending_bytes < 14_000_000
    assert row.oldest_pending_age > "00:00:00"
    assert db.sql("SELECT * FROM pg_replication_slots") == []
    proxy.heal()
    db.flush()
    assert len(kafka.read(topic)) == 100_010
    assert await_status(db, state="idle").oldest_pending_age is None
    warnings = [line for line in db.cluster.log()[logged:].splitlines() if "WARNING" in line]
    assert 1 <= len(warnings) <= 3


def test_writers_wait_for_room_and_then_fail(db, topic):
    db.configure({"backlog.max.bytes": 10_000, "max.block.ms": 100})
    pause(db)
    send_numbers(db, topic, 1, 1, width=20_000)
    with pytest.raises(psycopg.errors.InsufficientResources, match="backlog.max.bytes"):
        send(db, topic, None, 2)
    await_status(db, detail="was called; the backlog exceeds backlog.max.bytes")

    db.configure({"max.block.ms": 60_000})
    connection = db.connect()
    blocked = threading.Thread(target=send, args=(connection, topic, None, 3))
    blocked.start()
    query = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: db.value(query, [connection.info.backend_pid]))
    db.sql("SELECT kproducer.resume()")
    blocked.join()
    db.flush()
    assert db.value("SELECT count(*) FROM kproducer.outbox") == 2


def test_large_backlog_drains_in_bounded_memory(db, kafka, make_topic):
    topic = make_topic(partitions=6)
    pause(db)
    db.sql(f"""DO $$ BEGIN FOR n IN 1..30000 LOOP
                 PERFORM kafka_send('{topic}', n, n); COMMIT; END LOOP; END $$""")
    connection = db.connect()
    connection.execute("BEGIN")
    query = (
        "SELECT count(kafka_send(%s, n, repeat('x', 200))) FROM (SELECT generate_series(1, %s) n) s"
    )
    connection.execute(query, [topic, 2_000_000])
    assert memory_mb(connection.info.backend_pid) < 32
    connection.execute("COMMIT")
    last = send(db, topic, None, "last")
    assert status(db).pending == 2_030_001

    relay, peak = db.relay_pid(), 0
    db.sql("SELECT kproducer.resume()")
    while not db.value("SELECT kproducer.flush('50 ms')"):
        peak = max(peak, memory_mb(relay))
    assert 0 < peak < 64
    assert db.value("SELECT count(kafka_offset) FROM kproducer.outbox") == 2_030_001
    assert 2_030_001 < sum(kafka.end_offsets(topic).values()) < 2_030_100  # with commit markers

    assert buffers_read(db, "SELECT * FROM kproducer.outbox WHERE id = %s", [last]) < 200
    assert buffers_read(db, "SELECT kproducer.wait(%s)", [last]) < 200
    assert buffers_read(db, "SELECT * FROM kproducer.held") < 200
    assert buffers_read(db, "SELECT * FROM kproducer.status") < 200
    assert buffers_read(db, "SELECT kproducer.replay(%s, now())", [topic]) < 1000


def test_old_snapshot_costs_rounds_nothing_and_space_returns(db, kafka, topic):
    db.configure({"retention.ms": 0})
    old = db.connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM kproducer.outbox")
    costs = []
    for _ in range(3):
        for _ in range(150):
            sent = send(db, topic, None, "x" * 1000)
            db.sql("SELECT kproducer.wait(%s)", [sent])
        costs.append(buffers_read(db, "SELECT kproducer.flush()"))
    assert costs[-1] <= costs[0] + 30
    assert db.value("SELECT sum(n_dead_tup) FROM pg_stat_user_tables WHERE relname ~ '_0_'") == 0
    wait_until(lambda: db.value("SELECT count(delivered_at) > 0 FROM kproducer.segments"))
    db.sql("SELECT pg_sleep(1.5)")
    assert db.value("SELECT count(*) FROM kproducer.outbox") == 450
    old.execute("COMMIT")
    wait_until(lambda: outbox_bytes(db) == 0)
    assert len(kafka.read(topic)) == 450


def test_retention_by_size_keeps_recent_history(db, topic):
    db.configure({"retention.bytes": 1_000_000})
    query = "SELECT max(turn) >= %s FROM kproducer.segments"
    for turn in range(2, 7):
        send_noise(db, topic, 600, 1000)
        wait_until(lambda turn=turn: db.value(query, [turn]))
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.outbox") == 1200)


def test_stalled_producer_pins_only_its_own_history(db, kafka, topic):
    db.configure({"retention.ms": 0})
    db.configure({"bootstrap.servers": kafka.bootstrap, "retention.ms": 0}, producer="stalled")
    db.sql("SELECT kproducer.pause('stalled')")
    db.sql("SELECT kafka_send(%s, NULL, 'waits', producer => 'stalled')", [topic])
    send(db, topic, None, "goes")
    wait_until(lambda: db.sql("SELECT producer FROM kproducer.outbox") == [("stalled",)])
    db.sql("SELECT kproducer.resume('stalled')")
    assert values(kafka, topic, 2) == ["goes", "waits"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE {} SET data = '\\x09' WHERE chunk = 0",
        "UPDATE {} SET data = substr(data, 1, length(data) / 2) WHERE chunk = 1",
        "DELETE FROM {} WHERE chunk = 1",
        "DELETE FROM {} WHERE chunk = 2",
    ],
)
def test_corrupt_chunk_is_reported_and_never_skipped(db, kafka, topic, damage):
    table = "kproducer.chunks_0_0"
    pause(db)
    send_numbers(db, topic, 1, 20, width=1000)
    db.sql(f"CREATE TABLE saved AS TABLE {table}")
    db.sql(damage.format(table))
    send(db, topic, None, 21)
    db.sql("SELECT kproducer.resume()")
    await_status(db, state="failing", detail="corrupt")
    with pytest.raises(psycopg.errors.DataCorrupted):
        db.sql("SELECT * FROM kproducer.outbox")
    pause(db)
    db.sql(f"""DELETE FROM {table} WHERE position IN (SELECT position FROM saved);
               INSERT INTO {table} TABLE saved; SELECT kproducer.resume()""")
    assert numbers(kafka, topic, 21) == list(range(1, 22))
