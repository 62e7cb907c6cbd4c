"""Kafka 4 drops the transaction marker of a partition that has no leader (KAFKA-20734)."""

import threading
from itertools import count

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer

from harness import Api, Frame, KafkaCluster, Proxy, wait_until
from harness.outbox import assert_publishes, await_status, numbers, send_numbers
from harness.source import STOCK_SETTINGS, create_source, source_url

SUSPECTS = "SELECT count(*) FROM kproducer.suspect_partitions"
KEPT = "SELECT count(*) FROM kproducer.suspect_messages"
STEADY = 1


def test_both_groups_have_no_lag(db, kafka, topic):
    for first in (1, 4):
        send_numbers(db, topic, first, first + 2)
        db.flush()
    settings = dict(db.sql("SELECT name, value FROM kproducer.settings"))
    names = [group.group_id for group in kafka.admin.list_consumer_groups().result().valid]
    groups = [name for name in names if settings["transactional.id"] in name]
    assert len(groups) == 2
    for group in groups:
        asked = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        [committed] = asked[group].result().topic_partitions
        assert committed.offset == kafka.end_offsets(committed.topic)[committed.partition]


def test_rounds_do_not_wait_for_proof_of_their_markers(proxied_db, proxy, kafka, topic):
    assert_publishes(proxied_db, kafka, topic)
    before = proxy.requests.copy()
    for number in range(100):
        send_numbers(proxied_db, topic, number, number)
        proxied_db.flush()
    requests = proxy.requests - before
    assert requests[Api.END_TXN] >= 100
    assert requests[Api.LIST_OFFSETS] < 40
    assert requests[Api.ADD_PARTITIONS_TO_TXN] == requests[Api.INIT_PRODUCER_ID] == 0


def open_transaction(kafka, topic):
    settings = {"transactional.id": topic, "transaction.timeout.ms": 180_000}
    other = Producer({**kafka.client_settings, **settings})
    other.init_transactions()
    other.begin_transaction()
    other.produce(topic, b"0")
    other.flush()
    return other


def test_another_producers_open_transaction_delays_nothing(db, kafka, topic):
    other = open_transaction(kafka, topic)
    send_numbers(db, topic, 1, 3)
    db.flush()
    db.sql("SELECT pg_terminate_backend(%s, 30000)", [db.relay_pid()])
    send_numbers(db, topic, 4, 6)
    db.flush()
    assert db.value(SUSPECTS) == 0
    other.commit_transaction()
    assert numbers(kafka, topic, 7) == list(range(7))


class Outage:
    """A producer, and a topic whose only replica is on a broker that coordinates nothing."""

    def __init__(self, kafka, proxy, db):
        self.kafka, self.proxy, self.db = kafka, proxy, db
        self.node = max(kafka.nodes)
        self.topic = kafka.create_topic(replica_assignment=[[self.node]])
        self.other = kafka.create_topic(replica_assignment=[[STEADY]])
        db.configure({"bootstrap.servers": proxy.bootstrap})
        self.others = count(1)
        self.deliver_elsewhere()

    def deliver_elsewhere(self):
        number = next(self.others)
        send_numbers(self.db, self.other, number, number)
        assert numbers(self.kafka, self.other, number) == list(range(1, number + 1))

    def lose_marker(self, then, send=None):
        """Kills the broker when 100 records are acknowledged, and leaves their EndTxn to `then`."""
        done = threading.Event()

        def kill(frame):
            self.kafka.kill(self.node)
            then(frame)
            done.set()

        self.proxy.on_request(Api.END_TXN, kill, times=1)
        if send:
            send()
        else:
            send_numbers(self.db, self.topic, 1, 100)
        assert done.wait(60)

    def lose_commit_marker(self):
        self.lose_marker(lambda frame: None)
        wait_until(lambda: self.db.value(KEPT) == 100)
        assert await_status(self.db, last_error="may be hidden").pending == 0

    def end(self, last=100):
        self.kafka.start(self.node)
        assert numbers(self.kafka, self.topic, last) == list(range(1, last + 1))
        wait_until(lambda: self.db.value(SUSPECTS) + self.db.value(KEPT) == 0)

    def copies_written(self):
        return len(self.kafka.read(self.topic, committed=False))


def three_brokers(offsets_on=(STEADY, 2), **options):
    """Their internal topics lie on the first two, so that the last can die without more ado."""
    with KafkaCluster(nodes=3, properties={"min.insync.replicas": 1}, **options) as cluster:
        for name, nodes in ("__consumer_offsets", offsets_on), ("__transaction_state", (STEADY, 2)):
            config = {"cleanup.policy": "compact"}
            cluster.create_topic(name, 3, config, replica_assignment=[list(nodes)] * 3)
        yield cluster


@pytest.fixture(scope="module")
def cluster():
    yield from three_brokers()


@pytest.fixture
def outage(cluster, make_pg, cleanup):
    db = make_pg().admin
    db.sql("CREATE EXTENSION kproducer")
    return Outage(cluster.start(), cleanup.enter_context(Proxy(cluster.bootstrap)), db)


@pytest.mark.soak
def test_purge_gives_up_the_kept_messages_and_the_partition_is_still_freed(outage):
    db = outage.db
    outage.lose_commit_marker()
    db.sql("SELECT kproducer.purge()")
    assert db.value(KEPT) == 100
    assert db.value("SELECT kproducer.purge(undelivered => true)") == 100
    assert (db.value(KEPT), db.value(SUSPECTS)) == (0, 1)
    session, warnings = db.connect(), []
    session.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    session.execute("BEGIN; SELECT kproducer.drop_producer('default'); ROLLBACK")
    assert "may leave a Kafka transaction open" in warnings[0]

    outage.kafka.start(outage.node)
    send_numbers(db, outage.topic, 101, 101)
    db.flush()
    assert numbers(outage.kafka, outage.topic, 1) in ([101], list(range(1, 102)))
    wait_until(lambda: db.value(SUSPECTS) == 0)


