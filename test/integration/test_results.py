"""wait, the outbox table, replay and acknowledgement interceptors."""

import random

import psycopg
import pytest

from harness import wait_until
from harness.ledger import Writers
from harness.outbox import await_status, numbers, pause, send, send_numbers, values

ACKNOWLEDGED = """
    CREATE TABLE seen (n serial, id uuid, state text, kafka_offset bigint);
    CREATE TABLE broken ();
    CREATE FUNCTION note(messages kproducer.outbox[]) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO public.seen (id, state, kafka_offset)
            SELECT id, state, kafka_offset FROM unnest(messages);
        IF EXISTS (SELECT FROM public.broken) THEN RAISE 'out of order'; END IF;
    END $$"""


def test_outbox_has_the_partition_and_offset_of_every_message(db, kafka, make_topic):
    topics = [make_topic(partitions=70), make_topic(partitions=3)]
    with Writers(db, topics[1]) as writers:
        for start in range(0, 150_000, 50_000):
            send_numbers(db, topics[0], start, start + 49_999, keys=1000)
        wait_until(lambda: writers.commits > 100)
    db.flush()
    query = "SELECT id::text, kafka_partition, kafka_offset FROM kproducer.outbox WHERE topic = %s"
    for topic in topics:
        records = kafka.read(topic)
        assert set(db.sql(query, [topic])) == {
            (r.header("id").decode(), r.partition, r.offset) for r in records
        }
        for record in records[:: len(records) // 20]:
            found = db.sql("SELECT * FROM kproducer.wait(%s)", [record.header("id").decode()])
            assert found == [(topic, record.partition, record.offset)]


def test_ids_of_small_transactions_are_found_through_aborts_and_truncation(db, topic):
    """Most of them have no index entry of their own."""
    chance, connections = random.Random(1), [db.connect(autocommit=False) for _ in range(3)]

    def write(transactions):
        committed, aborted, prepared = [], [], []
        for n in range(transactions):
            [connection] = chance.choices(connections, weights=[100, 20, 1])
            fate = chance.choices([committed, aborted, prepared], weights=[20, 2, 1])[0]
            if fate is not committed:
                connection.tpc_begin(f"t{n}")
            for _ in range(chance.choice([1, 1, 1, 3])):
                size = chance.choices([10, 9000], weights=[100, 1])[0]
                fate.append(send(connection, topic, None, "x" * size))
            if fate is committed:
                connection.commit()
            else:
                connection.tpc_prepare()
                (connection.tpc_rollback if fate is aborted else connection.tpc_commit)()
        return committed + prepared, aborted

    def found(ids):
        return [
            sent for sent in ids if db.sql("SELECT 1 FROM kproducer.outbox WHERE id = %s", [sent])
        ]

    kept, aborted = write(1500)
    assert (found(kept), found(aborted)) == (kept, [])
    indexed = db.value("SELECT count(*) FROM kproducer.chunks_0_0 WHERE is_landmark")
    assert indexed < 150

    # What a truncation of the ring does to a backend that comes back to the same segment.
    last = send(db, topic, None, "x")
    db.flush()
    db.sql("TRUNCATE kproducer.chunks_0_0")
    after = send(db, topic, None, "x")
    assert found([last, after]) == [after]


def test_wait_sees_progress_under_repeatable_read(db, topic):
    pause(db)
    sent = send(db, topic, None, "x")
    connection = db.connect()
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.sql("SELECT kproducer.resume()")
    assert connection.execute("SELECT * FROM kproducer.wait(%s)", [sent]).fetchone() == (
        topic,
        0,
        0,
    )


def test_linger_spaces_rounds_and_flush_cuts_it_short(db, kafka, topic):
    db.configure({"linger.ms": 20_000})
    db.sql("SELECT kproducer.wait(%s)", [send(db, topic, None, "first")])
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.sql("SELECT kproducer.wait(%s, '300 ms')", [send(db, topic, None, "second")])
    db.flush(10)
    assert values(kafka, topic) == ["first", "second"]


def test_replay_repeats_one_topic_with_the_same_ids(db, kafka, topic, make_topic):
    other = make_topic()
    send_numbers(db, topic, 1, 2)
    since = db.value("SELECT clock_timestamp()")
    send_numbers(db, topic, 3, 4)
    send(db, other, None, "untouched")
    send_numbers(db, topic, 5, 5)
    db.flush()
    for _ in range(2):
        assert db.value("SELECT kproducer.replay(%s, %s)", [topic, since]) == 3
        db.flush()
    records = kafka.read(topic)
    assert [int(r.value) for r in records] == [1, 2] + [3, 4, 5] * 3
    assert [(r.headers, r.timestamp) for r in records[2:]] == [
        (r.headers, r.timestamp) for r in records[2:5]
    ] * 3
    assert values(kafka, other) == ["untouched"]


def test_replay_under_load_leaves_the_newest_last(db, kafka, topic):
    with Writers(db, topic) as writers:
        wait_until(lambda: writers.commits > 20)
        db.flush()
        replaying = db.connect(autocommit=False)
        replaying.execute("SELECT kproducer.replay(%s, '-infinity')", [topic])
        goal = writers.commits + 50
        wait_until(lambda: writers.commits > goal)
    replaying.commit()
    published = writers.published(kafka)
    for key, tokens in writers.expected().items():
        assert len(published[key]) > len(tokens)
        assert published[key][-1] == tokens[-1]


def test_replay_leaves_out_discarded_messages_and_held_keys(db, kafka, make_topic):
    topic = make_topic(config={"max.message.bytes": 10_000})
    for key in "ab":
        send(db, topic, key, key)
        refused = send(db, topic, key, "x" * 20_000)
    await_status(db, held=2, pending=0)
    db.sql("SELECT kproducer.discard(%s)", [refused])
    assert db.value("SELECT kproducer.replay(%s, '-infinity')", [topic]) == 1
    assert values(kafka, topic, 3) == ["a", "b", "b"]


def test_replay_refuses_reclaimed_history(db, kafka, topic):
    db.configure({"retention.ms": 0})
    sent = send(db, topic, None, 1)
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.outbox") == 0)
    db.configure({"retention.ms": None})
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="reclaimed"):
        db.sql("SELECT kproducer.replay(%s, now() - interval '1 hour')", [topic])
    with pytest.raises(psycopg.errors.NoDataFound):
        db.sql("SELECT kproducer.wait(%s)", [sent])
    assert db.value("SELECT kproducer.replay(%s, now())", [topic]) == 0
    assert numbers(kafka, topic) == [1]


