"""What a token endpoint is asked, for assertions and for Strimzi's options."""

import json
import random
import time
from base64 import b64encode, urlsafe_b64decode
from decimal import Decimal
from urllib.parse import parse_qsl

import jwt
import psycopg
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from harness.certificates import Identity, issue
from harness.checks import QUICK_RETRIES, failures, server_file
from harness.mocks import Gateway, WebServer
from harness.outbox import assert_arrives_once, assert_publishes, send_numbers, wait_for_error

ASSERTION = "sasl.oauthbearer.assertion"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
ASSERTION_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"


def verify(assertion: str, signer: Identity, algorithm: str, **expected) -> dict:
    key = jwt.Key.load(signer.key.public_key(), algorithm)
    return jwt.decode(assertion, key, [algorithm], **expected)


class Provider:
    """A token endpoint, and a front for the broker that takes its token."""

    def __init__(self, db, kafka, cleanup):
        self.db, self.root, self.logins = db, issue("root"), []
        self.accepts = lambda _: True
        self.endpoint = WebServer(self._answer, issue("provider", self.root, ["localhost"]))
        self.gateway = Gateway(kafka.bootstrap, login=self._log_in)
        cleanup.enter_context(self.endpoint)
        cleanup.enter_context(self.gateway)

    def _answer(self, request) -> tuple[int, str]:
        if not self.accepts(dict(parse_qsl(request.body))):
            return 400, json.dumps({"error": "invalid_client"})
        return 200, json.dumps({"access_token": "granted", "expires_in": 600})

    def _log_in(self, message: bytes) -> str | None:
        self.logins.append(message)
        return None if b"auth=Bearer granted\x01" in message else "wrong token"

    def configure(self, settings: dict, own_endpoint: bool = True) -> None:
        endpoint = {
            "sasl.oauthbearer.token.endpoint.url": self.endpoint.url,
            "https.ca.pem": self.root.chain_pem(),
        }
        self.db.configure(
            {
                "bootstrap.servers": f"127.0.0.1:{self.gateway.port}",
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "OAUTHBEARER",
                **QUICK_RETRIES,
                **(endpoint if own_endpoint else {}),
                **settings,
            }
        )

    def last_form(self) -> dict:
        return dict(parse_qsl(self.endpoint.requests[-1].body, strict_parsing=True))


@pytest.fixture
def db(bare_db):
    return bare_db


@pytest.fixture
def provider(db, kafka, cleanup):
    return Provider(db, kafka, cleanup)


@pytest.fixture(scope="module")
def signers():
    return {
        "RS256": Identity(rsa.generate_private_key(65537, 2048), None, None),
        "ES256": issue("signer"),
    }


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_the_jwt_bearer_grant_from_a_java_file(db, kafka, topic, provider, signers, algorithm):
    signer, subject = signers[algorithm], 'o"r\\dérs'
    template = {
        "header": {"kid": "k1", "alg": "none"},
        "payload": {"iss": "the template's", "exp": 1, "roles": ["a", {"b": 1.5}], "ä": None},
    }
    provider.configure(
        {
            "sasl.oauthbearer.jwt.retriever.class": (
                "org.apache.kafka.common.security.oauthbearer.JwtBearerJwtRetriever"
            ),
            "sasl.oauthbearer.scope": "read write",
            f"{ASSERTION}.algorithm": algorithm,
            f"{ASSERTION}.private.key.file": server_file(db, "key", signer.key_pem("pass word")),
            f"{ASSERTION}.private.key.passphrase": "pass word",
            f"{ASSERTION}.template.file": server_file(db, "template", json.dumps(template)),
            f"{ASSERTION}.claim.iss": "the setting's",
            f"{ASSERTION}.claim.sub": subject,
            f"{ASSERTION}.claim.aud": "endpoint",
            f"{ASSERTION}.claim.exp.seconds": 100,
            f"{ASSERTION}.claim.jti.include": True,
        }
    )
    assert_publishes(db, kafka, topic)
    assert failures(db) == []
    ids = set()
    for request in provider.endpoint.requests:
        form = dict(parse_qsl(request.body))
        assertion = form.pop("assertion")
        assert form == {"grant_type": JWT_BEARER, "scope": "read write"}
        assert "Authorization" not in request.headers
        assert jwt.get_unverified_header(assertion) == {"alg": algorithm, "typ": "JWT", "kid": "k1"}
        claims = verify(assertion, signer, algorithm, audience="endpoint")
        ids.add(claims.pop("jti"))
        now = claims["iat"]
        assert abs(now - time.time()) < 120
        times = {"iat": now, "exp": now + 100, "nbf": now - 60}
        assert claims == template["payload"] | {"sub": subject, "aud": "endpoint"} | times
        payload = urlsafe_b64decode(assertion.split(".")[1] + "==")
        assert len(json.loads(payload, object_pairs_hook=list)) == len(claims) + 1
    assert len(ids) == len(provider.endpoint.requests) > 1


