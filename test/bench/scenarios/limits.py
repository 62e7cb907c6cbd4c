"""Memory and look-ups at large sizes, and the cost of doing nothing."""

import time
from statistics import median

from harness import Postgres

from ..pipelines import Kproducer
from ..rig import SERVER_SETTINGS, Meter, Rig
from ..workloads import Load, backlog, pgbench, wal_position


def _time_query(rig: Rig, db, label: str, query: str, *parameters, times: int = 3) -> None:
    for _ in range(times):
        with Meter() as meter:
            assert db.sql(query, parameters)
        rig.report.add(f"{label}, ms", Kproducer.name, meter.wall * 1000)


def _report_memory(rig: Rig, result) -> None:
    rig.report.add("Enqueue, messages/s", Kproducer.name, result.enqueue_rate)
    rig.report.add("Drain, messages/s", Kproducer.name, result.drain_rate)
    rig.report.add("Relay's peak private memory, MB", Kproducer.name, result.relay_mb)
    rig.report.add("Sender's peak private memory, MB", Kproducer.name, result.sender_mb)


def stored(rig: Rig) -> None:
    """a backlog of ten million: memory, and the time of status, wait, outbox, held and replay"""
    count = rig.scaled(10_000_000)
    with Kproducer(rig, {"retention.bytes": "unlimited"}) as pipeline:
        db = pipeline.db
        first = db.value("SELECT id FROM kproducer.outbox LIMIT 1")

        def while_pending() -> None:
            _time_query(rig, db, "status, all pending", "SELECT * FROM kproducer.status")

        _report_memory(rig, backlog(pipeline, Load(count), while_pending))
        since = db.value("SELECT clock_timestamp()")
        last = db.value(pipeline.send(str(count + 1), "'last'"))
        db.flush()
        _time_query(rig, db, "status, all delivered", "SELECT * FROM kproducer.status")
        _time_query(rig, db, "held", "SELECT count(*) FROM kproducer.held")
        for age, message in (("oldest", first), ("newest", last)):
            _time_query(rig, db, f"wait, {age}", "SELECT * FROM kproducer.wait(%s)", message)
            by_id = "SELECT * FROM kproducer.outbox WHERE id = %s"
            _time_query(rig, db, f"outbox by id, {age}", by_id, message)
        replay = "SELECT kproducer.replay(%s, %s)"
        _time_query(rig, db, "replay of the newest", replay, pipeline.topic, since, times=1)


class _Scheduling(Kproducer):
    deliver_at = "now()"

    def send(self, key: str, value: str, source: str = "") -> str:
        call = f"kafka_send_at({self.deliver_at}, "
        return super().send(key, value, source).replace("kafka_send(", call)


def scheduled(rig: Rig) -> None:
    """ten million scheduled messages that wait, and a million beside them that are due at once"""
    add, name = rig.report.add, Kproducer.name
    with _Scheduling(rig) as pipeline:
        db, waiting = pipeline.db, Load(rig.scaled(10_000_000))
        waiting.prepare(db)
        pipeline.deliver_at = "now() + '1 day'"
        waiting.run(pipeline)
        db.sql("DROP TABLE payloads")
        with Meter(db.relay_pid()) as meter:
            time.sleep(max(1, 5 * rig.scale))
        add("Relay's CPU while they wait, %", name, 100 * meter.cpu / meter.wall)

        pipeline.deliver_at = f"'{db.value('SELECT now()')}'"
        _report_memory(rig, backlog(pipeline, Load(rig.scaled(1_000_000))))

        one = "SELECT kafka_send_at(now() + '200 ms', %s, 'one'), now() + '200 ms'"
        late = "SELECT extract(epoch FROM clock_timestamp() - %s) FROM kproducer.wait(%s)"
        for _ in range(9):
            [(message, due)] = db.sql(one, [pipeline.topic])
            add("From its time to delivery, ms", name, 1000 * float(db.value(late, [due, message])))


def huge(rig: Rig) -> None:
    """one transaction of 2 GB: the memory of the sender and of the relay"""
    count = rig.scaled(2_000_000)
    with Kproducer(rig) as pipeline:
        _report_memory(rig, backlog(pipeline, Load(count, count, size=1000)))


def idle(rig: Rig) -> None:
    """an idle relay's CPU and WAL; commits in a database that does not use the extension"""
    add, seconds = rig.report.add, max(1, 5 * rig.scale)
    with Postgres({"autovacuum": "off"}, defaults=SERVER_SETTINGS) as loaded:
        db = loaded.create_database()
        db.configure({"bootstrap.servers": rig.kafka.bootstrap})
        with rig.topics() as topics:
            db.sql("SELECT kafka_send(%s, 'one')", [*topics])
            db.flush()
            wal = wal_position(db)
            with Meter(db.relay_pid()) as meter:
                time.sleep(seconds)
            add("Idle relay's CPU, %", Kproducer.name, 100 * meter.cpu / meter.wall)
            add(
                "Idle server's WAL, bytes a second",
                Kproducer.name,
                (wal_position(db) - wal) / seconds,
            )

        with Postgres({"shared_preload_libraries": ""}, defaults=SERVER_SETTINGS) as plain:
            rates = {loaded: [], plain: []}
            for _ in range(rig.repeat):
                for cluster, measured in rates.items():
                    measured.append(pgbench(cluster.admin, "SELECT 1;", 1, "-T1")[1])
            for name, cluster in ((Kproducer.name, loaded), ("not loaded", plain)):
                add("Commits in another database, transactions/s", name, median(rates[cluster]))
