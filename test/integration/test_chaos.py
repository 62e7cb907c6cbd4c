"""Random faults in three brokers, a primary and a synchronous standby, under concurrent writers.

CHAOS_FAULTS sets how many; without it, faults go on for a minute.
"""

import os
import random
import signal
import statistics
import time
from collections import defaultdict

import pytest

from harness import Proxy, wait_until
from harness.ledger import Writers
from harness.outbox import send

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
}


class Chaos:
    """Each fault returns once it has cleared or, if tidying up follows, returns when that was."""

    def __init__(self, kafka, proxy, primary):
        self.kafka, self.proxy, self.primary = kafka, proxy, primary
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
        self.kafka.start(node)
        cleared = time.monotonic()
        wait_until(self.replicas_are_in_sync, 120, interval=0.2)
        return cleared

    def replicas_are_in_sync(self):
        topics = self.kafka.admin.list_topics(timeout=30).topics.values()
        return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())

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
    topic, probes = kafka.create_topic(partitions=6), kafka.create_topic()
    primary = make_pg()
    primary.admin.sql("CREATE EXTENSION kproducer")
    primary.admin.configure({"bootstrap.servers": proxy.bootstrap})
    chaos, recoveries = Chaos(kafka, proxy, primary), defaultdict(list)

    with Writers(primary.admin, topic, pause=0.04) as writers:
        wait_until(lambda: writers.commits > 20)
        primary.admin.flush()
        end, count = time.monotonic() + 60, 0
        while count < FAULTS if FAULTS else time.monotonic() < end:
            [fault] = chaos.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            chaos.last(0.2)
            chaos.primary.expect_crash()
            cleared = getattr(chaos, fault)() or time.monotonic()
            writers.db = chaos.primary.admin
            send(writers.db, probes, None, count)
            writers.db.flush(120)
            recoveries[fault].append(time.monotonic() - cleared)
            count += 1

    print(f"\n{count} faults; seconds from the fault's end until a new message is delivered:")
    for fault, times in sorted(recoveries.items()):
        median = statistics.median(times)
        print(f"  {fault:17} {len(times):3} times, median {median:5.2f}, worst {max(times):5.2f}")
    print(writers.faults(kafka))
    writers.check(kafka)
