"""Teach a model a site's false alarms and missed attacks, and show what that gains and costs."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from rimewatch.detect.model.bundle import Bundle, bundle_folders
from rimewatch.detect.model.distribution import FEWEST_ROWS
from rimewatch.detect.model.folder import with_distribution
from rimewatch.errors import InputError
from rimewatch.text import printable, say
from rimewatch_trainer import attack_sizes, rehearsal
from rimewatch_trainer.captures import evaluation, native
from rimewatch_trainer.captures.committee import Committee
from rimewatch_trainer.captures.examples import Examples
from rimewatch_trainer.captures.fitting import export
from rimewatch_trainer.captures.lessons import Lessons, read_lessons
from rimewatch_trainer.captures.retraining import adapt, alerting, flags, sharpen
from rimewatch_trainer.captures.variations import read_packets
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.bundles import check_output, replacing, write_bundle
from rimewatch_trainer.metrics import percent

COSTLY = 1.2  # times the size of attack that any host could then run unseen
MOST_RULES = 10
WIDTH = 120


def configure(parser: argparse.ArgumentParser) -> None:
    job = "files from `rimewatch feedback`, captures that hold no attack, or manifests of captures with missed attacks"
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE", help=job)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the bundle to write")
    parser.add_argument("--model", metavar="DIR", help="the bundle to start from (default: the shipped one)")


def run(args: argparse.Namespace) -> None:
    old = Bundle(bundle_folders(args.model)[0])
    check_output(args.output, [*args.inputs, old.folder], also=native.FILES)
    committee, shipped = native.load(old)
    manifest, lessons = old.manifest, read_lessons(args.inputs, shipped.data)
    members, changed = [], []
    for member, family in zip(committee.members, manifest.families, strict=True):
        taught = adapt(member, family, shipped, lessons.benign)
        members.append(sharpen(taught, family, shipped, lessons.benign, lessons.metered) if lessons.metered else taught)
        changed += [family.name] * (members[-1] is not member)
    if not changed:
        _refuse_if_in_vain(old, committee, lessons)
    adapted = Committee(members, committee.yielding)
    with replacing(args.output, also=native.FILES) as folder:
        new = write_bundle(
            folder,
            export(adapted, shipped.data),
            shipped.data,
            name=manifest.name.removesuffix("+site") + "+site",
            scores=manifest.scores,
            families=manifest.families,
            meter=manifest.meter,
            provenance=manifest.provenance | {"retrained_from": old.label, "site_rows": len(lessons.benign)},
        )
        ordinary = lessons.benign.values[~_flagged(new, adapted, lessons.benign)]
        if len(ordinary) >= FEWEST_ROWS:  # drift is then measured from this site
            with_distribution(new, ordinary)
        native.save(folder, adapted, shipped)
    new = Bundle(args.output)
    if not changed:
        say([f"Nothing was learned, as the model flags nothing in these. {args.output} gives the same verdicts."])
        return

    kinds = [name for family in changed for name in attack_sizes.COMMONEST.get(family, ())]
    sizes = {name: [attack_sizes.smallest(bundle, name) for bundle in (old, new)] for name in kinds}
    before, after = _figures(old, committee, shipped, lessons), _figures(new, adapted, shipped, lessons)
    table = Table("", *(Column(printable(it.label), justify="right") for it in (old, new)), box=box.SIMPLE)
    for name in dict.fromkeys([*before, *after]):
        table.add_row(printable(name), str(before.get(name, 0)), str(after.get(name, 0)))
    for name, both in sizes.items():
        table.add_row(f"Caught from: {name}", *(attack_sizes.worded(name, size) for size in both))
    Console(markup=False, emoji=False, highlight=False, width=WIDTH).print(table)
    if costly := [name for name, (was, now) in sizes.items() if was and (now or np.inf) > COSTLY * was]:
        say([f"The cost: any host can now go further unseen ({', '.join(costly)}). A narrow rule is better:"])
        say(_rules(old, committee, lessons))
    if left := list(_rules(new, adapted, lessons)):
        say(["What still alerts is too like an attack to be unlearnt. If it is harmless:", *left])
    say([f"To try the new bundle on a gateway: rimewatch model add {args.output} --shadow"])


def _refuse_if_in_vain(bundle: Bundle, committee: Committee, lessons: Lessons) -> None:
    nothing = "no bundle was written, as it would be the same model"
    if rules := list(_rules(bundle, committee, lessons)):
        say(rules)
        raise InputError(
            f"{nothing}: this traffic is too like an attack to be unlearnt. If harmless, silence it as above"
        )
    if any(capture.attacks for capture in lessons.captures):
        raise InputError(f"{nothing}: it catches these attacks already, or cannot tell them from benign traffic")
    if lessons.has_evidence:
        raise InputError(
            f"{nothing}: evidence holds too few of an incident's packets to be flagged again. "
            "Use `rimewatch ack ID --false-alarm`, and retrain on the file from `rimewatch feedback`"
        )


def _flagged(bundle: Bundle, committee: Committee, rows: Dataset) -> np.ndarray:
    members = zip(committee.members, bundle.manifest.families, strict=True)
    return (
        np.any([flags(member, family, rows) for member, family in members], axis=0) if len(rows) else np.zeros(0, bool)
    )


def _alerts(bundle: Bundle, committee: Committee, rows: Dataset, family: str) -> bool:
    needed = next((each.evidence for each in bundle.manifest.families if each.name == family), 1)
    return bool(_flagged(bundle, committee, rows).sum() >= min(needed, len(rows)))


def _rules(bundle: Bundle, committee: Committee, lessons: Lessons) -> Iterator[str]:
    """How to silence each false alarm that this bundle gives."""
    for group, rows in lessons.feedback:
        if group.verdict == "false_alarm" and _alerts(bundle, committee, rows, group.family):
            yield f"  on its sensor: rimewatch mute {group.incident[:8]} --for 365d"
    quiet = [capture for capture in lessons.captures if not capture.attacks]
    opened = [finding for capture in quiet for finding in rehearsal.openings(bundle, read_packets(capture.path))]
    for it in opened[:MOST_RULES]:
        target = f", destination: {it.dest_ip}" * (it.family.key != "source")
        port = f", port: {it.dest_port}" * (it.proto in (6, 17) and (it.targets > 1 or it.family.name != "scan"))
        yield f"  under site.rules: - {{family: {it.family.name}, source: {it.src_ip}{target}{port}}}"


def _figures(bundle: Bundle, committee: Committee, shipped: Examples, lessons: Lessons) -> dict[str, int | str]:
    figures: dict[str, int | str] = {}
    outcomes = [evaluation.replay(bundle, capture) for capture in lessons.captures]
    if outcomes:
        incidents = Counter(name for outcome in outcomes for name in outcome.false_incidents)
        figures["Incidents on your captures"] = incidents.total()
        figures |= {f"  {name}": count for name, count in incidents.most_common(10)}
    if catches := [catch.incidents > 0 for outcome in outcomes for catch in outcome.attacks]:
        figures["Your attacks caught"] = f"{sum(catches)} of {len(catches)}"
    for verdict, title in ("false_alarm", "Your false alarms"), ("handled", "Your handled incidents"):
        if own := [
            _alerts(bundle, committee, rows, it.family) for it, rows in lessons.feedback if it.verdict == verdict
        ]:
            figures[f"{title} that alert"] = f"{sum(own)} of {len(own)}"
    played = rehearsal.play(bundle)
    figures |= {f"Rehearsal: {name} caught": "{} of {}".format(*counts) for name, counts in played.caught.items()}
    figures["Rehearsal: benign scenes that alarm"] = "{} of {}".format(*played.alarmed)
    return figures | {
        "Lab benign runs that alarm": percent(alerting(_flagged(bundle, committee, shipped.data), shipped, 0))
    }
