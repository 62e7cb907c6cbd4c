"""A message is published if and only if its transaction commits, and in commit order."""

import random
import threading
import uuid

import psycopg
import pytest

from harness import Api, wait_until
from harness.outbox import (
    await_status,
    numbers,
    outbox_bytes,
    pause,
    send,
    send_numbers,
    status,
    values,
)

pytestmark = pytest.mark.exactly_once


def test_committed_message_arrives_with_its_id(db, kafka, topic):
    with db.connect(autocommit=False) as connection:
        send(connection, topic, "42", "rolled back")
        connection.rollback()
        sent = send(connection, topic, "42", "committed")
    [record] = kafka.read(topic, 1)
    assert (record.key, record.value) == (b"42", b"committed")
    assert uuid.UUID(record.header("id").decode()) == sent
    assert sent.version == 7
    assert record.timestamp == sent.int >> 80


def test_savepoints_of_any_depth_and_size(db, kafka, make_topic):
    """Sizes around a chunk and past the memory limit, so that cuts land in spilled pages too."""
    topics, chance = [make_topic(), make_topic()], random.Random(1)
    kept, savepoints = [], []
    with db.connect(autocommit=False) as connection:
        for step in range(1200):
            action = chance.random()
            if action < 0.12:
                connection.execute(f"SAVEPOINT s{len(savepoints)}")
                savepoints.append(len(kept))
            elif action < 0.17 and savepoints:
                del savepoints[chance.randrange(len(savepoints)) + 1 :]
                connection.execute(f"ROLLBACK TO s{len(savepoints) - 1}")
                del kept[savepoints[-1] :]
            elif action < 0.25 and savepoints:
                savepoints.pop()
                connection.execute(f"RELEASE s{len(savepoints)}")
            else:
                size = chance.choice([0, 30, 30, 300, chance.randint(7900, 8100), 300_000])
                topic, value = chance.choice(topics), f"{step}:" + "x" * size
                kept.append((topic, value, send(connection, topic, None, value)))
    db.flush()
    for topic in topics:
        assert values(kafka, topic) == [value for t, value, _ in kept if t == topic]
    found = db.sql("SELECT id FROM kproducer.outbox WHERE id = ANY(%s)", [[k[2] for k in kept]])
    assert len(found) == len(kept)


def test_chunks_are_compressed_only_while_that_halves_them(db, kafka, topic):
    chance = random.Random(1)
    noise = [chance.randbytes(chance.choice([50, 200, 20_000])) for _ in range(300)]
    repetitive = [b'{"state": "new", "number": %d}' % n * 6 for n in range(20_000)]
    stored = [0]
    for batch in (noise, repetitive, noise):
        db.sql("SELECT count(kafka_send(%s, v)) FROM unnest(%b::bytea[]) AS v", [topic, batch])
        stored.append(outbox_bytes(db))
    assert stored[2] - stored[1] < sum(map(len, repetitive)) / 2
    assert stored[3] - stored[2] < sum(map(len, noise)) * 1.05
    db.flush()
    records = kafka.read(topic)
    assert [record.value for record in records] == noise + repetitive + noise
    for record in records[::37]:
        found = db.sql(
            "SELECT value FROM kproducer.outbox WHERE id = %s", [record.header("id").decode()]
        )
        assert found == [(record.value,)]


def test_exception_blocks_and_deferred_triggers(db, kafka, topic):
    db.sql(f"""
        CREATE TABLE t (n int);
        CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM kafka_send('{topic}', 100); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION late();
        DO $$ BEGIN
            INSERT INTO t VALUES (1);
            FOR n IN 1..6 LOOP
                BEGIN
                    PERFORM kafka_send('{topic}', n);
                    PERFORM 1 / (n % 2);
                EXCEPTION WHEN division_by_zero THEN END;
            END LOOP;
        END $$""")
    assert numbers(kafka, topic, 4) == [1, 3, 5, 100]


def test_serialization_failure_publishes_nothing_and_leaves_no_gap(db, kafka, topic):
    db.sql("CREATE TABLE t (n int)")
    first, second = db.connect(), db.connect()
    for n in range(1100):  # more than a cursor has room for
        for connection, value in ((first, n), (second, -1)):
            connection.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t")
            send(connection, topic, None, value)
        for connection in (first, second):
            connection.execute("INSERT INTO t VALUES (1)")
        first.execute("COMMIT")
        with pytest.raises(psycopg.errors.SerializationFailure):
            second.execute("COMMIT")
    db.flush()
    assert numbers(kafka, topic) == list(range(1100))


def test_open_and_prepared_transactions_delay_only_themselves(pg, db, make_db, kafka, topic):
    elsewhere, still_open, preparing = make_db().connect(), db.connect(), db.connect()
    elsewhere.execute("BEGIN; CREATE TABLE t ()")
    still_open.execute("BEGIN")
    send(still_open, topic, None, "open")
    for name in ("kept", "dropped"):
        preparing.execute("BEGIN")
        send(preparing, topic, None, name)
        preparing.execute(f"PREPARE TRANSACTION '{name}'")
    send(db, topic, None, "first")
    assert values(kafka, topic, 1) == ["first"]

    still_open.execute("COMMIT")
    db.flush()
    pg.restart()
    send(db, topic, None, "after restart")
    db.flush()
    db.sql("ROLLBACK PREPARED 'dropped'")
    db.sql("COMMIT PREPARED 'kept'")
    assert values(kafka, topic, 4) == ["first", "open", "after restart", "kept"]


