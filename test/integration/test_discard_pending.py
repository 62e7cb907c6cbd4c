"""Discarding pending messages while their producer is paused."""

import random
import re
import time

import psycopg
import pytest

from harness import Api, wait_until
from harness.outbox import await_status, numbers, pause, send, send_numbers, status

pytestmark = pytest.mark.exactly_once

BY_ID = "SELECT sum(kproducer.discard(id)) FROM kproducer.outbox WHERE {}"
NUMBER = "kproducer.readable(value)::int"
BY_TOPIC = "SELECT kproducer.discard_topic(%s, pending => true)"


def logged(pg, topic):
    line = rf'role "postgres" discarded undelivered messages of topic "{topic}": (\d+)'
    return [int(count) for count in re.findall(line, pg.log())]


def resume(db):
    db.sql("SELECT kproducer.resume()")
    db.flush()


def test_the_rest_goes_once_with_its_offsets(pg, db, kafka, topic):
    pause(db)
    since = db.value("SELECT now()")
    for first in range(0, 3000, 500):
        send_numbers(db, topic, first, first + 499, width=100)
    gone = {*random.Random(1).sample(range(3000), 300), *range(1000, 1520), 0, 2999}
    kept = sorted(set(range(3000)) - gone)
    assert db.value(BY_ID.format(f"{NUMBER} = ANY (%s)"), [list(gone)]) == len(gone)
    assert (status(db).pending, logged(pg, topic)) == (len(kept), [len(gone)])

    pg.crash()
    resume(db)
    records = kafka.read(topic)
    assert [int(record.value) for record in records] == kept
    assert db.sql(f"SELECT {NUMBER}, kafka_offset FROM kproducer.outbox") == [
        (int(record.value), record.offset) for record in records
    ]
    assert (status(db).pending, status(db).pending_bytes) == (0, 0)
    assert db.value("SELECT kproducer.replay(%s, %s)", [topic, since]) == len(kept)
    db.flush()
    assert numbers(kafka, topic) == kept * 2


def test_topic_takes_held_and_pending_and_no_other(pg, db, kafka, topic):
    typo = f"{topic}-typo"
    send_numbers(db, typo, 1, 2)
    await_status(db, held=2)
    pause(db)
    db.sql(
        """SELECT kafka_send(CASE WHEN n %% 3 = 0 THEN %s ELSE %s END, n)
           FROM generate_series(1, 9) AS n""",
        [topic, typo],
    )
    send_numbers(db, typo, 1, 3)
    db.sql("SELECT kafka_send_at(now() + '1 h', %s, 0)", [typo])
    assert db.value(BY_TOPIC, [typo]) == 11
    assert (db.value(BY_TOPIC, [typo]), logged(pg, typo)) == (0, [11])
    resume(db)
    assert (numbers(kafka, topic), status(db).held) == ([3, 6, 9], 0)
    assert db.sql("SELECT state FROM kproducer.outbox WHERE topic = %s", [typo]) == [("scheduled",)]


def test_needs_a_committed_pause_and_can_be_rolled_back(pg, db, kafka, topic):
    db.configure({"linger.ms": 60000})
    send(db, topic, None, 1)
    db.flush()
    message = send(db, topic, None, 2)
    assert db.value("SELECT kproducer.discard(%s)", [message]) == 0
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not paused"):
        db.sql(BY_TOPIC, [topic])
    with pytest.raises(psycopg.errors.ActiveSqlTransaction):
        db.sql("SELECT kproducer.pause(), kproducer.discard_topic(%s, pending => true)", [topic])
    with pytest.raises(psycopg.errors.NullValueNotAllowed, match="pending"):
        db.sql("SELECT kproducer.discard_topic(%s, pending => NULL)", [topic])

    pause(db)
    spared, other = send(db, topic, None, 3), send(db, topic, None, -1)
    assert db.value("SELECT kproducer.discard_topic(%s, 'default')", [topic]) == 0
    assert db.value("SELECT kproducer.discard_topic(%s, pending => false)", [topic]) == 0
    db.sql(f"""BEGIN; SAVEPOINT a; SELECT kproducer.discard('{other}'); RELEASE a;
        SAVEPOINT b; SELECT kproducer.discard('{spared}'); ROLLBACK TO b""")
    with db.connect() as connection, pytest.raises(psycopg.errors.LockNotAvailable):
        connection.execute("SET lock_timeout = '50 ms'; SELECT kproducer.resume(force => true)")
    db.sql("COMMIT")
    resume(db)
    assert (numbers(kafka, topic), logged(pg, topic)) == ([1, 2, 3], [1])


