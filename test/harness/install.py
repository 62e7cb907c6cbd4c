"""Builds and installs the extension the way that a user does, but into a private PostgreSQL."""

import os
import subprocess
from pathlib import Path

TOP = Path(__file__).parents[2]
PG_CONFIG = os.environ.get("PG_CONFIG", "pg_config")


def make(folder: Path, *arguments, **variables: str) -> subprocess.CompletedProcess:
    """Run make, untouched by the make that runs the tests."""
    inherited = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "EXTVERSION", "LIBRARIES")
    environment = {k: v for k, v in os.environ.items() if k not in inherited} | variables
    command = ["make", "-s", f"-j{os.cpu_count()}", *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, umask=0o022
    )


def private_postgres(root: Path) -> Path:
    """Copy PostgreSQL, without the extension, under `root`.  Return the folder of its programs."""
    subprocess.run([TOP / "test/support/copy-postgres.sh", root], check=True, umask=0o022)
    return Path(f"{root}{subprocess.check_output([PG_CONFIG, '--bindir'], text=True).strip()}")


def make_install(source: Path, root: Path) -> None:
    """Without optimization, which takes most of a build's time."""
    for arguments in (["COPT=-O0 -g0 -U_FORTIFY_SOURCE"], ["install", f"DESTDIR={root}"]):
        done = make(source, *arguments)
        assert done.returncode == 0, done.stderr
