"""A proxy imposes on a real broker what Event Hubs documents, and counts what the relay costs."""

import re
import struct
import time
from collections import deque

import pytest

from harness import Api, wait_until
from harness.outbox import Numbers, await_status, pause, send, values

EVENT_HUBS_LARGEST_REQUEST = 1_046_528
EVENT_HUBS_LARGEST_METADATA = 1024
OFFSET_METADATA_TOO_LARGE = 12
POLICY_VIOLATION = 44


def close_on_large_requests(proxy) -> list[int]:
    refused = []

    def check(frame):
        if len(frame.data) > EVENT_HUBS_LARGEST_REQUEST:
            refused.append(len(frame.data))
            frame.disconnect()

    proxy.on_request(Api.PRODUCE, check)
    return refused


def held_error(db) -> str:
    return wait_until(lambda: db.value("SELECT error FROM kproducer.held"))


def compact(text: str) -> bytes:
    return bytes([len(text) + 1]) + text.encode()


def violation(topic: str, rest: bytes = b"", error: int = POLICY_VIOLATION) -> bytes:
    """The list of topics in a flexible response, with the error on partition 0."""
    return b"\2" + compact(topic) + b"\2" + struct.pack(">ih", 0, error) + rest + b"\0\0"


def refuse_produce(frame, topic: str) -> None:
    rest = struct.pack(">qqq", -1, -1, -1) + b"\1" + compact("The request was throttled.")
    frame.reply(b"\0" + violation(topic, rest) + bytes(4) + b"\0")


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_request_that_keeps_closing_the_connection_gets_smaller(
    proxied_db, proxy, kafka, topic, guarantee
):
    proxied_db.configure({"batch.size": 1_048_576, "delivery.guarantee": guarantee})
    refused = close_on_large_requests(proxy)
    numbers = Numbers(proxied_db, kafka, topic, size=104_650)  # Ten make a request just too large.
    numbers.deliver(100)
    assert 3 <= len(refused) <= 6
    refused.clear()
    numbers.deliver(50)
    assert refused == []
    assert proxied_db.value("SELECT held FROM kproducer.status") == 0
    if guarantee == "exactly_once":
        numbers.assert_once_in_order()
    else:
        assert {int(record.value) for record in kafka.read(topic)} == set(range(numbers.sent))


def test_a_record_that_always_closes_the_connection_is_held(proxied_db, proxy, kafka, make_topic):
    proxied_db.configure({"delivery.timeout.ms": 2000})
    close_on_large_requests(proxy)
    large, numbers = make_topic(), Numbers(proxied_db, kafka, make_topic())
    send(proxied_db, large, "key", "x" * EVENT_HUBS_LARGEST_REQUEST)
    numbers.send(10)
    await_status(proxied_db, held=1, pending=0)
    assert "max.request.size" in held_error(proxied_db)
    assert len(kafka.read(numbers.topic, 10)) == 10


def test_throttling_by_policy_violation_holds_nothing(proxied_db, proxy, kafka, topic):
    numbers = Numbers(proxied_db, kafka, topic)
    numbers.deliver()
    starts = proxy.requests[Api.INIT_PRODUCER_ID]
    hook = proxy.on_request(Api.PRODUCE, lambda frame: refuse_produce(frame, topic), times=5)
    numbers.deliver(100)
    assert hook.calls == 5
    assert proxy.requests[Api.INIT_PRODUCER_ID] == starts
    assert len(numbers.assert_once_in_order()) == len(kafka.read(topic, committed=False))


def test_a_policy_violation_that_lasts_stops_only_its_topic(proxied_db, proxy, kafka, make_topic):
    proxied_db.configure({"delivery.timeout.ms": 1000, "request.timeout.ms": 1000})
    refused, numbers = make_topic(), Numbers(proxied_db, kafka, make_topic())
    hook = proxy.on_request(
        Api.PRODUCE, lambda frame: refused.encode() in frame.data and refuse_produce(frame, refused)
    )
    send(proxied_db, refused, "key", "value")
    await_status(proxied_db, held=1)
    assert "POLICY_VIOLATION" in held_error(proxied_db)
    numbers.send(10)
    assert len(kafka.read(numbers.topic, 10)) == 10
    hook.remove()
    assert len(kafka.read(refused, 1)) == 1


