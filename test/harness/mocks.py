"""Stand-ins on loopback for a name server, web services, and the front of a hosted broker."""

import socket
import socketserver
import ssl
import struct
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

from .certificates import Identity
from .process import HOST
from .proxy import Api, _read_frame, _write_frame


class _Service:
    """Serves in the background inside a `with`."""

    daemon_threads = True

    @property
    def port(self) -> int:
        return self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.shutdown()
        self.server_close()


def _server_context(identity: Identity) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(identity.pem())
        file.flush()
        context.load_cert_chain(file.name)
    return context


class NameServer(_Service, socketserver.UDPServer):
    """Answers from `names`, a list of addresses for each; or not at all while `silent`.

    `services` has a list of priority, host and port for each name.
    """

    def __init__(self, names: dict[str, list[str]]):
        super().__init__((HOST, 0), None)
        self.names, self.silent, self.asked = names, False, []
        self.address, self.services = f"{HOST}:{self.port}", {}

    def finish_request(self, request, client) -> None:
        query, channel = request
        labels, end = [], 12
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += size + 1
        name, kind = ".".join(labels), int.from_bytes(query[end + 1 : end + 3], "big")
        family = socket.AF_INET6 if kind == 28 else socket.AF_INET
        found = [
            socket.inet_pton(family, address)
            for address in self.names.get(name, [])
            if (":" in address) == (family == socket.AF_INET6)
        ]
        for priority, host, port in self.services.get(name, []):
            target = b"".join(bytes([len(part)]) + part.encode() for part in host.split("."))
            found.append(struct.pack(">3H", priority, 0, port) + target + b"\0")
        header = struct.pack(
            ">5H", 0x8180 if name in self.names | self.services else 0x8183, 1, len(found), 0, 0
        )
        records = b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, 0, len(a)) + a for a in found)
        self.asked.append(name)
        if not self.silent:
            channel.sendto(query[:2] + header + query[12 : end + 5] + records, client)


@dataclass
class WebRequest:
    method: str
    path: str
    headers: Message
    body: str


class WebServer(_Service, socketserver.ThreadingTCPServer):
    """`answer` turns a request into a status and a body."""

    def __init__(self, answer: Callable[[WebRequest], tuple[int, str]], identity=None):
        super().__init__((HOST, 0), _WebHandler)
        self.answer, self.requests = answer, []
        self.tls = identity and _server_context(identity)
        self.url = f"{'https' if identity else 'http'}://localhost:{self.port}"

    def finish_request(self, request, client) -> None:
        with suppress(OSError):
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as stream:
                super().finish_request(stream, client)


class _WebHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = WebRequest(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        status, answer = self.server.answer(request)
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer.encode())))
        self.end_headers()
        self.wfile.write(answer.encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_) -> None:
        pass


class Gateway(_Service, socketserver.ThreadingTCPServer):
    """Ends TLS and a one-message SASL exchange in front of a real broker.

    The broker is advertised as `name`, which must be as long as the address that it replaces.
    `login` returns why it refuses a message, or None.
    """

    def __init__(self, bootstrap: str, name=HOST, listen=HOST, identity=None, login=None):
        assert len(name) == len(HOST)
        self.address_family = socket.AF_INET6 if ":" in listen else socket.AF_INET
        super().__init__((listen, 0), None)
        self.broker_port = int(bootstrap.rpartition(":")[2])
        self.name, self.advertised_port = name, self.port
        self.login, self.session_ms = login, 0
        self.mechanisms, self.server_names = set(), set()
        self.tls = identity and _server_context(identity)
        if self.tls:
            self.tls.sni_callback = lambda _, sent, __: self.server_names.add(sent)

    def finish_request(self, request, _) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), socket.create_connection((HOST, self.broker_port)) as broker:
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as client:
                self._serve(client, broker)

    def _serve(self, client: socket.socket, broker: socket.socket) -> None:
        allowed = self.login is None
        with client.makefile("rb") as requests, broker.makefile("rb") as responses:
            while request := _read_frame(requests):
                api, version, correlation, name_size = struct.unpack_from(">hh4sh", request)
                body = request[10 + name_size :]
                if api == Api.SASL_HANDSHAKE:
                    self.mechanisms.add(body[2:].decode())
                    _write_frame(client, correlation + struct.pack(">hi", 0, 1) + body)
                elif api == Api.SASL_AUTHENTICATE:
                    refusal = self.login(_sasl_message(version, body))
                    allowed = refusal is None
                    _write_frame(client, correlation + self._verdict(version, refusal or ""))
                elif allowed or api == Api.API_VERSIONS:
                    _write_frame(broker, request)
                    _write_frame(client, self._readdress(_read_frame(responses)))
                else:
                    return

    def _verdict(self, version: int, refusal: str) -> bytes:
        error, text = struct.pack(">h", 58 if refusal else 0), refusal.encode()[:100]
        session = struct.pack(">q", self.session_ms) if version >= 1 else b""
        if version >= 2:
            return b"\0" + error + bytes([len(text) + 1]) + text + b"\1" + session + b"\0"
        return error + struct.pack(">h", len(text)) + text + bytes(4) + session

    def _readdress(self, response: bytes) -> bytes:
        old = HOST.encode() + self.broker_port.to_bytes(4, "big")
        return response.replace(old, self.name.encode() + self.advertised_port.to_bytes(4, "big"))


def _sasl_message(version: int, body: bytes) -> bytes:
    if version < 2:
        return body[4:]
    last_of_length = next(at for at in range(1, len(body)) if body[at] < 0x80)
    return body[last_of_length + 1 : -1]
