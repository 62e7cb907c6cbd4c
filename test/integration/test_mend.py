"""Why a message is held, and sending it with another value or to another topic."""

import time
import uuid
from itertools import pairwise

import psycopg
import pytest

from harness import wait_until
from harness.outbox import await_status, numbers, pause, send, send_numbers, status, values
from harness.proxy import Api
from harness.release import update

TOO_LARGE = "x" * 20_000
SMALL = {"max.message.bytes": 10_000}


def missing_topic():
    return f"t-{uuid.uuid4().hex[:12]}"


def causes(db):
    return {
        row[0]: row[1:] for row in db.sql("SELECT id, error_code, blocked_by FROM kproducer.held")
    }


def mend(on, message, value):
    return on.value("SELECT kproducer.retry(%s, value => %s)", [message, value])


def redirect(db, topic, to_topic):
    return db.value("SELECT kproducer.retry_topic(%s, to_topic => %s)", [topic, to_topic])


def test_each_cause_has_its_code(db, make_topic):
    small, compacted = make_topic(config=SMALL), make_topic(config={"cleanup.policy": "compact"})
    timed = make_topic(config={"message.timestamp.before.max.ms": 60_000})
    old = "SELECT kafka_send(%s, 'k', 'v', event_time => now() - interval '1 day')"
    large = send(db, small, "a", TOO_LARGE)
    expected = {
        large: ("MESSAGE_TOO_LARGE", None),
        send(db, small, "a", "waits"): (None, large),
        send(db, compacted, None, "v"): ("INVALID_RECORD", None),
        db.value(old, [timed]): ("INVALID_TIMESTAMP", None),
        send(db, f"{missing_topic()}.INVALID_RECORD", "a", "v"): (
            "UNKNOWN_TOPIC_OR_PARTITION",
            None,
        ),
        db.value("SELECT kafka_send(%s, 'b', 'v', partition => 9)", [small]): (
            "UNKNOWN_TOPIC_OR_PARTITION",
            None,
        ),
    }
    await_status(db, held=len(expected), pending=0)
    assert causes(db) == expected
    assert db.sql("SELECT id FROM kproducer.held WHERE error LIKE '%TOO_LARGE%'") == [(large,)]


def test_interceptors_get_the_columns_that_they_always_got(db, make_topic):
    db.sql("""CREATE TABLE heard (id uuid, producer text, topic text, key bytea, value bytea,
                  headers jsonb, event_time timestamptz, state text, p int, o bigint,
                  delivered_at timestamptz, error text);
              CREATE FUNCTION hear(messages kproducer.outbox[]) RETURNS void LANGUAGE sql
                  AS 'INSERT INTO public.heard SELECT * FROM unnest(messages)'""")
    db.configure({"interceptors.on.acknowledgement": "hear"})
    message = send(db, make_topic(config=SMALL), "a", TOO_LARGE)
    wait_until(lambda: db.sql("SELECT id, state FROM heard") == [(message, "held")])


@pytest.mark.parametrize("way", ["update", pytest.param("dump", marks=pytest.mark.soak)])
def test_messages_held_by_the_last_release(released_db, make_db, kafka, make_topic, way):
    db, small = released_db, make_topic(config=SMALL)
    large, waiting = (send(db, small, "a", value) for value in (TOO_LARGE, "2"))
    mistyped = send(db, missing_topic(), "a", "3")
    await_status(db, held=3, pending=0)
    pause(db)
    if way == "update":
        update(db)
    else:
        dump = db.cluster.run("pg_dump", db.name)
        db.cluster.stop()
        db = make_db(extension=False)
        db.cluster.run("psql", "-v", "ON_ERROR_STOP=1", db.name, input=dump)
    assert causes(db) == {
        large: ("MESSAGE_TOO_LARGE", None),
        waiting: (None, large),
        mistyped: ("UNKNOWN_TOPIC_OR_PARTITION", None),
    }
    assert db.sql("SELECT id FROM kproducer.held WHERE error LIKE '%TOO_LARGE%'") == [(large,)]
    assert mend(db, large, b"1") == 1
    db.sql("SELECT kproducer.retry(%s, topic => %s)", [mistyped, small])
    db.sql("SELECT kproducer.resume()")
    assert numbers(kafka, small, 3) == [1, 2, 3]


