"""A real Debezium in one Kafka Connect worker, to compare messages and speed with."""

import json
import re
import shutil
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from .jars import DEFAULT_KAFKA, cached, maven, run_maven
from .java import QUICK_JVM
from .process import HOST, free_port, spawn, wait_until

VERSION = "3.7.1.Final"
APICURIO_VERSION = "2.6.13.Final"
SINK_VERSION = "3.6.0.Final"
JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"
STRING_CONVERTER = "org.apache.kafka.connect.storage.StringConverter"

TUNED_CONNECTOR = {
    "max.batch.size": "16384",
    "max.queue.size": "65536",
    "poll.interval.ms": "5",
    "producer.override.batch.size": "1000000",
    "producer.override.linger.ms": "5",
    "producer.override.compression.type": "lz4",
}


def debezium_jars() -> Path:
    return maven(
        f"io.debezium:debezium-connector-postgres:{VERSION}",
        f"org.apache.kafka:connect-runtime:{DEFAULT_KAFKA}",
        f"org.apache.kafka:connect-json:{DEFAULT_KAFKA}",
        f"org.apache.kafka:connect-transforms:{DEFAULT_KAFKA}",
        f"io.apicurio:apicurio-registry-utils-converter:{APICURIO_VERSION}",
        "org.slf4j:slf4j-simple:1.7.36",
    )


def jdbc_sink_plugins() -> Path:
    """A folder for plugin.path with Debezium's JDBC sink, but no driver other than PostgreSQL's."""
    libraries = maven(
        *(f"io.debezium:debezium-{part}:{SINK_VERSION}" for part in ("sink", "connect-plugins")),
        *(f"org.hibernate.orm:hibernate-{part}:7.2.19.Final" for part in ("core", "agroal")),
        "io.agroal:agroal-pool:2.8",
        "org.postgresql:postgresql:42.7.7",
    )
    with cached(f"debezium-jdbc-sink-{SINK_VERSION}") as (path, scratch):
        if scratch:
            plugin = shutil.copytree(libraries, scratch / "jdbc")
            # The worker has these, and a plugin's own copies would clash with them.
            shared = "pom|connect-api|kafka-|slf4j|jackson-(annotations|core|databind)"
            for file in plugin.iterdir():
                if re.match(shared, file.name):
                    file.unlink()
            sink = f"-Dartifact=io.debezium:debezium-connector-jdbc:{SINK_VERSION}"
            run_maven(plugin, "dependency:copy", sink)
    return path


def source_configuration(name: str, host: str, port: int, dbname: str, user: str) -> dict[str, str]:
    return {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": host,
        "database.port": str(port),
        "database.dbname": dbname,
        "database.user": user,
        "database.password": "unused",
        "topic.prefix": name,
        "slot.name": name,
        "publication.name": name,
        "publication.autocreate.mode": "filtered",
        "schema.exclude.list": "kproducer",
    }


def avro_converters(registry) -> dict[str, str]:
    """Apicurio's converter, writing Confluent's format with the ids of the registry's own API."""
    properties = {
        "": "io.apicurio.registry.utils.converter.AvroConverter",
        ".apicurio.registry.url": f"http://{HOST}:{registry.port}/apis/registry/v2",
        ".apicurio.registry.auto-register": "true",
        ".apicurio.registry.as-confluent": "true",
        ".apicurio.registry.use-id": "contentId",
        ".apicurio.registry.headers.enabled": "false",
    }
    sides = ("key", "value")
    return {f"{side}.converter{name}": v for side in sides for name, v in properties.items()}


class Debezium:
    """A context manager. `tuned` is for benchmarks: the full JIT and large batches."""

    def __init__(
        self,
        bootstrap_servers: str,
        workdir: Path,
        tuned: bool = False,
        worker: dict[str, str] | None = None,
    ) -> None:
        self.url = f"http://{HOST}:{free_port()}"
        self.tuned = tuned
        self.log = workdir / "connect.log"
        self.properties = workdir / "connect.properties"
        group = f"connect-{uuid.uuid4().hex[:8]}"
        settings = {
            "bootstrap.servers": bootstrap_servers,
            "listeners": self.url,
            "group.id": group,
            "plugin.discovery": "service_load",
            "offset.flush.interval.ms": "500",
            "offset.storage.partitions": "1",
            "status.storage.partitions": "1",
        }
        for store in ("config", "offset", "status"):
            settings[f"{store}.storage.topic"] = f"{group}-{store}"
            settings[f"{store}.storage.replication.factor"] = "1"
        for side in ("key", "value"):
            settings[f"{side}.converter"] = JSON_CONVERTER
            settings[f"{side}.converter.schemas.enable"] = "false"
        workdir.mkdir(parents=True, exist_ok=True)
        self.properties.write_text(
            "".join(f"{k}={v}\n" for k, v in (settings | (worker or {})).items())
        )

    def __enter__(self) -> "Debezium":
        options = ["-Xmx2g"] if self.tuned else ["-Xmx512m", *QUICK_JVM]
        main = "org.apache.kafka.connect.cli.ConnectDistributed"
        command = ["java", *options, "-cp", f"{debezium_jars()}/*", main, self.properties]
        self.process = spawn(command, self.log)
        try:
            self._until("Connect to start", lambda: self._request("GET", "/health"))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def add_connector(
        self, name: str, host: str, port: int, dbname: str, user: str, config: dict[str, str]
    ) -> None:
        """Returns once changes stream. `name` is also the slot, publication and topic prefix."""
        self.start_source(name, source_configuration(name, host, port, dbname, user) | config)

    def start_source(self, name: str, config: dict[str, str]) -> None:
        settings = (TUNED_CONNECTOR if self.tuned else {"poll.interval.ms": "20"}) | config
        streaming = self.log.read_text().count("Processing messages")
        self._request("PUT", f"/connectors/{name}/config", settings)
        self._until(
            f"connector {name} to stream",
            lambda: self.log.read_text().count("Processing messages") > streaming,
        )

    def start_jdbc_sink(self, name: str, topics: list[str], port: int, dbname: str) -> None:
        """Keeps a table for each topic, named after the source's, from the start of the topic."""
        settings = {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "connection.url": f"jdbc:postgresql://{HOST}:{port}/{dbname}",
            "connection.username": "postgres",
            "connection.password": "unused",
            "topics": ",".join(topics),
            "collection.name.format": "${source.table}",
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
            "schema.evolution": "basic",
            "key.converter": JSON_CONVERTER,
            "value.converter": JSON_CONVERTER,
            "consumer.override.isolation.level": "read_committed",
        }
        self._request("PUT", f"/connectors/{name}/config", settings)

    def remove_connector(self, name: str) -> None:
        self._request("DELETE", f"/connectors/{name}")

    def _request(self, method: str, path: str, body: object = None) -> bool:
        request = urllib.request.Request(
            self.url + path,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": "application/json"},
            method=method,
        )
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request):
                return True
        except urllib.error.HTTPError as error:
            raise OSError(f"{method} {path}: {error.read().decode()}") from error

    def _until(self, what: str, ready) -> None:
        def check() -> bool:
            assert self.process.poll() is None, self.log.read_text()[-4000:]
            try:
                return ready()
            except OSError:
                return False

        wait_until(check, 170, f"{what} (see {self.log})", 0.1)
