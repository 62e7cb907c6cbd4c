"""The most that a broker takes: ready-made batches from a bare socket, outside any transaction."""

import socket
import struct
import time
from functools import cache

BATCH_BYTES = 170_000
IN_FLIGHT = 5


def _varint(n: int) -> bytes:
    n, out = n << 1, bytearray()
    while n >= 0x80:
        out.append(n & 0x7F | 0x80)
        n >>= 7
    return bytes([*out, n])


def _sized(data: bytes) -> bytes:
    return _varint(len(data)) + data


def _crc32c(data: bytes) -> int:
    table = list(range(256))
    for _ in range(8):
        table = [entry >> 1 ^ (0x82F63B78 if entry & 1 else 0) for entry in table]
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ table[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF


@cache
def _batch(value: bytes) -> tuple[bytes, int]:
    count = max(1, BATCH_BYTES // (len(value) + 56))
    fields = _sized(b"1234567") + _sized(value) + _varint(1) + _sized(b"id") + _sized(b"0" * 36)
    records = b"".join(_sized(b"\0\0" + _varint(n) + fields) for n in range(count))
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, count - 1, now, now, -1, -1, -1, count) + records
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, _crc32c(checked)) + checked, count


def flood(address: str, topic: str, partitions: int, count: int, value: bytes):
    """Send about `count` records in Produce v7 requests.  Return how many, and the seconds."""
    batch, per_batch = _batch(value)
    body = struct.pack(">hhihhhiih", 0, 7, 0, -1, -1, -1, 30000, 1, len(topic)) + topic.encode()
    body += struct.pack(">i", partitions)
    body += b"".join(struct.pack(">ii", p, len(batch)) + batch for p in range(partitions))
    request = struct.pack(">i", len(body)) + body
    requests = max(1, count // (per_batch * partitions))
    host, port = address.split(":")
    with socket.create_connection((host, port)) as broker, broker.makefile("rb") as responses:
        start = time.perf_counter()
        for n in range(requests + IN_FLIGHT):
            if n >= IN_FLIGHT:
                responses.read(int.from_bytes(responses.read(4), "big"))
            if n < requests:
                broker.sendall(request)
        return requests * per_batch * partitions, time.perf_counter() - start
