"""kafka_send, as a consumer sees it."""

import json
import uuid
from decimal import Decimal

import psycopg
import pytest
from psycopg.types.json import Jsonb

from harness import wait_until

STRANGE_SETTINGS = """
    SET DateStyle = 'German, DMY'; SET TimeZone = 'Asia/Kathmandu'; SET bytea_output = escape;
    SET IntervalStyle = iso_8601; SET extra_float_digits = -10; SET quote_all_identifiers = on;
"""
SAMPLES = """
    1::int2; -2147483648::int8; 0.1::float4; 1e100::float8 / 3; 'NaN'::float8; '-Infinity'::float4;
    1.500; 'NaN'::numeric; E'"\\\\\\t\\x01é😀 and enough to fill some words'::text; 'a'::varchar(3);
    'a'::name; '0044-03-15 BC'::date; 'infinity'::date; '12:34:56.7'::time; '01:02+05:45'::timetz;
    '2024-02-29 23:59:59.000001'::timestamp; '2024-06-01 02:00+02'::timestamptz;
    '-1 mon 2 days -03:04:05'::interval; 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid;
    '10.0.0.1/8'::inet; B'101'; point(1.0 / 3, 2); '<a>b</a>'::xml; 'fat & rat'::tsquery;
    tstzrange('2024-01-01 00:00+00', NULL); datemultirange(daterange('2024-01-01', '2024-02-01'));
    'calm'::mood; 7::positive; 'pg_class'::regclass; '{"b": 1,  "a": 2}'::json;
    '{"b": [1.0, {"\\n": null}, [], {}], "a": true}'::jsonb; '"text"'::jsonb
"""
SCALARS = [sample.strip() for sample in SAMPLES.split(";")]
NESTED = [
    "true",
    "'\\x00ff'::bytea",
    "'a'::char(3)",
    "'{}'::int[]",
    "'[2:3][1:2]={{1,2},{NULL,4}}'::int[]",
    "ARRAY['2024-01-01 00:00+00'::timestamptz]",
    "ARRAY[ROW(1, NULL), ROW(2, 'b')]",
    "ROW()",
    "'a=>1'::hstore",
]


def values(kafka, db, topic):
    db.flush()
    return [record.value for record in kafka.read(topic)]


def test_json_and_decimals_arrive_byte_for_byte(db, kafka, topic):
    document, decimal = '{"a":[],"b":null,"c":[1,2.5]}', "12345678901234567890.1234567891"
    for cast in ("text", "json", "jsonb"):
        db.sql(f"SELECT kafka_send(%s, %s::{cast})", [topic, document])
    for cast in ("text", "numeric", "jsonb"):
        db.sql(f"SELECT kafka_send(%s, %s::{cast})", [topic, decimal])
    spaced = '{"a": [], "b": null, "c": [1, 2.5]}'
    expected = [document, document, spaced, decimal, decimal, decimal]
    assert values(kafka, db, topic) == [text.encode() for text in expected]


def test_every_type_is_encoded_as_by_default_whatever_the_session_has_set(db, kafka, topic):
    db.sql("""CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
              CREATE EXTENSION hstore""")
    rows = [f"ROW({sample}, NULL::int)" for sample in SCALARS + NESTED]
    expected = [db.value(f"SELECT concat({sample})") for sample in SCALARS]
    expected += [db.value(f"SELECT to_json({row})::text") for row in rows]
    strange = db.connect()
    strange.execute(STRANGE_SETTINGS)
    for sample in SCALARS + rows:
        strange.execute(f"SELECT kafka_send('{topic}', {sample})")
    assert [value.decode() for value in values(kafka, db, topic)] == expected
    assert strange.execute("SELECT '2024-01-02'::date::text").fetchone() == ("02.01.2024",)


def test_null_differs_from_empty_and_toasted_values_are_whole(db, kafka, topic):
    db.sql("""CREATE TABLE big AS SELECT repeat('ab', 100000) AS compressed,
              (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 5000) i) AS external""")
    db.sql(f"""SELECT kafka_send('{topic}', NULL, ''); SELECT kafka_send('{topic}', '', NULL);
               SELECT kafka_send('{topic}', compressed, external) FROM big;
               SELECT kafka_send('{topic}', big) FROM big""")
    db.flush()
    compressed, external = db.sql("TABLE big")[0]
    *pairs, row = [(record.key, record.value) for record in kafka.read(topic)]
    assert pairs == [(None, b""), (b"", None), (compressed.encode(), external.encode())]
    assert json.loads(row[1]) == {"compressed": compressed, "external": external}


def test_headers_partition_and_event_time(db, kafka, make_topic):
    topic = make_topic(partitions=3)
    send = "SELECT kafka_send(%s, 'k', 'v', %s, partition => 2, event_time => %s)"
    plain = {"s": "é", "n": None, "e": "", "j": {"a": [1]}, "b": True}
    first = db.value(send, [topic, Jsonb(plain), "1970-01-01 00:00:01.2349+00"])
    db.sql(send, [topic, Jsonb([{"z": "1"}, {"id": "mine"}, {"z": 2}]), "1970-01-01 00:00+00"])
    db.flush()
    one, two = kafka.read(topic)
    assert first.version == 7
    assert dict(one.headers) == {
        "s": "é".encode(),
        "n": None,
        "e": b"",
        "j": b'{"a": [1]}',
        "b": b"true",
        "id": str(first).encode(),
    }
    assert two.headers == [("z", b"1"), ("id", b"mine"), ("z", b"2")]
    assert [(r.partition, r.timestamp) for r in (one, two)] == [(2, 1234), (2, 0)]


