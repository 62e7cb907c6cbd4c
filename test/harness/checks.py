"""Steps that the tests of connecting share."""

from .postgres import Database, give_to_server

QUICK_RETRIES = {"reconnect.backoff.max.ms": 100, "sasl.login.retry.backoff.max.ms": 200}


def server_file(db: Database, name: str, content: str | bytes) -> str:
    """Write or replace a file that the server can read, and return its path."""
    path, draft = (db.cluster.folder / f"{db.name}-{name}{end}" for end in ("", ".new"))
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    give_to_server(draft).rename(path)
    return str(path)


def diagnose(db: Database, *topics: str) -> list[tuple]:
    return db.sql("SELECT * FROM kproducer.diagnose(topics => %s::text[])", [list(topics) or None])


def failures(db: Database, *topics: str) -> list[tuple[str, str, str]]:
    """The step, detail and hint of what `diagnose` finds wrong."""
    return [(step, detail, hint) for step, ok, detail, hint in diagnose(db, *topics) if not ok]
