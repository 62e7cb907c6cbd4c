"""With errors.deadletterqueue.topic.name, a refused record goes there and its key goes on."""

import time
import uuid

import psycopg
import pytest

from harness import wait_until
from harness.outbox import await_status, numbers, send, values

SETTING = "errors.deadletterqueue.topic.name"
TOO_LARGE = "x" * 20_000
SMALL = {"max.message.bytes": 10_000}
COMPACT = {"cleanup.policy": "compact"}


def context(record):
    prefix = "__connect.errors."
    return {k.removeprefix(prefix): v.decode() for k, v in record.headers if k.startswith(prefix)}


def test_refused_record_arrives_whole_with_its_cause(db, kafka, make_topic):
    small, dead = make_topic(config=SMALL, partitions=2), make_topic()
    db.configure({SETTING: dead}, topic=small)
    query = """SELECT kafka_send(%s, 'a', %s::text, headers => '{"h": "v"}', partition => 1)"""
    large, _ = (db.value(query, [small, value]) for value in (TOO_LARGE, "goes on"))
    db.flush()
    [letter] = kafka.read(dead)
    assert (letter.key, letter.value.decode(), letter.header("h")) == (b"a", TOO_LARGE, b"v")
    assert letter.header("id").decode() == str(large)
    headers = context(letter)
    assert "MESSAGE_TOO_LARGE" in headers.pop("exception.message")
    assert headers == {
        "topic": small,
        "partition": "1",
        "connector.name": "kproducer",
        "task.id": "0",
        "stage": "KAFKA_PRODUCE",
        "exception.class.name": "org.apache.kafka.common.errors.RecordTooLargeException",
    }
    assert values(kafka, small) == ["goes on"]
    assert db.sql("SELECT * FROM kproducer.wait(%s)", [large]) == [(dead, 0, 0)]


def test_held_messages_that_the_broker_refuses_later(db, kafka, make_topic):
    late, dead = (
        f"t-{uuid.uuid4().hex[:12]}",
        make_topic(config={"message.timestamp.before.max.ms": 60_000}),
    )
    db.configure({SETTING: dead})
    db.sql(
        """SELECT kafka_send(%s, 'k', n, event_time => now() - (n %% 2) * interval '1 day')
           FROM generate_series(1, 100) AS n""",
        [late],
    )
    await_status(db, held=100, pending=0)
    make_topic(late, config={"message.timestamp.before.max.ms": 60_000})
    db.flush()
    assert numbers(kafka, late) == list(range(2, 101, 2))
    assert sorted(numbers(kafka, dead)) == list(range(1, 101, 2))


def test_record_that_is_refused_twice_stays_held(db, kafka, make_topic):
    first, second = make_topic(config=SMALL), make_topic(config=SMALL)
    db.configure({SETTING: second}, topic=first)
    db.configure({SETTING: first}, topic=second)
    large = send(db, first, "a", TOO_LARGE)
    send(db, first, "a", "goes on")
    query = "SELECT id, topic, error_code FROM kproducer.held WHERE strpos(error, topic) > 0"
    wait_until(lambda: db.sql(query) == [(large, second, "MESSAGE_TOO_LARGE")])
    db.sql("SELECT kproducer.retry(%s, value => 'small')", [large])
    db.flush()
    assert (values(kafka, first), values(kafka, second)) == (["goes on"], ["small"])


def test_exactly_once_when_the_topic_comes_late_and_the_relay_dies(pg, db, kafka, make_topic):
    compacted, dead, count = make_topic(config=COMPACT), f"t-{uuid.uuid4().hex[:12]}", 5000
    db.configure({SETTING: dead}, topic=compacted)
    db.sql(
        "SELECT count(kafka_send(%s, n::text)) FROM generate_series(1, %s::int) n",
        [compacted, count],
    )
    await_status(db, held=count, pending=0)
    codes = "SELECT DISTINCT topic, error_code FROM kproducer.held"
    wait_until(lambda: (dead, "UNKNOWN_TOPIC_OR_PARTITION") in db.sql(codes))
    make_topic(dead)
    kafka.read(dead, 1, committed=False)
    pg.kill_backend(db.relay_pid())
    db.flush()
    assert sorted(numbers(kafka, dead)) == list(range(1, count + 1))


def test_change_of_a_captured_table_stays_held(db, make_topic):
    small = make_topic(config=SMALL)
    db.configure({SETTING: make_topic()})
    db.sql("CREATE TABLE items (id int PRIMARY KEY, name text)")
    db.sql("SELECT kproducer.capture('items', %s)", [small])
    db.sql("INSERT INTO items VALUES (1, %s)", [TOO_LARGE])
    await_status(db, held=1, pending=0)
    assert db.sql("SELECT topic, error_code FROM kproducer.held") == [(small, "MESSAGE_TOO_LARGE")]


def test_name_is_checked(db):
    with pytest.raises(psycopg.Error, match="invalid topic name"):
        db.configure({SETTING: "a b"})


@pytest.mark.soak
def test_a_million(db, kafka, make_topic):
    picky, dead, count = make_topic(config=COMPACT), make_topic(), 1_000_000
    db.configure({SETTING: dead}, topic=picky)
    started = time.monotonic()
    db.sql(
        "SELECT count(kafka_send(%s, n::text)) FROM generate_series(1, %s::int) n", [picky, count]
    )
    db.flush(600)
    print("seconds:", round(time.monotonic() - started, 1))
    assert sorted(numbers(kafka, dead)) == list(range(1, count + 1))
