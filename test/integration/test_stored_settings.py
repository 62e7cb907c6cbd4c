"""What becomes of settings, secrets and limits in dumps, publications, standbys and pg_upgrade."""

import socket
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Postgres, wait_until
from harness.checks import failures
from harness.outbox import send, status, values

SECRET = "hunter2"
SECRETS = {"basic.auth.user.info": f"shop:{SECRET}", "ssl.key.password": f"{SECRET}, ='\"é"}
MAPPING = "SELECT umoptions FROM pg_user_mappings"
OPTIONS = sorted(f"0.{name}={value}" for name, value in SECRETS.items())


@pytest.fixture(scope="module")
def other():
    """A server that lacks the shared one's roles, and does not preload the library."""
    with Postgres({"shared_preload_libraries": "", "wal_level": "logical"}) as cluster:
        yield cluster
        cluster.check_log()


@pytest.fixture
def make_role(pg, cleanup):
    def make(name, options=""):
        pg.admin.sql(f"CREATE ROLE {name} {options}")
        cleanup.callback(pg.admin.sql, f"DROP ROLE IF EXISTS {name}")

    return make


def may_send(db, role, topic) -> bool:
    try:
        db.sql(f"SET LOCAL ROLE {role}; SELECT kafka_send('{topic}', 'x')")
    except psycopg.errors.InsufficientPrivilege as error:
        assert "for topic" in str(error)
        return False
    return True


def test_owner_dumps_without_secrets_and_status_names_them(pg, make_role, make_db, kafka, topic):
    make_role("shop_owner", "LOGIN")
    db = make_db(options="OWNER shop_owner")
    db.sql("GRANT kproducer_admin TO shop_owner")
    db.configure({"bootstrap.servers": kafka.bootstrap, **SECRETS})
    db.sql("SELECT kproducer.pause()")
    send(db, topic, None, "waiting")
    dump = pg.run("pg_dump", "-U", "shop_owner", db.name)
    assert SECRET not in dump + pg.run("pg_dump", db.name)
    db.sql("DROP EXTENSION kproducer")
    assert db.sql(MAPPING) == []

    pg.run("psql", "-v", "ON_ERROR_STOP=1", db.name, input=dump)
    missing = "secrets are missing: ssl.key.password, basic.auth.user.info"
    assert missing in status(db).detail
    assert "kproducer.configure()" in status(db).hint
    assert db.value("SELECT detail FROM kproducer.diagnose() WHERE NOT ok") == missing
    shown = "SELECT value FROM kproducer.settings WHERE name = 'ssl.key.password'"
    assert db.value(shown) == "(missing)"
    db.configure(SECRETS)
    assert "secret" not in status(db).detail
    db.sql("SELECT kproducer.resume()")
    assert values(kafka, topic, 1) == ["waiting"]


def test_relay_does_not_go_without_a_missing_secret(db, topic, cleanup):
    registry = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"http://127.0.0.1:{registry.getsockname()[1]}"
    db.configure({"schema.registry.url": url, "value.serializer": "avro", **SECRETS})
    db.sql("DROP USER MAPPING FOR PUBLIC SERVER kproducer; SELECT kproducer.configure('acks=all')")
    send(db, topic, None, 1)
    error = wait_until(lambda: db.value("SELECT error FROM kproducer.held"), what="a hold")
    assert "basic.auth.user.info: the secret is missing" in error


def test_changing_a_secret_leaves_no_old_one(bare_db):
    bare_db.configure(SECRETS)
    bare_db.configure({"ssl.key.password": "new", "basic.auth.user.info": "${env:LOGIN}"})
    assert bare_db.value(MAPPING) == ["0.ssl.key.password=new"]
    bare_db.configure({"ssl.key.password": None})
    assert bare_db.value(MAPPING) is None


def test_publications_standbys_and_pg_upgrade(make_pg, cleanup):
    old = make_pg({"wal_level": "logical"})
    db = old.create_database("app")
    db.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    db.sql("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')")
    db.configure({"client.id": "not-secret", **SECRETS})
    stream = db.value("""SELECT string_agg(data, '') FROM pg_logical_slot_get_binary_changes(
        'debezium', NULL, NULL, 'proto_version', '1', 'publication_names', 'everything')""")
    assert b"not-secret" in stream
    assert SECRET.encode() not in stream
    db.sql("SELECT pg_drop_replication_slot('debezium')")

    shown = "SELECT count(*) FROM kproducer.settings WHERE value = '********'"
    assert old.standby().database("app").value(shown) == 2
    old.destroy_copies()
    old.stop()

    new = Postgres()
    cleanup.callback(new.destroy)
    arguments = ["-b", old.bindir, "-d", old.data, "-D", new.data, "-p", new.port, "-P", new.port]
    new.run("pg_upgrade", "--no-sync", "-U", "postgres", *arguments)
    db = new.start().database("app")
    assert (db.value(shown), sorted(db.value(MAPPING))) == (2, OPTIONS)
    db.sql("DROP EXTENSION kproducer")


