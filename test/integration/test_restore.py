"""Another database's outbox never mixes with that of a database that publishes."""

import pytest

from harness import wait_until
from harness.outbox import await_status, numbers, pause, send, send_numbers

REFUSAL = "cannot copy another outbox"


@pytest.mark.parametrize("option", ["--disable-triggers", "--inserts"])
def test_restore_into_a_configured_database(pg, db, make_db, kafka, topic, option):
    send_numbers(db, topic, 1, 3)
    db.flush()
    pause(db)
    send_numbers(db, topic, 4, 6)
    dump = pg.run("pg_dump", "--data-only", option, db.name)

    staging, logged = make_db(), len(pg.log())
    staging.configure({"bootstrap.servers": kafka.bootstrap})
    await_status(staging, state="idle")
    pg.run("psql", staging.name, input=dump)
    assert REFUSAL in pg.log()[logged:]
    assert staging.value("SELECT count(*) FROM kproducer.outbox") == 0
    send(staging, topic, 0, 7)
    staging.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 7]

    staging.sql("DROP EXTENSION kproducer; CREATE EXTENSION kproducer")
    pg.run("psql", "-v", "ON_ERROR_STOP=1", staging.name, input=dump)
    await_status(staging, state="paused", pending=3)


def test_configured_subscriber(make_pg, kafka, topic):
    pg = make_pg({"wal_level": "logical"})
    publisher, subscriber = pg.create_database(), pg.create_database()
    for db in (publisher, subscriber):
        db.configure({"bootstrap.servers": kafka.bootstrap})
    send_numbers(publisher, topic, 1, 3)
    publisher.flush()
    publisher.sql("CREATE PUBLICATION p FOR TABLE kproducer.chunks_0_0")
    publisher.sql("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    subscriber.sql(
        f"CREATE SUBSCRIPTION s CONNECTION '{publisher.dsn}' PUBLICATION p WITH (create_slot = off)"
    )
    wait_until(lambda: REFUSAL in pg.log(), what="the subscription to fail")
    assert subscriber.value("SELECT count(*) FROM kproducer.outbox") == 0