@pytest.mark.parametrize("lost", ["request", "response"])
@pytest.mark.parametrize("crashes", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_round_in_doubt_is_settled_first(pg, proxied_db, proxy, kafka, topic, lost, crashes):
    db = proxied_db
    await_status(db, state="idle")
    hook = getattr(proxy, f"on_{lost}")(Api.END_TXN, lambda frame: frame.drop(), times=1)
    send_numbers(db, topic, 1, 3)
    wait_until(lambda: hook.calls)
    db.sql("SELECT kproducer.pause()")
    send_numbers(db, topic, 4, 5)
    if crashes:
        pg.crash()
    assert db.value(BY_TOPIC, [topic]) == (5 if lost == "request" else 2)
    send(db, topic, None, 6)
    resume(db)
    assert numbers(kafka, topic) == ([6] if lost == "request" else [1, 2, 3, 6])


@pytest.mark.soak
def test_without_kafka_only_what_is_in_doubt_is_refused(proxied_db, proxy, kafka, topic):
    db = proxied_db
    await_status(db, state="idle")
    hook = proxy.on_response(Api.END_TXN, lambda frame: frame.drop())
    in_doubt = send(db, topic, None, 1)
    wait_until(lambda: hook.calls)
    proxy.refuse()
    later = send(db, topic, None, 2)
    pause(db)
    assert db.value("SELECT kproducer.discard(%s)", [later]) == 1
    with pytest.raises(psycopg.errors.ObjectInUse, match="may already have"):
        db.sql("SELECT kproducer.discard(%s)", [in_doubt])
    proxy.heal()
    assert db.value("SELECT kproducer.discard(%s)", [in_doubt]) == 0
    resume(db)
    assert numbers(kafka, topic) == [1]


def test_copy_can_drop_its_backlog_before_it_resumes(pg, db, make_db, kafka, topic):
    pause(db)
    send_numbers(db, topic, 1, 3)
    assert db.value(BY_ID.format(f"{NUMBER} = 1")) == 1
    copy = make_db(extension=False)
    pg.run("psql", "-Xv", "ON_ERROR_STOP=1", "-d", copy.name, input=pg.run("pg_dump", db.name))
    assert copy.value(BY_TOPIC, [topic]) == 2
    send(copy, topic, None, 4)
    copy.sql("SELECT kproducer.resume(force => true)")
    copy.flush()
    assert numbers(kafka, topic) == [4]


def test_ranges_go_with_their_chunks(db, kafka, topic):
    ranges = "SELECT count(*) FROM kproducer.discarded_ranges"
    for reclaim in ("purge()", "configure('retention.ms=0')"):
        pause(db)
        send_numbers(db, topic, 1, 2)
        assert (db.value(BY_ID.format(f"{NUMBER} = 1")), db.value(ranges)) == (1, 1)
        resume(db)
        db.sql(f"SELECT kproducer.{reclaim}")
        wait_until(lambda: db.value(ranges) == 0)
        assert db.sql("SELECT FROM kproducer.outbox") == []
    assert numbers(kafka, topic) == [2, 2]


def test_capture_shows_that_its_messages_were_discarded(db, topic):
    state = "SELECT state, detail FROM kproducer.captures"
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    db.sql("SELECT kproducer.capture('t', topic => %s)", [topic])
    pause(db)
    db.sql("INSERT INTO t VALUES (1), (2)")
    send(db, "other", None, 1)
    assert (db.value(BY_TOPIC, ["other"]), db.value(state)) == (1, "active")
    assert db.value(BY_ID.format("true")) == 2
    [(shown, detail)] = db.sql(state)
    assert shown == "needs attention" and "were discarded" in detail
    db.sql("SELECT kproducer.alter_capture('t', accept_stale_keys => true)")
    assert db.value(state) == "needs backfill"
    db.sql("CALL kproducer.backfill('t')")
    assert db.value(state) == "active"


def test_replay_until_is_refused_for_a_captured_topic(db, kafka, topic):
    db.sql("CREATE TABLE t (id int PRIMARY KEY)")
    db.sql("SELECT kproducer.capture('t', topic => %s)", [topic])
    db.sql("INSERT INTO t VALUES (1)")
    db.flush()
    replay = "SELECT kproducer.replay(%s, '-infinity', until => %s)"
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="a table is captured"):
        db.sql(replay, [topic, "now"])
    assert db.value(replay, [topic, "infinity"]) == 1


@pytest.mark.soak
def test_a_million_take_linear_time(pg, db, make_topic):
    def measure(count):
        seconds, topics = {}, [make_topic(), make_topic()]

        def timed(name, query, parameters=None):
            start = time.perf_counter()
            result = db.value(query, parameters)
            seconds[name] = round(time.perf_counter() - start, 2)
            return result

        pause(db)
        db.sql(
            """SELECT count(kafka_send((%s::text[])[1 + n %% 2], n))
               FROM generate_series(1, %s::int) AS n""",
            [topics, count],
        )
        assert timed("topic", BY_TOPIC, [topics[0]]) == count // 2
        assert timed("ids", BY_ID.format(f"state = 'pending' AND {NUMBER} % 4 = 1")) == count // 4
        assert timed("status", "SELECT pending FROM kproducer.status") == count // 4
        db.sql("SELECT kproducer.resume()")
        assert timed("drain", "SELECT kproducer.flush('5 min')")
        db.sql(
            """SELECT count(kafka_send_at(now() + '1 h', 't', n))
               FROM generate_series(1, %s::int) AS n""",
            [count],
        )
        assert timed("scheduled ids", BY_ID.format("state = 'scheduled'")) == count
        assert logged(pg, topics[1]) == [count // 4]
        db.sql("SELECT kproducer.purge()")
        return seconds

    small, large = measure(100_000), measure(1_000_000)
    print(small, large)
    assert all(large[name] < 30 * max(small[name], 0.1) for name in small)


def test_hint_names_the_producer_that_is_not_paused(db, kafka, topic):
    db.configure({"bootstrap.servers": kafka.bootstrap}, producer="audit")
    pause(db)
    send(db, topic, "k", "bad")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as refusal:
        db.sql(BY_TOPIC, [topic])
    assert "kproducer.pause('audit')" in refusal.value.diag.message_hint
    one = "SELECT kproducer.discard_topic(%s, pending => true, producer => 'default')"
    assert db.value(one, [topic]) == 1