def test_order_is_that_of_commits_not_of_calls(db, kafka, topic):
    db.sql("CREATE TABLE r AS SELECT 0 AS n")
    pause(db)
    a, b = db.connect(autocommit=False), db.connect(autocommit=False)
    a.execute("SELECT pg_current_xact_id()")
    send(a, topic, "r", "A")
    b.execute("UPDATE r SET n = 1")
    send(b, topic, "r", "B")
    b.commit()
    a.execute("UPDATE r SET n = 2")
    a.commit()
    db.sql("SELECT kproducer.resume()")
    assert values(kafka, topic, 2) == ["B", "A"]


def test_one_transaction_is_one_kafka_transaction(proxied_db, proxy, kafka, topic):
    """It is larger than a round may grow and than the buffer."""
    await_status(proxied_db, state="idle")
    send_numbers(proxied_db, topic, 1, 800, width=100_000)
    proxied_db.flush()
    assert proxy.requests[Api.END_TXN] == 1
    assert numbers(kafka, topic) == list(range(1, 801))


def test_senders_wait_for_no_lock_of_ours(db, kafka, topic):
    db.configure({"retention.ms": 0})
    connections = [db.connect() for _ in range(64)]
    for connection in connections:
        connection.execute("SET log_lock_waits = on; SET deadlock_timeout = 1")

    def write(connection):
        for n in range(60):
            send(connection, topic, None, n)

    threads = [threading.Thread(target=write, args=(c,)) for c in connections]
    logged = len(db.cluster.log())
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(kafka.read(topic, 64 * 60)) == 64 * 60
    waits = [line for line in db.cluster.log()[logged:].splitlines() if "still waiting" in line]
    assert [line for line in waits if "on extension of relation" not in line] == []


def test_sending_leaves_lastval_alone(db, topic):
    db.sql("CREATE SEQUENCE s START 7; SELECT nextval('s')")
    send(db, topic, None, "x")
    assert db.value("SELECT lastval()") == 7


def test_idle_relay_writes_no_wal_and_holds_nothing(make_pg, kafka, topic):
    db = make_pg({"autovacuum": "off", "wal_level": "minimal", "max_wal_senders": 0}).admin
    db.sql("CREATE EXTENSION kproducer")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    send(db, topic, None, "x")
    db.flush()
    pid = await_status(db, state="idle").pid
    db.sql("VACUUM")  # or our own queries would prune the catalogs
    db.sql("SELECT pg_sleep(1)")
    before = db.value("SELECT pg_current_wal_insert_lsn()")
    db.sql("SELECT pg_sleep(2.5)")
    assert db.value("SELECT pg_current_wal_insert_lsn()") == before
    query = """SELECT backend_xmin IS NULL AND NOT EXISTS (SELECT FROM pg_locks WHERE pid = a.pid)
               FROM pg_stat_activity a WHERE pid = %s AND query = 'idle'"""
    wait_until(lambda: db.value(query, [pid]))


def test_pause_is_stored_and_applies_to_the_next_message(pg, db, kafka, topic):
    await_status(db, state="idle")
    db.sql("SELECT kproducer.pause()")
    send(db, topic, None, "x")
    await_status(db, state="paused", pending=1)
    pg.restart()
    db.relay_pid()
    assert not db.value("SELECT kproducer.flush('300 ms')")
    assert kafka.read(topic) == []
    db.sql("SELECT kproducer.resume()")
    assert values(kafka, topic, 1) == ["x"]


def test_several_producers_and_databases(db, make_db, kafka, make_topic, proxy):
    other, topics = make_db(), [make_topic() for _ in range(3)]
    other.configure({"bootstrap.servers": kafka.bootstrap})
    db.configure({"bootstrap.servers": proxy.bootstrap}, producer="far")
    proxy.refuse()
    with db.connect(autocommit=False) as connection:
        send(connection, topics[0], None, "near")
        connection.execute("SELECT kafka_send(%s, NULL, 'far', producer => 'far')", [topics[1]])
    send(other, topics[2], None, "other")
    assert values(kafka, topics[0], 1) + values(kafka, topics[2], 1) == ["near", "other"]
    assert db.value("SELECT kproducer.flush(producer => 'default')")
    assert not db.value("SELECT kproducer.flush('100 ms')")
    assert status(db, "far").pending == 1
    proxy.heal()
    assert values(kafka, topics[1], 1) == ["far"]


def test_library_that_is_not_preloaded(make_pg):
    db = make_pg({"shared_preload_libraries": ""}).admin
    db.sql("CREATE EXTENSION kproducer")
    for query in (
        "SELECT kproducer.configure('bootstrap.servers=localhost:1')",
        "SELECT kafka_send('t', 'x')",
        "SELECT * FROM kproducer.status",
    ):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="shared_preload"):
            db.sql(query)


def test_many_new_topics_are_looked_up_together(proxied_db, proxy, kafka, make_topic):
    topics = [make_topic() for _ in range(20)]
    await_status(proxied_db, state="idle")
    before = proxy.requests[Api.METADATA]
    proxied_db.sql("SELECT count(kafka_send(t, t)) FROM unnest(%s::text[]) AS t", [topics])
    proxied_db.flush()
    assert proxy.requests[Api.METADATA] - before <= 3
    assert [values(kafka, topic) for topic in topics] == [[topic] for topic in topics]
