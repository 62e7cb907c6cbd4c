"""Each way to install gives an extension that publishes, with no checkout in sight."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import psycopg
import pytest

from harness import Postgres, wait_until
from harness.install import TOP, copy_sources, make, make_install, private_postgres

pytestmark = pytest.mark.timeout(600)

VERSION = re.search(r"default_version = '(.*)'", (TOP / "kproducer.control").read_text())[1]
MEMBERS = """
    SELECT pg_describe_object(classid, objid, 0),
           CASE classid WHEN 'pg_proc'::regclass THEN
                    (SELECT (prosrc, proacl, proconfig)::text FROM pg_proc WHERE oid = objid)
                WHEN 'pg_class'::regclass THEN
                    (SELECT string_agg(attname || ' ' || atttypid::regtype, ',' ORDER BY attnum)
                     FROM pg_attribute WHERE attrelid = objid AND attnum > 0 AND NOT attisdropped)
           END
    FROM pg_depend WHERE deptype = 'e'
     AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'kproducer') ORDER BY 1"""


@pytest.fixture
def root(cleanup):
    """Where to install: unlike tmp_path, the server's user can read it."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kproducer-root-")))
    folder.chmod(0o755)
    return folder / "root"


@pytest.fixture
def server(root, cleanup, kafka):
    """server(): a configured database on the PostgreSQL under `root`."""
    bindir = private_postgres(root)

    def start():
        cluster = cleanup.enter_context(Postgres(bindir=bindir))
        cleanup.callback(cluster.check_log)
        db = cluster.create_database()
        db.configure({"bootstrap.servers": kafka.bootstrap})
        return db

    return start


def assert_publishes(db, kafka, topic):
    db.sql("SELECT kafka_send(%s, 'installed')", [topic])
    assert [record.value for record in kafka.read(topic, 1)] == [b"installed"]
    assert db.value("SELECT extversion FROM pg_extension WHERE extname = 'kproducer'") == VERSION


def package(goal, folder, **variables):
    done = make(TOP, goal, f"OUTPUT={folder}", **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return Path(done.stdout.splitlines()[-1])


def test_only_entry_points_are_exported(db):
    """Libraries share one namespace, so any other name could replace another extension's."""
    folder = db.value("SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'")
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", f"{folder}/kproducer.so"]
    names = subprocess.check_output(command, text=True).split()
    others = {name for name in names if not re.match("(pg_finfo_)?(kproducer_|kafka_send)", name)}
    assert others == {"_PG_init", "Pg_magic_func"}


def test_debian_package(tmp_path, root, server, kafka, topic):
    deb = package("deb", tmp_path, DEB_BUILD_OPTIONS="noopt noautodbgsym")
    assert re.fullmatch(rf"postgresql-\d+-kproducer_{VERSION}_\w+\.deb", deb.name)
    assert "libssl" in subprocess.check_output(["dpkg-deb", "-f", deb, "Depends"], text=True)
    subprocess.run(["dpkg-deb", "-x", deb, root], check=True)
    assert_publishes(server(), kafka, topic)


def test_pgxn_archive(tmp_path, root, server, kafka, topic):
    zipfile.ZipFile(package("dist", tmp_path)).extractall(tmp_path)
    source = tmp_path / f"kproducer-{VERSION}"
    meta = json.loads((source / "META.json").read_text())
    assert meta["version"] == meta["provides"]["kproducer"]["version"] == VERSION
    make_install(source, root)
    shutil.rmtree(source)
    assert_publishes(server(), kafka, topic)


def test_missing_library_names_its_package(tmp_path):
    search = subprocess.check_output(["pkg-config", "--variable=pc_path", "pkg-config"], text=True)
    for folder in search.strip().split(os.pathsep):
        for description in Path(folder).glob("*.pc"):
            if description.stem not in ("libcares", "snappy"):
                shutil.copy(description, tmp_path)
    done = make(tmp_path, "-f", TOP / "Makefile", PKG_CONFIG_LIBDIR=str(tmp_path))
    assert done.returncode != 0
    assert "apt-get install libc-ares-dev libsnappy-dev." in done.stderr


@pytest.fixture
def releases(tmp_path):
    """The sources of the last release and of this one.

    Until an update script exists, the last release is this one under an earlier number.
    """
    old, new = tmp_path / "old", copy_sources(tmp_path / "new")
    if update := next(TOP.glob(f"sql/kproducer--*--{VERSION}.sql"), None):
        tag = f"v{update.name.split('--')[1]}"
        subprocess.run(["git", "clone", "-q", "--branch", tag, TOP, old], check=True)
    else:
        control = copy_sources(old) / "kproducer.control"
        control.write_text(control.read_text().replace(VERSION, "0.0.0"))
        (new / f"sql/kproducer--0.0.0--{VERSION}.sql").write_text("-- Nothing changes.\n")
    return old, new


def test_update_with_a_backlog(releases, root, server, kafka, topic):
    old, new = releases
    make_install(old, root)
    db = server()
    send = "SELECT kafka_send(%s, n) FROM generate_series(%s::int, %s::int) n"
    db.sql(send, [topic, 1, 100])
    db.flush()
    db.cluster.set({"kproducer.enabled": "off"})
    db.cluster.restart()
    db.sql(send, [topic, 101, 200])

    db.cluster.stop()
    make_install(new, root)
    db.cluster.set({"kproducer.enabled": "on"})
    db.cluster.start()
    wait_until(lambda: "ALTER EXTENSION kproducer UPDATE" in db.cluster.log(), what="a complaint")
    with pytest.raises(psycopg.Error) as refusal:
        db.sql(send, [topic, 0, 0])
    assert "ALTER EXTENSION kproducer UPDATE" in refusal.value.diag.message_hint
    assert len(kafka.read(topic)) == 100

    db.sql("ALTER EXTENSION kproducer UPDATE")
    db.sql(send, [topic, 201, 300])
    db.flush()
    assert [int(record.value) for record in kafka.read(topic)] == list(range(1, 301))
    assert db.sql(MEMBERS) == db.cluster.create_database().sql(MEMBERS)


@pytest.mark.soak
def test_clone_of_a_git_url(tmp_path, root, server, kafka, topic):
    subprocess.run(["git", "clone", "-q", TOP.as_uri(), tmp_path / "clone"], check=True)
    make_install(tmp_path / "clone", root)
    shutil.rmtree(tmp_path / "clone")
    assert_publishes(server(), kafka, topic)
