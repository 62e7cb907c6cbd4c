"""Real Kafka brokers, and an independent client to read back from them."""

import base64
import logging
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

from .jars import DEFAULT_KAFKA, kafka_jars
from .java import QUICK_JVM, class_path
from .process import HOST, free_port, spawn, wait_until


@dataclass
class Record:
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    partition: int
    offset: int
    timestamp: int

    def header(self, name: str) -> bytes | None:
        return dict(self.headers)[name]


class Kafka:
    """A client of a running cluster."""

    def __init__(self, bootstrap: str):
        self.bootstrap = bootstrap
        self.client_settings = {
            "bootstrap.servers": bootstrap,
            "logger": logging.getLogger("librdkafka"),
            "log_level": 0,
            "reconnect.backoff.max.ms": 500,
        }
        self.admin = AdminClient(self.client_settings)

    def create_topic(self, name="", partitions=1, config=None, replicas=-1, **options) -> str:
        name = name or f"t-{uuid.uuid4().hex[:12]}"
        config = {key: str(value) for key, value in (config or {}).items()}
        topic = NewTopic(name, partitions, replicas, config=config, **options)
        self.admin.create_topics([topic])[name].result()
        wait_until(lambda: self._ends(name), what=f"leaders of {name}")
        return name

    def delete_topics(self, *names: str) -> None:
        for deletion in self.admin.delete_topics(list(names)).values() if names else ():
            error = deletion.exception()
            if error and error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise error

    def alter_topic(self, name: str, config: dict) -> None:
        """Replace the topic's overrides."""
        resource = ConfigResource("topic", name, {k: str(v) for k, v in config.items()})
        self.admin.alter_configs([resource])[resource].result()

    def leaders(self, topic: str) -> dict[int, int]:
        partitions = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
        return {number: partition.leader for number, partition in partitions.items()}

    def _ends(self, topic: str, level=IsolationLevel.READ_UNCOMMITTED) -> dict[int, int] | None:
        try:
            wanted = {TopicPartition(topic, p): OffsetSpec.latest() for p in self.leaders(topic)}
            found = self.admin.list_offsets(wanted, isolation_level=level) if wanted else {}
            return {where.partition: end.result().offset for where, end in found.items()}
        except KafkaException:
            return None

    def end_offsets(self, topic: str, stable: bool = False) -> dict[int, int]:
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        return wait_until(lambda: self._ends(topic, level), what=f"the end offsets of {topic}")

    def consumer(self, topic: str, settings: dict | None = None) -> Consumer:
        """A read_committed consumer at the start of every partition."""
        consumer = Consumer(
            {
                **self.client_settings,
                "group.id": "unused",
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "isolation.level": "read_committed",
                "check.crcs": True,
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 5,
                "fetch.error.backoff.ms": 50,
                **(settings or {}),
            }
        )
        partitions = self.end_offsets(topic)
        # Not OFFSET_BEGINNING, for which librdkafka waits half a second before it asks the broker.
        consumer.assign([TopicPartition(topic, p, 0) for p in partitions])
        return consumer

    def read(self, topic: str, count=0, timeout=60, committed=True, settle=True) -> list[Record]:
        """Everything in the topic, by partition and offset, once it has at least `count` records.

        Waits for open Kafka transactions to end, unless `settle` is false.
        """
        level = "read_committed" if committed else "read_uncommitted"
        consumer = self.consumer(topic, {"enable.partition.eof": True, "isolation.level": level})
        records, reached, ends = [], {}, None
        deadline = time.monotonic() + timeout
        try:
            while ends is None or any(reached.get(p, 0) < end for p, end in ends.items()):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"read {len(records)} of {count}, to {reached} of {ends}")
                for m in consumer.consume(10000, 0.01):
                    if not m.error():
                        where = (m.partition(), m.offset(), m.timestamp()[1])
                        records.append(Record(m.key(), m.value(), m.headers() or [], *where))
                    elif m.error().code() == KafkaError._PARTITION_EOF:
                        reached[m.partition()] = m.offset()
                    elif m.error().code() in (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION):
                        raise KafkaException(m.error())
                if ends is None and len(records) >= count:
                    ends = self.end_offsets(topic, stable=committed and not settle)
        finally:
            consumer.close()
        return sorted(records, key=lambda record: record.partition)


@dataclass
class Listener:
    """A further listener.  `advertise` maps a node id to "host:port", or is a host for all."""

    protocol: str = "PLAINTEXT"
    advertise: str | dict[int, str] = HOST
    ports: dict[int, int] = field(default_factory=dict)

    def address(self, node: int = 1) -> str:
        if isinstance(self.advertise, dict):
            return self.advertise[node]
        return f"{self.advertise}:{self.ports[node]}"


