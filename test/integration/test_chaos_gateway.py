"""The faults of test_chaos.py, with a gateway and a source that has a plain role and no library.

CHAOS_FAULTS sets how many there are of each kind.
"""

import signal
from collections import Counter

import pytest
from test_chaos import FAULTS, Chaos

from harness import Database, KafkaCluster, Proxy, wait_until
from harness.ledger import Writers
from harness.outbox import await_status
from harness.source import STOCK_SETTINGS, create_source, source_url

pytestmark = pytest.mark.soak

# Chaos calls the server that publishes `primary`, and here that is the gateway.
CRASHES = """drop_connections cut_network terminate_relay kill_relay freeze_relay freeze_broker
    kill_broker restart_postgres kill_puller terminate_puller crash_source fail_over
    second_gateway""".split()
# What each kind of run adds to those, and what that may cause.
KINDS = {
    "crashes": ([], []),
    "lost_gateways": (["delete_gateway", "replace_gateway"] * 2, ["repeated"]),
    "asynchronous": (["fail_over_asynchronously"] * 3, ["repeated", "phantom"]),
}


class GatewayChaos(Chaos):
    def __init__(self, kafka, proxy, make_pg):
        self.make_pg, self.proxy = make_pg, proxy
        self.source = create_source(make_pg(STOCK_SETTINGS))
        super().__init__(kafka, proxy, None)
        self.ports = [self.source.cluster.port, self.standby.port]
        self.primary = self.new_gateway()

    def add_standby(self, **settings):
        self.standby = self.source.cluster.standby(settings)
        self.source.cluster.set({"synchronous_standby_names": "standby"})

    def new_gateway(self):
        gateway = self.make_pg()
        gateway.admin.sql("CREATE EXTENSION kproducer")
        url = source_url(self.source, *self.ports)
        gateway.admin.configure({"bootstrap.servers": self.proxy.bootstrap, "source.url": url})
        return gateway

    def puller_pid(self):
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'kproducer puller'"
        return wait_until(lambda: self.primary.admin.value(query))

    def kill_puller(self):
        self.primary.kill_backend(self.puller_pid())

    def terminate_puller(self):
        self.primary.signal_backend(self.puller_pid(), signal.SIGTERM)

    def crash_source(self):
        self.source.cluster.crash()

    def fail_over(self):
        """The new standby takes the old primary's port, so the gateway's URL stays true."""
        old = self.source.cluster
        old.stop("immediate")
        self.standby.promote()
        self.source = Database(self.standby, self.source.name, "app")
        self.add_standby(port=old.port)

    def fail_over_asynchronously(self):
        self.source.cluster.set({"synchronous_standby_names": ""})
        self.standby.set({"primary_conninfo": ""})
        self.last(1)
        self.fail_over()

    def second_gateway(self):
        second = self.new_gateway()
        await_status(second.admin, state="standby")
        self.last(1)
        second.stop("immediate")

    def delete_gateway(self):
        self.primary.stop("immediate")
        self.primary = self.new_gateway()

    def replace_gateway(self):
        """The first has copies that it could not send, and comes back after the second's turn."""
        first = self.primary
        self.proxy.black_hole()
        self.last(0.5)
        first.stop("immediate")
        self.proxy.heal()
        second = self.new_gateway()
        self.source.flush(120)
        first.start()
        self.last(3)
        second.stop("immediate")


@pytest.fixture(scope="module")
def kafka():
    with KafkaCluster(nodes=3) as cluster:
        yield cluster


@pytest.mark.timeout(max(900, FAULTS * 30))
@pytest.mark.parametrize("kind", KINDS)
def test_chaos_through_a_gateway(kafka, make_pg, cleanup, kind):
    more_faults, allowed = KINDS[kind]
    chaos = GatewayChaos(kafka, cleanup.enter_context(Proxy(kafka.bootstrap)), make_pg)
    deck = CRASHES + more_faults
    faults = [fault for _ in range(FAULTS // len(deck) + 1) for fault in deck]
    chaos.chance.shuffle(faults)

    with Writers(chaos.source, kafka.create_topic(partitions=6), pause=0.04) as writers:
        for fault in faults[: FAULTS or None]:
            goal = writers.commits + 10
            wait_until(lambda goal=goal: writers.commits > goal)
            chaos.source.flush(120)
            chaos.primary.expect_crash()
            getattr(chaos, fault)()
            writers.db = chaos.source

    found = writers.faults(kafka)
    print(f"\n{kind}: {dict(Counter(faults[: FAULTS or None]))}\n{found}")
    assert found.pop("messages") > 0
    assert {name for name, count in found.items() if count} <= set(allowed)
