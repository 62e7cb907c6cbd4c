"""Things that happen on Kafka's side.  None may skip a message."""

import uuid

import pytest
from confluent_kafka import TopicPartition

from harness import Api, Proxy, wait_until
from harness.outbox import await_status, numbers, send, send_numbers, status, values


@pytest.fixture
def cursor_topic(db, kafka, cleanup):
    name = f"cursor-{uuid.uuid4().hex[:12]}"
    db.configure({"cursor.topic": name, "transactional.id": name})
    cleanup.callback(kafka.delete_topics, name)
    return name


def test_topic_deleted_and_created_again(db, kafka, topic):
    send(db, topic, "k", "old")
    db.flush()
    kafka.delete_topics(topic)
    wait_until(lambda: topic not in kafka.admin.list_topics(timeout=10).topics)
    send_numbers(db, topic, 1, 3)
    await_status(db, held=3, last_error=topic)
    kafka.create_topic(topic)
    send_numbers(db, topic, 4, 5)
    db.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5]


def test_cursor_topic_deleted(db, kafka, topic, cursor_topic):
    send_numbers(db, topic, 1, 3)
    db.flush()
    kafka.delete_topics(cursor_topic)
    send_numbers(db, topic, 4, 6)
    db.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5, 6]
    wait_until(lambda: cursor_topic in kafka.admin.list_topics(timeout=10).topics)


def test_cursor_expired(pg, db, kafka, topic, cursor_topic):
    send_numbers(db, topic, 1, 3)
    db.flush()
    group = f"{cursor_topic}-cursor"
    pg.stop()
    wait_until(lambda: not kafka.admin.delete_consumer_groups([group])[group].exception())
    pg.start()
    await_status(db, last_error="no cursor")
    send_numbers(db, topic, 4, 6)
    db.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5, 6]


def test_cursor_overwritten_by_somebody_else(pg, db, kafka, topic, cursor_topic):
    send_numbers(db, topic, 1, 3)
    db.flush()
    consumer = kafka.consumer(topic, {"group.id": f"{cursor_topic}-cursor"})
    pg.stop()
    consumer.commit(offsets=[TopicPartition(cursor_topic, 0, 10**9, "junk")], asynchronous=False)
    consumer.close()
    pg.start()
    send_numbers(db, topic, 4, 6)
    await_status(db, last_error="not readable", pending=0)
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5, 6]


def test_different_cluster_behind_the_same_address(make_db, kafka, make_kafka, topic):
    other = make_kafka(properties={"auto.create.topics.enable": "true"})
    db = make_db()
    with Proxy(kafka.bootstrap) as proxy:
        db.configure({"bootstrap.servers": proxy.bootstrap})
        send(db, topic, None, "first cluster")
        db.flush()
    with Proxy(other.bootstrap, ports=proxy.ports):
        send(db, topic, None, "second cluster")
        await_status(db, state="paused", detail="different Kafka cluster", pending=1)
        db.sql("SELECT kproducer.resume()")
        db.flush()
    assert values(other, topic) == ["second cluster"]

    db.configure({"bootstrap.servers": kafka.bootstrap})
    send(db, topic, None, "first again")
    assert values(kafka, topic, 2) == ["first cluster", "first again"]


def test_outage_beyond_every_timeout_holds_nothing(proxied_db, proxy, kafka, topic):
    timeouts = {"request": 800, "delivery": 1000, "transaction": 1500}
    proxied_db.configure({f"{name}.timeout.ms": ms for name, ms in timeouts.items()})
    await_status(proxied_db, state="idle")
    proxy.on_request(Api.PRODUCE, lambda _: proxy.black_hole(), times=1)
    send_numbers(proxied_db, topic, 1, 5)
    await_status(proxied_db, state="retrying")
    proxied_db.sql("SELECT pg_sleep(4)")
    assert (status(proxied_db).pending, status(proxied_db).held) == (5, 0)
    proxy.heal()
    proxied_db.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5]


def test_silent_leader_holds_only_its_partition(proxied_db, proxy, kafka, topic, make_topic):
    db, silent = proxied_db, make_topic()
    db.configure({"request.timeout.ms": 1000, "delivery.timeout.ms": 2000})
    await_status(db, state="idle")
    hook = proxy.on_request(Api.PRODUCE, lambda f: silent.encode() in f.data and f.drop())
    send(db, silent, "k", "first")
    wait_until(lambda: hook.calls)
    query = """SELECT backend_xmin IS NULL AND NOT EXISTS (SELECT FROM pg_locks WHERE pid = a.pid)
               FROM pg_stat_activity a WHERE pid = %s"""
    wait_until(lambda: db.value(query, [db.relay_pid()]), timeout=1)
    send(db, topic, None, "flows")
    send(db, silent, "k", "second")
    assert values(kafka, topic, 1) == ["flows"]
    await_status(db, held=2)
    proxy.heal()
    db.flush()
    assert values(kafka, silent) == ["first", "second"]