@pytest.mark.soak
def test_a_commit_is_completed_without_a_further_send(outage):
    outage.lose_commit_marker()
    versions = []
    outage.proxy.on_request(Api.END_TXN, lambda frame: versions.append(frame.version))
    outage.deliver_elsewhere()
    outage.end()
    assert outage.copies_written() == 100
    assert max(versions) <= 4

    # An abort there can no longer take them, and transactions v2 is in use again.
    outage.proxy.on_request(Api.END_TXN, Frame.disconnect, times=1)
    outage.proxy.on_request(Api.TXN_OFFSET_COMMIT, Frame.disconnect, times=1)
    send_numbers(outage.db, outage.topic, 101, 110)
    assert numbers(outage.kafka, outage.topic, 110) == list(range(1, 111))
    assert versions[-1] >= 5


@pytest.mark.soak
def test_a_commit_is_completed_after_a_crash(outage):
    server = outage.db.cluster
    outage.proxy.on_response(Api.END_TXN, Frame.drop, times=1)
    outage.lose_marker(lambda frame: None)
    server.kill_backend(outage.db.relay_pid())
    wait_until(lambda: outage.db.value(KEPT) == 100)
    server.restart("immediate")
    outage.end()
    assert outage.copies_written() == 100


@pytest.mark.soak
def test_a_gateway_recovers_with_a_suspect(outage, make_pg):
    """Its term is checked after recovery, so storing the suspect must not wait for that."""
    source = create_source(make_pg(STOCK_SETTINGS))
    outage.db.configure({"source.url": source_url(source)})
    outage.lose_marker(lambda frame: None, lambda: send_numbers(source, outage.topic, 1, 100))
    wait_until(lambda: outage.db.value(KEPT) == 100)
    outage.end()
    assert outage.copies_written() == 100


@pytest.mark.soak
def test_an_interrupted_settlement_sends_the_messages_again_before_later_ones(outage):
    outage.lose_commit_marker()
    outage.db.configure({"retention.bytes": 0})
    send_numbers(outage.db, outage.topic, 101, 150)
    await_status(outage.db, held=50)
    hook = outage.proxy.on_request(Api.END_TXN, Frame.disconnect, times=1)
    outage.end(150)
    assert hook.calls == 1
    assert outage.copies_written() == 250


@pytest.mark.soak
def test_a_settlement_waits_for_an_older_transaction_of_another_producer(outage):
    other = open_transaction(outage.kafka, outage.topic)
    outage.lose_commit_marker()
    outage.kafka.start(outage.node)
    asked = outage.proxy.requests[Api.LIST_OFFSETS]
    wait_until(lambda: outage.proxy.requests[Api.LIST_OFFSETS] > asked + 4)
    assert outage.db.value(KEPT) == 100
    other.commit_transaction()
    assert numbers(outage.kafka, outage.topic, 101) == list(range(101))
    assert outage.copies_written() == 101


@pytest.mark.soak
def test_the_copies_of_a_replay_are_kept_and_sent_again(outage):
    db, replay = outage.db, "SELECT kproducer.replay(%s, '-infinity')"
    send_numbers(db, outage.topic, 1, 100)
    db.flush()
    db.sql("SELECT pg_terminate_backend(%s, 30000)", [db.relay_pid()])
    outage.lose_marker(lambda frame: None, lambda: db.sql(replay, [outage.topic]))
    wait_until(lambda: db.value(KEPT) == 100)
    outage.proxy.on_request(Api.END_TXN, Frame.disconnect, times=1)
    outage.kafka.start(outage.node)
    assert numbers(outage.kafka, outage.topic, 200) == list(range(1, 101)) * 2
    assert outage.copies_written() == 300


@pytest.mark.soak
@pytest.mark.parametrize("crash", [False, True])
def test_an_abort_is_completed_before_the_next_commit(outage, crash):
    def abort(frame):
        frame.drop()
        if crash:
            outage.db.cluster.kill_backend(outage.db.relay_pid())
        else:
            outage.db.sql("SELECT pg_terminate_backend(%s)", [outage.db.relay_pid()])

    outage.lose_marker(abort)
    await_status(outage.db, held=100)
    outage.deliver_elsewhere()
    outage.end()
    assert outage.copies_written() == 200


@pytest.mark.soak
def test_a_cursor_whose_marker_was_dropped_does_not_stop_recovery(make_db, cleanup):
    for kafka in three_brokers(offsets_on=[3]):
        outage = Outage(kafka, cleanup.enter_context(Proxy(kafka.bootstrap)), make_db())
        outage.lose_marker(lambda frame: None)
        wait_until(lambda outage=outage: outage.db.value(KEPT) == 100)
        outage.end()
        assert outage.copies_written() == 100
        assert "open on the cursor's group" in outage.db.cluster.log()
        outage.deliver_elsewhere()


@pytest.mark.soak
def test_status_names_the_partition_that_kafka_3_waits_for(make_db, cleanup):
    for kafka in three_brokers(version="3.9.1"):
        outage = Outage(kafka, cleanup.enter_context(Proxy(kafka.bootstrap)), make_db())
        outage.lose_marker(lambda frame: None)
        send_numbers(outage.db, outage.other, 2, 2)
        reason = f'partition 0 of topic "{outage.topic}" has no leader'
        await_status(outage.db, state="retrying", detail=reason)
        outage.db.cluster.restart("fast")
        await_status(outage.db, state="retrying", detail=reason)
        outage.end()
        assert numbers(kafka, outage.other, 2) == [1, 2]
