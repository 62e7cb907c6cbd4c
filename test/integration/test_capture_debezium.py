"""The same changes through a real Debezium and through us."""

import io
import json
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import fastavro
import psycopg
import pytest

from harness import Postgres, wait_until
from harness.capture import Captured
from harness.debezium import (
    JSON_CONVERTER,
    STRING_CONVERTER,
    Debezium,
    avro_converters,
    jdbc_sink_plugins,
    source_configuration,
)
from harness.process import HOST
from harness.sample_values import SAMPLES, USER_TYPES

PARTITIONS = 3
MANUAL = Path(__file__).parents[2] / "docs" / "debezium.md"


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

    def configuration(self, config):
        """Without the headers that name Debezium's own task."""
        address = (HOST, self.db.cluster.port, self.name, "postgres")
        return (
            source_configuration(self.name, *address)
            | {"extended.headers.enabled": "false"}
            | config
        )

    def start(self, config):
        self.connect.start_source(self.name, self.configuration(config))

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


def leaves(tree, path=()):
    """Each scalar with the way to it, so that a failure shows just what differs."""
    if isinstance(tree, dict | list | tuple) and tree:
        for step, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(branch, (*path, step))
    elif isinstance(tree, set):
        yield from ((path, member) for member in tree)
    else:
        yield path, repr(tree)


def without_time_and_place(envelope):
    """Only the fields that the manual lists, which a trigger cannot know, are left out."""
    source = envelope["source"]
    for field in ("version", "sequence", "lsn", "ts_ms", "ts_us", "ts_ns"):
        source[field] = type(source[field])
    for field in ("ts_ms", "ts_us", "ts_ns"):
        envelope[field] = len(str(envelope[field]))
    if envelope["op"] == "r":
        source["txId"] = source["snapshot"] = None
    return envelope


def comparable(record, registry):
    """Everything that a consumer sees, but for our own header `id`."""
    headers = [header for header in record.headers if header[0] != "id"]
    value = record.value
    if value and value[0] == 0:
        schema = registry.client().get_schema(int.from_bytes(value[1:5])).schema_str
        body = fastavro.schemaless_reader(io.BytesIO(value[5:]), without_logical_types(schema))
        value = schema.split('{"name":'), value[:5], without_time_and_place(body)
    elif value:
        # The schema and the rows come first, and are compared as bytes.
        parsed = json.loads(value)
        spelling = value.partition(b',"source":{"version"')[0].split(b',"')
        envelope = without_time_and_place(parsed.get("payload", parsed))
        value = parsed, list(envelope), list(envelope["source"]), set(spelling), len(spelling)
    return record.key, record.key and record.partition, headers, value


def without_logical_types(schema):
    """Python's dates do not reach as far as PostgreSQL's."""
    return json.loads(schema.replace('"logicalType"', '"unused"'))


