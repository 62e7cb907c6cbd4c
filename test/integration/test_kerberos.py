"""GSSAPI against a real KDC and a real broker."""

import itertools
import random
import socket
import threading
import time
from base64 import b64encode
from contextlib import suppress

import psycopg
import pytest

from harness import Postgres, wait_until
from harness.checks import QUICK_RETRIES, failures, server_file
from harness.kerberos import REALM, Kdc, KerberosKafka, client_config
from harness.mocks import NameServer
from harness.outbox import (
    Numbers,
    assert_arrives_once,
    assert_publishes,
    send_numbers,
    wait_for_error,
)
from harness.postgres import give_to_server
from harness.process import HOST

serials = itertools.count()


@pytest.fixture(scope="module")
def kdc():
    with Kdc() as running:
        yield running


@pytest.fixture(scope="module")
def kafka(kdc):
    with KerberosKafka(kdc, properties={"connections.max.reauth.ms": 1000}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared_postgres():
    cluster = Postgres()
    cluster.environment["KRB5_CONFIG"] = str(cluster.folder / "krb5.conf")
    with cluster:
        yield cluster


def use_kdcs(db, *kdcs: str) -> None:
    path = db.cluster.folder / "krb5.conf"
    path.write_text(client_config(*kdcs))
    give_to_server(path)


def log_in(db, kdc, kafka, options="+requires_preauth", settings=None) -> str:
    """As a new principal, by librdkafka's names."""
    name = f"app{next(serials)}"
    db.configure(
        {
            "bootstrap.servers": kafka.address("KERBEROS"),
            "security.protocol": "sasl_plaintext",
            "sasl.mechanisms": "GSSAPI",
            "sasl.kerberos.principal": name,
            "sasl.kerberos.keytab": server_file(db, "keytab", kdc.add(name, options).read_bytes()),
            **QUICK_RETRIES,
            **(settings or {}),
        }
    )
    return name


@pytest.fixture
def db(bare_db, kdc):
    use_kdcs(bare_db, kdc.address)
    return bare_db


@pytest.fixture
def silent(cleanup):
    """The address of a port that accepts connections, and never answers."""
    return f"{HOST}:{cleanup.enter_context(socket.create_server((HOST, 0))).getsockname()[1]}"


def reason(db) -> str:
    [(step, detail, hint)] = failures(db)
    assert step == "authentication"
    assert "sasl.kerberos" in hint
    return detail


def test_a_pasted_java_file(db, kdc, kafka, topic):
    keytab = server_file(db, "keytab", kdc.add("orders/db.example.test").read_bytes())
    db.configure(f"""
        bootstrap.servers={kafka.address("KERBEROS")}
        security.protocol=SASL_PLAINTEXT
        sasl.kerberos.service.name=kafka
        sasl.kerberos.min.time.before.relogin=60000
        sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \\
            useKeyTab=true \\
            storeKey=true \\
            keyTab="{keytab}" \\
            principal="orders/db.example.test@{REALM}";
    """)
    assert_publishes(db, kafka, topic)
    assert kdc.tickets_issued("orders/db.example.test") == 1
    assert failures(db, topic) == []


def test_tickets_expire_under_load(db, kdc, kafka, topic):
    name = log_in(db, kdc, kafka, "+requires_preauth -maxlife 0:00:03")
    numbers, relay = Numbers(db, kafka, topic), db.relay_pid()
    with numbers.streaming():
        wait_until(lambda: kdc.tickets_issued(name) >= 4)
        numbers.await_more()
    numbers.assert_once_in_order()
    assert db.relay_pid() == relay
    totals = dict(db.sql("SELECT name, value FROM kproducer.metrics WHERE name ~ 'tion-total'"))
    assert totals["failed-authentication-total"] == 0
    assert totals["successful-authentication-total"] > kdc.tickets_issued(name)


def test_a_ticket_outlasts_the_kdc(db, kdc, kafka, topic, cleanup):
    log_in(db, kdc, kafka)
    numbers = Numbers(db, kafka, topic)
    numbers.deliver()
    kdc.stop()
    cleanup.callback(kdc.start)
    logins = (
        "SELECT max(value) FROM kproducer.metrics WHERE name = 'successful-authentication-total'"
    )
    before = db.value(logins)
    wait_until(lambda: numbers.deliver() or db.value(logins) >= before + 3, interval=0.1)
    numbers.assert_once_in_order()


def test_a_replaced_keytab_is_picked_up(db, kdc, kafka, topic):
    name = "rotated"
    stale = server_file(db, "stale", kdc.add(name, "+requires_preauth").read_bytes())
    fresh = kdc.new_keytab(name).read_bytes()
    log_in(
        db, kdc, kafka, settings={"sasl.kerberos.principal": name, "sasl.kerberos.keytab": stale}
    )
    send_numbers(db, topic)
    wait_for_error(db, "the keytab's key may have been replaced")
    server_file(db, "stale", fresh)
    assert_arrives_once(db, kafka, topic)


def test_diagnose_tells_the_causes_apart(db, kdc, kafka, cleanup):
    name = log_in(db, kdc, kafka)
    db.sql("SELECT kproducer.pause()")
    assert failures(db) == []

    def reason_with(setting: str, value: str) -> str:
        with db.connect() as connection, connection.transaction(force_rollback=True):
            connection.execute(
                "SELECT kproducer.configure(%s::text)", [f"sasl.kerberos.{setting}={value}"]
            )
            return connection.execute(
                "SELECT detail FROM kproducer.diagnose() WHERE NOT ok"
            ).fetchone()[0]

    assert "check sasl.kerberos.principal" in reason_with("principal", "nobody")
    unknown_service = reason_with("service.name", "other")
    assert f"other/localhost@{REALM}" in unknown_service
    assert "check sasl.kerberos.service.name" in unknown_service
    assert "could not read keytab" in reason_with("keytab", f"{db.cluster.folder}/missing")
    assert "it is not a keytab" in reason_with("keytab", server_file(db, "text", "no keytab"))

    cleanup.callback(kdc.start)
    for seconds, words in ((3600, "behind the KDC's"), (-3600, "ahead of the KDC's")):
        kdc.start(seconds_ahead=seconds)
        assert "clock skew too great" in reason(db)
        assert words in reason(db)
    kdc.stop()
    assert f'could not reach a KDC of realm "{REALM}": {HOST} port {kdc.port}' in reason(db)
    kdc.start()
    kdc.admin(f"delprinc {name}")
    assert "not found in Kerberos database; check sasl.kerberos.principal" in reason(db)


def test_the_next_kdc_stands_in_for_a_silent_one(db, kdc, kafka, topic, silent):
    use_kdcs(db, "https://localhost/proxy", silent, kdc.address)
    log_in(db, kdc, kafka, settings={"sasl.login.read.timeout.ms": 1500})
    assert_publishes(db, kafka, topic)


def test_kdcs_are_found_in_dns(db, kdc, kafka, topic, silent, cleanup):
    use_kdcs(db)
    names = cleanup.enter_context(NameServer({"kdc.test": [HOST]}))
    log_in(db, kdc, kafka, settings={"dns.servers": names.address})
    assert "neither krb5.conf nor DNS names one" in reason(db)
    names.services[f"_kerberos._tcp.{REALM}"] = [
        (20, "kdc.test", int(silent.partition(":")[2])),
        (10, "kdc.test", kdc.port),
    ]
    db.configure({"sasl.login.read.timeout.ms": 600_000})
    assert_publishes(db, kafka, topic)


def test_a_silent_kdc_delays_neither_a_cancel_nor_shutdown(db, kdc, kafka, topic, silent):
    use_kdcs(db, silent)
    log_in(db, kdc, kafka, settings={"sasl.login.read.timeout.ms": 600})
    assert "no answer within" in reason(db)
    db.configure({"sasl.login.read.timeout.ms": 600_000})
    send_numbers(db, topic)
    with db.connect() as connection, pytest.raises(psycopg.errors.QueryCanceled):
        connection.execute("SET statement_timeout = 300; SELECT kproducer.diagnose()")
    started = time.monotonic()
    db.cluster.stop()
    assert time.monotonic() - started < 30  # The KDC has 200 s.
    use_kdcs(db, kdc.address)
    db.cluster.start()
    assert_arrives_once(db, kafka, topic)


def test_whatever_a_kdc_answers_is_only_an_error(db, kdc, kafka, cleanup):
    """The real KDC's answers, damaged at random."""
    chance, listener = random.Random(1), cleanup.enter_context(socket.create_server((HOST, 0)))
    spared = []

    def damage(answer: bytes) -> bytes:
        at = chance.randrange(len(answer))
        cut = len(answer[4:at]).to_bytes(4, "big") + answer[4:at]
        changed = answer[:at] + chance.randbytes(3) + answer[at + 3 :]
        return chance.choice([answer[:at], cut, changed, bytes(4), b"\xff" * 9, b"HTTP/1.1 400"])

    def serve():
        with suppress(OSError):
            while True:
                with (
                    listener.accept()[0] as client,
                    socket.create_connection((HOST, kdc.port)) as to,
                ):
                    to.sendall(client.recv(65536))
                    answer = to.makefile("rb").read()
                    client.sendall(answer if spared and spared.pop() else damage(answer))

    threading.Thread(target=serve, daemon=True).start()
    log_in(db, kdc, kafka)
    db.sql("SELECT kproducer.pause()")
    use_kdcs(db, f"{HOST}:{listener.getsockname()[1]}")
    details = set()
    for attempt in range(90):
        spared[:] = [True] * (attempt % 3)
        details.update(detail.partition("failed: ")[2][:20] for _, detail, _ in failures(db))
    assert {"could not reach a KD", "could not log in as ", "could not get a tick"} <= details


def test_a_keytab_needs_the_right_to_read_server_files(db, kdc, kafka, cleanup):
    log_in(db, kdc, kafka)
    db.sql("CREATE ROLE operator IN ROLE kproducer_admin")
    cleanup.callback(db.sql, "RESET ROLE; DROP ROLE operator")
    db.sql("SET ROLE operator")
    other = db.cluster.folder / "other.keytab"
    for change in (
        {"sasl.kerberos.keytab": str(other)},
        {"sasl.jaas.config": f'Krb5LoginModule required keyTab="{other}";'},
        {"sasl.kerberos.principal": "postgres"},
        {"sasl.kerberos.service.name": "ldap"},
        {"bootstrap.servers": kafka.bootstrap},
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.configure(change)


@pytest.mark.soak
def test_each_broker_gets_its_own_ticket(db, cleanup):
    kdc = cleanup.enter_context(Kdc())
    kafka = cleanup.enter_context(KerberosKafka(kdc, nodes=2))
    use_kdcs(db, kdc.address)
    name = log_in(db, kdc, kafka)
    numbers = Numbers(db, kafka, kafka.create_topic(partitions=4))
    numbers.send(100)
    numbers.assert_once_in_order()
    assert [kdc.tickets_issued(name, f"kafka/{host}") for host in ("localhost", HOST)] == [1, 1]


def test_the_mechanism_follows_from_a_keytab(db, kdc, kafka):
    log_in(db, kdc, kafka, settings={"sasl.mechanisms": None})
    assert failures(db) == []


def test_what_a_keytab_holds_is_named(db, kdc, kafka):
    name = log_in(db, kdc, kafka, settings={"sasl.kerberos.principal": "orders/_HOST"})
    assert reason(db).endswith(f'(the keytab has "{name}@{REALM}")')
    keytab = (kdc.folder / f"{name}.keytab").read_bytes()
    server_file(db, "keytab", keytab[:20])
    assert "empty or cut short" in reason(db)
    db.configure({"sasl.kerberos.principal": name})
    server_file(db, "keytab", b64encode(keytab))
    assert "is not a keytab" in reason(db)
