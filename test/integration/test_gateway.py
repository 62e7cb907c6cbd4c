"""A gateway publishes what a plain role sends on a server with no library."""

import json
import signal

import psycopg
import pytest

from harness import Database, Postgres, wait_until
from harness.checks import failures
from harness.ledger import Writers
from harness.outbox import await_status, numbers, pause, send, send_numbers, status, values
from harness.pgbouncer import start_pgbouncer
from harness.process import HOST, held_port
from harness.source import SQL_EDITION, STOCK_SETTINGS, create_source, source_url

pytestmark = pytest.mark.exactly_once


@pytest.fixture(scope="module")
def stock():
    with Postgres(STOCK_SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def make_gateway(kafka, make_db):
    def make(url, bootstrap=None, cluster=None, **settings):
        db = cluster.create_database() if cluster else make_db()
        db.configure({"bootstrap.servers": bootstrap or kafka.bootstrap, "source.url": url})
        return db

    return make


@pytest.fixture
def gateway(source, make_gateway):
    return make_gateway(source_url(source))


def puller_pid(gateway):
    query = """SELECT pid FROM pg_stat_activity
               WHERE backend_type = 'kproducer puller' AND datname = current_database()"""
    return wait_until(lambda: gateway.value(query), what="a puller")


def stored_rows(source):
    tables = ("messages", "scheduled_messages", "transactions", "batches")
    return sum(source.value(f"SELECT count(*) FROM kproducer.{table}") for table in tables)


def test_message_arrives_as_from_the_extension(source, gateway, db, kafka, make_topic):
    call = """SELECT kafka_send(%s, 7, ROW(1, 'é'), '[{"a": "b"}, {"a": null}]', 1, '2024-06-01')"""
    records = []
    for sender in (source, db):
        topic = make_topic(partitions=3)
        sent = sender.value(call, [topic])
        sender.flush()
        [record] = kafka.read(topic)
        assert record.headers.pop(0) == ("id", str(sent).encode())
        records.append(record)
    assert records[0] == records[1]
    assert stored_rows(source) == 0
    assert source.value("SELECT gateway_seen_at FROM kproducer.status")


def test_ids_can_be_looked_up_at_the_gateway(source, gateway, topic):
    send_all = "SELECT kafka_send(%s, n) FROM generate_series(1, 500) n"
    ids = [sent for (sent,) in source.sql(send_all, [topic])]
    source.flush()
    for offset in (0, 250, 499):
        found = "SELECT kafka_offset FROM kproducer.outbox WHERE id = %s"
        assert gateway.value(found, [ids[offset]]) == offset


SERIALIZED = {
    "long": ["5::bigint", "'6'", "7.0", "'x'", "ROW(1)"],
    "double": ["0.1::float8", "1.5::real", "2::money"],
    "uuid": ["'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid"],
    "json": ["'a\"b'", "now() - now()", "ROW(1, true)", "ARRAY[1]", "'\\x01'::bytea", "1.50"],
    "string": ["ROW(1, 'a')", "point(1, 2)", "'\\xff'::bytea", "true"],
    "bytes": ["'\\xff'::bytea", "'{\"a\":1}'::jsonb", "5", "ROW(1)"],
}


@pytest.mark.parametrize("serializer", SERIALIZED)
def test_serializer_gives_the_same_bytes_or_holds(source, gateway, db, topic, serializer):
    pause(db)
    for producer in (gateway, db):
        producer.configure({"value.serializer": serializer}, topic=topic)
    shown, same = "SELECT state, value, error FROM kproducer.outbox WHERE id = %s", 0
    for value in SERIALIZED[serializer]:
        call = f"SELECT kafka_send('{topic}', NULL, {value})"
        try:
            expected = db.sql(shown, [db.value(call)])[0][1]
        except psycopg.Error:
            expected = None
        sent = source.value(call)
        wait_until(lambda: not source.value("SELECT pending FROM kproducer.status"))
        [(state, published, error)] = gateway.sql(shown, [sent])
        if state == "held":
            assert "cannot serialize the value" in error
            assert expected is None or "money" in value
        else:
            assert (state, published) == ("delivered", expected), value
            same += 1
    assert same > 0


def test_failing_interceptor_holds_one_key_until_it_is_pulled_anew(source, gateway, kafka, topic):
    interceptor = """CREATE OR REPLACE FUNCTION vet(m kproducer.message) RETURNS kproducer.message
        LANGUAGE plpgsql AS $$ BEGIN ASSERT m.value <> '{}', 'no good'; RETURN m; END $$"""
    gateway.sql(interceptor.format("bad"))
    gateway.configure({"interceptors.on.send": "public.vet"})
    with source.connect() as connection, connection.transaction():
        for key, value in [(1, "first"), (1, "bad"), (1, "behind"), (2, "other")]:
            send(connection, topic, key, value)
    wait_until(lambda: source.sql("SELECT pending, held FROM kproducer.status") == [(0, 2)])
    assert values(kafka, topic) == ["first", "other"]
    assert gateway.value("SELECT count(*) FROM kproducer.held WHERE error ~ 'no good'") >= 1

    gateway.sql(interceptor.format("nothing"))
    gateway.sql("SELECT kproducer.resume(force => true)")
    source.flush()
    assert values(kafka, topic) == ["first", "other", "bad", "behind"]
    await_status(gateway, held=0, pending=0)


def test_held_messages_stay_at_the_source_until_decided(source, gateway, kafka, make_topic):
    topic = make_topic(config={"max.message.bytes": 1000})
    large = [send(source, topic, key, f"{key}" * 2000) for key in (1, 2)]
    send(source, topic, 1, "behind")
    send(source, topic, 3, "free")
    wait_until(lambda: source.sql("SELECT pending, held FROM kproducer.status") == [(0, 3)])
    assert not source.value("SELECT kproducer.flush('0')")

    assert gateway.value("SELECT kproducer.discard(%s)", [large[1]]) == 1
    wait_until(lambda: source.value("SELECT held FROM kproducer.status") == 2)
    kafka.alter_topic(topic, {"max.message.bytes": 100_000})
    gateway.sql("SELECT kproducer.retry_topic(%s)", [topic])
    source.flush()
    assert values(kafka, topic) == ["free", "1" * 2000, "behind"]
    wait_until(lambda: gateway.value("SELECT count(*) FROM kproducer.batches") == 0)


def test_open_and_prepared_transactions_delay_only_themselves(source, gateway, kafka, topic):
    snapshot, prepared = source.connect(autocommit=False), source.connect()
    send(snapshot, topic, 0, "open")
    prepared.execute(f"BEGIN; SELECT kafka_send('{topic}', 'prepared'); PREPARE TRANSACTION 'p'")
    for value in ("one", "two"):
        send(source, topic, 0, value)
        source.flush()
    prepared.execute("COMMIT PREPARED 'p'")
    source.flush()
    snapshot.commit()
    source.flush()
    assert values(kafka, topic) == ["one", "two", "prepared", "open"]


def test_scheduled_messages_go_in_order_of_time(source, gateway, kafka, topic):
    schedule = "SELECT kafka_send_at(%s::timestamptz + %s::interval, %s, 0, %s::text)"
    start = source.value("SELECT now() + '1 s'")
    plan = [("200 ms", "last"), ("0", "first"), ("0", "second"), ("100 ms", "never"), ("1 h", "x")]
    ids = [source.value(schedule, [start, delay, topic, value]) for delay, value in plan]
    send(source, topic, 0, "at once")
    assert source.value("SELECT kproducer.discard(%s)", [ids[3]]) == 1
    source.flush()
    records = kafka.read(topic, 2)
    assert source.value("SELECT now()") >= start
    records = kafka.read(topic, 4)
    assert [record.value for record in records] == [b"at once", b"first", b"second", b"last"]
    assert records[1].timestamp == int(start.timestamp() * 1000)
    assert source.value("SELECT kproducer.discard(%s)", [ids[0]]) == 0
    source.flush()
    assert source.sql("SELECT id, state FROM kproducer.outbox") == [(ids[4], "scheduled")]


def test_idle_gateway_writes_nothing_and_an_outage_leaves_nothing_open(
    source, make_gateway, proxy, kafka, topic
):
    gateway = make_gateway(source_url(source), proxy.bootstrap)
    send_numbers(source, topic, 1, 1)
    source.flush()
    admin = source.cluster.admin
    polled_at = "SELECT max(query_start) FROM pg_stat_activity WHERE usename = 'gateway'"
    next_xid = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    before = admin.value(next_xid)
    for _ in range(5):
        last = admin.value(polled_at)
        wait_until(lambda last=last: admin.value(polled_at) > last)
    assert admin.value(next_xid) == before

    proxy.black_hole()
    send_numbers(source, topic, 2, 3)
    await_status(gateway, pending=2)
    state = "SELECT state FROM pg_stat_activity WHERE usename = 'gateway'"
    wait_until(lambda: admin.sql(state) == [("idle",)])
    proxy.heal()
    source.flush()
    assert numbers(kafka, topic) == [1, 2, 3]


def test_through_pgbouncer_with_hostile_defaults(source, make_gateway, kafka, topic, cleanup):
    for setting in ("default_transaction_isolation = serializable", "search_path = ''"):
        source.sql(f'ALTER DATABASE "{source.name}" SET {setting}')
    port = start_pgbouncer(Database(source.cluster, source.name, "gateway"), cleanup)
    make_gateway(f"host=localhost port={port} user=gateway dbname={source.name}")
    for first in range(1, 3000, 1000):
        send_numbers(source, topic, first, first + 999)
    source.flush()
    assert numbers(kafka, topic) == list(range(1, 3001))


def test_exactly_once_through_crashes(make_pg, make_gateway, kafka, make_topic):
    source = create_source(make_pg(STOCK_SETTINGS))
    gateway = make_gateway(source_url(source), cluster=make_pg())
    faults = [
        lambda: gateway.cluster.signal_backend(puller_pid(gateway), signal.SIGTERM),
        lambda: gateway.cluster.signal_backend(gateway.relay_pid(), signal.SIGTERM),
        gateway.cluster.crash,
        source.cluster.crash,
    ]
    with Writers(source, make_topic(partitions=3)) as writers:
        for fault in faults * 2:
            goal = writers.commits + 30
            wait_until(lambda goal=goal: writers.commits > goal)
            source.flush()
            fault()
    writers.check(kafka)


@pytest.mark.parametrize("synchronous", [True, False])
def test_failover_of_the_source(make_pg, make_gateway, kafka, make_topic, synchronous):
    source = create_source(primary := make_pg(STOCK_SETTINGS))
    standby = primary.standby()
    if synchronous:
        primary.set({"synchronous_standby_names": "standby"})
    make_gateway(source_url(source, standby.port, primary.port))
    with Writers(source, make_topic(partitions=3)) as writers:
        wait_until(lambda: writers.commits > 50)
        source.flush()
        if not synchronous:
            standby.wait_for_replay(primary)
            standby.set({"primary_conninfo": ""})
            wait_until(lambda: not primary.admin.sql("SELECT FROM pg_stat_replication"))
            goal = writers.commits + 50
            wait_until(lambda: writers.commits > goal)
        primary.stop("immediate")
        standby.promote()
        writers.db, goal = Database(standby, source.name, "app"), writers.commits + 50
        wait_until(lambda: writers.commits > goal)
    if synchronous:
        writers.check(kafka)
    else:
        assert writers.faults(kafka)["lost"] == 0


def test_nothing_is_published_before_the_standby_has_it(make_pg, make_gateway, kafka, topic):
    source = create_source(primary := make_pg(STOCK_SETTINGS))
    gateway = make_gateway(source_url(source))
    send_numbers(source, topic, 1, 1)
    source.flush()
    primary.set({"synchronous_standby_names": "standby"})
    wait_until(lambda: source.value("SHOW synchronous_standby_names"))
    source.sql("SET synchronous_commit = off")
    cancel = """SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity
                WHERE usename = 'gateway' AND wait_event = 'SyncRep'"""
    primary.admin.sql("SET synchronous_commit = off; CHECKPOINT")
    send_numbers(source, topic, 2, 2)
    for _ in range(2):
        wait_until(lambda: primary.admin.value(cancel))
        await_status(gateway, last_error="a commit was cancelled")
    assert numbers(kafka, topic) == [1]
    primary.standby()
    source.flush()
    assert numbers(kafka, topic) == [1, 2]


def test_new_gateway_goes_on_from_a_lost_one(source, make_pg, make_gateway, kafka, make_topic):
    topic = make_topic(config={"max.message.bytes": 1000})
    lost = make_gateway(source_url(source), cluster=make_pg())
    send(source, topic, "held", "x" * 2000)
    with Writers(source, make_topic(partitions=3)) as writers:
        wait_until(lambda: writers.commits > 100 and status(lost).held == 1)
        lost.cluster.stop("immediate")
        kafka.alter_topic(topic, {"max.message.bytes": 100_000})
        make_gateway(source_url(source))
        source.flush()
    faults = writers.faults(kafka)
    assert (faults["lost"], faults["phantom"], faults["out_of_order"]) == (0, 0, 0)
    assert values(kafka, topic) == ["x" * 2000]
    ids = {record.value: record.header("id") for record in kafka.read(*writers.topics)}
    assert all(ids[record.value] == record.header("id") for record in kafka.read(*writers.topics))


def test_one_of_two_publishes_and_a_replaced_one_drops_its_copies(
    source, make_pg, make_gateway, proxy, kafka, topic
):
    first = make_gateway(source_url(source), proxy.bootstrap, cluster=make_pg())
    send_numbers(source, topic, 1, 10)
    source.flush()
    second = make_gateway(source_url(source), cluster=make_pg())
    await_status(second, state="standby", detail="another gateway")
    send_numbers(source, topic, 11, 20)
    source.flush()
    assert second.value("SELECT count(*) FROM kproducer.outbox") == 0

    proxy.black_hole()
    send_numbers(source, topic, 21, 30)
    await_status(first, pending=10)
    first.cluster.stop()
    send_numbers(source, topic, 31, 40)
    source.flush()
    second.cluster.stop()
    proxy.heal()
    first.cluster.start()
    send_numbers(source, topic, 41, 50)
    source.flush()
    assert numbers(kafka, topic) == list(range(1, 51))
    await_status(first, pending=0, state="idle")


def test_staging_copy_is_left_alone(source, gateway, make_gateway, stock, cleanup, kafka, topic):
    send_numbers(source, topic, 1, 1)
    source.flush()
    pause(gateway)
    send_numbers(source, topic, 2, 2)
    staging = stock.create_database(extension=False)
    cleanup.callback(stock.drop_database, staging)
    stock.run(
        "psql", "-v", "ON_ERROR_STOP=1", staging.name, input=stock.run("pg_dump", source.name)
    )
    other = make_gateway(source_url(staging))
    await_status(other, state="paused", detail="may be a copy")
    gateway.sql("SELECT kproducer.resume()")
    source.flush()
    assert numbers(kafka, topic) == [1, 2]

    staging.sql("SELECT kproducer.purge(undelivered => true); DELETE FROM kproducer.gateways")
    send_numbers(staging, topic, 3, 3)
    staging.flush()
    send_numbers(source, topic, 4, 4)
    source.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4]