def test_a_signed_assertion_replaces_the_client_secret(db, kafka, topic, provider, signers):
    provider.configure(
        {
            "sasl.oauthbearer.client.id": "app",
            "sasl.oauthbearer.client.secret": "unused",
            f"{ASSERTION}.private.key.pem": signers["RS256"].key_pem(),
            f"{ASSERTION}.claim.iss": "app",
        }
    )
    assert_publishes(db, kafka, topic)
    form = provider.last_form()
    claims = verify(form.pop("client_assertion"), signers["RS256"], "RS256")
    assert claims.keys() == {"iss", "iat", "exp", "nbf"}
    assert form == {
        "grant_type": "client_credentials",
        "client_id": "app",
        "client_assertion_type": ASSERTION_TYPE,
    }
    assert "Authorization" not in provider.endpoint.requests[-1].headers
    shown = f"SELECT value FROM kproducer.settings WHERE name = '{ASSERTION}.private.key.pem'"
    assert "PRIVATE" not in db.value(shown)


def test_a_workload_identity_is_read_for_each_request(db, kafka, topic, provider):
    provider.accepts = lambda form: form["client_assertion"] == "fresh.pod.token"
    provider.configure({f"{ASSERTION}.file": server_file(db, "pod", "stale.pod.token")})
    send_numbers(db, topic)
    wait_for_error(db, "HTTP status 400 (invalid_client)")
    server_file(db, "pod", "fresh.pod.token\n")
    assert_arrives_once(db, kafka, topic)
    assert ".pod.token" not in db.cluster.log()


def test_a_bad_key_or_template_is_named(db, provider, signers):
    key = f"{ASSERTION}.private.key.file"
    provider.configure({"sasl.oauthbearer.grant.type": JWT_BEARER})
    assert "the jwt-bearer grant needs" in failures(db)[0][1]
    db.configure({key: server_file(db, "key", signers["ES256"].key_pem("secret"))})
    assert f"{ASSERTION}.private.key.passphrase" in failures(db)[0][1]
    server_file(db, "key", signers["ES256"].key_pem())
    assert "RS256 needs a private RSA key" in failures(db)[0][1]
    server_file(db, "key", signers["RS256"].key_pem())
    db.configure({f"{ASSERTION}.template.file": server_file(db, "template", "")})
    for text in ("", "[]", "1", '{"header": 1}', '{"payload": []}', "[" * 100_000, "\xff\0"):
        server_file(db, "template", text)
        assert "could not read assertion template" in failures(db)[0][1]
    server_file(db, "template", '{"header": {}}')
    assert failures(db) == []


def mutate(chance: random.Random, text: bytes) -> bytes:
    pieces = [b'"', b"\\", b"{", b"[", b"]}", b",", b"\0", b"\xff", b"\xc3", b"\xf0\x9f", b"\n"]
    pieces += [b"\\u0000", b"\\ud800", b"\\u00e9", b"1e999", b"null", b'"exp":1,', b'"alg":"none",']
    for _ in range(chance.randint(1, 2)):
        at = chance.randrange(len(text) + 1)
        text = (
            text[:at]
            + chance.choice([*pieces, b"", b"x"])
            + text[at + chance.choice([0, 0, 1, 9]) :]
        )
    return text


