"""Which server or database may publish: clones, successors, and copies that cost nothing."""

import psycopg
import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import Api, wait_until
from harness.outbox import await_status, numbers, pause, send, send_numbers, values
from harness.release import update

NAME = "transactional.id"


@pytest.fixture
def original(make_pg, proxy, topic):
    db = make_pg().admin
    db.sql("CREATE EXTENSION kproducer")
    db.configure({"bootstrap.servers": proxy.bootstrap, NAME: topic})
    send(db, topic, None, 1)
    db.flush()
    return db


def committed(kafka, group):
    consumer = Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": group})
    try:
        return consumer.committed([TopicPartition("kproducer.cursor", 0)], timeout=30)[0]
    finally:
        consumer.close()


def start_and_send(clone, topic):
    send(clone.start().admin, topic, None, -1)
    return clone.admin


def test_restored_backups_wait_while_the_original_is_down(original, kafka, topic):
    """One backup lacks messages of the original's first run, and both lack those of its second."""
    clones = [original.cluster.base_backup()]
    send(original, topic, None, 2)
    original.flush()
    clones.append(original.cluster.base_backup())
    original.cluster.stop()
    await_status(start_and_send(clones[0], topic), state="paused", detail="restored backup")

    original.cluster.start()
    send(original, topic, None, 3)
    original.flush()
    original.cluster.stop()
    await_status(start_and_send(clones[1], topic), detail="restored backup", pid=None)

    original.cluster.start()
    send(original, topic, None, 4)
    original.flush()
    assert numbers(kafka, topic) == [1, 2, 3, 4]


def test_backup_restored_in_place_waits_for_resume(original, kafka, topic):
    """The lease still names this data directory, and Kafka's cursor has expired."""
    pg = original.cluster
    backup = pg.base_backup({"port": pg.port, "unix_socket_directories": pg.folder})
    send(original, topic, None, 2)
    original.flush()
    pg.restart()
    await_status(original, state="idle")
    pg.stop()
    kafka.admin.delete_consumer_groups([f"{topic}-cursor"])[f"{topic}-cursor"].result()
    for source, target in ((pg.data, backup.folder), (backup.data, pg.data)):
        for path in list(source.iterdir()):
            path.rename(target / path.name)
    start_and_send(pg, topic)
    await_status(original, state="paused", detail="restored backup", hint="resume()")
    original.sql("SELECT kproducer.resume()")
    assert numbers(kafka, topic, 3) == [1, 2, -1]


@pytest.mark.parametrize("how", ["paused", "blocked"])
def test_original_that_is_not_publishing_keeps_its_lease(original, kafka, topic, how):
    """The clone lacks nothing, so only the lease keeps it quiet."""
    clone = original.cluster.base_backup()
    locker = original.connect(autocommit=False)
    if how == "paused":
        pause(original)
    else:
        locker.execute("LOCK kproducer.chunks_0_1")
        wait_until(lambda: original.value("SELECT true FROM pg_locks WHERE NOT granted"))
    await_status(start_and_send(clone, topic), state="paused", detail="another server")
    locker.rollback()
    if how == "paused":
        original.sql("SELECT kproducer.resume()")
    send(original, topic, None, 2)
    original.flush()
    assert numbers(kafka, topic) == [1, 2]
    keepers = "SELECT FROM pg_stat_activity WHERE backend_type ~ 'lease_keeper'"
    wait_until(lambda: not original.sql(keepers))


def test_restart_elsewhere_needs_no_action(original, proxy, kafka, topic):
    """Kafka is a round ahead of the last receipt, and the lease names another directory."""
    pg = original.cluster
    lost = proxy.on_response(Api.END_TXN, lambda frame: frame.drop())
    send(original, topic, None, 2)
    wait_until(lambda: lost.calls)
    pg.stop("immediate")
    proxy.heal()
    old = pg.data.rename(pg.folder / "old")
    pg.run("/bin/cp", "-a", old, pg.data)
    start_and_send(pg, topic).flush()
    assert numbers(kafka, topic) == [1, 2, -1]


@pytest.mark.parametrize("standby_has", ["less than was published", "all that was published"])
def test_prepared_transaction_that_the_lost_primary_rolled_back(
    original, proxy, kafka, topic, standby_has
):
    primary, standby = original.cluster, original.cluster.standby()
    is_behind = standby_has == "less than was published"
    pause(original)
    original.sql(f"BEGIN; SELECT kafka_send('{topic}', '2'); PREPARE TRANSACTION 'p'")
    send(original, topic, None, 3)
    proxy.refuse()
    original.sql("SELECT kproducer.resume(force => true)")
    standby.wait_for_replay(primary)
    standby.set({"primary_conninfo": ""})
    wait_until(lambda: not original.sql("SELECT FROM pg_stat_replication"))

    original.sql("ROLLBACK PREPARED 'p'")
    if is_behind:
        send(original, topic, None, 4)
    proxy.heal()
    original.flush()
    primary.stop("immediate")

    proxy.refuse()
    standby.promote()
    standby.admin.sql("COMMIT PREPARED 'p'")
    if is_behind:
        # The promotion must outlast a restart that comes before Kafka is reached.
        await_status(standby.admin, state="retrying")
        standby.restart()
    proxy.heal()
    standby.admin.flush()
    assert numbers(kafka, topic).count(2) == 1


