"""Other shapes of load, each beside the polling relay."""

import json

from harness import KafkaCluster, Proxy

from ..accounts import Clients
from ..pipelines import Kproducer, PollingRelay
from ..rig import BROKER_JVM, BROKER_PROPERTIES, Meter, Rig, payloads
from ..workloads import Load, backlog, latency, pgbench
from .headline import contenders, latency_runs, oltp

PAYLOAD = "repeat('x', 200)"


class ByteaPollingRelay(PollingRelay):
    tables = PollingRelay.tables.replace("value text", "value bytea")


def _contenders(rig: Rig) -> list[type]:
    return [kind for kind in (Kproducer, PollingRelay) if rig.wants(kind.name)]


def _report(rig: Rig, label: str, pipeline, load: Load) -> None:
    result = backlog(pipeline, load)
    rig.report.add(f"{label}, enqueue, messages/s", pipeline.name, result.enqueue_rate)
    rig.report.add(f"{label}, drain, messages/s", pipeline.name, result.drain_rate)


def _compare(rig: Rig, label: str, count: int, load: dict | None = None, **shape) -> None:
    for kind in _contenders(rig):
        with kind(rig, **shape) as pipeline:
            _report(rig, label, pipeline, Load(rig.scaled(count, unit=10), **(load or {})))


def values(rig: Rig) -> None:
    """values of 20 B to 900 kB; bytea, jsonb and rows; many headers"""
    _compare(rig, "20 B", 200_000, {"size": 20})
    _compare(rig, "10 kB", 15_000, {"size": 10_000, "per_transaction": 100})
    _compare(rig, "900 kB", 150, {"size": 900_000, "per_transaction": 10})
    _compare(rig, "jsonb", 150_000, {"value": "doc"})
    for kind in _contenders(rig):
        ours = kind is Kproducer
        count = rig.scaled(150_000)
        with kind(rig) as pipeline:
            _report(rig, "row", pipeline, Load(count, value="p" if ours else "row_to_json(p)"))
        with (kind if ours else ByteaPollingRelay)(rig) as pipeline:
            _report(rig, "bytea", pipeline, Load(count, value="bytes"))
    with Kproducer(rig) as pipeline:
        pipeline.options = f", '{json.dumps({f'header-{n}': f'value-{n}' for n in range(20)})}'"
        _report(rig, "20 headers", pipeline, Load(rig.scaled(200_000)))


def transactions(rig: Rig) -> None:
    """1 to a million messages a transaction"""
    _compare(rig, "1 a transaction", 5000, {"per_transaction": 1})
    _compare(rig, "10 a transaction", 30_000, {"per_transaction": 10})
    _compare(rig, "100 a transaction", 100_000, {"per_transaction": 100})
    _compare(rig, "a million in one", 1_000_000, {"per_transaction": 1_000_000})


def connections(rig: Rig) -> None:
    """a message a transaction on 1 to 64 connections, and on a new connection each time"""
    cases = {"1 connection": [1], "8 connections": [8], "64 connections": [64]}
    cases["a new connection each"] = [4, "-C"]
    for kind in _contenders(rig):
        with kind(rig) as pipeline:
            script, sent = (
                f"\\set key random(1, 1000000)\n{pipeline.send(':key::int', PAYLOAD)};",
                0,
            )
            for label, options in cases.items():
                duration = f"-T{max(1, round(2 * rig.scale))}"
                count, rate = pgbench(pipeline.db, script, *options, duration)
                pipeline.wait_delivered((sent := sent + count) + 1)
                rig.report.add(f"{label}, transactions/s", kind.name, rate)
            pipeline.check(sent, keyed=False)


def reconnecting(rig: Rig) -> None:
    """like oltp, on connections that last for one turn"""
    oltp(rig, Clients)


