"""Throwaway PostgreSQL and Kafka servers on loopback, for tests, the demo and benchmarks."""

from .java import run_java
from .kafka import Kafka, KafkaCluster, Listener, Record
from .postgres import Database, Postgres
from .process import free_port, wait_until
from .proxy import Api, Frame, Proxy

__all__ = [
    "Api",
    "Database",
    "Frame",
    "Kafka",
    "KafkaCluster",
    "Listener",
    "Postgres",
    "Proxy",
    "Record",
    "free_port",
    "run_java",
    "wait_until",
]
