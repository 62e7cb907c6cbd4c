"""A broker on ZooKeeper, for releases before 4.0.  Kafka 2.8's KRaft mode has no transactions."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException

from .jars import kafka_jars
from .java import QUICK_JVM, class_path
from .kafka import Kafka
from .process import HOST, free_port, spawn, wait_until


@contextmanager
def kafka_on_zookeeper(version: str) -> Iterator[Kafka]:
    zookeeper_port, port = free_port(), free_port()
    kafka = Kafka(f"{HOST}:{port}")

    def serves() -> bool:
        with suppress(KafkaException):
            return kafka.admin.list_topics(timeout=2).controller_id > 0
        return False

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kproducer-kafka-")))
        servers = {
            "org.apache.zookeeper.server.ZooKeeperServerMain": {
                "dataDir": folder / "zookeeper",
                "clientPortAddress": HOST,
                "clientPort": zookeeper_port,
                "admin.enableServer": "false",
            },
            "kafka.Kafka": {
                "broker.id": 1,
                "log.dirs": folder / "kafka",
                "listeners": f"PLAINTEXT://{kafka.bootstrap}",
                "zookeeper.connect": f"{HOST}:{zookeeper_port}",
                "zookeeper.connection.timeout.ms": 120000,
                "auto.create.topics.enable": "false",
                "offsets.topic.num.partitions": 3,
                "offsets.topic.replication.factor": 1,
                "transaction.state.log.num.partitions": 3,
                "transaction.state.log.replication.factor": 1,
                "transaction.state.log.min.isr": 1,
                "log.cleaner.enable": "false",
            },
        }
        java = ["java", *QUICK_JVM, "-Xmx512m", "-cp", class_path(kafka_jars(version))]
        for main, properties in servers.items():
            (folder / main).write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
            process = stack.enter_context(spawn([*java, main, folder / main], folder / "log"))
            stack.callback(process.kill)
        wait_until(serves, 120, f"Kafka {version}", 0.2)
        yield kafka
