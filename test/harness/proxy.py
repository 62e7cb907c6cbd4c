"""A proxy that injects faults between the relay and Kafka."""

import socket
import struct
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from queue import SimpleQueue

from .process import HOST, free_port


class Api(IntEnum):
    PRODUCE = 0
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_COMMIT = 8
    OFFSET_FETCH = 9
    FIND_COORDINATOR = 10
    SASL_HANDSHAKE = 17
    API_VERSIONS = 18
    CREATE_TOPICS = 19
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    TXN_OFFSET_COMMIT = 28
    DESCRIBE_CONFIGS = 32
    SASL_AUTHENTICATE = 36


@dataclass
class Frame:
    """A request or response.  A hook may change `data`, or block to hold the frame back."""

    api: int
    version: int
    data: bytes  # all after the length: the header, then the body
    connection: "Connection"
    request: "Frame | None" = None
    dropped: bool = False
    answer: bytes | None = None

    @property
    def correlation_id(self) -> bytes:
        return self.data[:4] if self.request else self.data[4:8]

    def drop(self) -> None:
        self.dropped = True

    def disconnect(self) -> None:
        """Lose this frame and its connection."""
        self.drop()
        self.connection.close()

    def reply(self, response: bytes) -> None:
        """Answer a request in the broker's stead; `response` is all after the correlation id."""
        self.answer = self.correlation_id + response


@dataclass
class Hook:
    action: Callable[[Frame], None]
    api: int | None
    on_response: bool
    times: float
    calls: int = 0

    def remove(self) -> None:
        self.times = 0


class Connection:
    def __init__(self, proxy: "Proxy", node: int, client, broker, forgotten: bool):
        self.proxy, self.node, self.client, self.broker = proxy, node, client, broker
        self.forgotten = forgotten
        self._unanswered: deque[Frame] = deque()
        self._order = threading.Lock()
        for source, handle in ((client, self._request), (broker, self._response)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=(source, handle), daemon=True).start()

    def close(self) -> None:
        for end in (self.client, self.broker):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _receive(self, source: socket.socket, arrivals: SimpleQueue) -> None:
        """Reads ahead, so that `delay` adds latency as distance does, without limiting the rate."""
        with suppress(OSError), source.makefile("rb") as stream:
            while data := stream.read1() if self.proxy.raw else _read_frame(stream):
                arrivals.put((time.monotonic(), data))
        arrivals.put(None)

    def _pump(self, source: socket.socket, handle: Callable[[bytes], None]) -> None:
        sink = self.broker if source is self.client else self.client
        arrivals = SimpleQueue()
        threading.Thread(target=self._receive, args=(source, arrivals), daemon=True).start()
        try:
            with suppress(OSError):
                for arrival, data in iter(arrivals.get, None):
                    time.sleep(max(0, arrival + self.proxy.delay - time.monotonic()))
                    if not self.forgotten:
                        (sink.sendall if self.proxy.raw else handle)(data)
        finally:
            if not self.forgotten:
                self.close()

    def _request(self, data: bytes) -> None:
        frame = Frame(*struct.unpack_from(">hh", data), data, self)
        self.proxy.run_hooks(frame)
        if frame.dropped:
            return
        with self._order:
            self._unanswered.append(frame)
            self._send_forged()
        if frame.answer is None:
            _write_frame(self.broker, frame.data)

    def _response(self, data: bytes) -> None:
        with self._order:
            while self._unanswered[0].correlation_id != data[:4]:  # acks=0 has no response
                self._unanswered.popleft()
            request = self._unanswered[0]
        frame = Frame(request.api, request.version, self.proxy.readdress(data), self, request)
        self.proxy.run_hooks(frame)
        with self._order:
            self._unanswered.popleft()
            if not frame.dropped and not self.forgotten:
                _write_frame(self.client, frame.data)
            self._send_forged()

    def _send_forged(self) -> None:
        while self._unanswered and self._unanswered[0].answer is not None:
            _write_frame(self.client, self._unanswered.popleft().answer)


