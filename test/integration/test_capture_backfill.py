"""Backfills, alone and under random concurrent work."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until
from harness.capture import Captured, notices

FILLED = """CREATE TABLE t (id int PRIMARY KEY, v int);
            INSERT INTO t SELECT n, 0 FROM generate_series(1, 100) n"""
BACKFILL = "CALL kproducer.backfill('t', chunk_size => 7)"


def await_lock_wait(db, connection):
    query = "SELECT wait_event_type FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: db.value(query, [connection.info.backend_pid]) == "Lock")


@pytest.mark.exactly_once
def test_writers_carry_on_and_the_last_message_wins(db, captured):
    t = captured(FILLED)
    inserter, updater, filler = db.connect(False), db.connect(False), db.connect()
    inserter.execute("INSERT INTO t VALUES (0, 1), (101, 1)")
    updater.execute("UPDATE t SET v = 2 WHERE id = 50")
    filler.execute("SET default_transaction_isolation = serializable")
    with ThreadPoolExecutor() as pool:
        backfill = pool.submit(filler.execute, BACKFILL)
        await_lock_wait(db, filler)
        assert db.value("SELECT backfill_rows FROM kproducer.captures") == 49
        updater.execute("""UPDATE t SET v = 3 WHERE id IN (49, 51);
                           DELETE FROM t WHERE id IN (1, 52);
                           UPDATE t SET id = -1 WHERE id = 53""")
        updater.commit()
        backfill.result()
    inserter.commit()
    t.assert_agrees()
    assert db.value("SELECT backfill_finished_at IS NOT NULL FROM kproducer.captures")


def test_an_interrupted_backfill_resumes(db, captured):
    t = captured("""CREATE EXTENSION citext;
                    CREATE TABLE t (a citext, day date, PRIMARY KEY (a, day));
                    INSERT INTO t SELECT a, date '2024-01-01' + n
                    FROM unnest('{a,B,c}'::text[]) a, generate_series(1, 20) n""")
    holder, filler = db.connect(False), db.connect()
    holder.execute("SELECT FROM t WHERE a = 'b' AND day = '2024-01-10' FOR UPDATE")
    filler.execute("SET DateStyle = 'SQL, DMY'; SET lock_timeout = 50")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        filler.execute(BACKFILL)
    holder.commit()
    assert notices(db, BACKFILL) == [("NOTICE", "backfill of public.t goes on after 28 rows", None)]
    keys = [record.key for record in t.records()]
    assert len(keys) == len(set(keys)) == 60
    db.sql(BACKFILL)
    assert len(t.records()) == 120


@pytest.mark.parametrize("key", [None, ["id"]])
def test_a_table_with_no_index_to_walk(db, captured, key):
    t = captured(FILLED.replace("PRIMARY KEY", ""), key_columns=key, condition="id > 10")
    assert len(notices(db, BACKFILL)) == (1 if key else 0)
    assert [(op, row["id"]) for op, _, row in t.news()] == [("backfill", n) for n in range(11, 101)]


@pytest.mark.parametrize("index", ["a", "b, a", "a, b"])
def test_nulls_under_a_not_null_that_is_not_valid(db, captured, index):
    if int(db.value("SHOW server_version_num")) < 180000:
        pytest.skip("NOT NULL ... NOT VALID is new in PostgreSQL 18")
    t = captured(
        f"""CREATE TABLE t (a text, b int NOT NULL, v int NOT NULL, UNIQUE ({index}));
            INSERT INTO t SELECT CASE WHEN n % 3 = 0 THEN n END, n % 2, n
            FROM generate_series(1, 100) n;
            ALTER TABLE t ADD NOT NULL a NOT VALID""",
        format="debezium",
        key_columns=index.split(", "),
        options={"schemas.enable": True},
    )
    db.sql(BACKFILL)
    values = [json.loads(record.value) for record in t.records()]
    assert sorted(value["payload"]["after"]["v"] for value in values) == list(range(1, 101))
    fields = values[0]["schema"]["fields"][1]["fields"]
    assert [field["optional"] for field in fields] == [True, False, False]


def test_a_backfill_inside_a_transaction(db, kafka, topic):
    db.sql(f"{FILLED}; SELECT kproducer.capture('t', '{topic}'); {BACKFILL}")
    assert len(Captured(db, kafka, topic).last_per_key()) == 100


def test_row_security_is_an_error_and_never_a_subset(db, captured):
    owner = f"{db.name}_owner"
    t = captured(f"""{FILLED}; CREATE ROLE {owner} LOGIN IN ROLE kproducer_admin;
                     ALTER TABLE t OWNER TO {owner}, ENABLE ROW LEVEL SECURITY,
                                   FORCE ROW LEVEL SECURITY;
                     CREATE POLICY few ON t USING (id < 5)""")
    try:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="row security"):
            db.connect(user=owner).execute(BACKFILL)
        assert t.news() == []
        db.sql("ALTER TABLE t NO FORCE ROW LEVEL SECURITY")
        db.connect(user=owner).execute(BACKFILL)
        assert len(t.news()) == 100
    finally:
        db.sql(f"DROP OWNED BY {owner}; DROP ROLE {owner}")


KEYS = 120
MEDDLING = """
    CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE changed t := CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
    BEGIN
        IF pg_trigger_depth() < 3 THEN
            CASE changed.v % 7 - TG_ARGV[0]::int
                WHEN 0 THEN UPDATE t SET v = v + 1 WHERE changed.id - id IN (1, 2);
                WHEN 1 THEN DELETE FROM t WHERE id = changed.id - 1;
                WHEN 2 THEN INSERT INTO t (id, v) SELECT changed.id - 1, changed.v + 3
                            WHERE NOT EXISTS (SELECT FROM t WHERE id = changed.id - 1);
                ELSE
            END CASE;
        END IF;
        RETURN changed;
    END $$;
    CREATE TRIGGER "!" AFTER INSERT OR UPDATE OR DELETE ON t
        FOR EACH ROW EXECUTE FUNCTION meddle(0);
    CREATE TRIGGER z AFTER INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle(2);
    CREATE TRIGGER b BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle(4)"""
# What concurrent work and meddling triggers lead to, with or without a capture.
CONFLICTS = (
    psycopg.errors.UniqueViolation,
    psycopg.errors.DeadlockDetected,
    psycopg.errors.SerializationFailure,
    psycopg.errors.TriggeredDataChangeViolation,
)


def random_statement(rng):
    low, v = rng.randrange(KEYS), rng.randrange(1000)
    high = low + rng.randrange(4)
    some = f"WHERE id BETWEEN {low} AND {high}"
    return rng.choice(
        [
            f"""INSERT INTO t (id, v) SELECT n, {v} + n FROM generate_series({low}, {high}) n
                WHERE n NOT IN (SELECT id FROM t)""",
            f"UPDATE t SET v = v + {v} {some}",
            f"UPDATE t SET hidden = {v} {some}",
            f"UPDATE t SET active = NOT active {some}",
            f"UPDATE t SET id = {low + high} - id {some}",
            f"UPDATE t SET id = {rng.randrange(KEYS)} WHERE id = {low}",
            f"DELETE FROM t WHERE id BETWEEN {low} AND {min(high, low + 1)}",
            f"""WITH d AS (DELETE FROM t {some} RETURNING id)
                INSERT INTO t (id, v) SELECT id, {v} FROM d""",
            f"SAVEPOINT s; DELETE FROM t {some}; ROLLBACK TO s",
        ]
    )


def write(connection, rng):
    committed = 0
    for _ in range(150):
        level = rng.choice(["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ"])
        statements = [random_statement(rng) for _ in range(rng.randint(1, 3))]
        try:
            connection.execute(f"BEGIN ISOLATION LEVEL {level}; {';'.join(statements)}; COMMIT")
            committed += 1
        except CONFLICTS:
            connection.rollback()
    assert committed > 20


def persist(connection, statement):
    while True:
        try:
            return connection.execute(statement)
        except psycopg.errors.DeadlockDetected:
            pass


def migrate(connection, rng):
    hints = []
    connection.add_notice_handler(lambda notice: hints.append(notice.message_hint or ""))
    for n in range(3):
        for change in (
            f"ADD c{n} int DEFAULT {n}",
            f"RENAME c{n} TO d{n}",
            rng.choice([f"DROP d{n}", f"ALTER d{n} TYPE text"]),
        ):
            persist(connection, f"ALTER TABLE t {change}")
            if hints and "kproducer.backfill" in hints.pop():
                persist(connection, BACKFILL)


def check_random_work(db, kafka, topic, seed):
    rng = random.Random(seed)
    deferrable = "DEFERRABLE INITIALLY DEFERRED" if seed & 1 else ""
    ddl = f"""CREATE TABLE t (id int PRIMARY KEY {deferrable}, v int, hidden int,
                              active bool DEFAULT true)"""
    if seed & 2:
        ddl += """ PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF t DEFAULT;
                   CREATE TABLE p PARTITION OF t FOR VALUES FROM (30) TO (70)"""
    db.sql(
        f"{ddl}; INSERT INTO t (id, v) SELECT n, n FROM generate_series(1, {KEYS}) n; {MEDDLING}"
    )
    t = Captured(db, kafka, topic).capture(exclude_columns=["hidden"], condition="active")

    def run(*jobs):
        def start(job, seed):
            with db.connect(prepare_threshold=None, options="-c deadlock_timeout=20") as connection:
                job(connection, random.Random(seed))

        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(start, jobs, [rng.random() for _ in jobs]))

    def fill(connection, _):
        persist(connection, BACKFILL)

    # Work before a backfill is hidden by it, so each kind has a turn at being last.
    for jobs in ((write, write, fill), (write, write, migrate, fill), (write, write, write)):
        run(*jobs)
        wanted, last = t.rows("active", without=("hidden",)), t.last_per_key()
        assert wanted
        assert last.keys() == wanted.keys()
        for key, row in wanted.items():
            assert as_of_now(last[key], row) == row


def as_of_now(message, row):
    """A rename or a drop changes no value, so it sends nothing and warns of nothing."""
    renamed = {f"d{k[1:]}" if k[0] == "c" else k: v for k, v in message.items()}
    return {k: v for k, v in renamed.items() if k in row or k[0] != "d"}


@pytest.mark.exactly_once
@pytest.mark.parametrize("seed", range(4))
def test_random_writes_migrations_and_backfills(db, kafka, make_topic, seed):
    check_random_work(db, kafka, make_topic(partitions=3), seed)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(4, 100))
def test_random_work_at_length(db, kafka, make_topic, seed):
    check_random_work(db, kafka, make_topic(partitions=3), seed)
