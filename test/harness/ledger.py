"""Concurrent writers that record in a table what Kafka must end up with."""

import random
import threading
import uuid
from collections import Counter, defaultdict
from contextlib import suppress

import psycopg

SCHEMA = """
    CREATE TABLE accounts (key int PRIMARY KEY, version int NOT NULL DEFAULT 0);
    CREATE TABLE ledger (key int, version int, tokens text[], PRIMARY KEY (key, version));
    INSERT INTO accounts SELECT generate_series(1, {keys})"""
RECORD = """
    WITH locked AS (UPDATE accounts SET version = version + 1 WHERE key = %s RETURNING *)
    INSERT INTO ledger SELECT key, version, %s FROM locked"""

# A rollback on a connection that has died raises the request itself.  A standby may have
# taken the port of a primary that was lost.
LOST = (psycopg.OperationalError, psycopg.Rollback, psycopg.errors.ReadOnlySqlTransaction)


class Writers:
    """Each transaction sends first and takes its key's row lock afterwards; some roll back.

    `db` may be replaced while they run, for a failover.  The keys take turns over the topics.
    """

    def __init__(self, db, *topics, writers=4, keys=6, pause=0.004):
        self.db, self.topics, self.keys, self.pause = db, topics, keys, pause
        self.commits = 0
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(n,)) for n in range(writers)]
        db.sql(SCHEMA.format(keys=keys))

    def _send(self, connection, key):
        token = uuid.uuid4().hex
        topic = self.topics[key % len(self.topics)]
        connection.execute("SELECT kafka_send(%s, %s, %s)", [topic, key, token])
        return token

    def _transact(self, connection, chance):
        key = chance.randint(1, self.keys)
        with connection.transaction():
            tokens = [self._send(connection, key) for _ in range(chance.randint(1, 3))]
            if chance.random() < 0.2:
                with connection.transaction(force_rollback=True):
                    self._send(connection, key)
            self._stopping.wait(chance.random() * self.pause)
            connection.execute(RECORD, [key, tokens])
            if chance.random() < 0.1:
                raise psycopg.Rollback
        self.commits += 1

    def _run(self, seed):
        chance = random.Random(seed)
        while not self._stopping.is_set():
            db = self.db
            with suppress(*LOST), psycopg.connect(db.dsn, autocommit=True) as c:
                while not self._stopping.is_set() and db is self.db:
                    self._transact(c, chance)
            self._stopping.wait(0.05)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def expected(self):
        tokens = defaultdict(list)
        for key, sent in self.db.sql("SELECT key, tokens FROM ledger ORDER BY key, version"):
            tokens[key] += sent
        return tokens

    def published(self, kafka):
        self.db.flush(120)
        tokens = defaultdict(list)
        for topic in self.topics:
            for record in kafka.read(topic):
                tokens[int(record.key)].append(record.value.decode())
        return tokens

    def faults(self, kafka):
        """Counts the messages, and each way in which Kafka differs from the ledger."""
        published, expected = self.published(kafka), self.expected()
        counts = Counter(messages=0, lost=0, repeated=0, phantom=0, out_of_order=0)
        for key in range(1, self.keys + 1):
            rank = {token: n for n, token in enumerate(expected[key])}
            seen = [rank[token] for token in dict.fromkeys(published[key]) if token in rank]
            counts["messages"] += len(rank)
            counts["lost"] += len(rank) - len(seen)
            counts["repeated"] += len(published[key]) - len(set(published[key]))
            counts["phantom"] += len(set(published[key])) - len(seen)
            counts["out_of_order"] += sum(a > b for a, b in zip(seen, seen[1:], strict=False))
        return dict(counts)

    def check(self, kafka):
        faults = self.faults(kafka)
        assert faults.pop("messages") > 0
        assert faults == {"lost": 0, "repeated": 0, "phantom": 0, "out_of_order": 0}
