"""Short ways to send, and to ask what has become of it."""

import random
import threading
from collections import defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

from .process import wait_until


def _value(on, query, parameters):
    """`on` is a Database or a connection."""
    if hasattr(on, "value"):
        return on.value(query, parameters)
    return on.execute(query, parameters).fetchone()[0]


def send(on, topic, key, value):
    """Returns the message's id."""
    return _value(on, "SELECT kafka_send(%s, %s, %s)", [topic, key, value])


def send_numbers(on, topic, first=1, last=3, keys=1, width=0):
    """One transaction.  The values are the numbers, padded to `width`."""
    _value(
        on,
        """SELECT count(kafka_send(%s, n %% %s, rpad(n::text, greatest(%s, length(n::text)))))
           FROM generate_series(%s::int, %s::int) AS n""",
        [topic, keys, width, first, last],
    )


def send_noise(db, topic, count, size):
    """One transaction of random values, which take their full size in the outbox."""
    chance = random.Random(count * size)
    values = [chance.randbytes(size) for _ in range(min(count, 100))]
    db.sql(
        """SELECT count(kafka_send(%s, n, (%b::bytea[])[1 + n %% %s]))
           FROM generate_series(1, %s::int) AS n""",
        [topic, values, len(values), count],
    )


def values(kafka, topic, count=0, **options):
    return [record.value.decode().strip() for record in kafka.read(topic, count, **options)]


def numbers(kafka, topic, count=0, **options):
    return [int(value) for value in values(kafka, topic, count, **options)]


def assert_arrives_once(db, kafka, topic, count=3):
    """For the numbers from 1 to `count`."""
    assert [r.value for r in kafka.read(topic, count)] == [b"%d" % n for n in range(1, count + 1)]
    db.flush()


def assert_publishes(db, kafka, topic):
    send_numbers(db, topic)
    db.flush(30)
    assert_arrives_once(db, kafka, topic)


def status(db, producer="default"):
    query = "SELECT to_jsonb(s) FROM kproducer.status s WHERE producer = %s"
    return SimpleNamespace(**db.value(query, [producer]))


def await_status(db, timeout=60, **wanted):
    """Waits until each column equals its value, or contains it in the case of text."""

    def has(actual, value):
        return value in (actual or "") if isinstance(value, str) else actual == value

    def matches():
        row = status(db)
        return row if all(has(getattr(row, k), v) for k, v in wanted.items()) else None

    try:
        return wait_until(matches, timeout)
    except TimeoutError:
        raise AssertionError(f"wanted {wanted}, got {status(db)}") from None


def wait_for_error(db, part):
    return await_status(db, 30, last_error=part).last_error


def pause(db):
    db.sql("SELECT kproducer.pause()")
    await_status(db, state="paused")


def stays_unflushed(db, seconds=0.5):
    return not db.value("SELECT kproducer.flush(make_interval(secs => %s))", [seconds])


def outbox_bytes(db):
    return db.value(
        """SELECT sum(pg_relation_size(oid))::bigint FROM pg_class
           WHERE relnamespace = 'kproducer'::regnamespace AND relname ~ '^chunks_\\d_\\d$'"""
    )


def memory_mb(pid):
    """What the process has to itself: neither shared buffers nor the libraries' files."""
    with open(f"/proc/{pid}/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


class Numbers:
    """Sends 0, 1, 2 and so on, under a few keys."""

    def __init__(self, db, kafka, topic, size=100):
        self.db, self.kafka, self.topic, self.size = db, kafka, topic, size
        self.connection, self.sent = db.connect(), 0

    def send(self, count=1):
        send_numbers(self.connection, self.topic, self.sent, self.sent + count - 1, 17, self.size)
        self.sent += count

    def deliver(self, count=1):
        self.send(count)
        self.db.flush()

    @contextmanager
    def streaming(self):
        stop = threading.Event()

        def stream():
            while not stop.wait(0.02):
                self.send(20)

        thread = threading.Thread(target=stream)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def await_more(self, count=100):
        """Until so many more have been streamed, and delivered."""
        goal = self.sent + count
        wait_until(lambda: self.sent >= goal)
        self.db.flush()

    def assert_once_in_order(self):
        self.db.flush()
        records = self.kafka.read(self.topic, self.sent)
        assert sorted(int(record.value) for record in records) == list(range(self.sent))
        by_place = defaultdict(list)
        for record in records:
            by_place[record.partition, record.key].append(int(record.value))
        assert all(numbers == sorted(numbers) for numbers in by_place.values())
        return records


def lose_response(proxy, api, numbers):
    hook = proxy.on_response(api, lambda frame: frame.disconnect(), times=1)
    numbers.deliver(300)
    assert hook.calls == 1
