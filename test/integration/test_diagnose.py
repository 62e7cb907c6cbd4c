"""kproducer.diagnose() on a broker without security."""

import os
import struct

import psycopg
import pytest

from harness import Api, free_port
from harness.checks import diagnose, failures
from harness.mocks import Gateway, WebServer
from harness.outbox import assert_publishes

HARMLESS = {
    Api.API_VERSIONS,
    Api.METADATA,
    Api.FIND_COORDINATOR,
    Api.CREATE_TOPICS,
    Api.OFFSET_COMMIT,
    Api.ADD_PARTITIONS_TO_TXN,
}


def aside(db, settings: dict) -> None:
    """Try settings in a transaction that stays open, so that no relay sees them."""
    db.sql("BEGIN")
    db.configure(settings)


def test_a_healthy_producer(db, kafka, topic):
    db.configure({"compression.type": "lz4"}, topic=topic)
    assert_publishes(db, kafka, topic)
    rows = diagnose(db)
    assert [step for step, *_ in rows] == [
        *("dns", "tcp", "api versions", "metadata", "broker"),
        *("cursor topic", "group", "group", "transactions", "topic"),
    ]
    assert {(ok, hint) for _, ok, _, hint in rows} == {(True, None)}


def test_it_changes_nothing(bare_db, proxy, kafka, topic):
    name = f"{topic}.absent"
    aside(bare_db, {"bootstrap.servers": proxy.bootstrap, "cursor.topic": name})
    [(step, detail, hint)] = failures(bare_db, topic, f"{name}2")
    assert step == "topic" and "does not exist" in detail and f"--create --topic {name}2" in hint
    assert set(proxy.requests) == HARMLESS
    assert not any(t.startswith(name) for t in kafka.admin.list_topics().topics)
    bare_db.configure({"cursor.topic": topic})
    groups = {detail.split('"')[1] for step, _, detail, _ in diagnose(bare_db) if step == "group"}
    listed = {group.group_id for group in kafka.admin.list_consumer_groups().result().valid}
    assert len(groups) == 2 and not groups & listed
    assert kafka.end_offsets(topic) == {0: 0}


def test_it_leaves_the_relay_alone(proxied_db, proxy, kafka, topic):
    assert_publishes(proxied_db, kafka, topic)
    epochs = proxy.requests[Api.INIT_PRODUCER_ID]
    assert failures(proxied_db) == []
    proxied_db.sql("SELECT kafka_send(%s, 'after')", [topic])
    proxied_db.flush()
    assert proxy.requests[Api.INIT_PRODUCER_ID] == epochs


def test_a_broker_that_advertises_a_closed_port(bare_db, kafka):
    with Gateway(kafka.bootstrap) as gateway:
        gateway.advertised_port = free_port()
        aside(bare_db, {"bootstrap.servers": f"127.0.0.1:{gateway.port}"})
        [(step, detail, hint)] = failures(bare_db)
    assert step == "broker" and f"127.0.0.1:{gateway.advertised_port}" in detail
    assert "advertised.listeners" in hint


def test_each_bootstrap_server_is_tried(bare_db, kafka):
    with WebServer(lambda _: (200, "")) as web:
        servers = f"127.0.0.1:{free_port()},127.0.0.1:{web.port},{kafka.bootstrap}"
        aside(bare_db, {"bootstrap.servers": servers, "socket.connection.setup.timeout.ms": 2000})
        assert [step for step, _, _ in failures(bare_db)] == ["tcp", "api versions"]


def test_a_service_without_transactions(bare_db, proxy):
    def hide_end_txn(frame) -> None:
        frame.data = frame.data.replace(struct.pack(">hh", Api.END_TXN, 0), b"\x7f\0\0\0")

    proxy.on_response(Api.API_VERSIONS, hide_end_txn)
    aside(bare_db, {"bootstrap.servers": proxy.bootstrap})
    [(step, _, hint)] = failures(bare_db)
    assert step == "transactions" and "delivery.guarantee=at_least_once" in hint
    bare_db.configure({"delivery.guarantee": "at_least_once"})
    assert failures(bare_db) == []


def test_a_cluster_too_small_for_its_transaction_log(bare_db, proxy):
    def no_coordinator(frame) -> None:
        if frame.data.endswith(b"\1\0"):  # the key type of a transaction
            frame.reply(struct.pack(">BihBiBiB", 0, 0, 15, 0, -1, 1, -1, 0))

    proxy.on_request(Api.FIND_COORDINATOR, no_coordinator)
    aside(bare_db, {"bootstrap.servers": proxy.bootstrap, "request.timeout.ms": 2000})
    [(step, _, hint)] = failures(bare_db)
    assert step == "transactions" and "transaction.state.log.replication.factor" in hint


def test_cancelling_it_leaks_nothing(proxied_db, proxy):
    proxied_db.sql("SELECT kproducer.pause()")
    session = proxied_db.connect()
    memory = "SELECT sum(used_bytes) FROM pg_backend_memory_contexts WHERE name LIKE 'kproducer%'"

    def footprint_after_cancelling() -> tuple:
        with pytest.raises(psycopg.errors.QueryCanceled), session.transaction():
            session.execute("SET LOCAL statement_timeout = 100")
            session.execute("SELECT kproducer.diagnose()")
        links = [f"/proc/{session.info.backend_pid}/fd/{n}" for n in range(200)]
        others = [n for n in links if os.path.islink(n) and not os.readlink(n).startswith("/")]
        return len(others), session.execute(memory).fetchone()

    session.execute("SELECT kproducer.diagnose()")
    proxy.on_request(Api.METADATA, lambda frame: frame.drop())
    assert len({footprint_after_cancelling() for _ in range(4)}) == 1


def test_only_an_admin_may_call_it(db):
    query = "SELECT has_function_privilege(%s, 'kproducer.diagnose(text, text[])', 'EXECUTE')"
    roles = ("kproducer_admin", "kproducer_monitor", "kproducer_sender", "public")
    assert [db.value(query, [role]) for role in roles] == [True, False, False, False]
    db.sql("SET ROLE kproducer_admin")
    assert failures(db) == []
