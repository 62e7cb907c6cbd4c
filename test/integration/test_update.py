"""What the last release stored comes through an update, or a dump, whole."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from harness import wait_until
from harness.capture import Captured
from harness.checks import failures
from harness.outbox import await_status, numbers, pause, send, send_numbers, status, values
from harness.release import restart_on_new_library

pytestmark = pytest.mark.timeout(600)

SECRET = "correct horse battery staple"
DESCRIBE_MEMBERS = Path(__file__).with_name("describe_members.sql").read_text()


def assert_catalog_is_fresh(db):
    updated, fresh = (dict(d.sql(DESCRIBE_MEMBERS)) for d in (db, db.cluster.create_database()))
    assert sorted(updated) == sorted(fresh)
    for name in fresh:
        assert updated[name] == fresh[name], name


class Application:
    """Has a bit of everything in the database, some of it delivered and some not."""

    def __init__(self, db, kafka, make_topic):
        self.kafka, self.sent = kafka, 0
        self.plain, self.changes = make_topic(), make_topic()
        self.small = make_topic(config={"max.message.bytes": 1000})
        db.configure({"basic.auth.user.info": f"shop:{SECRET}"})
        db.sql("SELECT kproducer.limit_topics('pg_monitor', '{orders}')")
        db.sql("CREATE TABLE t (id int PRIMARY KEY, round int)")
        db.sql("CREATE FUNCTION announce(t text, n int) RETURNS uuid RETURN kafka_send(t, 0, n)")
        Captured(db, kafka, self.changes).capture()
        self.write(db)
        send(db, self.small, "key", "large" * 1000)
        send(db, self.small, "key", "behind")
        await_status(db, pending=0, held=2)
        pause(db)
        self.write(db)

    def write(self, db):
        first, self.sent = self.sent + 1, self.sent + 1000
        send_numbers(db, self.plain, first, self.sent - 1)
        db.sql("SELECT announce(%s, %s)", [self.plain, self.sent])
        db.sql("INSERT INTO t VALUES (%s, 1)", [first])

    def assert_all_arrives_once(self, db):
        self.write(db)
        await_status(db, pending=0, held=2)
        self.kafka.alter_topic(self.small, {"max.message.bytes": 100_000})
        db.sql("SELECT kproducer.retry_topic(%s)", [self.small])
        db.flush()
        assert numbers(self.kafka, self.plain) == list(range(1, self.sent + 1))
        assert values(self.kafka, self.small) == ["large" * 1000, "behind"]
        rows = [row for _, _, row in Captured(db, self.kafka, self.changes).news()]
        assert rows == [{"id": first, "round": 1} for first in range(1, self.sent, 1000)]


def assert_secret_is_kept(db):
    query = "SELECT value FROM kproducer.settings WHERE name = 'basic.auth.user.info'"
    assert db.value(query) == "********"
    assert db.value("SELECT umoptions FROM pg_user_mappings") == [
        f"0.basic.auth.user.info=shop:{SECRET}"
    ]
    assert SECRET not in db.cluster.run("pg_dump", db.name)
    db.sql("CHECKPOINT")
    table = db.value("SELECT pg_relation_filepath('kproducer.stored_settings')")
    assert SECRET.encode() not in (db.cluster.data / table).read_bytes()
    assert db.sql("SELECT role, topics, role_id::regrole::text FROM kproducer.topic_limits") == [
        ("pg_monitor", ["orders"], "pg_monitor")
    ]


def test_application_keeps_writing_until_the_update(released_db, kafka, make_topic):
    db = released_db
    application = Application(db, kafka, make_topic)
    db.sql("SELECT kproducer.resume()")
    db.cluster.set({"kproducer.enabled": "off"})
    restart_on_new_library(db)
    db.cluster.set({"kproducer.enabled": "on"})

    published = len(kafka.read(application.plain))
    application.write(db)
    assert "ALTER EXTENSION kproducer UPDATE" in status(db).hint
    assert "ALTER EXTENSION kproducer UPDATE" in failures(db)[0][2]
    assert status(db).pending >= 1001
    assert 'state="failing"} 1' in db.value("SELECT kproducer.prometheus()")
    assert len(kafka.read(application.plain)) == published

    db.sql("ALTER EXTENSION kproducer UPDATE")
    application.assert_all_arrives_once(db)
    assert_secret_is_kept(db)
    assert_catalog_is_fresh(db)


def test_update_that_has_to_wait_lets_senders_pass(released_db, kafka, topic):
    db = released_db
    db.sql(f"BEGIN; SELECT kafka_send('{topic}', 0, 1); PREPARE TRANSACTION 'open'")
    restart_on_new_library(db)
    update, warnings = db.connect(), []
    update.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    with pytest.raises(psycopg.errors.LockNotAvailable):
        update.execute("SET lock_timeout = 50; ALTER EXTENSION kproducer UPDATE")

    with ThreadPoolExecutor() as pool:
        updated = pool.submit(update.execute, "ALTER EXTENSION kproducer UPDATE")
        try:
            wait_until(lambda: db.value("SELECT bool_or(NOT granted) FROM pg_locks"))
            db.sql("SET statement_timeout = '20 s'")
            send(db, topic, 0, 2)
            assert db.value("SELECT count(*) FROM kproducer.settings")
            assert "kproducer.chunks_0_0" in wait_until(lambda: warnings)[0]
        finally:
            db.sql("COMMIT PREPARED 'open'")
        updated.result()
    db.flush()
    assert numbers(kafka, topic) == [1, 2]


def test_update_keeps_what_users_granted(released_db, topic):
    db = released_db
    db.sql("CREATE ROLE app; GRANT EXECUTE ON FUNCTION kafka_send(text, text) TO app")
    db.sql("GRANT USAGE ON SCHEMA kproducer TO app; GRANT SELECT ON kproducer.held TO app")
    restart_on_new_library(db)
    db.sql("ALTER EXTENSION kproducer UPDATE")
    db.sql("SET ROLE app")
    assert db.value("SELECT kafka_send(%s, 'still allowed')", [topic])
    assert db.value("SELECT count(*) FROM kproducer.held") == 0


def test_dump_of_the_last_release_restores(released_db, make_db, kafka, make_topic):
    application = Application(released_db, kafka, make_topic)
    dump = released_db.cluster.run("pg_dump", released_db.name)
    released_db.cluster.stop()

    db = make_db(extension=False)
    db.cluster.run("psql", "-v", "ON_ERROR_STOP=1", db.name, input=dump)
    application.write(db)
    db.sql("SELECT kproducer.resume()")
    application.assert_all_arrives_once(db)
    assert_secret_is_kept(db)
