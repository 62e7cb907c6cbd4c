"""Masks, a connector's configuration as options, Avro envelopes, and captures from 0.1.0."""

import hashlib
import json

import psycopg
import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer

from harness import wait_until
from harness.capture import Captured, notices
from harness.release import restart_on_new_library

TABLE = "CREATE TABLE t (id int PRIMARY KEY, card text, aggregateid text, payload text, n int)"
CONNECTOR = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "topic.prefix": "shop",
    "database.password": "open sesame",
    "slot.name": "debezium",
    "tasks.max": 1,
}


@pytest.mark.parametrize("format", ["row", "cloudevents", "debezium", "outbox"])
def test_a_masked_value_appears_nowhere(db, captured, format):
    masks = {
        "column.mask.with.3.chars": "public.t.card",
        "column.mask.hash.v2.SHA-256.with.salt.Pepper": r".*\.payload, other.table.column",
    }
    t = captured(
        f"{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL",
        format=format,
        options=masks,
        condition="n = 0 OR card::int > 0",
    )
    db.sql("ALTER TABLE t RENAME card TO pan; ALTER TABLE t RENAME TO u")
    db.sql("INSERT INTO u VALUES (1, 'secret', 'a', 'secret', 0); UPDATE u SET aggregateid = 'b'")
    db.sql("CALL kproducer.backfill('u')")
    db.sql("DELETE FROM u")
    sent = repr(t.records())
    assert "secret" not in sent
    assert hashlib.sha256(b"Peppersecret").hexdigest() in sent
    db.sql("INSERT INTO u VALUES (2, 'secret', 'a', 'secret', 1)")
    held = wait_until(lambda: db.sql("SELECT * FROM kproducer.held"))
    assert "secret" not in repr(held + db.sql("TABLE kproducer.held_messages"))
    assert "Pepper" not in repr(db.sql("TABLE kproducer.captures"))


@pytest.mark.parametrize(
    ("columns", "problem"),
    [("public.t.id", "cannot hide"), ("n", "cannot hide"), ("public.t.crad", "matches no column")],
)
def test_a_mask_that_would_not_hide_is_refused(captured, columns, problem):
    with pytest.raises(psycopg.Error, match=problem):
        captured(TABLE, options={"column.mask.with.3.chars": columns})


def test_masks_cover_later_columns_and_stay_until_removed(db, captured):
    mask = "column.mask.with.1.chars"
    t = captured("CREATE TABLE t (id int PRIMARY KEY)", options={mask: r".*\.pii_.*"})
    db.sql("ALTER TABLE t ADD pii_a text; ALTER TABLE t RENAME pii_a TO a")
    for refused in ("ALTER TABLE t ALTER a TYPE int USING 0", "SELECT kproducer.capture('t')"):
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.sql(refused)
    db.sql("INSERT INTO t VALUES (1, 'x')")
    t.alter(options={mask: None}).mend(None)
    assert [row["a"] for *_, row in t.news()] == ["*", "x"]


def test_a_connector_is_applied_to_a_schema_and_its_password_goes_nowhere(db, pg):
    db.sql(f"SELECT kproducer.pause(); {TABLE}; CREATE TABLE other (id int)")
    config = CONNECTOR | {
        "table.include.list": "public.t, public.later",
        "skipped.operations": "u",
        "transforms": "short",
        "transforms.short.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.short.regex": r"([^.]+)\.([^.]+)\.([^.]+)",
        "transforms.short.replacement": "$1-$3",
    }
    call = "SELECT kproducer.capture_schema('public', options => '{}')"
    heard = notices(db, "SET log_statement = 'all'", call.format(json.dumps({"config": config})))
    assert {severity for severity, *_ in heard} == {"NOTICE"}
    db.sql("CREATE TABLE later (id int PRIMARY KEY)")
    assert db.sql("SELECT topic, format, operations FROM kproducer.captures ORDER BY 1") == [
        (topic, "debezium", ["insert", "delete", "truncate"]) for topic in ("shop-later", "shop-t")
    ]
    assert "sesame" not in pg.run("pg_dump", db.name) + pg.log()


