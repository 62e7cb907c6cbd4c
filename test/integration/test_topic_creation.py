"""topic.creation.default.*: the relay creates the topics that it finds missing."""

import uuid

import psycopg
import pytest
from confluent_kafka.admin import ConfigResource

from harness import Api, wait_until
from harness.outbox import await_status, send, values

STORED = """SELECT topic, substr(name, 24), value FROM kproducer.settings
            WHERE source = 'stored' AND name LIKE 'topic.creation.%' ORDER BY 1, 2"""


def creation(**settings) -> dict:
    return {f"topic.creation.default.{k.replace('_', '.')}": v for k, v in settings.items()}


@pytest.fixture
def new_name(kafka, cleanup):
    def make():
        name = f"new-{uuid.uuid4().hex[:12]}"
        cleanup.callback(kafka.delete_topics, name)
        return name

    return make


def shape(kafka, topic, *names) -> tuple:
    [described] = kafka.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return len(kafka.leaders(topic)), *(described.result()[name].value for name in names)


def test_topics_get_the_producers_defaults_and_their_own(db, kafka, make_topic, new_name):
    plain, special, existing = new_name(), new_name(), make_topic()
    db.configure(creation(partitions=3, retention_ms=86400000, cleanup_policy="compact,delete"))
    db.configure(creation(partitions=2, replication_factor=1, retention_ms=-1), topic=special)
    db.sql("SELECT kafka_send(t, 'k', 'v') FROM unnest(%s::text[]) t", [[plain, special, existing]])
    db.flush()
    names = "retention.ms", "cleanup.policy"
    assert shape(kafka, plain, *names) == (3, "86400000", "compact,delete")
    assert shape(kafka, special, *names) == (2, "-1", "compact,delete")
    assert shape(kafka, existing, "cleanup.policy") == (1, "delete")
    assert [values(kafka, topic) for topic in (plain, special, existing)] == [["v"]] * 3


def test_only_topics_with_a_setting_are_created(db, kafka, new_name):
    wanted, other = new_name(), new_name()
    db.configure(creation(cleanup_policy="compact"), topic=wanted)
    for topic in (other, wanted):
        send(db, topic, "k", "v")
    assert values(kafka, wanted, 1) == ["v"]
    await_status(db, pending=0, held=1)
    assert other not in kafka.admin.list_topics().topics


@pytest.mark.parametrize(
    ("name", "wrong", "right", "error"),
    [
        ("replication_factor", 3, -1, "INVALID_REPLICATION_FACTOR"),
        ("retention_msec", 1, None, "retention.msec"),
    ],
)
def test_refusal_holds_the_messages_until_it_is_mended(
    db, kafka, topic, new_name, name, wrong, right, error
):
    missing = new_name()
    db.configure(creation(partitions=1, **{name: wrong}))
    send(db, missing, "k", "waits")
    send(db, topic, "k", "goes on")
    assert values(kafka, topic, 1) == ["goes on"]
    wait_until(lambda: error in (db.value("SELECT error FROM kproducer.held") or ""))
    db.configure(creation(**{name: right}))
    assert values(kafka, missing, 1) == ["waits"]


def test_lost_answer_and_a_deleted_topic(proxied_db, proxy, kafka, new_name):
    db, name = proxied_db, new_name()
    db.configure(creation(partitions=2))
    await_status(db, state="idle")
    proxy.on_response(Api.CREATE_TOPICS, lambda frame: frame.disconnect(), times=1)
    send(db, name, "k", "first")
    assert values(kafka, name, 1) == ["first"]
    db.flush()

    kafka.delete_topics(name)
    wait_until(lambda: name not in kafka.admin.list_topics().topics)
    send(db, name, "k", "second")
    db.flush()
    assert (values(kafka, name), shape(kafka, name)) == (["second"], (2,))


def test_many_topics_are_created_together(proxied_db, proxy, kafka, new_name):
    db, names, refused = proxied_db, [new_name() for _ in range(20)], new_name()
    db.configure(creation(partitions=1))
    db.configure(creation(cleanup_policy="none"), topic=refused)
    await_status(db, state="idle")
    bodies = []
    proxy.on_request(Api.CREATE_TOPICS, lambda frame: bodies.append(bytes(frame.data)))
    db.sql("SELECT kafka_send(t, 'k', t) FROM unnest(%s::text[]) t", [[*names, refused]])
    await_status(db, pending=0, held=1)
    assert db.value("SELECT count(*) FROM kproducer.outbox WHERE state = 'delivered'") == 20
    assert any(all(name.encode() in body for name in names) for body in bodies)
    wait_until(lambda: "INVALID_CONFIG" in db.value("SELECT error FROM kproducer.held"))
    assert values(kafka, names[-1]) == [names[-1]]


def test_each_configuration_is_a_setting_of_its_own(db, kafka):
    db.configure("Topic.Creation.Default.A.b = 1\ntopic.creation.default.a.b=2\n")
    db.configure({"topic.creation.enable": True, **creation(include=".*", c=3, d=4)})
    db.configure(creation(c=5), topic="t")
    db.configure(creation(d=None))
    assert db.sql(STORED) == [("t", "c", "5"), (None, "a.b", "2"), (None, "c", "3")]
    db.configure({"bootstrap.servers": kafka.bootstrap, **creation(c=6, e=7)}, replace=True)
    assert db.sql(STORED) == [("t", "c", "5"), (None, "c", "6"), (None, "e", "7")]
    for bad in ({"": 1}, {"a=b": 1}, {"a": "1\nb=2"}, {"partitions": 0}):
        with pytest.raises((psycopg.DataError, psycopg.errors.InvalidName)):
            db.configure(creation(**bad))