def test_the_cursor_shrinks_to_the_offset_metadata_that_is_allowed(make_pg, proxy, kafka, topic):
    count, sizes = 1020, []

    def check(frame):
        sizes.append(len(re.search(rb"kproducer/2:[\w-]+", frame.data)[0]))
        if sizes[-1] > EVENT_HUBS_LARGEST_METADATA:
            refusal = violation("kproducer.cursor", error=OFFSET_METADATA_TOO_LARGE)
            frame.reply(b"\0" + bytes(4) + refusal + b"\0")

    proxy.on_request(Api.TXN_OFFSET_COMMIT, check)
    db = make_pg({"max_prepared_transactions": count}).create_database()
    db.configure({"bootstrap.servers": proxy.bootstrap})
    pause(db)
    for n in range(count):
        if n == 100:
            send(db, topic, "key", "early")
        db.sql(f"BEGIN; SELECT kafka_send('{topic}', 'key', {n}); PREPARE TRANSACTION '{n}'")
    send(db, topic, "key", "late")
    db.sql("SELECT kproducer.resume()")

    # Passing all of them takes too long a cursor.  That must not keep back what can go.
    assert values(kafka, topic, 1) == ["early"]
    assert max(sizes) > EVENT_HUBS_LARGEST_METADATA
    db.sql("COMMIT PREPARED '0'")
    assert values(kafka, topic, 2) == ["early", "0"]
    for n in range(1, count):
        db.sql(f"COMMIT PREPARED '{n}'")
    db.flush()
    assert sorted(values(kafka, topic)) == sorted(["early", "late", *map(str, range(count))])


@pytest.mark.soak
def test_four_offset_commits_a_second(proxied_db, proxy, kafka, topic):
    numbers, allowed, refusals = Numbers(proxied_db, kafka, topic), deque([0.0] * 4, 4), []
    numbers.deliver()
    starts = proxy.requests[Api.INIT_PRODUCER_ID]

    def meter(frame):
        if time.monotonic() - allowed[0] >= 1:
            allowed.append(time.monotonic())
        else:
            refusals.append(frame.api)
            frame.reply(b"\0" + bytes(4) + violation("kproducer.cursor") + b"\0")

    proxy.on_request(Api.OFFSET_COMMIT, meter)
    proxy.on_request(Api.TXN_OFFSET_COMMIT, meter)
    with numbers.streaming():
        wait_until(lambda: len(refusals) >= 10)
    numbers.assert_once_in_order()
    assert proxy.requests[Api.INIT_PRODUCER_ID] == starts


@pytest.mark.soak
@pytest.mark.parametrize(
    ("settings", "per_second", "most"),
    [
        ({}, 0, 3),
        ({}, 10, 45),
        ({}, 1000, 1500),
        ({"linger.ms": 100}, 1000, 45),
        ({"linger.ms": 500}, 1000, 12),
        ({"linger.ms": 100, "delivery.guarantee": "at_least_once"}, 1000, 14),
    ],
)
def test_requests_a_second(proxied_db, proxy, kafka, topic, settings, per_second, most):
    """Prints the figures of docs/providers.md."""
    seconds = 10
    proxied_db.configure(settings)
    numbers = Numbers(proxied_db, kafka, topic)
    numbers.deliver()
    before, started = proxy.requests.copy(), time.monotonic()
    for sent in range(seconds * per_second):
        time.sleep(max(0, started + sent / per_second - time.monotonic()))
        numbers.send()
    time.sleep(max(0, started + seconds - time.monotonic()))
    counts, elapsed = proxy.requests - before, time.monotonic() - started
    rates = {getattr(Api(api), "name", api): round(n / elapsed, 1) for api, n in counts.items()}
    print(settings, per_second, f"requests a second: {counts.total() / elapsed:.1f}", rates)
    assert 0 < counts.total() / elapsed <= most
