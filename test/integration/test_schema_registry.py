"""How the relay deals with a schema registry, and how schemas get to the relay."""

import base64
import json
import ssl
import subprocess
import uuid

import pytest
from confluent_kafka.schema_registry import Schema

from harness import wait_until
from harness.decoding import decode, schema_id
from harness.process import HOST
from harness.registry import RegistryFront


@pytest.fixture
def avro_db(db, front, topic):
    db.configure({"schema.registry.url": front.url})
    db.configure(
        {"value.serializer": "io.confluent.kafka.serializers.KafkaAvroSerializer"}, topic=topic
    )
    return db


def wait_for_hold(db, words):
    query = "SELECT error FROM kproducer.held WHERE error LIKE '%%' || %s || '%%' LIMIT 1"
    return wait_until(lambda: db.value(query, [words]), what=f"a hold because of {words}")


def decoded(kafka, registry, topic, count):
    client = registry.client()
    return [decode(client, record.value) for record in kafka.read(topic, count)]


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_columns_are_added_under_a_backlog(avro_db, kafka, registry, topic, make_topic, format):
    db, other, client = avro_db, make_topic(), registry.client()
    db.configure({"value.serializer": format}, topic=topic)
    db.sql(f"""CREATE TABLE orders (id int PRIMARY KEY, note text);
               SELECT kproducer.capture('orders', '{topic}'); INSERT INTO orders VALUES (1, 'a')""")
    db.flush()
    client.set_compatibility(f"{topic}-value", "BACKWARD")
    db.sql("SELECT kproducer.pause()")
    db.sql("INSERT INTO orders VALUES (2, 'b')")
    db.sql("ALTER TABLE orders ADD optional int; INSERT INTO orders VALUES (3, 'c')")
    db.sql("ALTER TABLE orders ADD required int NOT NULL DEFAULT 7; INSERT INTO orders VALUES (4)")
    db.sql("SELECT kproducer.resume()")
    ids = [schema_id(record.value) for record in kafka.read(topic, 4)]
    last = decoded(kafka, registry, topic, 4)[-1]
    assert ids[0] == ids[1] and len(set(ids)) == len(client.get_versions(f"{topic}-value")) == 3
    assert (last["required"] if format == "avro" else last.required) == 7

    db.sql(
        "ALTER TABLE orders ALTER note TYPE bool USING true; INSERT INTO orders VALUES (5, true)"
    )
    db.sql("SELECT kafka_send(%s, 'flows')", [other])
    assert f'subject "{topic}-value"' in wait_for_hold(db, "HTTP 409")
    assert len(kafka.read(other, 1)) == 1 and len(kafka.read(topic)) == 4
    client.set_compatibility(f"{topic}-value", "NONE")
    assert len(kafka.read(topic, 5)) == 5


def test_an_outage_holds_one_topic_and_loses_no_order(
    avro_db, kafka, registry, front, topic, make_topic
):
    db, other = avro_db, make_topic()

    def send_and_see_the_other_topic_flow(round):
        for start in range(round * 1000, round * 1000 + 1000, 100):
            db.sql(
                "SELECT kafka_send(%s, n %% 3, n) FROM generate_series(%s::int, %s) n",
                [topic, start, start + 99],
            )
        db.sql("SELECT kafka_send(%s, 'flows')", [other])
        assert len(kafka.read(other, round + 1)) == round + 1

    front.flowing.clear()
    send_and_see_the_other_topic_flow(0)
    wait_for_hold(db, "has not answered")
    front.answer = (503, b"<html><h1>Service Unavailable \xff</h1></html>")
    front.flowing.set()
    send_and_see_the_other_topic_flow(1)
    wait_for_hold(db, "HTTP 503")
    front.answer = None
    send_and_see_the_other_topic_flow(2)

    numbers = decoded(kafka, registry, topic, 3000)
    for key in range(3):
        assert [n for n in numbers if n % 3 == key] == list(range(key, 3000, 3))
    calls = len(front.paths)
    send_and_see_the_other_topic_flow(3)
    assert len(front.paths) == calls < 30


@pytest.mark.parametrize("format", ["avro", "protobuf", "json_schema"])
@pytest.mark.parametrize("key", ["a", "a, b"])
def test_keys_do_not_move_when_a_column_is_added(avro_db, kafka, make_topic, format, key):
    db, topic = avro_db, make_topic(partitions=7)
    db.configure({"key.serializer": format, "value.serializer": format}, topic=topic)
    db.sql(f"""CREATE TABLE things (n int, a int, b text, PRIMARY KEY ({key}));
               SELECT kproducer.capture('things', '{topic}');
               INSERT INTO things SELECT 0, a, 'b' FROM generate_series(1, 20) a""")
    db.flush()
    before = [(record.partition, record.key) for record in kafka.read(topic)]
    db.sql("ALTER TABLE things ADD more int; COMMENT ON COLUMN things.a IS 'new'")
    db.sql("UPDATE things SET n = 1")
    db.flush()
    assert len(set(before)) == 20
    assert sorted((r.partition, r.key) for r in kafka.read(topic)) == sorted(before * 2)


