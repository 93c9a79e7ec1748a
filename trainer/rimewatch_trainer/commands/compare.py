"""Race recipes, or tuners, on flow tables: at equal budgets, over several seeds, with rank tests."""

import argparse
import json
from pathlib import Path
from typing import Any, get_args

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from rimewatch.errors import InputError
from rimewatch.files import refuse_overwrite, write_atomically
from rimewatch_trainer.captures.manifests import is_manifest
from rimewatch_trainer.fit.options import add_search_options, adjusted, number
from rimewatch_trainer.fit.pipeline import check_recipe
from rimewatch_trainer.fit.progress import resumable
from rimewatch_trainer.fit.race import levelled, race
from rimewatch_trainer.fit.ranks import LEVEL, rank_tests, seeds_needed
from rimewatch_trainer.recipe import Recipe, Tuner, load_recipe
from rimewatch_trainer.tables.load import read_tables
from rimewatch_trainer.tables.options import table_options

FORMAT = 1
RECIPES = ["default", "rose-box", "rime-rf", "bird-taper", "multi-ids", "sgb"]
EVALUATIONS = 20
FIGURES_WIDTH = 135  # of the table without the entrants' names, in characters
# A run's figure, and the factor that makes more of it better and puts it in the table's unit.
RANKINGS = {
    "macro-f1": ("macro_f1", 1),
    "accuracy": ("accuracy", 1),
    "size": ("model_bytes", -0.001),
    "cpu": ("cpu_us_per_sample", -1),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", type=Path, metavar="DATA", help="flow tables, or folders of them")
    add("-o", "--output", type=Path, metavar="FILE", help="write every run's figures and the tests as JSON")
    add("--recipe", action="append", metavar="NAME_OR_FILE", help="an entrant; repeat it (default: the six shipped)")
    add("--tuner", action="append", type=str.lower, choices=get_args(Tuner), help="enter each recipe with this tuner")
    add("--seeds", type=number(int, 1, 1000), default=6, metavar="N", help="runs of each entrant (default 6)")
    add("--rank-by", choices=RANKINGS, default="macro-f1", help="what the tests compare (default: macro-f1)")
    add_search_options(parser, evaluations=f"candidates that each run may try in all (default {EVALUATIONS})")


def run(args: argparse.Namespace) -> None:
    entrants = levelled(_entrants(args), args.evaluations or EVALUATIONS)
    for path in args.data:
        if is_manifest(path):
            raise InputError(f"{path}: `compare` takes flow tables, not manifests of captures")
    if args.output:
        _check_output(args.output, args.data)
    data = read_tables(args.data, table_options(args), args.seed)
    with resumable(args, args.output or Path("compare")) as budget:
        runs = race(data, entrants, range(args.seed, args.seed + args.seeds), budget)
        figure, factor = RANKINGS[args.rank_by]
        tests = {"ranked_by": args.rank_by} | rank_tests(
            {name: [factor * run[figure] for run in own] for name, own in runs.items()}
        )
        if args.output:
            write_atomically(args.output, json.dumps({"format": FORMAT, "runs": runs} | tests, indent=2).encode())
    _show(runs, tests, args.seeds)


def _entrants(args: argparse.Namespace) -> dict[str, Recipe]:
    entrants = {}
    for source in args.recipe or (["default"] if args.tuner else RECIPES):
        recipe = load_recipe(source)
        check_recipe(recipe)
        for tuner in args.tuner or [None]:
            name = f"{recipe.name}+{tuner}" if tuner else recipe.name
            if name in entrants:
                raise InputError(f"{source}: a second entrant is called {name}")
            entrants[name] = adjusted(recipe, args, tuner)
    if len(entrants) < 2:
        raise InputError("a race needs two entrants: repeat --recipe or --tuner")
    return entrants


def _check_output(output: Path, inputs: list[Path]) -> None:
    refuse_overwrite(output, inputs)
    if output.is_dir() or output.suffix.lower() != ".json":  # so it is no table or recipe, even in an input folder
        raise InputError(f"{output}: the output is one file, whose name ends in .json")


def _show(runs: dict[str, list[dict[str, Any]]], tests: dict[str, Any], seeds: int) -> None:
    width = max(Console().width, FIGURES_WIDTH + max(map(len, runs)))
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    header = ("Entrant", "Macro-F1", "Accuracy", "False positives", "Features", "kB", "Latency µs", "CPU µs")
    table = Table(*header, "Tried", "Training CPU s", "Mean rank", box=box.SIMPLE_HEAD, show_edge=False)
    for name, rank in sorted(tests["mean_ranks"].items(), key=lambda item: item[1]):
        own = {key: np.array([run[key] for run in runs[name]], float) for key in runs[name][0]}
        table.add_row(
            name,
            f"{own['macro_f1'].mean():.4f} ± {own['macro_f1'].std(ddof=seeds > 1):.4f}",
            f"{own['accuracy'].mean():.2%}",
            f"{own['false_positive_rate'].mean():.2%}",
            f"{own['features'].mean():.1f}",
            f"{own['model_bytes'].mean() / 1000:,.0f}",
            f"{own['latency_us'].mean():.1f}",
            f"{own['cpu_us_per_sample'].mean():.1f}",
            f"{own['evaluations'].mean():.0f}",
            f"{own['cpu_seconds'].mean():.0f}",
            f"{rank:.2f}",
        )
    console.print(table)
    console.print("Latency is the median of one sample alone. CPU is for each sample in a full batch.")
    if friedman := tests["friedman"]:
        console.print(
            f"\nFriedman test of {tests['ranked_by']}: χ² = {friedman['chi_square']:.2f}, p = {friedman['p']:.3g}"
        )
    pairs = Table("Wilcoxon signed-rank", "Difference", "p", "p (Holm)", "", box=box.SIMPLE_HEAD, show_edge=False)
    for pair in tests["wilcoxon"]:
        pairs.add_row(
            f"{pair['first']} against {pair['second']}",
            f"{pair['difference']:+.4f}",
            f"{pair['p']:.3f}",
            f"{pair['p_holm']:.3f}",
            "differ" if pair["p_holm"] < LEVEL else "not shown to differ",
        )
    console.print("", pairs)
    if seeds < (needed := seeds_needed(len(runs))):
        console.print(f"\nWith {len(runs)} entrants, no pair can be shown to differ with fewer than --seeds {needed}.")