COLUMNS = [f"c{n} {sql_type}" for n, sql_type in enumerate(SAMPLES)]
DEFAULTS = {
    "boolean": ["true", "(1 > 0)", "random() > 2"],
    "smallint": ["-1", "NULL"],
    "integer": ["7", "1 + 2", "length('a')"],
    "bigint": ["9223372036854775807"],
    "real": ["1.1"],
    "double precision": ["1e10", "random() * 0"],
    "numeric(6,2)": ["1.5", "-200", "abs(1)"],
    "numeric": ["1.50", "abs(1)"],
    "text": ["'it''s \"é\" 😀'", "'a' || 'b'", "lower('A')", "''", "current_user"],
    "varchar(9)": ["'v'", "NULL::varchar(3)"],
    "char(3)": ["'c'"],
    "uuid": ["gen_random_uuid()", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "json": ["'{\"a\":  1}'"],
    "jsonb": ["'[]'", "jsonb_build_array()"],
    "date": ["current_date", "'2024-02-29'"],
    "time": ["localtime", "'12:00:01.5'"],
    "timestamp": ["now()", "'2024-02-29 12:00'", "(now() AT TIME ZONE 'utc')"],
    "timestamp(3)": ["current_timestamp(3)"],
    "timestamptz": ["current_timestamp", "'2024-02-29 12:00+02'", "now() + interval '1 day'"],
    "timestamptz(3)": ["now()"],
    "interval": ["'1 day 2 hours'", "make_interval(1)"],
    "bit": ["B'1'"],
    "bit(3)": ["B'101'"],
    "varbit": ["B'110'"],
    "bytea": ["'x'"],
    "inet": ["'::1'"],
    "mood": ["'happy'"],
    "price": ["1"],
    "integer[]": ["'{}'"],
    "citext": ["'x'"],
}
DEFAULTED = [f"{kind} DEFAULT {default}" for kind, each in DEFAULTS.items() for default in each]
TABLES = {
    "samples": f"id int PRIMARY KEY, {', '.join(COLUMNS)}",
    "required": f"id int PRIMARY KEY, {' NOT NULL, '.join(COLUMNS)} NOT NULL",
    "defaults": "id serial PRIMARY KEY, d present, "
    + ", ".join(f"c{n} {column}" for n, column in enumerate(DEFAULTED)),
    "required_defaults": "id uuid PRIMARY KEY DEFAULT gen_random_uuid(), "
    + ", ".join(f"c{n} {c} NOT NULL" for n, c in enumerate(DEFAULTED) if "NULL" not in c),
    "whole": "id bigint PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY, v text",
    "keyless": "v int",
    "keys": """name text, at timestamptz, amount numeric(6, 2), id uuid, n int DEFAULT 5,
               s text NOT NULL DEFAULT 'x', made timestamptz NOT NULL DEFAULT now(),
               PRIMARY KEY (id, name, at, amount)""",
    "indexed": "a int, b present, c int, CONSTRAINT z UNIQUE (a), CONSTRAINT y UNIQUE (c, b)",
    "identified": "id int PRIMARY KEY, u int NOT NULL, v text, CONSTRAINT i UNIQUE (id, u)",
    "chosen": "id int PRIMARY KEY, a int NOT NULL, b text NOT NULL, left_out int",
    "masked": """id int PRIMARY KEY, stars text, v1 text NOT NULL, v2 varchar(20), cut text,
                 short varchar(2), bytes bytea""",
}
SELECTION = {
    "message.key.columns": "public.chosen:b,a",
    "column.exclude.list": r".*\.left_out",
    "column.mask.with.4.chars": "public.masked.stars",
    "column.mask.hash.SHA-256.with.salt.Pepper": "public.masked.v1",
    "column.mask.hash.v2.MD5.with.salt.Pepper": "public.masked.v2",
    "column.truncate.to.3.chars": "public.masked.(cut|short|bytes)",
}
CHANGES = r"""
    UPDATE samples SET id = id + 100 WHERE id = 0; UPDATE samples SET c2 = 1; DELETE FROM required;
    INSERT INTO defaults (d) SELECT generate_series(1, 9); DELETE FROM defaults WHERE id = 1;
    INSERT INTO required_defaults DEFAULT VALUES; DELETE FROM required_defaults;
    INSERT INTO whole VALUES (1, 'a'); UPDATE whole SET v = 'b'; UPDATE whole SET id = id + 10;
    UPDATE whole SET v = v; DELETE FROM whole;
    INSERT INTO keyless VALUES (1); UPDATE keyless SET v = 2; DELETE FROM keyless;
    INSERT INTO keys SELECT E'é "😀" \\u \x1f\n' || n, now(), n, gen_random_uuid()
                     FROM generate_series(1, 20) n;
    UPDATE keys SET n = 6; DELETE FROM keys;
    INSERT INTO indexed VALUES (1, 2, 3), (4, 5, NULL);
    INSERT INTO identified VALUES (1, 1, 'a'); UPDATE identified SET v = 'b';
    UPDATE identified SET u = 2; DELETE FROM identified;
    INSERT INTO chosen VALUES (1, 2, 'b', 4);
    INSERT INTO masked VALUES (1, 's', 'é😀', 'é😀', 'é😀cut', 'ab', 'bytes'),
                              (2, NULL, repeat('x', 70000), NULL, NULL, NULL, NULL);
    DELETE FROM masked WHERE id = 1"""


@pytest.mark.parametrize(
    "options",
    [
        {"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false"},
        {"include.unknown.datatypes": "true", "time.precision.mode": "adaptive_time_microseconds"},
        {
            "decimal.handling.mode": "string",
            "time.precision.mode": "connect",
            "binary.handling.mode": "hex",
            "interval.handling.mode": "string",
            "tombstones.on.delete": "false",
            "skip.messages.without.change": "false",
            "value.converter.replace.null.with.default": "false",
        },
        {"decimal.handling.mode": "double", "binary.handling.mode": "base64"},
        {"avro": True},
        {"avro": True, "time.precision.mode": "connect", "decimal.handling.mode": "double"},
    ],
    ids=["plain", "schemas", "strings", "doubles", "avro", "avro-connect"],
)
def test_the_same_records(bench, registry, options):
    """Each table is captured with the connector's own configuration, pasted as it is."""
    db, ours, options, tables = bench.db, {}, dict(options), TABLES
    converters = {f"{side}.converter": JSON_CONVERTER for side in ("key", "value")}
    if options.pop("avro", False):
        # Through Confluent's API, this version of Apicurio refuses any schema that contains "{}".
        tables = {name: ddl.replace("jsonb_build_array()", "'1'") for name, ddl in TABLES.items()}
        converters = avro_converters(registry)
        db.configure({"schema.registry.url": registry.url})
        db.configure({"key.serializer": "avro", "value.serializer": "avro"})
    else:
        converters["key.converter.replace.null.with.default"] = "false"
    config = bench.configuration(converters | SELECTION | options)
    db.sql(f"{USER_TYPES}; CREATE DOMAIN present AS int NOT NULL")
    for table, columns in tables.items():
        db.sql(f"CREATE TABLE {table} ({columns})")
        bench.topic(f"{bench.name}.public.{table}")
        ours[table] = Captured(db, bench.kafka, bench.topic(f"{bench.name}.ours.{table}"), table)
    db.sql("""ALTER TABLE whole REPLICA IDENTITY FULL; ALTER TABLE keyless REPLICA IDENTITY FULL;
              ALTER TABLE identified REPLICA IDENTITY USING INDEX i;
              INSERT INTO whole VALUES (0, 'was there')""")
    for table in ours.values():
        table.capture(options={"name": bench.name, "config": config})
    # Apicurio fails if two clients register the same new schema at once.
    db.sql("SELECT kproducer.pause()")
    db.sql("CALL kproducer.backfill_all()")
    bench.start(config)

    marks = ", %s" * len(SAMPLES)
    for n in range(max(map(len, SAMPLES.values()))):
        values = [samples[n] if n < len(samples) else None for samples in SAMPLES.values()]
        db.sql(f"INSERT INTO samples VALUES ({n}{marks})", values)
    db.sql(f"INSERT INTO required VALUES (1{marks})", [s[0] for s in SAMPLES.values()])
    db.sql(CHANGES)
    bench.kafka.read(f"{bench.name}.public.masked", 3)
    db.sql("SELECT kproducer.resume()")

    differences = []
    for name, table in ours.items():
        both = bench.read_both(table.topic, f"{bench.name}.public.{name}")
        we, they = ([comparable(record, registry) for record in records] for records in both)
        if name == "keyless":
            we, they = (
                sorted(
                    records,
                    key=lambda r: r[3] and [leaf for leaf in leaves(r) if "op" in leaf[0]] or [],
                )
                for records in (we, they)
            )
        for our, their in zip(we, they, strict=True):
            our, their = set(leaves(our)), set(leaves(their))
            differences += [(name, "ours", leaf) for leaf in our - their]
            differences += [(name, "theirs", leaf) for leaf in their - our]
    assert not differences, "\n".join(sorted({str(d)[:400] for d in differences})[:60])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "table.fields.additional.placement": "type:header:kind,n:header,at:header,"
            "tags:header,n:partition",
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
    db.sql("""CREATE EXTENSION hstore;
              CREATE TABLE t (id uuid PRIMARY KEY, aggregatetype varchar(255), aggregateid text,
                              type text, payload jsonb, n int, at timestamp, tags hstore)""")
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
                   n % 3, now(), 'zebra=>"a b", ant=>NULL, é=>1, kk=>2'
               FROM generate_series(1, 20) n;
               INSERT INTO t VALUES (gen_random_uuid(), '{route}', 'k', NULL, NULL, 0, now());
               UPDATE t SET type = 'x'; DELETE FROM t""")
    we, they = (
        [(r.key, r.value, r.partition, r.headers, options and r.timestamp) for r in records]
        for records in bench.read_both(ours, theirs)
    )
    assert len(we) == 21
    assert we == they


def test_the_same_envelope_as_the_router_for_a_payload_in_text(bench):
    db = bench.db
    db.sql("""CREATE TABLE t (id int PRIMARY KEY, aggregatetype text, aggregateid text, type text,
                              payload varchar(99))""")
    ours, theirs = bench.topic(f"{bench.name}.ours"), bench.topic(f"outbox.event.{bench.name}")
    config = {
        "key.converter": STRING_CONVERTER,
        "value.converter": JSON_CONVERTER,
        "value.converter.schemas.enable": "false",
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
        "transforms.outbox.table.expand.json.payload": "true",
        "transforms.outbox.table.fields.additional.placement": "type:envelope",
    }
    Captured(db, bench.kafka, ours).capture(options=bench.configuration(config))
    bench.start(config)
    for id, payload in enumerate(['{"a": {"b": [1, 2]}}', "no JSON"]):
        db.sql("INSERT INTO t VALUES (%s, %s, 'k', 'made', %s)", [id, bench.name, payload])
    we, they = (
        [(r.key, json.loads(r.value), r.headers) for r in records]
        for records in bench.read_both(ours, theirs)
    )
    assert we == they


def move_from_debezium(bench, tables="orders"):
    """Runs the steps in the manual."""
    db, steps = bench.db, MANUAL.read_text().partition("## Moving from Debezium")[2]
    pause, switch, drained, inactive, finish = (
        block.replace("shop", bench.name)
        .replace("dbz_publication", bench.name)
        .replace("'debezium'", f"'{bench.name}'" if "slot" in block else "'debezium'")
        .replace("orders,customers", tables)
        for block in re.findall(r"```pgsql\n(.*?)```", steps, re.S)
    )

    def switched():
        try:
            db.sql(switch)
        except psycopg.errors.LockNotAvailable:
            db.sql("ROLLBACK")
            return False
        return True

    db.sql(pause)
    wait_until(switched)
    wait_until(lambda: db.value(drained))
    bench.connect.remove_connector(bench.name)
    wait_until(lambda: db.value(inactive))
    db.sql(finish)


@contextmanager
def writing(db, statement):
    """A writer that never stops, and must never fail."""
    stop = threading.Event()

    def write(connection):
        while not stop.wait(0.002):
            connection.execute(statement)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write, db.connect(prepare_threshold=None))
        try:
            yield
        finally:
            stop.set()
        writer.result()


WITH_SCHEMAS = {"key.converter": JSON_CONVERTER, "value.converter": JSON_CONVERTER}


def test_moving_from_debezium_leaves_no_gap_and_no_repeat(bench):
    db = bench.db
    db.sql("""CREATE TABLE orders (id serial PRIMARY KEY, v int);
              INSERT INTO orders SELECT n, 0 FROM generate_series(0, 9) n""")
    topic = bench.topic(f"{bench.name}.public.orders")
    bench.topic(f"{bench.name}.message")
    bench.start(WITH_SCHEMAS)
    with writing(db, "UPDATE orders SET v = v + 1 WHERE id = (SELECT (random() * 9)::int)"):
        bench.kafka.read(topic, 50)
        move_from_debezium(bench)
    db.flush()
    history, versions, keys = {}, set(), set()
    for record in bench.kafka.read(topic):
        envelope = json.loads(record.value)["payload"]
        history.setdefault(envelope["after"]["id"], []).append(envelope["after"]["v"])
        versions.add(envelope["source"]["version"])
        keys.add((record.key, record.partition))
    assert (len(versions), len(keys)) == (2, 10)
    assert history == {id: list(range(v + 1)) for id, v in db.sql("SELECT id, v FROM orders")}
    assert db.value("SELECT state FROM kproducer.captures") == "active"


SHOP = """
    CREATE TYPE stage AS ENUM ('new');
    CREATE TABLE orders (id serial PRIMARY KEY, v int NOT NULL DEFAULT 0, stage stage DEFAULT 'new',
                         total numeric(8, 2), made timestamptz NOT NULL DEFAULT now());
    CREATE TABLE customers (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), name varchar(20));
    INSERT INTO orders (total) SELECT n / 7.0 FROM generate_series(1, 200) n;
    INSERT INTO customers (name) SELECT n FROM generate_series(1, 200) n"""
# It takes the tables in the opposite order to the cut-over.
SHOPPING = """
    UPDATE customers SET name = left(md5(random()::text), 9)
        WHERE id = (SELECT id FROM customers ORDER BY random() LIMIT 1);
    DELETE FROM customers WHERE id = (SELECT id FROM customers ORDER BY random() LIMIT 1);
    INSERT INTO customers (name) VALUES ('new');
    UPDATE orders SET v = v + 1 WHERE id = (SELECT id FROM orders ORDER BY random() LIMIT 1);
    DELETE FROM orders WHERE id = (SELECT id FROM orders ORDER BY random() LIMIT 1);
    INSERT INTO orders (total) VALUES (random() * 100)"""
MIGRATIONS = [
    "ALTER TABLE orders ADD hidden boolean NOT NULL DEFAULT false",
    "ALTER TABLE orders ADD note text",
    "ALTER TABLE customers ADD credit numeric(6, 2) NOT NULL DEFAULT 12.5",
    "ALTER TABLE customers ALTER name TYPE text",
    "CREATE INDEX CONCURRENTLY ON orders (made)",
    "ALTER TYPE stage ADD VALUE 'paid'",
    "ALTER TYPE stage RENAME VALUE 'new' TO 'open'",
    "ALTER TABLE orders ALTER id DROP DEFAULT",
    "ALTER TABLE orders ALTER id ADD GENERATED BY DEFAULT AS IDENTITY (START 1000000)",
]


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_a_jdbc_sink_follows_a_cut_over_and_migrations(bench, kafka, tmp_path):
    db = bench.db
    db.sql(SHOP)
    topics = [bench.topic(f"{bench.name}.public.{table}") for table in ("orders", "customers")]
    bench.topic(f"{bench.name}.message")

    def contents(database):
        query = "SELECT to_jsonb(t) FROM {} t ORDER BY id"
        with suppress(psycopg.errors.UndefinedTable):
            return [database.sql(query.format(table)) for table in ("orders", "customers")]

    def start_replica(name):
        replica = db.cluster.create_database(extension=False)
        sinks.start_jdbc_sink(f"{bench.name}-{name}", topics, replica.cluster.port, replica.name)
        return replica

    def assert_follows(replica):
        db.flush()
        with suppress(TimeoutError, AssertionError):
            wait_until(lambda: contents(replica) == contents(db), 120)
        assert contents(replica) == contents(db), sinks.log.read_text()[-4000:]

    worker = {"plugin.path": str(jdbc_sink_plugins())}
    with Debezium(kafka.bootstrap, tmp_path, worker=worker) as sinks:
        bench.start(WITH_SCHEMAS)
        replica = start_replica("live")
        with writing(db, SHOPPING):
            kafka.read(topics[0], 500)
            move_from_debezium(bench, "orders,customers")
            kafka.read(topics[0], len(kafka.read(topics[0])) + 300)
        assert_follows(replica)
        with writing(db, SHOPPING):
            for migration in MIGRATIONS[:-2]:
                db.sql(migration)
            db.sql(";".join(MIGRATIONS[-2:]))
            db.sql("CALL kproducer.backfill_all()")
        assert db.sql("SELECT DISTINCT state FROM kproducer.captures") == [("active",)]
        assert_follows(replica)
        assert_follows(start_replica("again"))
