"""Training on flow tables: set test rows aside, run the pipeline on the rest, and score the export once."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rimewatch import __version__
from rimewatch.detect.model.bundle import Bundle, Manifest, Scores
from rimewatch.detect.model.classes import read_mappings
from rimewatch.detect.model.folder import save
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.text import counted, printable
from rimewatch_trainer import metrics
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.bundles import replacing, write_bundle
from rimewatch_trainer.export.checks import check_parity, measure, run_onnx
from rimewatch_trainer.fit import repeats, round_trips, shap
from rimewatch_trainer.fit.options import TrainOptions
from rimewatch_trainer.fit.pipeline import Fitted, fit
from rimewatch_trainer.fit.predictor import probe
from rimewatch_trainer.fit.select.stage import FEWER
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.fit.validation import CrossValidation
from rimewatch_trainer.recipe import Recipe
from rimewatch_trainer.rehearsal import rehearse
from rimewatch_trainer.tables.splits import describe_split, split

log = logging.getLogger(__name__)

HEADLINES = ("accuracy", "macro_f1", "false_positive_rate")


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
    train_rows, test_rows = repeats.dominant_to_training(data, *split(data, seed))
    if not len(test_rows):
        raise InputError(f"too little data: none of the {len(data)} rows can be set aside for testing")

    def fit_to(train: Dataset) -> Fitted:
        validation = CrossValidation(train, recipe.folds, seed, recipe.search_rows)
        return fit(train, recipe, validation, seed, budget, curve=curve, caps_in_search=True)

    fitted = fit_to(train := round_trips.redrawn(data.rows(train_rows), seed))
    if len(overlooked := repeats.overlooked(train.columns(fitted.features), fitted.onnx)):
        log.info("training again, with more weight on %s that it got wrong", counted(len(overlooked), "common row"))
        fitted = fit_to(train := repeats.stressed(train, overlooked))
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
        "candidates": fitted.candidates,
        "evaluations": len(fitted.history),
        "evaluations_fitted": fitted.fits,
    }


def write_results(
    out: Path,
    outcome: Outcome,
    recipe: Recipe,
    options: TrainOptions,
    scores: Scores = "flows",
    quieten: Callable[[Bundle], list[Family]] | None = None,
) -> dict[str, Any]:
    """Replace `out` with the bundle, its metrics and its report. `quieten` gives a draft bundle's final families."""
    from rimewatch_trainer.report.page import write_report

    fitted, test, seed = outcome.fitted, outcome.test, options.seed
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
    mapping = read_mappings(options.table.map)
    with replacing(out) as folder:
        bundle = write_bundle(
            folder,
            fitted.onnx,
            outcome.train,
            name=out.resolve().name,
            scores=scores,
            mapping=mapping,
            provenance=provenance,
        )
        if quieten:
            bundle = save(folder, fitted.onnx, msgspec.structs.replace(bundle.manifest, families=quieten(bundle)))
        if hidden := repeats.complaint([outcome.train, test], fitted.onnx, bundle.manifest):
            summary["repeats"] = hidden
            log.warning("%s", printable(hidden))
        results = search_metrics(fitted) | {
            "name": recipe.name,
            "summary": summary,
            "deployable": outcome.train.deployable,
            "test": metrics.score(test, run_onnx(fitted.onnx, test.values), bundle.manifest),
            "cost": metrics.measure_cost(bundle, test.values),
            "incidents_open": [(it.name, it.evidence, it.threshold, it.window_s) for it in bundle.manifest.families],
            "data": outcome.train.provenance,
            "importance": {"method": shap.METHOD, "per_class": shap.importance(fitted.predictor, outcome.train, seed)},
        }
        if outcome.train.deployable:
            results |= metrics.of_rehearsal(rehearse(bundle))
        if edge := fitted.edge:
            graphs = {"untuned": edge.untuned, "chosen": fitted.onnx}
            both = {name: _in_brief(graph, test, bundle.manifest) for name, graph in graphs.items()}
            results["edge"] = {"verdict": edge.verdict, "loss": edge.loss, **both}
        metrics.write_metrics(folder, results)
        write_report(folder, results)
    return results


def _in_brief(graph: bytes, test: Dataset, manifest: Manifest) -> dict[str, Any]:
    figures = metrics.score(test, run_onnx(graph, test.values), manifest)
    return {name: figures[name] for name in HEADLINES} | measure(graph, probe(test))._asdict()
