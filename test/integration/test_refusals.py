"""Refusals that can be foreseen abort no round, and no number of refusals stops the producer."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.outbox import await_status, memory_mb, numbers, send, status, values
from harness.proxy import Api

TOO_LARGE = "x" * 20_000
SMALL = {"max.message.bytes": 10_000}
COMPACTED = {"cleanup.policy": "compact"}


def errors(db):
    return [error for (error,) in db.sql("SELECT error FROM kproducer.held")]


def aborted_rounds(db):
    return db.value("SELECT value FROM kproducer.metrics WHERE name = 'round-failure-total'")


def hide_configuration(proxy, topic):
    """The broker describes no topic, as when the ACL is missing."""

    def misspell(frame):
        frame.data = frame.data.replace(topic.encode(), b"_" * len(topic))

    proxy.on_request(Api.DESCRIBE_CONFIGS, misspell)


def send_beside(db, other, number, topic, key, value, timestamp=None):
    """One transaction with a good message for `other`, and the given one."""
    db.sql(
        "SELECT kafka_send(%s, %s::int), kafka_send(%s, %s, %s, event_time => %s::timestamptz)",
        [other, number, topic, key, value, timestamp],
    )
    await_status(db, pending=0)


def mend_and_retry(db, kafka, topic):
    """The broker takes a moment to apply the new configuration."""
    kafka.alter_topic(topic, {})
    query = "SELECT kproducer.retry_topic(%s)"
    wait_until(lambda: db.sql(query, [topic]) and db.value("SELECT kproducer.flush('500 ms')"))


@pytest.mark.parametrize(
    ("config", "keyed", "value", "error"),
    [(SMALL, True, TOO_LARGE, "MESSAGE_TOO_LARGE"), (COMPACTED, False, "v", "INVALID_RECORD")],
    ids=["size", "key"],
)
@pytest.mark.parametrize("described", [True, False], ids=["described", "learned"])
def test_foreseen_refusal_aborts_no_round(
    proxied_db, proxy, kafka, topic, make_topic, described, config, keyed, value, error
):
    db, picky = proxied_db, make_topic(config=config)
    if not described:
        hide_configuration(proxy, picky)
    for n in range(10):
        send_beside(db, topic, n, picky, str(n) if keyed else None, value)

    assert aborted_rounds(db) == (0 if described else 1)
    uncommitted = numbers(kafka, topic, committed=False)
    assert uncommitted == list(range(10)) or (not described and uncommitted == [0, *range(10)])
    assert [error in text for text in errors(db)] == [True] * 10
    mend_and_retry(db, kafka, picky)
    assert values(kafka, picky) == [value] * 10


def test_timestamps_out_of_range_abort_one_round(db, kafka, topic, make_topic):
    picky = make_topic(config={"message.timestamp.before.max.ms": 3_600_000})
    for n, timestamp in enumerate(["2001-01-01", "2101-01-01", "2002-01-01", "now"]):
        send_beside(db, topic, n, picky, None, n, timestamp)
    assert aborted_rounds(db) == 1
    assert ["INVALID_TIMESTAMP" in text for text in errors(db)] == [True] * 3
    assert numbers(kafka, picky) == [3]


@pytest.mark.parametrize("described", [True, False], ids=["described", "learned"])
def test_size_is_judged_after_compression(proxied_db, proxy, kafka, make_topic, described):
    db, picky = proxied_db, make_topic(config=SMALL)
    if not described:
        hide_configuration(proxy, picky)
    db.configure({"compression.type": "zstd"})
    noise = os.urandom(20_000)
    for key, value in enumerate([noise, TOO_LARGE * 2, noise + noise[::-1], TOO_LARGE]):
        send(db, picky, key, value)
        await_status(db, pending=0)
    assert values(kafka, picky) == [TOO_LARGE * 2, TOO_LARGE]
    assert ["MESSAGE_TOO_LARGE" in text for text in errors(db)] == [True] * 2
    assert aborted_rounds(db) == (0 if described else 1)


def test_prediction_is_exact_to_the_byte(db, kafka, make_topic):
    picky = make_topic(config=SMALL)
    query = """SELECT count(kafka_send(%s, n - 9800, repeat('x', n)))
               FROM generate_series(9800, 9999) AS n"""
    db.sql(query, [picky])
    held = await_status(db, pending=0).held
    assert aborted_rounds(db) == 0
    assert "takes 10001 bytes" in errors(db)[0]
    assert len(values(kafka, picky)) == 200 - held


def test_changed_configuration_is_noticed_without_retry(db, kafka, topic):
    def is_accepted():
        held = status(db).held
        send(db, topic, None, TOO_LARGE)
        return await_status(db, pending=0).held == held

    assert is_accepted()
    kafka.alter_topic(topic, SMALL)
    wait_until(lambda: not is_accepted())
    assert not is_accepted()
    assert aborted_rounds(db) == 1
    kafka.alter_topic(topic, {})
    wait_until(is_accepted, timeout=10)


def test_broker_that_never_describes_is_published_to(proxied_db, proxy, kafka, topic):
    proxy.on_request(Api.DESCRIBE_CONFIGS, lambda frame: frame.disconnect())
    send(proxied_db, topic, None, "arrives")
    assert values(kafka, topic, 1) == ["arrives"]


@pytest.mark.parametrize("foreseeable", [True, False], ids=["foreseeable", "unforeseeable"])
def test_thousands_of_refusals_from_many_connections_are_held(
    proxied_db, proxy, kafka, topic, make_topic, foreseeable
):
    db, compacted = proxied_db, make_topic(partitions=3, config=COMPACTED)

    def reword(frame):
        frame.data = frame.data.replace(b"without key", b"of its kind")

    if not foreseeable:
        hide_configuration(proxy, compacted)
        proxy.on_response(Api.PRODUCE, reword)

    def write(_):
        with db.connect() as connection:
            for _ in range(15):
                query = "SELECT count(kafka_send(%s, n)) FROM generate_series(1, 100) AS n"
                connection.execute(query, [compacted])

    db.sql("SELECT kproducer.pause()")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    send(db, topic, None, "goes on")
    db.sql("SELECT kproducer.resume()")
    await_status(db, held=12_000, pending=0)
    assert values(kafka, topic) == ["goes on"]
    assert all("INVALID_RECORD" in text for text in errors(db))
    assert (aborted_rounds(db) == 0) == foreseeable


def test_other_topics_overtake_a_long_run_of_holds_and_keep_their_order(
    db, kafka, topic, make_topic
):
    compacted, entangled = make_topic(config=COMPACTED), make_topic()
    db.sql("SELECT kproducer.pause()")
    with db.connect(autocommit=False) as connection:
        query = "SELECT count(kafka_send(%s, n)) FROM generate_series(1, 50000) AS n"
        connection.execute(query, [compacted])
        send(connection, compacted, "k", 1)
        send(connection, entangled, "k", 1)
    send(db, compacted, "k", 2)
    send(db, entangled, "k", 2)
    overtaker = send(db, topic, "k", 1)
    db.sql("SELECT kproducer.resume()")
    await_status(db, held=50_000, pending=0)

    held_before = db.value(
        """SELECT count(*) FROM kproducer.held_messages
           WHERE held_at < (SELECT delivered_at FROM kproducer.outbox WHERE id = %s)""",
        [overtaker],
    )
    assert held_before < 10_000
    assert [numbers(kafka, name) for name in (compacted, entangled, topic)] == [[1, 2], [1, 2], [1]]


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "kind", ["keyless", "learned", "timestamps", "500 transactions", "10000 transactions"]
)
def test_a_million_refusals_delay_others_for_seconds(proxied_db, proxy, topic, make_topic, kind):
    db, picky = proxied_db, make_topic(partitions=6, config=COMPACTED)

    def delay_of_another_topic():
        start = time.monotonic()
        db.sql("SELECT kproducer.wait(%s, '600 s')", [send(db, topic, None, "other")])
        return time.monotonic() - start

    def relay_seconds():
        with open(f"/proc/{db.relay_pid()}/stat") as stat:
            return sum(map(int, stat.read().split(")")[1].split()[11:13])) / os.sysconf(
                "SC_CLK_TCK"
            )

    if "learned" in kind:
        hide_configuration(proxy, picky)
    delay_of_another_topic()
    key, timestamp = ("n", "'2101-01-01'") if kind == "timestamps" else ("NULL::int", "NULL")
    transactions = {"500 transactions": 500, "10000 transactions": 10_000}.get(kind, 1)
    for _ in range(transactions):
        db.sql(
            f"""SELECT count(kafka_send(%s, {key}, rpad(n::text, 100), event_time => {timestamp}))
                FROM generate_series(1, %s::int) AS n""",
            [picky, 1_000_000 // transactions],
        )
    holding = [delay_of_another_topic()]
    while status(db).pending:
        holding.append(delay_of_another_topic())
    print(f"{kind}: others waited {max(holding):.1f} s; the relay worked {relay_seconds():.1f} s")
    assert status(db).held == 1_000_000
    assert aborted_rounds(db) <= 1

    db.sql("SELECT kproducer.retry_topic(%s)", [picky])
    delays = []
    while db.value("SELECT count(*) FROM kproducer.held_messages WHERE error IS NULL"):
        delays += [delay_of_another_topic() for _ in range(20)]
    print(f"while they were retried and refused again, others waited up to {max(delays):.1f} s")
    assert max(delays) < 3
    assert memory_mb(db.relay_pid()) < 64
    assert max(holding) < (3 if transactions < 1000 else 15)
