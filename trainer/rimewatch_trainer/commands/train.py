"""Train a model bundle on flow tables, or on manifests of labelled captures."""

import argparse
from pathlib import Path
from typing import get_args

from rimewatch.errors import InputError
from rimewatch_trainer.captures.manifests import is_manifest
from rimewatch_trainer.export.bundles import check_output
from rimewatch_trainer.fit.options import TrainOptions, add_search_options, adjusted
from rimewatch_trainer.fit.pipeline import check_recipe
from rimewatch_trainer.fit.progress import resumable
from rimewatch_trainer.fit.training import train_and_test, write_results
from rimewatch_trainer.recipe import Recipe, Tuner, load_recipe, shipped_recipes
from rimewatch_trainer.tables.load import read_tables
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
    add_search_options(parser, evaluations="candidates that each search may try, in place of the recipe's numbers")


def run(args: argparse.Namespace) -> None:
    manifests = [path for path in args.data if is_manifest(path)]
    if manifests and len(manifests) < len(args.data):
        raise InputError(f"{manifests[0]}: a manifest of captures cannot be trained on together with flow tables")
    recipe = adjusted(load_recipe(args.recipe or ("captures" if manifests else "default")), args, args.tuner)
    check_recipe(recipe)
    if not manifests:
        check_output(args.output, args.data)
    with resumable(args, args.output) as budget:
        options = TrainOptions(seed=args.seed, budget=budget, table=table_options(args))
        if manifests:
            from rimewatch_trainer.captures.training import train

            train(manifests, args.output, recipe, options)
        else:
            train_on_tables(args.data, args.output, recipe, options)


def train_on_tables(paths: list[Path], out: Path, recipe: Recipe, options: TrainOptions) -> None:
    data = read_tables(paths, options.table, options.seed)
    outcome = train_and_test(data, recipe, options.seed, options.budget, curve=True)
    write_results(out, outcome, recipe, options.seed)
    fitted, figures = outcome.fitted, outcome.figures
    alarms = figures["false_positive_rate"]
    print(f"{out}: {recipe.model.kind} on {len(fitted.features)} features, {len(fitted.onnx) / 1000:,.0f} kB")
    print(
        f"On {len(outcome.test):,} test rows: accuracy {figures['accuracy']:.2%}, macro-F1 {figures['macro_f1']:.3f}, "
        + ("none benign" if alarms is None else f"false positives {alarms:.2%}")
    )
    print(f"Report: {out / 'report.html'}")
    if not outcome.train.deployable:
        print("Not deployable, as the agent's meter does not compute these features; `rimewatch evaluate` can use it.")
