"""A captured table and its topic, to compare one with the other."""

import json
import re

from psycopg.types.json import Jsonb


class Captured:
    def __init__(self, db, kafka, topic: str, table: str = "t"):
        self.db, self.kafka, self.topic, self.table = db, kafka, topic, table
        self._seen = 0

    def capture(self, **arguments) -> "Captured":
        """Call kproducer.capture with these named arguments."""
        return self._call("capture", {"topic": self.topic} | arguments)

    def alter(self, **arguments) -> "Captured":
        self.topic = arguments.get("topic", self.topic)
        return self._call("alter_capture", arguments)

    def _call(self, function: str, arguments: dict) -> "Captured":
        values = [Jsonb(v) if isinstance(v, dict) else v for v in arguments.values()]
        named = "".join(f", {name} => %s" for name in arguments)
        self.db.sql(f"SELECT kproducer.{function}(%s{named})", [self.table, *values])
        return self

    def status(self) -> tuple[str, str | None]:
        query = "SELECT state, detail FROM kproducer.captures WHERE tbl = %s::regclass"
        return self.db.sql(query, [self.table])[0]

    @property
    def state(self) -> str:
        return self.status()[0]

    def mend(self, make_topic) -> None:
        """Do what `detail` says, until the capture is active."""
        for _ in range(5):
            state, detail = self.status()
            if state == "active":
                return
            remedy = re.search(r"(SELECT|CALL) kproducer\.\w+\(.*?\)", detail)[0]
            if "topic => ..." in remedy:
                self.topic = make_topic()
                remedy = remedy.replace("...", f"'{self.topic}'")
            self.db.sql(remedy)
        raise AssertionError(self.status())

    def records(self) -> list:
        self.db.flush()
        return self.kafka.read(self.topic)

    def news(self) -> list[tuple]:
        """(op, key, row) of each `row` message since the last call.  Needs one partition."""
        records = self.records()
        fresh, self._seen = records[self._seen :], len(records)
        return [(r.header("op").decode(), _loads(r.key), _loads(r.value)) for r in fresh]

    def last_per_key(self) -> dict:
        last = {_loads(record.key): _loads(record.value) for record in self.records()}
        return {key: row for key, row in last.items() if row is not None}

    def rows(self, where: str = "true", without: tuple[str, ...] = (), key: str = "id") -> dict:
        query = f"SELECT {key}, to_jsonb(r.*) - %s::text[] FROM {self.table} r WHERE {where}"
        return dict(self.db.sql(query, [list(without)]))

    def assert_agrees(self, **selection) -> None:
        assert self.last_per_key() == self.rows(**selection)


def _loads(data: bytes | None):
    return None if data is None else json.loads(data)


def notices(db, *statements: str) -> list[tuple[str, str, str | None]]:
    """Run the statements, and return (severity, message, hint) of what the server said."""
    heard = []
    with db.connect() as connection:
        connection.add_notice_handler(
            lambda n: heard.append((n.severity, n.message_primary, n.message_hint))
        )
        for statement in statements:
            connection.execute(statement)
    return heard
