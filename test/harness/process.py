"""Child processes, ports and waiting."""

import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"

_reservations: list[socket.socket] = []
# The parent-death signal comes when the spawning *thread* ends, so one lasting thread spawns all.
_spawner = ThreadPoolExecutor(1)


def free_port() -> int:
    """A port that nothing listens on, and that no other run of the harness will be given."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)  # below the ephemeral ports
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0kproducer-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port


@contextmanager
def held_port():
    """A port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as holder:
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


def spawn(command: Sequence, log: Path, death_signal: str = "KILL", **options) -> subprocess.Popen:
    """Start a server that cannot outlive this process, and that Ctrl-C does not reach."""
    with open(log, "ab") as output:
        return _spawner.submit(
            subprocess.Popen,
            ["setpriv", "--pdeathsig", death_signal, *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        ).result()


def wait_until(condition: Callable, timeout: float = 60, what: str = "", interval: float = 0.02):
    """Call `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or 'a condition'}; got {result!r}")
        time.sleep(interval)
    return result
