"""Judge a model bundle on flow tables, or on the captures that manifests label."""

import argparse
import json
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from rimewatch.detect.model.bundle import SHIPPED, Bundle, bundle_folders
from rimewatch.errors import InputError
from rimewatch.files import check_output
from rimewatch.text import printable
from rimewatch_trainer.captures.manifests import is_manifest
from rimewatch_trainer.metrics import percent, rate
from rimewatch_trainer.tables.evaluation import TableEvaluation
from rimewatch_trainer.tables.options import add_label_options, benign_names

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help=f"a model folder, or `{SHIPPED}` for the shipped one")
    parser.add_argument("data", metavar="DATA", type=Path, nargs="+", help="flow tables, or manifests of captures")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--with-watches", action="store_true", help="on captures, judge the whole sensor")
    tables = parser.add_argument_group("flow tables")
    add_label_options(tables)
    tables.add_argument("--verdicts", metavar="FILE", type=Path, help="write each row's verdict and score as CSV")


def run(args: argparse.Namespace) -> None:
    (args.bundle,) = bundle_folders(args.bundle)
    bundle = Bundle(args.bundle)
    kinds = [is_manifest(path) for path in args.data]
    if any(kinds):
        _on_captures(bundle, args, kinds)
    else:
        _on_tables(bundle, args)


def _on_tables(bundle: Bundle, args: argparse.Namespace) -> None:
    evaluation = TableEvaluation(bundle, args.data, args.label, benign_names(args))
    result = _with_verdicts(evaluation, args) if args.verdicts else evaluation.run()
    for note in result["notes"]:
        log.info("%s", printable(note))
    if args.json:
        print(json.dumps(result))
    else:
        _show(result)


def _on_captures(bundle: Bundle, args: argparse.Namespace, kinds: list[bool]) -> None:
    if not all(kinds):
        raise InputError(f"{args.data[kinds.index(False)]}: not a manifest; evaluate tables and captures separately")
    if args.label or args.benign or args.verdicts:
        raise InputError(f"{args.data[0]}: lists captures, but --label, --benign and --verdicts are for flow tables")
    from rimewatch_trainer.captures import evaluation

    evaluation.run(bundle, args.data, args)


def _with_verdicts(evaluation: TableEvaluation, args: argparse.Namespace) -> dict[str, Any]:
    check_output(args.verdicts, [*(table.sheet.path for table in evaluation.tables), *args.bundle.iterdir()])
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as draft:  # a bad row must not leave half a file
        result = evaluation.run(draft)
        draft.seek(0)
        with args.verdicts.open("w", encoding="utf-8", newline="") as output:
            shutil.copyfileobj(draft, output)
    return result


def _show(result: dict[str, Any]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    labelled = result["labelled_rows"]
    headings = ["Verdicts", "Rows", "Precision", "Recall", "F1"] if labelled else ["Verdicts"]
    table = Table(
        Column("Class", overflow="fold"), *(Column(name, justify="right") for name in headings), box=box.SIMPLE
    )
    for name in result.get("per_class", result["verdicts"]):
        cells = [printable(name), f"{result['verdicts'].get(name, 0):,}"]
        if labelled:
            figures = result["per_class"][name]
            cells += [f"{figures['support']:,}", *(percent(figures[key]) for key in ("precision", "recall", "f1"))]
        table.add_row(*cells)
    console.print(printable(f"{result['model']} on {result['rows']:,} rows{'' if labelled else ' without labels'}"))
    console.print(table)
    if labelled:
        console.print(
            f"Accuracy {rate(result, 'accuracy')}, macro-F1 {result['macro_f1']:.4f}\n"
            f"Attack rows flagged: {rate(result, 'detection_rate')}\n"
            f"Benign rows flagged (false-positive rate): {rate(result, 'false_positive_rate')}"
        )
