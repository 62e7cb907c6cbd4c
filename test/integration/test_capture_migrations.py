"""Migrations that copy, drop and recreate the tables of a captured schema."""

import pytest

TABLE = "CREATE TABLE s.t (id int PRIMARY KEY, v text, card text)"
ROW = "INSERT INTO s.t VALUES (1, 'a', 'SECRET')"


def states(db):
    return dict(db.sql("SELECT tbl::text, state FROM kproducer.captures"))


def values(db, topic):
    query = "SELECT convert_from(value, 'UTF8') FROM kproducer.outbox WHERE topic = %s"
    return [value for (value,) in db.sql(query, [topic])]


def capture_schema(db, options="{}"):
    db.sql("SELECT kproducer.pause(); CREATE SCHEMA s")
    db.sql("SELECT kproducer.capture_schema('s', options => %s)", [options])


@pytest.mark.parametrize("option", ["column.mask.with.2.chars", "column.exclude.list"])
def test_a_copy_of_a_table_does_not_publish_what_the_original_hides(db, option):
    capture_schema(db, f'{{"{option}": "s.t.card"}}')
    db.sql(f"""{TABLE}; {ROW};
        CREATE TABLE s.alike (LIKE s.t INCLUDING ALL); INSERT INTO s.alike TABLE s.t;
        CREATE TABLE s.wider (id bigint, v text, card text, n int); INSERT INTO s.wider TABLE s.t;
        CREATE TABLE s.backup AS SELECT id, card FROM s.t;
        CREATE TABLE s.games (player int, card text); INSERT INTO s.games VALUES (1, 'ace')""")
    db.sql("SELECT kproducer.capture_schema('s')")
    db.sql("CALL kproducer.backfill_all()")
    assert values(db, "s.alike") == ['{"id":1,"v":"a"}']
    assert values(db, "s.wider") == ['{"id":1,"v":"a","n":null}']
    assert values(db, "s.backup") == ['{"id":1}']
    assert values(db, "s.games") == ['{"player":1,"card":"ace"}']


def test_a_copy_keeps_a_mask_that_covers_it(db):
    capture_schema(db, '{"column.mask.with.2.chars": "card"}')
    db.sql(f"{TABLE}; {ROW}; CREATE TABLE s.copy (LIKE s.t); INSERT INTO s.copy TABLE s.t")
    assert values(db, "s.copy") == ['{"id":1,"v":"a","card":"**"}']


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([TABLE, "DROP TABLE s.t", TABLE], "active"),
        ([TABLE, ROW, "DROP TABLE s.t", TABLE], "needs attention"),
        ([TABLE, ROW, "DROP TABLE s.t", TABLE, "DROP TABLE s.t", TABLE], "needs attention"),
        (
            [
                f"{TABLE} PARTITION BY LIST (id); CREATE TABLE s.p PARTITION OF s.t DEFAULT",
                ROW,
                "DROP TABLE s.t",
                TABLE,
            ],
            "needs attention",
        ),
        (
            [
                f"{TABLE}; {ROW}",
                "SELECT kproducer.uncapture('s.t'); DELETE FROM s.t",
                "SELECT kproducer.capture('s.t')",
            ],
            "needs attention",
        ),
        (
            [
                f"{TABLE}; {ROW}",
                "SELECT kproducer.alter_capture('s.t', 'other'); DELETE FROM s.t",
                "SELECT kproducer.alter_capture('s.t', 's.t')",
            ],
            "needs attention",
        ),
    ],
)
def test_keys_that_an_earlier_capture_left_in_the_topic_are_stale(db, steps, state):
    capture_schema(db)
    for step in steps:
        db.sql(step)
    assert states(db) == {"s.t": state}
    db.sql("SELECT kproducer.alter_capture('s.t', accept_stale_keys => true); DROP TABLE s.t")
    db.sql(f"{TABLE}; SELECT kproducer.capture('s.t')")
    assert states(db) == {"s.t": "active"}


def test_restoring_a_table_over_itself_keeps_it_captured_for_its_owner(db):
    owner = f"{db.name}_owner"
    db.sql(f"""SELECT kproducer.pause(); CREATE ROLE {owner} IN ROLE kproducer_admin;
               CREATE SCHEMA s AUTHORIZATION {owner}; SET ROLE {owner};
               SELECT kproducer.capture_schema('s'); {TABLE}; {ROW}; RESET ROLE""")
    try:
        db.cluster.run("pg_dump", "-Fc", "-t", "s.t", "-f", "table.dump", db.name)
        db.cluster.run("pg_restore", "--clean", "-d", db.name, "table.dump")
        assert states(db) == {"s.t": "needs attention"}
        db.sql("INSERT INTO s.t VALUES (2)")
        assert values(db, "s.t").count('{"id":2,"v":null,"card":null}') == 1
    finally:
        db.sql(f"DROP OWNED BY {owner} CASCADE; DROP ROLE {owner}")
