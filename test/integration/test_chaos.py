"""Random faults in three brokers, a primary and a synchronous standby, under concurrent writers.

CHAOS_FAULTS sets how many; without it, faults go on for a minute.
"""

import os
import random
import signal
import statistics
import threading
import time
from collections import defaultdict

import pytest

from harness import Api, Proxy, run_java, wait_until
from harness.java import PRODUCER_ORACLE
from harness.ledger import Writers
from harness.outbox import await_status, send, values

FAULTS = int(os.environ.get("CHAOS_FAULTS", "0"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))
# Broker restarts and promotions take seconds each, so the quick faults are drawn more often.
WEIGHTS = {
    "drop_connections": 6,
    "cut_network": 3,
    "terminate_relay": 4,
    "kill_relay": 3,
    "freeze_relay": 2,
    "freeze_broker": 3,
    "restart_postgres": 2,
    "stop_standby": 1,
    "kill_broker": 1,
    "promote": 1,
    "offline_partitions": 2,
    "quota": 1,
    "clone": 1,
}
CLIENT = "chaos"


class Chaos:
    """Each fault returns once it has cleared or, if tidying up follows, returns when that was."""

    def __init__(self, kafka, proxy, primary):
        self.kafka, self.proxy, self.primary = kafka, proxy, primary
        self.lonely = kafka.create_topic("", 6, {"min.insync.replicas": 1}, replicas=1)
        self.probes = kafka.create_topic()
        self.chance = random.Random(SEED)
        self.add_standby()

    def add_standby(self):
        self.standby = self.primary.standby()
        self.primary.set({"synchronous_standby_names": "standby"})

    def last(self, seconds):
        time.sleep(self.chance.uniform(0, seconds))

    def drop_connections(self):
        self.proxy.drop_connections(
            *self.chance.sample(self.kafka.nodes, self.chance.randint(1, 3))
        )

    def cut_network(self):
        self.proxy.black_hole(*self.chance.sample(self.kafka.nodes, self.chance.randint(1, 3)))
        self.last(1)
        self.proxy.heal()

    def terminate_relay(self):
        self.primary.signal_backend(self.primary.admin.relay_pid(), signal.SIGTERM)

    def kill_relay(self):
        self.primary.kill_backend(self.primary.admin.relay_pid())

    def freeze_relay(self):
        pid = self.primary.admin.relay_pid()
        self.primary.signal_backend(pid, signal.SIGSTOP)
        self.last(1)
        self.primary.signal_backend(pid, signal.SIGCONT)

    def freeze_broker(self):
        node = self.chance.choice(self.kafka.nodes)
        self.kafka.freeze(node)
        self.last(2)
        self.kafka.thaw(node)

    def kill_broker(self):
        node = self.chance.choice(self.kafka.nodes)
        self.kafka.kill(node)
        return self.revive(node)

    def offline_partitions(self):
        """A broker dies just as a round ends, so Kafka drops the markers of its lone replicas."""
        node, aborts = self.chance.choice(self.kafka.nodes), self.chance.random() < 0.5
        killed = threading.Event()

        def kill(frame):
            self.kafka.kill(node)
            if aborts:
                frame.disconnect()
                self.terminate_relay()
            killed.set()

        self.proxy.on_request(Api.END_TXN, kill, times=1)
        assert killed.wait(60)
        wait_until(lambda: self.primary.admin.value("SELECT count(*) FROM kproducer.held"), 120)
        meanwhile = self.chance.choice([None, self.kill_relay, self.restart_postgres, self.promote])
        if meanwhile:
            meanwhile()
        return self.revive(node)

    def revive(self, node):
        self.kafka.start(node)
        cleared = time.monotonic()
        wait_until(self.replicas_are_in_sync, 120, interval=0.2)
        return cleared

    def replicas_are_in_sync(self):
        topics = self.kafka.admin.list_topics(timeout=30).topics.values()
        return all(len(p.isrs) == len(p.replicas) for t in topics for p in t.partitions.values())

    def quota(self):
        run_java(PRODUCER_ORACLE, "limit", self.kafka.bootstrap, CLIENT, 2000)
        await_status(self.primary.admin, 120, detail="quota")
        self.last(3)
        run_java(PRODUCER_ORACLE, "limit", self.kafka.bootstrap, CLIENT, 1 << 30)

    def clone(self):
        """A base backup starts beside the original, and has a message of its own to send."""
        clone = self.primary.base_backup({"synchronous_standby_names": ""})
        try:
            send(clone.start().admin, self.probes, None, "clone")
            await_status(clone.admin, state="paused")
        finally:
            clone.stop("immediate")

    def restart_postgres(self):
        self.primary.restart(self.chance.choice(["fast", "immediate"]))

    def stop_standby(self):
        self.standby.stop("immediate")
        self.last(1)
        self.standby.start()

    def promote(self):
        self.primary.stop("immediate")
        self.primary = self.standby
        cleared = time.monotonic()
        self.primary.promote()
        self.add_standby()
        return cleared


@pytest.mark.timeout(max(400, FAULTS * 20))
def test_chaos(make_kafka, make_pg, cleanup):
    kafka = make_kafka(nodes=3)
    proxy = cleanup.enter_context(Proxy(kafka.bootstrap))
    topic = kafka.create_topic(partitions=6)
    primary = make_pg()
    primary.admin.sql("CREATE EXTENSION kproducer")
    primary.admin.configure({"bootstrap.servers": proxy.bootstrap, "client.id": CLIENT})
    chaos, recoveries = Chaos(kafka, proxy, primary), defaultdict(list)

    # With fewer keys, a broker may have no lone replica that is written to.
    with Writers(primary.admin, topic, chaos.lonely, keys=60, pause=0.04) as writers:
        wait_until(lambda: writers.commits > 20)
        primary.admin.flush()
        end, count = time.monotonic() + 60, 0
        while count < FAULTS if FAULTS else time.monotonic() < end:
            [fault] = chaos.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            chaos.last(0.2)
            chaos.primary.expect_crash()
            cleared = getattr(chaos, fault)() or time.monotonic()
            writers.db = chaos.primary.admin
            send(writers.db, chaos.probes, None, count)
            writers.db.flush(120)
            recoveries[fault].append(time.monotonic() - cleared)
            count += 1

    print(f"\n{count} faults; seconds from the fault's end until a new message is delivered:")
    for fault, times in sorted(recoveries.items()):
        median = statistics.median(times)
        print(f"  {fault:18} {len(times):3} times, median {median:5.2f}, worst {max(times):5.2f}")
    print(writers.faults(kafka))
    writers.check(kafka)
    assert values(kafka, chaos.probes) == [str(number) for number in range(count)]