def test_restore_without_the_library_and_without_a_role(pg, make_role, other, db, topic):
    for role in ("first_name", '"Late Comer"', "present"):
        make_role(role)
        db.sql("SELECT kproducer.limit_topics(%s, '{allowed}')", [role])
    db.sql("ALTER ROLE first_name RENAME TO renamed; CREATE TABLE t (id int PRIMARY KEY)")
    db.sql("SELECT kproducer.capture('t'), kproducer.pause()")
    db.configure({"compression.type": "lz4"}, topic=topic)
    send(db, topic, None, "backlog")
    dump = pg.run("pg_dump", db.name)
    db.sql("DROP ROLE renamed")

    other.admin.sql("CREATE ROLE present; CREATE ROLE renamed")
    copy = other.create_database(extension=False)
    other.run("psql", "-v", "ON_ERROR_STOP=1", copy.name, input=dump)
    assert "shared_preload_libraries" in failures(copy)[0][2]
    other.set({"shared_preload_libraries": "kproducer"})
    other.restart()
    for query in ("TABLE kproducer.settings", "TABLE kproducer.outbox"):
        assert copy.sql(query) == db.sql(query)

    copy.sql('CREATE ROLE "Late Comer"; ALTER ROLE present RENAME TO moved; CREATE ROLE present')
    copy.sql('GRANT kproducer_sender TO "Late Comer", moved, renamed, present')
    assert may_send(copy, "present", "other")
    copy.sql("SELECT kproducer.limit_topics('present', '{allowed}')")
    for role in ('"Late Comer"', "moved", "renamed", "present"):
        assert (may_send(copy, role, "allowed"), may_send(copy, role, "other")) == (True, False)


@pytest.mark.parametrize("style", ["--jobs=2", "--column-inserts"])
def test_limits_survive_every_style_of_dump(pg, db, make_db, style):
    db.sql("SELECT kproducer.limit_topics('pg_monitor', '{a}')")
    copy, archive = make_db(extension=False), f"{db.name}.dump"
    pg.run("pg_dump", "-Fd", style, "-f", archive, db.name)
    pg.run("pg_restore", "-j2", "--exit-on-error", "-d", copy.name, archive)
    assert copy.sql("TABLE kproducer.topic_limits") == db.sql("TABLE kproducer.topic_limits")


def test_function_cannot_be_dropped_while_it_is_being_named(db):
    db.sql("CREATE FUNCTION same(m kproducer.message) RETURNS kproducer.message RETURN m")
    naming, dropping = db.connect(autocommit=False), db.connect()
    naming.execute("SELECT kproducer.configure('interceptors.on.send=same')")
    with ThreadPoolExecutor() as pool:
        drop = pool.submit(dropping.execute, "DROP FUNCTION same")
        wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", [dropping.info.backend_pid]))
        naming.commit()
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            drop.result()


def test_clean_restore_drops_configured_functions(pg, db):
    db.sql("CREATE FUNCTION same(m kproducer.message) RETURNS kproducer.message RETURN m")
    db.configure({"interceptors.on.send": "same", **SECRETS})
    pg.run("psql", "-v", "ON_ERROR_STOP=1", db.name, input=pg.run("pg_dump", "--clean", db.name))
    assert db.value("SELECT kafka_send('t', 'x')")


def test_diagnose_finds_a_missing_function(db):
    db.sql("CREATE FUNCTION same(m kproducer.message) RETURNS kproducer.message RETURN m")
    db.configure({"interceptors.on.send": "same"})
    db.sql("SET LOCAL check_function_bodies = off; DROP FUNCTION same")
    failed = db.value("SELECT detail FROM kproducer.diagnose() WHERE NOT ok")
    assert 'public.same(kproducer.message), which setting "interceptors.on.send"' in failed


def test_member_without_inherit_or_set_cannot_name_a_function(make_role, db):
    if db.value("SELECT current_setting('server_version_num')::int < 160000"):
        pytest.skip("every member can SET ROLE")
    make_role("mere_member", "IN ROLE kproducer_admin")
    db.sql("""CREATE FUNCTION as_owner(text) RETURNS bytea RETURN ''::bytea;
              ALTER FUNCTION as_owner OWNER TO pg_monitor;
              GRANT pg_monitor TO mere_member WITH INHERIT FALSE, SET FALSE""")
    name_it = "SET LOCAL ROLE mere_member; SELECT kproducer.configure('value.serializer=as_owner')"
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="to name function"):
        db.sql(name_it)
    db.sql("GRANT pg_monitor TO mere_member WITH SET TRUE")
    db.sql(name_it)


def test_acknowledgements_reach_the_producers_interceptors_then_the_topics(db, topic):
    db.sql("CREATE TABLE calls (n serial, who text)")
    for who in ("of_producer", "of_topic"):
        db.sql(f"""CREATE FUNCTION {who}(kproducer.outbox[]) RETURNS void LANGUAGE sql
                   AS $$ INSERT INTO public.calls (who) VALUES ('{who}') $$""")
    db.configure({"interceptors.on.acknowledgement": "of_producer"})
    db.configure({"interceptors.on.acknowledgement": "of_topic"}, topic=topic)
    send(db, topic, None, "x")
    calls = wait_until(lambda: db.value("SELECT array_agg(who ORDER BY n) FROM calls"))
    assert calls == ["of_producer", "of_topic"]
