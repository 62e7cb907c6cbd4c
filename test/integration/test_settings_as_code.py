"""Settings that a migration states whole: replace, source, references and drop_producer."""

import psycopg
import pytest

from harness import wait_until
from harness.outbox import await_status, send, values
from harness.postgres import give_to_server

STORED = """SELECT topic, name, value FROM kproducer.settings
            WHERE source = 'stored' AND name <> 'bootstrap.servers' ORDER BY 1, 2"""


def test_replace_resets_one_level(db, kafka):
    brokers = {"bootstrap.servers": kafka.bootstrap}
    db.configure({"linger.ms": 5, "acks": "all", "ssl.key.password": "a"})
    for topic in ("one", "two"):
        db.configure({"compression.type": "lz4", "batch.size": 100}, topic=topic)
    two = [("two", "batch.size", "100"), ("two", "compression.type", "lz4")]

    db.configure("batch.size=200", topic="one", replace=True)
    own = [(None, "acks", "all"), (None, "linger.ms", "5"), (None, "ssl.key.password", "********")]
    assert db.sql(STORED) == [("one", "batch.size", "200"), *two, *own]

    db.configure({}, topic="one", replace=True)
    db.configure({**brokers, "linger.ms": 6}, replace=True)
    db.configure({"retries": 7}, replace=False)
    assert db.sql(STORED) == [*two, (None, "linger.ms", "6"), (None, "retries", "7")]
    assert db.value("SELECT umoptions FROM pg_user_mappings") is None


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("'linger.ms=1', replace => true", 'needs setting "bootstrap.servers"'),
        ("'linger.ms=1', replace => NULL", "replace"),
        ("'bootstrap.servers=a:1\nlinger.ms=x', replace => true", "invalid value"),
    ],
)
def test_a_bad_replacement_changes_nothing(db, call, error):
    db.configure({"retries": 7})
    with pytest.raises(psycopg.Error, match=error):
        db.sql(f"SELECT kproducer.configure({call})")
    assert db.sql(STORED) == [(None, "retries", "7")]


def test_released_calls_keep_their_meaning(db):
    db.sql("SELECT kproducer.configure('batch.size=1', 'true')")
    db.sql("""SELECT kproducer.configure('{"batch.size": 2}'::jsonb, 'yes', NULL)""")
    db.sql("SELECT kproducer.configure(%s, %s)", ["batch.size=3", "on"])
    assert [row[0] for row in db.sql(STORED)] == ["on", "true", "yes"]


def test_source(db):
    db.configure({"acks": "all", "retry.backoff.ms": 9000})
    db.configure({"sasl.jaas.config": "PlainLoginModule required username=a password=b;"})
    db.sql("SET ROLE kproducer_monitor")
    sources = dict(db.sql("SELECT name, source FROM kproducer.settings WHERE source <> 'default'"))
    stored = ("bootstrap.servers", "acks", "retry.backoff.ms", "sasl.jaas.config")
    derived = ("retry.backoff.max.ms", "transactional.id", "sasl.mechanism", "sasl.username")
    assert sources == {
        **dict.fromkeys(stored, "stored"),
        **dict.fromkeys([*derived, "sasl.password"], "derived"),
    }


def test_brokers_come_from_a_reference(pg, bare_db, kafka, topic):
    db, file = bare_db, pg.folder / f"{bare_db.name}.brokers"
    db.configure({"bootstrap.servers": f"${{file:{file}}}"})
    send(db, topic, None, "waits")
    await_status(db, state="failing", detail="could not resolve bootstrap.servers", pending=1)
    [(step, detail)] = db.sql("SELECT step, detail FROM kproducer.diagnose() WHERE NOT ok")
    assert (step, str(file) in detail) == ("settings", True)

    file.write_text("hunter2:x")
    give_to_server(file)
    detail = db.value("SELECT detail FROM kproducer.diagnose() WHERE NOT ok")
    assert "refers to an invalid value" in detail
    assert "hunter2" not in detail

    file.write_text(f"PLAINTEXT://{kafka.bootstrap}\r\n")
    assert values(kafka, topic, 1) == ["waits"]


def test_a_reference_takes_the_right_to_read_server_files(db):
    as_admin = "SET LOCAL ROLE kproducer_admin; SELECT kproducer.configure('{}')"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.sql(as_admin.format("bootstrap.servers=${env:UNSET}"))
    db.configure("bootstrap.servers=${env:UNSET}")
    db.sql(as_admin.format("enable.ssl.certificate.verification=false"))


