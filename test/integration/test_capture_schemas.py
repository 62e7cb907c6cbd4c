"""capture_schema, alter_capture and the forms of backfill."""

import time

import psycopg
import pytest

from harness.capture import Captured, notices

SIMPLE = "CREATE TABLE t (id int PRIMARY KEY, v text, secret text)"


def topics(db):
    return dict(db.sql("SELECT tbl::text, coalesce(topic, state) FROM kproducer.captures"))


@pytest.fixture
def paused(db):
    db.sql("SELECT kproducer.pause(); CREATE SCHEMA s")
    return db


def test_a_schema_takes_its_tables_now_and_later(paused):
    db = paused
    db.sql("""CREATE TABLE s.a (id int PRIMARY KEY); CREATE TABLE s.tmp_1 (id int);
              CREATE TABLE s.own (id int PRIMARY KEY); SELECT kproducer.capture('s.own', 'mine');
              CREATE VIEW s.v AS SELECT 1; SELECT kproducer.capture_schema('s', '{tmp_*}')""")
    assert (
        notices(
            db,
            'CREATE TABLE s."b c" (id int); ALTER TABLE s."b c" ADD PRIMARY KEY (id)',
            "CREATE TABLE s.tmp_2 (id int); ALTER TABLE s.tmp_2 RENAME TO still_private",
            "CREATE TABLE moved (id int PRIMARY KEY); ALTER TABLE moved SET SCHEMA s",
            "CREATE TABLE s.p (id int PRIMARY KEY) PARTITION BY LIST (id)",
            "CREATE TABLE s.p1 (LIKE s.p); ALTER TABLE s.p ATTACH PARTITION s.p1 FOR VALUES IN (1)",
            "CREATE TABLE s.p2 PARTITION OF s.p DEFAULT; ALTER TABLE s.p DETACH PARTITION s.p2",
            "CREATE TABLE s.copied AS SELECT 1 AS n; SELECT kproducer.uncapture('s.a')",
        )
        == []
    )
    assert topics(db) == {
        "s.own": "mine",
        's."b c"': "s.b_c",
        "s.moved": "s.moved",
        "s.p": "s.p",
        "s.copied": "s.copied",
    }
    assert db.sql("SELECT tbl::text FROM kproducer.captures WHERE state <> 'active'") == [
        ("s.copied",)
    ]
    db.sql('INSERT INTO s."b c" VALUES (7); INSERT INTO s.p VALUES (1)')
    sent = db.sql("SELECT topic, key FROM kproducer.outbox ORDER BY 1")
    assert sent == [("s.b_c", b"7"), ("s.p", b"1")]
    db.sql("SELECT kproducer.uncapture_schema('s'); CREATE TABLE s.after (id int)")
    assert topics(db) == {"s.own": "mine"}


@pytest.mark.parametrize(
    "swap",
    [
        "CREATE TABLE s.new (LIKE s.t INCLUDING ALL); ALTER TABLE s.t RENAME TO old;"
        " ALTER TABLE s.new RENAME TO t",
        "ALTER TABLE s.t RENAME TO old; CREATE TABLE s.t (LIKE s.old INCLUDING ALL)",
    ],
)
def test_a_table_that_is_swapped_in_keeps_the_topic_and_what_was_hidden(paused, swap):
    db = paused
    db.sql(f"""SELECT kproducer.capture_schema('s'); {SIMPLE.replace(" t ", " s.t ")};
               SELECT kproducer.alter_capture('s.t', exclude_columns => '{{secret}}')""")
    db.sql(f"{swap}; INSERT INTO s.t VALUES (1, 'a', 's'); INSERT INTO s.old VALUES (2)")
    assert topics(db) == {"s.t": "s.t"}
    assert db.sql("SELECT key, value FROM kproducer.outbox") == [(b"1", b'{"id":1,"v":"a"}')]


def test_a_table_that_cannot_be_captured_is_listed_and_its_ddl_succeeds(paused):
    db, admin = paused, f"{paused.name}_admin"
    db.sql(f"""CREATE ROLE {admin} IN ROLE kproducer_admin; ALTER SCHEMA s OWNER TO {admin};
               SET ROLE {admin}; SELECT kproducer.capture_schema('s');
               CREATE UNLOGGED TABLE s.fast (id int PRIMARY KEY); RESET ROLE""")
    try:
        ((severity, message, _),) = notices(db, "CREATE TABLE s.others (id int PRIMARY KEY)")
        assert (severity, "must be owner" in message) == ("WARNING", True)
        assert topics(db) == {"s.fast": "needs attention", "s.others": "needs attention"}
        db.sql("ALTER TABLE s.fast SET LOGGED; SELECT kproducer.uncapture('s.others')")
        assert topics(db) == {"s.fast": "s.fast"}
    finally:
        db.sql(f"DROP OWNED BY {admin} CASCADE; DROP ROLE {admin}")
    assert db.sql("TABLE kproducer.capture_schemas") == []