@pytest.mark.parametrize("format", ["avro", "protobuf", "json_schema"])
def test_subject_strategies(avro_db, registry, topic, format):
    db, n = avro_db, f"n{uuid.uuid4().hex}"
    db.sql(f'CREATE SCHEMA {n}; CREATE TYPE {n}."R" AS (a int)')
    subjects = {
        "TopicName": f"{topic}-value",
        "RecordName": f"{n}.R",
        "TopicRecordName": f"{topic}-{n}.R",
    }
    for strategy, subject in subjects.items():
        named = f"io.confluent.kafka.serializers.subject.{strategy}Strategy"
        db.configure(
            {"value.serializer": format, "value.subject.name.strategy": named}, topic=topic
        )
        assert subject not in registry.client().get_subjects()
        db.sql(f"""SELECT kafka_send('{topic}', ROW(1)::{n}."R")""")
        db.flush()
        assert subject in registry.client().get_subjects()


def test_an_unknown_schema_is_held_until_somebody_registers_it(avro_db, kafka, registry, topic):
    schema = json.dumps({"type": "record", "name": "R", "fields": [{"name": "a", "type": "int"}]})
    avro_db.configure({"auto.register.schemas": False, "value.schema": schema}, topic=topic)
    avro_db.sql(f"""SELECT kafka_send('{topic}', '{{"a": 1}}')""")
    wait_for_hold(avro_db, "auto.register.schemas")
    assert f"{topic}-value" not in registry.client().get_subjects()
    registry.client().register_schema(f"{topic}-value", Schema(schema, "AVRO"))
    assert decoded(kafka, registry, topic, 1) == [{"a": 1}]


def test_tls_a_login_and_a_second_url(avro_db, kafka, registry, front, topic, cleanup, tmp_path):
    db, certificate, key = avro_db, tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = cleanup.enter_context(RegistryFront(registry, tls))
    secure.authorization = "Basic " + base64.b64encode(b"user:se:cret").decode()

    db.configure({"schema.registry.url": secure.url})
    db.sql("SELECT kafka_send(%s, 1)", [topic])
    wait_for_hold(db, "certificate")
    trust = {"schema.registry.ssl.truststore.certificates": certificate.read_text()}
    db.configure({**trust, "basic.auth.user.info": "user:mistaken"})
    assert "mistaken" not in wait_for_hold(db, "HTTP 401")
    front.answer = (503, b"")
    urls = f"{front.url}, {secure.url}/"
    db.configure({"schema.registry.url": urls, "basic.auth.user.info": "user:se:cret"})
    assert decoded(kafka, registry, topic, 1) == [1]

    secure.authorization = "Bearer token"
    db.configure({"bearer.auth.token": "token"})
    db.sql("SELECT kafka_send(%s, 2)", [topic])
    assert decoded(kafka, registry, topic, 2) == [1, 2]


def test_a_schema_is_stored_again_after_a_rollback(avro_db, kafka, registry, topic):
    send = f"SELECT kafka_send('{topic}', r) FROM (SELECT {{}} AS n) r"
    connection = avro_db.connect()
    connection.execute(f"BEGIN; {send.format(1)}; ROLLBACK")
    connection.execute(
        f"BEGIN; SAVEPOINT s; {send.format(2)}; ROLLBACK TO s; {send.format(3)}; COMMIT"
    )
    avro_db.sql(send.format(4))
    assert decoded(kafka, registry, topic, 2) == [{"n": 3}, {"n": 4}]
    assert avro_db.value("SELECT count(*) FROM kproducer.schemas") == 1


def test_senders_of_one_new_schema_neither_wait_nor_conflict(avro_db, kafka, registry, topic):
    avro_db.configure({"value.serializer": "protobuf"}, topic=topic)
    senders = [avro_db.connect() for _ in range(3)]
    for number, sender in enumerate(senders):
        sender.execute("SET lock_timeout = '5s'; BEGIN ISOLATION LEVEL SERIALIZABLE")
        sender.execute(f"SELECT kafka_send('{topic}', r) FROM (SELECT {number} AS n) r")
    for sender, end in zip(senders, ["ROLLBACK", "COMMIT", "COMMIT"], strict=True):
        sender.execute(end)
    assert [message.n for message in decoded(kafka, registry, topic, 2)] == [1, 2]
