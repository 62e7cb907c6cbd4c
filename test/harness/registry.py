"""A real schema registry, and a front for it that counts requests, demands a login or fails."""

import http.client
import shutil
import ssl
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from .jars import cached, run_maven
from .java import QUICK_JVM
from .process import HOST, free_port, spawn, wait_until

APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
API = "/apis/ccompat/v6"


def runner_jar() -> Path:
    with cached("apicurio-2.3.1") as (path, scratch):
        if scratch:
            print(f"Fetching {APICURIO} into {path}", file=sys.stderr, flush=True)
            run_maven(scratch, "dependency:unpack", f"-Dartifact={APICURIO}")
    return next(path.rglob("*-runner.jar"))


class Registry:
    """Apicurio Registry, in memory, behind Confluent's API."""

    def __enter__(self) -> "Registry":
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="kproducer-registry-"))
        self.url = f"http://{HOST}:{self.port}{API}"
        listen = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        command = ["java", *QUICK_JVM, "-Xmx256m", *listen, "-jar", runner_jar()]
        self.process = spawn(command, self.folder / "log", cwd=self.folder)
        wait_until(self._started, 120, "the schema registry", 0.1)
        # Its first registration is so slow that others would overlap with it, and those fail.
        self.client().register_schema("first", Schema('"null"', "AVRO"))
        return self

    def _started(self) -> bool:
        log = (self.folder / "log").read_text(errors="replace")
        assert self.process.poll() is None, log
        return "Listening on" in log

    def client(self) -> SchemaRegistryClient:
        """A new client, which has cached nothing."""
        return SchemaRegistryClient({"url": self.url})

    def __exit__(self, *_) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class RegistryFront(ThreadingHTTPServer):
    """Passes requests on, unless `answer` (status, body) is set, or `flowing` is cleared."""

    daemon_threads = True

    def __init__(self, registry: Registry, tls: ssl.SSLContext | None = None):
        super().__init__((HOST, free_port()), _Forwarder)
        self.registry = registry
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}{API}"
        self.paths: list[str] = []
        self.last_headers, self.last_body = {}, b""
        self.answer: tuple[int, bytes] | None = None
        self.authorization: str | None = None
        self.one_at_a_time = threading.Lock()  # Apicurio's database fails on overlapping writes
        self.flowing = threading.Event()
        self.flowing.set()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_) -> None:
        self.flowing.set()
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    server: RegistryFront

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.last_headers, self.server.last_body = self.headers, request
        self.server.paths.append(self.path)
        self.server.flowing.wait()
        status, body = self.server.answer or self._forward(request)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def _forward(self, request: bytes) -> tuple[int, bytes]:
        if self.headers["Authorization"] != self.server.authorization:
            return 401, b'{"error_code": 401, "message": "Unauthorized"}'
        upstream = http.client.HTTPConnection(HOST, self.server.registry.port)
        headers = {name: self.headers[name] for name in ("Content-Type", "Accept")}
        with self.server.one_at_a_time:
            upstream.request(self.command, self.path, request, headers)
            response = upstream.getresponse()
            return response.status, response.read()

    def log_message(self, *_) -> None:
        pass