def test_a_schema_stays_captured_under_a_new_name(paused):
    db = paused
    db.sql("""SELECT kproducer.capture_schema('s'); ALTER SCHEMA s RENAME TO "New S";
              CREATE SCHEMA s;
              CREATE TABLE "New S".a (id int PRIMARY KEY); CREATE TABLE s.b (id int PRIMARY KEY)""")
    assert list(topics(db)) == ['"New S".a']
    db.sql('DROP SCHEMA "New S" CASCADE')
    assert db.sql("TABLE kproducer.capture_schemas") == []


def test_ddl_elsewhere_reads_no_more_for_a_thousand_captures(paused):
    db = paused
    for first in range(0, 1000, 100):
        db.sql("".join(f"CREATE TABLE s.t{first + n} (id int PRIMARY KEY);" for n in range(100)))
    db.sql("SELECT kproducer.capture_schema('s')")
    assert db.value("SELECT count(*) FROM kproducer.captures WHERE state = 'active'") == 1000
    with db.connect(False) as connection:
        connection.execute("""
            CREATE TYPE e AS ENUM ('a'); CREATE TABLE x (id int PRIMARY KEY, e e);
            ALTER TABLE x ADD y int DEFAULT 1; ALTER TABLE x RENAME y TO z; CREATE INDEX ON x (z);
            ALTER TYPE e RENAME VALUE 'a' TO 'b'; ALTER TABLE x RENAME TO w; DROP TABLE w;
            CREATE FUNCTION f() RETURNS int RETURN 1; DROP FUNCTION f; DROP TYPE e""")
        read = """SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_all_tables
                  WHERE relname ^@ 'capture_'"""
        assert connection.execute(read).fetchone()[0] < 100


def test_alter_capture_changes_only_what_it_is_given(db, captured):
    t = captured(SIMPLE, exclude_columns=["secret"], condition="id > 0", operations=["insert"])
    t.alter(options={"include.replicated": True}).alter(options={"ignore.removed.rows": True})
    t.alter(operations=["insert", "update"], options={"include.replicated": None})
    definition = "SELECT topic, exclude_columns, operations, condition, options, state"
    assert db.sql(f"{definition} FROM kproducer.captures") == [
        (
            t.topic,
            ["secret"],
            ["insert", "update"],
            "(id > 0)",
            {"ignore.removed.rows": "true"},
            "active",
        )
    ]
    db.sql("INSERT INTO t VALUES (1, 'a', 's')")
    assert t.alter(exclude_columns=[]).state == "needs backfill"


@pytest.mark.parametrize(
    ("hiding", "explicit"),
    [
        ({"exclude_columns": ["secret"]}, {"exclude_columns": []}),
        ({"columns": ["id"]}, {"columns": []}),
        ({"condition": "id > 0"}, {"condition": ""}),
    ],
)
def test_capturing_again_reveals_nothing_without_an_explicit_argument(
    db, captured, hiding, explicit
):
    t = captured(SIMPLE, **hiding)
    t.capture(**hiding)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="would publish"):
        t.capture(operations=["insert"])
    t.capture(**explicit)
    db.sql("INSERT INTO t VALUES (0, 'a', 's')")
    t.assert_agrees()


def test_backfill_of_a_partition_by_condition_and_of_all(db, kafka, captured, make_topic):
    t = captured(f"{SIMPLE} PARTITION BY RANGE (id)")
    for low in (0, 10, 20):
        db.sql(f"""CREATE TABLE p{low} (LIKE t); INSERT INTO p{low} VALUES ({low}), ({low + 1});
                   ALTER TABLE t ATTACH PARTITION p{low} FOR VALUES FROM ({low}) TO ({low + 10})""")
    assert t.status()[1].endswith("CALL kproducer.backfill('public.p0').")
    db.sql("CALL kproducer.backfill('p0')")
    db.sql("CALL kproducer.backfill('t', chunk_size => 1, condition => 'id % 10 = 1')")
    assert [key for _, key, _ in t.news()] == [0, 1, 1, 11, 21]
    assert t.state == "needs backfill"
    db.sql("CREATE TABLE u AS SELECT 1 AS id; CREATE TABLE idle AS TABLE u")
    u = Captured(db, kafka, make_topic(), "u").capture()
    idle = Captured(db, kafka, u.topic, "idle").capture(options={"snapshot.mode": "no_data"})
    db.sql("CALL kproducer.backfill_all()")
    assert [key for _, key, _ in t.news()] == [10, 11, 20, 21]
    assert (len(u.records()), t.state, u.state, idle.state) == (1, "active", "active", "active")


def test_backfill_at_a_limited_rate(db, captured):
    t = captured(f"{SIMPLE}; INSERT INTO t SELECT generate_series(1, 100)")
    began = time.monotonic()
    db.sql("CALL kproducer.backfill('t', rows_per_second => 200)")
    assert time.monotonic() - began >= 0.5
    db.sql("CALL kproducer.backfill('t', '7')")
    assert len(t.records()) == 200
