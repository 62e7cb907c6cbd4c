"""What captured tables send, read back from Kafka."""

import json
from datetime import UTC, datetime

import psycopg
import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat

from harness import wait_until
from harness.capture import Captured

SIMPLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"


def row(id, v):
    return {"id": id, "v": v}


@pytest.fixture
def role(db, pg):
    """An ordinary role, with none of ours."""
    name = f"{db.name}_user"
    db.sql(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
    yield name
    db.sql(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.mark.exactly_once
def test_every_way_to_write(db, captured):
    t = captured(SIMPLE)
    db.sql("INSERT INTO t VALUES (1, 'a')")
    with db.connect().cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("2\tb\n3\tc\n")
    db.sql("INSERT INTO t VALUES (1, 'A'), (4, 'd') ON CONFLICT (id) DO UPDATE SET v = excluded.v")
    db.sql("INSERT INTO t VALUES (1, 'x') ON CONFLICT DO NOTHING")
    db.sql("""MERGE INTO t USING (VALUES (2), (5)) s (id) ON s.id = t.id
              WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'e')""")
    db.sql(
        "WITH d AS (DELETE FROM t WHERE id = 3 RETURNING id) INSERT INTO t SELECT id, 'C' FROM d"
    )
    db.sql("UPDATE t SET v = v")
    db.sql("BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; DELETE FROM t WHERE id = 4; COMMIT")
    db.sql("BEGIN; DELETE FROM t; ROLLBACK")
    assert t.news() == [
        ("insert", 1, row(1, "a")),
        ("insert", 2, row(2, "b")),
        ("insert", 3, row(3, "c")),
        ("update", 1, row(1, "A")),
        ("insert", 4, row(4, "d")),
        ("delete", 2, None),
        ("insert", 5, row(5, "e")),
        ("delete", 3, None),
        ("insert", 3, row(3, "C")),
        ("delete", 4, None),
    ]


def test_one_call_is_all_it_takes(db, kafka, make_topic):
    name = f"t_{db.cluster.port}_{db.name}"
    topic = make_topic(f"public.{name}")
    db.sql(f"CREATE TABLE {name} (code text PRIMARY KEY); SELECT kproducer.capture('{name}')")
    db.sql(f"INSERT INTO {name} VALUES ('é')")
    (record,) = kafka.read(topic, 1)
    assert (record.key.decode(), record.value.decode()) == ("é", '{"code":"é"}')


def test_keys_of_several_columns_and_of_none(db, captured):
    t = captured("CREATE TABLE t (a int, b text, PRIMARY KEY (b, a))")
    db.sql("INSERT INTO t VALUES (1, 'x')")
    db.sql("ALTER TABLE t RENAME a TO c; DELETE FROM t")
    t.capture(key_columns=[])
    db.sql("INSERT INTO t VALUES (2, 'y')")
    assert [r.key for r in t.records()] == [b'{"b":"x","a":1}', b'{"b":"x","a":1}', None]


def test_every_kind_of_type_whatever_the_session_says(db, captured):
    t = captured("""
        CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (n int, at timestamptz);
        CREATE DOMAIN small AS int CHECK (VALUE < 9);
        CREATE TABLE t (id int PRIMARY KEY, a int[], d small, e mood, c pair, cs pair[],
                        r tstzrange, j jsonb, b bytea, n numeric, i interval, day date)""")
    db.connect().execute("""
        SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German; SET bytea_output = escape;
        SET IntervalStyle = iso_8601;
        INSERT INTO t VALUES (1, '{{1,NULL}}', 3, 'sad', (1, '2024-01-02'), ARRAY[(2, NULL)::pair],
            '[2024-01-02,)', '{"a": []}', '\\x00ff', 1.50, '1 day', '2024-01-02')""")
    t.assert_agrees()


def test_null_toasted_and_generated_values_are_real(db, captured):
    t = captured("""CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 5, big text,
                                    twice int GENERATED ALWAYS AS (id * 2) STORED);
                    ALTER TABLE t ALTER big SET STORAGE EXTERNAL""")
    db.sql("INSERT INTO t VALUES (1, NULL, repeat('x', 200000)); UPDATE t SET n = 6")
    expected = {"id": 1, "n": None, "big": "x" * 200000, "twice": 2}
    assert t.news() == [("insert", 1, expected), ("update", 1, expected | {"n": 6})]


def test_chosen_columns_and_operations(db, captured):
    t = captured("CREATE TABLE t (id int PRIMARY KEY, v text, secret text)", columns=["V"])
    db.sql("INSERT INTO t VALUES (1, 'a', 's'); UPDATE t SET secret = 'z'")
    t.capture(exclude_columns=["secret"], operations=["UPDATE"])
    db.sql("INSERT INTO t VALUES (2, 'b', 's'); UPDATE t SET v = 'c' WHERE id = 1; DELETE FROM t")
    db.sql("SELECT kproducer.uncapture('t'); INSERT INTO t VALUES (3); UPDATE t SET v = 'd'")
    assert t.news() == [("insert", 1, {"v": "a"}), ("update", 1, row(1, "c"))]
    assert db.sql("SELECT tgname FROM pg_trigger WHERE tgrelid = 't'::regclass") == []


@pytest.mark.parametrize("condition", ["active", "active::text = 'true'"])
def test_rows_enter_and_leave_a_condition(db, captured, condition):
    t = captured("CREATE TABLE t (id int PRIMARY KEY, active bool)", condition=condition)
    db.sql("INSERT INTO t VALUES (1, true), (2, false)")
    for value in ("false", "NULL", "false", "true"):
        db.sql(f"UPDATE t SET active = {value} WHERE id = 1")
    db.sql("DELETE FROM t WHERE id = 2")
    alive = {"id": 1, "active": True}
    assert t.news() == [("insert", 1, alive), ("delete", 1, None), ("insert", 1, alive)]


def test_what_cannot_be_sent_is_held_and_the_write_succeeds(db, captured):
    t = captured("CREATE TABLE t (id int PRIMARY KEY, v text)", condition="10 / id > 0")
    db.sql("INSERT INTO t VALUES (0, 'a'), (1, repeat('x', 2000000)), (2, 'c')")
    assert [record.key for record in t.kafka.read(t.topic, 1)] == [b"2"]
    held = wait_until(lambda: len(h := db.sql("SELECT key, error FROM kproducer.held")) == 2 and h)
    assert "division by zero" in dict(held)[b"0"]
    assert b"1" in dict(held)


def test_a_writer_needs_no_role_and_gains_none(db, captured, role):
    t = captured(f"{SIMPLE}; GRANT INSERT ON t TO {role}", condition="v <> 'x'")
    writer = db.connect(user=role)
    writer.execute("INSERT INTO t VALUES (1, 'a')")
    for refused in ("SELECT kafka_send('any', 'x')", "SELECT kproducer.uncapture('t')"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            writer.execute(refused)
    assert t.news() == [("insert", 1, row(1, "a"))]


def test_an_owner_without_our_roles_can_add_partitions(db, captured, role):
    t = captured(f"{SIMPLE} PARTITION BY RANGE (id); ALTER TABLE t OWNER TO {role}")
    db.connect(user=role).execute(
        "CREATE TABLE p PARTITION OF t DEFAULT; INSERT INTO p VALUES (1, 'a')"
    )
    assert t.news() == [("insert", 1, row(1, "a"))]
    assert db.value("SELECT state FROM kproducer.captures") == "active"


def test_a_condition_runs_as_the_owner_of_the_table(db, kafka, topic, role):
    db.sql(f"GRANT kproducer_admin TO {role}")
    db.connect(user=role).execute(f"""
        {SIMPLE};
        CREATE FUNCTION who(anyelement) RETURNS text IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN current_user; END';
        INSERT INTO t VALUES (1, 'a');
        SELECT kproducer.capture('t', '{topic}',
                                 condition => 'who(id) = ''{role}'' AND who(0) = ''{role}''')""")
    db.sql("INSERT INTO t VALUES (2, 'b')")
    db.sql("CALL kproducer.backfill('t')")
    assert [key for _, key, _ in Captured(db, kafka, topic).news()] == [2, 1, 2]


def test_a_database_that_is_not_utf8(make_db, kafka, topic):
    db = make_db(options="ENCODING 'LATIN1' TEMPLATE template0")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    db.sql("CREATE TABLE t (né text PRIMARY KEY)")
    t = Captured(db, kafka, topic).capture(format="debezium")
    db.sql("INSERT INTO t VALUES ('é'); UPDATE t SET né = 'ü'")
    created, deleted, *_ = t.records()
    assert json.loads(created.value)["after"] == json.loads(created.key) == {"né": "é"}
    assert deleted.header("__debezium.newkey").decode() == '{"né":"ü"}'


def test_cloudevents_are_decoded_by_the_sdk(db, captured):
    t = captured(SIMPLE, format="cloudevents")
    db.sql("INSERT INTO t VALUES (1, 'é'); UPDATE t SET v = 'b'")
    db.sql("CALL kproducer.backfill('t')")
    db.sql("DELETE FROM t")
    records = t.records()
    events = [
        from_binary(KafkaMessage(dict(r.headers), r.key, r.value), JSONFormat()) for r in records
    ]
    assert [(e.get_type(), e.get_data()) for e in events] == [
        ("public.t.insert", row(1, "é")),
        ("public.t.update", row(1, "b")),
        ("public.t.backfill", row(1, "b")),
        ("public.t.delete", None),
    ]
    assert {(e.get_specversion(), e.get_source()) for e in events} == {
        ("1.0", f"/postgresql/{db.name}/public/t")
    }
    assert len({e.get_id() for e in events}) == 4
    assert all(abs(e.get_time() - datetime.now(UTC)).total_seconds() < 600 for e in events)
    assert {r.key for r in records} == {b"1"}
    assert records[-1].value is None


def test_an_outbox_table_routes_and_follows_renames(db, kafka, make_topic):
    topic = make_topic(partitions=3)
    db.sql("""CREATE TABLE t (id int, aggregatetype text, aggregateid int, type text, payload json,
                              lane int, at timestamptz)""")
    options = {
        "transforms.outbox.route.topic.regex": "to:(?<name>.+)",
        "route.topic.replacement": "${name}",
        "table.field.event.timestamp": "at",
        "table.fields.additional.placement": "type:envelope:kind, lane:partition, type:header",
        "table.expand.json.payload": True,
    }
    Captured(db, kafka, None).capture(format="outbox", options=options)
    db.sql("ALTER TABLE t RENAME payload TO body; ALTER TABLE t RENAME type TO sort")
    at = datetime.now(UTC).replace(microsecond=0)
    db.sql("""INSERT INTO t VALUES (7, %s, 8, 'made', '{"a": 1}', 2, %s)""", [f"to:{topic}", at])
    db.sql("UPDATE t SET id = 9; DELETE FROM t; TRUNCATE t")
    db.flush()
    (record,) = kafka.read(topic)
    assert (record.key, record.value) == (b"8", b'{"payload":{"a": 1},"kind":"made"}')
    assert record.headers == [("id", b"7"), ("type", b"made")]
    assert (record.partition, record.timestamp) == (2, at.timestamp() * 1000)
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        db.sql("ALTER TABLE t DROP body")


@pytest.mark.parametrize("value", ["'NaN', ''", "1, repeat('\x01', 70000000)"])
def test_a_row_that_cannot_be_encoded_is_held_but_its_delete_is_not(db, captured, value):
    t = captured(
        """CREATE TABLE t (id int PRIMARY KEY, n numeric, big text COMPRESSION lz4);
           ALTER TABLE t REPLICA IDENTITY FULL""",
        format="debezium",
    )
    db.sql(f"INSERT INTO t VALUES (1, {value}); DELETE FROM t")
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.held") == 3)
    reason = "Debezium's encoding" if "NaN" in value else "the row takes"
    db.sql("SELECT kproducer.discard(id) FROM kproducer.held WHERE error ^@ %s", [reason])
    deleted, tombstone = t.kafka.read(t.topic, 2)
    assert (json.loads(deleted.value)["op"], tombstone.value) == ("d", None)