def test_fuzzed_templates_are_refused_or_signed_as_they_are(db, provider, signers):
    """The template is read by PostgreSQL's JSON parser, which libFuzzer cannot link."""
    chance, signer, signed = random.Random(1), signers["ES256"], 0
    seed = b"""{"header": {"kid": "a key's name", "x5c": ["first", "second"]},
        "payload": {"tenant": "some tenant", "n": -1.5, "deep": {"roles": [true, "reader"]}}}"""
    provider.accepts = lambda _: False
    provider.configure(
        {
            f"{ASSERTION}.algorithm": "ES256",
            f"{ASSERTION}.private.key.pem": signer.key_pem(),
            f"{ASSERTION}.template.file": server_file(db, "template", seed),
            "sasl.login.retry.backoff.ms": 600_000,
            "sasl.login.retry.backoff.max.ms": 600_000,
        }
    )
    wait_for_error(db, "invalid_client")  # The relay now leaves the endpoint to us.
    for _ in range(300):
        text = mutate(chance, seed)
        server_file(db, "template", text)
        provider.endpoint.requests.clear()
        [(_, detail, _)] = failures(db)
        if "could not read assertion template" in detail:
            assert provider.endpoint.requests == [], text
            continue
        template = json.loads(text.decode(), parse_float=Decimal)
        parts = provider.last_form()["client_assertion"].split(".")[:2]
        header, claims = (
            json.loads(urlsafe_b64decode(f"{part}==").decode(), parse_float=Decimal)
            for part in parts
        )
        times = {"iat": claims["iat"], "exp": claims["iat"] + 300, "nbf": claims["iat"] - 60}
        assert header == template.get("header", {}) | {"alg": "ES256", "typ": "JWT"}, text
        assert claims == template.get("payload", {}) | times, text
        signed += 1
    assert 30 < signed < 270


def test_strimzis_options(db, kafka, topic, provider):
    store = server_file(db, "trust.p12", provider.root.trust_store("changeit"))
    jaas = f"""{MODULE} oauth.client.id="app" oauth.client.secret="s3cret" oauth.scope="kafka"
        oauth.token.endpoint.uri="https://127.0.0.1:{provider.endpoint.port}/token"
        oauth.audience="my cluster" oauth.sasl.extension.poolId="p1"
        oauth.ssl.truststore.location="{store}" oauth.ssl.truststore.password="changeit"
        oauth.ssl.truststore.type="PKCS12" oauth.ssl.endpoint.identification.algorithm=""
        oauth.username.claim="preferred_username" oauth.http.retries="2";"""
    handler = "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler"
    for value in (jaas, "${file:" + server_file(db, "jaas", jaas) + "}"):
        provider.endpoint.requests.clear()
        settings = {"sasl.jaas.config": value, "sasl.login.callback.handler.class": handler}
        provider.configure(settings, own_endpoint=False)
        assert failures(db) == []
        form = {"grant_type": "client_credentials", "scope": "kafka", "audience": "my cluster"}
        assert provider.last_form() == form
        basic = provider.endpoint.requests[-1].headers["Authorization"]
        assert basic == f"Basic {b64encode(b'app:s3cret').decode()}"
        assert b"\x01poolId=p1\x01" in provider.logins[-1]
    assert_publishes(db, kafka, topic)


def test_strimzis_other_credentials(db, provider):
    def form_for(options: str, own_endpoint: bool = True) -> dict | None:
        provider.configure({"sasl.jaas.config": f"{MODULE} {options};"}, own_endpoint)
        provider.endpoint.requests.clear()
        assert failures(db) == []
        return provider.last_form() if provider.endpoint.requests else None

    provider.configure({}, own_endpoint=False)
    db.sql("SELECT kproducer.pause()")
    assert form_for('oauth.access.token="granted"', False) is None
    token = server_file(db, "token", "granted\n")
    assert form_for(f'oauth.access.token.location="{token}"', False) is None
    refresh = {"grant_type": "refresh_token", "refresh_token": "a+b&c", "client_id": "app"}
    assert form_for('oauth.client.id="app" oauth.refresh.token="a+b&c"') == refresh
    assertion = f'oauth.client.assertion.location="{token}"'
    assert form_for(assertion)["client_assertion"] == "granted"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ('oauth.client.secret="s" oauth.audiance="a"', 'Option "oauth.audiance" is unknown.'),
        ('clientId="a" scoop="b"', 'Option "scoop" is unknown.'),
        ('oauth.client.secret="hun"ter2="b"', "Option number 2 is unknown."),
        ('oauth.ssl.truststore.password="hun"ter2="b"', "Option number 2 is unknown."),
        ('oauth.password.grant.username="a"', "The password grant is not supported."),
    ],
)
def test_an_unknown_option_is_named_unless_it_may_be_part_of_a_secret(db, options, said):
    with pytest.raises(psycopg.Error) as raised:
        db.configure({"sasl.jaas.config": f"{MODULE} {options};"})
    assert raised.value.diag.message_detail == said
