"""The SQL edition by itself, installed by a plain role on a server with no library."""

import psycopg
import pytest

from harness import Database, wait_until
from harness.outbox import pause, send
from harness.sample_values import SAMPLES, USER_TYPES
from harness.source import SQL_EDITION, create_source, stock_server

pytestmark = pytest.mark.exactly_once

SHOWN = "SELECT topic, key, value, headers FROM kproducer.outbox WHERE id = %s"
ODD_SESSION = """SET DateStyle = 'German'; SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -3;
    SET IntervalStyle = iso_8601; SET bytea_output = escape"""
CATALOG = """SELECT oid, xmin::text FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT oid, xmin::text FROM pg_class WHERE oid >= 16384 ORDER BY 1"""


@pytest.fixture(
    scope="module", params=[None, pytest.param(14, marks=pytest.mark.soak)], ids=["same", "14"]
)
def stock(request):
    with stock_server(request.param) as cluster:
        yield cluster


def as_role(db, role):
    return Database(db.cluster, db.name, role)


def commit_order(source):
    query = """SELECT convert_from(value, 'UTF8') FROM kproducer.transactions t
               JOIN kproducer.messages ON transaction = t.id ORDER BY position, place"""
    return [value for (value,) in source.sql(query)]


def outcome(db, call, parameters=None):
    try:
        return db.sql(SHOWN, [db.value(f"SELECT {call}", parameters)])
    except psycopg.Error as error:
        return error.sqlstate, error.diag.message_primary, error.diag.message_hint


def test_same_bytes_as_the_extension(source, db):
    pause(db)
    as_role(source, "postgres").sql(USER_TYPES)
    db.sql(USER_TYPES)
    for edition in (source, db):
        edition.sql(f"CREATE TYPE priced AS (price money, unit text); {ODD_SESSION}")
    for sql_type, texts in SAMPLES.items():
        for text in [*texts, None]:
            value = f"%(text)s::text::{sql_type}"
            calls = [f"ROW({value}, '$1', 1.5::money), ARRAY[ARRAY[{value}, NULL]]"]
            if sql_type.endswith("[]"):
                calls = [f"ROW(ROW({value})), ARRAY[ROW(2, '$')::priced]"]
            if sql_type != '"char"':
                calls.append(f"{value}, {value}")
            for arguments in calls:
                call = f"kafka_send('t', {arguments})"
                expected = outcome(db, call, {"text": text})
                assert isinstance(expected, list), (sql_type, expected)
                assert outcome(source, call, {"text": text}) == expected, (call, text)


@pytest.mark.parametrize(
    "calls",
    [
        ["'t', 'v'", "'t', 5", "'t', NULL", "'t', NULL, NULL", "'t', 'k', ROW(NULL, NULL)"],
        ["'t', 'pg_class'::regclass", "value => 1, topic => 't', key => 'k'", "'t', ''::bytea"],
        ["NULL, 'v'", "'', 'v'", "'..', 'v'", "'a b', 'v'", "'é', 'v'", "E't\\n', 'v'"],
        ["repeat('t', 249), 'v'", "repeat('t', 250), 'v'"],
        ["'t', 1, 2, partition => -1", "'t', 1, 2, event_time => 'infinity'"],
        ["""'t', 1, 2, '{"b": 1, "aa": null, "c": {"d": [1]}, "e": "f"}'""", "'t', 1, 2, '{}'"],
        [
            """'t', 1, 2, '[{"b": 1}, {"a": 2}, {"b": 3}]'""",
            """'t', 1, 2, '[{"a": 1}, {"b": 2}]'""",
        ],
        [
            f"'t', 1, 2, jsonb_build_array(jsonb_build_object({fields}))"
            for fields in (
                "'name', 'n', 'bytes', int4send(2)",
                "'name', 'n', 'bytes', 'text'",
                "'name', 'n', 'bytes', NULL",
                "'name', 'n', 'bytes', '\\xz'",
                "'name', 1, 'bytes', ''",
                "'name', 'n', 'bytes', '', 'more', 1",
            )
        ],
        ["'t', 1, 2, 'null'", "'t', 1, 2, '[]'", "'t', 1, 2, '5'", "'t', 1, 2, '[null]'"],
        ["""'t', 1, 2, '[{"a": 1, "b": 2}]'""", "'t', 1, 2, '[{}]'", "'t', 1, 2, '[[1]]'"],
    ],
)
def test_same_calls_and_checks_as_the_extension(source, db, calls):
    pause(db)
    for arguments in calls:
        call = f"kafka_send({arguments})"
        assert outcome(source, call) == outcome(db, call), call


