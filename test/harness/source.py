"""Databases with the SQL edition, on servers that have no library, owned by plain roles."""

import os
import subprocess
from pathlib import Path

from .install import TOP
from .postgres import Database, Postgres
from .process import HOST

SQL_EDITION = (TOP / "sql/portable/kproducer.sql").read_text()
STOCK_SETTINGS = {"shared_preload_libraries": ""}
ROLES = ("app", "gateway")


def stock_server(major: int | None = None) -> Postgres:
    """Of the major under test, unless another is given."""
    if major is None:
        return Postgres(STOCK_SETTINGS)
    build = Path(os.environ["KPRODUCER_SERVER_BUILD"]).parent
    command = [TOP / "test/support/find-postgres.sh", str(major), build]
    pg_config = Path(subprocess.check_output(command, text=True).strip())
    return Postgres(STOCK_SETTINGS, bindir=pg_config.parent)


def create_source(cluster: Postgres, options: str = "") -> Database:
    """Connects as its owner, `app`.  The role `gateway` may pull."""
    for role in ROLES:
        if not cluster.admin.value("SELECT to_regrole(%s)", [role]):
            cluster.admin.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{role}-secret'")
    name = cluster.create_database(options=f"OWNER app {options}", extension=False).name
    source = Database(cluster, name, user="app")
    source.sql(SQL_EDITION)
    source.sql("SELECT kproducer.grant_duty('gateway', 'gateway')")
    return source


def source_url(source: Database, *ports: int) -> str:
    hosts = ",".join(f"{HOST}:{port}" for port in ports or [source.cluster.port])
    return f"postgresql://gateway:gateway-secret@{hosts}/{source.name}"
