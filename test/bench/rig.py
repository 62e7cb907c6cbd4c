"""The servers that all contenders share, and ways to measure processes."""

import json
import mmap
import os
import random
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka.admin import NewTopic

from harness import Kafka, KafkaCluster, Listener, Postgres
from harness.certificates import Identity, issue
from harness.debezium import Debezium
from harness.process import HOST
from harness.registry import Registry

from . import ceiling

PARTITIONS = 6
WAL_FILES = 256
# Small enough for the warm-up to touch all buffers.
SERVER_SETTINGS = {
    "shared_buffers": "512MB",
    "min_wal_size": f"{WAL_FILES * 16}MB",
    "max_wal_size": "16GB",
    "jit": "off",
}
BROKER_JVM = ["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch"]
BROKER_PROPERTIES = {
    "socket.receive.buffer.bytes": -1,
    "socket.send.buffer.bytes": -1,
    "log.index.size.max.bytes": 1 << 20,
    "log.segment.delete.delay.ms": 200,
}


@cache
def payloads(size: int, count: int) -> list[str]:
    """Different JSON documents of exactly `size` bytes, which compress like an application's."""
    pick = random.Random(size)
    words = ["".join(pick.choices("etaoinshrdlucmfw", k=pick.randint(3, 9))) for _ in range(2000)]

    def payload() -> str:
        fields = {
            "customer": pick.randrange(10**7),
            "state": pick.choice(["new", "paid", "shipped"]),
            "total": pick.randrange(10**5) / 100,
            "reference": f"{pick.getrandbits(64):016x}",
        }
        head = json.dumps((fields if size > 120 else {}) | {"note": ""})[:-2]
        return (head + " ".join(pick.choices(words, k=size // 4)))[: size - 2] + '"}'

    return [payload() for _ in range(count)]


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) gives


def private_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


def warm_free_memory(most: int) -> mmap.mmap:
    """Touch up to a third of the free memory, and give back all but a page in each 2 MB.

    A hypervisor may take away free blocks of that size, and whoever first writes to one again then
    runs at half speed.  Until the result is closed, the pages that stay keep the rest in place.
    """
    block = 2 << 20
    size = min(os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 3, most) // block * block
    area = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    area.madvise(mmap.MADV_DONTFORK)  # or the kernel refuses to fork after many of these
    for start in range(0, size, block):
        area.madvise(mmap.MADV_DONTNEED, start + mmap.PAGESIZE, block - mmap.PAGESIZE)
    return area


class Meter:
    """The wall time of a block, and the CPU time and peak private memory of some processes."""

    def __init__(self, *pids: int):
        self.pids, self.peak_mb, self._done = pids, 0.0, threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)

    def _sample(self) -> None:
        while self.pids:
            self.peak_mb = max(self.peak_mb, sum(map(private_mb, self.pids)))
            if self._done.wait(0.05):
                break

    def __enter__(self) -> "Meter":
        self._sampler.start()
        self.cpu, self.wall = -sum(map(cpu_seconds, self.pids)), -time.perf_counter()
        return self

    def __exit__(self, *_) -> None:
        self.wall += time.perf_counter()
        self.cpu += sum(map(cpu_seconds, self.pids))
        self._done.set()
        self._sampler.join()


class Rig(ExitStack):
    """Each server starts when it is first needed."""

    def __init__(self, report, scale: float, repeat: int, contenders: list[str] | None):
        super().__init__()
        self.report, self.scale, self.repeat, self.contenders = report, scale, repeat, contenders
        self.warm: set[type] = set()
        self.enter_context(warm_free_memory(8 << 30))

    def scaled(self, count: int, unit: int = 1000) -> int:
        return max(1, round(count * self.scale / unit)) * unit

    def wants(self, contender: str) -> bool:
        return not self.contenders or any(word in contender.lower() for word in self.contenders)

    def _start_postgres(self, settings: dict) -> Postgres:
        """With WAL files to reuse, as on a server that has run for a while."""
        cluster = self.enter_context(Postgres(settings, defaults=SERVER_SETTINGS))
        for _ in range(self.scaled(WAL_FILES, unit=1)):
            cluster.admin.sql("SELECT pg_current_xact_id()")
            cluster.admin.sql("SELECT pg_switch_wal()")
        cluster.admin.sql("CHECKPOINT")
        return cluster

    @cached_property
    def postgres(self) -> Postgres:
        return self._start_postgres({})

    @cached_property
    def logical_postgres(self) -> Postgres:
        """Without kproducer.  Only Debezium needs, and pays for, logical WAL."""
        return self._start_postgres({"wal_level": "logical", "shared_preload_libraries": ""})

    @cached_property
    def stock_postgres(self) -> Postgres:
        """A gateway's source."""
        return self._start_postgres({"shared_preload_libraries": ""})

    @cached_property
    def gateway_postgres(self) -> Postgres:
        """As small as kproducer-gateway makes it."""
        return self._start_postgres({"shared_buffers": "64MB"})

    @cached_property
    def authority(self) -> Identity:
        return issue("root")

    @cached_property
    def kafka(self) -> KafkaCluster:
        store = Path(self.enter_context(TemporaryDirectory())) / "broker.pem"
        store.write_text(issue("broker", self.authority, [HOST]).pem())
        tls = {"ssl.keystore.type": "PEM", "ssl.keystore.location": store}
        cluster = KafkaCluster(
            properties=BROKER_PROPERTIES | tls, listeners={"TLS": Listener("SSL")}, jvm=BROKER_JVM
        )
        self.enter_context(cluster)
        for _ in range(5):  # until the JIT has compiled the broker's write path
            with self.topics(kafka=cluster) as topics:
                value = payloads(200, 1)[0].encode()
                ceiling.flood(cluster.bootstrap, *topics, PARTITIONS, self.scaled(4_000_000), value)
        return cluster

    @cached_property
    def connect(self) -> Debezium:
        worker = {"exactly.once.source.support": "enabled"}
        folder = self.kafka.folder / "connect"
        return self.enter_context(Debezium(self.kafka.bootstrap, folder, tuned=True, worker=worker))

    @cached_property
    def registry(self) -> Registry:
        return self.enter_context(Registry())

    def settle(self) -> None:
        """Let the JVMs finish compiling and deleting, so that no contender pays for the last."""
        pids = [self.kafka.processes[1].pid]
        if "connect" in vars(self):
            pids.append(self.connect.process.pid)
        for _ in range(self.scaled(30, unit=1)):
            with Meter(*pids) as meter:
                time.sleep(0.1)
            if meter.cpu < 0.2 * meter.wall:
                break

    def level(self) -> None:
        """Before a headline figure: no dirty pages from the last contender, and warm free ones."""
        os.sync()
        self.enter_context(warm_free_memory(2 << 30))

    @contextmanager
    def topics(self, count=1, partitions=PARTITIONS, kafka: Kafka | None = None):
        """Yield {name: partitions} for new topics whose names differ in a final number."""
        kafka = kafka or self.kafka
        names = [f"t{time.time_ns()}-"] * count
        names = [f"{prefix}{n}" for n, prefix in enumerate(names)]
        new = [NewTopic(name, partitions, -1) for name in names]
        for creation in kafka.admin.create_topics(new).values():
            creation.result()
        kafka.end_offsets(names[-1])
        try:
            yield dict.fromkeys(names, partitions)
        finally:
            kafka.delete_topics(*names)
