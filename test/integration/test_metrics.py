"""Metrics agree with what a proxy sees, and Prometheus accepts all that we give it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.jars import cached
from harness.proxy import Api

DOCS = Path(__file__).parents[2] / "docs"
SEND = "SELECT count(kafka_send(%s, n, repeat('x', 200))) FROM generate_series(1, %s) n"


def metrics(db, topic=None, broker=None, producer="default") -> dict:
    query = """SELECT name, value FROM kproducer.metrics
               WHERE (producer, topic, broker) IS NOT DISTINCT FROM (%s, %s, %s)"""
    return dict(db.sql(query, [producer, topic, broker]))


def publish(db, topic, count):
    before = metrics(db)["delivery-total"]
    db.sql(SEND, [topic, count])
    wait_until(lambda: metrics(db)["delivery-total"] == before + count, what="the deliveries")


def test_metrics_agree_with_what_was_sent(proxied_db, proxy, kafka, make_topic):
    db, plain, packed = proxied_db, make_topic(partitions=3), make_topic()
    assert metrics(db)["record-send-total"] == 0
    assert metrics(db)["batch-size-avg"] is None
    db.configure("compression.type=gzip", topic=packed)
    publish(db, plain, 1000)
    publish(db, packed, 500)

    whole = metrics(db)
    assert whole["record-send-total"] - whole["record-retry-total"] == 1500
    assert whole["record-error-rate"] == whole["record-error-total"] == 0
    assert 1500 / 60 <= whole["record-send-rate"] <= whole["record-send-total"] / 30
    assert whole["records-per-request-avg"] == pytest.approx(
        whole["record-send-total"] / proxy.requests[Api.PRODUCE]
    )
    assert 200 < whole["record-size-avg"] <= whole["record-size-max"] < 350
    assert 0 < whole["batch-size-avg"] <= whole["batch-size-max"] <= whole["byte-total"]
    assert whole["byte-total"] < whole["outgoing-byte-total"]
    assert 0 < whole["request-latency-avg"] <= whole["request-latency-max"]
    assert whole["record-queue-time-avg"] >= 0
    assert 0 < whole["buffer-available-bytes"] <= whole["buffer-total-bytes"] == 32 << 20
    assert whole["transaction-version"] == 2
    assert metrics(db, packed)["compression-rate"] < whole["compression-rate-avg"] < 1

    query = """SELECT topic, partitions, records_sent - records_retried, compression_rate = 1, held
               FROM kproducer.topics ORDER BY partitions"""
    assert db.sql(query) == [(packed, 1, 500, False, 0), (plain, 3, 1000, True, 0)]
    query = "SELECT address, bytes_sent > 200000, error FROM kproducer.brokers WHERE broker >= 0"
    assert db.sql(query) == [(proxy.bootstrap, True, None)]


def test_totals_outlast_a_new_client_and_a_new_relay(db, kafka, topic):
    publish(db, topic, 5)
    db.configure("client.id=renamed\nbatch.size=1000")
    publish(db, topic, 50)
    db.sql("SELECT pg_terminate_backend(%s, 30000)", [db.relay_pid()])
    publish(db, topic, 500)
    of_topic = metrics(db, topic)
    assert of_topic["record-send-total"] - of_topic["record-retry-total"] == 555

    db.configure({"bootstrap.servers": kafka.bootstrap}, producer="other")
    assert metrics(db, producer="other")["record-send-total"] == 0
    db.sql("DROP EXTENSION kproducer; CREATE EXTENSION kproducer")
    db.configure({"bootstrap.servers": kafka.bootstrap})
    assert metrics(db)["record-send-total"] == 0


def test_trouble_shows_by_topic_and_by_broker(proxied_db, proxy, make_topic):
    db, small = proxied_db, make_topic(config={"max.message.bytes": "1000"})
    proxy.on_response(Api.PRODUCE, lambda frame: frame.disconnect(), times=1)
    publish(db, small, 1)
    assert metrics(db, small)["record-retry-total"] >= 1

    db.sql("SELECT kafka_send(%s, repeat('x', 2000))", [small])
    query = "SELECT records_refused, held FROM kproducer.topics"
    wait_until(lambda: db.sql(query) == [(1, 1)], what="the refusal")

    proxy.refuse()
    proxy.drop_connections()
    failing = "SELECT count(*) FROM kproducer.brokers WHERE error IS NOT NULL"
    wait_until(lambda: db.value(failing), what="a failing broker")


@pytest.fixture(scope="module")
def promtool():
    """Debian's, unpacked into the cache: to install the package would start a server."""
    program = shutil.which("promtool")
    if program is None:
        with cached("promtool") as (folder, scratch):
            if scratch:
                split = subprocess.run(["apt-cache", "show", "promtool"], capture_output=True)
                package = "promtool" if split.stdout else "prometheus"
                subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True)
                subprocess.run(["dpkg-deb", "-x", *scratch.glob("*.deb"), scratch], check=True)
        program = folder / "usr/bin/promtool"

    def run(*arguments, input=""):
        done = subprocess.run([program, *arguments], input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def test_exposition(pg, make_db, cleanup, kafka, topic, promtool):
    db = make_db()
    db.close()
    odd_name = '"a\\b ""c""\nd"'
    pg.admin.sql(f"ALTER DATABASE {db.name} RENAME TO {odd_name}")
    db.dsn += " dbname='a\\\\b \"c\"\nd'"
    cleanup.callback(pg.admin.sql, f"DROP DATABASE {odd_name} WITH (FORCE)")
    assert db.value("SELECT kproducer.prometheus()") == ""
    db.configure({"bootstrap.servers": kafka.bootstrap})
    publish(db, topic, 100)
    db.sql(f"CREATE TABLE {odd_name} AS SELECT 1")
    db.sql("SELECT kproducer.capture(%s, %s)", [odd_name, topic])
    db.sql("SELECT kproducer.pause()")
    db.sql(SEND, [topic, 7])
    wait_until(lambda: db.value("SELECT state FROM kproducer.status") == "paused", what="a pause")

    text = db.value("SET LOCAL ROLE kproducer_monitor; SELECT kproducer.prometheus()")
    promtool("check", "metrics", input=text)
    labels = r'database="a\\b \"c\"\nd",producer="default"'
    for line in [
        f'state{{{labels},state="paused"}} 1',
        f"pending_messages{{{labels}}} 7",
        f'topic_held_messages{{{labels},topic="{topic}"}} 0',
        rf'capture_state{{{labels},table="public.\"a\\b \"\"c\"\"\nd\"",state="needs backfill"}} 1',
        f'delivery_latency_seconds_bucket{{{labels},le="+Inf"}} 100',
        f"delivery_latency_seconds_count{{{labels}}} 100",
    ]:
        assert f"\nkproducer_{line}\n" in text
    buckets = re.findall(r',le="(.*)"} (\d+)', text)
    for column in zip(*buckets, strict=True):
        assert list(column) == sorted(column, key=float)
    mean = float(re.search(r"latency_seconds_sum\{.*\} (.*)", text)[1]) / 100
    filled = next(float(bound) for bound, count in buckets if count == "100")
    assert 0 < mean <= filled


def test_rules_dashboard_and_manual_use_our_metrics(db, topic, promtool, tmp_path):
    publish(db, topic, 1)
    db.sql("CREATE TABLE t (id int PRIMARY KEY); SELECT kproducer.capture('t')")
    text = db.value("SELECT kproducer.prometheus()")
    exported = set(re.findall(r"^kproducer_(\w+)", text, re.MULTILINE))
    panels = json.loads((DOCS / "monitoring/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    alerts = (DOCS / "monitoring/alerts.yml").read_text()
    assert set(re.findall(r"kproducer_(\w+)", alerts + " ".join(queries))) <= exported

    rules = [
        {"record": f"panel:{n}", "expr": query.replace("$__rate_interval", "1m")}
        for n, query in enumerate(queries)
    ]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml", DOCS / "monitoring/alerts.yml")

    manual = (DOCS / "monitoring.md").read_text()
    for name in exported:
        assert f"`{re.sub('^topic_|_(bucket|sum|count)$', '', name)}`" in manual
    for (name,) in db.sql("SELECT DISTINCT name FROM kproducer.metrics"):
        assert f"`{name}`" in manual or f"`{name.rpartition('-')[0]}`" in manual


def test_alerts_fire_for_their_causes_only(promtool, tmp_path):
    causes = {
        "KproducerStalled": {"oldest_pending_age_seconds{}": "0+60x30"},
        "KproducerPaused": {
            "oldest_pending_age_seconds{}": "0+60x30",
            'state{state="paused"}': "1x30",
            "pending_messages{}": "5x30",
        },
        "KproducerScheduleLate": {"scheduled_overdue_seconds{}": "0+60x30"},
        "KproducerMessagesHeld": {"topic_held_messages{}": "2x30"},
        "KproducerCaptureBroken": {'capture_state{state="needs attention"}': "1x30"},
        "KproducerBackfillNeeded": {'capture_state{state="needs backfill"}': "1x30"},
        "KproducerBacklogLarge": {"pending_bytes{}": "20000000000x30"},
        "KproducerDeliverySlow": {
            'delivery_latency_seconds_bucket{le="5"}': "0+1x30",
            'delivery_latency_seconds_bucket{le="10"}': "0+9x30",
            'delivery_latency_seconds_bucket{le="+Inf"}': "0+9x30",
        },
        "KproducerLoginFailing": {"failed_authentications_total{}": "0+1x30"},
        None: {
            "oldest_pending_age_seconds{}": "1x30",
            "topic_held_messages{}": "0 3 3 0x27",
            'capture_state{state="active"}': "1x30",
        },
    }
    collected = "collected_timestamp_seconds{}"
    cases = [(alert, series | {collected: "0+60x30"}) for alert, series in causes.items()]
    cases += [("KproducerMetricsMissing", series) for series in ({collected: "0x30"}, {})]
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f"kproducer_{name}", "values": values} for name, values in series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]
                    * bool(alert),
                }
            ],
        }
        for alert, series in cases
    ]
    suite = {"rule_files": [str(DOCS / "monitoring/alerts.yml")], "tests": tests}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "suite.yml")