def test_drivers_parameters_typed_or_not(db, kafka, topic):
    some_id = uuid.uuid4()
    encoded = [
        ("text", b"text"),
        (None, None),
        (42, b"42"),
        (b"\x00\xff", b"\x00\xff"),
        (Decimal("1.50"), b"1.50"),
        (False, b"false"),
        (some_id, str(some_id).encode()),
        (Jsonb({"a": 1}), b'{"a": 1}'),
        ([1, None], b"[1,null]"),
    ]
    connection, expected = db.connect(), []
    with connection.transaction():
        for key, key_bytes in encoded:
            connection.execute("SELECT kafka_send(%s, %s)", [topic, key])
            expected.append((None, key_bytes))
            for value, value_bytes in encoded:
                connection.execute("SELECT kafka_send(%s, %s, %s)", [topic, key, value])
                expected.append((key_bytes, value_bytes))
    db.flush()
    assert [(record.key, record.value) for record in kafka.read(topic)] == expected


def test_a_trigger_follows_its_table_through_ddl(db, kafka, topic):
    db.sql(f"""
        CREATE TABLE orders (id int, note text);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM kafka_send('{topic}', NEW.id, NEW); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON orders INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION announce()""")
    db.sql("INSERT INTO orders VALUES (1, 'a')")
    db.connect().execute("ALTER TABLE orders RENAME note TO remark")
    db.sql("INSERT INTO orders VALUES (2, 'b')")
    db.connect().execute("ALTER TABLE orders DROP remark, ADD total numeric DEFAULT 9.50")
    db.sql("INSERT INTO orders VALUES (3)")
    assert values(kafka, db, topic) == [
        b'{"id":1,"note":"a"}',
        b'{"id":2,"remark":"b"}',
        b'{"id":3,"total":9.50}',
    ]


@pytest.mark.parametrize("encoding, word", [("LATIN1", "café"), ("EUC_JP", "名前")])
def test_text_is_utf8_whatever_the_database_encoding(make_db, kafka, topic, encoding, word):
    db = make_db(options=f"TEMPLATE template0 ENCODING {encoding}")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    db.sql(f"""SELECT kafka_send('{topic}', '{word}', r, '{{"{word}": ["{word}"]}}')
               FROM (SELECT '{word}'::text AS {word}) r""")
    db.flush()
    (record,) = kafka.read(topic)
    assert (record.key.decode(), json.loads(record.value.decode())) == (word, {word: word})
    assert record.header(word).decode() == f'["{word}"]'


def test_sql_ascii_must_hold_utf8(make_db, kafka, topic):
    db = make_db(options="TEMPLATE template0 ENCODING SQL_ASCII")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    db.sql(f"SELECT kafka_send('{topic}', E'\\xc3\\xa9')")
    with pytest.raises(psycopg.errors.CharacterNotInRepertoire):
        db.sql(f"SELECT kafka_send('{topic}', E'\\xe9')")
    assert values(kafka, db, topic) == ["é".encode()]


@pytest.mark.parametrize("headers", [None, {"id": "mine", "a": "b" * 200}])
def test_the_largest_message_allowed_is_exactly_what_kafka_takes(db, kafka, make_topic, headers):
    limit = 20000
    topic = make_topic(config={"max.message.bytes": limit})
    send = "SELECT kafka_send(%s, 'key', repeat('x', %s), %s)"
    headers = headers and Jsonb(headers)
    db.configure({"max.request.size": limit, "compression.type": "none"})
    with pytest.raises(psycopg.errors.ProgramLimitExceeded) as refusal:
        db.sql(send, [topic, limit, headers])
    largest = 2 * limit - int(refusal.value.diag.message_detail.split()[2])
    with pytest.raises(psycopg.errors.ProgramLimitExceeded):
        db.sql(send, [topic, largest + 1, headers])
    db.sql(send, [topic, largest, headers])
    assert values(kafka, db, topic) == [b"x" * largest]

    db.configure({"max.request.size": 2 * limit})
    db.sql(send, [topic, largest + 1, headers])
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.held"), what="the broker to refuse")


def test_many_headers_of_every_kind(db, kafka, topic):
    kinds = ["", "text", None, 1.5, [1], True]
    headers = {"h" * n: kinds[n % len(kinds)] for n in range(100)}
    db.sql("SELECT kafka_send(%s, NULL, NULL, %s)", [topic, Jsonb(headers)])
    db.flush()
    texts = {k: v if v is None or isinstance(v, str) else json.dumps(v) for k, v in headers.items()}
    received = [(k, v if v is None else v.decode()) for k, v in kafka.read(topic)[0].headers]
    assert received[1:] == list(texts.items())
