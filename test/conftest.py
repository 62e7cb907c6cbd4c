"""Fixtures.  A test fails if a server's log shows a crash that it did not ask for."""

import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from harness import Kafka, KafkaCluster, Postgres, Proxy
from harness.capture import Captured
from harness.registry import Registry, RegistryFront
from harness.release import released_bindir
from harness.source import create_source

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="also run the tests marked soak")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--soak"):
        items[:] = [item for item in items if not item.get_closest_marker("soak")]


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def shared_postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def pg(shared_postgres, cleanup):
    """The shared cluster.  A test may restart or crash it, but must leave its settings alone."""
    if not shared_postgres.process:
        shared_postgres.start()
    shared_postgres.wait_ready()
    cleanup.callback(shared_postgres.destroy_copies)
    cleanup.callback(shared_postgres.check_log)
    return shared_postgres


@pytest.fixture
def make_pg(cleanup):
    """make_pg(settings, environment): a running cluster of this test's own."""

    def make(settings=None, environment=None):
        cluster = Postgres(settings)
        cluster.environment.update(environment or {})
        cleanup.callback(cluster.destroy)
        cleanup.callback(cluster.check_log)
        return cluster.start()

    return make


@pytest.fixture
def make_db(pg, cleanup):
    """make_db(name, options, extension): a new database in the shared cluster."""

    def drop(database):
        if not pg.process:
            pg.start()
        pg.wait_ready()
        pg.drop_database(database)

    def make(*arguments, **options):
        database = pg.create_database(*arguments, **options)
        cleanup.callback(drop, database)
        return database

    return make


@pytest.fixture
def bare_db(make_db):
    """A database with the extension, but no producer."""
    return make_db()


@pytest.fixture
def db(kafka, make_db):
    """A database that publishes to the shared broker."""
    database = make_db()
    database.configure({"bootstrap.servers": kafka.bootstrap})
    return database


@pytest.fixture
def released_db(kafka, cleanup):
    """Like `db`, in a cluster of its own that runs the last release.  See harness/release.py."""
    cluster = cleanup.enter_context(Postgres(bindir=released_bindir()))
    cleanup.callback(cluster.check_log)
    database = cluster.create_database()
    database.configure({"bootstrap.servers": kafka.bootstrap})
    return database


@pytest.fixture
def proxy(kafka, cleanup):
    return cleanup.enter_context(Proxy(kafka.bootstrap))


@pytest.fixture
def proxied_db(proxy, make_db):
    """A database that publishes to the shared broker through `proxy`."""
    database = make_db()
    database.configure({"bootstrap.servers": proxy.bootstrap})
    return database


@pytest.fixture(scope="session")
def kafka():
    """The shared broker, which no test may stop or reconfigure."""
    if running := os.environ.get("KPRODUCER_TEST_KAFKA"):
        yield Kafka(running)
    else:
        with KafkaCluster() as cluster:
            yield cluster


@pytest.fixture
def make_kafka(cleanup):
    """make_kafka(version, nodes, properties, listeners): a running cluster of this test's own."""
    return lambda *arguments, **options: cleanup.enter_context(KafkaCluster(*arguments, **options))


@pytest.fixture
def make_topic(kafka, cleanup):
    """make_topic(name, partitions, config): a topic on the shared broker."""

    def make(*arguments, **options):
        name = kafka.create_topic(*arguments, **options)
        cleanup.callback(kafka.delete_topics, name)
        return name

    return make


@pytest.fixture
def topic(make_topic):
    """A new topic with one partition."""
    return make_topic()


@pytest.fixture
def captured(db, kafka, topic):
    """captured(ddl, **arguments): runs the DDL, then captures table t into `topic`."""

    def make(ddl, **arguments):
        db.sql(ddl)
        return Captured(db, kafka, topic).capture(**arguments)

    return make


@pytest.fixture(scope="session")
def registry():
    with Registry() as running:
        yield running


@pytest.fixture
def front(registry, cleanup):
    """A way to the registry that counts requests, demands a login or fails."""
    return cleanup.enter_context(RegistryFront(registry))


@pytest.fixture
def source(stock, cleanup):
    """The SQL edition in a new database of the module's `stock` server."""
    database = create_source(stock)
    cleanup.callback(stock.drop_database, database)
    return database
