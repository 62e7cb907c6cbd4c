"""Table changes, beside Debezium and beside a PL/pgSQL trigger."""

from contextlib import ExitStack
from statistics import median

from harness import Database
from harness.debezium import avro_converters

from ..pipelines import DebeziumRouter, Kproducer
from ..rig import Meter, Rig
from ..workloads import pgbench

COLUMN_KINDS = [
    ("text", "'customer ' || n"),
    ("numeric(12, 2)", "n / 100.0"),
    ("integer", "n / 7"),
    ("timestamptz", "now()"),
    ("boolean", "n > 5"),
    ("bigint", "n * 1000::bigint"),
]
TURNS = 7
FORMATS = ["row", "cloudevents", "debezium", "outbox", "row, Avro", "debezium, Avro"]
ROUTER = '{"table.field.event.key": "id", "table.field.event.payload": "c0"}'
TRIGGER = """
    CREATE TABLE changes (seq bigserial PRIMARY KEY, payload jsonb);
    CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO changes (payload) VALUES (to_jsonb(NEW)); RETURN NULL; END';
    CREATE TRIGGER record AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION record()"""


class Table:
    def __init__(self, width: int):
        kinds = [COLUMN_KINDS[n % len(COLUMN_KINDS)] for n in range(width - 1)]
        columns = ", ".join(f"c{n} {kind}" for n, (kind, _) in enumerate(kinds))
        self.create = f"CREATE TABLE orders (id int PRIMARY KEY, {columns})"
        self._insert = f"INSERT INTO orders SELECT n, {', '.join(value for _, value in kinds)}"

    def fill(self, db: Database, count: int) -> float:
        """Insert ids 1 to `count`, 1,000 a transaction, and return the seconds."""
        statement = f"{self._insert} FROM generate_series(%s::int, %s::int) n"
        with db.connect() as connection, Meter() as meter:
            for first in range(1, count, 1000):
                connection.execute(statement, [first, first + 999], prepare=True)
        return meter.wall

    def single_seconds(self, db: Database, count: int) -> float:
        """The seconds for one transaction of one row, without the wait for the disk."""
        db.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
        db.sql("CREATE SEQUENCE IF NOT EXISTS ids CACHE 1000")
        script = f"{self._insert} FROM (SELECT nextval('ids')::int AS n) next"
        return 1 / pgbench(db, script, 1, f"-t{count}")[1]


class Captured:
    """Makes a pipeline publish the changes of `table`."""

    def __init__(self, rig: Rig, table: Table, format: str = "debezium"):
        super().__init__(rig)
        self.table, self.tables = table, table.create
        self.format, self.avro = format.removesuffix(", Avro"), format.endswith("Avro")

    def greet(self) -> None:
        self.db.sql("INSERT INTO orders (id) VALUES (0)")
        self.wait_delivered(1)


class OurCapture(Captured, Kproducer):
    def start(self) -> None:
        super().start()
        self.db.sql(self.tables)
        if self.avro:
            serializers = {"key.serializer": "avro", "value.serializer": "avro"}
            self.db.configure(serializers | {"schema.registry.url": self.rig.registry.url})
        options = ROUTER if self.format == "outbox" else None
        call = "SELECT kproducer.capture('orders', %s, %s, options => %s)"
        self.db.sql(call, [self.topic, self.format, options])


class DebeziumCapture(Captured, DebeziumRouter):
    def connector_settings(self) -> dict[str, str]:
        return {
            "table.include.list": "public.orders",
            "transforms": "route",
            "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.route.regex": ".*orders",
            "transforms.route.replacement": self.topic,
        } | (avro_converters(self.rig.registry) if self.avro else {})


def _write_seconds(rig: Rig, table: Table, count: int, trigger: str = "") -> float:
    db = rig.postgres.create_database(extension=False)
    db.sql(f"{table.create}; {trigger}")
    seconds = table.fill(db, count)
    rig.postgres.drop_database(db)
    return seconds


def _overhead(rig: Rig, table: Table, count: int, row: str) -> None:
    bare = _write_seconds(rig, table, count)
    with OurCapture(rig, table, "row") as pipeline:
        pipeline.pause()
        rig.report.add(row, pipeline.name, (table.fill(pipeline.db, count) - bare) / count * 1e6)
        pipeline.resume()
        pipeline.check(count)
    added = _write_seconds(rig, table, count, TRIGGER) - bare
    rig.report.add(row, "PL/pgSQL trigger", added / count * 1e6)


def _single_overhead(rig: Rig, table: Table, count: int, row: str) -> None:
    """The contenders take turns, so that a drift in the machine's speed affects them alike."""
    with ExitStack() as stack:
        databases = {}
        for name, trigger in (("bare", ""), ("PL/pgSQL trigger", TRIGGER)):
            databases[name] = rig.postgres.create_database(extension=False)
            stack.callback(rig.postgres.drop_database, databases[name])
            databases[name].sql(f"{table.create}; {trigger}")
        pipelines = {f: stack.enter_context(OurCapture(rig, table, f)) for f in FORMATS}
        for pipeline in pipelines.values():
            pipeline.pause()
        databases |= {format: pipeline.db for format, pipeline in pipelines.items()}
        turns = [
            {name: table.single_seconds(db, count) for name, db in databases.items()}
            for _ in range(TURNS)
        ]
        added = {name: median(turn[name] - turn["bare"] for turn in turns) for name in databases}
        for format, pipeline in pipelines.items():
            pipeline.resume()
            pipeline.check(count * TURNS, keyed=False)
            for name, measured in ((pipeline.name, format), ("PL/pgSQL trigger",) * 2):
                rig.report.add(row.format(format), name, added[measured] * 1e6)


def _end_to_end(rig: Rig, kind: type, table: Table, count: int, format: str) -> float:
    with kind(rig, table, format) as pipeline:
        with Meter() as meter:
            table.fill(pipeline.db, count)
            pipeline.wait_delivered(count + 1)
        pipeline.check(count, keyed=not pipeline.avro)
    return count / meter.wall


def capture(rig: Rig) -> None:
    """a 3-column and a 40-column table: end to end beside Debezium, and the cost to the writer"""
    for width, size in ((3, 150_000), (40, 50_000)):
        table, count = Table(width), rig.scaled(size)
        kinds = [kind for kind in (OurCapture, DebeziumCapture) if rig.wants(kind.name)]
        for format in ("debezium", "debezium, Avro"):
            row = f"{width} columns, {format}, first write to last record, rows/s"
            for kind in kinds:  # to warm up
                _end_to_end(rig, kind, table, count, format)
            for kind in kinds * rig.repeat:
                rig.report.add(row, kind.name, _end_to_end(rig, kind, table, count, format))
        for _ in range(rig.repeat if rig.wants("kproducer") else 0):
            _overhead(rig, table, count, f"{width} columns, added to each write, µs")
            row = f"{width} columns, {{}}, added to a transaction of one row, µs"
            _single_overhead(rig, table, rig.scaled(5000), row)
