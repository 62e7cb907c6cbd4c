"""TLS, SASL and ACLs against a real broker."""

import json
import re
import subprocess
import time
from base64 import b64encode
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat

from harness import wait_until
from harness.certificates import issue
from harness.checks import QUICK_RETRIES, diagnose, failures, server_file
from harness.mocks import WebServer
from harness.outbox import assert_arrives_once, assert_publishes, send_numbers, wait_for_error
from harness.secured import PASSWORD, SECURITY, SecuredKafka, jaas_quote


@pytest.fixture(scope="module")
def kafka():
    with SecuredKafka() as cluster:
        for name in ("app", "a=b,c"):
            cluster.add_scram_user(name)
        yield cluster


@pytest.fixture
def db(bare_db):
    return bare_db


def connect(db, kafka, listener: str, settings: dict) -> None:
    """A setting of None is left out."""
    trust = server_file(db, "trust.pem", kafka.root.chain_pem())
    merged = {
        "bootstrap.servers": kafka.address(listener),
        "security.protocol": kafka.listeners[listener].protocol,
        "ssl.truststore.location": trust,
        **QUICK_RETRIES,
        **settings,
    }
    db.configure({name: value for name, value in merged.items() if value is not None})


def password(user="app", mechanism="PLAIN", secret=PASSWORD) -> dict:
    return {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": secret}


def oidc(db, kafka, provider: WebServer) -> dict:
    return {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": f"{provider.url}/token",
        "sasl.oauthbearer.client.id": "app",
        "sasl.oauthbearer.client.secret": "client-secret",
        "https.ca.location": server_file(db, "web.pem", kafka.root.chain_pem()),
    }


@pytest.fixture
def provider(kafka):
    def answer(_):
        return 200, json.dumps({"access_token": kafka.token(), "expires_in": 600})

    with WebServer(answer, issue("provider", kafka.root, ["localhost"])) as server:
        yield server


def keytool_store(db, certificate: str, kind: str) -> str:
    path = db.cluster.folder / f"{db.name}.{kind}"
    command = ["keytool", "-importcert", "-noprompt", "-storepass", "changeit", "-storetype", kind]
    subprocess.run([*command, "-keystore", path], input=certificate, text=True, check=True)
    return server_file(db, kind, path.read_bytes())


def old_pkcs12(db, identity) -> bytes:
    """With RC2, as Java 8 and OpenSSL 1.1 write it."""
    source = server_file(db, "source.pem", identity.pem())
    command = ["openssl", "pkcs12", "-export", "-legacy", "-passout", "pass:old", "-in", source]
    return subprocess.run(command, capture_output=True, check=True).stdout


CLIENT_KEYS = {
    "one PEM file": lambda db, me: {"ssl.keystore.location": server_file(db, "me", me.pem())},
    "PKCS12": lambda db, me: {
        "ssl.keystore.location": server_file(db, "me", me.pkcs12(PASSWORD)),
        "ssl.keystore.password": PASSWORD,
    },
    "old PKCS12": lambda db, me: {
        "ssl.keystore.location": server_file(db, "me", old_pkcs12(db, me)),
        "ssl.keystore.password": "old",
    },
    "encrypted key file with CRLF": lambda db, me: {
        "ssl.certificate.location": server_file(db, "me", me.chain_pem().replace("\n", "\r\n")),
        "ssl.key.location": server_file(db, "key", me.key_pem("key").replace("\n", "\r\n")),
        "ssl.key.password": "key",
    },
    "traditional encrypted key over TLS 1.2": lambda db, me: {
        "ssl.keystore.certificate.chain": me.chain_pem(),
        "ssl.keystore.key": me.key_pem("key", PrivateFormat.TraditionalOpenSSL),
        "ssl.key.password": "key",
        "ssl.enabled.protocols": "TLSv1.2",
    },
    "PEM text on one line": lambda db, me: {
        "ssl.keystore.certificate.chain": me.chain_pem().replace("\n", " "),
        "ssl.keystore.key": me.key_pem().replace("\n", ""),
    },
}


@pytest.mark.parametrize("form", CLIENT_KEYS)
def test_client_certificate_with_an_intermediate(db, kafka, topic, form):
    me = issue("app", issue("intermediate", kafka.root, ca=True))
    connect(db, kafka, "MUTUAL", CLIENT_KEYS[form](db, me))
    assert_publishes(db, kafka, topic)


def test_trust_stores(db, kafka):
    root, bundle = kafka.root, issue("stranger").chain_pem() + kafka.root.chain_pem()
    java_store = keytool_store(db, root.chain_pem(), "PKCS12")
    for settings in (
        {"ssl.truststore.location": server_file(db, "bundle", bundle)},
        {"ssl.truststore.location": server_file(db, "open", root.trust_store(None))},
        {
            "ssl.truststore.location": server_file(
                db, "der", root.certificate.public_bytes(Encoding.DER)
            )
        },
        {"ssl.truststore.location": java_store, "ssl.truststore.password": "changeit"},
    ):
        connect(db, kafka, "SASL", password() | settings)
        assert failures(db) == []


def test_the_systems_trust_store_is_the_default(make_pg, kafka, topic):
    db = make_pg().create_database()
    db.cluster.environment["SSL_CERT_FILE"] = server_file(db, "system", issue("other").chain_pem())
    db.cluster.restart()
    connect(db, kafka, "SASL", password() | {"ssl.truststore.location": None})
    send_numbers(db, topic)
    wait_for_error(db, "certificate is not trusted")
    server_file(db, "system", kafka.root.chain_pem())
    assert_arrives_once(db, kafka, topic)


def test_unusable_keys_are_explained(db, kafka):
    me, other = issue("app", kafka.root), issue("app", kafka.root)
    locked = me.key_pem("key") + me.chain_pem()
    for content, problem in (
        (locked, "encrypted, and ssl.keystore.password is not set"),
        (me.pkcs12("store"), "encrypted, and ssl.keystore.password is not set"),
        (me.key_pem() + other.chain_pem(), "no client certificate matches"),
        (me.chain_pem(), "has no private key"),
        (me.pem()[:-40], "cut short"),
        ("hello", "not in PEM, DER or PKCS12 format"),
        (issue("app", kafka.root, expired=True).pem(), "client certificate has expired"),
        (issue("app", issue("root")).pem(), "did not accept the TLS client certificate"),
    ):
        connect(db, kafka, "MUTUAL", {"ssl.keystore.location": server_file(db, "me", content)})
        [(step, detail, _)] = failures(db)
        assert (step, problem in detail) == ("tls", True), detail
    db.configure({"ssl.keystore.location": None})
    assert "asks for a TLS client certificate" in failures(db)[0][1]
    db.configure({"ssl.keystore.location": server_file(db, "me", locked), "ssl.key.password": "no"})
    assert "ssl.key.password does not decrypt it" in failures(db)[0][1]


def test_a_jks_store_gets_a_command_that_converts_it(db, kafka, topic):
    store = keytool_store(db, kafka.root.chain_pem(), "JKS")
    trust = {"ssl.truststore.location": store, "ssl.truststore.password": "changeit"}
    connect(db, kafka, "SASL", password() | trust)
    send_numbers(db, topic)
    command = re.search(r"keytool .* PKCS12", wait_for_error(db, "keytool"))[0].split()
    subprocess.run(
        [*command, "-srcstorepass", "changeit", "-deststorepass", "changeit"], check=True
    )
    server_file(db, "JKS", db.cluster.folder.joinpath(f"{store}.p12").read_bytes())
    assert_arrives_once(db, kafka, topic)


@pytest.mark.parametrize(
    ("listener", "problem", "unchecked"),
    [
        ("EXPIRED", "certificate has expired", {"enable.ssl.certificate.verification": False}),
        ("MISNAMED", 'match host name "localhost"', {"ssl.endpoint.identification.algorithm": ""}),
    ],
)
def test_a_bad_broker_certificate_is_waited_out(
    make_db, kafka, topic, listener, problem, unchecked
):
    db, careless = make_db(), make_db()
    connect(careless, kafka, listener, unchecked)
    assert failures(careless) == []
    connect(db, kafka, listener, {})
    send_numbers(db, topic)
    wait_for_error(db, problem)
    assert kafka.end_offsets(topic) == {0: 0}
    hosts = ["localhost", "other.test"]
    kafka.replace_certificate(listener, issue("broker", kafka.root, hosts))
    assert_arrives_once(db, kafka, topic)


def test_rotated_files_are_picked_up(db, kafka, topic):
    me = server_file(db, "me", issue("app", kafka.root, expired=True).pem())
    trust = server_file(db, "stale", issue("root").chain_pem())
    connect(db, kafka, "MUTUAL", {"ssl.keystore.location": me, "ssl.truststore.location": trust})
    send_numbers(db, topic)
    wait_for_error(db, "the broker's TLS certificate is not")
    relay = db.relay_pid()
    server_file(db, "stale", kafka.root.chain_pem())
    wait_for_error(db, "client certificate has expired")
    server_file(db, "me", issue("app", kafka.root).pem())
    assert_arrives_once(db, kafka, topic)
    assert db.relay_pid() == relay


@pytest.mark.exactly_once
def test_a_large_backlog_over_tls_and_a_small_socket_buffer(db, kafka, topic):
    connect(db, kafka, "SASL", password() | {"send.buffer.bytes": 8192})
    send_numbers(db, topic, 1, 50_000)
    assert_arrives_once(db, kafka, topic, 50_000)


@pytest.mark.parametrize(
    ("mechanism", "module", "user", "quote"),
    [
        ("PLAIN", "plain.PlainLoginModule", "app", '"'),
        ("SCRAM-SHA-256", "scram.ScramLoginModule", "app", "'"),
        ("SCRAM-SHA-512", "scram.ScramLoginModule", "a=b,c", '"'),
    ],
)
def test_passwords_in_jaas(db, kafka, topic, mechanism, module, user, quote):
    options = f"username={jaas_quote(user, quote)} password={jaas_quote(PASSWORD, quote)}"
    jaas = f"{SECURITY}.{module} required {options};"
    connect(db, kafka, "SASL", {"sasl.mechanism": mechanism, "sasl.jaas.config": jaas})
    assert_publishes(db, kafka, topic)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_waited_out(db, kafka, topic, mechanism):
    secrets = server_file(db, "secrets", "password=mistaken")
    connect(db, kafka, "SASL", password("app", mechanism, f"${{file:{secrets}:password}}"))
    send_numbers(db, topic)
    shown = wait_for_error(db, "Authentication failed")
    [(step, detail, hint)] = failures(db)
    assert step == "authentication" and "sasl.password" in hint
    assert "mistaken" not in shown + detail + db.cluster.log()
    server_file(db, "secrets", "password=" + PASSWORD.replace("\\", "\\\\"))
    assert_arrives_once(db, kafka, topic)


SNIPPETS = {
    "Confluent Cloud, Java": """
        # Required connection configs
        security.protocol=SASL_SSL
        sasl.jaas.config={plain} required username='app' password={jaas_password};
        sasl.mechanism=PLAIN
        client.dns.lookup=use_all_dns_ips
        session.timeout.ms=45000
        acks=all""",
    "Confluent Cloud, librdkafka": """
        security.protocol=SASL_SSL
        sasl.mechanisms=PLAIN
        sasl.username=app
        sasl.password={password}
        client.id=ccloud-client""",
    "Event Hubs": """
        security.protocol=SASL_SSL
        sasl.mechanism=PLAIN
        sasl.jaas.config={plain} required username="$ConnectionString" password={jaas_password};
        request.timeout.ms=60000
        metadata.max.age.ms=180000
        socket.keepalive.enable=true
        compression.codec=none""",
    "Aiven, librdkafka": """
        security.protocol=ssl
        ssl.key.location={key}
        ssl.certificate.location={certificate}
        ssl.ca.location={root}""",
    "Aiven, Java": """
        security.protocol=SSL
        ssl.protocol=TLS
        ssl.keystore.type=PKCS12
        ssl.keystore.location={keystore}
        ssl.keystore.password=store
        ssl.key.password=store""",
    "Strimzi": """
        security.protocol: SSL
        ssl.truststore.location: {truststore}
        ssl.truststore.password: store
        ssl.truststore.type=PKCS12
        ssl.keystore.location={keystore}
        ssl.keystore.password=store""",
}


@pytest.mark.parametrize("source", SNIPPETS)
def test_pasted_snippets_connect(db, kafka, topic, source):
    me = issue("app", kafka.root)
    files = {
        "key": me.key_pem(),
        "certificate": me.chain_pem(),
        "root": kafka.root.chain_pem(),
        "keystore": me.pkcs12("store"),
        "truststore": kafka.root.trust_store("store"),
    }
    snippet = SNIPPETS[source].format(
        plain=f"{SECURITY}.plain.PlainLoginModule",
        password=PASSWORD.replace("\\", "\\\\"),
        jaas_password=jaas_quote(PASSWORD, "'").replace("\\", "\\\\"),
        **{name: server_file(db, name, content) for name, content in files.items()},
    )
    if "ssl.ca." not in snippet and "truststore" not in snippet:
        snippet += f"\nssl.truststore.location={server_file(db, 'root', files['root'])}"
    listener = "SASL" if "SASL" in snippet else "MUTUAL"
    db.configure(f"bootstrap.servers={kafka.address(listener)}{snippet}")
    assert_publishes(db, kafka, topic)


def test_the_wrong_protocol_for_a_listener_is_named(db, kafka):
    for listener, protocol, step, remedy in (
        ("DIRECT", "SSL", "tls", "security.protocol"),
        ("SASL", "PLAINTEXT", "api versions", "SASL_SSL"),
        ("SASL", "SSL", "metadata", "SASL_SSL"),
    ):
        db.configure(
            {
                "bootstrap.servers": kafka.address(listener),
                "security.protocol": protocol,
                "ssl.truststore.certificates": kafka.root.chain_pem(),
            }
        )
        [(failed, detail, hint)] = failures(db)
        assert (failed, remedy in detail + hint) == (step, True), (detail, hint)


def test_oidc(db, kafka, topic, provider):
    healthy = provider.answer
    provider.answer = lambda _: (401, '{"error":"invalid_client","detail":"client-secret"}')
    more = {"sasl.oauthbearer.scope": "a b&c", "sasl.oauthbearer.extensions": "logicalCluster=one"}
    connect(db, kafka, "SASL", oidc(db, kafka, provider) | more)
    send_numbers(db, topic)
    assert "client-secret" not in wait_for_error(db, "status 401 (invalid_client)")
    for answer, problem in (
        ("<html>\xe9", "holds no access_token"),
        ("x" * 100_000, "too large"),
        ("[" * 60_000, "holds no access_token"),
        (json.dumps({"access_token": kafka.token(audience="other")}), "refused the token"),
    ):
        provider.answer = lambda _, answer=answer: (200, answer)
        wait_for_error(db, problem)
    provider.answer = healthy
    assert_arrives_once(db, kafka, topic)
    request = provider.requests[-1]
    assert request.headers["Authorization"] == f"Basic {b64encode(b'app:client-secret').decode()}"
    assert parse_qs(request.body) == {"grant_type": ["client_credentials"], "scope": ["a b&c"]}


def test_an_untrusted_token_endpoint_gets_no_secret(db, kafka, provider):
    connect(db, kafka, "SASL", oidc(db, kafka, provider) | {"https.ca.location": None})
    assert "certificate" in failures(db)[0][1]
    misnamed = {"sasl.oauthbearer.token.endpoint.url": f"https://127.0.0.1:{provider.port}"}
    connect(db, kafka, "SASL", oidc(db, kafka, provider) | misnamed)
    assert "certificate" in failures(db)[0][1]
    assert provider.requests == []


def test_a_token_file_is_read_for_each_connection(db, kafka, topic):
    url = f"file://{server_file(db, 'token', kafka.token(-10))}"
    settings = {"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": url}
    connect(db, kafka, "SASL", settings)
    send_numbers(db, topic)
    wait_for_error(db, "refused the token")
    server_file(db, "token", kafka.token() + "\n")
    assert_arrives_once(db, kafka, topic)


@pytest.mark.exactly_once
def test_tokens_that_expire_every_five_seconds(db, kafka, topic, provider):
    provider.answer = lambda _: (200, json.dumps({"access_token": kafka.token(5)}))
    connect(db, kafka, "SASL", oidc(db, kafka, provider))
    sent, relay, start = 0, db.relay_pid(), time.monotonic()
    while len(provider.requests) < 4:
        query = "SELECT kafka_send(%s, n::text) FROM generate_series(%s::int, %s) n"
        db.sql(query, [topic, sent + 1, sent := sent + 50])
        db.flush()
        assert db.value("SELECT held FROM kproducer.status") == 0
    assert time.monotonic() - start > 5, "tokens are not kept"
    assert_arrives_once(db, kafka, topic, sent)
    assert db.relay_pid() == relay


def documented_acls(topic: str) -> list[tuple]:
    return [
        ("WRITE", "TOPIC", topic, "LITERAL"),
        ("READ", "TOPIC", "kproducer.cursor", "LITERAL"),
        ("READ", "GROUP", "kproducer-", "PREFIXED"),
        ("WRITE", "TRANSACTIONAL_ID", "kproducer-", "PREFIXED"),
    ]


@pytest.mark.exactly_once
def test_each_documented_acl_is_needed_and_may_be_revoked(db, kafka, topic, cleanup):
    cleanup.callback(kafka.revoke)
    kafka.delete_topics("kproducer.cursor")
    kafka.allow("CREATE", "TOPIC", "kproducer.cursor")
    for acl in documented_acls(topic):
        kafka.allow(*acl)
    connect(db, kafka, "SASL", password("limited"))
    assert_publishes(db, kafka, topic)
    assert failures(db, topic) == []
    kafka.revoke("CREATE")
    for number, acl in enumerate(documented_acls(topic), 4):
        kafka.revoke(*acl)
        db.sql("SELECT kafka_send(%s, %s::text)", [topic, number])
        wait_for_error(db, f"{acl[1]}_AUTHORIZATION_FAILED")
        kafka.allow(*acl)
        assert_arrives_once(db, kafka, topic, number)


@pytest.mark.soak
def test_markers_are_checked_under_a_new_leader_with_no_further_acl(db, kafka, topic, cleanup):
    cleanup.callback(kafka.revoke)
    for acl in [*documented_acls(topic), ("CREATE", "TOPIC", "kproducer.cursor")]:
        kafka.allow(*acl)
    kafka.stop()
    kafka.start()
    connect(db, kafka, "SASL", password("limited"))
    assert_publishes(db, kafka, topic)


def test_topic_is_created_once_the_acl_allows_it(db, kafka, topic, cleanup):
    new = f"{topic}.new"
    cleanup.callback(kafka.revoke)
    kafka.allow("CREATE", "TOPIC", "kproducer.cursor")
    for acl in documented_acls(new):
        kafka.allow(*acl)
    connect(db, kafka, "SASL", password("limited") | {"topic.creation.default.partitions": 1})
    send_numbers(db, new)
    error = wait_until(lambda: db.value("SELECT error FROM kproducer.held WHERE error ~ 'created'"))
    assert "TOPIC_AUTHORIZATION_FAILED" in error
    assert "may not create it" in str(failures(db, new))
    kafka.allow("CREATE", "TOPIC", new)
    assert_arrives_once(db, kafka, new)


def test_the_commands_from_diagnose_are_enough(db, kafka, topic, cleanup):
    cleanup.callback(kafka.revoke)
    connect(db, kafka, "SASL", password("limited") | {"cursor.topic": f"{topic}.cursor"})
    db.sql("SELECT kproducer.pause()")
    hints = " ".join(hint for _, _, hint in failures(db, topic))
    pattern = r"--allow-principal (\S+)((?: --operation \w+)+) --([\w-]+) (\S+)"
    commands = re.findall(pattern, hints)
    assert len(commands) == 5, hints
    for principal, operations, resource, name in commands:
        assert principal == "User:limited"
        for operation in operations.split()[1::2]:
            kafka.allow(operation.upper(), resource.upper().replace("-", "_"), name)
    assert all(ok for _, ok, _, _ in diagnose(db, topic))
    db.sql("SELECT kproducer.resume()")
    assert_publishes(db, kafka, topic)
