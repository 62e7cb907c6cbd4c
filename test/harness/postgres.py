"""Throwaway PostgreSQL clusters with the extension preloaded."""

import itertools
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
from psycopg.types.json import Jsonb

from .process import HOST, free_port, spawn, wait_until

TEST_SETTINGS = {
    "fsync": "off",
    "max_connections": 120,
    "max_prepared_transactions": 20,
    "max_worker_processes": 32,
    "shared_buffers": "64MB",
}
CRASH = re.compile(
    r"^.*(was terminated by signal|terminating any other active server|PANIC:|TRAP:).*", re.M
)
NEVER_ASKED_FOR = re.compile(r"^.*(was terminated by signal (4|7|8|11):|TRAP:).*", re.M)


def server_account() -> dict:
    """Arguments for subprocess: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def give_to_server(path: Path) -> Path:
    if account := server_account():
        os.chown(path, account["user"], account["group"])
    return path


class Database:
    """One database.  `sql` and `value` share a connection, which is reopened after a restart."""

    def __init__(self, cluster: "Postgres", name: str, user: str = "postgres"):
        self.cluster, self.name = cluster, name
        self.dsn = f"host={HOST} port={cluster.port} user={user} dbname={name}"
        self._connections: list[psycopg.Connection] = []
        self._shared: psycopg.Connection | None = None

    def connect(self, autocommit: bool = True, **options) -> psycopg.Connection:
        """A new connection, closed with the database."""
        connection = psycopg.connect(self.dsn, autocommit=autocommit, **options)
        self._connections.append(connection)
        return connection

    def _connection(self) -> psycopg.Connection:
        if self._shared:
            try:
                self._shared.execute("")
                return self._shared
            except psycopg.OperationalError:
                self.cluster.wait_ready()
        self._shared = self.connect(prepare_threshold=None)
        return self._shared

    def sql(self, query, parameters=None) -> list[tuple]:
        cursor = self._connection().execute(query, parameters)
        while cursor.nextset():
            pass
        return [] if cursor.description is None else cursor.fetchall()

    def value(self, query, parameters=None):
        rows = self.sql(query, parameters)
        return rows[0][0] if rows else None

    def configure(self, settings: dict | str, **scope: str) -> None:
        """kproducer.configure; `scope` is topic= and producer=."""
        first = Jsonb(settings) if isinstance(settings, dict) else settings
        named = "".join(f", {name} => %s" for name in scope)
        self.sql(f"SELECT kproducer.configure(%s{named})", [first, *scope.values()])

    def flush(self, timeout: float = 60) -> None:
        flushed = self.value("SELECT kproducer.flush(make_interval(secs => %s))", [timeout])
        assert flushed, self.sql("SELECT to_jsonb(s) FROM kproducer.status s")

    def relay_pid(self) -> int:
        """Wait for this database's relay, and return its process id."""
        query = """SELECT pid FROM pg_stat_activity
                   WHERE backend_type = 'kproducer relay' AND datname = current_database()"""
        return wait_until(lambda: self.value(query), what="a relay")

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
        self._shared = None