def test_subscriber_that_began_as_a_physical_copy_writes_nothing(make_pg, kafka, topic):
    source = make_pg({"wal_level": "logical"}).admin
    source.sql("CREATE EXTENSION kproducer; CREATE PUBLICATION everything FOR ALL TABLES")
    source.configure({"bootstrap.servers": kafka.bootstrap, "retention.ms": 3_600_000})
    send(source, topic, None, 1)
    source.flush()
    source.cluster.set({"kproducer.enabled": "off"})
    await_status(source, state="disabled")
    copy = source.cluster.base_backup().start().admin
    copy.sql(
        f"""CREATE SUBSCRIPTION s CONNECTION '{source.dsn}' PUBLICATION everything
            WITH (copy_data = false, enabled = false)"""
    )

    # Under this setting, a relay that did its upkeep would turn the ring on both servers.
    copy.configure({"retention.ms": 0})
    source.configure({"retention.ms": 0})
    retained = "SELECT count(*) FROM kproducer.outbox"
    wait_until(lambda: source.value(retained) == 0)
    copy.sql("ALTER SUBSCRIPTION s ENABLE")
    segments = "SELECT s::text FROM kproducer.segments s ORDER BY segment"
    wait_until(lambda: copy.sql(segments) == source.sql(segments), 20)
    assert copy.relay_pid() and "duplicate key" not in copy.cluster.log()


def test_lease_shows_no_lag_and_that_of_0_1_0_is_read(released_db, kafka, topic):
    db, group = released_db, f"{topic}-lease"
    db.configure({"bootstrap.servers": kafka.bootstrap, NAME: topic})
    send(db, topic, None, 1)
    db.flush()
    wait_until(lambda: committed(kafka, group).offset > 0)
    clone = db.cluster.base_backup().database(db.name)
    update(clone)
    await_status(clone, state="paused", detail="another server")

    update(db)
    send(db, topic, None, 2)
    db.flush()
    assert committed(kafka, group).offset == 0


def test_template_copies_use_no_slot_or_worker(make_pg, kafka, topic):
    pg = make_pg({"kproducer.max_producers": 2})
    live = pg.create_database("live", "OID 50000")
    live.configure({"bootstrap.servers": kafka.bootstrap})
    live.close()
    copies = [pg.create_database(options="TEMPLATE live", extension=False) for _ in range(4)]
    pg.restart()
    for n, copy in enumerate(copies * 2):
        send_numbers(copy, topic, n, n)
    send(live, topic, None, 100)
    live.flush()
    relays = "SELECT datname FROM pg_stat_activity WHERE backend_type = 'kproducer relay'"
    assert pg.admin.sql(relays) == [("live",)]

    pg.drop_database(live)
    copies[1].sql("SELECT kproducer.resume(force => true)")
    assert numbers(kafka, topic, 3) == [100, 1, 5]


def test_refused_commands_on_the_database_leave_its_relay_alone(pg, db, kafka, topic, cleanup):
    pg.admin.sql("CREATE ROLE stranger CREATEDB")
    cleanup.callback(pg.admin.sql, "DROP ROLE stranger")
    relay, connection = db.relay_pid(), pg.admin.connect()
    copy = f"CREATE DATABASE x TEMPLATE {db.name}"
    connection.execute("SET ROLE stranger")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute(copy)
    connection.execute("RESET ROLE; BEGIN; SAVEPOINT s")
    for command in (copy, f"DROP DATABASE {db.name}"):
        with pytest.raises(psycopg.errors.ActiveSqlTransaction):
            connection.execute(command)
        connection.execute("ROLLBACK TO s")
    assert db.relay_pid() == relay

    # This one does stop the relay, but only until it fails.
    with pytest.raises(psycopg.errors.DuplicateDatabase):
        connection.execute(f"ALTER DATABASE {db.name} RENAME TO postgres")
    send(db, topic, None, "x")
    assert values(kafka, topic, 1) == ["x"]
    connection.close()


def test_publication_of_all_tables_is_named(make_db, kafka):
    db, warnings = make_db(extension=False), []
    connection = db.connect()
    connection.add_notice_handler(lambda n: warnings.append((n.message_primary, n.message_hint)))

    def named_by(command):
        warnings.clear()
        connection.execute(command)
        return [text.split('"')[1] for text, hint in warnings if "IN SCHEMA" in (hint or "")]

    assert named_by("CREATE PUBLICATION earlier FOR ALL TABLES") == []
    assert named_by("CREATE EXTENSION kproducer") == ["earlier"]
    assert named_by("CREATE PUBLICATION later FOR ALL TABLES") == ["later"]
    assert named_by("CREATE PUBLICATION mine FOR TABLES IN SCHEMA public") == []
    db.configure({"bootstrap.servers": kafka.bootstrap})
    rows = db.sql("SELECT detail, hint FROM kproducer.diagnose() WHERE NOT ok")
    assert [detail.split('"')[1] for detail, _ in rows] == ["earlier", "later"]
    assert all("REFRESH PUBLICATION" in hint for _, hint in rows)


def test_rewriting_the_activation_does_not_pause(pg, db, kafka, topic):
    commands = ["VACUUM FULL {}", "CLUSTER {} USING activations_pkey"]
    for command in commands:
        db.sql(command.format("kproducer.activations"))
    if (pg.bindir / "pg_repack").exists():
        db.sql("CREATE EXTENSION pg_repack")
        xmin = db.value("SELECT xmin FROM kproducer.activations")
        pg.run("pg_repack", "-t", "kproducer.activations", db.name)
        assert db.value("SELECT xmin FROM kproducer.activations") != xmin
    db.sql("SELECT pg_terminate_backend(%s, 10000)", [db.relay_pid()])
    send(db, topic, None, "x")
    assert values(kafka, topic, 1) == ["x"]