def test_new_value_keeps_id_and_place(db, kafka, make_topic):
    small = make_topic(config=SMALL)
    ids = [send(db, small, "a", value) for value in (TOO_LARGE, "2", "wrong", "4")]
    await_status(db, held=4, pending=0)
    assert mend(db, ids[2], b"3") == 1
    assert causes(db)[ids[2]] == (None, ids[0])
    assert mend(db, ids[0], b"1") == 1
    db.flush()
    records = kafka.read(small)
    assert [(r.header("id").decode(), int(r.value)) for r in records] == [
        (str(message), n) for n, message in enumerate(ids, 1)
    ]
    assert mend(db, ids[0], b"too late") == 0


def test_one_message_goes_elsewhere_and_its_key_goes_on(db, kafka, make_topic, topic):
    small = make_topic(config=SMALL)
    large, _ = (send(db, small, "a", value) for value in (TOO_LARGE, "2"))
    await_status(db, held=2, pending=0)
    assert db.value("SELECT kproducer.retry(%s, topic => %s)", [large, topic]) == 1
    assert db.sql("SELECT * FROM kproducer.wait(%s)", [large]) == [(topic, 0, 0)]
    db.flush()
    assert (values(kafka, topic), values(kafka, small)) == ([TOO_LARGE], ["2"])


def test_redirected_messages_fall_in_among_those_held_there(db, kafka, make_topic):
    small, typo = make_topic(config=SMALL), missing_topic()
    ids = [
        send(db, topic, "a", value)
        for topic, value in [
            (typo, "1"),
            (small, TOO_LARGE),
            (typo, "3"),
            (small, "4"),
            (typo, "5"),
        ]
    ]
    await_status(db, held=5, pending=0)
    assert redirect(db, typo, small) == 3
    waiting = dict.fromkeys(ids[2:], (None, ids[1]))
    wait_until(lambda: causes(db) == {ids[1]: ("MESSAGE_TOO_LARGE", None)} | waiting)
    assert numbers(kafka, small, 1) == [1]
    mend(db, ids[1], b"2")
    db.flush()
    assert numbers(kafka, small) == [1, 2, 3, 4, 5]


@pytest.mark.soak
def test_later_messages_follow_redirected_ones_through_crashes(make_pg, kafka, topic):
    pg, typo, count = make_pg(), missing_topic(), 30_000
    db = pg.create_database()
    db.configure({"bootstrap.servers": kafka.bootstrap})
    send_numbers(db, topic, 0, 0)
    send_numbers(db, typo, 1, count, keys=3)
    await_status(db, held=count, pending=0)
    with db.connect(autocommit=False) as connection:
        connection.execute("SELECT kproducer.retry_topic(%s, to_topic => %s)", [typo, topic])
        send_numbers(connection, topic, count + 1, count + 30, keys=3)
    wait_until(lambda: status(db).held < count)
    pg.restart("immediate")
    db.flush()
    arrived = numbers(kafka, topic)
    assert sorted(arrived) == list(range(count + 31))
    for key in range(3):
        assert [n for n in arrived if n % 3 == key] == list(range(key, count + 31, 3))


def test_message_in_flight_stays_in_view_and_is_not_left_behind(
    proxied_db, proxy, kafka, make_topic, topic
):
    db, late = proxied_db, missing_topic()
    send_numbers(db, late, 1, 40)
    await_status(db, held=40, pending=0)
    hook = proxy.on_request(Api.PRODUCE, lambda frame: frame.drop())
    make_topic(late)
    seen = """SELECT (SELECT count(*) FROM kproducer.released_messages),
                     (SELECT count(*) FROM kproducer.held)"""
    assert wait_until(lambda: (row := db.sql(seen)[0])[0] and row)[1] == 40
    assert redirect(db, late, topic) == 40
    hook.remove()
    db.flush()
    assert (numbers(kafka, topic), numbers(kafka, late)) == (list(range(1, 41)), [])


def test_row_that_could_not_be_serialized_takes_a_value(db, kafka, topic):
    db.sql("CREATE TABLE items (id int PRIMARY KEY)")
    db.sql("SELECT kproducer.capture('items', %s)", [topic])
    db.configure({"value.serializer": "integer"}, topic=topic)
    db.sql("INSERT INTO items VALUES (1)")
    await_status(db, held=1, pending=0)
    db.configure({"key.serializer": "uuid"}, topic=topic)
    db.sql("INSERT INTO items VALUES (2)")
    await_status(db, held=2, pending=0)
    assert set(causes(db).values()) == {("SERIALIZATION_FAILED", None)}
    bad_value, bad_key = sorted(causes(db))
    with pytest.raises(psycopg.Error, match="key was not stored"):
        mend(db, bad_key, b"two")
    mend(db, bad_value, b"one")
    [record] = kafka.read(topic, 1)
    assert record.value == b"one" and b"1" in record.key


