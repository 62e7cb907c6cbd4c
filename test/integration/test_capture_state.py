"""A capture's topic agrees with its table, or its state says that it does not."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until
from harness.capture import Captured, notices

TYPES = """CREATE TYPE mood AS ENUM ('sad', 'happy'); CREATE DOMAIN feeling AS mood;
           CREATE TYPE pair AS (n int, moods feeling[]); CREATE DOMAIN five AS int DEFAULT 5"""
TABLE = f"""{TYPES}; CREATE TABLE t (id int PRIMARY KEY, tenant int NOT NULL, v varchar(9),
                                     n numeric(5, 2), p pair, secret text)"""
ROWS = "INSERT INTO t VALUES (1, 10, 'a', 1.25, (1, '{sad}'), 's'), (2, 10, 'b', 2, NULL, 's')"
PARTITIONED = """CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)"""
DISABLED = "ALTER TABLE t DISABLE TRIGGER ALL; {}; ALTER TABLE t ENABLE TRIGGER ALL"


@pytest.fixture
def t(db, captured):
    table = captured(TABLE, exclude_columns=["secret"])
    db.sql(ROWS)
    return table


def test_everyday_ddl_is_quiet(db, t):
    assert (
        notices(
            db,
            "ALTER TABLE t ADD note text, ADD m mood",
            "CREATE INDEX CONCURRENTLY ON t (v)",
            "CREATE UNIQUE INDEX spare ON t (v)",
            "DROP INDEX CONCURRENTLY spare",
            "REINDEX TABLE CONCURRENTLY t",
            "ALTER TABLE t ALTER v TYPE text, ALTER n TYPE numeric(9, 2)",
            "ALTER TABLE t ALTER id TYPE bigint, ALTER tenant TYPE bigint USING tenant::bigint",
            "ALTER TABLE t ALTER v SET DEFAULT 'x', ALTER v SET NOT NULL, ADD CHECK (n > 0)",
            "ALTER TABLE t ALTER secret TYPE int USING 0",
            "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)",
            "ALTER TYPE mood ADD VALUE 'calm' BEFORE 'happy'",
            "ALTER TYPE mood RENAME TO humour",
            "ALTER DOMAIN five SET DEFAULT 6",
            "VACUUM FULL t",
            "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t",
            "CREATE TRIGGER other BEFORE UPDATE ON t FOR EACH ROW"
            " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "ALTER TABLE t DISABLE TRIGGER other; DELETE FROM t WHERE id = 2",
            "DROP TRIGGER other ON t",
        )
        == []
    )
    assert t.status() == ("active", None)


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ("ALTER TABLE t ADD hidden boolean NOT NULL DEFAULT false", "needs backfill"),
        ("ALTER TABLE t ADD f five", "needs backfill"),
        ("ALTER TABLE t ALTER n TYPE numeric(5, 1)", "needs backfill"),
        ("ALTER TABLE t ALTER tenant TYPE int USING tenant + 1", "needs backfill"),
        ("ALTER TABLE t DROP v, ADD v text", "needs backfill"),
        ("ALTER TABLE t RENAME v TO w", "needs backfill"),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "needs backfill"),
        ("ALTER TYPE pair RENAME ATTRIBUTE n TO m", "needs backfill"),
        ("DROP DOMAIN feeling CASCADE", "needs backfill"),
        (DISABLED.format("INSERT INTO t VALUES (3, 1); UPDATE t SET v = 'c'"), "needs backfill"),
        (DISABLED.format("DELETE FROM t WHERE id = 1"), "needs attention"),
        (DISABLED.format("UPDATE t SET id = id + 5"), "needs attention"),
        (DISABLED.format("TRUNCATE t"), "needs attention"),
        ("ALTER TABLE t ALTER id TYPE int USING id + 5", "needs attention"),
        ("TRUNCATE t", "needs attention"),
    ],
)
def test_a_change_shows_until_its_remedy_is_applied(db, t, make_topic, change, state):
    assert "WARNING" in [severity for severity, *_ in notices(db, change)]
    assert t.state == state
    assert t.last_per_key() != t.rows(without=("secret",))
    t.mend(make_topic)
    t.assert_agrees(without=("secret",))


def test_a_table_with_rows_needs_a_backfill_unless_told_otherwise(db, captured):
    t = captured(f"{TABLE}; {ROWS}")
    assert t.state == "needs backfill"
    assert t.alter(options={"snapshot.mode": "no_data"}).state == "active"
    db.sql("SELECT kproducer.uncapture('t')")
    assert t.capture(options={"snapshot.mode": "no_data"}).state == "active"


def test_a_wider_primary_key_is_followed(db, t):
    t.news()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (tenant, id)")
    db.sql("INSERT INTO t VALUES (1, 20); DELETE FROM t WHERE tenant = 20")
    assert [key for _, key, _ in t.news()] == [{"tenant": 20, "id": 1}] * 2
    assert t.state == "needs attention"
    assert t.alter(accept_stale_keys=True).state == "needs backfill"


def test_no_delete_is_sent_while_nothing_enforces_the_key(db, t, make_topic):
    t.news()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert t.state == "needs attention"
    db.sql("ALTER TABLE t ALTER id DROP NOT NULL; INSERT INTO t VALUES (1, 20), (NULL, 20)")
    db.sql("DELETE FROM t WHERE tenant = 20")
    assert [sent[:2] for sent in t.news()] == [("insert", 1)]
    db.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    t.mend(make_topic)
    t.assert_agrees(without=("secret",))


def test_the_usual_swap_from_int_to_bigint(db, t):
    db.sql("ALTER TABLE t ADD big bigint; UPDATE t SET big = id; CREATE UNIQUE INDEX k ON t (big)")
    db.sql("""ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t ALTER id DROP NOT NULL;
              ALTER TABLE t RENAME id TO small; ALTER TABLE t RENAME big TO id;
              ALTER TABLE t ADD PRIMARY KEY USING INDEX k""")
    db.sql("INSERT INTO t (id, tenant) VALUES (5000000000, 1); ALTER TABLE t DROP small")
    assert t.news()[-1][:2] == ("insert", 5000000000)
    t.alter(accept_stale_keys=True).mend(None)
    t.assert_agrees(without=("secret",))


def test_a_table_that_gains_a_key_gets_it(db, captured):
    t = captured("CREATE TABLE t (id int, v text)")
    db.sql("ALTER TABLE t ADD PRIMARY KEY (id); INSERT INTO t VALUES (1)")
    assert (t.state, t.news()[0][1]) == ("active", 1)


@pytest.mark.parametrize(
    ("column", "retyped", "options"),
    [
        ("timestamp DEFAULT '2024-01-01'", "timestamptz", {}),
        ("int DEFAULT 1", "bigint", {"schemas.enable": True}),
    ],
)
def test_a_retype_that_changes_the_bytes_of_keys(db, captured, column, retyped, options):
    format = "debezium" if options else "row"
    t = captured(f"CREATE TABLE t (id {column} PRIMARY KEY)", format=format, options=options)
    db.sql("SET TimeZone = UTC; INSERT INTO t DEFAULT VALUES")
    db.sql(f"ALTER TABLE t ALTER id TYPE {retyped}; DELETE FROM t")
    assert len({record.key for record in t.records()}) == 2
    assert t.state == "needs attention"


def test_enabling_triggers_keeps_replicated_rows_included(db, captured):
    t = captured(PARTITIONED, options={"include.replicated": True})
    db.sql(DISABLED.format("INSERT INTO t VALUES (1)"))
    db.sql("SET session_replication_role = replica; INSERT INTO t VALUES (2)")
    assert [key for _, key, _ in t.news()] == [2]
    assert t.state != "active"


@pytest.mark.parametrize("order", ["{rename}; {swap}; DROP TABLE old", "DROP TABLE t; {swap}"])
def test_a_table_that_is_swapped_in_takes_the_capture(db, t, make_topic, order):
    db.sql("CREATE TABLE new (LIKE t INCLUDING ALL); INSERT INTO new VALUES (2, 1), (3, 1)")
    db.sql(order.format(rename="ALTER TABLE t RENAME TO old", swap="ALTER TABLE new RENAME TO t"))
    db.sql("INSERT INTO t (id, tenant, secret) VALUES (4, 1, 's')")
    assert t.last_per_key()[4].keys() == {"id", "tenant", "v", "n", "p"}
    assert t.state == "needs attention"
    t.mend(make_topic)
    t.assert_agrees(without=("secret",))


@pytest.mark.parametrize(
    "newcomer",
    [
        "CREATE TABLE t (LIKE old)",
        "CREATE TABLE new (id int PRIMARY KEY, renamed_secret text); ALTER TABLE new RENAME TO t",
    ],
)
def test_a_namesake_that_may_be_unrelated_is_not_published(db, t, newcomer):
    db.sql(f"ALTER TABLE t RENAME TO old; {newcomer}")
    t.table = "old"
    assert t.state == "needs attention"
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        db.sql("DROP TABLE old")
    assert t.alter().state == "active"


def test_unlogged_tables_are_refused(db, captured):
    captured(f"{PARTITIONED}; CREATE UNLOGGED TABLE u (LIKE t)")
    for statement in (
        "SELECT kproducer.capture('u')",
        "ALTER TABLE low SET UNLOGGED",
        "ALTER TABLE t ATTACH PARTITION u DEFAULT",
        "CREATE UNLOGGED TABLE rest PARTITION OF t DEFAULT",
    ):
        with pytest.raises(psycopg.errors.WrongObjectType, match="unlogged"):
            db.sql(statement)


def test_a_foreign_partition_needs_attention(db, captured):
    t = captured(PARTITIONED.replace("PRIMARY KEY", ""), key_columns=["id"])
    db.sql("""CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER far FOREIGN DATA WRAPPER nothing;
              CREATE FOREIGN TABLE rest PARTITION OF t DEFAULT SERVER far""")
    assert "foreign table public.rest" in t.status()[1]
    db.sql("DROP FOREIGN TABLE rest")
    assert t.state == "needs attention"


def test_empty_partitions_come_and_go_quietly_and_keep_a_backfill_going(db, captured):
    t = captured(f"{PARTITIONED}; INSERT INTO t SELECT generate_series(1, 19)")
    holder, filler = db.connect(False), db.connect()
    holder.execute("SELECT FROM t WHERE id = 15 FOR UPDATE")
    filler.execute("SET lock_timeout = 50")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        filler.execute("CALL kproducer.backfill('t', 2)")
    holder.commit()
    attach = "ALTER TABLE t ATTACH PARTITION next FOR VALUES FROM (20) TO (30)"
    steps = ("CREATE TABLE next (LIKE t)", attach, "ALTER TABLE t DETACH PARTITION next", attach)
    assert notices(db, *steps, "TRUNCATE next", "DROP TABLE next") == []
    db.sql("CALL kproducer.backfill('t')")
    assert (len(t.records()), t.state) == (19, "active")


@pytest.mark.parametrize("ignored", [False, True])
def test_dropping_a_partition_with_rows(db, captured, ignored):
    t = captured(PARTITIONED, options={"ignore.removed.rows": ignored})
    db.sql("INSERT INTO t VALUES (1); DROP TABLE low")
    assert t.state == ("active" if ignored else "needs attention")


def test_partitions_are_truncated_without_waiting_for_each_other(db, captured):
    t = captured(PARTITIONED)
    db.sql("INSERT INTO t VALUES (1), (11)")
    first = db.connect(False)
    first.execute("TRUNCATE low")
    db.sql("SET lock_timeout = 1000; TRUNCATE high")
    first.rollback()
    assert t.state == "needs attention"


def test_a_change_during_a_backfill_makes_it_start_again(db, captured):
    t = captured(f"""{TYPES}; CREATE TABLE t (id int PRIMARY KEY, m mood);
                     INSERT INTO t SELECT generate_series(1, 20), 'sad'""")
    holder = db.connect(False)
    holder.execute("SELECT FROM t WHERE id = 15 FOR UPDATE")
    with ThreadPoolExecutor() as pool:
        backfill = pool.submit(db.connect().execute, "CALL kproducer.backfill('t', 2)")
        wait_until(lambda: db.value("SELECT backfill_rows FROM kproducer.captures") == 14)
        db.sql("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
        holder.commit()
        backfill.result()
    assert t.state == "active"
    t.assert_agrees()


def test_a_replaced_or_dropped_function_of_the_condition(db, captured):
    define = "CREATE OR REPLACE FUNCTION wanted(int) RETURNS bool IMMUTABLE RETURN $1 > {}"
    t = captured(f"{TABLE}; {define.format(0)}", condition="wanted(id)")
    db.sql(f"{ROWS}; {define.format(1)}")
    assert t.state == "needs attention"
    t.alter(accept_stale_keys=True).mend(None)
    db.sql("DROP FUNCTION wanted")
    assert "condition" in t.status()[1]
    assert t.alter(condition="").state == "needs backfill"


def test_ddl_shows_even_if_event_triggers_are_off(db, t):
    db.sql("""ALTER EVENT TRIGGER kproducer_capture_alter DISABLE;
              ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'""")
    assert t.state == "needs backfill"
    t.mend(None)
    t.assert_agrees(without=("secret",))


