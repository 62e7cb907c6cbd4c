"""PgBouncer in transaction mode, before one database."""

from .postgres import server_account
from .process import HOST, free_port, spawn, wait_until


def start_pgbouncer(db, cleanup):
    port, settings = free_port(), db.cluster.folder / f"pgbouncer-{db.name}.ini"
    settings.write_text(f"""\
[databases]
{db.name} = {db.dsn}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
ignore_startup_parameters = extra_float_digits
""")
    log = settings.with_suffix(".log")
    process = spawn(["/usr/sbin/pgbouncer", settings], log, **server_account())
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    wait_until(lambda: "process up" in log.read_text(), what="PgBouncer")
    return port
