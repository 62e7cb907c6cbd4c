"""Default settings, 200-byte values with a key and an id header, six partitions."""

from .. import ceiling, clients
from ..accounts import Clients, PooledClients
from ..pipelines import DebeziumRouter, Kproducer, Pipeline, PollingRelay
from ..rig import PARTITIONS, Meter, Rig, payloads
from ..workloads import Load, backlog, end_to_end, from_memory, latency

DRAIN = "Drain a backlog, messages/s"
CPU = "Relay CPU per message, µs"
ENQUEUE = "Enqueue, 1,000 a transaction, messages/s"
STREAMING = "First statement to last record, messages/s"
SHARE = "pgbench, of the rate without a message, share"
P50 = "Statement to consumer at 1,000 a second, p50 ms"
CHART = [DRAIN, STREAMING, ENQUEUE, CPU, P50]

COUNT = 1_000_000
WARM_UP_COUNTS = {Kproducer: 3_000_000, DebeziumRouter: 300_000}
TURN_SECONDS = 2
WARM_UP_TURNS = 4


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


def oltp(rig: Rig, group: type[Clients] = PooledClients, kinds=None) -> None:
    """pgbench, 8 clients, an UPDATE and a message, beside SELECT 1 in place of the message"""
    for kind in kinds or contenders(rig):
        with kind(rig) as pipeline:
            cluster = pipeline.db.cluster
            plain = cluster.create_database(extension=False)
            pipeline.callback(cluster.drop_database, plain)
            statement = pipeline.send(":id::int", "repeat('x', 200)")
            with group(plain, "SELECT 1") as baseline, group(pipeline.db, statement) as senders:
                _take_turns(rig, pipeline, baseline, senders)


def _take_turns(rig: Rig, pipeline: Pipeline, baseline: Clients, senders: Clients) -> None:
    add, seconds, sent = rig.report.add, rig.scaled(TURN_SECONDS, unit=1), 0
    pipeline.db.cluster.admin.sql("CHECKPOINT")
    rig.level()
    for turn in range(-WARM_UP_TURNS, 5 * rig.repeat):  # the noisiest figure
        pipeline.pause()
        _, baseline_rate = baseline.turn(seconds)
        pipeline.resume()
        with Meter(*pipeline.pids()) as meter:
            count, rate = senders.turn(seconds)
            pipeline.wait_delivered((sent := sent + count) + 1)
        if turn >= 0:
            add("pgbench, transactions/s", pipeline.name, rate)
            add(SHARE, pipeline.name, rate / baseline_rate)
            add("Relay CPU per message there, µs", pipeline.name, meter.cpu / count * 1e6)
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
