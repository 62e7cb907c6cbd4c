"""Small Java programs that use Kafka's own client as an oracle."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from .jars import cached, digest, kafka_jars

QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
PRODUCER_ORACLE = Path(__file__).with_name("ProducerOracle.java")


def class_path(*folders: Path) -> str:
    return ":".join(f"{folder}/*" for folder in folders)


def run_java(source: str | Path, *arguments, input: str = "", jars: Iterable[Path] = ()) -> str:
    """Run a one-file program (its text or its path) and return what it prints."""
    text = source.read_text() if isinstance(source, Path) else source
    name = re.search(r"^(?:public |final )*class (\w+)", text, re.MULTILINE)[1]
    libraries = class_path(*jars, kafka_jars())
    with cached(f"class-{name}-{digest(text, libraries)}") as (classes, scratch):
        if scratch:
            (scratch / f"{name}.java").write_text(text)
            javac = ["javac", "-proc:none", "-encoding", "UTF-8", "-cp", libraries, f"{name}.java"]
            subprocess.run(javac, cwd=scratch, check=True)
    command = ["java", *QUICK_JVM, "-Dfile.encoding=UTF-8", "-cp", f"{classes}:{libraries}", name]
    command += map(str, arguments)
    return subprocess.run(
        command, input=input, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
