"""The check of includes and folder sizes that `make lint` runs."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "support" / "check_layers.py"
HEADERS = ["base/bytes.h", "kafka/client/client.h", "kafka/producer/producer.h", "api/sql.h"]


def check(folder: Path, sources: dict[str, str]) -> tuple[int, str]:
    for name, text in (dict.fromkeys(HEADERS, "") | sources).items():
        (folder / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "src" / name).write_text(text)
    done = subprocess.run(
        [sys.executable, CHECK, "src"], cwd=folder, capture_output=True, text=True
    )
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("kafka/producer/a.c", "kafka/client/client.h", True),
        ("outbox/held/a.c", "postgres.h", True),
        ("kproducer.c", "api/sql.h", True),
        ("kafka/client/a.c", "kafka/producer/producer.h", False),
        ("serialize/schema/a.h", "api/sql.h", False),
        ("serialize/a.c", "../api/sql.h", False),
        ("publisher/a.c", "postgres.h", False),
    ],
)
def test_includes_point_one_way(tmp_path, source, header, allowed):
    status, output = check(tmp_path, {source: f'#include "base/bytes.h"\n#include "{header}"\n'})
    assert (status, output.startswith(f"src/{source}:2: ")) == (int(not allowed), not allowed)


def test_folders_are_known_and_small(tmp_path):
    assert check(tmp_path, {f"net/{n}.c": "" for n in range(18)}) == (0, "")
    status, output = check(tmp_path, {"net/18.c": "", "misc/a.c": ""})
    assert status == 1 and "src/net: 19 sources" in output and "src/misc/a.c: its folder" in output
