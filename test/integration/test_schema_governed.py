"""Schemas that someone else registers: the latest version, an id, references, and OAuth."""

import base64
import io
import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import psycopg
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from harness import wait_until
from harness.decoding import avro_record, decode, protobuf_class, schema_id
from harness.mocks import WebServer
from harness.process import HOST

LATEST = {"auto.register.schemas": False, "use.latest.version": True}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}
ORDER = avro_record(
    "shop.Order",
    orderId="long",
    total=MONEY,
    placed={"type": "long", "logicalType": "timestamp-millis"},
    code="string",
    note={"type": ["null", "string"], "default": None},
)
ROW = """(SELECT 7 AS order_id, 1.5 AS total, timestamptz '2024-01-01 02:00+02' AS placed,
                 42 AS code, '{"a": [1]}'::jsonb AS note)"""
DECODED = {"orderId": 7, "total": Decimal("1.50"), "placed": datetime(2024, 1, 1, tzinfo=UTC)}
DECODED |= {"code": "42", "note": '{"a": [1]}'}


@pytest.fixture
def govern(db, front, topic):
    def configure(format="avro", settings=LATEST):
        db.configure({"schema.registry.url": front.url})
        db.configure({"value.serializer": format} | settings, topic=topic)

    return configure


@pytest.fixture
def register(registry, topic):
    def add(schema, format="AVRO", subject=f"{topic}-value", references=()):
        text = schema if isinstance(schema, str) else json.dumps(schema)
        listed = [SchemaReference(**reference) for reference in references]
        return registry.client().register_schema(subject, Schema(text, format, listed))

    return add


@pytest.fixture
def values(kafka, registry, topic):
    def read(count):
        client = registry.client()
        return [decode(client, record.value) for record in kafka.read(topic, count)]

    return read


def wait_for_hold(db, words):
    query = "SELECT error FROM kproducer.held WHERE strpos(error, %s) > 0 LIMIT 1"
    return wait_until(lambda: db.value(query, [words]), what=f"a hold because of {words}")


def test_rows_json_text_and_bytes_get_the_latest_schema(
    db, kafka, registry, topic, govern, register, values
):
    register(avro_record("shop.Order", orderId="long"))
    latest = register(ORDER)
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, ORDER, DECODED)
    document = json.dumps(DECODED, default=str)
    govern()
    db.sql(f"SELECT kafka_send('{topic}', r) FROM {ROW} r")
    for cast in ("text", "json", "jsonb"):
        db.sql(f"SELECT kafka_send(%s, %s::{cast})", [topic, document])
    db.sql("SELECT kafka_send(%s, %s)", [topic, encoded.getvalue()])
    assert values(5) == [DECODED] * 5
    assert {r.value for r in kafka.read(topic)} == {b"\0" + latest.to_bytes(4) + encoded.getvalue()}
    assert len(registry.client().get_versions(f"{topic}-value")) == 2


def test_nothing_is_lost_before_the_schema_is_known(
    db, kafka, front, topic, govern, register, values
):
    def send(start):
        db.sql(f"""SELECT kafka_send('{topic}', i % 3, r)
                   FROM generate_series({start}, {start + 99}) i, LATERAL (SELECT i AS n) r""")

    govern()
    front.flowing.clear()
    send(0)
    wait_for_hold(db, "has not answered")
    front.flowing.set()
    send(100)
    wait_for_hold(db, "use.latest.version needs a schema")
    register(avro_record("R", n="int"))
    send(200)
    numbers = [value["n"] for value in values(300)]
    assert all([n for n in numbers if n % 3 == k] == list(range(k, 300, 3)) for k in range(3))


def test_a_new_version_is_taken_up_and_an_outage_does_not_matter(
    db, kafka, front, topic, govern, register
):
    def id_of_next_message():
        db.sql("SELECT kafka_send(%s, '{}')", [topic])
        db.flush()
        return schema_id(kafka.read(topic)[-1].value)

    first = register(avro_record("R", a=["null", "int"]))
    govern(settings=LATEST | {"latest.cache.ttl.sec": 1})
    assert id_of_next_message() == first
    second = register(avro_record("R", a=["null", "long"]))
    wait_until(lambda: id_of_next_message() == second, what="the new version")
    front.answer, asked = (503, b""), len(front.paths)
    wait_until(lambda: id_of_next_message() == second and len(front.paths) > asked + 1)
    assert db.value("SELECT count(*) FROM kproducer.held") == 0


