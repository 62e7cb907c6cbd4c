"""The SQL edition on a server with no library, and a gateway beside it on the same two cores."""

import signal
import time

from harness import Proxy, wait_until
from harness.process import HOST
from harness.source import create_source, source_url

from ..accounts import PooledClients
from ..pipelines import DebeziumRouter, Kproducer, PollingRelay
from ..rig import Meter, Rig
from ..workloads import Load, backlog, latency
from . import headline


class Gateway(Kproducer):
    """`db` is the source.  Its time ends with the last record, before the last deletion there."""

    round_trip = 0.0

    def start(self) -> None:
        cluster, small = self.rig.stock_postgres, self.rig.gateway_postgres
        self.db = create_source(cluster)
        self.callback(cluster.drop_database, self.db)
        self.gateway = small.create_database()
        self.callback(small.drop_database, self.gateway)
        port = cluster.port
        if self.round_trip:
            proxy = self.enter_context(Proxy(f"{HOST}:{port}", raw=True))
            proxy.delay, [port] = self.round_trip / 2, proxy.ports
        self.gateway.configure(self.settings | {"source.url": source_url(self.db, port)})

    def _puller(self) -> int:
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'kproducer puller'"
        return self.gateway.value(f"{query} AND datname = current_database()")

    def pids(self) -> list[int]:
        backend = "SELECT pid FROM pg_stat_activity WHERE usename = 'gateway'"
        return [self.gateway.relay_pid(), self._puller(), self.db.value(backend)]

    def pause(self) -> None:
        self.db.flush(600)
        self.gateway.cluster.signal_backend(self._puller(), signal.SIGSTOP)
        self.callback(self.resume)

    def resume(self) -> None:
        self.gateway.cluster.signal_backend(self._puller(), signal.SIGCONT)

    def wait_delivered(self, count: int) -> None:
        sent = "SELECT coalesce(sum(value), 0) FROM kproducer.metrics"
        sent += " WHERE name = 'record-send-total' AND topic IS NULL"
        wait_until(lambda: self.gateway.value(sent) >= count, 600, "the gateway", interval=0.02)
        self.gateway.flush(600)


def _contenders(rig: Rig) -> list[type]:
    wanted = [kind for kind in (Gateway, PollingRelay, DebeziumRouter) if rig.wants(kind.name)]
    for kind in wanted:
        headline.warm_up(rig, kind)
    return wanted


def _drain(rig: Rig, kind: type, label: str, load: Load) -> None:
    rig.level()
    with kind(rig) as pipeline:
        result = backlog(pipeline, load)
    rig.report.add(f"{label}: drain, messages/s", kind.name, result.drain_rate)
    rig.report.add(f"{label}: enqueue, messages/s", kind.name, result.enqueue_rate)


def _delay(rig: Rig, kind: type, label: str) -> None:
    with kind(rig) as pipeline:
        p50, p99 = latency(pipeline, max(1, 3 * rig.scale))
    rig.report.add(f"{label}: p50 ms", kind.name, p50)
    rig.report.add(f"{label}: p99 ms", kind.name, p99)


def gateway(rig: Rig) -> None:
    """through a gateway: drain, latency at 1,000 a second, and a source 2 and 20 ms away"""
    for kind in _contenders(rig):
        _drain(rig, kind, "Loopback", Load(rig.scaled(1_000_000)))
        _delay(rig, kind, "Loopback")
    for ms in (2, 20):
        far = type("Far", (Gateway,), {"round_trip": ms / 1000})
        _drain(rig, far, f"Source {ms} ms away", Load(rig.scaled(500_000)))
        _delay(rig, far, f"Source {ms} ms away")


def gateway_oltp(rig: Rig) -> None:
    """the pgbench load of oltp, through a gateway"""
    headline.oltp(rig, PooledClients, _contenders(rig))


def gateway_size(rig: Rig) -> None:
    """a gateway's memory on ten million and on 2 GB at once; an idle poll under an old snapshot"""
    add, count = rig.report.add, rig.scaled(2_000_000)
    loads = {"Ten million": Load(5 * count), "2 GB at once": Load(count, count, size=1000)}
    for label, load in loads.items():
        with Gateway(rig) as pipeline:
            pids = pipeline.pids()
            pipeline.pids = lambda own=pids[:2]: own
            old = pipeline.db.connect()
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            result = backlog(pipeline, load)
            add(f"{label}: drain, messages/s", Gateway.name, result.drain_rate)
            add(f"{label}: relay's and puller's private memory, MB", Gateway.name, result.relay_mb)
            pipeline.db.flush(600)
            with Meter(pids[2]) as meter:
                time.sleep(3)
            add(f"{label}: idle polls, % of a core", Gateway.name, 100 * meter.cpu / meter.wall)