def test_bad_input_changes_nothing(pg, cleanup, db, make_topic):
    small, role = make_topic(config=SMALL), f"mender_{uuid.uuid4().hex[:8]}"
    message = send(db, small, "a", TOO_LARGE)
    await_status(db, held=1, pending=0)
    db.sql(f"CREATE ROLE {role} IN ROLE kproducer_admin")
    cleanup.callback(pg.admin.sql, f"DROP ROLE {role}")
    db.sql("SELECT kproducer.limit_topics(%s, '{allowed}')", [role])
    before = db.sql("SELECT * FROM kproducer.held_messages")
    with db.connect() as connection:
        connection.execute(f"SET ROLE {role}")
        for call, error in [
            (f"retry('{message}', value => NULL)", '"value"'),
            (f"retry('{message}', topic => NULL)", '"topic"'),
            (f"retry('{message}', topic => 'a b')", "invalid topic name"),
            (f"retry('{message}', topic => 'other')", '"other"'),
            (f"retry('{message}', value => 'v')", small),
            (f"retry('{message}', value => 'v', topic => 'other')", '"other"'),
            (f"retry_topic('{small}', to_topic => 'other')", '"other"'),
            (f"retry_topic('{small}', to_topic => '')", "invalid topic name"),
            # A second argument without a name is still the producer.
            (f"retry('{message}', 'allowed')", 'producer "allowed"'),
            (f"retry_topic('{small}', 'allowed'::varchar)", 'producer "allowed"'),
        ]:
            with pytest.raises(psycopg.Error, match=error):
                connection.execute(f"SELECT kproducer.{call}")
    assert db.sql("SELECT * FROM kproducer.held_messages") == before


@pytest.mark.soak
@pytest.mark.parametrize("keys", [1, 10_000])
@pytest.mark.parametrize(
    "call",
    [
        "retry_topic(%(typo)s, to_topic => %(topic)s)",
        "retry(id, topic => %(topic)s) FROM kproducer.held",
        "retry(id, value => value, topic => %(topic)s) FROM kproducer.held",
    ],
    ids=["topic", "each", "value"],
)
def test_a_million(db, kafka, topic, keys, call):
    typo, count = missing_topic(), 1_000_000
    send_numbers(db, typo, 1, count, keys=keys)
    await_status(db, 600, held=count, pending=0)
    times = [time.monotonic()]
    assert db.value("SELECT count(error_code) FROM kproducer.held") == count
    times.append(time.monotonic())
    with db.connect(autocommit=False) as connection:
        query = f"SELECT sum(n) FROM (SELECT kproducer.{call}) AS t (n)"
        assert connection.execute(query, {"typo": typo, "topic": topic}).fetchone() == (count,)
        [(read,)] = connection.execute(
            """SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
               WHERE indrelid = 'kproducer.held_messages'::regclass"""
        )
    assert read < 5 * count
    times.append(time.monotonic())
    db.flush(600)
    times.append(time.monotonic())
    print("seconds to list, mend, deliver:", [round(b - a, 1) for a, b in pairwise(times)])
    assert numbers(kafka, topic) == list(range(1, count + 1))


def test_replay_publishes_messages_as_they_were_mended(db, kafka, make_topic):
    small, other, typo = make_topic(config=SMALL), make_topic(), missing_topic()
    mended, moved = send(db, small, "a", TOO_LARGE), send(db, small, "b", TOO_LARGE)
    send(db, small, "a", "behind")
    send(db, typo, "c", "mistyped")
    await_status(db, pending=0, held=4)
    mend(db, mended, b"short")
    db.sql("SELECT kproducer.retry(%s, topic => %s)", [moved, other])
    redirect(db, typo, other)
    db.flush()

    replay = "SELECT kproducer.replay(%s, now() - interval '1 hour')"
    assert [db.value(replay, [topic]) for topic in (small, other, typo)] == [2, 2, 0]
    db.flush(20)
    assert values(kafka, small) == ["short", "behind"] * 2
    assert sorted(values(kafka, other)) == ["mistyped"] * 2 + [TOO_LARGE] * 2
