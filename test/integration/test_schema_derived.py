"""Derived schemas, judged by each format's reference tool, over random tables and through DDL."""

import json
import random
from decimal import Decimal

import jsonschema
import psycopg
import pytest
from psycopg.sql import Identifier

from harness.decoding import protobuf_class
from harness.schemas import Encoder, ask_avro

FORMATS = ["avro", "protobuf", "json_schema"]
NAMES = [
    *("address1", "address_1", "Address1", "address12", "a", "A", "_a", "a_", "a b", "a-b", "a_b"),
    *("a_b_2", "_", "__", "1", "_1", "é", "_u00e9", "名", "😀", 'q"\\', "$ref", "$id", "a.b", " "),
    *("google", "protobuf", "type", "message", "option", "reserved", "optional", "value", "Value"),
    *("string", "int", "null", "record", "bytes", "Timestamp", "Date", "public", "x" * 63),
]
TOPICS = ["t", "1", "a-b", "a..b", ".a", "a.", "google", "x.google", "google.type", "int.null"]
TIMES = ["0001-01-01", "9999-12-31", "10000-01-01", "0001-12-31 BC", "infinity", "-infinity"]
REALS = ["0", "-0", "1.5", "1e-37", "NaN", "Infinity", "-Infinity"]
VALUES = {
    "bool": ["t", "f"],
    "int2": ["-32768", "0"],
    "int4": ["2147483647"],
    "int8": ["-9223372036854775808"],
    "float4": REALS,
    "float8": [*REALS, "1e308"],
    "numeric": [*REALS, "1e400"],
    "numeric(6,2)": ["0", "-9999.99", "NaN"],
    "numeric(3,-2)": ["99900"],
    "numeric(2,5)": ["0.00099"],
    "money": ["-0.01", "92233720368547758.07"],
    "text": ["", 'é"\\\n\x01😀'],
    "bytea": ["", "\\x00ff"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "date": TIMES,
    "timestamp": [*TIMES, "294276-12-31"],
    "timestamptz": [*TIMES, "1969-12-31 23:59:59.999999+00"],
    "time": ["00:00", "23:59:59.999999", "24:00"],
    "timetz": ["24:00+15"],
    "interval": ["-1 mon 1 us"],
    "json": ["null", '"\\u0000"', '{"a": 1, "a": 2}'],
    "jsonb": ["null", "[1e30]"],
    "inet": ["::1/64"],
    "xid8": ["18446744073709551615"],
}


@pytest.fixture
def encoder(bare_db):
    return Encoder(bare_db)


@pytest.fixture(params=[60, pytest.param(1000, marks=pytest.mark.soak)])
def tables(request):
    return request.param


def quoted(*names: str) -> str:
    return Identifier(*names).as_string()


class RandomTable:
    """A table, perhaps with other tables' rows and arrays as columns."""

    def __init__(self, db, chance: random.Random, earlier: list["RandomTable"]):
        schema, self.chance = chance.choice(NAMES), chance
        self.name = quoted(schema, chance.choice(NAMES))
        kinds = [*VALUES, *earlier[-3:]]
        names = chance.sample(NAMES[: chance.choice([12, len(NAMES)])], chance.randrange(8))
        self.columns = [(chance.choice(kinds), chance.random() < 0.2) for _ in names]
        listed = ", ".join(
            f"{quoted(name)} {self.type_of(*column)}"
            for name, column in zip(names, self.columns, strict=True)
        )
        db.sql(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}; CREATE TABLE {self.name} ({listed})")

    @staticmethod
    def type_of(kind, is_array: bool) -> str:
        return getattr(kind, "name", kind) + "[]" * is_array

    def value(self, kind, is_array: bool = False) -> str:
        if self.chance.random() < 0.15:
            text = "NULL"
        elif is_array:
            text = f"ARRAY[{', '.join(self.value(kind) for _ in range(self.chance.randrange(3)))}]"
        else:
            text = f"'{self.chance.choice(VALUES[kind])}'" if kind in VALUES else kind.row()
        return f"{text}::{self.type_of(kind, is_array)}"

    def row(self) -> str:
        return f"ROW({', '.join(self.value(*column) for column in self.columns)})"


def random_messages(encoder: Encoder, format: str, tables: int):
    """Yields (schema, body).  A value may be refused, as the manual lists, but not a table."""
    chance, made, db = random.Random(tables), [], encoder.db
    db.configure({"value.serializer": format})
    while len(made) < tables:
        try:
            made.append(table := RandomTable(db, chance, made))
        except (psycopg.errors.DuplicateTable, psycopg.errors.DuplicateObject):
            continue
        nulls = f"ROW({', '.join(['NULL'] * len(table.columns))})"
        topic = chance.choice(TOPICS) + chance.choice(["", f".{len(made)}"])
        argument = chance.choice(["v", "v", "r"])  # the table's row, or an anonymous one like it
        db.sql("TRUNCATE kproducer.schemas")  # so that the newest schema is this table's
        db.configure({"max.block.ms": len(made)})  # and the backend forgets that it stored it
        for row in [nulls, *(table.row() for _ in range(5))]:
            source = f"(SELECT {row}::{table.name} AS v OFFSET 0) s, LATERAL (SELECT (v).*) r"
            send = f"SELECT kafka_send('{topic}', {argument}) FROM {source}"
            try:
                body = encoder.body(send)
            except psycopg.DataError as refusal:
                assert row is not nulls and "cannot serialize field" in str(refusal)
            else:
                yield encoder.newest_schema(), body


def test_java_reads_every_avro_message(encoder, tables):
    messages = list(random_messages(encoder, "avro", tables))
    answers = ask_avro(*[("recode", schema, body.hex()) for schema, body in messages])
    assert len(messages) > 200
    for (schema, body), answer in zip(messages, answers, strict=True):
        assert answer == body.hex(), schema


def test_protoc_compiles_every_schema_and_knows_every_field(encoder, tables):
    messages = list(random_messages(encoder, "protobuf", tables))
    assert len(messages) > 200
    for schema, body in messages:
        message = protobuf_class(schema).FromString(body[1:])
        message.DiscardUnknownFields()
        assert b"\0" + message.SerializeToString() == body, schema


def test_every_json_message_is_valid_by_its_schema(encoder, tables):
    def without_repeats(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    messages = list(random_messages(encoder, "json_schema", tables))
    body = encoder.body("SELECT kafka_send('t', r) FROM (SELECT 1 a, 'x' a) r")
    messages.append((encoder.newest_schema(), body))
    formats = jsonschema.FormatChecker(["date", "date-time", "uuid"])
    assert len(messages) > 200
    for text, body in messages:
        schema = json.loads(text, object_pairs_hook=without_repeats)
        jsonschema.Draft7Validator.check_schema(schema)
        document = json.loads(body, parse_float=Decimal)
        jsonschema.Draft7Validator(schema, format_checker=formats).validate(document)


def test_names_that_protoc_takes_for_the_same(encoder):
    encoder.use("protobuf", topic="shop.google")
    encoder.body("""SELECT kafka_send('shop.google', r)
                    FROM (SELECT 1 address1, 2 address_1, 3 address12, now() "at") r""")
    fields = protobuf_class(encoder.newest_schema()).DESCRIPTOR.fields
    assert [field.name for field in fields] == ["address1", "address_1_3", "address12", "at"]


def test_avro_schemas_stay_compatible_through_ddl_and_a_restore(encoder, pg, make_db):
    def schema_after(encoder, ddl, table):
        encoder.db.sql(ddl)
        encoder.body(f"SELECT kafka_send('t', r) FROM {table} r")
        return encoder.newest_schema()

    encoder.use("avro")
    create = """CREATE TYPE place AS (name text); CREATE SCHEMA other;
                CREATE TABLE orders (id int, total numeric(6, 2), home place);
                INSERT INTO orders VALUES (1)"""
    steps = [
        (create, "orders"),
        ("ALTER TABLE orders ADD note text NOT NULL DEFAULT ''", "orders"),
        ("ALTER TABLE orders RENAME TO sales; ALTER TABLE sales DROP total", "sales"),
        ("ALTER TYPE place RENAME TO site; ALTER TYPE site ADD ATTRIBUTE floor int", "sales"),
        ("ALTER TABLE sales RENAME note TO remark; ALTER TABLE sales ALTER id TYPE int8", "sales"),
        ("ALTER TABLE sales ADD a int; ALTER TABLE sales SET SCHEMA other", "other.sales"),
        (
            """CREATE TABLE other.rebuilt AS SELECT *, 1 AS b FROM other.sales;
               DROP TABLE other.sales; ALTER TABLE other.rebuilt RENAME TO sales""",
            "other.sales",
        ),
    ]
    versions = [schema_after(encoder, *step) for step in steps]
    restored = make_db(extension=False)
    dump = pg.run("pg_dump", encoder.db.name)
    pg.run("psql", "-v", "ON_ERROR_STOP=1", restored.name, input=dump)
    versions.append(
        schema_after(Encoder(restored), "ALTER TABLE other.sales ADD c int", "other.sales")
    )

    pairs = [("can read", new, old) for i, new in enumerate(versions) for old in versions[:i]]
    assert len(set(versions)) == 8 and set(ask_avro(*pairs)) == {"COMPATIBLE"}

    encoder.use("avro", topic="new")
    encoder.body("SELECT kafka_send('new', r) FROM other.sales r")
    assert json.loads(encoder.newest_schema())["name"] == "sales"
    assert ask_avro(("can read", encoder.newest_schema(), versions[0])) == ["INCOMPATIBLE"]


@pytest.mark.parametrize("format", FORMATS)
def test_partitions_have_the_record_of_their_root(encoder, format):
    encoder.use(format)
    encoder.db.sql("""
        CREATE TABLE sales (month int, note text) PARTITION BY LIST (month);
        CREATE TABLE january PARTITION OF sales FOR VALUES IN (1);
        CREATE TABLE later PARTITION OF sales DEFAULT PARTITION BY LIST (month);
        CREATE TABLE february (gone int, month int, note text); ALTER TABLE february DROP gone;
        CREATE TABLE march (note text, month int);
        ALTER TABLE later ATTACH PARTITION february FOR VALUES IN (2);
        ALTER TABLE later ATTACH PARTITION march FOR VALUES IN (3);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM kafka_send('t', NEW); RETURN NULL; END $$;
        CREATE TRIGGER announce AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION announce();
        INSERT INTO sales VALUES (1, 'a'), (2, 'b')""")
    stored = "SELECT record_name, definition FROM kproducer.schemas ORDER BY stored_at"
    assert [name for name, _ in encoder.db.sql(stored)] == ["public.sales"]

    encoder.db.sql("INSERT INTO sales VALUES (3, 'c')")
    (_, first), (name, reordered) = encoder.db.sql(stored)
    assert name == "public.sales"
    if format == "avro":
        assert ask_avro(("can read", reordered, first)) == ["COMPATIBLE"]
    if format == "protobuf":
        assert sorted(reordered.splitlines()) == sorted(first.splitlines())