@pytest.mark.parametrize(
    "unsupported",
    [
        {
            "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
            "transforms": "flat",
        },
        {"value.converter": "io.confluent.connect.protobuf.ProtobufConverter"},
        {"value.converter": "io.confluent.connect.avro.AvroConverter"},
        {"provide.transaction.metadata": "true"},
        {"hstore.handling.mode": "map"},
        {"time.precision.mode": "nanoseconds"},
        {"column.propagate.source.type": ".*"},
        {"snapshot.select.statement.overrides": "public.t"},
    ],
    ids=lambda properties: next(iter(properties)),
)
def test_what_would_change_the_messages_is_an_error_that_names_it(captured, unsupported):
    with pytest.raises(psycopg.Error, match=next(iter(unsupported))):
        captured(TABLE, options=CONNECTOR | unsupported)


def test_envelopes_in_other_registry_formats_are_an_error(db, captured, registry):
    t = captured(TABLE, format="debezium")
    db.configure({"schema.registry.url": registry.url, "value.serializer": "protobuf"})
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        t.capture(format="debezium")
    db.sql("INSERT INTO t VALUES (1)")
    assert "JSON or Avro" in wait_until(lambda: db.sql("SELECT error FROM kproducer.held"))[0][0]


def test_an_avro_envelope_takes_awkward_names_and_follows_ddl(db, captured, registry):
    db.configure({"schema.registry.url": registry.url, "value.serializer": "avro"})
    t = captured('CREATE TABLE t (id serial PRIMARY KEY, "1 é" text)', format="debezium")
    db.sql("INSERT INTO t VALUES (1, 'a'); ALTER TABLE t ADD n int DEFAULT 5")
    db.sql("INSERT INTO t VALUES (2, NULL, NULL)")
    read = AvroDeserializer(registry.client())
    assert [read(record.value, None)["after"] for record in t.records()] == [
        {"id": 1, "_1__": "a"},
        {"id": 2, "_1__": None, "n": None},
    ]


RELEASED = """
    CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN present AS int NOT NULL;
    CREATE TABLE serial (id serial PRIMARY KEY, v int);
    CREATE TABLE odd (id int DEFAULT 1, d present DEFAULT 1, m mood[] DEFAULT '{sad}', v int);
    CREATE TABLE indexed (id int NOT NULL UNIQUE, v int);
    CREATE TABLE events (id int, aggregateid text, payload text, v int) PARTITION BY LIST (v);
    CREATE TABLE fresh PARTITION OF events FOR VALUES IN (NULL);
    CREATE TABLE done PARTITION OF events DEFAULT"""


@pytest.mark.timeout(600)
def test_the_update_moves_no_key(released_db, kafka, make_topic):
    db, options = released_db, {"schemas.enable": True, "topic.prefix": "shop"}
    db.sql(RELEASED)
    tables = [Captured(db, kafka, make_topic(), name) for name in ("serial", "odd", "indexed")]
    for t in tables:
        key = {"key_columns": ["id", "d", "m"]} if t.table == "odd" else {}
        t.capture(format="debezium", options=options, **key)
        db.sql(f"INSERT INTO {t.table} (id, v) VALUES (1, 0)")
    events = Captured(db, kafka, make_topic(), "events").capture(format="outbox")

    def write():
        db.sql("".join(f"UPDATE {t.table} SET v = v + 1;" for t in tables))

    restart_on_new_library(db)
    write()
    db.sql("ALTER TABLE serial RENAME id TO number; ALTER TABLE serial ADD w int")
    db.sql("ALTER EXTENSION kproducer UPDATE")
    write()
    db.sql("ALTER TYPE mood ADD VALUE 'glad'; CREATE INDEX ON indexed (v)")
    tables[0].capture(format="debezium", options=options)
    write()
    db.sql("INSERT INTO events VALUES (1, 'k', 'once'); UPDATE events SET v = 1")
    assert db.sql("SELECT DISTINCT state FROM kproducer.captures") == [("active",)]
    assert len(events.records()) == 1
    for t in tables:
        keys = [record.key for record in t.records()]
        assert keys == keys[:1] * 4

    assert tables[0].alter(key_columns=["number"]).state == "needs attention"
    write()
    schema = json.loads(tables[0].records()[-1].key)["schema"]
    assert (schema["name"], schema["fields"][0]["default"]) == ("shop.public.serial.Key", 0)
