"""The same changes through a real Debezium and through us."""

import json
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import Postgres, wait_until
from harness.capture import Captured
from harness.debezium import JSON_CONVERTER, STRING_CONVERTER, Debezium
from harness.process import HOST
from harness.sample_values import SAMPLES, USER_TYPES

PARTITIONS = 3
SLOT_ACTIVE = "SELECT active FROM pg_replication_slots WHERE slot_name ="
MANUAL = Path(__file__).parents[2] / "docs" / "capture.md"


@pytest.fixture(scope="module")
def logical_pg():
    with Postgres({"wal_level": "logical"}) as cluster:
        yield cluster
        cluster.check_log()


@pytest.fixture(scope="module")
def connect(kafka, tmp_path_factory):
    with Debezium(kafka.bootstrap, tmp_path_factory.mktemp("connect")) as worker:
        yield worker


class Bench:
    """A database, and a connector on it that writes to topics that begin with `name`."""

    def __init__(self, cluster, kafka, connect, stack):
        self.name = f"d{uuid.uuid4().hex[:10]}"
        self.kafka, self.connect, self.stack = kafka, connect, stack
        self.db = cluster.create_database(self.name)
        self.db.configure({"bootstrap.servers": kafka.bootstrap})

    def topic(self, name):
        self.stack.callback(self.kafka.delete_topics, name)
        return self.kafka.create_topic(name, PARTITIONS)

    def start(self, config):
        address = (HOST, self.db.cluster.port, self.name, "postgres")
        self.connect.add_connector(self.name, *address, config)

    def read_both(self, ours, theirs):
        self.db.flush()
        sent = self.kafka.read(ours)
        assert sent
        return sent, self.kafka.read(theirs, len(sent))


@pytest.fixture
def bench(logical_pg, kafka, connect):
    with ExitStack() as stack:
        made = Bench(logical_pg, kafka, connect, stack)
        yield made
        with suppress(OSError):
            connect.remove_connector(made.name)


def headers(record):
    return [h for h in record.headers if not h[0].startswith("__debezium.context.")]


def alike(schema):
    """A schema without the two differences that the manual lists."""
    if isinstance(schema, dict):
        if schema.get("items", {}).get("name") == "io.debezium.data.Enum":
            schema["items"]["optional"] = True
        return {k: alike(v) for k, v in schema.items() if k != "default"}
    return [alike(v) for v in schema] if isinstance(schema, list) else schema


def leaves(tree, path=()):
    """Each scalar with the way to it, so that a failure shows just what differs."""
    if isinstance(tree, dict | list | tuple) and tree:
        for step, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(branch, (*path, step))
    else:
        yield path, repr(tree)


def comparable(record, topic):
    """All of a record but times, positions, the version and our `id` header."""

    def unprefixed(data):
        return data and data.replace(f'"{topic}.'.encode(), b'"')

    # Numbers are kept as they are spelt.
    value = record.value and json.loads(unprefixed(record.value), parse_float=str)
    if value:
        envelope = value.get("payload", value)
        source = envelope["source"]
        for field in ("version", "snapshot", "sequence", "lsn", "ts_ms", "ts_us", "ts_ns"):
            source[field] = type(source[field])
        for field in ("ts_ms", "ts_us", "ts_ns"):
            envelope[field] = len(str(envelope[field]))
        if envelope["op"] == "r":
            source["txId"] = None
        value["schema"] = alike(value.get("schema"))
        value["order"] = [list(part or ()) for part in (envelope, source, envelope["after"])]
    return unprefixed(record.key), [h for h in headers(record) if h[0] != "id"], value


