"""Measures kproducer beside its peers.  In brackets: how many times better kproducer is."""

import argparse
import os
import sys
import time
import traceback
from pathlib import Path

from harness import debezium, jars

from .pipelines import Kproducer
from .report import Report
from .rig import Rig
from .scenarios import RUN_ONCE, SCENARIOS, headline


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench",
        description=__doc__,
        epilog="\n".join(f"  {name:14}{run.__doc__}" for name, run in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", help="all of those below by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and durations")
    parser.add_argument(
        "--repeat", type=int, default=3, help="runs of which a figure is the median"
    )
    parser.add_argument("--only", help="contenders, such as kproducer,polling,librdkafka")
    parser.add_argument("--output", type=Path, required=True, help="folder for tables and chart")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario {', '.join(unknown)}: there are {', '.join(SCENARIOS)}")
    return options


def main() -> int:
    options, report, failed = parse_arguments(), Report(), []
    contenders = options.only and options.only.lower().split(",")
    with Rig(report, options.scale, options.repeat, contenders) as rig:
        report.versions |= {
            "cores": str(len(os.sched_getaffinity(0))),
            "scale": str(options.scale),
            "PostgreSQL": rig.postgres.admin.value("SHOW server_version").split()[0],
            "Kafka": jars.DEFAULT_KAFKA,
            "Debezium": debezium.VERSION,
        }
        print(f"Starting and warming a broker; results go to {options.output}\n", flush=True)
        headline.warm_up(rig, Kproducer)
        for report.scenario in options.scenarios or SCENARIOS:
            started = time.monotonic()
            try:
                for _ in range(1 if report.scenario in RUN_ONCE else options.repeat):
                    SCENARIOS[report.scenario](rig)
            except Exception:
                traceback.print_exc()
                print(rig.postgres.log()[-2000:], file=sys.stderr)
                failed.append(report.scenario)
            print(
                f"{report.table(report.scenario)}({time.monotonic() - started:.0f} s)\n", flush=True
            )
            report.save(options.output)
            (options.output / "performance.svg").write_text(report.chart(headline.CHART))
    if failed:
        print(f"FAILED: {' '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
