"""An outbox on a file system that is really full.  Mounting one needs root."""

import contextlib
import subprocess

import psycopg
import pytest

from harness import wait_until
from harness.outbox import await_status, outbox_bytes, pause, send, send_noise, status
from harness.postgres import give_to_server

MB = 1 << 20


@pytest.fixture
def disk(pg, cleanup):
    folder = pg.folder / "small"
    folder.mkdir(exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("cannot mount a tmpfs")
    cleanup.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    pg.admin.sql(f"CREATE TABLESPACE small LOCATION '{give_to_server(folder)}'")
    cleanup.callback(pg.admin.sql, "DROP TABLESPACE small")
    return folder


@pytest.fixture
def db(disk, make_db, kafka):
    database = make_db(options="TABLESPACE small")
    database.configure({"bootstrap.servers": kafka.bootstrap})
    wait_until(lambda: database.value("SELECT pg_relation_size('kproducer.reserve')") == 2 * MB)
    return database


def fill(disk):
    with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(MB))


def test_history_gives_way_and_the_backlog_drains(db, disk, kafka, make_topic, topic):
    send_noise(db, topic, 10_000, 1000)
    db.flush()
    pause(db)
    send(db, make_topic(config={"cleanup.policy": "compact"}), None, "has no key, so it is held")
    send_noise(db, topic, 100_000, 10)
    fill(disk)
    db.sql("SELECT kproducer.resume()")
    wait_until(lambda: outbox_bytes(db) == 0)
    send(db, topic, None, "there is room again")
    await_status(db, pending=0, held=1)
    assert len(kafka.read(topic)) == 110_001


@pytest.mark.soak
def test_backlog_that_fills_the_disk_drains_while_others_take_the_space(
    db, disk, proxy, kafka, topic
):
    db.configure({"bootstrap.servers": proxy.bootstrap})
    db.flush()
    proxy.refuse()
    send_noise(db, topic, 500_000, 10)
    fill(disk)
    with pytest.raises(psycopg.errors.DiskFull):
        send_noise(db, topic, 10_000, 1000)
    assert status(db).pending == 500_000

    proxy.heal()
    wait_until(lambda: fill(disk) or outbox_bytes(db) == 0)
    assert len(kafka.read(topic)) == 500_000


def test_replay_that_does_not_fit_is_given_up(db, disk, kafka, topic):
    send_noise(db, topic, 30_000, 1000)
    db.flush()
    pause(db)
    assert db.value("SELECT kproducer.replay(%s, '-infinity')", [topic]) == 30_000
    send(db, topic, None, "pending")
    fill(disk)
    db.sql("SELECT kproducer.resume()")
    db.flush()
    assert len(kafka.read(topic)) == 30_001
    assert "gave up" in status(db).last_error