def test_moved_source_goes_on_after_resume(source, gateway, kafka, topic):
    send_numbers(source, topic, 1, 1)
    source.flush()
    gateway.configure({"source.url": source_url(source).replace(HOST, "localhost")})
    await_status(gateway, state="paused", hint="resume()")
    send_numbers(source, topic, 2, 2)
    gateway.sql("SELECT kproducer.resume()")
    source.flush()
    assert numbers(kafka, topic) == [1, 2]


def test_status_and_diagnose_name_the_problem(stock, make_gateway, cleanup):
    def assert_named(problem):
        assert "gateway-secret" not in json.dumps(vars(await_status(gateway, detail=problem)))
        [(step, detail, hint)] = failures(gateway)
        assert step == "source" and problem in f"{detail} {hint}"

    ready = create_source(stock)
    plain = stock.create_database(options="OWNER app", extension=False)
    for database in (ready, plain):
        cleanup.callback(stock.drop_database, database)
    gateway = make_gateway(source_url(plain, cleanup.enter_context(held_port())))
    assert_named("could not connect to the source")
    gateway.configure({"source.url": source_url(plain)})
    assert_named("does not have the SQL edition")
    plain.sql(SQL_EDITION.replace("this_version CONSTANT integer := ", "this_version int := 1 + "))
    assert_named("grant_duty('gateway', 'gateway')")
    plain.sql("SELECT kproducer.grant_duty('gateway', 'gateway')")
    assert_named("Upgrade the gateway")
    gateway.configure({"source.url": source_url(ready)})
    await_status(gateway, state="idle")
    assert failures(gateway) == []
    assert "gateway-secret" not in gateway.cluster.log()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:s3cret@s3cret@host/db",
        "postgresql://u:s3cret/s3cret@host/db",
        "postgresql://u:s3cret%@host/db",
        "host=h password=one s3cret",
        "postgresql://u:s3cret@host/db?pgbouncer=true",
    ],
)
def test_bad_url_is_refused_without_its_password(db, url):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="source.url") as refusal:
        db.configure({"source.url": url})
    assert "s3cret" not in str(refusal.value)


