"""Every session sees settings as they are committed, and nobody waits for a change."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until

CONFIGURE = "SELECT kproducer.configure(%s)"
STRICT = "value.serializer=integer"


def is_strict(connection, topic="t") -> bool:
    """Whether the serializer refuses text.  Nothing is sent."""
    try:
        with connection.transaction(force_rollback=True):
            connection.execute("SELECT kafka_send(%s, 'text'::text)", [topic])
    except (psycopg.DataError, psycopg.errors.DatatypeMismatch):
        return True
    return False


def test_a_change_is_seen_at_commit_and_blocks_nobody(db, kafka, topic):
    sender, admin = db.connect(), db.connect(autocommit=False)
    sender.execute("SET lock_timeout = '1s'")
    assert not is_strict(sender)
    admin.execute(CONFIGURE, [STRICT])
    assert is_strict(admin)
    sender.execute("SELECT kafka_send(%s, 'meanwhile')", [topic])
    db.flush()
    assert [record.value for record in kafka.read(topic, 1)] == [b"meanwhile"]
    admin.commit()
    assert is_strict(sender)


def test_a_change_that_is_rolled_back_is_forgotten(db):
    session = db.connect()
    with session.transaction(force_rollback=True):
        with session.transaction(force_rollback=True):
            session.execute(CONFIGURE, [STRICT])
            assert is_strict(session)
        assert not is_strict(session)
        session.execute(CONFIGURE, [STRICT])
        assert is_strict(session)
    assert not is_strict(session)


def test_an_old_snapshot_does_not_fill_the_cache(db):
    session = db.connect()
    session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.configure(STRICT)
    is_strict(session)
    session.execute("COMMIT")
    assert is_strict(session)


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_concurrent_changes_are_checked_against_each_other(db, level):
    first, second = db.connect(autocommit=False), db.connect()
    second.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT 1")
    first.execute(CONFIGURE, ["request.timeout.ms=20000"])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(second.execute, CONFIGURE, ["delivery.timeout.ms=10000"])
        blockers = "SELECT cardinality(pg_blocking_pids(%s))"
        wait_until(lambda: db.value(blockers, [second.info.backend_pid]), what="the second to wait")
        first.commit()
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="conflicts with"):
            waiting.result()


def test_a_new_installation_starts_afresh(db, kafka):
    session = db.connect()
    db.configure(STRICT)
    assert is_strict(session)
    db.sql("DROP EXTENSION kproducer; CREATE EXTENSION kproducer")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not configured"):
        is_strict(session)
    db.configure({"bootstrap.servers": kafka.bootstrap})
    assert not is_strict(session)


@pytest.mark.parametrize("role", ["origin", "replica"])
def test_rows_that_are_loaded_directly_are_noticed(db, role):
    session = db.connect()
    assert not is_strict(session)
    db.sql(f"""SET LOCAL session_replication_role = {role};
        INSERT INTO kproducer.stored_settings VALUES (0, 't', 'value.serializer', 'integer')""")
    assert is_strict(session)


def test_a_dump_keeps_settings_functions_and_limits(pg, db, make_db):
    db.sql("""CREATE FUNCTION shout(text) RETURNS bytea RETURN convert_to(upper($1), 'UTF8');
              SELECT kproducer.limit_topics('kproducer_sender', '{a*}')""")
    db.configure("value.serializer=shout", topic="t")
    db.configure("sasl.password=${env:PASSWORD}")
    copy = make_db(extension=False)
    pg.run("psql", "-v", "ON_ERROR_STOP=1", copy.name, input=pg.run("pg_dump", db.name))
    for table in ("settings", "stored_settings ORDER BY 1, 2, 3", "topic_limits"):
        assert copy.sql(f"TABLE kproducer.{table}") == db.sql(f"TABLE kproducer.{table}")
    copy.sql("SELECT kafka_send('t', 'quiet')")
    assert copy.value("SELECT value FROM kproducer.outbox") == b"QUIET"


def test_many_topics(db):
    """Overrides are found among thousands, and topics without any cost no memory."""
    db.sql(f"""SELECT kproducer.configure('{STRICT}', topic => 't' || n)
               FROM generate_series(0, 9999, 2) n""")
    session = db.connect()
    assert [is_strict(session, f"t{n}") for n in (0, 1, 10, 99, 9998, 9999)] == [True, False] * 3
    session.execute("BEGIN")
    used = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"
    before = session.execute(used).fetchone()[0]
    session.execute("SELECT count(kafka_send('u' || n, '')) FROM generate_series(1, 1e6) n")
    assert session.execute(used).fetchone()[0] - before < 32 << 20
    session.execute("ROLLBACK")
