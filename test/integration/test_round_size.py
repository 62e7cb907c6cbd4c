"""Under a quota, on a slow link or beside a dead partition, Kafka transactions stay short."""

import time

import pytest

from harness import Api, KafkaCluster, Proxy, run_java, wait_until
from harness.java import PRODUCER_ORACLE
from harness.outbox import Numbers, await_status, pause

RATE = 300_000
SIZE = 1000


class OpenTimes:
    """For how many seconds each Kafka transaction hid the partition, and the bytes it took."""

    def __init__(self, proxy):
        self.seconds, self.sizes, self._since = [], [], None
        proxy.on_request(Api.PRODUCE, self._write)
        proxy.on_request(Api.END_TXN, self._end)

    def _write(self, frame):
        if self._since is None:
            self._since = time.monotonic()
            self.sizes.append(0)
        self.sizes[-1] += len(frame.data)

    def _end(self, _):
        if self._since is not None:
            self.seconds.append(time.monotonic() - self._since)
        self._since = None


def backlog(db, kafka, transactions, each):
    numbers = Numbers(db, kafka, kafka.create_topic(partitions=3), size=SIZE)
    await_status(db, state="idle")
    pause(db)
    for _ in range(transactions):
        numbers.send(each)
    db.sql("SELECT kproducer.resume()")
    return numbers


def assert_written_once(numbers):
    numbers.assert_once_in_order()
    assert len(numbers.kafka.read(numbers.topic, committed=False)) == numbers.sent


@pytest.mark.parametrize("transactions", [30, pytest.param(900, marks=pytest.mark.soak)])
def test_a_slow_link_gets_rounds_of_a_few_seconds(proxied_db, proxy, kafka, cleanup, transactions):
    rounds = OpenTimes(proxy)
    proxy.on_request(Api.PRODUCE, lambda frame: time.sleep(len(frame.data) / RATE))
    numbers = backlog(proxied_db, kafka, transactions, 20)
    cleanup.callback(kafka.delete_topics, numbers.topic)
    proxied_db.flush(200)
    assert len(rounds.sizes) > 1
    assert max(rounds.sizes) < 5 * RATE
    assert_written_once(numbers)


@pytest.fixture(scope="module")
def metered():
    with KafkaCluster() as cluster:
        yield cluster


@pytest.mark.soak
@pytest.mark.parametrize(("transactions", "each"), [(1500, 20), (1, 15_000)])
def test_a_backlog_drains_at_the_quota(make_db, metered, cleanup, transactions, each):
    client = f"limited-{transactions}"
    run_java(PRODUCER_ORACLE, "limit", metered.bootstrap, client, RATE)
    proxy = cleanup.enter_context(Proxy(metered.bootstrap))
    db = make_db()
    db.configure({"bootstrap.servers": proxy.bootstrap, "client.id": client})
    rounds = OpenTimes(proxy)
    numbers = backlog(db, metered, transactions, each)
    started = time.monotonic()
    await_status(db, state="publishing", detail=f'quota on its user or on client.id "{client}"')
    db.flush(300)
    rate = numbers.sent * SIZE / (time.monotonic() - started)
    print(f"{rate:.0f} bytes a second; longest rounds: {sorted(rounds.seconds)[-8:]}")
    assert rate > 0.9 * RATE
    assert max(rounds.seconds) < 25
    if transactions > 1:  # Only the first round can run into the quota unawares.
        assert max(rounds.seconds[1:]) < 6
    assert_written_once(numbers)


@pytest.mark.soak
def test_partitions_without_a_leader_are_held_and_abort_no_round(make_db, make_kafka):
    kafka = make_kafka(nodes=3)
    lonely, healthy = kafka.create_topic(partitions=9, replicas=1), kafka.create_topic()
    kafka.stop(3)
    dead = wait_until(lambda: [p for p, leader in kafka.leaders(lonely).items() if leader < 0])
    db = make_db()
    db.configure({"bootstrap.servers": kafka.bootstrap, "delivery.guarantee": "at_least_once"})
    numbers = Numbers(db, kafka, healthy)
    numbers.deliver()
    for count, partition in enumerate(dead, 1):
        with numbers.connection.transaction():
            numbers.send()
            numbers.connection.execute(
                "SELECT kafka_send(%s::text, NULL::text, 'x'::text, partition => %s::int)",
                [lonely, partition],
            )
        await_status(db, timeout=3, held=count, pending=0)
    assert "has no leader" in db.value("SELECT min(error) FROM kproducer.held")
    kafka.start(3)
    assert len(kafka.read(lonely, len(dead))) == len(dead)
    assert_written_once(numbers)
