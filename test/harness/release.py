"""The last release, built from this repository's history, to test the update from it."""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

from .install import TOP, make_install, private_postgres
from .postgres import Database

LAST_RELEASE = "29e1ee5"


def released_bindir() -> Path:
    """A PostgreSQL with that release installed.  It is built once, and kept beside the builds."""
    cache = Path(os.environ["KPRODUCER_SERVER_BUILD"])
    root, built = cache / LAST_RELEASE, cache / f"{LAST_RELEASE}.built"
    with open(cache / f"{LAST_RELEASE}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        bindir = private_postgres(root)
        if not built.exists() or built.stat().st_mtime < (bindir / "postgres").stat().st_mtime:
            with tempfile.TemporaryDirectory() as source:
                archive = subprocess.check_output(["git", "archive", LAST_RELEASE], cwd=TOP)
                subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
                make_install(Path(source), root)
            built.touch()
    return bindir


def restart_on_new_library(db: Database) -> None:
    db.cluster.stop()
    db.cluster.bindir = Path(os.environ["KPRODUCER_BINDIR"])
    db.cluster.start()


def update(db: Database) -> None:
    restart_on_new_library(db)
    db.sql("ALTER EXTENSION kproducer UPDATE")
