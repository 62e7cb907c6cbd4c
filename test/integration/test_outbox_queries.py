"""Staged messages, joins, purge, and the narrower forms of flush and replay."""

import random
import time

import psycopg
import pytest

from harness import wait_until
from harness.outbox import await_status, numbers, pause, send, send_numbers, status, values

ALL = "SELECT kproducer.readable(value), state FROM kproducer.outbox"


def test_only_the_sender_sees_staged_messages(db, topic):
    pause(db)
    send(db, topic, "k", "old")
    own = db.connect()
    own.execute("BEGIN")
    sent = send(own, topic, "k", "new")
    own.execute("SAVEPOINT s")
    undone = send(own, topic, "k", "undone")
    own.execute("ROLLBACK TO s")
    assert own.execute(ALL).fetchall() == [("old", "pending"), ("new", "staged")]
    assert own.execute(f"{ALL} WHERE state = 'staged'").fetchall() == [("new", "staged")]
    assert own.execute(f"{ALL} WHERE state = 'pending'").fetchall() == [("old", "pending")]
    by_id = own.execute(f"{ALL} WHERE id IN (%s, %s)", [sent, undone])
    assert by_id.fetchall() == [("new", "staged")]
    assert db.sql(ALL) == [("old", "pending")]

    # A scan does not see what its own statement sends.
    own.execute("SELECT kafka_send(topic, 'again') FROM kproducer.outbox")
    own.execute("COMMIT")
    assert [value for value, _ in db.sql(ALL)] == ["old", "new", "again", "again"]


def test_staged_messages_read_as_they_will_be_stored(db, topic):
    """With savepoints, purges, and enough bytes to need the temporary file."""
    pause(db)
    chance, own = random.Random(7), db.connect()
    own.execute("BEGIN")
    expected, savepoints = [], []
    for _ in range(150):
        step = chance.choices(["send", "save", "undo", "release", "purge"], [20, 5, 2, 2, 1])[0]
        if step == "send":
            size = chance.choice([0, 10, 3000, 8100, 20_000, 500_000])
            batch = [chance.randbytes(size) for _ in range(chance.randint(1, 4))]
            query = "SELECT kafka_send(%s, v), md5(v) FROM unnest(%b::bytea[]) AS v"
            expected += own.execute(query, [topic, batch]).fetchall()
        elif step == "save":
            own.execute("SAVEPOINT s")
            savepoints.append(list(expected))
        elif step == "purge":
            assert own.execute("SELECT kproducer.purge(true)").fetchone() == (len(expected),)
            expected = []
        elif savepoints:
            before = savepoints.pop()
            own.execute("ROLLBACK TO s; RELEASE s" if step == "undo" else "RELEASE s")
            expected = before if step == "undo" else expected
        query = "SELECT id, md5(value) FROM kproducer.outbox"
        assert own.execute(query).fetchall() == expected
    big = "SELECT kafka_send(%s, v), md5(v) FROM generate_series(1, 600) n, repeat(n || '', 3000) v"
    expected += own.execute(big, [topic]).fetchall()
    for _ in ("staged", "stored"):
        found = own.execute(f"{query} WHERE id = ANY(%s)", [[id for id, _ in expected]])
        assert found.fetchall() == own.execute(query).fetchall() == expected
        own.execute("COMMIT")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT o.id FROM kproducer.outbox o WHERE id IN (SELECT id FROM few)",
        "SELECT o.id FROM few JOIN kproducer.outbox o USING (id) WHERE state = 'pending'",
        "SELECT o.id FROM few LEFT JOIN kproducer.outbox o ON o.id = few.id",
        "SELECT id FROM few WHERE EXISTS (SELECT FROM kproducer.outbox o WHERE o.id = few.id)",
        "SELECT o.id FROM (SELECT array_agg(id) ids FROM few) f, kproducer.outbox o"
        " WHERE o.id = ANY (f.ids)",
    ],
)
def test_join_on_id_is_a_look_up(db, topic, query):
    pause(db)
    db.sql(f"""
        CREATE TABLE sent AS SELECT n, kafka_send('{topic}', md5(n::text) || md5(-n || '')) AS id
        FROM generate_series(1, 100000) AS n""")
    db.sql("CREATE TABLE few AS SELECT id FROM sent WHERE n % 20000 = 7; ANALYZE few, sent")
    assert sorted(db.sql(query)) == sorted(db.sql("TABLE few"))
    plan = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]
    assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 300
    assert "Hash" in str(db.sql("EXPLAIN SELECT * FROM sent JOIN kproducer.outbox USING (id)"))


