"""Avro, Protobuf and JSON Schema, through a real registry to confluent-kafka's deserializers."""

import io
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pytest
from fastavro.utils import generate_many
from google.protobuf.json_format import MessageToDict
from psycopg.types.json import Jsonb

from harness import wait_until
from harness.decoding import avro_record, decode, protobuf_class, schema_id

FORMATS = ["avro", "protobuf", "json_schema"]
ID = uuid.UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
LONG_TEXT = "é" * 9000
EVERYTHING = f"""
    CREATE TYPE mood AS ENUM ('calm');
    CREATE DOMAIN price AS numeric(8, 2);
    CREATE TYPE place AS (name text, floor int);
    CREATE TABLE everything (
        flag bool, small int2, whole int4, big int8, single float4, wide float8, cost price,
        words text, data bytea, doc jsonb, id uuid, day date, clock time, local timestamp,
        instant timestamptz, span interval, feeling mood, numbers int[], home place,
        visited place[], "odd name" int, odd_name int, "1é" int);
    INSERT INTO everything VALUES (
        false, -32768, 0, -9223372036854775808, 1.5, 1e300, -0.01, '{LONG_TEXT}', '\\x00ff',
        '{{"a": [1]}}', '{ID}', '1969-12-31', '23:59:59.000001', '2024-02-29 12:00:00.5',
        '2024-06-01 02:00+02', '1 day', 'calm', '{{1,-300}}', '(a,)', '{{"(b,2)"}}', 1, 2, 3);
    INSERT INTO everything DEFAULT VALUES"""
ODD_NAMES = {"odd_name_2": 1, "odd_name": 2, "_1_u00e9": 3}


@pytest.fixture
def use(db, registry, topic):
    def configure(format, **more):
        db.configure({"schema.registry.url": registry.url})
        settings = {"value.serializer": format} | {k.replace("_", "."): v for k, v in more.items()}
        db.configure(settings, topic=topic)

    return configure


@pytest.fixture
def decoded(db, kafka, registry, topic):
    def read():
        db.flush()
        client = registry.client()
        return [decode(client, record.value) for record in kafka.read(topic)]

    return read


def test_avro_of_every_type(db, topic, use, decoded):
    use("avro")
    db.sql(f"{EVERYTHING}; SELECT kafka_send('{topic}', e) FROM everything e")
    full, empty = decoded()
    assert empty == dict.fromkeys(full)
    assert full == ODD_NAMES | {
        **{"flag": False, "small": -32768, "whole": 0, "big": -(2**63), "single": 1.5},
        **{"wide": 1e300, "cost": Decimal("-0.01"), "words": LONG_TEXT, "data": b"\x00\xff"},
        **{"doc": '{"a": [1]}', "id": ID, "day": date(1969, 12, 31), "clock": time(23, 59, 59, 1)},
        "local": datetime(2024, 2, 29, 12, 0, 0, 500000),
        "instant": datetime(2024, 6, 1, tzinfo=UTC),
        **{"span": "1 day", "feeling": "calm", "numbers": [1, -300]},
        **{"home": {"name": "a", "floor": None}, "visited": [{"name": "b", "floor": 2}]},
    }


@pytest.mark.parametrize("format", ["avro", "json_schema"])
@pytest.mark.parametrize("precision", ["microseconds", "milliseconds"])
def test_the_relay_encodes_every_type_as_the_sender_does(db, kafka, topic, use, format, precision):
    send = f"SELECT kafka_send('{topic}', e) FROM everything e"
    use(format, avro_time_precision=precision)
    db.sql(f"{EVERYTHING}; ALTER TABLE everything DROP odd_name; {send}")
    db.flush()
    use(format, auto_register_schemas=False, use_latest_version=True)
    db.sql(send)
    values = [record.value for record in kafka.read(topic, 4)]
    assert values[:2] == values[2:]