@pytest.fixture
def audited(db, kafka):
    """Has a second producer, "audit"."""
    db.configure({"bootstrap.servers": kafka.bootstrap, "ssl.key.password": "a"}, producer="audit")
    return db


DROP = "SELECT kproducer.drop_producer('audit')"
RELAYS = """SELECT count(*) FROM pg_stat_activity
            WHERE backend_type = 'kproducer relay' AND datname = current_database()"""


def audit(on, topic, value):
    run = getattr(on, "sql", None) or on.execute
    run("SELECT kafka_send(%s, NULL, %s, producer => 'audit')", [topic, value])


def test_dropped_producer_leaves_nothing_to_its_successor(audited, kafka, topic):
    db = audited
    db.configure({"compression.type": "lz4"}, topic=topic, producer="audit")
    audit(db, topic, "first")
    db.flush()
    db.sql("SELECT kproducer.pause('audit')")
    db.sql(f"SET LOCAL ROLE kproducer_admin; {DROP}")
    assert db.sql("SELECT producer FROM kproducer.status") == [("default",)]
    assert db.value("SELECT umoptions FROM pg_user_mappings") is None
    wait_until(lambda: db.value(RELAYS) == 1, what="its relay to stop")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not configured"):
        audit(db, topic, "nowhere")

    db.configure({"bootstrap.servers": kafka.bootstrap}, producer="audit")
    assert db.sql(STORED) == db.sql("TABLE kproducer.outbox") == []
    audit(db, topic, "second")
    db.flush()
    assert values(kafka, topic) == ["first", "second"]


@pytest.mark.parametrize(
    ("obstacle", "error"),
    [
        ("SELECT kafka_send('no.such.topic', NULL, 'x', producer => 'audit')", "undelivered"),
        ("CREATE TABLE t (id int PRIMARY KEY); SELECT kproducer.capture('t', producer => 'audit')",
         "captures"),
    ],
)  # fmt: skip
def test_drop_is_refused(audited, obstacle, error):
    refused = pytest.raises(psycopg.errors.DependentObjectsStillExist, match=error)
    with refused:
        audited.sql(f"{obstacle}; {DROP}")

    # Also if the obstacle is committed after the snapshot of the transaction that drops.
    session = audited.connect()
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    audited.sql(obstacle)
    with refused:
        session.execute(DROP)


def test_hint_of_a_refused_drop_gives_up_only_that_producers_messages(audited, topic):
    later = "SELECT kafka_send_at(now() + '1 day', %s, 'k', 'v', producer => %s)"
    for producer in ("default", "audit"):
        audited.sql(later, [topic, producer])
    with pytest.raises(psycopg.errors.DependentObjectsStillExist) as refusal:
        audited.sql(DROP)
    call = refusal.value.diag.message_hint.partition("give them up with ")[2].rstrip(".")
    audited.sql(f"SELECT {call}; {DROP}")
    assert audited.sql("SELECT producer, state FROM kproducer.outbox") == [("default", "scheduled")]


def test_drop_of_an_unknown_producer_and_a_rollback(audited, kafka, topic):
    with pytest.raises(psycopg.errors.UndefinedObject, match='"adit" does not exist'):
        audited.sql("SELECT kproducer.drop_producer('adit')")
    with pytest.raises(psycopg.errors.NullValueNotAllowed):
        audited.sql("SELECT kproducer.drop_producer(NULL)")
    audited.sql(f"BEGIN; {DROP}; ROLLBACK")
    audit(audited, topic, "goes on")
    assert values(kafka, topic, 1) == ["goes on"]


@pytest.mark.parametrize("end", ["COMMIT", "PREPARE TRANSACTION 'late'"])
def test_open_transaction_cannot_commit_to_a_successor(audited, kafka, topic, end):
    session = audited.connect()
    session.execute("BEGIN")
    audit(session, topic, "for the old one")
    successor = f"SELECT kproducer.configure('bootstrap.servers={kafka.bootstrap}', NULL, 'audit')"
    audited.sql(f"{DROP}; {successor}")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has been dropped"):
        session.execute(end)
    audit(session, topic, "for the new one")
    audited.flush()
    assert values(kafka, topic) == ["for the new one"]


def test_drop_waits_for_a_prepared_transaction(audited, topic):
    session = audited.connect()
    session.execute("BEGIN")
    audit(session, topic, "prepared")
    session.execute("PREPARE TRANSACTION 'in doubt'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        audited.sql(f"SET LOCAL lock_timeout = 50; {DROP}")
