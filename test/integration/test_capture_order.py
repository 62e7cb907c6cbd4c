"""For every key, the last message agrees with the table."""

import pytest

pytestmark = pytest.mark.exactly_once

SIMPLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
BEFORE_AND_AFTER_OURS = pytest.mark.parametrize("name", ['"!first"', "last"])


def trigger(name, timing, when, body, returns="NULL"):
    return f"""
        CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN {returns}; END $$;
        CREATE TRIGGER {name} {timing} ON t FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION {name}()"""


def history(t):
    return [(op, key, row and row["v"]) for op, key, row in t.news()]


@BEFORE_AND_AFTER_OURS
def test_changes_by_an_after_trigger_come_in_their_true_order(db, captured, name):
    t = captured(SIMPLE)
    db.sql(trigger(name, "AFTER INSERT", "NEW.id = 1", "UPDATE t SET v = 'b'"))
    db.sql(trigger("deeper", "AFTER UPDATE", "NEW.id = 1", "DELETE FROM t WHERE id = 2"))
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    assert history(t) == [
        ("insert", 1, "a"),
        ("insert", 2, "a"),
        ("update", 1, "b"),
        ("update", 2, "b"),
        ("delete", 2, None),
    ]


def test_what_a_trigger_rolls_back_is_not_sent(db, captured):
    t = captured(SIMPLE)
    undone = "BEGIN DELETE FROM t; PERFORM 1 / 0; EXCEPTION WHEN OTHERS THEN END"
    db.sql(trigger("undo", "AFTER INSERT", "NEW.id = 1", undone))
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    assert history(t) == [("insert", 1, "a"), ("insert", 2, "a")]


@BEFORE_AND_AFTER_OURS
def test_an_after_trigger_under_copy(db, captured, name):
    t = captured(SIMPLE)
    body = "UPDATE t SET v = 'b' WHERE id < 3; DELETE FROM t WHERE id = 3"
    db.sql(trigger(name, "AFTER INSERT", "NEW.id = 1", body))
    with db.connect().cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("1\ta\n2\ta\n3\ta\n4\ta\n")
    assert t.last_per_key().keys() == {1, 2, 4}
    t.assert_agrees()


def test_before_triggers_that_free_and_refill_keys(db, captured):
    t = captured(SIMPLE)
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'a')")
    db.sql(trigger("replace", "BEFORE INSERT", "true", "DELETE FROM t WHERE id = NEW.id", "NEW"))
    db.sql("INSERT INTO t VALUES (3, 'b'), (4, 'b'), (4, 'c')")
    t.assert_agrees()
    db.sql(trigger("refill", "BEFORE DELETE", "OLD.id = 2", "INSERT INTO t VALUES (1, 'z')", "OLD"))
    db.sql("DELETE FROM t WHERE id < 3")
    assert t.last_per_key()[1]["v"] == "z"
    t.assert_agrees()


def test_a_trigger_that_changes_only_an_excluded_column_loses_no_insert(db, captured):
    t = captured("CREATE TABLE t (id int PRIMARY KEY, v text, n int)", exclude_columns=["n"])
    db.sql(trigger("tally", "BEFORE INSERT", "true", "UPDATE t SET n = NEW.id", "NEW"))
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    assert history(t) == [("insert", 1, "a"), ("insert", 2, "a")]


def test_a_self_referencing_cascade(db, captured):
    t = captured("""CREATE TABLE t (id int PRIMARY KEY,
                    parent int REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE)""")
    db.sql("INSERT INTO t VALUES (1, 1), (2, 1), (3, 2), (4, 3), (5, NULL)")
    db.sql("UPDATE t SET id = id + 10")
    t.assert_agrees()
    db.sql("DELETE FROM t WHERE id = 12")
    assert t.last_per_key().keys() == {11, 15}


def test_a_key_change_is_a_delete_and_an_insert(db, captured):
    t = captured(SIMPLE)
    db.sql("INSERT INTO t VALUES (1, 'a'); UPDATE t SET id = 2")
    assert history(t) == [("insert", 1, "a"), ("delete", 1, None), ("insert", 2, "a")]


@pytest.mark.parametrize("partitioned", [False, True])
def test_keys_swap_under_a_deferrable_constraint(db, captured, partitioned):
    ddl = "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text)"
    if partitioned:
        ddl += """ PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
                   CREATE TABLE rest PARTITION OF t DEFAULT"""
    t = captured(ddl)
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    for statements in (
        "UPDATE t SET id = 3 - id",
        "UPDATE t SET id = 2 WHERE v = 'b'; UPDATE t SET id = 1 WHERE v = 'a'",
        "INSERT INTO t VALUES (1, 'twin'); DELETE FROM t WHERE v = 'twin'",
        "UPDATE t SET id = id + 1",
    ):
        db.sql(statements)
        assert len(t.last_per_key()) == 2
        t.assert_agrees()


@pytest.mark.parametrize("key", [["id"], None])
def test_partitions_with_other_column_orders_and_row_movement(db, captured, key):
    t = captured(
        """CREATE TABLE t (id int, zone int, v text, PRIMARY KEY (id, zone))
               PARTITION BY LIST (zone);
           CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
           CREATE TABLE two (v text, gone int, zone int NOT NULL, id int NOT NULL);
           ALTER TABLE two DROP gone""",
        key_columns=key,
        condition="v <> 'hidden'",
    )
    db.sql("ALTER TABLE t ATTACH PARTITION two FOR VALUES IN (2)")
    db.sql("INSERT INTO two VALUES ('a', 2, 7), ('hidden', 2, 8); UPDATE t SET zone = 1")
    keys = [b"7", b"7", b"7"] if key else [b'{"id":7,"zone":%d}' % zone for zone in (2, 2, 1)]
    values = [b'{"id":7,"zone":2,"v":"a"}', None, b'{"id":7,"zone":1,"v":"a"}']
    assert [(r.key, r.value) for r in t.records()] == list(zip(keys, values, strict=True))


def test_a_key_that_moves_partition_inside_a_trigger(db, captured):
    t = captured(
        """CREATE TABLE t (id int, zone int, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
           CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
           CREATE TABLE two PARTITION OF t FOR VALUES IN (2)""",
        key_columns=["id"],
    )
    db.sql(trigger("move", "AFTER INSERT", "NEW.id = 1 AND NEW.zone = 1", "UPDATE t SET zone = 2"))
    db.sql("INSERT INTO t VALUES (1, 1), (2, 1)")
    assert len(t.last_per_key()) == 2
    t.assert_agrees()
