"""kafka_send_at: messages that wait for their time, and cancelling them."""

import random
import re
import threading
import time
from datetime import timedelta

import psycopg
import pytest

from harness import Postgres, wait_until
from harness.outbox import await_status, memory_mb, numbers, pause, send, status, values
from harness.source import STOCK_SETTINGS, create_source

pytestmark = pytest.mark.exactly_once

STATES = "SELECT state, count(*) FROM kproducer.outbox GROUP BY 1 ORDER BY 1"
MANY = """SELECT n, kafka_send_at(now() + {delay}, '{topic}', n, n) AS id
    FROM generate_series(1, {count}) AS n"""


def after(db, seconds):
    return db.value("SELECT clock_timestamp()") + timedelta(seconds=seconds)


def send_at(on, when, topic, value):
    query = "SELECT kafka_send_at(%s, %s, 'key', %s)"
    if hasattr(on, "value"):
        return on.value(query, [when, topic, value])
    return on.execute(query, [when, topic, value]).fetchone()[0]


def state(db, message):
    return db.sql("SELECT state FROM kproducer.outbox WHERE id = %s", [message])


def discard(db, message):
    return db.value("SELECT kproducer.discard(%s)", [message])


def test_waits_for_its_time_and_delays_nothing(db, kafka, topic):
    await_status(db, state="idle")
    when = after(db, 1)
    later = send_at(db, when, topic, "later")
    far = send_at(db, after(db, 3600), topic, "far")
    send(db, topic, "key", "now")
    db.flush()
    assert (state(db, far), status(db).pending) == ([("scheduled",)], 0)
    with pytest.raises(psycopg.errors.QueryCanceled, match="still scheduled"):
        db.sql("SELECT kproducer.wait(%s, '10 ms')", [far])

    [(_, _, offset)] = db.sql("SELECT * FROM kproducer.wait(%s)", [later])
    assert db.value("SELECT delivered_at FROM kproducer.outbox WHERE id = %s", [later]) >= when
    first, second = kafka.read(topic, 2)
    assert (first.value, second.value, second.offset) == (b"now", b"later", offset)
    assert second.header("id").decode() == str(later)
    shown = db.value("SELECT event_time FROM kproducer.outbox WHERE id = %s", [later])
    assert timedelta(0) <= when - shown < timedelta(milliseconds=1)
    assert db.sql(STATES) == [("delivered", 2), ("scheduled", 1)]


def test_order_is_time_then_commit_then_call(db, kafka, topic):
    pause(db)
    early, late = after(db, -2), after(db, -1)
    with db.connect(autocommit=False) as first, db.connect(autocommit=False) as second:
        for connection, when, number in [
            (second, late, 5),
            (second, early, 2),
            (first, late, 3),
            (first, late, 4),
            (first, early, 1),
        ]:
            send_at(connection, when, topic, number)
        first.commit()
    assert db.sql(STATES) == [("scheduled", 5)]
    assert (
        2 <= db.value("SELECT value FROM kproducer.metrics WHERE name = 'scheduled-overdue'") < 60
    )
    assert not db.value("SELECT kproducer.flush('0 s')")
    assert db.value("SELECT kproducer.flush('0 s', topic => 'other')")
    db.sql("SELECT kproducer.resume()")
    db.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4, 5]


def test_follows_savepoints_and_is_cancelled_before_its_commit(db, kafka, topic):
    now = after(db, 0)
    db.sql("BEGIN; SAVEPOINT a")
    send_at(db, now, topic, -1)
    db.sql("ROLLBACK TO a")
    kept, cancelled = send_at(db, now, topic, 1), send_at(db, now, topic, -2)
    db.sql("SAVEPOINT b")
    send_at(db, now, topic, -3)
    assert (discard(db, kept), state(db, kept)) == (1, [])
    assert db.value("SELECT kproducer.purge(true)") == 2
    db.sql("ROLLBACK TO b")
    assert (discard(db, cancelled), discard(db, cancelled)) == (1, 0)
    send(db, topic, None, 0)
    assert (db.sql(STATES), state(db, kept)) == ([("staged", 2)], [("staged",)])
    db.sql("COMMIT; BEGIN")
    send_at(db, now, topic, -4)
    db.sql("ROLLBACK")
    db.flush()
    assert numbers(kafka, topic) == [0, 1]


