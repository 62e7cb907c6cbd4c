"""Senders add pages to the outbox many at a time, and ahead of need, from PostgreSQL 16 on."""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.outbox import outbox_bytes, pause
from harness.postgres import server_account

pytestmark = pytest.mark.exactly_once

PAGE = 8192
SEGMENT = "kproducer.chunks_0_0"


class Sender:
    """Sends values that do not compress over one connection, and remembers the committed ones."""

    def __init__(self, db, topic, seed=0):
        self.connection, self.topic, self.sent = db.connect(), topic, []
        self.key, self.chance = str(seed), random.Random(seed)

    def send(self, count, size):
        batch = [self.chance.randbytes(size) for _ in range(count)]
        query = "SELECT count(kafka_send(%s, %s, v)) FROM unnest(%b::bytea[]) AS v"
        self.connection.execute(query, [self.topic, self.key, batch])
        self.sent += batch


def check_arrival(db, kafka, *senders):
    db.sql("SELECT kproducer.resume()")
    db.flush()
    records = kafka.read(senders[0].topic)
    for sender in senders:
        assert [r.value for r in records if r.key.decode() == sender.key] == sender.sent


def unused_pages(db):
    used = db.value(f"SELECT count(DISTINCT (ctid::text::point)[0]) FROM {SEGMENT}")
    return outbox_bytes(db) // PAGE - used


def adds_pages_ahead(db):
    return int(db.value("SHOW server_version_num")) >= 160000


def segment_file(db):
    return db.cluster.data / db.value("SELECT pg_relation_filepath(%s)", [SEGMENT])


def limit_file_size(sender, limit):
    command = ["prlimit", f"--pid={sender.connection.info.backend_pid}", f"--fsize={limit}:"]
    subprocess.run(command, check=True, **server_account())


def test_few_pages_stay_empty(db, kafka, topic):
    senders = [Sender(db, topic, seed) for seed in range(3)]
    for count in (40, 333, 2000):
        senders[0].send(count, 1000)
        assert unused_pages(db) <= 16
    for sender in senders:
        for _ in range(300):
            sender.send(1, 1000)
    assert unused_pages(db) in (range(1, 3 * 16 + 1) if adds_pages_ahead(db) else [0])
    check_arrival(db, kafka, *senders)


def test_vacuum_takes_the_empty_pages_away(db, kafka, topic):
    if not adds_pages_ahead(db):
        pytest.skip("no page stays empty on PostgreSQL 15")
    sender = Sender(db, topic)
    pause(db)
    while unused_pages(db) < 4:
        sender.send(1, 3000)
    db.sql(f"VACUUM {SEGMENT}")
    assert unused_pages(db) == 0
    for _ in range(50):
        sender.send(1, 3000)
    check_arrival(db, kafka, sender)


@pytest.mark.parametrize("buffers", ["1MB", "4MB"])
def test_concurrent_senders_with_few_buffers_and_a_crash(make_pg, kafka, topic, buffers):
    pg = make_pg({"shared_buffers": buffers, "max_connections": 12, "max_worker_processes": 4})
    db = pg.create_database()
    db.configure({"bootstrap.servers": kafka.bootstrap})
    pause(db)

    def work(sender):
        for _ in range(40):
            sender.send(sender.chance.choice([1, 1, 10, 200]), 1500)

    senders = [Sender(db, topic, seed) for seed in range(6)]
    with ThreadPoolExecutor(len(senders)) as pool:
        list(pool.map(work, senders))
    pg.crash()
    db.sql("CREATE EXTENSION amcheck")
    assert not db.sql(f"SELECT * FROM verify_heapam('{SEGMENT}')")
    db.sql(f"SELECT bt_index_check('{SEGMENT}_pkey', heapallindexed => true)")
    check_arrival(db, kafka, *senders)


def test_table_grows_into_its_next_file(db, kafka, topic):
    pause(db)
    path = segment_file(db)
    os.truncate(path, (1 << 30) - 20 * PAGE)
    sender = Sender(db, topic)
    sender.send(300, 4000)
    assert path.stat().st_size == 1 << 30
    assert path.with_suffix(".1").stat().st_size > 100 * PAGE
    check_arrival(db, kafka, sender)


def test_commit_fails_when_the_file_cannot_grow(db, kafka, topic):
    pause(db)
    sender = Sender(db, topic)
    limit = 20 << 20  # above a WAL file's size
    os.truncate(segment_file(db), limit - 50 * PAGE)
    sender.send(30, 4000)
    limit_file_size(sender, limit)
    with pytest.raises(psycopg.Error, match="could not extend file"):
        sender.send(300, 4000)
    limit_file_size(sender, "unlimited")
    sender.send(300, 4000)
    check_arrival(db, kafka, sender)
