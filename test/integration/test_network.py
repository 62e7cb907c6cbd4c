"""Names, addresses, server names in TLS, and connections that go silent."""

import os
import socket

import pytest

from harness import wait_until
from harness.certificates import issue
from harness.checks import QUICK_RETRIES, failures, server_file
from harness.mocks import Gateway, NameServer
from harness.outbox import assert_arrives_once, assert_publishes, send_numbers, wait_for_error


def has_ipv6() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")


@pytest.fixture
def dns():
    with NameServer({}) as server:
        yield server


@pytest.fixture
def connect(bare_db, kafka, dns, cleanup):
    """connect(bootstrap host, settings, options of the gateway): the gateway."""

    def configure(host: str, settings=None, name="node.test", **options) -> Gateway:
        gateway = cleanup.enter_context(Gateway(kafka.bootstrap, name, **options))
        addresses = {"bootstrap.servers": f"{host}:{gateway.port}", "dns.servers": dns.address}
        bare_db.configure(addresses | QUICK_RETRIES | (settings or {}))
        return gateway

    return configure


@needs_ipv6
@pytest.mark.parametrize("listen", ["127.0.0.1", "::1"])
def test_both_families_reach_a_broker_on_one(bare_db, kafka, topic, dns, connect, listen):
    dns.names["node.test"] = ["::1", "127.0.0.1"]
    connect("node.test", listen=listen)
    assert_publishes(bare_db, kafka, topic)
    bare_db.configure({"broker.address.family": "v4" if listen == "::1" else "v6"})
    assert [step for step, _, _ in failures(bare_db)] == ["tcp"]


@needs_ipv6
def test_ipv6_addresses_need_no_lookup(bare_db, kafka, topic, dns, connect):
    root = issue("root")
    tls = {"security.protocol": "SSL", "ssl.truststore.certificates": root.chain_pem()}
    gateway = connect("[::1]", tls, "0:0:0::01", listen="::1", identity=issue("b", root, ["::1"]))
    assert_publishes(bare_db, kafka, topic)
    assert (dns.asked, gateway.server_names) == ([], {None})


def test_a_silent_address_does_not_hold_up_the_next(bare_db, kafka, topic, dns, connect, cleanup):
    gateway = connect(
        "node.test", {"socket.connection.setup.timeout.ms": 600_000}, listen="127.0.0.3"
    )
    # Linux leaves connections unanswered once a listener's queue is full.
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", gateway.port), backlog=0))
    cleanup.enter_context(socket.create_connection(silent.getsockname()))
    dns.names["node.test"] = ["127.0.0.1", "127.0.0.3"]
    assert_publishes(bare_db, kafka, topic)


def test_a_name_that_appears_later(bare_db, kafka, topic, dns, connect):
    connect("node.test")
    send_numbers(bare_db, topic)
    assert "node.test" in wait_for_error(bare_db, "could not resolve the host name")
    assert [step for step, _, _ in failures(bare_db)] == ["dns"]
    dns.names["node.test"] = ["127.0.0.1"]
    assert_arrives_once(bare_db, kafka, topic)


def test_a_silent_name_server_blocks_nothing(bare_db, dns, connect):
    dns.silent = True
    connect("node.test")
    wait_until(lambda: dns.asked, what="a query")
    relay = bare_db.relay_pid()
    assert os.listdir(f"/proc/{relay}/task") == [str(relay)]
    assert bare_db.value("SELECT pg_terminate_backend(%s, 4000)", [relay])


@pytest.mark.parametrize("check", ["https", ""])
def test_each_connection_names_its_own_host(bare_db, kafka, topic, dns, connect, check):
    dns.names = {"bootstrap.test": ["127.0.0.1"], "node.test": ["127.0.0.1"]}
    root = issue("root")
    tls = {
        "security.protocol": "SSL",
        "ssl.truststore.certificates": root.chain_pem(),
        "ssl.endpoint.identification.algorithm": check,
    }
    gateway = connect("bootstrap.test", tls, identity=issue("broker", root, list(dns.names)))
    assert_publishes(bare_db, kafka, topic)
    assert gateway.server_names == {"bootstrap.test", "node.test"}


def test_cipher_suites_and_revocation_lists(bare_db, connect):
    root = issue("root")
    broker = issue("broker", root, ["localhost"])
    tls = {"security.protocol": "SSL", "ssl.truststore.certificates": root.chain_pem()}
    connect("localhost", tls, "localhost", identity=broker)
    session = "SELECT detail FROM kproducer.diagnose() WHERE step = 'tls'"
    for suites, chosen in (
        ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLSv1.2, ECDHE-ECDSA-AES128-GCM-SHA256"),
        ("TLS_NO_SUCH_SUITE", "unknown suite"),
        ("TLS_CHACHA20_POLY1305_SHA256", "TLSv1.3, TLS_CHACHA20_POLY1305_SHA256"),
    ):
        bare_db.configure({"ssl.cipher.suites": suites})
        assert chosen in bare_db.value(session)
    path = server_file(bare_db, "crl", root.revocation_list(issue("other", root)))
    bare_db.configure({"ssl.crl.location": path})
    assert failures(bare_db) == []
    server_file(bare_db, "crl", root.revocation_list(broker))
    assert "certificate revoked" in failures(bare_db)[0][1]


def test_a_proxy_forgets_idle_connections(proxied_db, proxy, kafka, topic):
    proxied_db.configure({"request.timeout.ms": 1000})
    assert_publishes(proxied_db, kafka, topic)
    proxy.forget_connections()
    proxied_db.sql("SELECT kafka_send(%s, '4')", [topic])
    assert_arrives_once(proxied_db, kafka, topic, 4)