def test_open_transactions_delay_only_their_own(db, kafka, topic):
    pause(db)
    now = after(db, 0)
    spared, cancelled = send_at(db, now, topic, 3), send_at(db, now, topic, -1)
    send_at(db, now, topic, 1)
    db.sql("BEGIN")
    send_at(db, now, topic, 2)
    db.sql("PREPARE TRANSACTION 'scheduling'")
    with db.connect(autocommit=False) as one, db.connect(autocommit=False) as other:
        for connection, message in ((one, spared), (other, cancelled)):
            assert connection.execute("SELECT kproducer.discard(%s)", [message]).fetchone() == (1,)
        db.sql("SELECT kproducer.resume()")
        try:
            assert numbers(kafka, topic, 1) == [1]
        finally:
            db.sql("COMMIT PREPARED 'scheduling'")
        assert numbers(kafka, topic, 2) == [1, 2]
        one.rollback()
    db.flush()
    assert numbers(kafka, topic) == [1, 2, 3]


def test_discard_says_whether_it_was_in_time(db, kafka, topic):
    await_status(db, state="idle")
    chance, published = random.Random(1), []
    for number in range(300):
        message = send_at(db, after(db, chance.uniform(-0.002, 0.004)), topic, number)
        time.sleep(chance.uniform(0, 0.002) if number % 50 else 0.2)
        if not discard(db, message):
            published.append(number)
    db.flush()
    assert numbers(kafka, topic) == published
    assert 0 < len(published) < 300


def test_found_by_id_before_and_after_its_time(db, topic):
    """Serials of plain and scheduled messages are mixed, and some messages span chunks."""
    pause(db)
    db.sql(f"""SELECT setseed(0.5); CREATE TABLE sent AS
        SELECT value, CASE WHEN n % 7 = 0 THEN kafka_send('{topic}', n, value) ELSE kafka_send_at(
            now() - interval '1 s' * CASE WHEN n < 9000 THEN random() ELSE 0 END,
            '{topic}', n, value) END AS id
        FROM generate_series(1, 12000) AS n,
            repeat(md5(n::text), CASE WHEN n % 500 = 1 THEN 700 ELSE 2 END) AS value""")
    found = """SELECT state, count(*) FROM (
        SELECT (SELECT state FROM kproducer.outbox o
            WHERE o.id = s.id AND kproducer.readable(o.value) = s.value) FROM sent s) AS each
        GROUP BY 1 ORDER BY 1"""
    assert db.sql(found) == [("pending", 1714), ("scheduled", 10286)]
    db.sql("SELECT kproducer.resume()")
    db.flush()
    assert db.sql(found) == [("delivered", 12000)]
    db.sql("SELECT kproducer.purge()")
    assert db.sql(found) == [(None, 12000)]


def test_refused_message_is_held(db, kafka, make_topic):
    topic = make_topic(config={"max.message.bytes": 2000})
    message = send_at(db, after(db, 0), topic, random.Random(1).randbytes(20000))
    await_status(db, held=1)
    assert (state(db, message), discard(db, message), db.sql(STATES)) == ([("held",)], 1, [])


def test_corrupt_row_stops_no_other_sending(db, kafka, topic):
    pause(db)
    send_at(db, after(db, -1), topic, -1)
    send_at(db, after(db, 0), topic, 2)
    db.sql("""UPDATE kproducer.scheduled_messages SET message = 'x'
        WHERE deliver_us = (SELECT min(deliver_us) FROM kproducer.scheduled_messages);
        SELECT kproducer.resume()""")
    await_status(db, last_error="is corrupt")
    send(db, topic, None, 1)
    assert numbers(kafka, topic, 1) == [1]
    db.sql("DELETE FROM kproducer.scheduled_messages WHERE message = 'x'")
    assert numbers(kafka, topic, 2) == [1, 2]


