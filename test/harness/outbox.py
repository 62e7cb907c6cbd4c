"""Short ways to send, and to ask what has become of it."""

import random
from types import SimpleNamespace

from .process import wait_until


def send(on, topic, key, value):
    """`on` is a Database or a connection.  Returns the message's id."""
    query, parameters = "SELECT kafka_send(%s, %s, %s)", [topic, key, value]
    if hasattr(on, "value"):
        return on.value(query, parameters)
    return on.execute(query, parameters).fetchone()[0]


def send_numbers(db, topic, first, last, keys=1, width=0):
    """One transaction.  The values are the numbers, padded to `width`."""
    db.sql(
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