def test_a_captured_row_that_does_not_fit_waits_for_the_next_version(
    db, kafka, registry, topic, govern, register, values
):
    register(avro_record("Key", id="string"), subject=f"{topic}-key")
    register(avro_record("Item", id="string"))
    govern(settings=LATEST | {"key.serializer": "avro", "latest.cache.ttl.sec": -1})
    db.sql(f"""CREATE TABLE items (id text PRIMARY KEY);
               SELECT kproducer.capture('items', '{topic}');
               INSERT INTO items VALUES ('{{a')""")
    db.flush()
    db.sql("ALTER TABLE items ADD size int; INSERT INTO items VALUES ('b', 2)")
    assert 'field "size"' in wait_for_hold(db, "the value does not fit schema id")
    register(avro_record("Item", id="string", size=["null", "int"]))
    wait_until(
        lambda: db.sql("SELECT kproducer.retry_topic(%s)", [topic]) and kafka.read(topic)[1:]
    )
    assert values(2) == [{"id": "{a"}, {"id": "b", "size": 2}]
    keys = [decode(registry.client(), record.key) for record in kafka.read(topic)]
    assert keys == [{"id": "{a"}, {"id": "b"}]


def test_an_id_is_used_whatever_is_the_latest(db, kafka, topic, govern, register):
    of_value = register(avro_record("V", a="int"))
    of_key = register('"long"', subject=f"{topic}-key")
    register(avro_record("V", a="long"))
    ids = {"use.schema.id": 2**31 - 1, "key.use.schema.id": of_key, "key.serializer": "avro"}
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="auto.register.schemas=true"):
        govern(settings=ids)
    govern(settings=ids | {"auto.register.schemas": False})
    db.sql("""SELECT kafka_send(%s, 1, '{"a": 2}')""", [topic])
    wait_for_hold(db, "check use.schema.id")
    db.configure({"use.schema.id": of_value}, topic=topic)
    (record,) = kafka.read(topic, 1)
    assert record.key == b"\0" + of_key.to_bytes(4) + b"\x02"
    assert record.value == b"\0" + of_value.to_bytes(4) + b"\x04"


def test_json_and_protobuf(db, kafka, topic, govern, register, values):
    draft = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
    register(draft | {"properties": {"a": {"type": "integer"}}}, "JSON")
    govern("json_schema")
    db.sql(f"""SELECT kafka_send('{topic}', r), kafka_send('{topic}', '{{"a": 2}}')
               FROM (SELECT 1 AS a) r""")
    assert values(2) == [{"a": 1}, {"a": 2}]

    proto = 'syntax = "proto3"; package n; message A { int32 a = 1; } message B { int32 b = 2; }'
    govern("protobuf")
    encoded = protobuf_class(proto)(a=5).SerializeToString()
    db.sql("SELECT kafka_send(%s, %s)", [topic, encoded])
    wait_for_hold(db, "PROTOBUF")
    latest = register(proto, "PROTOBUF")
    db.configure({"value.schema": "package n; message B {}"}, topic=topic)
    db.sql("SELECT kafka_send(%s, %s)", [topic, b"\x10\x01"])
    prefix = b"\0" + latest.to_bytes(4)
    expected = [prefix + b"\0" + encoded, prefix + b"\x02\x02\x10\x01"]
    assert [record.value for record in kafka.read(topic, 4)[2:]] == expected
    with pytest.raises(psycopg.errors.DatatypeMismatch, match="already encoded"):
        db.sql("SELECT kafka_send(%s, ROW(1))", [topic])


@pytest.mark.parametrize("given", [False, True])
def test_references_and_a_union_of_events(db, kafka, front, topic, govern, register, given):
    def referring(name, schema, *references):
        register(schema, subject=f"{topic}-{name}", references=references)
        return {"name": f"shop.{name}", "subject": f"{topic}-{name}", "version": 1}

    types = {"Id": avro_record("shop.Id", n="int")}
    types |= {name: avro_record(f"shop.{name}", id="shop.Id") for name in ("Paid", "Shipped")}
    shared = referring("Id", types["Id"])
    events = [referring(name, types[name], shared) for name in ("Paid", "Shipped")]
    union = ["shop.Paid", "shop.Shipped"]
    if given:
        govern(settings={"value.schema": union, "value.schema.references": events})
    else:
        register(union, references=events)
        govern()
    db.sql(f"""CREATE TYPE id AS (n int); CREATE TYPE paid AS (id id);
               CREATE TYPE shipped AS (id id);
               SELECT kafka_send('{topic}', ROW(ROW(1))::shipped),
                      kafka_send('{topic}', ROW(ROW(2))::paid),
                      kafka_send('{topic}', '{{"shop.Shipped": {{"id": {{"n": 3}}}}}}')""")
    whole = [*types.values()][1:]
    whole[0] = avro_record("shop.Paid", id=types["Id"])
    bodies = [io.BytesIO(record.value[5:]) for record in kafka.read(topic, 3)]
    assert [fastavro.schemaless_reader(b, whole, return_record_name=True) for b in bodies] == [
        (f"shop.{name}", {"id": {"n": n}})
        for name, n in [("Shipped", 1), ("Paid", 2), ("Shipped", 3)]
    ]


