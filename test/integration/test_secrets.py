"""Secrets stay out of the server log, and can stay out of the database."""

import base64
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest

from harness import Postgres, wait_until
from harness.postgres import give_to_server

SECRET = "hunter2"
JAAS = "sasl.jaas.config=PlainLoginModule required"


@pytest.fixture(scope="module")
def talkative():
    """A server that logs all it can.  Its producers have no brokers, so they connect nowhere."""
    settings = {
        "log_statement": "all",
        "log_min_duration_statement": 0,
        "log_parameter_max_length_on_error": -1,
        "log_min_messages": "notice",
        "session_preload_libraries": "auto_explain",
        "auto_explain.log_min_duration": 0,
        "auto_explain.log_verbose": "on",
        "auto_explain.log_nested_statements": "on",
    }
    with Postgres(settings) as cluster:
        cluster.environment["REGISTRY_LOGIN"] = "from:environment"
        cluster.restart()
        yield cluster
        cluster.check_log()


@pytest.fixture(scope="module")
def database(talkative):
    return talkative.create_database()


STATEMENTS = [
    f"SELECT kproducer.configure('sasl.password={SECRET}')",
    f"SELECT kproducer.configure('sasl.pasword={SECRET}')",
    f"SELECT KPRODUCER . \"configure\" (E'acks=all\\nsasl.pasword=\\'{SECRET}')",
    f"SELECT kproducer.configure($x${JAAS} password='{SECRET}';$x$)",
    f"SELECT kproducer.configure($${JAAS} password='{SECRET}$$)",
    f"SELECT kproducer.configure('{JAAS} password='{SECRET}';')",
    f"SELECT kproducer.configure('sasl.password={SECRET})",
    f'SELECT kproducer.configure("sasl.password={SECRET}")',
    f"""SELECT kproducer.configure('{{"sasl.password": {SECRET}}}')""",
    f"""SELECT kproducer.configure('{{"sasl.password": {SECRET}}}'::jsonb)""",
    f"SELECT kproducer.configure(jsonb_build_object('sasl.password', '{SECRET}'))",
    f"SELECT kproducer.configure('schema.registry.url=https://user:{SECRET}@registry')",
    f"SELECT kproducer.configure('acks=all' /* it's not sasl.password={SECRET} any more */)",
    f"SELECT kproducer.configure('{JAAS} password='a){SECRET}';')",
    f"DO $a$ BEGIN EXECUTE $b$SELECT kproducer.configure('sasl.pasword={SECRET}')$b$; END $a$",
    f"SET LOCAL auto_explain.log_format = json; SELECT kproducer.configure('ssl.key.pem={SECRET}')",
    f"SELECT kproducer.configure('sasl.password={SECRET}'), 1 / (random() * 0)::int",
    f"SET LOCAL search_path = kproducer; SELECT configure('ssl.key.pem={SECRET}')",
    f"DO $$ BEGIN PERFORM kproducer.configure('sasl.password={SECRET}'); END $$",
    f"DO $$ BEGIN PERFORM kproducer.configure('sasl.pasword={SECRET}'); END $$",
    f"DO $$ BEGIN PERFORM kproducer.configure('sasl.password={SECRET}', 1); END $$",
    f"PREPARE p(text) AS SELECT kproducer.configure($1); EXECUTE p('sasl.password={SECRET}')",
    f"SET LOCAL ROLE kproducer_monitor; SELECT kproducer.configure('sasl.password={SECRET}')",
]


def logged_by(cluster, action) -> str:
    start = len(cluster.log())
    with contextlib.suppress(psycopg.Error):
        action()
    return cluster.log()[start:]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_statements_leave_no_secret_in_the_log(talkative, database, statement):
    log = logged_by(talkative, lambda: database.sql(statement))
    assert "ERROR" in log or "configure" in log
    assert SECRET not in log


@pytest.mark.parametrize(
    ("statement", "parameter"),
    [
        ("SELECT kproducer.configure(%s)", f"sasl.password={SECRET}"),
        ("SELECT kproducer.configure(%s)", f"sasl.pasword='{SECRET}"),
        ("SELECT kproducer.configure(%s::jsonb)", f'{{"sasl.password": {SECRET}}}'),
        ("SELECT kproducer.configure(jsonb_build_object('sasl.password', %s::text))", SECRET),
    ],
)
def test_parameters_leave_no_secret_in_the_log(talkative, database, statement, parameter):
    log = logged_by(talkative, lambda: database.sql(statement, [parameter]))
    assert "ERROR" in log or "configure" in log
    assert SECRET not in log