def test_protobuf_of_every_type(db, topic, use, decoded):
    use("protobuf")
    db.sql(f"{EVERYTHING}; SELECT kafka_send('{topic}', e) FROM everything e")
    full, empty = (MessageToDict(m, preserving_proto_field_name=True) for m in decoded())
    assert empty == {}
    assert full == ODD_NAMES | {
        **{"flag": False, "small": -32768, "whole": 0, "big": str(-(2**63)), "single": 1.5},
        **{"wide": 1e300, "cost": "-0.01", "words": LONG_TEXT, "data": "AP8="},
        **{"doc": '{"a": [1]}', "id": str(ID), "day": {"year": 1969, "month": 12, "day": 31}},
        "clock": {"hours": 23, "minutes": 59, "seconds": 59, "nanos": 1000},
        **{"local": "2024-02-29T12:00:00.500Z", "instant": "2024-06-01T00:00:00Z"},
        **{"span": "1 day", "feeling": "calm", "numbers": [1, -300]},
        **{"home": {"name": "a"}, "visited": [{"name": "b", "floor": 2}]},
    }


def test_json_of_every_type_is_valid_by_its_schema(db, topic, use, decoded):
    use("json_schema")
    db.sql(f"""{EVERYTHING};
               INSERT INTO everything (wide, numbers) VALUES ('-1e-300', '{{{{1}},{{NULL}}}}');
               SELECT kafka_send('{topic}', e) FROM everything e""")
    assert decoded() == [row for (row,) in db.sql("SELECT to_json(e) FROM everything e")]


@pytest.mark.parametrize("format", FORMATS)
def test_values_that_are_not_rows(db, kafka, topic, registry, use, format):
    use(format, key_serializer=format)
    db.sql(f"SELECT kafka_send('{topic}', 42, ARRAY['a']); SELECT kafka_send('{topic}', 7, NULL)")
    db.flush()
    one, tombstone = kafka.read(topic)
    key, value = (decode(registry.client(), data) for data in (one.key, one.value))
    if format == "protobuf":
        key, value = key.value, list(value.value)
    assert (key, value, tombstone.value) == (42, ["a"], None)


@pytest.mark.parametrize("format", FORMATS)
def test_captured_decimals_are_exact(db, kafka, topic, use, decoded, format):
    use(format)
    db.sql(f"""
        CREATE TABLE amounts (id serial PRIMARY KEY, a numeric(20, 3), b numeric(5), c numeric);
        SELECT kproducer.capture('amounts', '{topic}');
        INSERT INTO amounts (a, b, c) SELECT n, n, n
            FROM unnest('{{-76.760,1e2,128,-128,0}}'::numeric[]) n;
        INSERT INTO amounts (a, b, c) VALUES (-99999999999999999.999, 99999, 1e-30 + 1e30)""")
    rows = decoded()
    if format == "json_schema":
        rows = [json.loads(r.value[5:], parse_float=Decimal) for r in kafka.read(topic)]
    elif format == "protobuf":
        rows = [MessageToDict(row) for row in rows]
    expected = db.sql("SELECT a::text, b::text, c::text FROM amounts ORDER BY id")
    assert [tuple(str(row[column]) for column in "abc") for row in rows] == expected