def test_a_given_schema_is_sent_with_its_references_and_normalized(
    db, kafka, front, topic, govern, register
):
    register('syntax = "proto3"; package m; message M { int32 a = 1; }', "PROTOBUF", f"{topic}-m")
    proto = 'syntax = "proto3"; import "m.proto"; message R { m.M m = 1; }'
    references = [{"name": "m.proto", "subject": f"{topic}-m", "version": 1}]
    settings = {"value.schema": proto, "value.schema.references": references}
    govern("protobuf", settings | {"normalize.schemas": True})
    db.sql("SELECT kafka_send(%s, ''::bytea)", [topic])
    kafka.read(topic, 1)
    assert front.paths[-1].endswith(f"/subjects/{topic}-value/versions?normalize=true")
    assert json.loads(front.last_body)["references"] == references


def test_the_relay_outlives_what_it_cannot_encode(db, topic, govern, register):
    register(avro_record("R", next=["null", "R"]))
    govern()
    relay = wait_until(lambda: db.value("SELECT pid FROM kproducer.status"))
    deep = ['{"next":' * depth + "null" + "}" * depth for depth in range(2000, 30000, 2000)]
    for text in ["", "{", "[]", '{"next": "\\u0000"}', *deep, "{}"]:
        db.sql("SELECT kafka_send(%s, %s::text)", [topic, text])
    wait_until(lambda: db.value("SELECT pending = 0 FROM kproducer.status"))
    reasons = {error for (error,) in db.sql("SELECT error FROM kproducer.held")}
    assert any("nested too deeply" in reason for reason in reasons)
    assert all("does not fit schema id" in reason for reason in reasons)
    assert db.value("SELECT pid FROM kproducer.status") == relay


@pytest.mark.parametrize("mangled", [8, pytest.param(80, marks=pytest.mark.soak)])
def test_mangled_answers_lose_nothing(db, kafka, make_topic, cleanup, mangled):
    chance, topics = random.Random(19), [make_topic() for _ in range(8)]
    part = {"id": 2, "schema": json.dumps(avro_record("n.Part", a="int"))}
    whole = {"id": 1, "schema": json.dumps(avro_record("R", part="n.Part"))}
    whole["references"] = [{"name": "n.Part", "subject": "part", "version": 1}]
    endless = {"references": [{"name": "x", "subject": "part", "version": 1}] * 201}
    odd = [None, -1, 1.5, 2**31, "", "\0", "[" * 50000, [], {}, [{}], [None], "PROTOBUF", '"x"']
    answers = []

    def answer(request):
        right = part if "/part/" in request.path else whole
        answers.append(right)
        if len(answers) > mangled:
            return 200, json.dumps(right)
        if len(answers) % 8 == 0:
            return 200, json.dumps(right | endless)[: chance.choice([20, None])]
        name = chance.choice(["schema", "schemaType", "references"])
        return 200, json.dumps(right | {name: chance.choice(odd)})

    url = f"http://{HOST}:{cleanup.enter_context(WebServer(answer)).port}"
    db.configure({"schema.registry.url": url, "value.serializer": "avro"} | LATEST)
    for topic in topics:
        db.sql("""SELECT kafka_send(%s, '{"part": {"a": 1}}')""", [topic])
    wait_until(lambda: len(answers) > mangled, 150)
    assert {kafka.read(topic, 1)[0].value for topic in topics} == {b"\0\0\0\0\1\2"}