def test_prepared_calls_leave_no_secret_in_the_log(talkative, database):
    database.sql("PREPARE given(text) AS SELECT kproducer.configure($1)")
    database.sql(f"PREPARE fixed AS SELECT kproducer.configure('sasl.password={SECRET}')")
    for statement in (f"EXECUTE given('sasl.password={SECRET}')", "EXECUTE fixed"):
        log = logged_by(talkative, lambda statement=statement: database.sql(statement))
        assert "configure" in log
        assert SECRET not in log


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT 'plain', 1 / 0",
        "DO $$ BEGIN DROP TABLE t; END $$ -- sasl.password",
        "DO $$ BEGIN DROP TABLE t; END $$ -- kproducer.configure(",
        "/* /* */ kproducer.configure( */ DO $$ BEGIN DROP TABLE t; END $$",
        "SELECT $$kproducer.configure('seen')$$, 'kproducer.configure(', 1 / 0",
        "SELECT E''\n'\\' kproducer.configure( ', 1 / 0",
        """SELECT 1 AS "kproducer.configure('seen')", 1 / 0""",
        "SELECT configure('seen'), public.configure('seen'), my_kproducer.configure('seen')",
    ],
)
def test_other_statements_are_logged_whole(talkative, database, statement):
    log = logged_by(talkative, lambda: database.sql(statement)).replace("\n\t", "\n")
    assert f"statement: {statement}" in log
    assert f"STATEMENT:  {statement}" in log


def test_only_the_arguments_are_masked(talkative, database):
    statement = "SELECT 'before', kproducer.configure({}), 'after', 1 / (random() * 0)::int"
    log = logged_by(talkative, lambda: database.sql(statement.format(f"'sasl.password={SECRET}'")))
    for label in ("statement: ", "STATEMENT:  "):
        assert label + statement.format("'********'") in log

    query, parameters = "SELECT %s::text, kproducer.configure(%s)", ["it's $2", "acks=all"]
    log = logged_by(talkative, lambda: database.sql(query, parameters))
    assert "$1 = 'it''s $2', $2 = '********'" in log


def test_a_namesake_is_not_masked(talkative):
    db = talkative.create_database(extension=False)
    db.sql(
        "CREATE SCHEMA kproducer; CREATE FUNCTION kproducer.configure(text) RETURNS int RETURN 1"
    )
    statement = "SELECT kproducer.configure('seen')"
    assert f"statement: {statement}" in logged_by(talkative, lambda: db.sql(statement))


def test_activity_shows_no_secret(database):
    connection = database.connect()
    connection.execute(f"SELECT kproducer.configure('sasl.password={SECRET}')")
    query = "SELECT query FROM pg_stat_activity WHERE pid = %s"
    shown = database.value(query, [connection.info.backend_pid])
    assert shown == "SELECT kproducer.configure('********')"


class Registry(BaseHTTPRequestHandler):
    """Notes who logs in, and gives every schema the id 1."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.logins.append(base64.b64decode(self.headers["Authorization"][6:]).decode())
        self.send_response(200)
        self.send_header("Content-Length", "8")
        self.end_headers()
        self.wfile.write(b'{"id":1}')


@pytest.fixture
def registry(cleanup):
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Registry))
    server.logins = []
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    cleanup.callback(server.shutdown)
    return server


def test_references_are_read_by_the_relay_and_never_stored(talkative, kafka, topic, registry):
    files = {
        "all.properties": "# logins\r\nuser = from\r\npassword = properties\r\n",
        "login": "from:file\n",
        "jaas": 'PlainLoginModule required username="from" password="jaas";\n',
    }
    folder = talkative.folder
    for name, content in files.items():
        (folder / name).write_text(content)
        give_to_server(folder / name)
    properties = f"${{file:{folder}/all.properties"
    db = talkative.create_database()
    db.configure(
        {
            "bootstrap.servers": kafka.bootstrap,
            "schema.registry.url": f"http://127.0.0.1:{registry.server_port}",
            "value.serializer": "avro",
        }
    )
    inherit = {"basic.auth.credentials.source": "SASL_INHERIT"}
    for settings, login in [
        ({"basic.auth.user.info": f"{properties}:user}}:{properties}:password}}"}, "properties"),
        ({"basic.auth.user.info": f"${{file:{folder}/login}}"}, "file"),
        ({"basic.auth.user.info": "${env:REGISTRY_LOGIN}"}, "environment"),
        ({**inherit, "sasl.jaas.config": f"${{directory:{folder}:jaas}}"}, "jaas"),
    ]:
        db.configure(settings)
        db.sql("SELECT kafka_send(%s, 1)", [topic])
        db.flush()
        assert registry.logins[-1] == f"from:{login}"
    dump = talkative.run("pg_dump", db.name)
    assert "${env:REGISTRY_LOGIN}" in dump
    assert "from:" not in dump

    db.configure({"sasl.jaas.config": f"{properties}:absent}}"})
    db.sql("SELECT kafka_send(%s, 1)", [topic])
    error = wait_until(lambda: db.value("SELECT error FROM kproducer.held"), what="a hold")
    assert 'has no property "absent"' in error
    talkative.drop_database(db)
