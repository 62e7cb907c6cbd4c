"""MSK IAM, against mocks of AWS in front of a real broker.  botocore checks every signature."""

import itertools
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import wait_until
from harness.certificates import issue
from harness.checks import QUICK_RETRIES, failures, server_file
from harness.mocks import Gateway, WebServer
from harness.outbox import assert_arrives_once, assert_publishes, send_numbers, wait_for_error

REGION, ROLE = "eu-west-1", "arn:aws:iam::123456789012:role/app"
POD_ROLE = "arn:aws:iam::123456789012:role/pod"
KEYS = {"aws.access.key.id": "STATIC", "aws.secret.access.key": "se/cr+et"}
ROLE_OF_TOKEN = {"web.identity": ROLE, "pod.identity": POD_ROLE}
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"


class Aws:
    """IAM, STS and the two metadata services."""

    def __init__(self):
        self.keys = {"STATIC": Credentials("STATIC", "se/cr+et")}
        self.logins: list[str] = []
        self.lifetime = timedelta(hours=1)
        self._numbers = itertools.count()

    def signer(self, service: str, url: str, signed: dict, own: dict) -> str | None:
        """The key that signed a request, or None if the signature is not botocore's."""
        key = self.keys.get(signed["x-amz-credential"].partition("/")[0])
        if key is None:
            return None
        request = AWSRequest("GET", url, params=own)
        request.context["timestamp"] = signed["x-amz-date"]
        auth = SigV4QueryAuth(key, service, REGION, expires=900)
        auth._modify_request_before_signing(request)
        summary = auth.string_to_sign(request, auth.canonical_request(request))
        expected = {name.lower(): value for name, value in parse_qsl(urlsplit(request.url).query)}
        expected["x-amz-signature"] = auth.signature(summary, request)
        age = datetime.now(UTC) - datetime.strptime(signed["x-amz-date"], "%Y%m%dT%H%M%S%z")
        right = expected.items() <= signed.items() and abs(age) < timedelta(minutes=5)
        return key.access_key if right else None

    def login(self, message: bytes) -> str | None:
        signed = json.loads(message)
        action = {"Action": "kafka-cluster:Connect"}
        key = self.signer("kafka-cluster", "https://localhost/", signed, action)
        if not key or (signed["version"], signed["host"]) != ("2020_10_22", "localhost"):
            return "Access denied"
        self.logins.append(key)
        return None

    def issue(self, kind: str, token_name: str) -> dict:
        name = f"{kind}{next(self._numbers)}"
        self.keys[name] = key = Credentials(name, f"{name}/secret", f"{name}+token/=")
        expiry = f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}"
        secrets = {"SecretAccessKey": key.secret_key, token_name: key.token}
        return {"AccessKeyId": name, **secrets, "Expiration": expiry}

    def sts(self, request) -> tuple[int, str]:
        given = dict(parse_qsl(request.body or urlsplit(request.path).query))
        if given["Action"] == "AssumeRole":
            own = {name: value for name, value in given.items() if not name.startswith("X-Amz")}
            signed = {name.lower(): value for name, value in given.items()}
            signer = self.signer("sts", f"http://{request.headers['Host']}/", signed, own)
            allowed = signer and (given.get("ExternalId"), given["RoleArn"]) == ("out side", ROLE)
        else:
            allowed = given["RoleArn"] == ROLE_OF_TOKEN.get(given["WebIdentityToken"])
        if not allowed or not given["RoleSessionName"]:
            return 403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
        key = self.issue("ROLE" if given["RoleArn"] == ROLE else "POD", "SessionToken")
        fields = "".join(f"\n <{name}>{value}</{name}>" for name, value in key.items())
        return 200, f"<Response><Result><Credentials>{fields}</Credentials></Result></Response>"

    def metadata(self, request) -> tuple[int, str]:
        if request.path == "/container" and request.headers["Authorization"] == "pod":
            return 200, json.dumps(self.issue("CONTAINER", "Token"))
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return 200 if request.headers[
                "X-aws-ec2-metadata-token-ttl-seconds"
            ] else 400, "session"
        if request.headers["X-aws-ec2-metadata-token"] != "session":
            return 401, ""
        if request.path == ROLES_PATH:
            return 200, "machine\n"
        assert request.path == f"{ROLES_PATH}machine"
        return 200, json.dumps(self.issue("INSTANCE", "Token"), indent=2)