def test_avro_decimals_have_javas_bytes(db, kafka, topic, use):
    generator = random.Random(44)
    numbers = [
        sign * (256**n // 2 + near) for n in range(15) for near in (-1, 0, 1) for sign in (1, -1)
    ]
    numbers += [generator.randrange(-(10**n), 10**n) for n in range(38) for _ in range(20)]
    use(
        "avro",
        value_schema='{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 4}',
    )
    db.sql(
        "SELECT kafka_send(%s, (n || 'e-4')::numeric) FROM unnest(%s::text[]) n",
        [topic, [*map(str, numbers)]],
    )
    db.flush()
    for number, record in zip(numbers, kafka.read(topic), strict=True):
        shortest = (number if number >= 0 else ~number).bit_length() // 8 + 1
        assert record.value[6:] == number.to_bytes(shortest, "big", signed=True)


@pytest.mark.parametrize("format", ["avro", "json_schema"])
def test_a_number_has_one_type_and_nan_is_held(db, topic, use, decoded, format):
    use(format)
    db.sql(f"""CREATE TABLE prices (id serial PRIMARY KEY, price numeric(6, 2));
               SELECT kproducer.capture('prices', '{topic}');
               INSERT INTO prices (price) VALUES ('NaN'), (1.5)""")
    reason = wait_until(lambda: db.value("SELECT error FROM kproducer.held"))
    assert 'field "price"' in reason and "NaN" in reason
    db.sql("SELECT kproducer.discard_topic(%s)", [topic])
    assert decoded() == [{"id": 2, "price": 1.5}]
    assert "string" not in db.value("SELECT definition FROM kproducer.schemas")


@pytest.mark.parametrize("format", ["avro", "protobuf"])
def test_extreme_times_are_exact_or_held(db, topic, use, decoded, format):
    use(format)
    db.sql(f"""
        CREATE TABLE times (id serial PRIMARY KEY, day date, instant timestamptz);
        SELECT kproducer.capture('times', '{topic}');
        INSERT INTO times (day, instant) VALUES
            ('0001-01-01', '0001-01-01 00:00+00'), ('infinity', NULL), (NULL, '-infinity'),
            (NULL, '294276-12-31 00:00+00'), ('1969-12-31', '1969-12-31 23:59:59.999999+00')""")
    held = "SELECT array_agg(error ORDER BY id) FROM kproducer.held HAVING count(*) = 3"
    reasons = wait_until(lambda: db.value(held), what="three holds")
    assert 'field "day"' in reasons[0] and "infinity" in reasons[0]
    assert all('field "instant"' in reason for reason in reasons[1:])
    db.sql("SELECT kproducer.discard_topic(%s)", [topic])
    rows = decoded()
    if format == "avro":
        times = [(row["day"], row["instant"]) for row in rows]
    else:
        times = [
            (date(r.day.year, r.day.month, r.day.day), r.instant.ToDatetime(UTC)) for r in rows
        ]
    assert times == [
        (date(1, 1, 1), datetime(1, 1, 1, tzinfo=UTC)),
        (date(1969, 12, 31), datetime(1969, 12, 31, 23, 59, 59, 999999, UTC)),
    ]


def test_json_by_a_given_avro_schema_agrees_with_another_encoder(db, kafka, topic, use):
    schema = avro_record(
        "n.Tree",
        flag="boolean",
        count="long",
        label=["null", "string", "int"],
        color={"type": "enum", "name": "Color", "symbols": ["RED", "GREEN"]},
        shades={"type": "array", "items": ["n.Color", "double"]},
        leaf=[
            "null",
            avro_record("Leaf", weight="double"),
            avro_record("other.Leaf", note="string"),
        ],
        index={"type": "map", "values": {"type": "array", "items": ["null", "Leaf"]}},
    )
    random.seed(7)
    documents = list(generate_many(schema, 50))
    use("avro", value_schema=json.dumps(schema))
    db.sql("SELECT kafka_send(%s, d) FROM jsonb_array_elements(%s) d", [topic, Jsonb(documents)])
    db.flush()
    bodies = [io.BytesIO(record.value[5:]) for record in kafka.read(topic)]
    assert [fastavro.schemaless_reader(body, schema) for body in bodies] == documents


def test_rows_json_text_and_bytes_by_a_given_avro_schema(db, topic, use, decoded):
    schema = avro_record(
        "Order",
        at={"type": "long", "logicalType": "timestamp-millis"},
        day={"type": "int", "logicalType": "date"},
        total={"type": "fixed", "name": "Money", "size": 8, "logicalType": "decimal"}
        | {"precision": 10, "scale": 2},
        data="bytes",
        mark={"type": "bytes", "default": "\u00ff"},
        next={"type": ["null", "Order"], "default": None},
    )
    order = {"at": datetime(2024, 1, 1, 0, 0, 0, 123000, UTC), "day": date(2024, 1, 2)}
    order |= {"total": Decimal("-1.50"), "data": b"\x01", "mark": b"\xff", "next": None}
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, schema, order)
    use("avro", value_schema=json.dumps(schema))
    db.sql(f"""
        SET TimeZone = 'America/St_Johns';
        CREATE VIEW o AS SELECT -1.5 AS total, '\\x01'::bytea AS data, date '2024-01-02' AS day,
            timestamptz '2024-01-01 00:00:00.1239+00' AS at;
        SELECT kafka_send('{topic}', o), kafka_send('{topic}', to_jsonb(o)),
            kafka_send('{topic}', to_json(o)::text),
            kafka_send('{topic}', '\\x{encoded.getvalue().hex()}'::bytea),
            kafka_send('{topic}', outer_row)
        FROM o, (SELECT o AS next, o.* FROM o) outer_row""")
    assert decoded() == [order] * 4 + [order | {"next": order}]


