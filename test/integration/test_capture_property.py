"""Under random DDL and writes, an active capture's compacted topic equals its table."""

import json
import random

import psycopg
import pytest

from harness.capture import Captured

SETUP = """
    CREATE TYPE mood AS ENUM ('m0', 'm1'); CREATE DOMAIN feeling AS mood DEFAULT 'm0';
    CREATE TYPE pair AS (n int, moods feeling[]); CREATE DOMAIN price AS numeric(6, 2);
    CREATE TABLE t (id int PRIMARY KEY, tenant int NOT NULL, c0 text, c1 pair, c2 price)"""
PARTITIONS = """ PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF t DEFAULT;
    CREATE TABLE part PARTITION OF t FOR VALUES IN (1, 2, 3)"""
# For each type, a value made from the number {n}.
VALUES = {
    "integer": "{n}",
    "bigint": "{n}",
    "text": "'{n}'",
    "character varying": "'{n}'",
    "numeric(6,1)": "{n}.5",
    "price": "{n}.25",
    "timestamp without time zone": "'2024-01-01'",
    "timestamp with time zone": "'2024-01-01'",
    "mood": "enum_first(NULL::mood)",
    "feeling": "enum_last(NULL::mood)",
    "pair": "json_populate_record(NULL::pair, json_build_object("
    "'n', {n}, 'moods', enum_range(NULL::mood)))",
}
COLUMNS = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
             WHERE attrelid = 't'::regclass AND attnum > 2 AND NOT attisdropped ORDER BY attnum"""


def random_write(db, rng):
    columns, n = db.sql(COLUMNS), rng.randrange(100)
    names = "".join(f", {name}" for name, _ in columns)
    values = "".join(f", {VALUES[kind].format(n=n)}" for _, kind in columns)
    id, tenant = rng.randrange(8), rng.randrange(2)
    insert = f"INSERT INTO t (id, tenant{names}) VALUES ({id}, {tenant}{values})"
    return rng.choice(
        [
            *[insert] * 4,
            f"UPDATE t SET (tenant{names}) = ROW(tenant{values}) WHERE id <= {id}",
            f"UPDATE t SET id = {rng.randrange(8)} WHERE id = {id}",
            f"DELETE FROM t WHERE id = {id} AND tenant = {tenant}",
        ]
    )


def random_ddl(db, rng):
    column = rng.choice([*db.sql(COLUMNS), ("absent",)])[0]
    new, kind = f"c{rng.randrange(6)}", rng.choice(list(VALUES))
    value = VALUES[kind].format(n=7)
    key = rng.choice(["id", "tenant, id", "id, tenant"])
    named = "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'"
    drop_key = f"ALTER TABLE t DROP CONSTRAINT {(db.sql(named) or [['absent']])[0][0]}"
    trigger = f"_kproducer_{db.value('SELECT %s::regclass::oid', ['t'])}"
    table = rng.choice(["t", "t", "part"])
    return rng.choice(
        [
            f"ALTER TABLE t ADD {new} {kind}",
            f"ALTER TABLE t ADD {new} {kind} DEFAULT {value}",
            f"ALTER TABLE t DROP {column}",
            f"ALTER TABLE t RENAME {column} TO {new}",
            f"ALTER TABLE t ALTER {column} TYPE {kind}",
            f"ALTER TABLE t ALTER {column} TYPE {kind} USING {value}",
            f"ALTER TABLE t ALTER {column} SET DEFAULT NULL",
            f"ALTER TABLE t ALTER id TYPE {rng.choice(['int', 'bigint', 'numeric(4, 1)'])}",
            "ALTER TABLE t ALTER id TYPE int USING 7 - id",
            f"ALTER TYPE mood ADD VALUE 'm{rng.randrange(5)}'",
            f"ALTER TYPE mood RENAME VALUE 'm{rng.randrange(2)}' TO 'm{rng.randrange(5)}'",
            f"ALTER TYPE pair ADD ATTRIBUTE {new} int",
            f"ALTER TYPE pair RENAME ATTRIBUTE {rng.choice(['n', new])} TO c{rng.randrange(6)}",
            "ALTER TYPE pair DROP ATTRIBUTE n",
            "ALTER DOMAIN price SET DEFAULT 3",
            drop_key,
            f"{drop_key}, ADD PRIMARY KEY ({key})",
            f"ALTER TABLE t ADD PRIMARY KEY ({key})",
            f"ALTER TABLE {table} DISABLE TRIGGER {rng.choice(['ALL', 'USER', trigger])}",
            f"ALTER TABLE {table} ENABLE TRIGGER ALL",
            f"ALTER TABLE t ENABLE REPLICA TRIGGER {trigger}",
            f"DROP TRIGGER {trigger} ON t",
            f"ALTER TRIGGER {trigger} ON t RENAME TO away",
            f"ALTER TRIGGER away ON t RENAME TO {trigger}",
            f"TRUNCATE {table}",
            "ALTER TABLE t DETACH PARTITION part",
            "ALTER TABLE t ATTACH PARTITION part FOR VALUES IN (1, 2, 3)",
            "DROP TABLE part",
            "CREATE TABLE part PARTITION OF t FOR VALUES IN (1, 2, 3)",
            "CALL kproducer.backfill('t')",
            """CREATE TABLE new (LIKE t INCLUDING ALL); INSERT INTO new SELECT * FROM t LIMIT 3;
               ALTER TABLE t RENAME TO old; ALTER TABLE new RENAME TO t; DROP TABLE old""",
        ]
    )


def without_nulls(text):
    """A column that was added as null is absent from older messages.  Numbers keep their digits."""
    return {k: v for k, v in json.loads(text, parse_float=str).items() if v is not None}


def assert_topic_equals_table(t):
    last = {record.key: record.value for record in t.records()}
    assert None not in last
    rows = [row for (row,) in t.db.sql("SELECT to_json(t)::text FROM t")]
    in_topic = [without_nulls(value) for value in last.values() if value is not None]

    def order(row):
        return str(row["id"]), row["tenant"]

    assert sorted(in_topic, key=order) == sorted(map(without_nulls, rows), key=order)


def restore_a_key(db):
    """The remedy for a lost key is the user's to choose."""
    db.sql("DELETE FROM t a USING t b WHERE a.id = b.id AND a.ctid < b.ctid")
    db.sql("ALTER TABLE t ADD PRIMARY KEY (id)")


