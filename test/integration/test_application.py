"""The page "In an application", run as it is printed."""

import re
from pathlib import Path

import psycopg
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from confluent_kafka import Consumer, Producer, TopicPartition

from harness import wait_until
from harness.jars import maven
from harness.java import QUICK_JVM, class_path
from harness.outbox import await_status, send, values
from harness.process import spawn

PAGE = (Path(__file__).parents[2] / "docs" / "application.md").read_text()


def example(heading: str) -> str:
    section = PAGE.partition(f"## {heading}\n")[2]
    return re.search(r"^```\w+\n(.*?)^```", section, re.M | re.S)[1]


def test_migration_publishes_only_where_the_server_names_brokers(make_pg, kafka, topic):
    db = make_pg().admin
    db.sql(example("Migrations"))
    migrated = db.sql("TABLE kproducer.settings")
    send(db, topic, None, "sent")
    await_status(db, pending=1, detail='no variable "KAFKA_BOOTSTRAP_SERVERS"')

    db.configure({"linger.ms": 50})
    db.configure({"batch.size": 50}, topic="audit")
    db.sql(example("Migrations"))
    assert db.sql("TABLE kproducer.settings") == migrated

    db.cluster.environment["KAFKA_BOOTSTRAP_SERVERS"] = kafka.bootstrap
    db.cluster.restart()
    assert values(kafka, topic, 1) == ["sent"]


def test_alembic_leaves_the_extension_alone(bare_db):
    def proposals(**options):
        context = MigrationContext.configure(connection, opts={"include_schemas": True, **options})
        changes = compare_metadata(context, sqlalchemy.MetaData())
        return {change[1].fullname for change in changes if change[0] == "remove_table"}, changes

    recipe = {}
    exec(example("Alembic"), recipe)
    bare_db.sql("CREATE SCHEMA shop; CREATE TABLE shop.old (id int)")
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: bare_db.connect(autocommit=False)
    )
    with engine.connect() as connection:
        assert "kproducer.producers" in proposals()[0]
        tables, changes = proposals(include_name=recipe["include_name"])
    assert (tables, len(changes)) == ({"shop.old"}, 1)


def test_repeated_request_is_sent_once(db, kafka, topic):
    create, statement = example("A request that is repeated").split(";", 1)
    db.sql(create)
    statement = statement.replace("'payments'", f"'{topic}'")
    assert [db.value(statement) for _ in range(2)] == [1, 0]
    db.flush()
    assert values(kafka, topic) == ['{"request_id":"request-1","amount":9.50}']


def test_mistyped_topic_is_an_error(db):
    with db.connect(autocommit=False) as session:
        session.execute(example("A mistyped topic"))
        session.execute("SET ROLE checkout; SELECT kafka_send('orders.new', 'x')")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match='topic "paymnets"'):
            session.execute("SELECT kafka_send('paymnets', 'x')")
        session.rollback()


def test_gaps_and_a_lag_of_one(db, kafka, topic):
    for value in ("a", "b"):
        send(db, topic, None, value)
        db.flush()
    assert [record.offset for record in kafka.read(topic, 2)] == [0, 2]

    consumer = Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": topic})
    consumer.assign([TopicPartition(topic, 0, 2)])
    [committed] = consumer.commit(consumer.poll(60), asynchronous=False)
    consumer.close()
    assert kafka.end_offsets(topic)[0] - committed.offset == 1


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_mirror_maker_copies_no_aborted_attempt(make_kafka, tmp_path, cleanup):
    source, target = make_kafka(), make_kafka()
    source.create_topic("orders")
    producer = Producer({"bootstrap.servers": source.bootstrap, "transactional.id": "attempts"})
    producer.init_transactions()
    for value, end in [
        ("aborted", producer.abort_transaction),
        ("ok", producer.commit_transaction),
    ]:
        producer.begin_transaction()
        producer.produce("orders", value)
        producer.flush()
        end()

    internal = "offset.storage status.storage config.storage checkpoints.topic heartbeats.topic"
    (tmp_path / "mm2.properties").write_text(
        f"clusters=primary,backup\nprimary.bootstrap.servers={source.bootstrap}\n"
        f"backup.bootstrap.servers={target.bootstrap}\nprimary->backup.enabled=true\n"
        "replication.factor=1\noffset-syncs.topic.replication.factor=1\n"
        + "".join(f"{name}.replication.factor=1\n" for name in internal.split())
        + example("What consumers see")
    )
    modules = [f"org.apache.kafka:connect-{name}:3.9.1" for name in ("mirror", "runtime")]
    jars = class_path(maven(*modules, "org.slf4j:slf4j-simple:1.7.36"))
    main = "org.apache.kafka.connect.mirror.MirrorMaker"
    command = ["java", *QUICK_JVM, "-cp", jars, main, tmp_path / "mm2.properties"]
    mirror = spawn(command, tmp_path / "log")
    cleanup.callback(mirror.wait)
    cleanup.callback(mirror.kill)
    wait_until(lambda: "primary.orders" in target.admin.list_topics().topics, timeout=300)
    assert values(target, "primary.orders", 1, timeout=120) == ["ok"]
