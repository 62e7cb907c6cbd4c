"""The other tests prove nothing unless the harness sees what it claims to see."""

import os
import signal

import pytest
from confluent_kafka import Producer

from harness import Api, Frame, wait_until


def test_reader_sees_only_committed_records(kafka, topic):
    producer = Producer({**kafka.client_settings, "transactional.id": topic})
    producer.init_transactions()
    for value, end in ((b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        end()
    assert [record.value for record in kafka.read(topic)] == [b"yes"]
    assert [record.value for record in kafka.read(topic, committed=False)] == [b"no", b"yes"]


def test_lost_response_makes_a_plain_producer_repeat_itself(kafka, topic, proxy):
    proxy.on_response(Api.PRODUCE, Frame.disconnect, times=1)
    producer = Producer({**kafka.client_settings, "bootstrap.servers": proxy.bootstrap})
    producer.produce(topic, b"twice")
    assert producer.flush(60) == 0
    assert [record.value for record in kafka.read(topic)] == [b"twice", b"twice"]


def test_unasked_crash_is_noticed(make_pg):
    cluster = make_pg()
    os.kill(cluster.admin.value("SELECT pg_backend_pid()"), signal.SIGKILL)
    wait_until(lambda: "reinitializing" in cluster.log())
    with pytest.raises(AssertionError, match="the server crashed"):
        cluster.check_log()


def test_standby_follows_and_is_promoted(pg, bare_db):
    standby = pg.standby()
    bare_db.sql("CREATE TABLE t AS SELECT 7 AS n")
    standby.wait_for_replay(pg)
    standby.promote()
    assert standby.database(bare_db.name).value("DELETE FROM t RETURNING n") == 7
