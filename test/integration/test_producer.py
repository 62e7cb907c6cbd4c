"""The producer against one real broker: placement, codecs, and faults on the wire."""

import random
import struct

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from harness import Api, Proxy, run_java, wait_until
from harness.java import PRODUCER_ORACLE
from harness.outbox import Numbers, lose_response

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
NOT_ENOUGH_REPLICAS, OUT_OF_ORDER_SEQUENCE_NUMBER = 19, 45


def generated_keys():
    """Every tail length, and bytes with the high bit set."""
    draw = random.Random(7).randbytes
    return sorted({b"TT0124", *(draw(1 + n % 40) for n in range(4000))})


def placements(db, kafka, topic, keys):
    db.sql("SELECT kafka_send(%s::text, k, ''::text) FROM unnest(%s::bytea[]) k", [topic, keys])
    return {record.key or b"": record.partition for record in kafka.read(topic, len(keys))}


def test_keys_go_where_java_puts_them(db, kafka, make_topic):
    keys = [b"", *generated_keys()]
    java = run_java(PRODUCER_ORACLE, "place", 15, input="".join(key.hex() + "\n" for key in keys))
    ours = placements(db, kafka, make_topic(partitions=15), keys)
    assert ours == dict(zip(keys, map(int, java.split()), strict=True))
    assert ours[b"TT0124"] == 10


@pytest.mark.parametrize(("ours", "theirs"), [("crc32", "consistent"), ("fnv1a", "fnv1a")])
def test_keys_go_where_librdkafka_puts_them(db, kafka, make_topic, ours, theirs):
    topic, keys, expected = make_topic(partitions=15), generated_keys(), {}
    db.configure({"partitioner": ours}, topic=topic)
    placed = placements(db, kafka, topic, keys)
    producer = Producer({**kafka.client_settings, "partitioner": theirs})
    for key in keys:
        producer.produce(
            topic, b"", key, on_delivery=lambda _, m: expected.update({m.key(): m.partition()})
        )
    producer.flush()
    assert placed == expected
    assert ours != "crc32" or placed[b"TT0124"] == 9


def test_round_robin_and_sticky(db, kafka, make_topic):
    in_turn, sticky = make_topic(partitions=3), make_topic(partitions=3)
    db.configure({"partitioner": "round_robin"}, topic=in_turn)
    db.configure({"partitioner.ignore.keys": True, "batch.size": 2000}, topic=sticky)
    for topic in in_turn, sticky:
        numbers = Numbers(db, kafka, topic)
        numbers.send(900)
        records = sorted(numbers.assert_once_in_order(), key=lambda record: int(record.value))
        switches = sum(
            a.partition != b.partition for a, b in zip(records, records[1:], strict=False)
        )
        assert {record.partition for record in records} == {0, 1, 2}
        assert switches == 899 if topic == in_turn else switches < 90


def first_batch(frame):
    """From its leader epoch, which is -1, and its magic."""
    return frame.data[frame.data.index(b"\xff\xff\xff\xff\x02") :]


def test_both_consumers_read_every_codec(proxied_db, proxy, kafka, make_topic):
    db, draw = proxied_db, random.Random(1).randbytes
    values = [b"", *(draw(n % 50) * 20 for n in range(1000)), b"large" * 60000]
    topics, seen = [make_topic() for _ in CODECS], []
    proxy.on_request(Api.PRODUCE, lambda frame: seen.append(first_batch(frame)[10] & 7))
    for number, (codec, topic) in enumerate(zip(CODECS, topics, strict=True)):
        db.configure({"compression.type": codec, "batch.size": 200000}, topic=topic)
        db.sql("SELECT kafka_send(%s::text, v) FROM unnest(%s::bytea[]) v", [topic, values])
        db.flush()
        assert set(seen) == {number}
        assert [record.value for record in kafka.read(topic, len(values))] == values
        seen.clear()
    java = run_java(
        PRODUCER_ORACLE, "read", kafka.bootstrap, ",".join(topics), len(values) * len(topics)
    )
    lines = [line.split(" ") for line in java.splitlines()]
    for topic in topics:
        assert [bytes.fromhex(value) for name, value in lines if name == topic] == values


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_batches_above_the_topics_limit_are_split(db, kafka, make_topic, codec):
    topic = make_topic(partitions=2, config={"max.message.bytes": 3000})
    db.configure({"compression.type": codec})
    numbers = Numbers(db, kafka, topic)
    numbers.send(3000)
    numbers.assert_once_in_order()


def produce_error(topic, error):
    """A response of version 9 to 12, for partition 0."""
    partition = struct.pack(">ihqqq", 0, error, -1, -1, -1) + b"\x01\x00\x00"
    name = bytes([len(topic) + 1]) + topic.encode()
    return b"\x00\x02" + name + b"\x02" + partition + b"\x00" + bytes(4) + b"\x00"