def test_purge_forgets_only_what_is_delivered(db, kafka, make_topic):
    topic = make_topic(config={"cleanup.policy": "compact"})
    send(db, topic, "k", "delivered")
    send(db, topic, None, "held")
    await_status(db, pending=0, held=1)
    pause(db)
    pending = send(db, topic, "k", "pending")

    db.sql("BEGIN; SELECT kproducer.purge(); ROLLBACK")
    assert len(db.sql(ALL)) == 3
    assert db.value("SELECT kproducer.purge()") == 0
    assert sorted(db.sql(ALL)) == [("held", "held"), ("pending", "pending")]
    stored = "SELECT count(*) FROM kproducer.chunks_0_0 WHERE position('delivered' IN data) > 0"
    assert db.value(stored) == 0
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="reclaimed"):
        db.sql("SELECT kproducer.replay(%s, '-infinity')", [topic])

    later = send(db, topic, "k", "later")
    db.sql("SELECT kproducer.resume()")
    for sent in (pending, later):
        db.sql("SELECT kproducer.wait(%s)", [sent])
    assert values(kafka, topic) == ["delivered", "pending", "later"]
    db.configure({"retention.ms": 0})
    wait_until(lambda: db.value("SELECT pg_relation_size('kproducer.chunks_0_0')") == 0)


def test_purge_of_everything_is_logged(db, kafka, make_topic, topic):
    compacted = make_topic(config={"cleanup.policy": "compact"})
    send(db, compacted, None, "held")
    send(db, topic, None, 0)
    await_status(db, pending=0, held=1)
    pause(db)
    send_numbers(db, topic, 1, 5)
    db.sql("SELECT kproducer.replay(%s, '-infinity')", [topic])
    with pytest.raises(psycopg.errors.ObjectInUse, match="replay"):
        db.sql("SELECT kproducer.purge()")

    db.sql("SET ROLE kproducer_admin")
    assert db.value("SELECT kproducer.purge(undelivered => true)") == 6
    for name, count in ((topic, 5), (compacted, 1)):
        line = f'role "kproducer_admin" purged undelivered messages of topic "{name}": {count}'
        assert line in db.cluster.log()
    row = status(db)
    assert (db.sql(ALL), row.pending, row.held, row.pending_bytes) == ([], 0, 0, 0)
    db.sql("SELECT kproducer.resume()")
    send(db, topic, None, 6)
    db.flush()
    assert numbers(kafka, topic) == [0, 6]


def test_purges_while_the_relay_works(db, kafka, topic):
    for first in range(0, 200_000, 10_000):
        send_numbers(db, topic, first, first + 9999, width=100)
        db.sql("SELECT kproducer.purge(undelivered => %s)", [first % 30_000 == 0])
    db.flush()
    arrived = numbers(kafka, topic)
    assert arrived == sorted(set(arrived)) and arrived[-10_000:] == list(range(190_000, 200_000))
    assert status(db).last_error is None


