"""Derived Avro in real consumers: a price arrives as a decimal, and a time as a time."""

from pathlib import Path

import pytest

from harness import run_java
from harness.decoding import schema_id
from harness.jars import maven
from harness.process import HOST

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
FLINK = [f"org.apache.flink:flink-{part}:1.20.1" for part in ("avro", "table-common", "core")]
CONVERTER = "io.apicurio:apicurio-registry-utils-converter:2.6.13.Final"
JDBC_SINK = "io.debezium:debezium-connector-jdbc:3.2.0.Final"


@pytest.fixture
def orders(db, registry, topic):
    db.configure({"schema.registry.url": registry.url})
    settings = {"key.serializer": "avro", "value.serializer": "avro"}
    db.configure(settings | {"avro.time.precision": "milliseconds"}, topic=topic)
    db.sql(f"""
        CREATE TABLE orders (id bigint PRIMARY KEY, price numeric(6, 2), paid bool, weight float8,
            note text, day date, clock time, local timestamp, placed timestamptz);
        SELECT kproducer.capture('orders', '{topic}');
        INSERT INTO orders VALUES (1, -1234.5, true, 0.25, 'é', '2024-02-29', '23:59:59.999',
            '2024-02-29 12:00:00.5', '2024-06-01 02:00:00.123+02')""")
    return db


def test_flink(orders, kafka, registry, topic):
    (record,) = kafka.read(topic, 1)
    schema = registry.client().get_schema(schema_id(record.value)).schema_str
    output = run_java(HERE / "FlinkReader.java", schema, record.value.hex(), jars=[maven(*FLINK)])
    assert output.splitlines() == [
        "id|BIGINT|1",
        "price|DECIMAL(6, 2)|-1234.50",
        "paid|BOOLEAN|true",
        "weight|DOUBLE|0.25",
        "note|STRING|é",
        "day|DATE|19782",
        "clock|TIME(3)|86399999",
        "local|TIMESTAMP(3)|2024-02-29T12:00:00.500",
        "placed|TIMESTAMP(3)|2024-06-01T00:00:00.123",
    ]


def test_a_connect_converter_and_debeziums_jdbc_sink(orders, kafka, registry, topic):
    orders.sql("INSERT INTO orders (id) VALUES (2), (3); DELETE FROM orders WHERE id = 2")
    orders.sql("ALTER TABLE orders ADD tax numeric(4, 3); UPDATE orders SET tax = 0.075")
    lines = "".join(f"{r.key.hex()},{(r.value or b'').hex()}\n" for r in kafka.read(topic, 6))
    native_api = f"http://{HOST}:{registry.port}/apis/registry/v2"
    database = f"jdbc:postgresql://{HOST}:{orders.cluster.port}/{orders.name}"
    jars = [maven(CONVERTER), maven(JDBC_SINK)]
    run_java(HERE / "JdbcSink.java", native_api, database, "copied", input=lines, jars=jars)

    columns = "id, price, paid, weight, note, day, clock, local, tax"
    copied = orders.sql(f"SELECT {columns}, placed AT TIME ZONE 'UTC' FROM copied ORDER BY id")
    assert copied == orders.sql(f"SELECT {columns}, placed FROM orders ORDER BY id")
