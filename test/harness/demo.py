"""A throwaway PostgreSQL and Kafka, and kproducer between them."""

import argparse
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

from confluent_kafka import KafkaException

from . import Database, Kafka, KafkaCluster, Postgres
from .source import STOCK_SETTINGS, create_source, source_url

MESSAGES = 1_000_000
SERVER_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB"}


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def show(db: Database, *statements: str) -> None:
    for statement in statements:
        print(f"  {db.name}=# {statement};", flush=True)
        db.sql(statement)


def show_topic(kafka: Kafka, topic: str) -> list[bytes]:
    records = kafka.read(topic)
    print(f"  A read_committed consumer of {topic} now sees:")
    for record in records:
        where = f"partition {record.partition}, offset {record.offset}"
        print(f"    {where}: key {record.key.decode()}, value {record.value.decode()}")
    return [record.key for record in records]


def commit_and_roll_back(db: Database, kafka: Kafka, topic: str) -> None:
    db.sql("CREATE TABLE orders (id int PRIMARY KEY, state text)")
    for order, end, title in (
        (42, "COMMIT", "A committed message arrives"),
        (43, "ROLLBACK", "A rolled-back message does not"),
    ):
        heading(title)
        insert = f"INSERT INTO orders VALUES ({order}, 'new')"
        send = f"SELECT kafka_send('{topic}', {order}, jsonb_build_object('state', 'new'))"
        show(db, "BEGIN", insert, send, end)
        db.flush()
        assert show_topic(kafka, topic) == [b"42"]


def show_progress(db: Database, sent: int) -> None:
    waiting = db.value("SELECT pending + held FROM kproducer.status")
    print(f"  committed {sent:>9,}   in Kafka {sent - waiting:>9,}", flush=True)


def many_messages(db: Database, kafka: Kafka, topic: str) -> None:
    heading(f"{MESSAGES:,} messages of 200 bytes, in transactions of 10,000")
    send = f"""SELECT count(kafka_send('{topic}', n, repeat('x', 200)))
               FROM generate_series(%s::int, %s::int) n"""
    started = time.perf_counter()
    for sent in range(10_000, MESSAGES + 1, 10_000):
        db.sql(send, [sent - 9_999, sent])
        if sent % (MESSAGES // 10) == 0:
            show_progress(db, sent)
    while not db.value("SELECT kproducer.flush('1 s')"):
        show_progress(db, MESSAGES)
    seconds = time.perf_counter() - started
    show_progress(db, MESSAGES)
    print(f"  All in Kafka after {seconds:.1f} s: {MESSAGES / seconds:,.0f} messages a second.")
    print("  Reading them back: ", end="", flush=True)
    keys = sorted(int(record.key) for record in kafka.read(topic, MESSAGES, timeout=600))
    assert keys == list(range(1, MESSAGES + 1))
    print("each arrived exactly once.")


def through_a_gateway(cluster: Postgres, kafka: Kafka, topic: str) -> None:
    heading("A server that cannot load the library sends through a gateway")
    with Postgres(STOCK_SETTINGS) as plain:
        print("  A plain role runs sql/portable/kproducer.sql on a stock PostgreSQL.")
        source, gateway = create_source(plain), cluster.create_database("gateway")
        settings = f"bootstrap.servers={kafka.bootstrap}\\nsource.url={source_url(source)}"
        show(gateway, f"SELECT kproducer.configure(E'{settings}')")
        show(source, f"SELECT kafka_send('{topic}', 44, jsonb_build_object('state', 'new'))")
        source.flush()
        assert show_topic(kafka, topic) == [b"42", b"44"]
        cluster.drop_database(gateway)


def explore(db: Database, kafka: Kafka, topic: str) -> None:
    heading(f"Your turn.  Kafka is at {kafka.bootstrap}; \\q stops and removes the demo.  Try:")
    print(f"  SELECT kafka_send('{topic}', 'key', 'hello');")
    print("  SELECT * FROM kproducer.status \\gx\n", flush=True)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is psql's
    subprocess.run([db.cluster.bindir / "psql", db.dsn])


def own_broker(address: str) -> Kafka:
    kafka = Kafka(address)
    try:
        kafka.admin.list_topics(timeout=10)
    except KafkaException:
        sys.exit(
            f"No broker answers at {address}.  KAFKA must be a PLAINTEXT listener's host:port."
        )
    return kafka


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", help="host:port of a broker to use instead of a throwaway one")
    address = parser.parse_args().kafka
    with ExitStack() as stack:
        heading("Starting a throwaway PostgreSQL" + ("" if address else " and Kafka"))
        if address:
            kafka = own_broker(address)
        else:
            automatic = {"auto.create.topics.enable": "true"}
            kafka = stack.enter_context(KafkaCluster(properties=automatic))
        cluster = stack.enter_context(Postgres(defaults=SERVER_SETTINGS))
        prefix = f"kproducer-demo-{int(time.time())}-" if address else ""
        orders = kafka.create_topic(f"{prefix}orders")
        bulk = kafka.create_topic(f"{prefix}bulk", partitions=6)
        stack.callback(kafka.delete_topics, orders, bulk)

        db = cluster.create_database("demo", extension=False)
        configure = f"SELECT kproducer.configure('bootstrap.servers={kafka.bootstrap}')"
        show(db, "CREATE EXTENSION kproducer", configure)
        commit_and_roll_back(db, kafka, orders)
        through_a_gateway(cluster, kafka, orders)
        many_messages(db, kafka, bulk)
        if sys.stdin.isatty() and sys.stdout.isatty():
            explore(db, kafka, orders)


if __name__ == "__main__":
    main()
