"""Runs small programs that use PostgreSQL's drivers.  They read DATABASE_URL."""

import os
import subprocess

from .jars import cached, digest, maven
from .java import run_java

GO_MODULES = "github.com/jackc/pgx/v5@v5.5.5 github.com/google/uuid@v1.6.0"


def _output(*command, **environment: str) -> str:
    return subprocess.check_output(command, text=True, env={**os.environ, **environment})


def run_jdbc(source: str, *arguments: str) -> str:
    return run_java(source, *arguments, jars=[maven("org.postgresql:postgresql:42.7.4")])


def jdbc_url(url: str) -> str:
    return url.replace("postgresql://postgres@", "jdbc:postgresql://") + "?user=postgres"


def run_pgx(source: str, *arguments: str) -> str:
    with cached(f"pgx-{digest(GO_MODULES, source)}") as (folder, scratch):
        if scratch:
            (scratch / "main.go").write_text(source)
            for step in ("mod init program", f"get {GO_MODULES}", "build -mod=mod -buildvcs=false"):
                subprocess.run(["go", *step.split()], cwd=scratch, check=True)
    return _output(folder / "program", *arguments)


def run_node(source: str, *arguments: str) -> str:
    with cached("node-postgres-8") as (folder, scratch):
        if scratch:
            subprocess.run(["npm", "install", "--silent", "--prefix", scratch, "pg@8"], check=True)
    return _output("node", "-e", source, "program", *arguments, NODE_PATH=f"{folder}/node_modules")