def test_is_a_test_double(source):
    source.sql("""CREATE TABLE t (id int, note text);
        CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM kafka_send(''t'', NEW.id, NEW); RETURN NULL; END';
        CREATE TRIGGER announce AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION announce()""")
    seen = "SELECT state, kproducer.readable(value) FROM kproducer.outbox ORDER BY 1"
    send(source, "t", 0, b"\xff")
    with source.connect() as test, test.transaction(force_rollback=True):
        test.execute("INSERT INTO t VALUES (1, 'a')")
        assert test.execute(seen).fetchall() == [
            ("pending", "\\xff"),
            ("staged", '{"id":1,"note":"a"}'),
        ]
    assert source.sql("SELECT pending, held, gateway_seen_at FROM kproducer.status") == [
        (1, 0, None)
    ]
    assert not source.value("SELECT kproducer.flush('50 ms')")
    assert not source.value("SELECT kproducer.flush('0', topic => 't')")
    assert source.value("SELECT kproducer.flush('0', topic => 'other')")
    assert source.value("SELECT kproducer.flush('0', 'other_producer')")
    assert source.value("SELECT kproducer.purge()") == 0
    assert source.value("SELECT kproducer.purge(undelivered => true)") == 1
    assert source.sql(seen) == []
    assert source.value("SELECT kproducer.flush('0')")


@pytest.mark.parametrize(
    "meddling",
    [
        "",
        "SET CONSTRAINTS ALL IMMEDIATE",
        "SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; " * 3,
        "SAVEPOINT s; SET CONSTRAINTS ALL IMMEDIATE; SELECT kafka_send('t', 'x'); ROLLBACK TO s",
        "SET LOCAL session_replication_role = replica",
        "RESET ALL",
    ],
)
@pytest.mark.parametrize("before", [False, True])
def test_position_is_taken_at_commit(source, meddling, before):
    slow = as_role(source, "postgres").connect(autocommit=False)
    steps = ["SELECT kafka_send('t', 'slow 1')", meddling, "SELECT kafka_send('t', 'slow 2')"]
    for step in [meddling, *steps] if before else [*steps, meddling]:
        slow.execute(step)
    send(source, "t", None, "quick")
    slow.commit()
    assert commit_order(source) == ["quick", "slow 1", "slow 2"]