class KafkaCluster(Kafka):
    """Nodes 1 to `nodes`, each a broker and a controller."""

    def __init__(
        self, version=DEFAULT_KAFKA, nodes=1, properties=None, listeners=None, jvm=None, format=()
    ):
        self.version, self.nodes = version, range(1, nodes + 1)
        self.folder = Path(tempfile.mkdtemp(prefix="kproducer-kafka-"))
        self.listeners = {"DIRECT": Listener(), "CONTROLLER": Listener(), **(listeners or {})}
        self.processes: dict[int, subprocess.Popen] = {}
        self._jvm = [*QUICK_JVM, "-Xmx512m"] if jvm is None else jvm
        for listener in self.listeners.values():
            listener.ports = {node: free_port() for node in self.nodes} | listener.ports
        cluster_id = base64.urlsafe_b64encode(b"k" + uuid.uuid4().bytes[1:]).decode()[:22]
        formatting = []
        for node in self.nodes:
            merged = {**self._properties(node), **(properties or {})}
            self._file(node).write_text("".join(f"{k}={v}\n" for k, v in merged.items()))
            command = self.java("kafka.tools.StorageTool", "format", "-t", cluster_id, *format)
            formatting.append(spawn([*command, "-c", self._file(node)], self._file(node, "log")))
        assert not any(process.wait() for process in formatting), self.log()
        super().__init__(self.address("DIRECT"))

    def address(self, listener: str) -> str:
        """bootstrap.servers for a listener."""
        return ",".join(self.listeners[listener].address(node) for node in self.nodes)

    def java(self, main: str, *arguments, jvm=QUICK_JVM) -> list[str]:
        """The command that runs one of Kafka's own main classes."""
        jars = kafka_jars(self.version)
        # Before 4.0 the jars include a second logger, which prints nothing unless configured.
        logger = next(jars.glob("slf4j-simple-*.jar"))
        return ["java", *jvm, "-cp", f"{logger}:{class_path(jars)}", main, *arguments]

    def _file(self, node: int, kind: str = "properties") -> Path:
        return self.folder / f"{node}.{kind}"

    def _properties(self, node: int) -> dict:
        def each(describe, but: str = "") -> str:
            return ",".join(f"{n}:{describe(it)}" for n, it in self.listeners.items() if n != but)

        replicas, voters = len(self.nodes), self.listeners["CONTROLLER"]
        return {
            "node.id": node,
            "process.roles": "broker,controller",
            "log.dirs": self._file(node, "data"),
            "listeners": each(lambda it: f"//{HOST}:{it.ports[node]}"),
            "advertised.listeners": each(lambda it: f"//{it.address(node)}", but="CONTROLLER"),
            "listener.security.protocol.map": each(lambda it: it.protocol),
            "inter.broker.listener.name": "DIRECT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@{voters.address(n)}" for n in self.nodes),
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": min(replicas, 2),
            "offsets.topic.num.partitions": 3,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.num.partitions": 3,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(replicas, 2),
            "broker.session.timeout.ms": 6000 if replicas > 1 else 9000,
            "broker.heartbeat.interval.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.segment.delete.delay.ms": 1000,
            "log.initial.task.delay.ms": 1000,
        }

    def start(self, *nodes: int) -> "KafkaCluster":
        """Start these nodes, or all that are down, and wait until they serve."""
        nodes = nodes or [node for node in self.nodes if node not in self.processes]
        started = {node: self.log(node).count("Kafka Server started") for node in nodes}
        for node in nodes:
            command = self.java("kafka.Kafka", self._file(node), jvm=self._jvm)
            self.processes[node] = spawn(command, self._file(node, "log"), cwd=self.folder)
        for node in nodes:
            wait_until(lambda n=node: self._serves(n, started[n]), 150, f"Kafka node {node}", 0.1)
        return self

    def _serves(self, node: int, earlier_starts: int) -> bool:
        assert self.processes[node].poll() is None, self.log(node)[-4000:]
        if self.log(node).count("Kafka Server started") == earlier_starts:
            return False
        try:
            socket.create_connection((HOST, self.listeners["DIRECT"].ports[node])).close()
            return node in AdminClient(self.client_settings).list_topics(timeout=2).brokers
        except (OSError, KafkaException):
            return False

    def stop(self, node: int = 1, how: int = signal.SIGTERM) -> None:
        process = self.processes.pop(node)
        process.send_signal(how)
        process.wait(120)

    def kill(self, node: int = 1) -> None:
        self.stop(node, signal.SIGKILL)

    def freeze(self, node: int = 1) -> None:
        self.processes[node].send_signal(signal.SIGSTOP)

    def thaw(self, node: int = 1) -> None:
        self.processes[node].send_signal(signal.SIGCONT)

    def log(self, node: int = 1) -> str:
        return self._file(node, "log").read_text(errors="replace")

    def destroy(self) -> None:
        for node in list(self.processes):
            self.kill(node)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> "KafkaCluster":
        try:
            return self.start()
        except BaseException:
            self.destroy()
            raise

    def __exit__(self, *_) -> None:
        self.destroy()
