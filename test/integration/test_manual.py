"""The manual's examples, run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import KafkaCluster, drivers, free_port, wait_until
from harness.pgbouncer import start_pgbouncer
from harness.process import HOST

TOP = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (TOP / page).read_text(), re.M | re.S)


PAGES = [
    str(page.relative_to(TOP))
    for page in [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
    if blocks(page, "sql")
]


@pytest.fixture(scope="module")
def kafka():
    """The manual's topics have fixed names, and are created on first use."""
    with KafkaCluster(properties={"auto.create.topics.enable": "true"}) as cluster:
        yield cluster


@pytest.mark.parametrize("page", PAGES)
def test_sql(pg, make_db, kafka, page):
    script = "\n".join(blocks(page, "sql"))
    script = script.replace("localhost:9092", kafka.bootstrap)
    script = script.replace("${env:KAFKA_BOOTSTRAP_SERVERS}", kafka.bootstrap)
    script = script.replace("localhost:8081", f"{HOST}:{free_port()}")
    db = make_db(extension="CREATE EXTENSION kproducer" not in script)
    if "CREATE EXTENSION kproducer" not in script:
        db.configure({"bootstrap.servers": kafka.bootstrap})
    pg.run("psql", "-Xv", "ON_ERROR_STOP=1", "-d", db.name, input=script)
    if "schema.registry.url" not in script:
        db.flush()
    if "topic.creation" in script:  # which must be quicker than the broker's own creation
        assert len(kafka.leaders("customers")) == 6
    if "mark_published" in script:
        wait_until(lambda: db.value("SELECT published_at FROM shipments"))
    for role in re.findall(r"CREATE ROLE (\w+)", script):
        db.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")


def run_psycopg(_):
    subprocess.run([sys.executable, "-c", blocks("docs/recipes.md", "python")[0]], check=True)


def run_jdbc(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", drivers.jdbc_url(os.environ["DATABASE_URL"]))
    drivers.run_jdbc(blocks("docs/recipes.md", "java")[0])


def run_pgx(monkeypatch):
    mode = "?default_query_exec_mode=cache_describe"
    monkeypatch.setenv("DATABASE_URL", os.environ["DATABASE_URL"] + mode)
    drivers.run_pgx(blocks("docs/recipes.md", "go")[0])


def run_node(_):
    drivers.run_node(blocks("docs/recipes.md", "javascript")[0])


@pytest.mark.timeout(600)  # the first run downloads and compiles the drivers
@pytest.mark.parametrize("route", ["direct", "pgbouncer"])
@pytest.mark.parametrize("run", [run_psycopg, run_jdbc, run_pgx, run_node])
def test_driver(pg, db, kafka, cleanup, monkeypatch, run, route):
    port = pg.port if route == "direct" else start_pgbouncer(db, cleanup)
    monkeypatch.setenv("DATABASE_URL", f"postgresql://postgres@{HOST}:{port}/{db.name}")
    db.sql("CREATE TABLE orders (id bigint PRIMARY KEY, state text NOT NULL)")
    run(monkeypatch)
    db.flush()
    [(order, sent)] = db.sql("SELECT o.id::text, m.id::text FROM orders o, kproducer.outbox m")
    last = kafka.read("orders")[-1]
    assert (last.key.decode(), last.header("id").decode()) == (order, sent)
    assert last.value == b'{"state": "new"}'


def test_consumer(db, kafka, monkeypatch):
    monkeypatch.setenv("KAFKA", kafka.bootstrap)
    sent = db.value("SELECT kafka_send('orders', 1, 'for billing')")
    command = [sys.executable, "-c", blocks("docs/recipes.md", "python")[1]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as consumer:
        try:
            assert f"{sent} for billing\n".encode() in consumer.stdout
        finally:
            consumer.kill()
