"""Kills, lost responses and changes of settings, checked against a ledger."""

import random
import signal
import time

import pytest

from harness import Api, wait_until
from harness.ledger import Writers
from harness.outbox import await_status, numbers, pause, send, send_numbers, values

pytestmark = pytest.mark.exactly_once

# PublisherStep, from planning a round to storing its receipt.
STEPS = {"planned": 5, "reading": 6, "acks": 7, "sealed": 8, "committing": 9, "committed": 10}


def let_commits_pass(writers, count):
    goal = writers.commits + count
    wait_until(lambda: writers.commits >= goal, interval=0.002)


def test_relay_killed_at_random(pg, db, kafka, make_topic):
    chance = random.Random(3)
    with Writers(db, make_topic(partitions=3)) as writers:
        for _ in range(16):
            pid = await_status(db, state="publishing").pid
            let_commits_pass(writers, chance.randint(1, 60))
            if chance.random() < 0.4:
                pg.kill_backend(pid)
            else:
                pg.signal_backend(pid, signal.SIGTERM)
                wait_until(lambda old=pid: db.relay_pid() != old)
    writers.check(kafka)


@pytest.mark.parametrize(
    ("work", "step"),
    [("send", step) for step in STEPS if step not in ("acks", "sealed")]
    + [("hold", step) for step in STEPS]
    + [("release", step) for step in STEPS if step not in ("planned", "reading")],
)
def test_crash_at_each_step(pg, db, kafka, make_topic, work, step):
    topic = make_topic(config={"max.message.bytes": 10_000})
    send(db, topic, "k", 0)
    db.flush()
    pause(db)
    send_numbers(db, topic, 1, 1, width=20_000 if work != "send" else 0)
    send_numbers(db, topic, 2, 5)
    if work == "release":
        db.sql("SELECT kproducer.resume()")
        await_status(db, held=5)
        pause(db)
        kafka.alter_topic(topic, {})
        db.sql("SELECT kproducer.retry_topic(%s)", [topic])

    pg.expect_crash()
    pg.set({"kproducer.crash_step": STEPS[step]})
    wait_until(lambda: db.value("SHOW kproducer.crash_step") == str(STEPS[step]))
    crashes = pg.log().count("terminated by signal 9")
    try:
        db.sql("SELECT kproducer.resume()")
        wait_until(lambda: pg.log().count("terminated by signal 9") > crashes, what="the crash")
    finally:
        pg.set({"kproducer.crash_step": -1})
        pg.restart("immediate")

    if work == "hold":
        await_status(db, held=5, pending=0)
        kafka.alter_topic(topic, {})
        db.sql("SELECT kproducer.retry_topic(%s)", [topic])
    send_numbers(db, topic, 6, 6)
    wait_until(lambda: flushed_after_retry(db, topic))
    assert numbers(kafka, topic) == list(range(7))
    assert db.sql("SELECT state, count(*) FROM kproducer.outbox GROUP BY 1") == [("delivered", 7)]


def flushed_after_retry(db, topic):
    """The broker takes a moment to apply a topic's new limit."""
    db.sql("SELECT kproducer.retry_topic(%s)", [topic])
    return db.value("SELECT kproducer.flush('500 ms')")


@pytest.mark.parametrize("api", [Api.PRODUCE, Api.TXN_OFFSET_COMMIT, Api.END_TXN])
def test_lost_response_keeps_one_copy_and_its_offset(proxied_db, proxy, kafka, topic, api):
    await_status(proxied_db, state="idle")
    hook = proxy.on_response(api, lambda frame: frame.disconnect(), times=1)
    sent = send(proxied_db, topic, None, "once")
    [(_, partition, offset)] = proxied_db.sql("SELECT * FROM kproducer.wait(%s)", [sent])
    assert hook.calls == 1
    assert [(r.partition, r.offset, r.value) for r in kafka.read(topic)] == [
        (partition, offset, b"once")
    ]


def test_at_least_once_ends_with_the_newest_of_each_key(pg, db, kafka, make_topic):
    db.configure({"delivery.guarantee": "at_least_once"})
    with Writers(db, make_topic(partitions=3)) as writers:
        for _ in range(5):
            pid = await_status(db, state="publishing").pid
            let_commits_pass(writers, 40)
            pg.kill_backend(pid)
    published, expected = writers.published(kafka), writers.expected()
    for key, tokens in expected.items():
        assert set(published[key]) == set(tokens)
        assert published[key][-1] == tokens[-1]


def test_settings_change_under_load(db, kafka, make_topic):
    changes = [
        {"delivery.guarantee": "at_least_once"},
        {"delivery.guarantee": "none", "acks": 1},
        {"delivery.guarantee": "exactly_once", "acks": None},
        {"compression.type": "lz4", "batch.size": 500},
        {"delivery.guarantee": "none", "client.id": "other"},
        {"delivery.guarantee": "at_least_once", "linger.ms": 3},
        {"delivery.guarantee": "exactly_once", "buffer.memory": 4_000_000},
    ]
    with Writers(db, make_topic(partitions=3)) as writers:
        for change in changes * 2:
            db.configure(change)
            let_commits_pass(writers, 30)
            db.flush()
    writers.check(kafka)


def test_transaction_that_outlasts_its_timeout_is_split(proxied_db, proxy, kafka, topic):
    proxied_db.configure(
        {
            "transaction.timeout.ms": 2000,
            "delivery.timeout.ms": 1900,
            "request.timeout.ms": 1800,
            "batch.size": 10_000,
            "max.request.size": 20_000,
            "buffer.memory": 100_000,
        }
    )
    await_status(proxied_db, state="idle")
    proxy.on_request(Api.PRODUCE, lambda _: time.sleep(0.02))
    send_numbers(proxied_db, topic, 1, 1500, width=1000)
    proxied_db.flush()
    assert proxy.requests[Api.END_TXN] > 1
    assert numbers(kafka, topic) == list(range(1, 1501))


def test_commit_that_a_crash_undoes_is_not_published(make_pg, kafka, topic):
    pg = make_pg({"synchronous_commit": "off", "wal_writer_delay": "10s"})
    db = pg.admin
    db.sql("SET synchronous_commit = on; CREATE EXTENSION kproducer; CREATE TABLE t (n int)")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    db.sql("RESET synchronous_commit")
    for start in (0, 1000, 2000):
        for n in range(start, start + 200):
            db.sql("INSERT INTO t SELECT %s FROM kafka_send(%s, %s)", [n, topic, n])
            if n == start + 100:
                db.flush()
        pg.crash()
    db.flush()
    assert values(kafka, topic) == [n for (n,) in db.sql("SELECT n::text FROM t ORDER BY t.n")]