def test_another_encoding(pg, kafka, registry, topic, register, values, cleanup):
    db = pg.create_database(options="TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    cleanup.callback(pg.drop_database, db)
    register(avro_record("R", name="string"))
    settings = {"bootstrap.servers": kafka.bootstrap, "schema.registry.url": registry.url}
    db.configure(settings | LATEST | {"value.serializer": "avro"})
    db.sql("SELECT kafka_send(%s, r) FROM (SELECT chr(233) AS name) r", [topic])
    assert values(1) == [{"name": "é"}]


def test_an_admin_cannot_send_stored_credentials_elsewhere(db, front):
    secrets = {"sasl.oauthbearer.client.secret": "a", "bearer.auth.client.secret": "b"}
    db.configure(secrets | {"bearer.auth.credentials.source": "OAUTHBEARER"})
    admin = db.connect()
    admin.execute("SET ROLE kproducer_admin")
    inherit = {"bearer.auth.credentials.source": "SASL_OAUTHBEARER_INHERIT"}
    for change, secret in [
        ({"bearer.auth.issuer.endpoint.url": front.url}, "bearer.auth.client.secret"),
        (inherit | {"bearer.auth.client.secret": None}, "sasl.oauthbearer.client.secret"),
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=secret):
            admin.execute("SELECT kproducer.configure(%s)", [json.dumps(change)])


@pytest.mark.parametrize("source", ["OAUTHBEARER", "SASL_OAUTHBEARER_INHERIT"])
def test_oauth(db, pg, kafka, front, topic, govern, cleanup, source):
    requests, secret = [], "s3cr3t-of-the-client"

    def issue(request):
        login = base64.b64decode(request.headers["Authorization"].split()[1]).decode()
        if login != f"app:{secret}":
            return 401, json.dumps({"error": "invalid_client", "error_description": login})
        requests.append(request)
        return 200, json.dumps({"access_token": f"t0ken{len(requests)}", "expires_in": 3600})

    def send(query):
        db.sql(f"SELECT kafka_send('{topic}', r) FROM (SELECT {query}) r")

    url = f"http://{HOST}:{cleanup.enter_context(WebServer(issue)).port}/token"
    prefix = "bearer.auth" if source == "OAUTHBEARER" else "sasl.oauthbearer"
    settings = {f"{prefix}.client.id": "app", f"{prefix}.scope": "read write"}
    if source == "OAUTHBEARER":
        settings |= {f"{prefix}.issuer.endpoint.url": url, f"{prefix}.identity.pool.id": "pool-1"}
    else:
        settings |= {f"{prefix}.token.endpoint.url": url}
        settings |= {f"{prefix}.extensions": "logicalCluster=lkc-1,identityPoolId=pool-1"}
    settings |= {"bearer.auth.credentials.source": source, "bearer.auth.logical.cluster": "lsrc-1"}
    govern(settings={})
    db.configure(settings | {f"{prefix}.client.secret": f"not-{secret}"})
    send("1 AS a")
    assert secret not in wait_for_hold(db, "HTTP status 401 (invalid_client)")

    front.authorization = "Bearer t0ken2"  # as if the first had been revoked
    db.configure({f"{prefix}.client.secret": secret})
    kafka.read(topic, 1)
    assert front.last_headers["target-sr-cluster"] == "lsrc-1"
    assert front.last_headers["Confluent-Identity-Pool-Id"] == "pool-1"
    assert requests[-1].body == "grant_type=client_credentials&scope=read%20write"

    send("1 AS a, 2 AS b")
    kafka.read(topic, 2)
    assert len(requests) == 2
    assert secret not in pg.log() and "t0ken" not in pg.log()


def test_a_value_that_does_not_fit_is_mended_in_its_stored_form(
    db, topic, govern, register, values
):
    register(avro_record("R", a="int"))
    govern()
    message = db.value("""SELECT kafka_send(%s, '{"a": "one"}'::jsonb)""", [topic])
    wait_until(lambda: db.sql("SELECT error_code FROM kproducer.held") == [("SCHEMA_MISMATCH",)])
    db.sql("""SELECT kproducer.retry(%s, value => '{"a": 1}')""", [message])
    assert values(1) == [{"a": 1}]


def test_json_is_no_mend_for_an_encoded_value(db, topic, govern):
    govern(settings={})
    query = "SELECT kafka_send(%s, 'k', t, partition => 5) FROM (SELECT 1 AS a) AS t"
    message = db.value(query, [topic])
    wait_until(lambda: db.sql("SELECT id FROM kproducer.held"))
    with pytest.raises(psycopg.Error, match="is JSON, but the message is in format AVRO"):
        db.sql("""SELECT kproducer.retry(%s, value => '{"a": 2}')""", [message])


def test_dead_letters_have_the_ids_of_their_own_topic(db, kafka, registry, make_topic, govern):
    picky, dead = make_topic(config={"cleanup.policy": "compact"}), make_topic()
    govern()
    registry.client().register_schema(
        f"{picky}-value", Schema(json.dumps(avro_record("R", a="int")), "AVRO")
    )
    settings = {"value.serializer": "avro", "errors.deadletterqueue.topic.name": dead}
    db.configure(settings | LATEST, topic=picky)
    db.sql(
        """SELECT kafka_send(%(t)s, '{"a": 1}'::jsonb),
                  kafka_send(%(t)s, 'k', '{"a": "x"}'::jsonb)""",
        {"t": picky},
    )
    keyless, unfit = kafka.read(dead, 2)
    assert decode(registry.client(), keyless.value) == {"a": 1}
    assert json.loads(unfit.value) == {"a": "x"}
    assert unfit.header("__connect.errors.stage") == b"VALUE_CONVERTER"
    assert not [s for s in registry.client().get_subjects() if s.startswith(dead)]