def test_held_and_discarded_messages_show_in_the_state_and_in_diagnose(db, captured, make_topic):
    t = captured("CREATE TABLE t (id int PRIMARY KEY)", condition="1 / id >= 0")
    db.sql("INSERT INTO t VALUES (0)")
    wait_until(lambda: t.state == "needs attention")
    steps = db.sql("SELECT ok, detail, hint FROM kproducer.diagnose() WHERE step = 'capture'")
    assert steps == [(False, "table public.t: needs attention", t.status()[1])]
    db.sql("SELECT kproducer.discard_topic(%s)", [t.topic])
    assert "discarded" in t.status()[1]


def test_the_view_waits_for_no_lock(db, t):
    migration = db.connect(False)
    migration.execute("ALTER TABLE t ADD w int DEFAULT 1")
    db.sql("SET lock_timeout = 1000")
    assert t.state == "active"
    migration.commit()
    assert t.state == "needs backfill"


@pytest.mark.parametrize("jobs", ["-j1", "-j4"])
def test_states_and_checks_survive_a_dump(db, pg, make_db, kafka, t, jobs):
    db.sql("""CREATE SCHEMA s; SELECT kproducer.capture_schema('s'), kproducer.pause();
              CREATE TABLE s.whole (id int PRIMARY KEY, a int NOT NULL UNIQUE);
              CREATE TABLE s.keyless (LIKE s.whole INCLUDING ALL);
              CREATE TABLE s.off (LIKE s.whole INCLUDING ALL); INSERT INTO s.whole VALUES (1, 1);
              ALTER TABLE s.keyless DROP CONSTRAINT keyless_a_key, DROP CONSTRAINT keyless_pkey;
              ALTER TABLE s.off DISABLE TRIGGER ALL; ALTER TABLE t ADD w int DEFAULT 1""")
    pg.run("pg_dump", "-Fc", "-f", f"{db.name}.dump", db.name)
    copy = make_db(extension=False)
    pg.run("pg_restore", jobs, "--exit-on-error", "-d", copy.name, f"{db.name}.dump")
    listing = "SELECT tbl::text, key_columns, state, detail FROM kproducer.captures ORDER BY 1"
    assert copy.sql(listing) == db.sql(listing)
    assert len({state for _, _, state, _ in copy.sql(listing)}) == 4
    copy.sql("ALTER TABLE s.whole ADD b int DEFAULT 1; CREATE TABLE s.later (id int PRIMARY KEY)")
    assert Captured(copy, kafka, None, "s.whole").state == "needs backfill"
    assert Captured(copy, kafka, None, "s.later").state == "active"


def test_an_event_that_moves_to_another_partition_is_not_sent_again(db, captured):
    t = captured(
        """CREATE TABLE t (id int, aggregateid text, payload json, published_at timestamptz)
               PARTITION BY LIST (published_at);
           CREATE TABLE fresh PARTITION OF t FOR VALUES IN (NULL);
           CREATE TABLE done PARTITION OF t DEFAULT""",
        format="outbox",
    )
    db.sql("INSERT INTO t (id, payload) SELECT n, to_json(n) FROM generate_series(1, 3) n")
    db.sql("UPDATE t SET published_at = now() WHERE id = 1")
    db.sql("""WITH moved AS (UPDATE t SET published_at = now() WHERE id = 2 RETURNING 4 AS n)
              INSERT INTO t SELECT n, '', to_json(n), now() FROM moved""")
    db.sql("""MERGE INTO t USING (VALUES (3), (5)) s (n) ON id = n
              WHEN MATCHED THEN UPDATE SET published_at = now()
              WHEN NOT MATCHED THEN INSERT VALUES (n, '', to_json(n), now())""")
    assert [json.loads(record.value) for record in t.records()] == [1, 2, 3, 4, 5]
