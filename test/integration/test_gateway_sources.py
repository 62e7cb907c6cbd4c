"""Sources as they come: in other encodings, of an older major, and at other drivers' URLs."""

from pathlib import Path

import psycopg
import pytest

from harness import wait_until
from harness.certificates import issue
from harness.checks import server_file
from harness.outbox import await_status, numbers, send, send_numbers
from harness.process import HOST
from harness.source import create_source, source_url, stock_server


@pytest.fixture(scope="module")
def stock():
    with stock_server() as cluster:
        yield cluster


@pytest.fixture
def make_source(stock, cleanup):
    def make(encoding="UTF8"):
        source = create_source(stock, f"ENCODING '{encoding}' TEMPLATE template0")
        source.dsn += " client_encoding=UTF8"
        source.close()
        cleanup.callback(stock.drop_database, source)
        return source

    return make


def pull(gateway, kafka, url):
    gateway.configure({"bootstrap.servers": kafka.bootstrap, "source.url": url})


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "WIN1252"])
def test_header_with_no_utf8_form_is_refused(make_source, db, kafka, topic, encoding):
    source = make_source(encoding)
    pull(db, kafka, source_url(source))
    for header in ("'h', E'\\x81'", "E'\\x81', 'v'"):
        with pytest.raises(psycopg.DataError, match="0x81"):
            source.sql(f"SELECT kafka_send('{topic}', 1, 1, jsonb_build_object({header}))")
    source.sql(f"SELECT kafka_send('{topic}', 1, 1, jsonb_build_object('h', 'é'))")
    source.flush()
    [record] = kafka.read(topic)
    assert dict(record.headers)["h"] == "é".encode()


def test_reason_that_the_source_cannot_store_stops_nothing(make_source, db, kafka, topic, front):
    source = make_source("LATIN1")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    front.answer = 422, '{"error_code": 42201, "message": "5€"}'.encode()
    db.configure({"schema.registry.url": front.url})
    db.configure({"value.serializer": "avro"}, topic="a")
    send(source, "a", None, "1")
    send(source, topic, None, "2")
    pull(db, kafka, source_url(source))
    wait_until(lambda: source.sql("SELECT pending, held FROM kproducer.status") == [(0, 1)])
    assert "5?" in source.value("SELECT error FROM kproducer.held")
    assert "5€" in db.value("SELECT error FROM kproducer.held")
    assert numbers(kafka, topic) == [2]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://gateway@{address}?application_name=a%20b%2B",
        "jdbc:postgresql://{address}?user=gateway&application_name=a+b%2B",
    ],
)
def test_url_of_another_driver(make_source, stock, db, kafka, url):
    source = make_source()
    pull(db, kafka, url.format(address=f"{HOST}:{stock.port}/{source.name}"))
    query = "SELECT true FROM pg_stat_activity WHERE datname = %s AND application_name = 'a b+'"
    wait_until(lambda: stock.admin.value(query, [source.name]))


def test_jdbcs_ssl_parameter_checks_the_certificate(make_pg, db, kafka):
    source = create_source(make_pg({"shared_preload_libraries": ""}))
    pem = server_file(source, "server.pem", issue("impostor", issue("unknown"), [HOST]).pem())
    Path(pem).chmod(0o600)
    source.cluster.set({"ssl": "on", "ssl_cert_file": pem, "ssl_key_file": pem})
    source.cluster.restart()
    address = f"{HOST}:{source.cluster.port}/{source.name}"
    pull(db, kafka, f"jdbc:postgresql://{address}?user=gateway&ssl=true")
    await_status(db, detail="certificate")


def test_status_names_a_parameter_that_libpq_lacks(make_source, make_pg, kafka):
    url = source_url(make_source()) + "?schema=public"
    gateway = make_pg(environment={"DATABASE_URL": url}).create_database()
    pull(gateway, kafka, "${env:DATABASE_URL}")
    named = """SELECT detail ~ 'Remove the parameter "schema"' FROM kproducer.status"""
    wait_until(lambda: gateway.value(named))


@pytest.mark.soak
def test_source_on_postgresql_14(db, kafka, topic):
    with stock_server(14) as cluster:
        source = create_source(cluster)
        assert source.value("SHOW server_version").startswith("14.")
        send_numbers(source, topic, 1, 1000)
        source.sql("SELECT kafka_send_at(now(), %s, 1001)", [topic])
        pull(db, kafka, source_url(source))
        kafka.read(topic, 1001)
        source.flush()
        assert numbers(kafka, topic) == list(range(1, 1002))
        assert source.value("SELECT count(*) FROM kproducer.outbox") == 0