class Postgres:
    """A cluster.  Files that the server must read or write belong in `folder`."""

    _names = itertools.count(1)

    def __init__(self, settings=None, *, defaults=TEST_SETTINGS, bindir=None, copy_of=None):
        self.bindir = Path(bindir or os.environ["KPRODUCER_BINDIR"])
        self.folder = give_to_server(Path(tempfile.mkdtemp(prefix="kproducer-pg-")))
        self.data, self.log_file = self.folder / "data", self.folder / "log"
        self.port = (settings or {}).get("port") or free_port()
        self.environment: dict[str, str] = {}
        self.process: subprocess.Popen | None = None
        self.admin = Database(self, "postgres")
        self._log_checked, self._crash_expected = 0, False
        self._copies: list[Postgres] = []
        if copy_of:
            copy_of.run("pg_basebackup", "-D", self.data, "-c", "fast", "--no-sync")
        else:
            self.run("initdb", "-NU", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale")
            self.set({"shared_preload_libraries": "kproducer", "timezone": "UTC", **defaults})
        own = {"port": self.port, "listen_addresses": HOST, "unix_socket_directories": self.folder}
        self.set({**own, **(settings or {})})

    def set(self, settings: dict) -> None:
        """Add to postgresql.conf, and reload it if the server runs."""
        with open(self.data / "postgresql.conf", "a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")
        if self.process:
            self.process.send_signal(signal.SIGHUP)

    def client_environment(self) -> dict[str, str]:
        """The server sees none of the caller's credentials or PG* variables."""
        kept = {name: os.environ[name] for name in ("PATH", "TERM") if name in os.environ}
        server = {"PGHOST": HOST, "PGPORT": str(self.port), "PGDATA": str(self.data)}
        return {**kept, **server, "PGUSER": "postgres", "HOME": str(self.folder)}

    def run(self, program: str, *arguments, input: str | None = None) -> str:
        """Run psql, pg_dump, pgbench or the like against this cluster, in `folder`."""
        done = subprocess.run(
            [self.bindir / program, *map(str, arguments)],
            input=input,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.client_environment(),
            **server_account(),
        )
        assert done.returncode == 0, f"{program} failed:\n{done.stdout}{done.stderr}"
        return done.stdout

    def spawn(self, program: str, *arguments) -> subprocess.Popen:
        """Like `run`, in the background.  Its output goes to a log in `folder`."""
        command, log = [self.bindir / program, *arguments], self.folder / f"{program}.log"
        environment = self.client_environment()
        return spawn(command, log, cwd=self.folder, env=environment, **server_account())

    def start(self) -> "Postgres":
        environment = {**self.client_environment(), **self.environment}
        command = [self.bindir / "postgres"]
        self.process = spawn(
            command, self.log_file, "QUIT", cwd=self.folder, env=environment, **server_account()
        )
        self.wait_ready()
        return self

    def wait_ready(self) -> None:
        def ready() -> bool:
            assert self.process and self.process.poll() is None, f"not running:\n{self.log()}"
            return psycopg.pq.PGconn.ping(self.admin.dsn.encode()) == psycopg.pq.Ping.OK

        wait_until(ready, what="PostgreSQL to start")

    def stop(self, mode: str = "fast") -> None:
        if self.process:
            self.process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
            self.process.wait(60)
            self.process = None

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def crash(self) -> None:
        """Stop with no checkpoint, losing unwritten WAL, and recover."""
        self.restart("immediate")

    def signal_backend(self, pid: int, how: int) -> None:
        parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
        assert int(parent) == self.process.pid, f"{pid} is not a process of this server"
        os.kill(pid, how)

    def kill_backend(self, pid: int) -> None:
        """SIGKILL a child of this server, and wait out the crash recovery that follows."""
        self.expect_crash()
        ready = "ready to accept"
        before = self.log().count(ready)
        self.signal_backend(pid, signal.SIGKILL)
        wait_until(lambda: self.log().count(ready) > before, what="crash recovery")

    def base_backup(self, settings: dict | None = None) -> "Postgres":
        """A physical copy, not yet started.  It is destroyed with this cluster at the latest."""
        self._copies.append(Postgres(settings, bindir=self.bindir, copy_of=self))
        return self._copies[-1]

    def standby(self, settings: dict | None = None, name: str = "standby") -> "Postgres":
        source = f"{self.admin.dsn} application_name={name}"
        copy = self.base_backup({"primary_conninfo": source, **(settings or {})})
        (copy.data / "standby.signal").touch()
        return copy.start()

    def wait_for_replay(self, primary: "Postgres") -> None:
        lsn = primary.admin.value("SELECT pg_current_wal_flush_lsn()")
        query = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        wait_until(lambda: self.admin.value(query, [lsn]), what="the standby to catch up")

    def promote(self) -> None:
        assert self.admin.value("SELECT pg_promote()")

    def database(self, name: str) -> Database:
        return Database(self, name)

    def create_database(self, name: str = "", options: str = "", extension=True) -> Database:
        database = Database(self, name or f"test_{next(self._names)}")
        self.admin.sql(f'CREATE DATABASE "{database.name}" {options}')
        if extension:
            database.sql("CREATE EXTENSION kproducer")
        return database

    def drop_database(self, database: Database) -> None:
        query = "SELECT gid FROM pg_prepared_xacts WHERE database = %s"
        database.close()
        for (gid,) in self.admin.sql(query, [database.name]):
            database.sql(f"ROLLBACK PREPARED '{gid}'")
        database.close()
        self.admin.sql(f'DROP DATABASE IF EXISTS "{database.name}" WITH (FORCE)')

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def expect_crash(self) -> None:
        """Let the current test kill or abort server processes.  A segfault still fails it."""
        self._crash_expected = True

    def check_log(self) -> None:
        """Print what was logged since the last check, and fail if that shows a crash."""
        log = self.log()
        news, self._log_checked = log[self._log_checked :], len(log)
        print(f"--- PostgreSQL on port {self.port}\n{news[-6000:]}")
        crash = (NEVER_ASKED_FOR if self._crash_expected else CRASH).search(news)
        self._crash_expected = False
        assert not crash, f"the server crashed: {crash[0]}"
        for copy in self._copies:
            copy.check_log()

    def destroy_copies(self) -> None:
        while self._copies:
            self._copies.pop().destroy()

    def destroy(self) -> None:
        self.destroy_copies()
        self.admin.close()
        self.stop("immediate")
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> "Postgres":
        try:
            return self.start()
        except BaseException:
            self.destroy()
            raise

    def __exit__(self, *_) -> None:
        self.destroy()
