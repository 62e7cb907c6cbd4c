"""Numbered messages, and how they must arrive."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from harness import wait_until

ORACLE = Path(__file__).with_name("ProducerOracle.java")
SEND = """SELECT count(kafka_send(%s::text, n %% 17, rpad(n::text, %s::int)))
          FROM generate_series(%s::int, %s::int) n"""


class Numbers:
    """Sends 0, 1, 2 and so on, under a few keys."""

    def __init__(self, db, kafka, topic, size=100):
        self.db, self.kafka, self.topic, self.size = db, kafka, topic, size
        self.connection, self.sent = db.connect(), 0

    def send(self, count=1):
        self.connection.execute(SEND, [self.topic, self.size, self.sent, self.sent + count - 1])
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
