"""What codecs, TLS, serializers, interceptors and tuning cost or gain."""

import json

from confluent_kafka.schema_registry import Schema

from harness.decoding import avro_record

from ..pipelines import Kproducer
from ..rig import Meter, Rig
from ..workloads import MAX_PAYLOADS, Load, backlog, from_memory, latency

FUNCTIONS = """
    CREATE FUNCTION to_bytes(text) RETURNS bytea LANGUAGE sql RETURN convert_to($1, 'UTF8');
    CREATE FUNCTION add_trace(m kproducer.message) RETURNS kproducer.message LANGUAGE plpgsql
        AS $$ BEGIN m.headers := '{"trace": "4bf92f3577b34da6"}'; RETURN m; END $$;
    CREATE FUNCTION ignore(kproducer.outbox[]) RETURNS void LANGUAGE plpgsql AS 'BEGIN END'"""


def _beside_librdkafka(rig: Rig, label: str, count: int, settings: dict) -> None:
    load = Load(rig.scaled(count), MAX_PAYLOADS)  # so that no batch holds a value twice
    with Kproducer(rig, settings) as pipeline:
        ours = backlog(pipeline, load)
    figures = {Kproducer.name: (ours.drain_rate, ours.cpu_us)}
    if rig.wants("librdkafka"):
        figures["librdkafka, no database"] = from_memory(rig, load, settings)
    for name, (rate, cpu) in figures.items():
        rig.report.add(f"{label}, drain, messages/s", name, rate)
        rig.report.add(f"{label}, CPU per message, µs", name, cpu)


def codecs(rig: Rig) -> None:
    """the drain rate with each codec, beside librdkafka with that codec"""
    for codec, count in (("gzip", 150), ("snappy", 600), ("lz4", 600), ("zstd", 400)):
        _beside_librdkafka(rig, codec, count * 1000, {"compression.type": codec})


def tls(rig: Rig) -> None:
    """the drain rate over TLS, beside librdkafka over TLS"""
    settings = {
        "bootstrap.servers": rig.kafka.address("TLS"),
        "security.protocol": "SSL",
        "ssl.ca.pem": rig.authority.chain_pem(),
    }
    from_memory(rig, Load(rig.scaled(1_000_000)), settings)  # for the broker's JIT
    _beside_librdkafka(rig, "TLS", 1_500_000, settings)


def serializers(rig: Rig) -> None:
    """what each serializer and interceptor costs the sender"""
    cases = [
        ("auto, text", "body", {}),
        ("string", "body", {"value.serializer": "string"}),
        ("long", "n", {"value.serializer": "long"}),
        ("json, a row", "p", {"value.serializer": "json"}),
        ("SQL function", "body", {"value.serializer": "public.to_bytes"}),
        ("PL/pgSQL interceptor on send", "body", {"interceptors.on.send": "public.add_trace"}),
        (
            "acknowledgement interceptor",
            "body",
            {"interceptors.on.acknowledgement": "public.ignore"},
        ),
    ]
    for name in ("avro", "protobuf", "json_schema"):
        settings = {"value.serializer": name, "schema.registry.url": rig.registry.url}
        cases.append((f"{name}, a row", "p", settings))
    for label, value, settings in cases:
        with Kproducer(rig) as pipeline:
            pipeline.db.sql(FUNCTIONS)
            pipeline.db.configure(settings)
            result = backlog(pipeline, Load(rig.scaled(200_000), value=value))
        rig.report.add(
            f"{label}, enqueue per message, µs", pipeline.name, 1e6 / result.enqueue_rate
        )
        rig.report.add(f"{label}, drain, messages/s", pipeline.name, result.drain_rate)


def governed(rig: Rig) -> None:
    """rows encoded by the registry's latest schema, beside a derived one"""
    schemas = {
        "avro": ("AVRO", avro_record("public.payloads", n="int", body="string")),
        "json_schema": ("JSON", {"type": "object", "properties": {"n": {}, "body": {}}}),
    }
    latest = {"auto.register.schemas": False, "use.latest.version": True}
    for name, (kind, schema) in schemas.items():
        costs = []
        for label, settings in (("derived", {}), ("the registry's", latest)):
            with Kproducer(rig) as pipeline:
                for topic in pipeline.topics if settings else ():
                    rig.registry.client().register_schema(
                        f"{topic}-value", Schema(json.dumps(schema), kind)
                    )
                common = {"value.serializer": name, "schema.registry.url": rig.registry.url}
                pipeline.db.configure(common | settings)
                result = backlog(pipeline, Load(rig.scaled(500_000), value="p"))
            costs.append(1e6 / result.enqueue_rate)
            rig.report.add(f"{name}, {label}, enqueue per message, µs", pipeline.name, costs[-1])
            rig.report.add(f"{name}, {label}, drain, messages/s", pipeline.name, result.drain_rate)
            rig.report.add(f"{name}, {label}, CPU per message, µs", pipeline.name, result.cpu_us)
        ratio = costs[1] / costs[0]
        rig.report.add(f"{name}, enqueue, the registry's ÷ derived", pipeline.name, ratio)


def tuning(rig: Rig) -> None:
    """the effect of linger.ms on latency and CPU, and of batch.size on the drain rate"""
    add = rig.report.add
    for linger in ("auto", 0, 5, 20, 100):
        with Kproducer(rig, {"linger.ms": linger}) as pipeline:
            with Meter(*pipeline.pids(), rig.kafka.processes[1].pid) as meter:
                p50, p99 = latency(pipeline, max(1, 2 * rig.scale))
        add(f"linger.ms={linger}, p50 at 1,000 a second, ms", pipeline.name, p50)
        add(f"linger.ms={linger}, p99, ms", pipeline.name, p99)
        add(
            f"linger.ms={linger}, relay and broker CPU, %",
            pipeline.name,
            100 * meter.cpu / meter.wall,
        )
    for size in (16384, 65536, 524288, 1000000):
        rig.level()
        with Kproducer(rig, {"batch.size": size}) as pipeline:
            rate = backlog(pipeline, Load(rig.scaled(1_000_000))).drain_rate
        add(f"batch.size={size}, drain, messages/s", pipeline.name, rate)
