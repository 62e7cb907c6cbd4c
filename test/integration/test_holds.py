"""What Kafka refuses is set aside with its key, and everything else goes on."""

import uuid

import psycopg
import pytest
from confluent_kafka.admin import NewPartitions

from harness import wait_until
from harness.ledger import Writers
from harness.outbox import await_status, numbers, pause, send, send_numbers, status, values

TOO_LARGE = "x" * 20_000


@pytest.fixture
def small_topic(make_topic):
    return make_topic(config={"max.message.bytes": 10_000})


@pytest.fixture
def missing_topic(kafka, cleanup):
    name = f"t-{uuid.uuid4().hex[:12]}"
    cleanup.callback(kafka.delete_topics, name)
    return name


def held(db):
    return db.sql("SELECT id, topic, error FROM kproducer.held")


def raise_limit_and_retry(db, kafka, topic):
    """The broker takes a moment to apply the new limit."""
    kafka.alter_topic(topic, {})
    query = "SELECT kproducer.retry_topic(%s)"
    wait_until(lambda: db.sql(query, [topic]) and db.value("SELECT kproducer.flush('500 ms')"))


def test_one_oversized_record_among_a_thousand(db, kafka, small_topic):
    db.sql(
        """SELECT count(kafka_send(%s, n, rpad(n::text, CASE n WHEN 500 THEN 20000 ELSE 100 END)))
           FROM generate_series(1, 1000) AS n""",
        [small_topic],
    )
    row = await_status(db, held=1, pending=0)
    assert "MESSAGE_TOO_LARGE" in row.last_error
    assert numbers(kafka, small_topic) == [n for n in range(1, 1001) if n != 500]
    [(held_id, topic, error)] = held(db)
    assert topic == small_topic
    assert "MESSAGE_TOO_LARGE" in error
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="is held"):
        db.sql("SELECT kproducer.wait(%s)", [held_id])
    assert not db.value("SELECT kproducer.flush('50 ms')")

    raise_limit_and_retry(db, kafka, small_topic)
    [(_, _, offset)] = db.sql("SELECT * FROM kproducer.wait(%s)", [held_id])
    last = kafka.read(small_topic, 1000)[-1]
    assert (last.key, last.offset) == (b"500", offset)
    assert db.value("SELECT count(*) FROM kproducer.outbox WHERE state = 'delivered'") == 1000


def test_key_waits_behind_its_held_message_over_a_restart(pg, db, kafka, small_topic):
    refused = send(db, small_topic, "a", TOO_LARGE)
    for key, value in (("a", "a2"), ("b", "b1"), (None, "none")):
        send(db, small_topic, key, value)
    await_status(db, held=2, pending=0)
    pg.restart()
    send(db, small_topic, "a", "a3")
    await_status(db, held=3, pending=0)
    assert values(kafka, small_topic) == ["b1", "none"]
    assert all(str(refused) in error for _, _, error in held(db)[1:])

    assert db.value("SELECT kproducer.retry(%s)", [refused]) == 3
    wait_until(lambda: len(held(db)) == 3, what="the second refusal")
    raise_limit_and_retry(db, kafka, small_topic)
    send(db, small_topic, "a", "a4")
    assert values(kafka, small_topic, 6) == ["b1", "none", TOO_LARGE, "a2", "a3", "a4"]


def test_discard_lets_the_key_go_on_to_the_next_refusal(db, kafka, small_topic):
    ids = [send(db, small_topic, "a", value) for value in (TOO_LARGE, "1", TOO_LARGE, "2")]
    await_status(db, held=4, pending=0)
    with db.connect(autocommit=False) as connection:
        connection.execute("SELECT kproducer.discard(%s)", [ids[0]])
        db.sql("SELECT kproducer.wait(%s)", [send(db, small_topic, "b", "unhindered")])
        connection.rollback()
    assert len(held(db)) == 4

    assert db.value("SELECT kproducer.discard(%s)", [ids[0]]) == 1
    wait_until(lambda: [row[0] for row in held(db)] == ids[2:])
    assert db.value("SELECT kproducer.discard(%s)", [ids[0]]) == 0
    db.sql("SELECT kproducer.wait(%s)", [ids[1]])
    assert db.value("SELECT kproducer.discard(%s)", [ids[1]]) == 0
    assert db.value("SELECT kproducer.discard(%s)", [ids[2]]) == 1
    db.flush()
    assert values(kafka, small_topic) == ["unhindered", "1", "2"]
    assert db.value("SELECT count(*) FROM kproducer.outbox") == 3
    assert status(db).held == 0


