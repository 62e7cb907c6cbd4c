"""pgbench on a table of accounts: an UPDATE and one more statement in each transaction."""

import time
from contextlib import ExitStack

from harness import Database, wait_until

from .workloads import pgbench

CLIENTS = 8
SCRIPT = """\\set id random(1, 100000)
    BEGIN;
    UPDATE accounts SET balance = balance + 1 WHERE id = :id;
    {};
    COMMIT;"""


class Clients(ExitStack):
    """They connect anew for each turn."""

    def __init__(self, db: Database, statement: str):
        super().__init__()
        self.db, self.script = db, SCRIPT.format(statement)
        db.sql("CREATE TABLE accounts (id int PRIMARY KEY, balance int) WITH (fillfactor = 80)")
        db.sql("INSERT INTO accounts SELECT generate_series(1, 100000), 0")
        db.sql("VACUUM ANALYZE accounts")

    def turn(self, seconds: int) -> tuple[int, float]:
        """Return the number of transactions, and their rate."""
        return pgbench(self.db, self.script, CLIENTS, f"-T{seconds}")


class PooledClients(Clients):
    """They stay connected, and wait for a table lock between turns.

    Their snapshots keep dead rows from being pruned meanwhile, so each pool needs its own database.
    """

    def __enter__(self):
        self._gate = self.enter_context(self.db.connect(autocommit=False))
        self._committed = self._close_gate()
        file = self.db.cluster.folder / f"{self.db.name}.sql"
        file.write_text(self.script)
        options = ["-n", "-Mprepared", f"-f{file}", f"-c{CLIENTS}", "-T86400", self.db.name]
        process = self.db.cluster.spawn("pgbench", *options)
        self.callback(process.wait)
        self.callback(process.kill)
        return self

    def _close_gate(self) -> int:
        self._gate.execute("LOCK accounts IN EXCLUSIVE MODE")
        return self._gate.execute("SELECT sum(balance) FROM accounts").fetchone()[0]

    def _await_clients(self) -> None:
        waiting = """SELECT count(*) FROM pg_stat_activity
                     WHERE datname = %s AND wait_event = 'relation'
                       AND application_name = 'pgbench'"""
        # The database's own role may not see what other roles wait for.
        admin, name = self.db.cluster.admin, self.db.name
        wait_until(lambda: admin.value(waiting, [name]) == CLIENTS, what="all of pgbench's clients")

    def turn(self, seconds: int) -> tuple[int, float]:
        before, started = self._committed, time.perf_counter()
        self._gate.commit()
        time.sleep(seconds)
        elapsed = time.perf_counter() - started
        self._committed = self._close_gate()
        self._await_clients()
        count = self._committed - before
        return count, count / elapsed
