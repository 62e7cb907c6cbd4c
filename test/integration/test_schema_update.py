"""What 0.1.0 encoded goes out as it is, and no key moves, although derived schemas have changed."""

from decimal import Decimal

import pytest

from harness import wait_until
from harness.decoding import decode, schema_id
from harness.release import restart_on_new_library
from harness.schemas import ask_avro

pytestmark = pytest.mark.timeout(600)

KEYS = {"one": "id", "two": "id, price"}
FORMATS = ["avro", "protobuf", "json_schema"]


def test_backlog_and_keys_come_through_the_update(released_db, kafka, registry, front, make_topic):
    db, client = released_db, registry.client()
    db.configure({"schema.registry.url": front.url})

    def capture(table, format, key, settings=None):
        topic = make_topic(partitions=5)
        db.configure({"key.serializer": format, "value.serializer": format}, topic=topic)
        if settings:
            db.configure(settings, topic=topic)
        db.sql(f"""CREATE TABLE {table} (id int, price numeric(6, 2), round int,
                       PRIMARY KEY ({key}));
                   SELECT kproducer.capture('{table}', '{topic}');
                   INSERT INTO {table} SELECT n, n, 0 FROM generate_series(1, 10) n""")
        return topic

    def write(round):
        for table in topics:
            db.sql(f"UPDATE {table} SET round = {round}")
        db.sql("SELECT kafka_send(%s, n::numeric(6, 2), 'v') FROM generate_series(1, 10) n", [sent])

    topics = {
        f"{f}_{name}": capture(f"{f}_{name}", f, key) for f in FORMATS for name, key in KEYS.items()
    }
    topics["plain_values"] = capture("plain_values", "avro", "id", {"value.serializer": "json"})
    one_property = {"key.schema": {"type": "object", "properties": {"id": {}}}}
    topics["given"] = capture("given", "json_schema", "id", one_property)
    sent = make_topic(partitions=5)
    db.configure({"key.serializer": "avro"}, topic=sent)
    db.flush()
    prices = topics["avro_one"]
    json_subject = f"{topics['json_schema_one']}-value"
    for subject in (f"{prices}-value", json_subject):
        client.set_compatibility(subject, "BACKWARD")
    db.sql("SELECT kproducer.pause(); UPDATE avro_one SET price = 'NaN' WHERE id = 1")
    db.sql("UPDATE avro_one SET price = 1 WHERE id = 1")
    write(1)
    dump = db.cluster.run("pg_dump", db.name)
    restart_on_new_library(db)
    write(2)
    db.sql("ALTER EXTENSION kproducer UPDATE")
    db.configure({"value.serializer": "avro"}, topic=topics["plain_values"])
    db.sql("SELECT kproducer.resume()")
    db.flush()
    backlog = kafka.read(prices)
    assert len({schema_id(record.value) for record in backlog}) == 1
    assert "NaN" in [decode(client, record.value)["price"] for record in backlog]

    # Avro's new schema is compatible both ways.  JSON's needs the changelog's step.
    write(3)
    wait_until(lambda: db.value("SELECT true FROM kproducer.held WHERE error LIKE '%HTTP 409%'"))
    client.set_compatibility(json_subject, "NONE")
    newest = kafka.read(prices, 42)[-1].value
    assert isinstance(decode(client, newest)["price"], Decimal)
    old, new = (client.get_schema(schema_id(v)).schema_str for v in (backlog[0].value, newest))
    assert old != new
    assert ask_avro(("can read", old, new), ("can read", new, old)) == ["COMPATIBLE"] * 2
    wait_until(lambda: db.value("SELECT count(*) = 0 FROM kproducer.held"))

    def assert_keys_unmoved():
        db.flush()
        for topic in [*topics.values(), sent]:
            assert len({(record.partition, record.key) for record in kafka.read(topic)}) == 10

    assert_keys_unmoved()

    # A new topic gets today's key, and each keeps its own whatever becomes of its values.
    topics["fresh"] = capture("fresh", "avro", "id")
    db.flush()
    assert list(decode(client, kafka.read(topics["fresh"])[0].key)) == ["id"]
    for topic in topics.values():
        db.configure({"value.serializer": "json"}, topic=topic)
    write(4)
    assert_keys_unmoved()

    restored = db.cluster.create_database(extension=False)
    db.cluster.run("psql", "-v", "ON_ERROR_STOP=1", restored.name, input=dump)
    keys = "SELECT DISTINCT topic, key FROM kproducer.outbox WHERE topic <> %s ORDER BY 1, 2"
    of_last_release = restored.sql(keys, [sent])
    restored.configure({"value.serializer": "avro"}, topic=topics["plain_values"])
    for table in topics.keys() - {"fresh"}:
        restored.sql(f"UPDATE {table} SET round = 5")
    assert len(of_last_release) == 80 and restored.sql(keys, [sent]) == of_last_release
