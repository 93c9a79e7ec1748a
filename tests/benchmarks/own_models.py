"""Makes the figures of docs/training/methods.md on users' own models, with the public captures. It can be resumed."""

import argparse
import contextlib
import copy
import csv
import io
import random
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest import mock

import joblib

from rimewatch.detect.model.bundle import Bundle
from rimewatch.errors import InputError
from rimewatch.incidents.tracker import Incidents
from rimewatch.meter.layout import SECOND
from rimewatch_trainer.captures import training
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.captures.on_tables import train_on_tables
from rimewatch_trainer.captures.thresholds import quietened
from rimewatch_trainer.captures.variations import read_packets
from rimewatch_trainer.fit.options import TrainOptions
from rimewatch_trainer.fit.trials import Budget, Journal
from rimewatch_trainer.recipe import load_recipe
from rimewatch_trainer.rehearsal import findings
from rimewatch_trainer.tables.options import TableOptions
from tests.benchmarks.methods import CIC, FAMILIES, markdown

FAST = 100  # packets within five seconds of a scan's onset


def openings(bundle, capture, settings):
    """For each list of families: the incidents of this model alone, as (seconds from the first packet, finding)."""
    offsets, found = [], [[] for _ in settings]
    trackers = [Incidents(None, 1000) for _ in settings]
    for tracker, own in zip(trackers, found, strict=True):
        tracker.listeners = [lambda incident, evidence, opened, own=own: opened and own.append(evidence[-1])]
    named = [{family.name: family for family in families} for families in settings]
    for finding in findings(
        bundle, read_packets(capture.path), lambda it: offsets.append(it.rows["stamp"][0] - it.rows["time"][0])
    ):
        for tracker, families in zip(trackers, named, strict=True):
            finding.family = families[finding.family.name]
            if finding.score >= finding.family.threshold:
                tracker.add(copy.copy(finding))
    first = _first_stamp(capture)
    return [[((it.time + offsets[0] - first) / SECOND, it) for it in own] for own in found]


def _first_stamp(capture):
    return int(next(read_packets(capture.path))[1]["stamp"][0])


def catch(capture, opened):
    """Seconds from the onset to the first incident that names the attacker, and whether any has the right family."""
    attack = capture.attacks[0]
    hits = [(at, it.family.name) for at, it in opened if attack.names(it.src_ip, it.dest_ip, it.src_mac)]
    return hits[0][0] - (attack.start or 0) if hits else None, any(name == attack.family for _, name in hits)


def is_fast_scan(capture):
    attack, first = capture.attacks[0], _first_stamp(capture)
    onset, batches = attack.window(first)[0], read_packets(capture.path)
    sent = (attack.attackers.mask(it, "src") & (it["stamp"] <= onset + 5 * SECOND) for _, it in batches)
    return attack.family == "scan" and sum(map(sum, sent)) >= FAST


def table_model(table, attacks, benign, out, options):
    if not (folder := out / "table-model").exists():
        train_on_tables([table], folder, load_recipe("default"), options)
    bundle, origins = Bundle(folder), sorted({capture.origin for capture in benign})
    halves = [[capture for capture in benign if capture.origin in origins[side::2]] for side in (0, 1)]
    settings = [bundle.manifest.families, *(quietened(bundle, half, options.budget.jobs) for half in halves)]
    opened = {capture.name: openings(bundle, capture, settings) for capture in (*attacks, *benign)}
    fast, rows = [capture for capture in attacks if is_fast_scan(capture)], []
    for place, (name, others) in enumerate([("none", benign), ("odd", halves[1]), ("even", halves[0])]):
        catches = {capture.name: catch(capture, opened[capture.name][place]) for capture in attacks}
        alarms = {it.name: [f.family.name for _, f in found] for it in others if (found := opened[it.name][place])}
        print(name, [(it.name, it.evidence, it.threshold) for it in settings[place]], alarms, catches, file=sys.stderr)
        delays = [seconds for capture in fast if (seconds := catches[capture.name][0]) is not None]
        caught = [
            f"{sum(catches[it.name][0] is not None for it in own)} of {len(own)}"
            for own in ([it for it in attacks if it.attacks[0].family == family] for family in FAMILIES)
        ]
        soon = f"{sum(it <= 10 for it in delays)} of {len(fast)}", f"{median(delays):.1f}, {max(delays):.1f}"
        rows.append([name, f"{len(alarms)} of {len(others)}", *caught, *soon])
    markdown(["Thresholds from", "Others that alarm", *FAMILIES, "Fast scans in 10 s", "Median, longest s"], rows)


def one_attack(attack, quiet, manifest, options):
    """Train as `rimewatch train` does, but for the report, and say what the bundle does on the attack."""
    with manifest.open(encoding="utf-8") as file:
        (row,) = (row for row in csv.DictReader(file) if row["file"] == attack.name)
    rows = [row | {"file": attack.path}, {"file": quiet.path, "family": "benign", "origin": quiet.origin}]
    unreported = mock.patch.multiple(
        training, write_report=mock.DEFAULT, shap=mock.Mock(METHOD="", importance=_nothing)
    )
    with tempfile.TemporaryDirectory() as scratch, unreported, contextlib.redirect_stdout(io.StringIO()):
        with open(both := Path(scratch, "both.csv"), "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, row)
            writer.writeheader()
            writer.writerows(rows)
        try:
            training.train([both], Path(scratch, "model"), load_recipe("captures"), options)
        except InputError as error:
            return f"refused: {error}"
        bundle = Bundle(Path(scratch, "model"))
        return "caught" if catch(attack, openings(bundle, attack, [bundle.manifest.families])[0])[1] else "missed"


def _nothing(*_):
    return {}


def few_captures(attacks, benign, manifest, out, options):
    done = Journal(out / "few-captures.runs")
    for attack in attacks:
        if attack.name not in done.known:
            quiet = random.Random(attack.name).choice(benign)
            done.add(attack.name, one_attack(attack, quiet, manifest, options))
            print(attack.name, quiet.name, done.known[attack.name], file=sys.stderr, flush=True)
    print(f"{list(done.known.values()).count('caught')} of {len(attacks)} attacks are caught by their own bundle")
    print(*(f"{name}: {result}" for name, result in done.known.items() if result != "caught"), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with tables/ and corpus/")
    parser.add_argument("out", type=Path, help="where runs are kept; delete it to measure again")
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count(), help="cores for each run (default: all)")
    parser.add_argument("--only", choices=["table", "captures"])
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    manifest = args.shared / "corpus/attack/MANIFEST.csv"
    attacks = [capture for capture in read_manifests([manifest]) if capture.attacks[0].family in FAMILIES]
    benign = read_manifests([args.shared / "corpus/benign/MANIFEST.csv"])
    options = TrainOptions(seed=0, budget=Budget(jobs=args.jobs, cache=args.out / "edge.scores"), table=TableOptions())
    if args.only != "captures":
        table_model(args.shared / "tables" / CIC, attacks, benign, args.out, options)
    if args.only != "table":
        few_captures(attacks, benign, manifest, args.out, options)


if __name__ == "__main__":
    main()
