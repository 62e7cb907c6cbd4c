"""Given schemas: names, unions, keys, and seeded fuzzing of what parses them and their JSON."""

import io
import json
import random
from datetime import datetime, timedelta

import fastavro
import psycopg
import pytest

from harness.decoding import avro_record
from harness.schemas import Encoder, ask_avro

SEND_TEXT = "SELECT kafka_send('t', %s::text)"
OPTIONAL = {"type": ["null", "string"], "default": None}


@pytest.fixture
def encoder(bare_db):
    return Encoder(bare_db)


def read(body: bytes, schema):
    return fastavro.schemaless_reader(io.BytesIO(body), schema, return_record_name=True)


def mutated(chance: random.Random, text: str, pieces: list[str]) -> str:
    for _ in range(chance.randrange(1, 4)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 0, 0, 1, 5]) :]
    return text


def test_names_are_matched_whatever_their_letters(encoder):
    schema = avro_record(
        "R", größe="int", 名="int", orderId="int", _u00e9="int", aB="int", ab="int"
    )
    encoder.use("avro", schema)
    row = '(SELECT 1 größe, 2 名, 3 order_id, 4 é, 5 "aB", 6 ab) r'
    for value in ("r", "to_jsonb(r)"):
        assert encoder.body(f"SELECT kafka_send('t', {value}) FROM {row}") == bytes(range(2, 13, 2))
    with pytest.raises(psycopg.errors.UndefinedColumn, match='"a_b"'):
        encoder.body(SEND_TEXT, ['{"a_b": 1}'])
    with pytest.raises(psycopg.errors.AmbiguousColumn, match='"orderId"'):
        encoder.body(SEND_TEXT, ['{"orderId": 1, "order_id": 2}'])


def test_a_union_takes_the_exact_match_a_type_name_or_a_tag(encoder):
    cancelled = avro_record("n.Cancelled", order_id="int", reason=OPTIONAL)
    union = [cancelled, *(avro_record(name, order_id="int") for name in ("n.Shipped", "n.OnHold"))]
    encoder.use("avro", [*union, "long"])
    encoder.db.sql("CREATE TYPE on_hold AS (order_id int); CREATE TYPE cancelled AS (order_id int)")
    branches = {
        """'{"order_id": 1}'""": 1,
        """'{"order_id": 1, "reason": {"string": "late"}}'""": 0,
        "(SELECT r FROM (SELECT 1 order_id) r)": 1,
        "ROW(1)::on_hold": 2,
        "ROW(1)::cancelled": 0,
        """'{"n.OnHold": {"order_id": 1}}'""": 2,
        """'{"Cancelled": {"order_id": 1}}'""": 0,
        """'{"long": 1}'""": 3,
    }
    for value, branch in branches.items():
        assert encoder.body(f"SELECT kafka_send('t', {value})")[:2] == bytes([2 * branch, 2]), value


def test_similar_branches_cannot_take_exponential_time(encoder):
    encoder.use("avro", avro_record("A", next=["null", "A", avro_record("B", next=["A", "B"])]))
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="tried in vain"):
        encoder.body(SEND_TEXT, ['{"next":' * 60 + "1" + "}" * 60])


def test_json_that_is_too_deep_is_not_called_invalid(encoder):
    encoder.use("avro", avro_record("R"))
    with pytest.raises(psycopg.errors.StatementTooComplex, match="nested too deeply"):
        encoder.body(SEND_TEXT, ["[" * 100_000 + "]" * 100_000])


