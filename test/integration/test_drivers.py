"""The manual's table of the casts that each driver needs, against the real drivers."""

import asyncio
import os
import re
import uuid
from pathlib import Path

import asyncpg
import psycopg
import pytest

from harness.drivers import jdbc_url, run_jdbc, run_node, run_pgx
from harness.process import HOST

pytestmark = pytest.mark.timeout(600)  # the first run downloads and compiles the drivers

PROGRAMS = Path(__file__).with_name("drivers")
PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
RAW, JSON = b"\x00\xffa", '{"a": "b"}'
VALUES = {"text": "café", "integer": 42, "uuid": uuid.UUID(int=42), "bytes": RAW, "json": JSON}
RAW_HEADER = "jsonb_build_array(jsonb_build_object('name', 'a', 'bytes', {}))"

# For each row of the table: the kind of value, the last arguments of kafka_send, and what arrives.
ROWS = {
    "A string": ("text", "{}", "café".encode()),
    "An integer": ("integer", "{}", b"42"),
    "A UUID": ("uuid", "{}", str(VALUES["uuid"]).encode()),
    "Bytes": ("bytes", "{}", RAW),
    "JSON in a string": ("json", "{}", JSON.encode()),
    "`headers` in a string": ("json", "NULL, headers => {}", b"b"),
    "Bytes for a header": ("bytes", f"NULL, headers => {RAW_HEADER}", RAW),
}


def with_psycopg(*pairs):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
        for kind, statement in zip(pairs[::2], pairs[1::2], strict=True):
            try:
                connection.execute(statement, [VALUES[kind]])
            except psycopg.Error as error:
                print(statement, error)


def with_asyncpg(*pairs):
    async def run():
        connection = await asyncpg.connect(os.environ["DATABASE_URL"])
        for kind, statement in zip(pairs[::2], pairs[1::2], strict=True):
            try:
                await connection.execute(statement, VALUES[kind])
            except asyncpg.PostgresError as error:
                print(statement, error)
        await connection.close()

    asyncio.run(run())


def program(run, name):
    return lambda *pairs: print(run((PROGRAMS / name).read_text(), *pairs))


def in_mode(mode):
    return lambda url: f"{url}?default_query_exec_mode={mode}"


GO = program(run_pgx, "parameters.go")
DRIVERS = {
    "psycopg": ("psycopg", with_psycopg, str),
    "asyncpg": ("asyncpg", with_asyncpg, str),
    "JDBC": ("JDBC", program(run_jdbc, "Parameters.java"), jdbc_url),
    "node-postgres": ("node-postgres", program(run_node, "parameters.js"), str),
    "pgx": ("pgx", GO, str),
    "pgx-cache_describe": ("pgx", GO, in_mode("cache_describe")),
    "pgx-exec": ("pgx, mode `exec`", GO, in_mode("exec")),
    "pgx-simple_protocol": ("pgx, mode `exec`", GO, in_mode("simple_protocol")),
}


def table_column(heading) -> dict[str, str]:
    table = re.search(r"^\| To pass \|.*?\n\n", PAGE.read_text(), re.M | re.S)[0]
    head, _, *rows = (line.strip("| ").split(" | ") for line in table.strip().splitlines())
    return {row[0]: row[head.index(heading)].strip("`") for row in rows}


@pytest.mark.parametrize("driver", DRIVERS)
def test_each_cast_is_enough_and_is_needed(pg, db, kafka, topic, monkeypatch, driver):
    heading, run, adapt_url = DRIVERS[driver]
    url = f"postgresql://postgres@{HOST}:{pg.port}/{db.name}"
    monkeypatch.setenv("DATABASE_URL", adapt_url(url))
    column, pairs = table_column(heading), []
    assert list(column) == list(ROWS)
    for row, (kind, arguments, _) in ROWS.items():
        for key, parameter in {
            f"{row}, bare": column[row].split("::")[0],
            row: column[row],
        }.items():
            pairs += kind, f"SELECT kafka_send('{topic}', '{key}', {arguments.format(parameter)})"
    run(*pairs)
    db.flush()

    arrived = {r.key.decode(): r.value or dict(r.headers)["a"] for r in kafka.read(topic)}
    assert {row: arrived.get(row) for row in ROWS} == {row: ROWS[row][2] for row in ROWS}
    needs_cast = [row for row in ROWS if arrived.get(f"{row}, bare") != ROWS[row][2]]
    if driver != "pgx-simple_protocol":  # which writes a header's bytes in hex by itself
        assert needs_cast == [row for row in ROWS if "::" in column[row]]

    # Without its cast a value is refused, but for this one, of which the manual warns.
    garbled = [row for row in needs_cast if f"{row}, bare" in arrived]
    assert garbled == (["Bytes"] if "exec" in heading else [])


def test_raw_headers_keep_their_order_and_pass_through_interceptors(db, kafka, topic):
    headers = r"""[{"name": "b", "bytes": "\\x00ff"}, {"a": "\\x00ff"}, {"name": "c", "bytes": ""},
                   {"name": "d", "bytes": null}, {"name": "bytes"}]"""
    expected = [("b", b"\x00\xff"), ("a", rb"\x00ff"), ("c", b""), ("d", None), ("name", b"bytes")]
    send = f"SELECT kafka_send('{topic}', NULL, 'v', %s)"
    db.sql(send, [headers])
    db.sql("SET LOCAL bytea_output = escape; " + send % RAW_HEADER.format(r"'\x5c00'::bytea"))
    db.sql("""CREATE FUNCTION traced(m kproducer.message) RETURNS kproducer.message
              LANGUAGE plpgsql AS
              $$ BEGIN m.headers := m.headers || '{"t": "1"}'; RETURN m; END $$""")
    db.configure({"interceptors.on.send": "traced"})
    db.sql(send, [headers])
    arrived = [record.headers[1:] for record in kafka.read(topic, 3)]
    assert arrived == [expected, [("a", b"\\\x00")], [*expected, ("t", b"1")]]


@pytest.mark.parametrize(
    "item",
    [
        '{"name": 1, "bytes": ""}',
        '{"name": "a", "bytes": 1}',
        '{"name": "a", "value": ""}',
        '{"name": "a", "bytes": "", "more": 1}',
        r'{"name": "a", "bytes": "\\x0"}',
    ],
)
def test_malformed_raw_headers_are_refused(db, item):
    with pytest.raises(psycopg.DataError):
        db.sql("SELECT kafka_send('t', NULL, 'v', %s)", [f"[{item}]"])
