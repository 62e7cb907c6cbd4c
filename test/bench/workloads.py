"""The loads that scenarios put on a pipeline."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import Database

from . import clients
from .pipelines import Pipeline
from .rig import Meter, Rig, payloads

MAX_PAYLOADS = 50_000


@dataclass
class Load:
    """Transactions of one statement.  `value` is bytes (bytea), doc (jsonb) or made of body."""

    count: int
    per_transaction: int = 1000
    size: int = 200
    value: str = "body"

    def __post_init__(self):
        self.per_transaction = min(self.per_transaction, self.count)
        self.distinct = min(self.per_transaction, MAX_PAYLOADS)
        self.per_transaction -= self.per_transaction % self.distinct
        self.count -= self.count % self.per_transaction

    def prepare(self, db: Database) -> None:
        column = {"bytes": "bytea", "doc": "jsonb"}.get(self.value, "text")
        name = self.value if column != "text" else "body"
        db.sql(f"CREATE TABLE payloads (n int, {name} {column})")
        db.sql(f"ALTER TABLE payloads ALTER {name} SET STORAGE EXTERNAL")
        with db.connect().cursor().copy("COPY payloads FROM STDIN") as copy:
            for row in enumerate(payloads(self.size, self.distinct), 1):
                copy.write_row(row)
        db.sql("VACUUM ANALYZE payloads")
        db.cluster.admin.sql("CHECKPOINT")

    def run(self, pipeline: Pipeline, connection=None) -> None:
        key, source = "%(base)s::int + n", "FROM payloads p"
        if self.per_transaction > self.distinct:
            key += " + g"
            # Payloads in the inner loop, or neighbours would be equal and compress.
            source = f"""FROM generate_series(0, {self.per_transaction - 1}, {self.distinct}) g,
                              LATERAL (TABLE payloads OFFSET 0 * g) p"""
        statement = pipeline.send(key, self.value, source)
        connection = connection or pipeline.db.connect()
        for base in range(0, self.count, self.per_transaction):
            connection.execute(statement, {"base": base}, prepare=True)


@dataclass
class Backlog:
    enqueue_rate: float
    wal_bytes: float
    drain_rate: float
    cpu_us: float
    relay_mb: float
    sender_mb: float


def wal_position(db: Database) -> int:
    return int(db.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def backlog(pipeline: Pipeline, load: Load, while_paused=lambda: None) -> Backlog:
    """Enqueue with the relay paused, then drain with no writers."""
    load.prepare(pipeline.db)
    pipeline.pause()
    connection, wal = pipeline.db.connect(), wal_position(pipeline.db)
    with Meter(connection.info.backend_pid) as enqueue:
        load.run(pipeline, connection)
    while_paused()
    with Meter(*pipeline.pids()) as drain:
        pipeline.resume()
        pipeline.wait_delivered(load.count + 1)
    wal = wal_position(pipeline.db) - wal
    pipeline.check(n := load.count)
    return Backlog(
        n / enqueue.wall,
        wal / n,
        n / drain.wall,
        drain.cpu / n * 1e6,
        drain.peak_mb,
        enqueue.peak_mb,
    )


def end_to_end(pipeline: Pipeline, load: Load) -> float:
    """Messages a second from the first statement to the last record."""
    load.prepare(pipeline.db)
    with Meter() as meter:
        load.run(pipeline)
        pipeline.wait_delivered(load.count + 1)
    pipeline.check(load.count)
    return load.count / meter.wall


def from_memory(rig: Rig, load: Load, settings: dict | None = None) -> tuple[float, float]:
    """librdkafka's messages a second, and CPU microseconds for each."""
    settings = {"bootstrap.servers": rig.kafka.bootstrap, **(settings or {})}
    with rig.topics() as topics:
        values = payloads(load.size, load.distinct)
        rig.settle()
        wall, cpu, version = clients.produce_from_memory(*topics, load.count, values, settings)
        clients.read_back(rig.kafka.bootstrap, topics, load.count + 1)
    rig.report.versions["librdkafka"] = version
    return load.count / wall, cpu / load.count * 1e6


def pgbench(db: Database, script: str, connections: int, *options) -> tuple[int, float]:
    """Return the number of transactions, and their rate."""
    (db.cluster.folder / "script.sql").write_text(script)
    output = db.cluster.run(
        "pgbench", "-n", "-Mprepared", "-fscript.sql", f"-c{connections}", *options, db.name
    )
    count = int(re.search(r"actually processed: (\d+)", output)[1])
    return count, float(re.search(r"tps = ([\d.]+)", output)[1])


def latency(pipeline: Pipeline, seconds: float, rate: int = 1000) -> tuple[float, float]:
    """p50 and p99 milliseconds from a statement to a consumer, after a third as long to warm up."""
    stamp = "(extract(epoch FROM statement_timestamp()) * 1e6)::bigint"
    statement = pipeline.send(":key::int", f"{stamp} || repeat('x', 184)")
    count = int(seconds * rate / 3) * 4
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(pipeline.check, count, keyed=False, latency=True)
        script = f"\\set key random(1, 1000000)\n{statement};"
        pgbench(pipeline.db, script, 4, f"-R{rate}", f"-t{count // 4}")
        measured = sorted(reader.result())[1 + count // 4 :]
    delays = sorted((came - sent) / 1000 for sent, came in measured)
    return delays[len(delays) // 2], delays[len(delays) * 99 // 100]
