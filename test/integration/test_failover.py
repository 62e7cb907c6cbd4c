"""Standbys, promotion, and physical copies that must keep quiet."""

import shutil
import threading

import psycopg
import pytest

from harness import Api, wait_until
from harness.ledger import Writers
from harness.outbox import await_status, numbers, pause, send, send_numbers, stays_unflushed, values

SYNCHRONOUS = {"synchronous_standby_names": "standby"}


@pytest.fixture
def primary(make_pg, proxy):
    cluster = make_pg()
    cluster.admin.sql("CREATE EXTENSION kproducer")
    cluster.admin.configure({"bootstrap.servers": proxy.bootstrap})
    await_status(cluster.admin, state="idle")
    return cluster


def synchronous_standby(primary):
    standby = primary.standby()
    primary.set(SYNCHRONOUS)
    query = "SELECT sync_state = 'sync' FROM pg_stat_replication"
    wait_until(lambda: primary.admin.value(query))
    return standby


@pytest.mark.exactly_once
def test_promotion_under_load_and_the_old_primary_comes_back(primary, kafka, make_topic):
    standby = synchronous_standby(primary)
    with Writers(primary.admin, make_topic(partitions=3)) as writers:
        wait_until(lambda: writers.commits > 200)
        assert await_status(standby.admin, state="standby").pid is None
        primary.stop("immediate")
        standby.promote()
        writers.db = standby.admin
        standby.admin.flush()

        primary.set({"synchronous_standby_names": ""})
        primary.start()
        send(primary.admin, writers.topics[0], 1, "from the old primary")
        await_status(primary.admin, state="paused", detail="another server")
    writers.check(kafka)


def test_promoted_standby_trusts_the_cursor_in_kafka(primary, proxy, kafka, topic):
    """Kafka has committed a round, and neither server has its receipt."""
    standby = synchronous_standby(primary)
    lost = proxy.on_response(Api.END_TXN, lambda frame: frame.drop())
    send_numbers(primary.admin, topic, 1, 10)
    wait_until(lambda: lost.calls)
    send_numbers(primary.admin, topic, 11, 20)
    primary.stop("immediate")
    proxy.heal()
    standby.promote()
    standby.admin.flush()
    assert numbers(kafka, topic) == list(range(1, 21))


@pytest.mark.parametrize("how", ["local", "cancelled"])
def test_nothing_is_published_before_the_standby_has_it(primary, kafka, topic, how):
    standby, db = synchronous_standby(primary), primary.admin
    standby.stop()
    connection = db.connect()
    if how == "local":
        connection.execute("SET synchronous_commit = local")
        send(connection, topic, None, "x")
    else:
        waiting = threading.Thread(target=send, args=(connection, topic, None, "x"))
        waiting.start()
        query = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: db.value(query))
        waiting.join()
    await_status(db, state="waiting for standby", pending=1)
    assert kafka.read(topic, committed=False) == []
    standby.start()
    assert values(kafka, topic, 1) == ["x"]


def test_copy_keeps_quiet_until_forced(primary, proxy, kafka, topic):
    copy = primary.base_backup()
    starts = proxy.requests[Api.INIT_PRODUCER_ID]
    copy.start()
    send(copy.admin, topic, None, "copy")
    await_status(copy.admin, state="paused", detail="another server")
    with pytest.raises(psycopg.errors.ObjectInUse):
        copy.admin.sql("SELECT kproducer.resume()")
    send(primary.admin, topic, None, "original")
    assert values(kafka, topic, 1) == ["original"]
    assert proxy.requests[Api.INIT_PRODUCER_ID] == starts

    copy.admin.sql("SELECT kproducer.resume(force => true)")
    await_status(primary.admin, state="paused", detail="another server")
    send(primary.admin, topic, None, "fenced")
    copy.admin.flush()
    assert values(kafka, topic) == ["original", "copy"]


def test_recovery_to_an_earlier_point_skips_nothing(make_pg, kafka, topic):
    pg = make_pg({"archive_mode": "on", "archive_command": "cp %p ../%f"})
    db = pg.admin
    db.sql("CREATE EXTENSION kproducer")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    await_status(db, state="idle")
    restored = pg.base_backup(
        {
            "archive_mode": "off",
            "restore_command": f"cp {pg.folder}/%f %p",
            "recovery_target_name": "point",
            "recovery_target_action": "promote",
        }
    )
    pause(db)
    send_numbers(db, topic, 1, 3)
    db.sql("SELECT pg_create_restore_point('point'); SELECT kproducer.resume()")
    send_numbers(db, topic, 4, 6)
    db.flush()
    pg.stop()

    (restored.data / "recovery.signal").touch()
    shutil.rmtree(restored.data / "pg_wal" / "archive_status", ignore_errors=True)
    db = restored.start().admin
    wait_until(lambda: not db.value("SELECT pg_is_in_recovery()"))
    send_numbers(db, topic, 7, 9)
    await_status(db, state="paused", detail="restored backup")
    db.sql("SELECT kproducer.resume()")
    db.flush()
    published = numbers(kafka, topic)
    assert list(dict.fromkeys(published)) == list(range(1, 10))
    assert published[-3:] == [7, 8, 9]


def test_server_wide_switch(primary, kafka, topic):
    primary.set({"kproducer.enabled": "off"})
    await_status(primary.admin, state="disabled")
    send(primary.admin, topic, None, "x")
    assert stays_unflushed(primary.admin)
    primary.set({"kproducer.enabled": "on"})
    assert values(kafka, topic, 1) == ["x"]