def test_admin_cannot_borrow_the_servers_identity(db, source):
    db.sql("SET ROLE kproducer_admin")
    url = source_url(source)
    for settings, problem in [
        ({"source.url": url.replace(":gateway-secret", "")}, "must have a password"),
        ({"source.url": f"{url}?sslkey=server.key"}, 'option "sslkey"'),
        ({"source.url": url, "source.password.required": False}, "permission denied"),
    ]:
        with pytest.raises(psycopg.Error, match=problem):
            db.configure(settings)
    db.configure({"source.url": url})
    await_status(db, detail="did not ask for the password")
    db.sql("RESET ROLE")
    db.configure({"source.url": url})
    await_status(db, state="idle")
    db.sql("SET ROLE kproducer_admin")
    db.configure({"source.url": f"{url}?application_name=again"})
    await_status(db, detail="did not ask for the password")


def test_tampered_rows_are_held_and_stop_nothing(source, gateway, kafka, topic):
    pause(gateway)
    changes = [
        "topic = 'no topic'",
        "partition = -5",
        "headers = '[1]'",
        "event_time = '-infinity'",
    ]
    for change in changes:
        source.sql(
            f"UPDATE kproducer.messages SET {change} WHERE id = %s",
            [send(source, topic, None, "x")],
        )
    send(source, topic, None, "good")
    gateway.sql("SELECT kproducer.resume()")
    wait_until(lambda: source.sql("SELECT pending, held FROM kproducer.status") == [(0, 4)])
    assert values(kafka, topic) == ["good"]
