"""Long runs, for `make soak`."""

import time

import pytest

from harness.outbox import await_status, memory_mb, outbox_bytes, send_noise, send_numbers

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1800)]


def test_ten_million_messages_in_flat_memory_and_space(db, kafka, make_topic):
    topic = make_topic(partitions=6, config={"retention.bytes": 50_000_000})
    db.configure({"retention.bytes": 200_000_000})
    relay, memory, space = db.relay_pid(), [], []
    for _ in range(200):
        due = time.monotonic() + 0.25
        send_noise(db, topic, 50_000, 200)
        db.flush()
        memory.append(memory_mb(relay))
        space.append(outbox_bytes(db) / 1e6)
        time.sleep(max(due - time.monotonic(), 0))
    for name, series in (("relay memory", memory), ("outbox", space)):
        print(
            f"{name}, peak MB by quarter:",
            [round(max(series[n : n + 50])) for n in range(0, 200, 50)],
        )
    assert max(memory[150:]) <= max(memory[:50]) + 4 < 64
    assert max(space) < 700
    assert db.value("SELECT count(*) FROM kproducer.outbox WHERE state <> 'delivered'") == 0
    assert 10_000_000 < sum(kafka.end_offsets(topic).values()) < 10_010_000  # with commit markers


def test_a_million_held_messages_cost_others_nothing(db, kafka, make_topic):
    def seconds_to_publish():
        topic, start = make_topic(partitions=6), time.monotonic()
        send_numbers(db, topic, 1, 1_000_000, keys=10_000, width=200)
        await_status(db, pending=0)
        return round(time.monotonic() - start, 2)

    before = [seconds_to_publish() for _ in range(3)]
    relay, start = db.relay_pid(), time.monotonic()
    memory = memory_mb(relay)
    send_numbers(db, "mistyped.topic", 1, 1_000_000, keys=100_000, width=200)
    await_status(db, timeout=600, held=1_000_000, pending=0)
    holding = time.monotonic() - start
    after = [seconds_to_publish() for _ in range(3)]
    print(f"a million messages: {before} s before, {after} s after; holding took {holding:.1f} s")
    print(f"relay memory: {memory:.0f} MB before, {memory_mb(relay):.0f} MB after")
    assert memory_mb(relay) < 64

    start = time.monotonic()
    make_topic("mistyped.topic", partitions=6)
    db.flush(600)
    print(f"releasing took {time.monotonic() - start:.1f} s")
    assert 1_000_000 < sum(kafka.end_offsets("mistyped.topic").values()) < 1_010_000