def _read_frame(stream) -> bytes:
    size = int.from_bytes(stream.read(4), "big")
    data = stream.read(size)
    return data if len(data) == size else b""


def _write_frame(sink: socket.socket, data: bytes) -> None:
    sink.sendall(len(data).to_bytes(4, "big") + data)


class Proxy:
    """One port for each of `bootstrap`'s nodes, numbered from 1.

    Responses are rewritten to advertise these ports, so a client that starts here stays here while
    others reach the same brokers directly.  A `raw` proxy (for TLS) only passes bytes: give it the
    `ports` that the listener advertises.
    """

    def __init__(self, bootstrap: str, raw: bool = False, ports: list[int] | None = None):
        targets = [int(address.rpartition(":")[2]) for address in bootstrap.split(",")]
        self.ports = ports or [free_port() for _ in targets]
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in self.ports)
        self.raw, self.delay = raw, 0.0
        self.requests: Counter[int] = Counter()
        self.connections: list[Connection] = []
        self._routes = dict(enumerate(zip(self.ports, targets, strict=True), 1))
        self._listeners: dict[int, socket.socket] = {}
        self._black_holes: set[int] = set()
        self._hooks: list[Hook] = []
        self._lock = threading.Lock()
        self.heal()

    def on_request(self, api: int | None, action: Callable, times: float = float("inf")) -> Hook:
        self._hooks.append(hook := Hook(action, api, False, times))
        return hook

    def on_response(self, api: int | None, action: Callable, times: float = float("inf")) -> Hook:
        self._hooks.append(hook := Hook(action, api, True, times))
        return hook

    def drop_connections(self, *nodes: int) -> None:
        for connection in self._connections_to(nodes):
            connection.close()

    def forget_connections(self, *nodes: int) -> None:
        """Swallow all traffic of the present connections, as a NAT does with idle ones."""
        for connection in self._connections_to(nodes):
            connection.forgotten = True

    def black_hole(self, *nodes: int) -> None:
        """Swallow the traffic of present and future connections, until `heal`."""
        self._black_holes.update(nodes or self._routes)
        self.forget_connections(*nodes)

    def refuse(self, *nodes: int) -> None:
        """Close the ports and their connections, until `heal`."""
        for node in nodes or self._routes:
            if listener := self._listeners.pop(node, None):
                listener.shutdown(socket.SHUT_RDWR)
                listener.close()
        self.drop_connections(*nodes)

    def heal(self) -> None:
        """End all faults, and close the connections that lost bytes to them."""
        self._hooks, self._black_holes, self.delay = [], set(), 0.0
        for connection in self._connections_to(()):
            if connection.forgotten:
                connection.close()
        for node, (port, _) in self._routes.items():
            if node not in self._listeners:
                self._listeners[node] = listener = socket.create_server((HOST, port))
                threading.Thread(target=self._accept, args=(node, listener), daemon=True).start()

    def readdress(self, response: bytes) -> bytes:
        """In every version of every response, a broker's port directly follows its host."""
        for port, target in self._routes.values():
            old, new = (HOST.encode() + p.to_bytes(4, "big") for p in (target, port))
            response = response.replace(old, new)
        return response

    def run_hooks(self, frame: Frame) -> None:
        if not frame.request:
            self.requests[frame.api] += 1
        for hook in list(self._hooks):
            with self._lock:
                matches = hook.api in (None, frame.api) and hook.on_response == bool(frame.request)
                if not matches or hook.calls >= hook.times:
                    continue
                hook.calls += 1
            hook.action(frame)

    def _connections_to(self, nodes: tuple[int, ...]) -> list[Connection]:
        return [c for c in list(self.connections) if not nodes or c.node in nodes]

    def _accept(self, node: int, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                try:
                    broker = socket.create_connection((HOST, self._routes[node][1]))
                except OSError:
                    client.close()
                    continue
                forgotten = node in self._black_holes
                self.connections.append(Connection(self, node, client, broker, forgotten))

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_) -> None:
        self.refuse()