def test_once_and_in_order_through_crashes(pg, db, kafka, topic):
    db.sql(MANY.format(delay="n * interval '100 us'", topic=topic, count=30000))
    delivered = "SELECT count(*) FROM kproducer.outbox WHERE state = 'delivered'"
    for goal in (1000, 9000, 20000):
        wait_until(lambda goal=goal: db.value(delivered) >= goal)
        pg.crash()
    assert numbers(kafka, topic, 30000) == list(range(1, 30001))
    db.flush()
    assert db.sql(STATES) == [("delivered", 30000)]


def test_restored_dump_moves_nothing_until_resumed(pg, db, make_db, kafka, topic):
    pause(db)
    message = send_at(db, after(db, 0), topic, 1)
    copy = make_db(extension=False)
    pg.run("psql", "-Xv", "ON_ERROR_STOP=1", "-d", copy.name, input=pg.run("pg_dump", db.name))
    copy.sql("DELETE FROM kproducer.pauses")
    send_at(copy, after(db, 0), topic, 2)
    assert not copy.value("SELECT kproducer.flush('300 ms')")
    assert copy.sql(STATES) == [("scheduled", 2)]
    copy.sql("SELECT kproducer.resume(force => true)")
    copy.flush()
    assert (numbers(kafka, topic), state(copy, message)) == ([1, 2], [("delivered",)])


@pytest.mark.soak
def test_clone_moves_nothing_and_a_promoted_standby_goes_on(make_pg, kafka, topic):
    primary = make_pg()
    db = primary.admin
    db.sql("CREATE EXTENSION kproducer")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    send_at(db, after(db, 0), topic, 1)
    db.flush()
    standby, clone = primary.standby(), primary.base_backup().start()
    send_at(clone.admin, after(db, 0), topic, -1)
    await_status(clone.admin, state="paused")
    assert clone.admin.sql(STATES) == [("delivered", 1), ("scheduled", 1)]

    send_at(db, after(db, 3), topic, 2)
    standby.wait_for_replay(primary)
    primary.stop("immediate")
    standby.promote()
    assert numbers(kafka, topic, 2) == [1, 2]


def test_counts_as_undelivered(pg, db, kafka, topic):
    db.configure({"bootstrap.servers": kafka.bootstrap}, producer="audit")
    schedule = "SELECT kafka_send_at(now() + '1 h', 't', 1, 2, producer => 'audit')"
    db.sql(f"{schedule}; {schedule}")
    assert (
        'producer="audit"} 2\n'
        in re.search(
            r"(kproducer_scheduled_messages\{.*\n)+", db.value("SELECT kproducer.prometheus()")
        )[0]
    )
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="undelivered"):
        db.sql("SELECT kproducer.drop_producer('audit')")
    with db.connect(autocommit=False) as connection:
        warnings = []
        connection.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        connection.execute("DROP EXTENSION kproducer")
        connection.rollback()
    assert warnings == ["dropping extension kproducer deletes 2 undelivered messages"]
    assert db.sql("SELECT kproducer.purge(), kproducer.purge(true, 'default')") == [(0, 0)]
    assert db.value("SELECT kproducer.purge(true)") == 2
    assert '"audit": role "postgres" purged undelivered messages of topic "t": 2' in pg.log()

    with db.connect(autocommit=False) as connection:
        connection.execute(schedule)
        db.sql("SELECT kproducer.drop_producer('audit')")
        with pytest.raises(psycopg.Error, match="producer has been dropped"):
            connection.commit()


