"""The producer on each release of Kafka, on several brokers, and under the broker's own limits."""

import struct
import time

import pytest
from confluent_kafka import ElectionType, TopicPartition

from harness import Api, KafkaCluster, Proxy, run_java, wait_until
from harness.java import PRODUCER_ORACLE
from harness.outbox import Numbers, await_status, lose_response
from harness.zookeeper import kafka_on_zookeeper

INVALID_PRODUCER_ID_MAPPING = 49


def publishing_to(make_db, servers, settings=None):
    db = make_db()
    db.configure({"bootstrap.servers": servers, **(settings or {})})
    return db


def survive_faults_at_every_step(db, proxy, kafka, topic, version_2):
    numbers, versions = Numbers(db, kafka, topic), set()
    proxy.on_request(Api.END_TXN, lambda frame: versions.add(frame.version))
    numbers.deliver(300)
    steps = [Api.TXN_OFFSET_COMMIT, Api.PRODUCE, Api.END_TXN]
    for api in steps if version_2 else [Api.ADD_OFFSETS_TO_TXN, Api.ADD_PARTITIONS_TO_TXN, *steps]:
        lose_response(proxy, api, numbers)
        hook = proxy.on_request(api, lambda frame: frame.disconnect(), times=1)
        numbers.deliver(300)
        assert hook.calls == 1
    with numbers.streaming():
        for _ in range(2):
            db.sql("SELECT pg_terminate_backend(%s, 30000)", [db.relay_pid()])
            numbers.await_more()
    numbers.assert_once_in_order()
    assert {version >= 5 for version in versions} == {version_2}


@pytest.mark.exactly_once
def test_exactly_once_on_the_current_release(proxied_db, proxy, kafka, make_topic):
    survive_faults_at_every_step(proxied_db, proxy, kafka, make_topic(partitions=3), True)


@pytest.mark.parametrize("version", ["2.8.2", "3.9.1"])
def test_exactly_once_on_older_releases(make_db, cleanup, version):
    kafka = cleanup.enter_context(kafka_on_zookeeper(version))
    proxy = cleanup.enter_context(Proxy(kafka.bootstrap))
    db = publishing_to(make_db, proxy.bootstrap, {"batch.size": 4000, "compression.type": "lz4"})
    survive_faults_at_every_step(db, proxy, kafka, kafka.create_topic(partitions=3), False)


def test_exactly_once_on_three_brokers_while_leaders_move(make_db, make_kafka):
    kafka = make_kafka(nodes=3)
    topic = kafka.create_topic(partitions=6)
    lonely = kafka.create_topic(partitions=15, replicas=1)
    db = publishing_to(make_db, kafka.bootstrap, {"delivery.timeout.ms": 3000})
    numbers, leaders = Numbers(db, kafka, topic), kafka.leaders(topic)
    partitions = [TopicPartition(topic, partition) for partition in leaders]

    def leaders_are_back():
        kafka.admin.elect_leaders(ElectionType.PREFERRED, partitions).result()
        return kafka.leaders(topic) == leaders

    with numbers.streaming():
        numbers.await_more()
        kafka.stop(1)
        numbers.await_more()
        assert 1 not in kafka.leaders(topic).values()
        keys = [str(n).encode() for n in range(200)]
        db.sql("SELECT kafka_send(%s::text, k, k) FROM unnest(%s::bytea[]) k", [lonely, keys])
        wait_until(lambda: db.value("SELECT count(*) FROM kproducer.held"))
        kafka.start(1)
        wait_until(leaders_are_back, interval=0.5)
        numbers.await_more()
        kafka.kill(2)
        numbers.await_more()
        wait_until(lambda: 2 not in kafka.leaders(topic).values())
        kafka.start(2)
    numbers.assert_once_in_order()

    # Keys kept their partitions while some of those had no leader.
    java = run_java(PRODUCER_ORACLE, "place", 15, input="".join(key.hex() + "\n" for key in keys))
    placed = [(record.key, record.partition) for record in kafka.read(lonely, len(keys))]
    assert sorted(placed) == sorted(zip(keys, map(int, java.split()), strict=True))


@pytest.fixture(scope="module")
def forgetful():
    """A broker that creates topics on first use, and soon forgets producers."""
    properties = {
        "auto.create.topics.enable": "true",
        "num.partitions": 2,
        "producer.id.expiration.ms": 1000,
        "producer.id.expiration.check.interval.ms": 100,
        "transactional.id.expiration.ms": 1000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 100,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
        "quota.window.num": 2,
    }
    with KafkaCluster(properties=properties) as cluster:
        yield cluster


@pytest.fixture
def watched(forgetful, cleanup):
    return cleanup.enter_context(Proxy(forgetful.bootstrap))


def test_a_topic_is_created_on_first_use(make_db, forgetful):
    numbers = Numbers(publishing_to(make_db, forgetful.bootstrap), forgetful, "brand-new")
    numbers.send(50)
    assert {record.partition for record in numbers.assert_once_in_order()} == {0, 1}


def test_producer_and_transactional_ids_expire(make_db, forgetful, watched):
    both = []
    for guarantee in "exactly_once", "at_least_once":
        db = publishing_to(make_db, watched.bootstrap, {"delivery.guarantee": guarantee})
        both.append(Numbers(db, forgetful, forgetful.create_topic()))
        both[-1].deliver(10)
    errors = []
    watched.on_response(
        Api.TXN_OFFSET_COMMIT, lambda f: errors.append(int.from_bytes(f.data[-5:-3]))
    )

    def has_met_expiry():
        for numbers in both:
            numbers.deliver(10)
        return INVALID_PRODUCER_ID_MAPPING in errors

    wait_until(has_met_expiry, interval=1.5)
    for numbers in both:
        numbers.assert_once_in_order()


def test_a_transaction_times_out(make_db, forgetful, watched):
    db = publishing_to(make_db, watched.bootstrap, {"transaction.timeout.ms": 1500})
    topic = forgetful.create_topic()
    numbers = Numbers(db, forgetful, topic)

    def hold_until_aborted(_):
        wait_until(lambda: forgetful.end_offsets(topic)[0] > 10)

    watched.on_request(Api.END_TXN, hold_until_aborted)
    numbers.send(10)
    numbers.assert_once_in_order()
    assert len(forgetful.read(topic, committed=False)) >= 20


def test_a_quota_is_obeyed(make_db, forgetful, watched):
    run_java(PRODUCER_ORACLE, "limit", forgetful.bootstrap, "limited", 200000)
    db = publishing_to(make_db, watched.bootstrap, {"client.id": "limited", "batch.size": 50000})
    db.configure({"max.in.flight.requests.per.connection": 1})
    pauses, early = [], []

    def note_pause(frame):
        if throttle_ms := struct.unpack(">i", frame.data[-5:-1])[0]:
            pauses.append(time.monotonic() + throttle_ms / 1000)

    watched.on_response(Api.PRODUCE, note_pause)
    watched.on_request(
        Api.PRODUCE, lambda _: early.extend(p for p in pauses if p > time.monotonic())
    )
    numbers = Numbers(db, forgetful, forgetful.create_topic(), size=1000)
    wait_until(lambda: numbers.deliver(200) or len(pauses) > 2)
    numbers.send(1000)
    await_status(db, state="publishing", detail='quota on its user or on client.id "limited"')
    numbers.assert_once_in_order()
    assert not early