def test_invalid_records_are_held_one_by_one(db, kafka, make_topic):
    compacted = make_topic(config={"cleanup.policy": "compact"})
    db.sql(
        "SELECT count(kafka_send(%s, nullif(n %% 3, 0), n)) FROM generate_series(1, 300) AS n",
        [compacted],
    )
    await_status(db, held=100, pending=0)
    assert numbers(kafka, compacted) == [n for n in range(1, 301) if n % 3]
    assert all("INVALID_RECORD" in error for _, _, error in held(db))
    assert db.value("SELECT kproducer.discard_topic(%s)", [compacted]) == 100
    db.flush()


def test_missing_topic_is_held_and_released_by_itself(db, kafka, topic, missing_topic):
    send_numbers(db, missing_topic, 1, 20_000, keys=500)
    send(db, missing_topic, None, 20_001)
    send(db, topic, None, "flows")
    assert values(kafka, topic, 1) == ["flows"]
    await_status(db, held=20_001, last_error=missing_topic)
    kafka.create_topic(missing_topic)
    send_numbers(db, missing_topic, 20_002, 30_000, keys=500)
    db.flush()
    assert numbers(kafka, missing_topic) == list(range(1, 30_001))


def test_order_per_key_survives_a_release_under_load_and_crashes(pg, db, kafka, missing_topic):
    with Writers(db, missing_topic) as writers:
        wait_until(lambda: status(db).held > 100)
        pg.kill_backend(db.relay_pid())
        wait_until(lambda: status(db).held > 300)
        kafka.create_topic(missing_topic, partitions=2)
        kafka.read(missing_topic, 1, committed=False)
        pg.kill_backend(db.relay_pid())
        await_status(db, held=0)
    writers.check(kafka)


def test_long_release_under_an_old_snapshot_reads_each_message_a_few_times(
    db, kafka, make_topic, missing_topic
):
    count = 100_000
    send_numbers(db, missing_topic, 1, count, keys=10_000)
    await_status(db, held=count, pending=0)
    db.connect().execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    make_topic(missing_topic)
    db.flush()
    assert numbers(kafka, missing_topic) == list(range(1, count + 1))
    db.sql("SELECT pg_terminate_backend(%s, 10000)", [db.relay_pid()])  # which reports as it ends
    query = "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = %s"
    assert count <= db.value(query, ["held_messages_lane"]) < 8 * count


def test_retry_during_a_long_release_keeps_the_order_of_its_key(
    proxied_db, proxy, kafka, make_topic, missing_topic
):
    db, count = proxied_db, 50_000
    send(db, missing_topic, "k", TOO_LARGE)
    send_numbers(db, missing_topic, 1, count, keys=10_000)
    send(db, missing_topic, "k", "last")
    await_status(db, held=count + 2, pending=0)
    db.configure({"batch.size": 8000})
    proxy.delay = 0.005
    make_topic(missing_topic, config={"max.message.bytes": 10_000})
    wait_until(lambda: status(db).held < count)
    raise_limit_and_retry(db, kafka, missing_topic)
    sent = [record.value.decode() for record in kafka.read(missing_topic) if record.key == b"k"]
    assert sent == [TOO_LARGE, "last"]


