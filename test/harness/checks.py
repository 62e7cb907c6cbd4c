"""Steps that the tests of connecting share."""

from .kafka import Kafka
from .postgres import Database, give_to_server
from .process import wait_until

QUICK_RETRIES = {"reconnect.backoff.max.ms": 100, "sasl.login.retry.backoff.max.ms": 200}


def server_file(db: Database, name: str, content: str | bytes) -> str:
    """Write or replace a file that the server can read, and return its path."""
    path, draft = (db.cluster.folder / f"{db.name}-{name}{end}" for end in ("", ".new"))
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    give_to_server(draft).rename(path)
    return str(path)


def send(db: Database, topic: str, count: int = 3) -> None:
    db.sql("SELECT kafka_send(%s, n::text) FROM generate_series(1, %s) n", [topic, count])


def assert_arrives_once(db: Database, kafka: Kafka, topic: str, count: int = 3) -> None:
    """For what `send` sent."""
    values = [record.value for record in kafka.read(topic, count)]
    assert values == [b"%d" % n for n in range(1, count + 1)]
    db.flush()


def assert_publishes(db: Database, kafka: Kafka, topic: str) -> None:
    send(db, topic)
    db.flush(30)
    assert_arrives_once(db, kafka, topic)


def wait_for_error(db: Database, part: str) -> str:
    seen = []

    def shown() -> bool:
        seen[:] = [db.value("SELECT last_error FROM kproducer.status")]
        return part in (seen[0] or "")

    try:
        wait_until(shown, 30)
    except TimeoutError:
        raise AssertionError(f"status shows {seen[0]!r}, not {part!r}") from None
    return seen[0]


def diagnose(db: Database, *topics: str) -> list[tuple]:
    return db.sql("SELECT * FROM kproducer.diagnose(topics => %s::text[])", [list(topics) or None])


def failures(db: Database, *topics: str) -> list[tuple[str, str, str]]:
    """The step, detail and hint of what `diagnose` finds wrong."""
    return [(step, detail, hint) for step, ok, detail, hint in diagnose(db, *topics) if not ok]
