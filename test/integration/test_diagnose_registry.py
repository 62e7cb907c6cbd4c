"""What diagnose says of the schema registry, and that no credential comes back with it."""

import json

import pytest
from confluent_kafka.schema_registry import Schema

from harness.checks import diagnose, failures
from harness.mocks import WebServer
from harness.process import HOST, held_port

LATEST = {"auto.register.schemas": False, "use.latest.version": True}


@pytest.fixture(autouse=True)
def in_avro(db, front, topic):
    db.configure({"schema.registry.url": front.url})
    db.configure({"value.serializer": "avro"}, topic=topic)


def findings(db) -> list[tuple[bool, str]]:
    return [(ok, detail) for step, ok, detail, _ in diagnose(db) if step == "registry"]


def test_subjects_and_ids(db, registry, topic):
    subject, client = f'subject "{topic}-value"', registry.client()
    assert findings(db) == [(True, f"{subject} has no schema yet")]
    db.configure(LATEST, topic=topic)
    assert findings(db) == [(False, f"the registry does not know {subject}")]
    assert f"{topic}-value" not in client.get_subjects()
    number = client.register_schema(f"{topic}-value", Schema('"long"', "AVRO"))
    assert findings(db) == [(True, f"the latest schema of {subject} has id {number}")]

    by_id = {"use.latest.version": None, "use.schema.id": number}
    db.configure(by_id | {"key.serializer": "avro", "key.use.schema.id": 999_999}, topic=topic)
    assert findings(db) == [
        (False, "the registry does not know schema id 999999"),
        (True, f"schema id {number} exists"),
    ]


def test_a_registry_that_is_down_is_asked_once(db, front, topic, make_topic):
    db.configure({"value.serializer": "avro"}, topic=make_topic())
    with held_port() as port:
        db.configure({"schema.registry.url": f"http://{HOST}:{port}"})
        [(ok, detail)] = findings(db)
        assert not ok and "could not ask the schema registry" in detail
        db.configure({"schema.registry.url": f"http://{HOST}:{port},{front.url}"})
        assert [ok for ok, _ in findings(db)] == [True, True]


def test_it_can_be_cancelled(db, front):
    front.flowing.clear()
    with pytest.raises(Exception, match="statement timeout"):
        db.sql("SET LOCAL statement_timeout = '1s'; SELECT kproducer.diagnose()")
    front.flowing.set()
    assert failures(db) == []


@pytest.mark.parametrize(
    "login", [{"bearer.auth.token": "s3cret"}, {"basic.auth.user.info": "app:s3cret"}]
)
def test_a_refusal_that_repeats_the_credentials_is_not_quoted(db, front, login):
    db.configure(login)
    front.answer = 403, b'{"message": "User is denied operation Read"}'
    assert "User is denied operation Read" in findings(db)[0][1]
    front.answer = 401, b'{"message": "s3cret is not valid"}'
    [(ok, detail)] = findings(db)
    assert not ok and "HTTP 401" in detail and "s3cret" not in detail


def test_oauth(db, front):
    front.authorization = "Bearer granted"
    with WebServer(lambda _: (401, json.dumps({"error": "invalid_client"}))) as endpoint:
        db.configure(f"""bearer.auth.credentials.source=OAUTHBEARER
            bearer.auth.issuer.endpoint.url={endpoint.url}
            bearer.auth.client.id=app
            bearer.auth.client.secret=s3cret""")
        [(ok, detail)] = findings(db)
        assert not ok and "invalid_client" in detail
        endpoint.answer = lambda _: (200, json.dumps({"access_token": "granted"}))
        assert [ok for ok, _ in findings(db)] == [True]