def test_nanoseconds_are_kept(encoder):
    encoder.use("avro", {"type": "long", "logicalType": "timestamp-nanos"})

    def send(nanos):
        seconds, fraction = divmod(nanos, 10**9)
        text = f"{(datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()}.{fraction:09}Z"
        return read(encoder.body(SEND_TEXT, [text]), "long")

    chance = random.Random(49)
    edges = [1704067200123456789, -1, 0, 2**63 - 1, -(2**63)]
    for nanos in edges + [chance.randrange(-(2**63), 2**63) for _ in range(50)]:
        assert send(nanos) == nanos
    for nanos in (2**63, -(2**63) - 1):
        with pytest.raises(psycopg.errors.DatetimeFieldOverflow):
            send(nanos)


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_json_with_zero_bytes_is_read_as_python_reads_it(pg, cleanup, encoding):
    db = pg.create_database(options=f"TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
    cleanup.callback(pg.drop_database, db)
    encoder, chance, accepted = Encoder(db), random.Random(49), 0
    schema = {"type": "map", "values": {"type": "array", "items": "string"}}
    encoder.use("avro", schema)
    encoder.use("json_schema", {"type": "object"}, topic="json")
    pieces = ["\\u0000", "\\u0001", "\\u0000", "\\\\", "\\", "u0000", "0", "1", "é", '"', "\\u000"]
    for _ in range(400):
        text = mutated(
            chance, '{"kkkk\\u0000k": ["aaaaaaaa", "bbbbbbbb"], "kkkk\\u0001": []}', pieces
        )
        try:
            expected = json.loads(text)
            fastavro.validate(expected, schema)
        except (ValueError, fastavro.validation.ValidationError):
            with pytest.raises((psycopg.DataError, psycopg.errors.DatatypeMismatch)):
                encoder.body(SEND_TEXT, [text])
            continue
        accepted += 1
        assert read(encoder.body(SEND_TEXT, [text]), schema) == expected
        assert encoder.body("SELECT kafka_send('json', %s::text)", [text]) == text.encode()
    assert accepted > 40

    encoder.use("avro", avro_record("R", b={"type": "bytes", "default": "\0\xff"}))
    assert encoder.body(SEND_TEXT, ["{}"]) == b"\x04\x00\xff"


def is_accepted(encoder, settings: dict) -> bool:
    try:
        encoder.db.configure(settings, topic="t")
    except psycopg.errors.InvalidParameterValue:
        return False
    return True


def test_comments_are_read_as_java_reads_them(encoder):
    chance = random.Random(49)
    schema = '{ "type" : "record" , "doc" : "see http://a/*b*/" , "name":"R" , "fields" : [ ] }'
    pieces = ["/* a */", "/**/", '/* " */', "// a\n", '// "\r', "/*", "*/", "/", "*", "\\", "/*/"]
    texts = [f"// é\n{schema} /* end */"]
    texts += [mutated(chance, schema, pieces) for _ in range(300)]
    texts = [text for text in texts if '"name":"R"' in text]  # Java alone checks a name's letters
    verdicts = [answer == "valid" for answer in ask_avro(*[("parse", text) for text in texts])]
    assert sum(verdicts) > 30
    for text, java_takes_it in zip(texts, verdicts, strict=True):
        if is_accepted(encoder, {"value.serializer": "avro", "value.schema": text}):
            encoder.body(SEND_TEXT, ["{}"])
            assert json.loads(encoder.newest_schema())["type"] == "record"
            assert java_takes_it or not text.endswith("}"), text  # Java takes no comment at the end
        else:
            assert not java_takes_it, text


def test_mangled_references_and_proto_files_are_refused_or_usable(encoder):
    chance, outcomes = random.Random(19), set()
    references = json.dumps([{"name": "a", "subject": "b", "version": n} for n in (12, -1)])
    proto = 'package a.b; import "c{.proto"; /* } */ message M { message N {} } message O {} // {'
    pieces = [*'{}[]",:-./*\\', "1e999", "null", "message ", "package "]
    for _ in range(300):
        settings = {"value.schema": proto, "value.schema.references": references}
        name = chance.choice(list(settings))
        settings[name] = mutated(chance, settings[name], pieces)
        accepted = is_accepted(encoder, settings | {"value.serializer": "protobuf"})
        outcomes.add((name, accepted))
        if accepted:
            assert all(
                "subject" in each for each in json.loads(settings["value.schema.references"])
            )
            assert encoder.body("SELECT kafka_send('t', 'a'::bytea)") == b"\0a"
    assert len(outcomes) == 4


@pytest.mark.parametrize(
    ("format", "schema", "expected"),
    [
        ("avro", None, b"\x02\x04{a"),
        ("avro", '"string"', b"\x04{a"),
        ("avro", avro_record("Key", code="string"), b"\x04{a"),
        ("protobuf", None, b"\x00\x0a\x02{a"),
        ("json_schema", None, b'{"code":"{a"}'),
        ("json_schema", {"type": "string"}, b'"{a"'),
        ("json_schema", {"type": "object", "properties": {"code": {}}}, b'{"code":"{a"}'),
    ],
)
def test_a_captured_key_of_one_column(encoder, format, schema, expected):
    encoder.use(format, schema, part="key")
    encoder.db.sql("""CREATE TABLE items (code text PRIMARY KEY);
                      SELECT kproducer.capture('items', 't');
                      INSERT INTO items VALUES ('{a');
                      ALTER TABLE items RENAME code TO renamed; DELETE FROM items""")
    assert encoder.db.sql("SELECT DISTINCT key FROM kproducer.outbox") == [(expected,)]
    if schema is None:
        assert encoder.db.sql("SELECT record_name FROM kproducer.schemas") == [("t.Key",)]


def test_a_sent_key_fills_a_record_of_one_field(encoder):
    encoder.use("avro", avro_record("Key", id="long"), part="key")
    for key in ("7", """'{"id": 7}'""", "(SELECT r FROM (SELECT 7 id) r)"):
        assert encoder.body(f"SELECT kafka_send('t', {key}, 'v')", part="key") == b"\x0e"
