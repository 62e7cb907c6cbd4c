"""Retry and discard: many in one statement, in savepoints, and on long chains."""

import pytest

from harness import wait_until
from harness.outbox import await_status, numbers, send, status, values

TOO_LARGE = "x" * 20_000
SMALL = {"max.message.bytes": 10_000}


def hold_chain(db, topic, length):
    send(db, topic, "k", TOO_LARGE)
    query = "SELECT count(kafka_send(%s, 'k', n)) FROM generate_series(1, %s::int) AS n"
    db.sql(query, [topic, length - 1])
    await_status(db, held=length, pending=0)


@pytest.mark.parametrize("order", ["", "ORDER BY id DESC"], ids=["oldest", "newest"])
@pytest.mark.parametrize("decision", ["discard", "retry"])
def test_deciding_on_each_message_of_a_chain_is_linear(db, make_topic, decision, order):
    count = 2000
    hold_chain(db, make_topic(config=SMALL), count)
    with db.connect(autocommit=False) as connection:
        query = (
            f"SELECT sum(kproducer.{decision}(id)) FROM (SELECT id FROM kproducer.held {order}) h"
        )
        assert connection.execute(query).fetchone() == (count,)
        read, written = connection.execute(
            """SELECT sum(pg_stat_get_xact_tuples_returned(oid)),
                      sum(pg_stat_get_xact_tuples_inserted(oid)
                          + pg_stat_get_xact_tuples_updated(oid))
               FROM pg_class WHERE relnamespace = 'kproducer'::regnamespace"""
        ).fetchone()
    assert written <= count
    assert read < 20 * count
    await_status(db, held=0 if decision == "discard" else count)


def test_decisions_follow_savepoints(db, kafka, make_topic):
    picky = make_topic(config=SMALL)
    hold_chain(db, picky, 4)
    first, second, third, _ = (row[0] for row in db.sql("SELECT id FROM kproducer.held"))
    with db.connect(autocommit=False) as connection:
        connection.execute("SELECT kproducer.discard(%s)", [second])
        for query in ("SELECT kproducer.retry(%s)", "SELECT kproducer.discard(%s)") * 2:
            connection.execute("SAVEPOINT s")
            assert connection.execute(query, [third]).fetchone()[0] == (
                3 if "retry" in query else 1
            )
            connection.execute("ROLLBACK TO s")
        connection.execute("SELECT kproducer.discard(%s)", [first])
        assert connection.execute("SELECT held FROM kproducer.status").fetchone() == (2,)
    db.flush()
    assert (numbers(kafka, picky), status(db).held) == ([2, 3], 0)


def test_long_chain_is_parked_again_whole_and_keeps_its_order(db, kafka, make_topic):
    picky, count = make_topic(config=SMALL), 20_000
    hold_chain(db, picky, count)
    assert db.value("SELECT kproducer.retry_topic(%s)", [picky]) == count
    wait_until(lambda: db.value("SELECT count(*) FROM kproducer.held") == count)
    assert values(kafka, picky) == []
    db.sql("SELECT kproducer.discard(id) FROM kproducer.held LIMIT 1")
    db.flush()
    assert numbers(kafka, picky) == list(range(1, count))


def test_interceptor_hears_of_a_refusal_behind_another(db, make_topic):
    db.sql("""CREATE TABLE heard (n serial, id uuid, state text, error text);
              CREATE FUNCTION hear(messages kproducer.outbox[]) RETURNS void LANGUAGE sql AS $$
                  INSERT INTO public.heard (id, state, error)
                  SELECT id, state, error FROM unnest(messages) $$""")
    db.configure({"interceptors.on.acknowledgement": "hear"})
    picky = make_topic(config=SMALL)
    ids = [send(db, picky, "a", value) for value in (TOO_LARGE, "1", TOO_LARGE, "2")]

    def heard(message):
        query = "SELECT coalesce(error, state) FROM heard WHERE id = %s ORDER BY n"
        return [text.split(":")[0] for (text,) in db.sql(query, [message])]

    wait_until(lambda: heard(ids[3]))
    db.sql("SELECT kproducer.discard(%s)", [ids[0]])
    wait_until(lambda: db.value("SELECT count(*) FROM heard") >= 7)
    refused = f'topic "{picky}" would answer MESSAGE_TOO_LARGE'
    behind_first, behind_third = (f"held behind message {ids[n]}" for n in (0, 2))
    assert [heard(message) for message in ids] == [
        [refused],
        [behind_first, "delivered"],
        [behind_first, refused],
        [behind_first, behind_third],
    ]

    db.sql("SELECT kproducer.retry(%s)", [ids[2]])
    wait_until(lambda: heard(ids[2]) == [behind_first, refused, refused])
