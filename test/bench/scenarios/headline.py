"""Default settings, 200-byte values with a key and an id header, six partitions."""

from .. import ceiling, clients
from ..pipelines import DebeziumRouter, Kproducer, PollingRelay
from ..rig import PARTITIONS, Meter, Rig, payloads
from ..workloads import Load, backlog, end_to_end, from_memory, latency, pgbench

DRAIN = "Drain a backlog, messages/s"
CPU = "Relay CPU per message, µs"
ENQUEUE = "Enqueue, 1,000 a transaction, messages/s"
STREAMING = "First statement to last record, messages/s"
P50 = "Statement to consumer at 1,000 a second, p50 ms"
CHART = [DRAIN, STREAMING, ENQUEUE, CPU, P50]

COUNT = 1_000_000
WARM_UP_COUNTS = {Kproducer: 3_000_000, DebeziumRouter: 300_000}
PGBENCH_SECONDS = 2


def contenders(rig: Rig) -> list[type]:
    wanted = [kind for kind in (Kproducer, PollingRelay, DebeziumRouter) if rig.wants(kind.name)]
    for kind in wanted:
        warm_up(rig, kind)
    return wanted


def warm_up(rig: Rig, kind: type) -> None:
    """Once: large transactions and many small ones, for the broker's JIT and Debezium's."""
    if kind not in rig.warm and kind in WARM_UP_COUNTS:
        with kind(rig) as pipeline:
            end_to_end(pipeline, Load(rig.scaled(WARM_UP_COUNTS[kind])))
        with kind(rig, {"linger.ms": 0}) as pipeline:
            latency(pipeline, 30 * rig.scale)
    rig.warm.add(kind)


def drain(rig: Rig) -> None:
    """enqueue and drain rates, CPU, WAL and memory; librdkafka from memory; the broker's ceiling"""
    add = rig.report.add
    for _ in range(rig.repeat):
        for kind in contenders(rig):
            rig.level()
            with kind(rig) as pipeline:
                result = backlog(pipeline, Load(rig.scaled(COUNT)))
            add(DRAIN, kind.name, result.drain_rate)
            add(CPU, kind.name, result.cpu_us)
            add(ENQUEUE, kind.name, result.enqueue_rate)
            add("WAL per message, bytes", kind.name, result.wal_bytes)
            add("Relay's private memory, MB", kind.name, result.relay_mb)
        if rig.wants("librdkafka"):
            rig.level()
            rate, cpu = from_memory(rig, Load(rig.scaled(COUNT)))
            add(DRAIN, "librdkafka, no database", rate)
            add(CPU, "librdkafka, no database", cpu)
        if rig.wants("ceiling"):
            rig.level()
            add(DRAIN, "broker's ceiling", _ceiling(rig))


def _ceiling(rig: Rig) -> float:
    address, value = rig.kafka.bootstrap, payloads(200, 1)[0].encode()
    with rig.topics() as topics:
        rig.settle()
        count, seconds = ceiling.flood(address, *topics, PARTITIONS, rig.scaled(COUNT), value)
        clients.read_back(address, topics, count, keyed=False)
    return count / seconds


def streaming(rig: Rig) -> None:
    """from the first statement to the last record, with writer and relay running together"""
    for _ in range(rig.repeat):
        for kind in contenders(rig):
            rig.level()
            with kind(rig) as pipeline:
                rate = end_to_end(pipeline, Load(rig.scaled(COUNT)))
            rig.report.add(STREAMING, kind.name, rate)


def oltp(rig: Rig) -> None:
    """pgbench, 8 clients, an UPDATE and a message, beside SELECT 1 in place of the message"""
    script = """\\set id random(1, 100000)
        BEGIN;
        UPDATE accounts SET balance = balance + 1 WHERE id = :id;
        {};
        COMMIT;"""
    duration = f"-T{max(1, round(PGBENCH_SECONDS * rig.scale))}"
    for kind in contenders(rig):
        with kind(rig) as pipeline:
            db, sent = pipeline.db, 0
            db.sql("CREATE TABLE accounts (id int PRIMARY KEY, balance int) WITH (fillfactor = 80)")
            db.sql("INSERT INTO accounts SELECT generate_series(1, 100000), 0")
            db.sql("VACUUM ANALYZE accounts")
            sending = script.format(pipeline.send(":id::int", "repeat('x', 200)"))
            rig.level()
            sent += pgbench(db, sending, 8, duration)[0]
            for _ in range(5 * rig.repeat):  # the noisiest figure
                pipeline.wait_delivered(sent + 1)
                pipeline.pause()
                _, baseline = pgbench(db, script.format("SELECT 1"), 8, duration)
                pipeline.resume()
                with Meter(*pipeline.pids()) as meter:
                    count, rate = pgbench(db, sending, 8, duration)
                    pipeline.wait_delivered((sent := sent + count) + 1)
                add = rig.report.add
                add("pgbench, transactions/s", kind.name, rate)
                add("pgbench, of the rate without a message, share", kind.name, rate / baseline)
                add("Relay CPU per message there, µs", kind.name, meter.cpu / count * 1e6)
            pipeline.check(sent, keyed=False)


def latency_runs(kinds: list[type]) -> list[tuple[str, type, dict]]:
    """The name, kind and settings of each, and of kproducer at least once as well."""
    runs = [(kind.name, kind, {}) for kind in kinds]
    if Kproducer in kinds:
        runs.insert(
            1, ("kproducer, at least once", Kproducer, {"delivery.guarantee": "at_least_once"})
        )
    return runs


def delay(rig: Rig) -> None:
    """from a statement to a read_committed consumer, at 1,000 transactions a second"""
    runs = latency_runs(contenders(rig))
    for _ in range(rig.repeat):
        for name, kind, settings in runs:
            with kind(rig, settings) as pipeline:
                p50, p99 = latency(pipeline, max(1, 3 * rig.scale))
            rig.report.add(P50, name, p50)
            rig.report.add(P50.replace("p50", "p99"), name, p99)