def test_acknowledgements_come_once_through_a_crash(pg, db, kafka, topic):
    db.sql(ACKNOWLEDGED)
    db.sql("SELECT kproducer.wait(%s)", [send(db, topic, None, "before")])
    db.configure({"interceptors.on.acknowledgement": "note"})
    for start in range(0, 9000, 3000):
        send_numbers(db, topic, start, start + 2999)
        db.flush()
        pg.kill_backend(db.relay_pid())
    wait_until(lambda: db.value("SELECT count(*) FROM seen") >= 9000)
    assert [i for (i,) in db.sql("SELECT id::text FROM seen ORDER BY n")] == [
        record.header("id").decode() for record in kafka.read(topic)[1:]
    ]


def test_acknowledgement_of_a_hold_and_its_release_for_one_topic(db, kafka, topic, make_topic):
    other = make_topic()
    db.sql(ACKNOWLEDGED)
    db.configure({"interceptors.on.acknowledgement": "note"}, topic=topic)
    kafka.delete_topics(topic)
    send(db, other, None, "not seen")
    sent = send(db, topic, None, "x")
    wait_until(lambda: db.sql("SELECT * FROM seen"))
    kafka.create_topic(topic)
    wait_until(lambda: db.value("SELECT count(*) FROM seen") == 2)
    assert db.sql("SELECT id, state, kafka_offset FROM seen ORDER BY n") == [
        (sent, "held", None),
        (sent, "delivered", 0),
    ]


def test_failing_interceptor_delays_retention_but_not_publishing(db, kafka, topic):
    db.sql(ACKNOWLEDGED + "; INSERT INTO broken DEFAULT VALUES")
    db.configure({"interceptors.on.acknowledgement": "note", "retention.ms": 0})
    logged = len(db.cluster.log())
    send_numbers(db, topic, 1, 3)
    await_status(db, detail="interceptor", last_error="out of order")
    send_numbers(db, topic, 4, 5)
    assert numbers(kafka, topic, 5) == [1, 2, 3, 4, 5]
    wait_until(lambda: db.value("SELECT count(delivered_at) > 0 FROM kproducer.segments"))
    db.sql("SELECT pg_sleep(1.5)")
    assert db.cluster.log()[logged:].count("ERROR:  out of order") == 1
    db.sql("DELETE FROM broken")
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.outbox") == 0)
    assert db.value("SELECT count(*) FROM seen") == 5