def test_given_protobuf_and_json_schemas(db, topic, use, decoded):
    proto = 'syntax = "proto3"; package n; /* message Not */ message R { string name = 4; }'
    use("protobuf", value_schema=proto, value_subject_name_strategy="TopicRecordNameStrategy")
    db.sql(
        "SELECT kafka_send(%s, %s)", [topic, protobuf_class(proto)(name="a").SerializeToString()]
    )
    db.flush()
    thing = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Thing"}
    use("json_schema", value_schema=json.dumps(thing | {"type": "object", "required": ["a"]}))
    db.sql(f"""SELECT kafka_send('{topic}', '{{"a": 1}}'), kafka_send('{topic}', r),
               kafka_send('{topic}', '{{"a": 3}}'::bytea) FROM (SELECT 2 AS a) r""")
    message, *documents = decoded()
    assert (message.name, documents) == ("a", [{"a": 1}, {"a": 2}, {"a": 3}])


@pytest.mark.parametrize("captured", [False, True])
def test_protobuf_numbers_outlive_ddl_and_a_restore(
    db, pg, make_db, kafka, topic, registry, use, captured
):
    def numbers_after(database, ddl):
        database.sql(ddl)
        database.sql("INSERT INTO items (id) SELECT count(*) FROM items")
        if not captured:
            database.sql(f"SELECT kafka_send('{topic}', i) FROM items i LIMIT 1")
        database.flush()
        schema = registry.client().get_schema(schema_id(kafka.read(topic)[-1].value))
        return {f.name: f.number for f in protobuf_class(schema.schema_str).DESCRIPTOR.fields}

    use("protobuf")
    create = "CREATE TABLE items (gone int, id int PRIMARY KEY, name text, last int)"
    create += f"; SELECT kproducer.capture('items', '{topic}')" if captured else ""
    assert numbers_after(db, create) == {"gone": 1, "id": 2, "name": 3, "last": 4}
    assert numbers_after(db, "ALTER TABLE items DROP last, ADD last int")["last"] == 5
    assert numbers_after(db, "ALTER TABLE items RENAME name TO title")["title"] == 3
    assert numbers_after(db, "ALTER TABLE items DROP gone, DROP last") == {"id": 2, "title": 3}

    db.sql("SELECT kproducer.pause()")
    restored = make_db(extension=False)
    pg.run("psql", "-v", "ON_ERROR_STOP=1", restored.name, input=pg.run("pg_dump", db.name))
    restored.sql("SELECT kproducer.resume(force => true)")
    assert numbers_after(restored, "ALTER TABLE items ADD new int") == {
        "id": 2,
        "title": 3,
        "new": 6,
    }
    assert numbers_after(restored, "ALTER TABLE items RENAME title TO t")["t"] == 3


@pytest.mark.parametrize("format", FORMATS)
def test_an_interceptor_masks_a_captured_row_without_changing_its_schema(
    db, kafka, topic, use, decoded, format
):
    db.sql("""
        CREATE FUNCTION mask(m kproducer.message) RETURNS kproducer.message LANGUAGE plpgsql AS $$
        BEGIN
            m.value := convert_to(replace(convert_from(m.value, 'UTF8'), '4111', '****'), 'UTF8');
            RETURN m;
        END $$;
        CREATE TYPE "message" AS (text text);
        CREATE TABLE cards (id int PRIMARY KEY, number text, cost numeric(5, 2), note "message")""")
    use(format, interceptors_on_send="public.mask")
    db.sql(f"""SELECT kproducer.capture('cards', '{topic}');
               INSERT INTO cards VALUES (1, '4111-1', 1.5, '(a)'), (2, '5500-2', 1.5, '(a)')""")
    rows = [MessageToDict(row) if format == "protobuf" else row for row in decoded()]
    assert [row["number"] for row in rows] == ["****-1", "5500-2"]
    assert all((float(row["cost"]), row["note"]) == (1.5, {"text": "a"}) for row in rows)
    assert len({schema_id(record.value) for record in kafka.read(topic)}) == 1