@pytest.mark.exactly_once
@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
@pytest.mark.parametrize("victim", [0, 1], ids=["first_ever", "first_of_five"])
def test_order_holds_when_a_batch_fails(proxied_db, proxy, kafka, topic, guarantee, victim):
    proxied_db.configure({"delivery.guarantee": guarantee, "batch.size": 2000})
    requests, errors = [], []

    def fail_one(frame):
        requests.append(frame)
        if len(requests) == victim + 1:
            frame.reply(produce_error(topic, NOT_ENOUGH_REPLICAS))

    def note_error(frame):
        errors.append(int.from_bytes(frame.data.partition(topic.encode())[2][5:7]))

    proxy.on_request(Api.PRODUCE, fail_one)
    proxy.on_response(Api.PRODUCE, note_error)
    numbers = Numbers(proxied_db, kafka, topic)
    numbers.send(500)
    numbers.assert_once_in_order()
    assert errors.count(OUT_OF_ORDER_SEQUENCE_NUMBER) == 4 * victim
    assert len(kafka.read(topic, committed=False)) == 500


@pytest.mark.exactly_once
@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_lost_acknowledgement_leaves_one_copy(proxied_db, proxy, kafka, topic, guarantee):
    proxied_db.configure({"delivery.guarantee": guarantee, "batch.size": 2000})
    numbers = Numbers(proxied_db, kafka, topic)
    for _ in range(2):
        lose_response(proxy, Api.PRODUCE, numbers)
    records = numbers.assert_once_in_order()
    assert len(kafka.read(topic, committed=False)) == len(records)
    offsets = proxied_db.sql("SELECT kafka_offset FROM kproducer.outbox ORDER BY 1")
    assert offsets == [(record.offset,) for record in records]


@pytest.mark.exactly_once
def test_a_proxy_forgets_idle_connections(proxied_db, proxy, kafka, topic):
    proxied_db.configure({"request.timeout.ms": 1500})
    numbers = Numbers(proxied_db, kafka, topic)
    numbers.deliver()
    proxy.forget_connections()
    numbers.send()
    numbers.assert_once_in_order()


def test_idle_connections_are_closed_and_reopened(proxied_db, proxy, kafka, topic):
    proxied_db.configure({"connections.max.idle.ms": 200})
    numbers, used = Numbers(proxied_db, kafka, topic), set()
    proxy.on_request(Api.PRODUCE, lambda frame: used.add(frame.connection))

    def has_reconnected():
        numbers.deliver()
        return len(used) > 1

    wait_until(has_reconnected, interval=0.4)
    numbers.assert_once_in_order()


@pytest.mark.parametrize("acks", [0, 1, -1])
def test_acks(proxied_db, proxy, kafka, topic, acks):
    proxied_db.configure({"delivery.guarantee": "none", "acks": acks, "client.id": "mine"})
    seen = set()
    # After the client id: no tags, and no transactional id.
    proxy.on_request(Api.PRODUCE, lambda frame: seen.add(frame.data.partition(b"mine\0\0")[2][:2]))
    numbers = Numbers(proxied_db, kafka, topic)
    numbers.send(100)
    numbers.assert_once_in_order()
    assert seen == {struct.pack(">h", acks)}
    known = proxied_db.value("SELECT count(kafka_offset) FROM kproducer.outbox")
    assert known == (100 if acks else 0)


@pytest.mark.exactly_once
def test_being_fenced_in_a_transaction(proxied_db, proxy, kafka, topic):
    proxied_db.configure({"transactional.id": topic})
    rival = Producer({**kafka.client_settings, "transactional.id": topic})
    numbers = Numbers(proxied_db, kafka, topic)
    numbers.deliver(10)
    proxy.on_request(Api.END_TXN, lambda _: rival.init_transactions(), times=1)
    numbers.send(10)
    numbers.assert_once_in_order()
    assert len(kafka.read(topic, committed=False)) == 30


def test_new_partitions_are_found(db, kafka, topic):
    db.configure({"metadata.max.age.ms": 200})
    numbers = Numbers(db, kafka, topic)
    numbers.deliver(20)
    kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()

    def uses_all():
        numbers.deliver(20)
        return db.value("SELECT count(DISTINCT kafka_partition) FROM kproducer.outbox") == 3

    wait_until(uses_all)
    numbers.assert_once_in_order()


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_topic_is_created_again_with_fewer_partitions(db, kafka, make_topic, guarantee):
    db.configure({"delivery.guarantee": guarantee})
    topic = make_topic(partitions=4)
    Numbers(db, kafka, topic).deliver(50)
    kafka.delete_topics(topic)
    kafka.create_topic(topic, partitions=2)
    numbers = Numbers(db, kafka, topic)
    numbers.send(50)
    db.flush()
    assert {int(record.value) for record in kafka.read(topic, 50)} == set(range(50))
    if guarantee == "exactly_once":
        numbers.assert_once_in_order()


def test_bootstrapping_again_when_every_broker_has_moved(make_db, kafka, topic, cleanup):
    front, old, new = (cleanup.enter_context(Proxy(kafka.bootstrap)) for _ in range(3))
    front.readdress = old.readdress
    db = make_db()
    db.configure({"bootstrap.servers": front.bootstrap})
    numbers = Numbers(db, kafka, topic)
    numbers.deliver(10)
    front.readdress = new.readdress
    old.refuse()
    numbers.send(10)
    numbers.assert_once_in_order()
    assert old.requests[Api.PRODUCE] and new.requests[Api.PRODUCE]
    assert not front.requests[Api.PRODUCE]
