"""MIT's KDC on loopback, and real brokers that take its tickets."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from .java import QUICK_JVM
from .kafka import KafkaCluster, Listener
from .process import HOST, free_port, spawn, wait_until

REALM = "EXAMPLE.TEST"
BROKER_HOSTS = {1: "localhost", 2: HOST}


def client_config(*kdcs: str) -> str:
    """The text of a krb5.conf.  Without KDCs, they are to be looked up in DNS."""
    lines = "".join(f"  kdc = {kdc}\n" for kdc in kdcs)
    return (
        f"[libdefaults]\n default_realm = {REALM}\n dns_lookup_kdc = {str(not kdcs).lower()}\n"
        f"[realms]\n {REALM} = {{\n{lines} }}\n"
    )


class Kdc:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kproducer-kdc-"))
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.config = self.folder / "krb5.conf"
        self.config.write_text(client_config(self.address))
        (self.folder / "kdc.conf").write_text(
            f"[kdcdefaults]\n kdc_listen = {self.address}\n kdc_tcp_listen = {self.address}\n"
            f"[realms]\n {REALM} = {{\n  database_name = {self.folder}/principals\n"
            f"  key_stash_file = {self.folder}/stash\n }}\n"
            f"[logging]\n kdc = FILE:{self.folder}/log\n"
        )
        self._environment = os.environ | {
            "KRB5_CONFIG": str(self.config),
            "KRB5_KDC_PROFILE": str(self.folder / "kdc.conf"),
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
        }
        self._run("kdb5_util", "create", "-s", "-P", "master")
        self._process = None

    def _run(self, *command: str) -> None:
        subprocess.run(command, env=self._environment, check=True, capture_output=True)

    def admin(self, command: str) -> None:
        self._run("kadmin.local", *command.split())

    def add(self, principal: str, options: str = "") -> Path:
        self.admin(f"addprinc -randkey {options} {principal}")
        return self.new_keytab(principal)

    def new_keytab(self, principal: str) -> Path:
        """This gives the principal a new key."""
        keytab = self.folder / f"{principal.replace('/', '-')}.keytab"
        keytab.unlink(missing_ok=True)
        self.admin(f"ktadd -k {keytab} {principal}")
        return keytab

    def tickets_issued(self, client: str, service: str = "kafka/") -> int:
        lines = (self.folder / "log").read_text().splitlines()
        return sum("ISSUE" in line and f" {client}@{REALM} for {service}" in line for line in lines)

    def start(self, seconds_ahead: int = 0) -> None:
        self.stop()
        environment = self._environment
        if seconds_ahead:
            library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))
            environment = environment | {"LD_PRELOAD": library, "FAKETIME": f"{seconds_ahead:+}"}
        self._process = spawn(["krb5kdc", "-n"], self.folder / "log", env=environment)
        wait_until(self._listens, what="the KDC")

    def _listens(self) -> bool:
        with suppress(OSError), socket.create_connection((HOST, self.port)):
            return True
        return False

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None

    def __enter__(self) -> "Kdc":
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        shutil.rmtree(self.folder)


class KerberosKafka(KafkaCluster):
    """The listener KERBEROS, on which each node has a host name and a principal of its own."""

    def __init__(self, kdc: Kdc, nodes: int = 1, properties=None):
        ports = {node: free_port() for node in range(1, nodes + 1)}
        self._keytabs = {node: kdc.add(f"kafka/{BROKER_HOSTS[node]}") for node in ports}
        addresses = {node: f"{BROKER_HOSTS[node]}:{port}" for node, port in ports.items()}
        super().__init__(
            nodes=nodes,
            properties=properties,
            listeners={"KERBEROS": Listener("SASL_PLAINTEXT", addresses, ports)},
            jvm=[*QUICK_JVM, "-Xmx512m", f"-Djava.security.krb5.conf={kdc.config}"],
        )

    def _properties(self, node: int) -> dict:
        return super()._properties(node) | {
            "sasl.enabled.mechanisms": "GSSAPI",
            "sasl.kerberos.service.name": "kafka",
            "connection.failed.authentication.delay.ms": 0,
            "listener.name.kerberos.gssapi.sasl.jaas.config": (
                "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true "
                f'storeKey=true isInitiator=false keyTab="{self._keytabs[node]}" '
                f'principal="kafka/{BROKER_HOSTS[node]}@{REALM}";'
            ),
        }