COLUMNS = [f"c{n} {sql_type}" for n, sql_type in enumerate(SAMPLES)]
TABLES = {
    "samples": f"id int PRIMARY KEY, {', '.join(COLUMNS)}",
    "required": f"id int PRIMARY KEY, {' NOT NULL, '.join(COLUMNS)} NOT NULL",
    "whole": "id bigint PRIMARY KEY, v text",
    "keyless": "v int",
    "keys": """name text, at timestamptz, amount numeric(6, 2), id uuid, n int DEFAULT 5,
               s text NOT NULL DEFAULT 'x', made timestamptz NOT NULL DEFAULT now(),
               PRIMARY KEY (id, name, at, amount)""",
}
CHANGES = r"""
    UPDATE samples SET id = id + 100 WHERE id = 0; UPDATE samples SET c2 = 1; DELETE FROM required;
    INSERT INTO whole VALUES (1, 'a'); UPDATE whole SET v = 'b'; UPDATE whole SET id = id + 10;
    DELETE FROM whole;
    INSERT INTO keyless VALUES (1); UPDATE keyless SET v = 2; DELETE FROM keyless;
    INSERT INTO keys SELECT E'é "😀" \\u \x1f\n' || n, now(), n, gen_random_uuid()
                     FROM generate_series(1, 20) n;
    UPDATE keys SET n = 6; DELETE FROM keys"""


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "key.converter.schemas.enable": "true",
            "value.converter.schemas.enable": "true",
            "include.unknown.datatypes": "true",
            "time.precision.mode": "adaptive_time_microseconds",
        },
        {
            "value.converter.schemas.enable": "true",
            "decimal.handling.mode": "string",
            "time.precision.mode": "connect",
            "binary.handling.mode": "hex",
            "interval.handling.mode": "string",
            "tombstones.on.delete": "false",
        },
        {"decimal.handling.mode": "double", "binary.handling.mode": "base64"},
    ],
    ids=["defaults", "schemas", "strings", "doubles"],
)
def test_the_same_records(bench, options):
    db, ours = bench.db, {}
    db.sql(USER_TYPES)
    for table, columns in TABLES.items():
        db.sql(f"CREATE TABLE {table} ({columns})")
        bench.topic(f"{bench.name}.public.{table}")
        ours[table] = Captured(db, bench.kafka, bench.topic(f"{bench.name}.ours.{table}"), table)
    db.sql("""ALTER TABLE whole REPLICA IDENTITY FULL; ALTER TABLE keyless REPLICA IDENTITY FULL;
              INSERT INTO whole VALUES (0, 'was there')""")
    for table in ours.values():
        table.capture(format="debezium", options=options | {"topic.prefix": bench.name})
    db.sql("CALL kproducer.backfill('whole')")
    converters = {f"{side}.converter": JSON_CONVERTER for side in ("key", "value")}
    converters |= {f"{side}.converter.schemas.enable": "false" for side in ("key", "value")}
    bench.start(converters | options)

    marks = ", %s" * len(SAMPLES)
    for n in range(max(map(len, SAMPLES.values()))):
        values = [samples[n] if n < len(samples) else None for samples in SAMPLES.values()]
        db.sql(f"INSERT INTO samples VALUES ({n}{marks})", values)
    db.sql(f"INSERT INTO required VALUES (1{marks})", [s[0] for s in SAMPLES.values()])
    db.sql(CHANGES)

    for name, table in ours.items():
        topics = table.topic, f"{bench.name}.public.{name}"
        both = bench.read_both(*topics)
        we, they = ([comparable(r, t) for r in rs] for rs, t in zip(both, topics, strict=True))
        if name == "keyless" or "key.converter.schemas.enable" in options:
            # No key places these; or the key holds the topic's name, which differs here.
            we, they = sorted(we, key=repr), sorted(they, key=repr)
        else:
            assert [r.partition for r in both[0]] == [r.partition for r in both[1]]
        for our, their in zip(we, they, strict=True):
            assert set(leaves(our)) ^ set(leaves(their)) == set()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "table.fields.additional.placement": "type:header:kind,n:header,at:header,n:partition",
            "table.field.event.timestamp": "at",
            "table.field.event.key": "n",
            "table.field.event.payload": "type",
            "route.tombstone.on.empty.payload": "true",
        },
    ],
    ids=["defaults", "options"],
)
def test_the_same_records_as_the_outbox_router(bench, options):
    db, route = bench.db, bench.name.upper()
    db.sql("""CREATE TABLE t (id uuid PRIMARY KEY, aggregatetype varchar(255), aggregateid text,
                              type text, payload jsonb, n int, at timestamp)""")
    ours, theirs = bench.topic(f"outbox.event.{route}"), bench.topic(f"theirs.{route}")
    Captured(db, bench.kafka, None).capture(format="outbox", options=options)
    router = options | {
        "type": "io.debezium.transforms.outbox.EventRouter",
        "route.topic.replacement": "theirs.${routedByValue}",
    }
    bench.start(
        {"key.converter": STRING_CONVERTER, "value.converter": STRING_CONVERTER}
        | {"transforms": "outbox"}
        | {f"transforms.outbox.{name}": value for name, value in router.items()}
    )
    db.sql(f"""INSERT INTO t SELECT gen_random_uuid(), '{route}', 'clé ' || n,
                   (ARRAY['Made', ' ', NULL])[n % 4], jsonb_build_object('é', nullif(n, 3)),
                   n % 3, now()
               FROM generate_series(1, 20) n;
               INSERT INTO t VALUES (gen_random_uuid(), '{route}', 'k', NULL, NULL, 0, now());
               UPDATE t SET type = 'x'; DELETE FROM t""")
    we, they = (
        [(r.key, r.value, r.partition, headers(r), options and r.timestamp) for r in records]
        for records in bench.read_both(ours, theirs)
    )
    assert len(we) == 21
    assert we == they


def test_moving_from_debezium_leaves_no_gap_and_no_repeat(bench):
    """Runs the steps in the manual, under a writer that never stops."""
    db, stop = bench.db, threading.Event()
    steps = MANUAL.read_text().partition("## Moving from Debezium")[2]
    pause, switch, drained, finish = (
        block.replace("shop", bench.name).replace("dbz_publication", bench.name)
        for block in re.findall(r"```pgsql\n(.*?)```", steps, re.S)
    )
    db.sql("""CREATE TABLE orders (id int PRIMARY KEY, v int);
              INSERT INTO orders SELECT n, 0 FROM generate_series(0, 9) n""")
    topic = bench.topic(f"{bench.name}.public.orders")
    bench.topic(f"{bench.name}.message")
    bench.start({})

    def write(connection):
        while not stop.wait(0.002):
            connection.execute("UPDATE orders SET v = v + 1 WHERE id = (random() * 9)::int")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write, db.connect())
        try:
            bench.kafka.read(topic, 50)
            db.sql(pause)
            db.sql(switch)
            wait_until(lambda: db.value(drained.replace("'debezium'", f"'{bench.name}'")))
            bench.connect.remove_connector(bench.name)
            wait_until(lambda: not db.value(f"{SLOT_ACTIVE} '{bench.name}'"))
            db.sql(finish.replace("'debezium'", f"'{bench.name}'"))
        finally:
            stop.set()
        writer.result()
    db.flush()
    history, versions = {}, set()
    for record in bench.kafka.read(topic):
        envelope = json.loads(record.value)
        history.setdefault(envelope["after"]["id"], []).append(envelope["after"]["v"])
        versions.add(envelope["source"]["version"])
    assert len(versions) == 2
    assert history == {id: list(range(v + 1)) for id, v in db.sql("SELECT id, v FROM orders")}