def check(db, kafka, make_topic, seed, steps):
    rng, history = random.Random(seed), []
    db.sql("SET TimeZone = UTC")
    db.sql(SETUP + (PARTITIONS if seed % 2 else ""))
    t = Captured(db, kafka, make_topic()).capture()
    for _ in range(steps):
        for make in (random_write, random_ddl, *[random_write] * rng.randrange(4)):
            history.append(make(db, rng))
            try:
                db.sql(history[-1])
            except psycopg.Error as error:
                history.pop()
                assert not isinstance(error, psycopg.errors.InternalError_), history
                assert make is random_ddl or isinstance(error, psycopg.IntegrityError), history
        if t.state != "active" and rng.random() < 0.7:
            if not db.sql("SELECT 1 FROM pg_index WHERE indrelid = 't'::regclass"):
                restore_a_key(db)
            history.append(f"-- mend: {t.status()}")
            t.mend(make_topic)
        if t.state == "active":
            try:
                assert_topic_equals_table(t)
            except AssertionError:
                print("\n".join(history))
                raise


@pytest.mark.parametrize("seed", range(4))
def test_random_ddl(db, kafka, make_topic, seed):
    check(db, kafka, make_topic, seed, 30)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(4, 60))
def test_random_ddl_at_length(db, kafka, make_topic, seed):
    check(db, kafka, make_topic, seed, 60)
