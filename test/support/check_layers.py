"""Checks that the folders of src/ are layers.  Usage: check_layers.py SRC [FILE_OR_FOLDER...]"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include its own headers and those of the folders before it.
SERVER_FREE = [
    "base", "kafka/protocol", "kafka/client", "kafka/producer", "kafka/sasl", "format", "publisher"
]  # fmt: skip
LAYERS = [
    *SERVER_FREE, "pg", "net", "outbox", "settings", "serialize", "send", "capture", "connect",
    "relay", "api",
]  # fmt: skip
MAX_SOURCES = 18


def layer_of(path: Path) -> str | None:
    return next((layer for layer in LAYERS if path.is_relative_to(layer)), None)


def include_problems(src: Path, file: Path) -> Iterator[str]:
    layer = layer_of(file.relative_to(src))
    if layer is None:
        if file.parent != src:
            yield f"{file}: its folder is not among the layers in {Path(__file__).name}"
        return
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if not (match := re.match(r'\s*#\s*include\s*"(.*)"', line)):
            continue
        header = Path(match[1])
        included = layer_of(header) if (src / header).exists() else None
        if ".." in header.parts:
            yield f"{file}:{number}: name {header} by its path from src/"
        elif included is None and layer in SERVER_FREE:
            yield f"{file}:{number}: {layer} must not include the server's {header}"
        elif included is not None and LAYERS.index(included) > LAYERS.index(layer):
            yield f"{file}:{number}: {layer} must not include {header}"


def problems(src: Path, chosen: list[Path]) -> Iterator[str]:
    files = [file for file in sorted(src.rglob("*.[ch]")) if any(map(file.is_relative_to, chosen))]
    for file in files:
        yield from include_problems(src, file)
    for folder in sorted({file.parent for file in files}):
        if (count := len(list(folder.glob("*.c")))) > MAX_SOURCES:
            yield f"{folder}: {count} sources, and a folder may have {MAX_SOURCES}"


if __name__ == "__main__":
    source, *paths = map(Path, sys.argv[1:])
    sys.exit("\n".join(problems(source, paths or [source])) or 0)
