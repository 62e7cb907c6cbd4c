"""Runs sql/NAME.sql through pg_regress on a throwaway cluster, each in a new, empty database."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from . import Postgres
from .postgres import CRASH

TOP = Path(__file__).parents[2]


def run_one(cluster: Postgres, name: str, accept: bool) -> bool:
    pgxs = subprocess.check_output([cluster.bindir / "pg_config", "--pgxs"], text=True)
    pg_regress = Path(pgxs).parents[1] / "test/regress/pg_regress"
    expected = TOP / "expected" / f"{name}.out"
    if accept:
        expected.parent.mkdir(exist_ok=True)
        expected.touch()
    done = subprocess.run(
        [pg_regress, f"--bindir={cluster.bindir}", f"--outputdir={cluster.folder}", name],
        cwd=TOP,
        env=cluster.client_environment(),
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        diffs = cluster.folder / "regression.diffs"
        print(diffs.read_text() if diffs.exists() else "", done.stdout, done.stderr)
        if accept:
            shutil.copyfile(cluster.folder / "results" / expected.name, expected)
    print(f"{name}: {'ok' if done.returncode == 0 else 'accepted' if accept else 'FAILED'}")
    return accept or done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", action="store_true", help="make the output the expected one")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    every = sorted(path.stem for path in TOP.glob("sql/*.sql") if "--" not in path.name)
    # These tests configure made-up addresses, which no relay may try.
    with Postgres({"kproducer.enabled": "off"}) as cluster:
        passed = [run_one(cluster, name, options.accept) for name in options.names or every]
        if CRASH.search(cluster.log()):
            print(cluster.log()[-6000:])
            return 1
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
