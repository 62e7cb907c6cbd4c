"""What senders encode, seen without Kafka, and Avro's own library as a judge of it."""

import json
from pathlib import Path

from .jars import maven
from .java import run_java
from .postgres import Database


def ask_avro(*questions: tuple) -> list[str]:
    """("parse", schema), ("recode", schema, hex) or ("can read", reader, writer)."""
    lines = "".join(json.dumps(question) + "\n" for question in questions)
    jars = [maven("org.apache.avro:avro:1.12.0")]
    answers = run_java(Path(__file__).with_name("AvroOracle.java"), input=lines, jars=jars)
    return [json.loads(line) for line in answers.split("\n")[:-1]]


class Encoder:
    """A paused producer, whose registry is never asked."""

    def __init__(self, db: Database):
        self.db, address = db, f"127.0.0.1:{db.cluster.port}"
        settings = {"bootstrap.servers": address, "schema.registry.url": f"http://{address}"}
        db.sql("SELECT kproducer.configure(%s), kproducer.pause()", [json.dumps(settings)])

    def use(self, format: str, schema=None, topic: str = "t", part: str = "value") -> None:
        text = schema if schema is None or isinstance(schema, str) else json.dumps(schema)
        self.db.configure({f"{part}.serializer": format, f"{part}.schema": text}, topic=topic)

    def body(self, query: str, parameters=None, part: str = "value") -> bytes:
        """What follows the schema's id in the message that the query sends."""
        sent = self.db.value(query, parameters)
        return self.db.value(f"SELECT {part} FROM kproducer.outbox WHERE id = %s", [sent])

    def newest_schema(self) -> str:
        return self.db.value("SELECT definition FROM kproducer.schemas ORDER BY stored_at DESC")
