"""Measure replay and flows on capture files, and print Markdown. Exits 1 if a target is missed."""

import argparse
import os
import sys
from pathlib import Path

from rimewatch.detect.model.bundle import default_bundle
from tests.benchmarks import days, flood, growth, lists, peers, polling, pressure, scale, scoring, wide, worst
from tests.benchmarks.measure import Bench
from tests.support.needs import REPO, SHARED

PARTS = {
    part.__name__.rpartition(".")[2]: part
    for part in (peers, scoring, scale, days, flood, polling, lists, wide, pressure, worst, growth)
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--shared", type=Path, default=SHARED, help="the folder with corpus/ and tools/")
    parser.add_argument("--work", type=Path, default=REPO / "build/bench", help="keeps 3 GB of captures between runs")
    parser.add_argument("--model", type=Path, default=default_bundle())
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many runs counts")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    args.work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program does not compile itself at every start
    bench = Bench(args.shared, args.work.resolve(), args.model, args.rounds, missed=[])
    for name in args.parts or PARTS:
        print(f"\n## {name}\n\n{PARTS[name].__doc__.splitlines()[0]}\n", flush=True)
        PARTS[name].run(bench)
    sys.exit(bool(bench.missed))


if __name__ == "__main__":
    main()