def test_flush_by_topic(db, make_topic, topic):
    def flushed(name, timeout="0.2 s"):
        return db.value("SELECT kproducer.flush(%s, topic => %s)", [timeout, name])

    compacted = make_topic(config={"cleanup.policy": "compact"})
    send(db, compacted, None, "held")
    send(db, topic, None, "goes")
    assert flushed(topic, "60 s") and not flushed(compacted)
    assert db.value("SELECT state FROM kproducer.outbox WHERE topic = %s", [topic]) == "delivered"
    pause(db)
    send(db, compacted, "k", "pending")
    assert flushed(topic)
    send(db, topic, None, "pending")
    assert not flushed(topic)

    with pytest.raises(psycopg.Error, match="invalid topic name"):
        flushed("no spaces")
    for producer in ("'audit'", "'audit'::text", "'audit'::varchar"):
        with pytest.raises(psycopg.Error, match='producer "audit" is not configured'):
            db.sql(f"SELECT kproducer.flush('1 s', {producer})")
    assert not db.value("SELECT kproducer.flush('0 s', topic => %s::varchar)", [topic])


def test_replay_by_key_and_up_to_a_time(db, kafka, topic):
    send_numbers(db, topic, 1, 4, keys=2)
    middle = db.value("SELECT clock_timestamp()")
    send_numbers(db, topic, 5, 8, keys=2)
    db.flush()
    connection, warnings = db.connect(), []
    connection.add_notice_handler(lambda notice: warnings.append(notice.message_primary))

    def replayed(arguments):
        before = len(numbers(kafka, topic))
        query = f"SELECT kproducer.replay('{topic}', '-infinity', {arguments})"
        (count,) = connection.execute(query).fetchone()
        db.flush()
        again = numbers(kafka, topic)[before:]
        assert count == len(again)
        return again

    assert replayed("key => '1'") == [1, 3, 5, 7]
    assert replayed("key => ''") == []
    assert replayed("'default'") == replayed("until => 'infinity'") == list(range(1, 9))
    assert warnings == []
    assert replayed(f"until => '{middle}'") == [1, 2, 3, 4]
    assert replayed(f"until => '{middle}', key => '0'") == [2, 4]
    assert ["may not be its newest" in warning for warning in warnings] == [True, True]
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="until"):
        db.sql("SELECT kproducer.replay(%s, now(), until => %s)", [topic, middle])
    with pytest.raises(psycopg.errors.NullValueNotAllowed, match="key"):
        db.sql("SELECT kproducer.replay(%s, now(), key => NULL)", [topic])


@pytest.mark.soak
def test_a_million_messages_take_linear_time(db, topic):
    def measure(count):
        seconds = {}

        def timed(name, query):
            start = time.perf_counter()
            db.sql(query)
            seconds[name] = time.perf_counter() - start

        pause(db)
        since = db.value("SELECT now()")
        db.sql(f"""BEGIN; DROP TABLE IF EXISTS sent, few;
            CREATE TABLE sent AS
                SELECT n, kafka_send('{topic}', n % 1000, repeat(md5(n || ''), 6)) AS id
                FROM generate_series(1, {count}) AS n;
            CREATE TABLE few AS SELECT id FROM sent WHERE n % {count // 1000} = 0;
            ANALYZE sent, few""")
        timed("scan staged", "SELECT count(value) FROM kproducer.outbox")
        timed("1,000 staged by id", "SELECT count(value) FROM kproducer.outbox JOIN few USING (id)")
        db.sql("COMMIT")
        timed("flush by topic", "SELECT kproducer.flush('0 s', topic => 'other')")
        timed("purge undelivered", "BEGIN; SELECT kproducer.purge(true); ROLLBACK")
        db.sql("SELECT kproducer.resume()")
        db.flush(300)
        timed("1,000 by id", "SELECT count(value) FROM kproducer.outbox JOIN few USING (id)")
        timed("join all", "SELECT count(value) FROM kproducer.outbox JOIN sent USING (id)")
        replay = f"SELECT kproducer.replay('{topic}', '{since}'"
        timed("replay by key", f"{replay}, key => '7')")
        timed("replay until", f"{replay}, until => now())")
        db.flush(300)
        timed("purge", "SELECT kproducer.purge()")
        return seconds

    small, large = measure(100_000), measure(1_000_000)
    for name in large:
        print(f"{name}: {small[name]:.3f} s, {large[name]:.3f} s")
        assert large[name] < 40 * small[name] + 0.5
