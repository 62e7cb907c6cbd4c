"""Migrations, dumps and replication of captured tables."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until
from harness.capture import Captured, notices

SIMPLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
PARTITIONED = f"""{SIMPLE} PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)"""


def test_messages_follow_the_shape_under_a_live_writer(db, captured):
    t = captured("CREATE TABLE t (id serial PRIMARY KEY, a int DEFAULT 1)", condition="id > 0")
    stop = threading.Event()

    def write(connection):
        while not stop.is_set():
            connection.execute("INSERT INTO t DEFAULT VALUES")

    def await_a_write():
        count = db.value("SELECT count(*) FROM t")
        wait_until(lambda: db.value("SELECT count(*) FROM t") > count)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write, db.connect())
        try:
            for change in ("ADD b int DEFAULT 2", "RENAME a TO c", "ALTER b TYPE text", "DROP c"):
                await_a_write()
                db.sql(f"ALTER TABLE t {change}")
            db.sql("ALTER TABLE t ALTER id TYPE bigint")
            await_a_write()
        finally:
            stop.set()
        writer.result()
    rows = [{k: v for k, v in row.items() if k != "id"} for _, _, row in t.news()]
    assert len(rows) == db.value("SELECT count(*) FROM t")
    assert [shape for shape, _ in itertools.groupby(rows)] == [
        {"a": 1},
        {"a": 1, "b": 2},
        {"c": 1, "b": 2},
        {"c": 1, "b": "2"},
        {"b": "2"},
    ]


def test_renames_keep_the_key_the_condition_and_the_exclusions(db, captured):
    t = captured(
        """CREATE TABLE t (id int PRIMARY KEY, active bool, secret text) PARTITION BY RANGE (id);
           CREATE TABLE p PARTITION OF t DEFAULT""",
        exclude_columns=["secret"],
        condition="active AND secret <> 'active'",
    )
    for old, new in (("secret", "swap"), ("active", "secret"), ("swap", "active"), ("id", '"N"')):
        db.sql(f"ALTER TABLE t RENAME {old} TO {new}")
    db.sql("INSERT INTO t VALUES (1, true, 'x'), (2, false, 'x'), (3, true, 'active')")
    assert t.news() == [("insert", 1, {"N": 1, "secret": True})]
    for column in ('"N"', "secret", "active"):
        with pytest.raises((psycopg.errors.DependentObjectsStillExist, psycopg.ProgrammingError)):
            db.sql(f"ALTER TABLE t DROP {column}")


def test_the_remedy_in_a_warning_works(db, captured):
    t = captured(PARTITIONED)
    db.sql("INSERT INTO t VALUES (1, '1'), (11, '2')")
    db.sql("CREATE TABLE more (LIKE t); INSERT INTO more VALUES (21, '3')")
    for change in (
        "ATTACH PARTITION more DEFAULT",
        "ALTER v TYPE int USING v::int * 2",
        "ADD w int DEFAULT 7",
    ):
        ((severity, _, hint),) = notices(db, f"ALTER TABLE t {change}")
        assert severity == "WARNING"
        assert t.last_per_key() != t.rows()
        db.sql(hint.removeprefix("To publish the rows, ").removesuffix("."))
        t.assert_agrees()


@pytest.mark.parametrize("statement", ["t", "low", "parent CASCADE"])
def test_truncate_warns_or_sends_deletes(db, captured, statement):
    t = captured(f"""{PARTITIONED}; CREATE TABLE parent (v text PRIMARY KEY);
                     ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES parent""")
    db.sql("INSERT INTO t VALUES (1), (11)")
    heard = notices(db, "BEGIN", f"TRUNCATE {statement}", "ROLLBACK")
    assert [severity for severity, *_ in heard].count("WARNING") == 1
    t.capture(operations=["insert", "truncate"])
    assert "WARNING" not in [severity for severity, *_ in notices(db, f"TRUNCATE {statement}")]
    assert len(t.records()) == (3 if statement == "low" else 4)
    t.assert_agrees()


def test_debezium_tells_a_whole_truncation_from_that_of_a_partition(db, captured):
    t = captured(PARTITIONED, format="debezium", operations=["truncate"])
    db.sql("INSERT INTO t VALUES (1), (11); TRUNCATE low; TRUNCATE t")
    sent = [(r.key, r.value and json.loads(r.value)["op"]) for r in t.records()]
    assert sent == [(b'{"id":1}', "d"), (b'{"id":1}', None), (None, "t")]


@pytest.mark.parametrize("how", ["", "CONCURRENTLY"])
def test_a_detached_partition_is_no_longer_captured(db, captured, how):
    t = captured(PARTITIONED)
    db.sql("INSERT INTO t VALUES (2)")
    t.news()
    ((severity, *_),) = notices(db, f"ALTER TABLE t DETACH PARTITION low {how}")
    assert (severity, t.state) == ("WARNING", "needs attention")
    assert notices(db, "INSERT INTO low VALUES (1)", "TRUNCATE low", "DROP TABLE low") == []
    assert t.news() == []


def test_a_captured_table_can_become_a_partition_of_another(db, kafka, captured, make_topic):
    t = captured(f"{SIMPLE} PARTITION BY RANGE (id); CREATE TABLE old (LIKE t INCLUDING ALL)")
    old = Captured(db, kafka, make_topic(), "old").capture()
    db.sql("ALTER TABLE t ATTACH PARTITION old DEFAULT; INSERT INTO t VALUES (1, 'a')")
    assert t.news() == old.news() == [("insert", 1, {"id": 1, "v": "a"})]


@pytest.mark.exactly_once
def test_a_restore_sends_nothing_and_keeps_the_capture(db, pg, kafka, make_db, captured):
    parts = "".join(
        f"CREATE TABLE p{n} PARTITION OF t FOR VALUES WITH (MODULUS 12, REMAINDER {n});"
        for n in range(12)
    )
    t = captured(
        f"""CREATE TABLE t (lead int, id int PRIMARY KEY, secret text, active bool, v text)
            PARTITION BY HASH (id); {parts}
            INSERT INTO t SELECT 0, n, 's', true, 'old' FROM generate_series(1, 20000) n""",
        exclude_columns=["secret"],
        condition="active",
    )
    db.sql("ALTER TABLE t DROP lead; ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME secret TO s")
    pg.run("pg_dump", "-Fc", "-f", f"{db.name}.dump", db.name)
    copy = make_db(extension=False)
    pg.run("pg_restore", "-j4", "--exit-on-error", "-d", copy.name, f"{db.name}.dump")
    assert copy.value("SELECT count(*) FROM kproducer.outbox") == 0
    listing = "SELECT to_jsonb(c) FROM kproducer.captures c"
    assert copy.sql(listing) == db.sql(listing)
    db.sql("DROP EXTENSION kproducer CASCADE")
    copy.sql("INSERT INTO u VALUES (0, 's', true, 'new'), (-1, 's', false, 'new')")
    copy.sql("SELECT kproducer.resume(force => true)")
    expected = [("insert", 0, {"id": 0, "active": True, "v": "new"})]
    assert Captured(copy, kafka, t.topic).news() == expected


def test_partitions_restored_after_their_parents_trigger_send_nothing(db, pg, make_db, captured):
    """One of the orders that pg_restore -j may choose."""
    captured(f"{PARTITIONED}; INSERT INTO t VALUES (1, 'a'), (11, 'b')")
    dump, listing = f"{db.name}.dump", pg.folder / f"{db.name}.list"
    pg.run("pg_dump", "-Fc", "-f", dump, db.name)
    items = pg.run("pg_restore", "-l", dump).splitlines()
    last = [i for i in items if "TABLE DATA public low" in i or "TRIGGER public low" in i]
    listing.write_text("\n".join([item for item in items if item not in last] + last))
    copy = make_db(extension=False)
    pg.run("pg_restore", "--exit-on-error", "-L", listing, "-d", copy.name, dump)
    assert copy.value("SELECT count(*) FROM t") == 2
    assert copy.value("SELECT count(*) FROM kproducer.outbox") == 0


def test_replicated_rows_are_sent_only_by_option(db, make_pg, captured):
    source = make_pg({"wal_level": "logical"}).admin
    source.sql(f"{SIMPLE}; INSERT INTO t VALUES (1, 'a'); CREATE PUBLICATION p FOR TABLE t")
    t = captured(SIMPLE)
    db.sql(f"CREATE SUBSCRIPTION s CONNECTION '{source.dsn}' PUBLICATION p")
    try:
        source.sql("INSERT INTO t VALUES (2, 'b')")
        wait_until(lambda: db.value("SELECT count(*) FROM t") == 2)
        assert t.news() == []
        t.capture(options={"include.replicated": True})
        source.sql("""UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t WHERE id = 2;
                      INSERT INTO t VALUES (3, 'd')""")
        wait_until(lambda: db.value("SELECT max(id) FROM t") == 3)
        assert [sent[:2] for sent in t.news()] == [("update", 1), ("delete", 2), ("insert", 3)]
    finally:
        db.sql("DROP SUBSCRIPTION s")


def test_capture_takes_over_the_triggers_of_a_restored_schema(db, pg, kafka, make_db, captured):
    topic = captured(PARTITIONED).topic
    copy = make_db(extension=False)
    pg.run("psql", "-vON_ERROR_STOP=1", copy.name, input=pg.run("pg_dump", "-s", db.name))
    assert [severity for severity, *_ in notices(copy, "INSERT INTO t VALUES (1)")] == ["WARNING"]
    copy.configure({"bootstrap.servers": kafka.bootstrap})
    t = Captured(copy, kafka, topic).capture()
    assert notices(copy, "INSERT INTO t VALUES (2)") == []
    assert t.news() == [("insert", 2, {"id": 2, "v": None})]
