"""kproducer-gateway, the container files, and the recipes of the gateway's page."""

import re
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from harness import Database, wait_until
from harness.install import TOP
from harness.outbox import numbers, send, send_numbers
from harness.postgres import give_to_server, server_account
from harness.process import spawn
from harness.source import SQL_EDITION, STOCK_SETTINGS, create_source, source_url

PAGE = (TOP / "docs/gateway.md").read_text()


def block(containing):
    blocks = re.findall(r"^ *```\w+\n(.*?)^ *```", PAGE, re.M | re.S)
    [found] = [text for text in blocks if containing in text]
    return found


@pytest.fixture
def source(make_pg):
    return create_source(make_pg(STOCK_SETTINGS | {"wal_level": "logical"}))


class Script:
    def __init__(self, pg, folder, environment):
        self.file, self.data, self.log = (folder / name for name in ("file", "data", "log"))
        self.command = [pg.bindir / "kproducer-gateway", self.file, self.data]
        self.environment = {"PATH": "/usr/bin:/bin", **environment}
        self.process = None

    def start(self, properties):
        self.file.write_text(properties, errors="surrogateescape")
        self.log.write_text("")
        options = {"env": self.environment, "cwd": self.file.parent, **server_account()}
        self.process = spawn(self.command, self.log, "TERM", **options)
        ready = "kproducer-gateway: ready"
        wait_until(lambda: self.process.poll() is not None or ready in self.log.read_text())
        return self.process.poll()

    def sql(self, query):
        with psycopg.connect(host=str(self.data), user="postgres") as connection:
            return connection.execute(query).fetchall()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)