def test_position_follows_a_lock_that_a_deferred_trigger_waits_for(source):
    source.sql("""CREATE TABLE t (id int);
        CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.id = 1 THEN PERFORM pg_advisory_xact_lock(1); INSERT INTO t VALUES (2);
            ELSE PERFORM kafka_send('t', 'waiter, late'); END IF;
            RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION late()""")
    holder, waiter = source.connect(autocommit=False), source.connect()
    holder.execute("SELECT pg_advisory_xact_lock(1), kafka_send('t', 'holder')")
    waiter.pgconn.send_query(b"SELECT kafka_send('t', 'waiter'); INSERT INTO t VALUES (1)")
    wait_until(lambda: source.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    holder.commit()
    while result := waiter.pgconn.get_result():
        assert not result.error_message
    assert commit_order(source) == ["holder", "waiter", "waiter, late"]
    assert source.value("SELECT count(*) FROM kproducer.transactions") == 2


def test_serializable_senders_do_not_conflict(source):
    source.sql("ANALYZE kproducer.transactions")
    senders = [source.connect() for _ in range(3)]
    for step in ["BEGIN ISOLATION LEVEL SERIALIZABLE", "SELECT kafka_send('t', 'v')"]:
        for sender in senders:
            sender.execute(step)
    for step in ["SET CONSTRAINTS ALL IMMEDIATE", "COMMIT"]:
        for sender in senders:
            sender.execute(step)
    assert commit_order(source) == ["v"] * 3


def test_only_those_with_a_duty_may_do_anything(stock, cleanup):
    stock.admin.sql("CREATE ROLE owner LOGIN; CREATE ROLE anon LOGIN")
    owned = stock.create_database(options="OWNER owner", extension=False)
    cleanup.callback(stock.drop_database, owned)
    owner, anon = as_role(owned, "owner"), as_role(owned, "anon")
    for kind in ("TABLES", "FUNCTIONS", "SEQUENCES", "SCHEMAS"):
        owner.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO anon")
    owner.sql(SQL_EDITION)
    assert not anon.value(
        """SELECT bool_or(has_function_privilege(oid, 'EXECUTE')) OR
               has_schema_privilege('kproducer', 'USAGE') FROM pg_proc WHERE oid >= 16384"""
    )

    owner.sql("SELECT kproducer.grant_duty('sender', 'anon')")
    anon.sql("SELECT kafka_send('t', ROW(1::money), now(), '[]'), kproducer.flush('0')")
    anon.sql("SELECT kafka_send_at(now(), 't', 1, 2)")
    for refused in ("outbox", "messages", "gateway_messages", "status", "purge(true)"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            anon.sql(f"SELECT * FROM kproducer.{refused}")
    owner.sql("SELECT kproducer.grant_duty('admin', 'anon')")
    assert anon.value("SELECT count(*) FROM kproducer.outbox WHERE state = 'pending'") == 1
    assert anon.value("SELECT kproducer.purge(true)") == 2


def test_running_it_again_changes_nothing_and_a_newer_one_upgrades(source):
    assert "%" not in SQL_EDITION
    send(source, "t", None, "kept")
    before = source.sql(CATALOG)
    source.sql(f"SET search_path = pg_catalog; {SQL_EDITION}")
    assert source.sql(CATALOG) == before

    newer = SQL_EDITION.replace("this_version CONSTANT integer := ", "this_version integer := 1 + ")
    source.sql(newer)
    source.sql(SQL_EDITION)
    source.sql("RESET search_path")
    send(source, "t", None, "new")
    assert commit_order(source) == ["kept", "new"]
    assert as_role(source, "gateway").value("SELECT kproducer.sql_edition_version()") == 2


@pytest.mark.parametrize("options", [[], ["--data-only"]])
def test_dump_restores(source, stock, cleanup, options):
    for value in ("one", "two"):
        send(source, "t", None, value)
    copy = create_source(stock) if options else stock.create_database(extension=False)
    cleanup.callback(stock.drop_database, copy)
    dump = stock.run("pg_dump", *options, source.name)
    stock.run("psql", "-v", "ON_ERROR_STOP=1", copy.name, input=dump)
    send(copy, "t", None, "three")
    assert commit_order(copy) == ["one", "two", "three"]


def test_one_edition_refuses_to_go_over_the_other(bare_db, make_db):
    with pytest.raises(psycopg.errors.DuplicateObject, match="SQL edition .* over the extension"):
        bare_db.sql(SQL_EDITION)
    plain = make_db(extension=False)
    plain.sql(SQL_EDITION)
    with pytest.raises(psycopg.errors.DuplicateObject, match="extension over the SQL edition"):
        plain.sql("CREATE EXTENSION kproducer")