@pytest.fixture
def aws(kafka, cleanup):
    aws, root = Aws(), issue("root")
    identity = issue("broker", root, ["localhost"])
    aws.gateway = Gateway(kafka.bootstrap, "localhost", identity=identity, login=aws.login)
    aws.sts_server, aws.metadata_server = WebServer(aws.sts), WebServer(aws.metadata)
    for server in (aws.gateway, aws.sts_server, aws.metadata_server):
        cleanup.enter_context(server)
    aws.settings = {
        "bootstrap.servers": f"localhost:{aws.gateway.port}",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "AWS_MSK_IAM",
        "ssl.truststore.certificates": root.chain_pem(),
        "aws.region": REGION,
        "aws.sts.endpoint": aws.sts_server.url,
        "aws.metadata.endpoint": aws.metadata_server.url,
        **QUICK_RETRIES,
    }
    return aws


def kinds_of_keys(aws) -> set[str]:
    return {key.rstrip("0123456789") for key in aws.logins}


def test_the_pasted_snippet_with_keys(bare_db, kafka, topic, aws):
    bare_db.configure(aws.settings | KEYS)
    bare_db.configure("""
        security.protocol = SASL_SSL
        sasl.mechanism = AWS_MSK_IAM
        sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required;
        sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler
    """)
    assert_publishes(bare_db, kafka, topic)
    assert (kinds_of_keys(aws), aws.gateway.mechanisms) == ({"STATIC"}, {"AWS_MSK_IAM"})
    assert aws.metadata_server.requests == aws.sts_server.requests == []


def test_a_wrong_key_is_refused(bare_db, aws):
    bare_db.configure(aws.settings | KEYS | {"aws.secret.access.key": "wrong"})
    assert "Access denied" in failures(bare_db)[0][1]


def test_keys_assume_a_role(bare_db, kafka, topic, aws):
    role = {"aws.role.arn": ROLE, "aws.role.external.id": "out side"}
    bare_db.configure(aws.settings | KEYS | role)
    assert_publishes(bare_db, kafka, topic)
    assert kinds_of_keys(aws) == {"ROLE"}


def test_a_web_identity_recovers_when_its_token_is_mended(bare_db, kafka, topic, aws):
    token = server_file(bare_db, "token", "stale")
    bare_db.configure(aws.settings | {"aws.web.identity.token.file": token, "aws.role.arn": ROLE})
    send_numbers(bare_db, topic)
    wait_for_error(bare_db, "AWS STS answered with HTTP status 403 (AccessDenied)")
    server_file(bare_db, "token", "web.identity\n")
    assert_arrives_once(bare_db, kafka, topic)
    assert kinds_of_keys(aws) == {"ROLE"}


def test_instance_keys_are_renewed_unasked(bare_db, kafka, topic, aws):
    aws.lifetime, aws.gateway.session_ms = timedelta(seconds=3), 1000
    bare_db.configure(aws.settings | {"aws.credentials.source": "instance"})
    assert_publishes(bare_db, kafka, topic)
    wait_until(lambda: len(set(aws.logins)) >= 2, what="a login with a renewed key")
    assert kinds_of_keys(aws) == {"INSTANCE"}


def test_the_environment_and_when_metadata_is_asked(make_pg, aws):
    container = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{aws.metadata_server.url}/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN": "pod",
    }
    db = make_pg(environment=container).create_database()

    def kind_of_key(settings: dict, environment: dict | None = None) -> set[str]:
        if environment:
            db.cluster.environment = environment
            db.cluster.restart()
        db.configure(settings)
        aws.logins.clear()
        assert failures(db) == []
        return kinds_of_keys(aws)

    db.configure(aws.settings)
    wait_for_error(db, "found no AWS credentials")
    assert "aws.credentials.source" in failures(db)[0][1]
    assert aws.metadata_server.requests == []

    db.cluster.set({"kproducer.enabled": "off"})
    source = {"aws.credentials.source": "container", "aws.metadata.endpoint": None}
    assert kind_of_key(source) == {"CONTAINER"}
    db.configure({"aws.credentials.source": "auto"})
    keys = {"AWS_ACCESS_KEY_ID": "STATIC", "AWS_SECRET_ACCESS_KEY": "se/cr+et"}
    assert kind_of_key(aws.settings, keys) == {"STATIC"}
    token = server_file(db, "token", "web.identity")
    web_identity = {"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": ROLE}
    assert kind_of_key(aws.settings, web_identity) == {"ROLE"}
    assert kind_of_key({"aws.role.arn": ROLE}) == {"ROLE"}

    # The pod's own role is only the way to the one that the JAAS line names.
    server_file(db, "token", "pod.identity")
    assert kind_of_key({"aws.role.arn": None}, web_identity | {"AWS_ROLE_ARN": POD_ROLE}) == {"POD"}
    jaas = f'IAMLoginModule required awsRoleArn="{ROLE}" awsRoleExternalId="out side";'
    assert kind_of_key({"sasl.jaas.config": jaas}) == {"ROLE"}
