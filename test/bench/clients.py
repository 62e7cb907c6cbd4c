"""The C programs in programs/, built on the librdkafka that comes with confluent-kafka."""

import os
import subprocess
from functools import cache
from pathlib import Path

import confluent_kafka

from harness.jars import cached, digest

SOURCES = Path(__file__).parent / "programs"
# Delivery reports stay on: they wake a flush, and let the thread that made a message free it.
PRODUCER_SETTINGS = {
    "enable.idempotence": "true",
    "partitioner": "murmur2_random",
    "linger.ms": 1,
    "batch.size": 1000000,
    "batch.num.messages": 100000,
    "socket.nagle.disable": "true",
    "log_level": 3,
}
READER_SETTINGS = {
    "isolation.level": "read_committed",
    "enable.partition.eof": "true",
    "check.crcs": "true",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 1,
    "fetch.error.backoff.ms": 20,
    "socket.nagle.disable": "true",
    "log_level": 2,
}


@cache
def program(name: str) -> Path:
    """LIBRDKAFKA may name another librdkafka.so to compare with."""
    bundled = Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")
    library = Path(os.environ.get("LIBRDKAFKA") or next(bundled))
    texts = [(SOURCES / source).read_text() for source in (f"{name}.c", "client.h")]
    with cached(f"{name}-{digest(str(library), *texts)}") as (folder, scratch):
        if scratch:
            libpq = subprocess.check_output(
                ["pkg-config", "--cflags", "--libs", "libpq"], text=True
            )
            command = ["cc", "-O2", "-Wall", "-o", scratch / name, SOURCES / f"{name}.c", library]
            subprocess.run([*command, f"-Wl,-rpath,{library.parent}", *libpq.split()], check=True)
    return folder / name


def command(name: str, *arguments, settings: dict) -> list[str]:
    return [*map(str, (program(name), *arguments)), *(f"{k}={v}" for k, v in settings.items())]


def produce_from_memory(topic: str, count: int, values: list[str], settings: dict):
    """Send count + 1 messages; return the wall and CPU seconds of `count`, and the version."""
    run = command("memory_producer", topic, count, settings=PRODUCER_SETTINGS | settings)
    lines = "".join(f"{value}\n" for value in values)
    wall, cpu, version = subprocess.check_output(run, input=lines, text=True).split()
    return float(wall), float(cpu), version


def read_back(bootstrap: str, topics: dict[str, int], count: int, keyed=True, latency=False):
    """Fail unless there are exactly `count` messages, with the keys from 0 up if `keyed`.

    With `latency`, return for each the microsecond that it was sent and the one that it came.
    """
    settings = READER_SETTINGS | {"bootstrap.servers": bootstrap}
    run = command("reader", count, "latency" if latency else "count", settings=settings)
    names = "".join(f"{name} {partitions}\n" for name, partitions in topics.items())
    output = subprocess.check_output(run, input=names, text=True)
    *times, (seen, distinct) = (tuple(map(int, line.split())) for line in output.splitlines())
    assert seen == count, f"{seen} messages arrived, not {count}"
    assert not keyed or distinct == count, f"{distinct} different keys arrived, not {count}"
    return times
