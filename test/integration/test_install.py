"""Each way to install gives an extension that publishes, with no checkout in sight."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from harness import Postgres
from harness.install import TOP, make, make_install, private_postgres

pytestmark = pytest.mark.timeout(600)

VERSION = re.search(r"default_version = '(.*)'", (TOP / "kproducer.control").read_text())[1]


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
            if description.stem not in ("libcares", "liblz4", "snappy"):
                shutil.copy(description, tmp_path)
    done = make(tmp_path, "-f", TOP / "Makefile", PKG_CONFIG_LIBDIR=str(tmp_path))
    assert done.returncode != 0
    assert "apt-get install libc-ares-dev liblz4-dev." in done.stderr


@pytest.mark.soak
def test_clone_of_a_git_url(tmp_path, root, server, kafka, topic):
    subprocess.run(["git", "clone", "-q", TOP.as_uri(), tmp_path / "clone"], check=True)
    make_install(tmp_path / "clone", root)
    shutil.rmtree(tmp_path / "clone")
    assert_publishes(server(), kafka, topic)
