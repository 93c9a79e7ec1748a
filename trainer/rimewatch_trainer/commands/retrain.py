"""Add a site's own benign captures to a model's training, and show the old and new bundles side by side."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch.text import printable
from rimewatch_trainer.captures import evaluation, native
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.captures.committee import Committee
from rimewatch_trainer.captures.examples import Examples, gather
from rimewatch_trainer.captures.fitting import export
from rimewatch_trainer.captures.retraining import adapt, alerting, flags
from rimewatch_trainer.export.bundles import check_output, replacing, write_bundle
from rimewatch_trainer.metrics import percent
from rimewatch_trainer.recipe import Captures


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("captures", nargs="+", type=Path, metavar="FILE", help="captures that hold no attack")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the bundle to write")
    parser.add_argument("--model", type=Path, metavar="DIR", help="the bundle to start from (default: the shipped one)")


def run(args: argparse.Namespace) -> None:
    old = Bundle(args.model or default_bundle())
    check_output(args.output, [*args.captures, old.folder], also=native.FILES)
    committee, shipped = native.load(old)
    manifest = old.manifest
    captures = [LabelledCapture(path, str(path), "site", True, []) for path in args.captures]
    site = gather(captures, manifest.features, Captures(variations=0), seed=0, jobs=1).data
    members = zip(committee.members, manifest.families, strict=True)
    adapted = Committee([adapt(member, family, shipped, site) for member, family in members], committee.yielding)
    with replacing(args.output, also=native.FILES) as folder:
        write_bundle(
            folder,
            export(adapted, shipped.data),
            shipped.data,
            name=manifest.name.removesuffix("+site") + "+site",
            scores=manifest.scores,
            families=manifest.families,
            meter=manifest.meter,
            provenance=manifest.provenance | {"retrained_from": old.label, "site_rows": len(site)},
        )
        native.save(folder, adapted, shipped)
    new = Bundle(args.output)

    before, after = _figures(old, committee, shipped, captures), _figures(new, adapted, shipped, captures)
    table = Table("", *(Column(printable(it.label), justify="right") for it in (old, new)), box=box.SIMPLE)
    for name in dict.fromkeys([*before, *after]):
        table.add_row(printable(name), str(before.get(name, 0)), str(after.get(name, 0)))
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(table)
    if after["Incidents on your captures"]:
        console.print(
            "What still alerts is too like an attack to be unlearnt. If it is harmless, silence it by a rule."
        )
    console.print(printable(f"To use the new bundle, set `model: {args.output.resolve()}` in the configuration."))


def _figures(
    bundle: Bundle, committee: Committee, shipped: Examples, captures: list[LabelledCapture]
) -> dict[str, int | str]:
    incidents = Counter(name for capture in captures for name in evaluation.replay(bundle, capture).false_incidents)
    figures: dict[str, int | str] = {"Incidents on your captures": incidents.total()}
    figures |= {f"  {name}": count for name, count in incidents.most_common(10)}
    anything = np.zeros(len(shipped.data), bool)
    for member, family in zip(committee.members, bundle.manifest.families, strict=True):
        flagged = flags(member, family, shipped.data)
        anything |= flagged
        label = shipped.data.classes.index(family.name)
        figures[f"Lab attacks caught: {family.name}"] = percent(alerting(flagged, shipped, label))
    return figures | {"Lab benign runs that alarm": percent(alerting(anything, shipped, 0))}