def rates(rig: Rig) -> None:
    """like delay, at rates where linger.ms=auto spaces the rounds"""
    for kind in contenders(rig):
        for rate in (2000, 4000, 8000):
            with kind(rig) as pipeline:
                p50, p99 = latency(pipeline, max(1, 6 * rig.scale), rate)
            rig.report.add(f"{rate:,} transactions a second, p50 ms", kind.name, p50)
            rig.report.add(f"{rate:,} transactions a second, p99 ms", kind.name, p99)


def _scripts(pipeline, count: int) -> dict[str, str]:
    def in_plpgsql(row: str) -> str:
        statement = pipeline.send(f"{row}.n", f"{row}.body")
        return "PERFORM" + statement[6:] if statement.startswith("SELECT") else statement

    loop = "DO $$ DECLARE p record; BEGIN FOR p IN TABLE payloads LOOP {}; END LOOP; END $$"
    literals = [(n, f"'{body}'") for n, body in enumerate(payloads(200, count))]
    Load(count).prepare(pipeline.db)
    pipeline.db.sql(f"""
        CREATE TABLE orders (LIKE payloads);
        CREATE FUNCTION send() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {in_plpgsql("NEW")}; RETURN NULL; END $$;
        CREATE TRIGGER send AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION send();
        PREPARE send(int, text) AS {pipeline.send("$1", "$2")}""")
    return {
        "plain SQL": ";".join(pipeline.send(str(n), body) for n, body in literals),
        "prepared statement": ";".join(f"EXECUTE send({n}, {body})" for n, body in literals),
        "PL/pgSQL loop": loop.format(in_plpgsql("p")),
        "exception block": loop.format(
            f"BEGIN {in_plpgsql('p')}; EXCEPTION WHEN unique_violation THEN NULL; END"
        ),
        "row trigger": "INSERT INTO orders TABLE payloads",
    }


def statements(rig: Rig) -> None:
    """a call for each message: plain and prepared SQL, loops, exception blocks, triggers"""
    rounds = rig.scaled(30, unit=1)
    for kind in _contenders(rig):
        with kind(rig) as pipeline:
            pipeline.pause()
            scripts = _scripts(pipeline, 1000)
            for label, script in scripts.items():
                with Meter() as meter:
                    for _ in range(rounds):
                        pipeline.db.sql(script)
                rig.report.add(
                    f"{label}, enqueue, messages/s", kind.name, rounds * 1000 / meter.wall
                )
            pipeline.resume()
            pipeline.check(len(scripts) * rounds * 1000, keyed=False)


def partitions(rig: Rig) -> None:
    """1 and 1,000 partitions, and 1,000 topics"""
    many = max(10, min(1000, rig.scaled(1000, unit=1)))
    _compare(rig, "1 partition", 300_000, partitions=1)
    _compare(rig, f"{many:,} partitions", 300_000, partitions=many)
    _compare(rig, f"{many:,} topics", 300_000, topics=many, partitions=1)


def distance(rig: Rig) -> None:
    """a broker that is a 20 ms round trip away"""
    with Proxy(rig.kafka.bootstrap) as proxy:
        proxy.delay = 0.010
        settings = {"bootstrap.servers": proxy.bootstrap}
        _compare(rig, "20 ms away", 300_000, settings=settings)
        for name, kind, own in latency_runs(_contenders(rig)):
            with kind(rig, settings | own) as pipeline:
                p50, _ = latency(pipeline, max(1, 2 * rig.scale))
            rig.report.add("20 ms away, statement to consumer, p50 ms", name, p50)


def replication(rig: Rig) -> None:
    """three brokers, each with a replica of everything"""
    with KafkaCluster(nodes=3, properties=BROKER_PROPERTIES, jvm=BROKER_JVM) as kafka:
        with Kproducer(rig, kafka=kafka) as pipeline:  # for the brokers' JIT
            backlog(pipeline, Load(rig.scaled(1_000_000)))
        _compare(rig, "three brokers", 500_000, kafka=kafka)
