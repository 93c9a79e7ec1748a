"""A race of recipes: every entrant gets the same splits, folds, sampled rows and number of evaluations."""

import logging
from typing import Any

import joblib
import msgspec
from msgspec.structs import replace

from rimewatch import __version__
from rimewatch_trainer import metrics
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import scorer
from rimewatch_trainer.fit.training import HEADLINES, train_and_test
from rimewatch_trainer.fit.trials import Budget, Journal
from rimewatch_trainer.recipe import Recipe

log = logging.getLogger(__name__)

TIMING_S = 0.05
SEARCHLESS = ("all", "anova", "vmf", "none")


def levelled(recipes: dict[str, Recipe], evaluations: int) -> dict[str, Recipe]:
    """Each recipe shares `evaluations` among its searches, and all search as cheaply as the cheapest."""
    common = {name: min(getattr(recipe, name) for recipe in recipes.values()) for name in ("folds", "search_rows")}
    entrants = {}
    for name, recipe in recipes.items():
        stages = {stage: getattr(recipe, stage) for stage in ("select", "pixels", "tune")}
        searches = {stage: part for stage, part in stages.items() if part.method not in SEARCHLESS}
        each = max(1, evaluations // max(1, len(searches)))
        shared = {stage: replace(part, evaluations=each) for stage, part in searches.items()}
        entrant = replace(recipe, **common, **shared)
        entrants[name] = replace(entrant, tune=replace(entrant.tune, search_rows=None))
    return entrants


def race(data: Dataset, entrants: dict[str, Recipe], seeds: range, budget: Budget) -> dict[str, list[dict[str, Any]]]:
    """Each entrant's figures, by seed. Finished runs are kept in the budget's cache, for a race that is resumed."""
    finished: Journal[dict[str, Any]] = Journal(budget.cache)
    fingerprint = joblib.hash((__version__, data, budget.seconds))
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in entrants}
    for seed in seeds:
        for name, recipe in entrants.items():
            key = joblib.hash((fingerprint, seed, msgspec.json.encode(recipe)))
            if key not in finished.known:
                log.info("%s, seed %d", name, seed)
                finished.add(key, _figures(data, recipe, seed, budget))
            runs[name].append(finished.known[key])
    return runs


def _figures(data: Dataset, recipe: Recipe, seed: int, budget: Budget) -> dict[str, Any]:
    outcome = train_and_test(data, recipe, seed, budget)
    fitted = outcome.fitted
    tuning = [trial.score for trial in fitted.history if trial.stage.startswith("tuning")]
    cost = metrics.time_scoring(scorer(fitted.onnx), outcome.test.values, TIMING_S)
    return {name: outcome.figures[name] for name in HEADLINES} | {
        "seed": seed,
        "features": len(fitted.features),
        "model_bytes": len(fitted.onnx),
        "latency_us": cost["latency_us"]["p50"],
        "cpu_us_per_sample": cost["cpu_us_per_sample"],
        "evaluations": len(fitted.history),
        "best_tuning_score": max(tuning, default=None),
        "seconds": outcome.seconds,
        "cpu_seconds": outcome.cpu_seconds,
    }
