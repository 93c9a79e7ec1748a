"""Training on flow tables: set test rows aside, run the pipeline on the rest, and score the export once."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rimewatch import __version__
from rimewatch.errors import InputError
from rimewatch_trainer import metrics
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.bundles import replacing, write_bundle
from rimewatch_trainer.export.checks import check_parity, run_onnx
from rimewatch_trainer.fit import shap
from rimewatch_trainer.fit.pipeline import Fitted, fit
from rimewatch_trainer.fit.select.stage import FEWER
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.fit.validation import CrossValidation
from rimewatch_trainer.recipe import Recipe
from rimewatch_trainer.tables.splits import describe_split, split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    fitted: Fitted
    train: Dataset  # both with the chosen features only
    test: Dataset
    figures: dict[str, Any]  # of the export on `test`
    parity: float
    seconds: float
    cpu_seconds: float  # of this process, so without a cluster's


def train_and_test(data: Dataset, recipe: Recipe, seed: int, budget: Budget, *, curve: bool = False) -> Outcome:
    started, cpu_started = time.monotonic(), time.process_time()
    train_rows, test_rows = split(data, seed)
    train = data.rows(train_rows)
    if not len(test_rows):
        raise InputError(f"too little data: none of the {len(data)} rows can be set aside for testing")
    validation = CrossValidation(train, recipe.folds, seed, recipe.search_rows)
    fitted = fit(train, recipe, validation, seed, budget, curve=curve)
    for note in fitted.notes:
        log.info("%s", note)
    test = data.columns(fitted.features).rows(test_rows)
    probabilities = run_onnx(fitted.onnx, test.values)
    parity = check_parity(fitted.predictor, probabilities, test.values)
    figures = metrics.score(test, probabilities)
    spent = time.monotonic() - started, time.process_time() - cpu_started
    return Outcome(fitted, train.columns(fitted.features), test, figures, parity, *spent)


def search_metrics(fitted: Fitted) -> dict[str, Any]:
    """The parts of `metrics.json` that tell how the model was found."""
    stages: dict[str, list[float]] = {}
    by_count: dict[int, float] = {}
    for stage, score, candidate in fitted.history:
        stages.setdefault(stage, []).append(1 - score)
        if stage.startswith(("selection", FEWER)):
            count = len(candidate.features)
            by_count[count] = max(score, by_count.get(count, score))
    stages.pop(FEWER, None)
    untuned = stages.pop("untuned", None)
    return {
        "features": fitted.features,
        "parameters": fitted.params,
        "pixels": fitted.candidate.pixels,
        "feature_curve": sorted(by_count.items()),
        "convergence": {stage: np.minimum.accumulate(losses).tolist() for stage, losses in stages.items()},
        "untuned_loss": untuned[0] if untuned else None,
        "evaluations": len(fitted.history),
        "evaluations_fitted": fitted.fits,
    }


def write_results(out: Path, outcome: Outcome, recipe: Recipe, seed: int) -> dict[str, Any]:
    """Replace `out` with the bundle, its metrics and its report."""
    from rimewatch_trainer.report.page import write_report

    fitted = outcome.fitted
    provenance = {"trainer": __version__, "seed": seed, "recipe": msgspec.to_builtins(recipe)}
    summary = {
        "recipe": recipe.name,
        "model": recipe.model.kind,
        "selection": recipe.select.method,
        "tuner": recipe.tune.method,
        "seed": seed,
        "split": describe_split(outcome.train),
        "training rows": len(outcome.train),
        "seconds": round(outcome.seconds, 1),
        "CPU seconds": round(outcome.cpu_seconds, 1),
        "largest ONNX difference": f"{outcome.parity:.1e}",
    } | ({"notes": "; ".join(fitted.notes)} if fitted.notes else {})
    with replacing(out) as folder:
        bundle = write_bundle(folder, fitted.onnx, outcome.train, name=recipe.name, provenance=provenance)
        results = search_metrics(fitted) | {
            "name": recipe.name,
            "summary": summary,
            "test": outcome.figures,
            "cost": metrics.measure_cost(bundle, outcome.test.values),
            "data": outcome.train.provenance,
            "importance": {"method": shap.METHOD, "per_class": shap.importance(fitted.predictor, outcome.train, seed)},
        }
        metrics.write_metrics(folder, results)
        write_report(folder, results)
    return results