def test_missing_partition_holds_only_its_own_keys(db, kafka, topic):
    db.sql("SELECT kafka_send(%s, 'a', 'first', partition => 1)", [topic])
    db.sql("SELECT kafka_send(%s, 'a', 'second', partition => 1)", [topic])
    send(db, topic, "b", "other key")
    send(db, topic, None, "no key")
    await_status(db, held=2, pending=0)
    assert values(kafka, topic) == ["other key", "no key"]
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    db.flush()
    assert values(kafka, topic, 4)[2:] == ["first", "second"]


def test_only_the_message_with_the_wrong_partition_need_be_discarded(db, kafka, topic):
    wrong = db.value("SELECT kafka_send(%s, 'a', 'wrong', partition => 17)", [topic])
    db.sql("SELECT kafka_send(%s, 'a', 'chosen', partition => 0)", [topic])
    send(db, topic, "a", "hashed")
    await_status(db, held=3, pending=0)
    assert not db.value("SELECT kproducer.flush('1.5 s')")
    error = f'topic "{topic}" has no partition 17, only 0 to 0'
    behind = f"held behind message {wrong}"
    assert db.sql("SELECT error FROM kproducer.held ORDER BY id") == [
        (error,),
        (behind,),
        (behind,),
    ]
    db.sql("SELECT kproducer.discard(%s)", [wrong])
    db.flush(20)
    assert values(kafka, topic) == ["chosen", "hashed"]


def test_lowered_request_size_holds_what_is_already_stored(db, kafka, topic):
    pause(db)
    send(db, topic, "a", TOO_LARGE)
    db.configure({"max.request.size": 10_000})
    db.sql("SELECT kproducer.resume()")
    await_status(db, held=1, last_error="max.request.size")
    db.configure({"max.request.size": None})
    db.sql("SELECT kproducer.retry_topic(%s)", [topic])
    assert values(kafka, topic, 1) == [TOO_LARGE]


def test_held_messages_outlive_retention(db, kafka, missing_topic):
    db.configure({"retention.ms": 0})
    sent = send(db, missing_topic, "a", "kept")
    await_status(db, held=1)
    reclaimed = "SELECT max(reclaimed_until_us) > 0 FROM kproducer.segments"
    wait_until(lambda: db.value(reclaimed))
    assert [row[0] for row in held(db)] == [sent]
    kafka.create_topic(missing_topic)
    assert values(kafka, missing_topic, 1) == ["kept"]
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.released_messages") == 0)


@pytest.mark.parametrize("name", ["", "two words", "größe", "x" * 300], ids=len)
def test_captured_row_with_an_impossible_topic_is_held(db, kafka, topic, name):
    db.sql("""CREATE TABLE outbox (id uuid, aggregatetype text, aggregateid text, type text,
                                   payload jsonb)""")
    options = '{"route.topic.replacement": "${routedByValue}"}'
    db.sql("SELECT kproducer.capture('outbox', format => 'outbox', options => %s)", [options])
    for route in (name, topic):
        db.sql("INSERT INTO outbox VALUES (gen_random_uuid(), %s, 'k', 't', '1')", [route])
    assert values(kafka, topic, 1) == ["1"]
    await_status(db, held=1, pending=0)
    assert db.value("SELECT kproducer.discard(id) FROM kproducer.held") == 1


def test_reason_for_a_hold_shows_a_monitor_and_the_log_no_value(db, topic):
    logged = len(db.cluster.log())
    db.sql("CREATE TABLE t (id int PRIMARY KEY, card text)")
    db.sql("SELECT kproducer.capture('t', %s, condition => 'card::int > 0')", [topic])
    db.sql("INSERT INTO t VALUES (1, %s)", ["4111-1111"])
    await_status(db, held=1, last_error="condition")
    assert "4111-1111" in held(db)[0][2]
    db.sql("SET ROLE kproducer_monitor")
    assert held(db)[0][2] == "the condition of the capture failed on this row"
    assert "4111-1111" not in status(db).last_error + db.cluster.log()[logged:]
    db.sql("RESET ROLE")
