"""Record real clients, servers and test tools in isolated namespaces, as a labelled corpus. Needs root."""

import argparse
import csv
import fnmatch
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from tests.lab import hour, sandbox
from tests.lab.catalogue import all_takes

COMMON = ["packets", "duration_s", "linktype", "settings", "licence", "label_basis", "sha256"]
COLUMNS = {
    "attack": [
        "file",
        "family",
        "subtype",
        "origin",
        "attackers",
        "victims",
        "attack_start_s",
        "other_traffic",
        *COMMON,
    ],
    "benign": ["file", "kind", "origin", "description", *COMMON],
}
SPARE_SECONDS = 600  # for setting up and checking on a busy machine


def record(name, seconds, out, seed):
    command = [*sandbox.UNSHARE, sys.executable, "-m", "tests.lab.take", name, str(out), seed]
    # A proxy named in the environment is no host of the lab.
    environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=environment,
        cwd=Path(__file__).parents[2],
        timeout=seconds + SPARE_SECONDS,
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return json.loads(done.stdout)


def update_manifest(out, side, *new_rows):
    """Rewrite a manifest in one step, so that the corpus can be used while it grows."""
    path = out / side / "MANIFEST.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    old_rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else []
    rows = {row["file"]: row for row in (*old_rows, *new_rows)}
    with open(draft := path.with_suffix(".new"), "w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS[side], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[name] for name in sorted(rows))
    draft.replace(path)


def plan(collection, patterns):
    """The (name, side, longest length) of each take wanted, longest first."""
    if collection == "hour":
        return [("hour", "benign", hour.SECONDS)]
    wanted = [
        (name, take.side, take.seconds[1])
        for name, take in all_takes().items()
        if take.collection == collection and any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
    ]
    return sorted(wanted, key=lambda entry: -entry[2])


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    parser.add_argument("collection", choices=["training", "hour", "site", "lan", "everyday", "smoke"])
    parser.add_argument("out", type=Path, help="the corpus folder; a take recorded again replaces the old one")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--jobs", type=int, default=32, help="takes recorded side by side")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'sweep_*'")
    parser.add_argument("--list", action="store_true", help="name the takes and record nothing")
    args = parser.parse_args(arguments)
    takes = plan(args.collection, args.only)
    if not takes:
        parser.error("no take matches --only")
    if args.list:
        print(*sorted(f"{side} {name}" for name, side, _ in takes), sep="\n")
        return 0
    if os.geteuid():
        parser.error("making network namespaces needs root")
    return record_all(takes, args.out.resolve(), args.seed, args.jobs)


def record_all(takes, out, seed, jobs):
    for side in COLUMNS:
        update_manifest(out, side)
    failed = []
    pool = ThreadPoolExecutor(jobs)
    running = {pool.submit(record, name, seconds, out, seed): (name, side) for name, side, seconds in takes}
    try:
        for future in as_completed(running):
            name, side = running[future]
            if error := future.exception():
                failed.append(name)
                print(f"FAILED {name}: {error}", file=sys.stderr, flush=True)
            else:
                update_manifest(out, side, row := future.result())
                print(f"{name}: {row['packets']} packets in {row['duration_s']} s", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    if failed:
        print("Not recorded. To try again, add: --only", *failed, file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
