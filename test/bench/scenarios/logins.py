"""What logging in adds to a connect."""

import shutil
import time
from pathlib import Path
from statistics import median

from harness import Postgres
from harness.checks import server_file
from harness.kerberos import Kdc, KerberosKafka
from harness.outbox import send
from harness.postgres import give_to_server

from ..pipelines import Kproducer
from ..rig import Rig

WARM_UP_CONNECTS = 20


def _connect_ms(db, topic: str, number: int) -> float:
    """A new client.id makes the relay drop its connections and its tickets."""
    started = time.perf_counter()
    with db.connect() as connection, connection.transaction():
        connection.execute("SELECT kproducer.configure(%s::text)", [f"client.id=c{number}"])
        send(connection, topic, "key", "value")
    db.flush()
    return 1000 * (time.perf_counter() - started)


def kerberos(rig: Rig) -> None:
    """the time from new settings to a delivered message, with Kerberos and with no login"""
    postgres = Postgres()
    config = postgres.environment["KRB5_CONFIG"] = str(postgres.folder / "krb5.conf")
    with Kdc() as kdc, KerberosKafka(kdc) as kafka, postgres:
        give_to_server(Path(shutil.copy(kdc.config, config)))
        topic = kafka.create_topic()
        keytab = kdc.add("bench", "+requires_preauth").read_bytes()
        logins = {
            "no login": {"bootstrap.servers": kafka.bootstrap},
            "Kerberos": {
                "bootstrap.servers": kafka.address("KERBEROS"),
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "GSSAPI",
                "sasl.kerberos.principal": "bench",
                "sasl.kerberos.keytab": server_file(postgres.admin, "keytab", keytab),
            },
        }
        count = WARM_UP_CONNECTS + rig.scaled(50, unit=1)
        for label, settings in logins.items():
            db = postgres.create_database()
            db.configure(settings)
            times = [_connect_ms(db, topic, number) for number in range(count)]
            row = f"{label}, connect and deliver, ms"
            rig.report.add(row, Kproducer.name, median(times[WARM_UP_CONNECTS:]))
        assert kdc.tickets_issued("bench") >= count
