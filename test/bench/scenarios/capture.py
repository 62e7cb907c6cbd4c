"""Table changes, beside Debezium and beside a PL/pgSQL trigger."""

from harness import Database

from ..pipelines import DebeziumRouter, Kproducer
from ..rig import Meter, Rig

COLUMN_KINDS = [
    ("text", "'customer ' || n"),
    ("numeric(12, 2)", "n / 100.0"),
    ("integer", "n / 7"),
    ("timestamptz", "now()"),
    ("boolean", "n > 5"),
    ("bigint", "n * 1000::bigint"),
]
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


class Captured:
    """Makes a pipeline publish the changes of `table`."""

    def __init__(self, rig: Rig, table: Table, format: str = "debezium"):
        super().__init__(rig)
        self.table, self.tables, self.format = table, table.create, format

    def greet(self) -> None:
        self.db.sql("INSERT INTO orders (id) VALUES (0)")
        self.wait_delivered(1)


class OurCapture(Captured, Kproducer):
    def start(self) -> None:
        super().start()
        self.db.sql(self.tables)
        self.db.sql("SELECT kproducer.capture('orders', %s, %s)", [self.topic, self.format])


class DebeziumCapture(Captured, DebeziumRouter):
    def connector_settings(self) -> dict[str, str]:
        return {
            "table.include.list": "public.orders",
            "transforms": "route",
            "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.route.regex": ".*orders",
            "transforms.route.replacement": self.topic,
        }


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


def _end_to_end(rig: Rig, kind: type, table: Table, count: int) -> float:
    with kind(rig, table) as pipeline:
        with Meter() as meter:
            table.fill(pipeline.db, count)
            pipeline.wait_delivered(count + 1)
        pipeline.check(count)
    return count / meter.wall


def capture(rig: Rig) -> None:
    """a 3-column and a 40-column table: end to end beside Debezium, and the cost to the writer"""
    for width, size in ((3, 150_000), (40, 50_000)):
        table, count = Table(width), rig.scaled(size)
        kinds = [kind for kind in (OurCapture, DebeziumCapture) if rig.wants(kind.name)]
        for kind in kinds:  # to warm up
            _end_to_end(rig, kind, table, count)
        for kind in kinds * rig.repeat:
            row = f"{width} columns, first write to last record, rows/s"
            rig.report.add(row, kind.name, _end_to_end(rig, kind, table, count))
        for _ in range(rig.repeat if rig.wants("kproducer") else 0):
            _overhead(rig, table, count, f"{width} columns, added to each write, µs")
