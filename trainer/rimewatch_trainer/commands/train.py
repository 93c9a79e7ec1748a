"""Train a model bundle on flow tables, or on manifests of labelled captures."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from rimewatch.errors import InputError
from rimewatch.text import say
from rimewatch_trainer.captures.manifests import is_manifest
from rimewatch_trainer.captures.on_tables import train_on_tables
from rimewatch_trainer.export.bundles import check_output
from rimewatch_trainer.fit.options import TrainOptions, add_search_options, adjusted
from rimewatch_trainer.fit.pipeline import check_recipe
from rimewatch_trainer.fit.progress import resumable
from rimewatch_trainer.metrics import rate
from rimewatch_trainer.recipe import Tuner, load_recipe, shipped_recipes
from rimewatch_trainer.tables.options import table_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help="tables, folders of them, or manifests")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="the bundle to write")
    parser.add_argument(
        "--recipe",
        metavar="NAME_OR_FILE",
        help=f"one of {', '.join(shipped_recipes())}, or a YAML file (default: `default`, or `captures` for manifests)",
    )
    parser.add_argument("--tuner", type=str.lower, choices=get_args(Tuner), help="in place of the recipe's tuner")
    parser.add_argument(
        "--benign-captures",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="for flow tables: a capture, folder or manifest of traffic on which the model must stay quiet; repeat it",
    )
    add_search_options(parser, evaluations="candidates that each search may try, in place of the recipe's numbers")


def run(args: argparse.Namespace) -> None:
    manifests = [path for path in args.data if is_manifest(path)]
    if manifests and len(manifests) < len(args.data):
        raise InputError(
            f"{manifests[0]}: a manifest of captures cannot be trained on together with flow tables; "
            "to set thresholds from its benign captures, give it with --benign-captures"
        )
    if manifests and (args.benign_captures or args.drop or args.map):
        raise InputError(
            f"{manifests[0]}: lists captures, but --benign-captures, --drop and --map are for flow tables; "
            "a manifest names its benign captures and families itself"
        )
    recipe = adjusted(load_recipe(args.recipe or ("captures" if manifests else "default")), args, args.tuner)
    check_recipe(recipe)
    if not manifests:
        check_output(args.output, [*args.data, *args.benign_captures])
    with resumable(args, args.output) as budget:
        options = TrainOptions(seed=args.seed, budget=budget, table=table_options(args))
        if manifests:
            from rimewatch_trainer.captures.training import train

            train(manifests, args.output, recipe, options)
        else:
            results = train_on_tables(args.data, args.output, recipe, options, args.benign_captures)
            say(_told(args.output, results, bool(args.benign_captures)))


def _told(out: Path, results: dict[str, Any], quietened: bool) -> Iterator[str]:
    test, size_kb = results["test"], results["cost"]["model_bytes"] / 1000
    alarms = test["false_positive_rate"]
    yield f"{out}: {results['summary']['model']} on {len(results['features'])} features, {size_kb:,.0f} kB"
    yield (
        f"On {test['rows']:,} test rows: accuracy {rate(test, 'accuracy')}, macro-F1 {test['macro_f1']:.3f}, "
        + ("none benign" if alarms is None else f"false positives {rate(test, 'false_positive_rate')}")
    )
    yield from results.get("rehearsal", {}).get("lines", ())
    for family, evidence, threshold, window_s in results["incidents_open"] if quietened else ():
        yield f"{family}: an incident takes {evidence} flows scored {threshold:g} or more within {window_s:g} s"
    yield f"Report: {out / 'report.html'}"
    if "rehearsal" not in results:
        yield "Not deployable, as the agent's meter does not compute these features; `rimewatch evaluate` can use it."
