"""Java libraries from Maven Central, fetched once into the user's cache folder."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kproducer"
DEFAULT_KAFKA = "4.4.0"
KAFKA_VERSIONS = (DEFAULT_KAFKA, "3.9.1", "2.8.2")
# Some POMs name repositories of their own.
ONLY_CENTRAL = (
    "<settings><mirrors><mirror><id>only-central</id><mirrorOf>*,!central</mirrorOf>"
    "<url>file:///nonexistent</url><blocked>true</blocked></mirror></mirrors></settings>"
)


@contextmanager
def cached(name: str):
    """Yield (path, scratch). Unless scratch is None, fill it: it then becomes the path."""
    CACHE.mkdir(parents=True, exist_ok=True)
    path, scratch = CACHE / name, CACHE / f"{name}.partial"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            yield path, None
            return
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        yield path, scratch
        scratch.rename(path)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


def _dependency(coordinate: str) -> str:
    tags = ("groupId", "artifactId", "version", "type", "classifier")
    fields = zip(tags, coordinate.split(":"), strict=False)
    return "<dependency>" + "".join(f"<{t}>{v}</{t}>" for t, v in fields) + "</dependency>"


def run_maven(folder: Path, *arguments: str) -> None:
    (folder / "settings.xml").write_text(ONLY_CENTRAL)
    command = ["mvn", "-q", "-B", "-gs", "settings.xml", "-DoutputDirectory=.", *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)


def maven(*coordinates: str, transitive: bool = True) -> Path:
    """A folder with the artifacts `group:name:version[:type:classifier]` and what they need."""
    _, name, version = coordinates[0].split(":")[:3]
    with cached(f"{name}-{version}-{digest(*coordinates)}") as (path, scratch):
        if scratch:
            print(f"Fetching {name} {version} into {path}", file=sys.stderr, flush=True)
            (scratch / "pom.xml").write_text(
                "<project><modelVersion>4.0.0</modelVersion><groupId>kproducer</groupId>"
                "<artifactId>jars</artifactId><version>1</version><dependencies>"
                + "".join(map(_dependency, coordinates))
                + "</dependencies></project>"
            )
            alone = f"-DexcludeTransitive={str(not transitive).lower()}"
            run_maven(scratch, "dependency:copy-dependencies", alone)
    return path


def kafka_jars(version: str = DEFAULT_KAFKA) -> Path:
    return maven(
        f"org.apache.kafka:kafka_2.13:{version}",
        f"org.apache.kafka:kafka-tools:{version}",
        "org.slf4j:slf4j-simple:1.7.36",
    )


if __name__ == "__main__":
    for wanted in sys.argv[1:] or KAFKA_VERSIONS:
        kafka_jars(wanted)
