"""The options that `train` and `compare` share, and what they do to a recipe."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import joblib
from msgspec.structs import replace

from rimewatch.times import duration
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.recipe import Recipe
from rimewatch_trainer.tables.options import TableOptions, add_table_options

MAX_SEED = 2**31 - 1000


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    seed: int
    budget: Budget
    table: TableOptions


def number(kind: type, low: float, high: float = 1e7) -> Callable[[str], float]:
    """An argument type that refuses what is out of range."""

    def parse(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low:g} and {high:,.0f}")
        return kind(text)

    parse.__name__ = "whole number" if kind is int else "number"
    return parse


def add_search_options(parser: argparse.ArgumentParser, evaluations: str) -> None:
    add_table_options(parser)
    count = number(int, 1)
    add = parser.add_argument_group("search").add_argument
    add("--seed", type=number(int, 0, MAX_SEED), default=0, help="the same seed gives the same model (default 0)")
    add("--evaluations", type=count, metavar="N", help=evaluations)
    add("--time-budget", type=duration, metavar="TIME", help="stop searching after this long, such as 90s or 10m")
    add("--jobs", type=number(int, 1, 4096), default=joblib.cpu_count(), metavar="N", help="cores (default: all)")
    add("--scheduler", metavar="ADDRESS", help="search on the Dask cluster at tcp://HOST:PORT")
    add = parser.add_argument_group("caps on the model").add_argument
    add("--max-features", type=count, metavar="N", help="the most features that it may read")
    add("--max-size-kb", type=number(float, 0.001), metavar="KB", help="the largest model.onnx")
    add("--max-latency-us", type=number(float, 0.001), metavar="US", help="the most CPU time for a sample, here")


def adjusted(recipe: Recipe, args: argparse.Namespace, tuner: str | None) -> Recipe:
    """The recipe with the command line's choices in place of its own."""
    caps = {"features": args.max_features, "size_kb": args.max_size_kb, "latency_us": args.max_latency_us}
    recipe = replace(recipe, limits=replace(recipe.limits, **{name: cap for name, cap in caps.items() if cap}))
    if tuner:
        recipe = replace(recipe, tune=replace(recipe.tune, method=tuner))
    if args.evaluations:
        searches = {name: getattr(recipe, name) for name in ("select", "pixels", "tune")}
        recipe = replace(recipe, **{name: replace(it, evaluations=args.evaluations) for name, it in searches.items()})
    return recipe
