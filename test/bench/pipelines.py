"""The contenders: ways from an SQL statement to a Kafka topic, each in a database of its own."""

import signal
import time
from contextlib import ExitStack

from harness import Database, wait_until
from harness.debezium import STRING_CONVERTER
from harness.process import HOST, spawn

from . import clients
from .rig import PARTITIONS, Rig

OUTBOX = """
    CREATE TABLE outbox (seq bigserial PRIMARY KEY, id uuid NOT NULL DEFAULT gen_random_uuid(),
                         topic text NOT NULL, key text, value text);
    ALTER TABLE outbox ALTER value SET STORAGE EXTERNAL"""


class Pipeline(ExitStack):
    """On entry it is connected and has delivered key 0.  `settings` are producer properties."""

    name: str
    db: Database

    def __init__(self, rig: Rig, settings=None, topics=1, partitions=PARTITIONS, kafka=None):
        super().__init__()
        self.rig, self.kafka, self._shape = rig, kafka or rig.kafka, (topics, partitions)
        self.settings = {"bootstrap.servers": self.kafka.bootstrap, **(settings or {})}

    def __enter__(self):
        with ExitStack() as unless_started:
            unless_started.callback(self.close)
            self.topics = self.enter_context(self.rig.topics(*self._shape, self.kafka))
            self.topic = next(iter(self.topics))
            self.start()
            self.greet()
            self.rig.settle()
            unless_started.pop_all()
        return self

    def create_database(self, cluster, extension: bool = False) -> None:
        self.db = cluster.create_database(extension=extension)
        self.callback(cluster.drop_database, self.db)

    def greet(self) -> None:
        self.db.sql(self.send("0", "'0'"))
        self.wait_delivered(1)

    def topic_for(self, key: str) -> str:
        if len(self.topics) == 1:
            return f"'{self.topic}'"
        return f"'{self.topic[:-1]}' || mod({key}, {len(self.topics)})"

    def send(self, key: str, value: str, source: str = "") -> str:
        """A statement that sends a message, or one for each row of a FROM clause."""
        columns = f"{self.topic_for(key)}, {key}, {value}"
        return f"INSERT INTO outbox (topic, key, value) SELECT {columns} {source}"

    def check(self, count: int, **options):
        """Read the topics back; `count` leaves out the greeting."""
        return clients.read_back(self.kafka.bootstrap, self.topics, count + 1, **options)


class Kproducer(Pipeline):
    name = "kproducer"
    options = ""

    def start(self) -> None:
        self.create_database(self.rig.postgres, extension=True)
        self.db.configure(self.settings)

    def send(self, key: str, value: str, source: str = "") -> str:
        call = f"kafka_send({self.topic_for(key)}, {key}, {value}{self.options})"
        return f"SELECT count({call}) {source}" if source else f"SELECT {call}"

    def pids(self) -> list[int]:
        return [self.db.relay_pid()]

    def pause(self) -> None:
        """Like the peers, it stays connected.  While it is idle it holds no lock."""
        wait_until(lambda: self.db.value("SELECT state FROM kproducer.status") == "idle")
        self.db.cluster.signal_backend(self.pids()[0], signal.SIGSTOP)
        self.callback(self.resume)

    def resume(self) -> None:
        self.db.cluster.signal_backend(self.pids()[0], signal.SIGCONT)

    def wait_delivered(self, count: int) -> None:
        self.db.flush(600)


class PollingRelay(Pipeline):
    name = "polling relay"
    tables = OUTBOX

    def start(self) -> None:
        self.create_database(self.rig.postgres)
        self.db.sql(self.tables)
        dsn = f"{self.db.dsn} application_name=polling"
        settings = clients.PRODUCER_SETTINGS | self.settings
        command = clients.command("polling_relay", dsn, settings=settings)
        self.process = spawn(command, self.db.cluster.folder / "polling.log")
        self.callback(self.process.wait)
        self.callback(self.process.kill)

    def pids(self) -> list[int]:
        backend = "SELECT max(pid) FROM pg_stat_activity WHERE application_name = 'polling'"
        return [self.process.pid, self.db.value(f"{backend} AND datname = current_database()")]

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def wait_delivered(self, count: int) -> None:
        """The last row goes last, so looking at that end of the index costs the relay nothing."""
        empty = "SELECT max(seq) IS NULL FROM outbox"
        wait_until(lambda: self.db.value(empty), 600, "the polling relay", interval=0.005)


class DebeziumRouter(Pipeline):
    """Debezium's outbox event router, exactly once."""

    name = "Debezium"
    tables = OUTBOX

    def connector_settings(self) -> dict[str, str]:
        return {
            "table.include.list": "public.outbox",
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            "transforms.outbox.route.by.field": "topic",
            "transforms.outbox.route.topic.replacement": "${routedByValue}",
            "transforms.outbox.table.field.event.key": "key",
            "transforms.outbox.table.field.event.payload": "value",
            "key.converter": STRING_CONVERTER,
            "value.converter": STRING_CONVERTER,
        }

    def start(self) -> None:
        connect, cluster = self.rig.connect, self.rig.logical_postgres
        self.create_database(cluster)
        self.db.sql(self.tables)
        self.connector = self.db.name
        settings = {
            "exactly.once.support": "required",
            "snapshot.mode": "no_data",
            "extended.headers.enabled": "false",
            "producer.override.compression.type": "none",
            "producer.override.batch.size": "524288",
            "producer.override.linger.ms": "5",
            **self.connector_settings(),
        }
        connect.add_connector(
            self.connector, HOST, cluster.port, self.db.name, "postgres", settings
        )
        self.callback(self._remove)

    def _remove(self) -> None:
        self.rig.connect.remove_connector(self.connector)
        wait_until(lambda: not self.db.sql("SELECT 1 FROM pg_replication_slots WHERE active"))
        self.db.sql("SELECT pg_drop_replication_slot(%s)", [self.connector])

    def pids(self) -> list[int]:
        walsender = self.db.value("SELECT active_pid FROM pg_replication_slots")
        return [self.rig.connect.process.pid, walsender]

    def pause(self) -> None:
        """Stopping the walsender leaves the JVM warm and connected."""
        self._walsender = self.pids()[1]
        self.db.cluster.signal_backend(self._walsender, signal.SIGSTOP)

    def resume(self) -> None:
        self.db.cluster.signal_backend(self._walsender, signal.SIGCONT)

    def wait_delivered(self, count: int) -> None:
        """Transaction markers take up offsets too, which can only shorten Debezium's time."""
        deadline = time.monotonic() + 600
        while sum(self.kafka.end_offsets(self.topic, stable=True).values()) < count:
            assert time.monotonic() < deadline, self.rig.connect.log.read_text()[-4000:]
            time.sleep(0.04)