def test_same_in_the_sql_edition(db):
    shown = """SELECT topic, key, value, headers, event_time, state
        FROM kproducer.outbox WHERE id = %s"""
    far = "'2100-01-02 03:04:05.678901+00'"

    def outcome(edition, arguments):
        try:
            with edition.connect(autocommit=False) as connection:
                (message,) = connection.execute(f"SELECT kafka_send_at({arguments})").fetchone()
                staged = connection.execute(shown, [message]).fetchall()
                (other,) = connection.execute(f"SELECT kafka_send_at({arguments})").fetchone()
                in_time = connection.execute("SELECT kproducer.discard(%s)", [other]).fetchall()
        except psycopg.Error as error:
            return error.sqlstate, error.diag.message_primary, error.diag.message_hint
        return [
            staged,
            in_time,
            edition.sql(shown, [message]),
            edition.sql("SELECT pending, kproducer.flush('0 s') FROM kproducer.status"),
            discard(edition, message),
            discard(edition, message),
            edition.sql(STATES),
        ]

    with Postgres(STOCK_SETTINGS) as stock:
        source = create_source(stock)
        for arguments in [
            f"{far}, 't', 'v'",
            f"{far}, 't', 5",
            f"{far}, 't', 'k', 'v'",
            f"{far}, 't', 'k', ROW(1, 'a')",
            f"{far}, 't', 1.5, 'v', '{{\"a\": 1}}', 0, '2020-01-01+00', 'default'",
            f"topic => 't', key => 1, value => NULL::bytea, deliver_at => {far}",
            "NULL, 't', 'v'",
            "'infinity', 't', 'v'",
            "'-infinity', 't', 1, 2",
            f"{far}, NULL, 'v'",
            f"{far}, 'a b', 'v'",
            f"{far}, 't', 1, 2, partition => -1",
            f"{far}, 't', 1, 2, event_time => 'infinity'",
        ]:
            assert outcome(source, arguments) == outcome(db, arguments), arguments


@pytest.mark.soak
def test_is_prompt_on_an_idle_server(db, kafka, topic):
    send(db, topic, None, "first")
    db.flush()
    delays = []
    for number in range(21):
        when = after(db, 0.05 + number * 0.03)
        message = send_at(db, when, topic, number)
        db.sql("SELECT kproducer.wait(%s)", [message])
        delays.append((after(db, 0) - when).total_seconds())
    print("delays in ms:", [round(delay * 1000) for delay in sorted(delays)])
    assert min(delays) >= 0 and sorted(delays)[10] < 0.1
    assert len(values(kafka, topic)) == 22


@pytest.mark.soak
@pytest.mark.parametrize("delay", ["interval '0'", "-random() * interval '1 s'"])
def test_a_million_at_once_beside_millions_that_wait(db, topic, delay):
    def blocks_read():
        return db.value("""SELECT heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read
            FROM pg_statio_all_tables WHERE relname = 'scheduled_messages'""")

    def schedule(delay, count):
        with db.connect() as connection:
            many = MANY.format(delay=delay, topic=topic, count=count)
            connection.execute(f"SELECT count(id) FROM ({many}) AS many")

    db.sql("ALTER TABLE kproducer.scheduled_messages SET (autovacuum_enabled = off)")
    schedule("interval '1 day'", 2_000_000)
    time.sleep(2)
    before = blocks_read()
    time.sleep(3)
    assert blocks_read() - before < 50

    pause(db)
    schedule(delay, 1_000_000)
    relay, peak, is_done = db.relay_pid(), [0], threading.Event()

    def watch():
        while not is_done.wait(0.05):
            peak.append(memory_mb(relay))

    watcher = threading.Thread(target=watch)
    # An old snapshot keeps every deleted row in the index.
    with db.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        watcher.start()
        start = time.perf_counter()
        try:
            db.sql("SELECT kproducer.resume(force => true)")
            db.flush(300)
        finally:
            is_done.set()
            watcher.join()
        print(f"{1e6 / (time.perf_counter() - start):,.0f} a second in {max(peak):.0f} MB")
    assert max(peak) < 100
    assert db.sql(STATES) == [("delivered", 1_000_000), ("scheduled", 2_000_000)]