@pytest.fixture
def script(pg, source, kafka, cleanup):
    folder = give_to_server(Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
    environment = {"KAFKA_BOOTSTRAP_SERVERS": kafka.bootstrap, "DATABASE_URL": source_url(source)}
    script = Script(pg, folder, environment | {"NAME": "it's a\\b"})
    cleanup.callback(lambda: script.process and script.stop())
    return script


def test_script_is_the_whole_set_up(script, source, kafka, topic):
    properties = block("source.url=${env").replace("payments", topic)
    pasted = "\ufeffclient.id = ${env:NAME}\n" + properties
    assert script.start(pasted.replace("\n", "\r\n")) is None, script.log.read_text()
    send(source, topic, 1, "first")
    source.flush()
    stored = "SELECT value FROM kproducer.settings WHERE name = 'client.id'"
    assert script.sql(stored) == [("it's a\\b",)]
    assert script.stop() == 0
    assert not (script.data / "postmaster.pid").exists()
    assert subprocess.run(["grep", "-rq", "gateway-secret", script.file.parent]).returncode == 1

    assert script.start((TOP / "packaging/gateway.properties").read_text()) is None
    send(source, topic, 2, "second")
    source.flush()
    assert [record.key for record in kafka.read(topic)] == [(1).to_bytes(8, "big"), b"2"]


def test_script_joins_sections_and_publishes_only_by_the_file(script, source, kafka, topic):
    producer = (TOP / "packaging/gateway.properties").read_text()
    assert script.start(f"{producer}[producer old]\n{producer}") is None, script.log.read_text()
    assert script.stop() == 0
    send(source, topic, 1, 2)
    assert script.start(producer + "lingerr.ms=5") == 1
    assert "FATAL" not in script.log.read_text()
    assert source.value("SELECT count(*) FROM kproducer.transactions") == 1

    properties = f"""
        # In Latin-1: caf\udce9
        [Topic {topic}]  # keys
        key.serializer=short
        [topic derived]
        value.serializer=avro
        [producer default]
        {producer}
        [topic {topic}]
        value.serializer=short
        [producer default]
        schema.registry.url=http://127.0.0.1:{source.cluster.port}"""
    assert script.start(properties.replace("\n", "\r")) is None, script.log.read_text()
    source.flush()
    assert [(record.key, record.value) for record in kafka.read(topic)] == [(b"\0\1", b"\0\2")]
    pulling = "SELECT producer FROM kproducer.settings WHERE name = 'source.url' AND value <> ''"
    assert script.sql(pulling) == [("default",)]


def test_script_names_what_is_wrong_and_stops(script):
    brokers = "bootstrap.servers=${env:KAFKA_BOOTSTRAP_SERVERS}\n"
    for properties, problem in [
        (brokers, "must set bootstrap.servers and source.url"),
        (brokers + "lingerr.ms=5", 'unknown setting "lingerr.ms"'),
        (brokers + "linger.ms=${env:LINGER}", "needs the environment variable LINGER"),
        (brokers + "[topics orders]", "unknown section on line 2"),
        (brokers + "[orders]", "unknown section on line 2"),
        (brokers + "[topic a]\n# b\n[producer default]\nx=\\u12", "line 5"),
    ]:
        assert script.start(properties) == 1
        assert problem in script.log.read_text()
        assert not (script.data / "postmaster.pid").exists()


def test_dockerfile_installs_what_is_built_and_loaded(db):
    """With no container engine at hand, its lists of packages are checked against this build."""
    build, runtime = (
        set(re.findall(r"[\w.+-]+", line.split("recommends")[1].split("&&")[0]))
        for line in (TOP / "packaging/Dockerfile").read_text().replace("\\\n", "").splitlines()
        if "apt-get install" in line
    )
    assert set(re.findall(r"\S+-dev\b(?!-)", (TOP / "debian/control.in").read_text())) <= build
    folder = db.value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'")
    dynamic = subprocess.check_output(["readelf", "-d", f"{folder}/kproducer.so"], text=True)
    for library in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
        owners = subprocess.check_output(["dpkg", "-S", f"*/{library}"], text=True)
        assert set(re.findall(r"^[^:]+", owners, re.M)) & (runtime | {"libc6"}), library


def test_changing_editions(make_db, kafka, topic, pg):
    settings = {"bootstrap.servers": kafka.bootstrap}
    db, gateway = make_db(), make_db()
    db.configure(settings)
    send_numbers(db, topic, 1, 2)
    pg.run("psql", "-v", "ON_ERROR_STOP=1", db.name, input=block("DROP EXTENSION") + SQL_EDITION)
    gateway.configure(settings | {"source.url": db.dsn})
    send_numbers(db, topic, 3, 4)
    pg.run("psql", "-v", "ON_ERROR_STOP=1", db.name, input=block("DROP SCHEMA"))
    db.configure(settings)
    send_numbers(db, topic, 5, 6)
    db.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5, 6]


def test_capture_through_a_subscription(source, make_pg, kafka, topic):
    source.sql("CREATE TABLE orders (id bigint PRIMARY KEY, state text)")
    source.sql("INSERT INTO orders VALUES (1, 'old')")
    source.sql(block("CREATE PUBLICATION"))
    source.cluster.admin.sql("CREATE ROLE replicator LOGIN REPLICATION")
    source.sql("GRANT SELECT ON orders TO replicator")
    gateway = make_pg().create_database()
    replicator = Database(source.cluster, source.name, "replicator").dsn
    recipe = re.sub("postgresql://[^']*", replicator, block("CREATE SUBSCRIPTION"))
    recipe = recipe.replace("localhost:9092", kafka.bootstrap).replace(", 'orders'", f", '{topic}'")
    gateway.cluster.run("psql", "-v", "ON_ERROR_STOP=1", gateway.name, input=recipe)
    kafka.read(topic, 1)
    source.sql("UPDATE orders SET state = 'new'")
    source.sql("DELETE FROM orders")
    assert [record.value for record in kafka.read(topic, 3)] == [
        b'{"id":1,"state":"old"}',
        b'{"id":1,"state":"new"}',
        None,
    ]
