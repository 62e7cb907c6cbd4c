"""Keeps a broker running, to spare each test run the wait for its own."""

import signal
import sys

from . import KafkaCluster

if __name__ == "__main__":
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit())
    with KafkaCluster(jvm=["-XX:TieredStopAtLevel=1", "-Xmx2g"]) as cluster:
        print(f"export KPRODUCER_TEST_KAFKA={cluster.bootstrap}", flush=True)
        cluster.processes[1].wait()
