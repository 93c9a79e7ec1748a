"""`rimewatch train` on manifests: cross-validate by origin through the real engine, then fit on everything."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rimewatch import __version__
from rimewatch.detect.model.bundle import Bundle
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch.meter.layout import Rows
from rimewatch.meter.meter import LIFETIME_S
from rimewatch.text import say
from rimewatch_trainer import metrics
from rimewatch_trainer.captures import evaluation, native
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.captures.committee import Committee
from rimewatch_trainer.captures.examples import Examples, gather
from rimewatch_trainer.captures.fitting import Detector, fit_detector
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.captures.own_attacks import catch_own_attacks
from rimewatch_trainer.captures.validation import deal
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.bundles import check_output, replacing, write_bundle
from rimewatch_trainer.export.checks import run_onnx
from rimewatch_trainer.fit import shap
from rimewatch_trainer.fit.options import TrainOptions
from rimewatch_trainer.fit.training import search_metrics
from rimewatch_trainer.recipe import Recipe
from rimewatch_trainer.rehearsal import rehearse
from rimewatch_trainer.report.page import write_report
from rimewatch_trainer.tables import splits

log = logging.getLogger(__name__)

# These tell one lab or operating system from another, not an attack from ordinary traffic.
SHORTCUTS = ("Port", "Init Win", "Header Length", "Seg Size Min", "IAT Min", "Connection Flow Time")


def train(paths: list[Path], out: Path, recipe: Recipe, options: TrainOptions) -> None:
    captures = read_manifests(paths)
    check_output(out, [*paths, *(capture.path for capture in captures)], also=native.FILES)
    log.info("metering %d captures", len(captures))
    examples = gather(captures, candidates(recipe, captures), recipe.captures, options.seed, options.budget.jobs)
    folds = list(_outer_folds(captures, examples, recipe, options.seed))
    seconds = options.budget.seconds
    budget = replace(options.budget, seconds=seconds and seconds / (len(folds) + 1))

    outcomes: list[evaluation.Outcome] = []
    tested, probabilities, thresholds = [], [], []
    for number, (fit, held, unseen) in enumerate(folds, 1):
        log.info("cross-validation: fold %d of %d", number, len(folds))
        detector = fit_detector(examples.rows(fit), recipe, options.seed, budget)
        tested.append(held)
        probabilities.append(_predict(detector, examples.data.rows(held)))
        thresholds.append(_thresholds(detector.families, examples.data))
        with tempfile.TemporaryDirectory() as scratch:
            bundle = _write(Path(scratch), detector, examples.data.rows(fit), recipe.name, {})
            outcomes += evaluation.replay_all(bundle, unseen, budget.jobs)

    log.info("fitting on everything")
    detector = fit_detector(examples, recipe, options.seed, budget)
    results = _search_results(detector, examples.data, recipe, options.seed)
    own = None
    if not outcomes:
        with tempfile.TemporaryDirectory() as scratch:
            bundle = _write(Path(scratch), detector, examples.data, recipe.name, {})
            own = catch_own_attacks(bundle, captures, examples, budget.jobs)
        detector = replace(detector, families=own.families)
        thresholds = [_thresholds(detector.families, examples.data)] * len(folds)
        results["own_captures"] = own.figures | {"misses": own.misses}
        results["summary"]["on its own captures"] = " ".join([own.headline(), *own.misses])
    if folds:
        called = [metrics.verdicts(each, 0, levels)[0] for each, levels in zip(probabilities, thresholds, strict=True)]
        test = examples.data.rows(np.concatenate(tested))
        results["test"] = metrics.score_verdicts(test, np.concatenate(called), np.concatenate(probabilities))
    results["summary"]["split"] = f"{len(folds)} folds by origin" if outcomes else "by blocks of time within each class"
    if outcomes:
        results["incidents"] = evaluation.summarise(outcomes)
    provenance = {
        "trainer": __version__,
        "seed": options.seed,
        "recipe": msgspec.to_builtins(recipe),
        "sources": _sources(captures),
    }
    with replacing(out, also=native.FILES) as folder:
        bundle = _write(folder, detector, examples.data, recipe.name, provenance)
        if isinstance(detector.predictor, Committee):
            native.save(folder, detector.predictor, native.own_rows(examples, recipe.captures.own_origins))
        results["cost"] = metrics.measure_cost(bundle, examples.data.columns(detector.predictor.features).values)
        rehearsal = rehearse(bundle, saw_packets=True)
        results |= metrics.of_rehearsal(rehearsal)
        metrics.write_metrics(folder, results)
        write_report(folder, results, evaluation.sections(results["incidents"]) if outcomes else ())

    print(f"{out}: {len(detector.predictor.features)} features, {len(detector.onnx) / 1000:,.0f} kB")
    if own:
        say([f"On the captures that it learnt from: {own.headline()}", *own.misses])
        if folds:
            print(f"On the latest fifth of the rows, fitted without them: macro-F1 {results['test']['macro_f1']:.3f}.")
        print("With too few origins to leave one out, that says little about other networks.")
    else:
        print(f"On origins that the model had not seen: {evaluation.headline(results['incidents'])}")
    say(rehearsal.lines())
    print(f"Report: {out / 'report.html'}")


def candidates(recipe: Recipe, captures: Sequence[LabelledCapture]) -> list[str]:
    """Every feature that some model of the recipe may read."""
    named = [name for it in recipe.captures.members.values() for name in (*it.rising, *it.falling, *it.either)]
    for name in (*named, *recipe.features):
        if name not in FEATURES:
            raise InputError(f"recipe {recipe.name}: the meter has no feature `{name}`")
    described = {name for name, it in recipe.captures.members.items() if it.rising or it.falling or it.either}
    attacks = [attack for capture in captures for attack in capture.attacks]
    if named and all(it.label in described or it.family in recipe.captures.not_learnt for it in attacks):
        return list(dict.fromkeys(named))
    general = recipe.features or [name for name in FEATURES if not any(part in name for part in SHORTCUTS)]
    return list(dict.fromkeys([*named, *general]))


def _outer_folds(
    captures: Sequence[LabelledCapture], examples: Examples, recipe: Recipe, seed: int
) -> Iterator[tuple[Rows, Rows, list[LabelledCapture]]]:
    """Rows to fit on, rows to test on, and the whole captures that the fit has not seen."""
    data, kinds = examples.data, dict[str, list[str]]()
    assert data.groups is not None
    for capture in captures:
        if capture.origin not in recipe.captures.own_origins:
            kinds.setdefault(capture.origin, []).extend([attack.family for attack in capture.attacks] or ["benign"])
    count = min(recipe.captures.outer_folds, len(kinds))
    fold_of = deal(kinds, count, seed) if kinds else {}
    folds = []
    for number in range(count):
        origins = [origin for origin, fold in fold_of.items() if fold == number]
        held = np.isin(data.groups, origins)
        folds.append((np.flatnonzero(~held), np.flatnonzero(held), [it for it in captures if it.origin in origins]))
    if folds and all((data.labels[fit] == 0).any() and data.labels[fit].any() for fit, _, _ in folds):
        yield from folds
    else:
        with suppress(InputError):  # too few different rows to test on any
            fit, held = splits.split(replace(data, groups=None), seed)
            if set(data.labels[held]) == set(data.labels[fit]) == set(data.labels):
                yield fit, held, []


def _thresholds(families: Sequence[Family], data: Dataset) -> Rows:
    """For each of the data's classes."""
    known = {family.name: family.threshold for family in families}
    return np.array([known.get(name, np.inf) for name in data.classes])


def _predict(detector: Detector, data: Dataset) -> Rows:
    """Probabilities of all the data's classes, of which a fold may have met only some."""
    probabilities = np.zeros((len(data), len(data.classes)), np.float32)
    if len(data):
        columns = [data.classes.index(name) for name in detector.classes]
        probabilities[:, columns] = run_onnx(detector.onnx, data.columns(detector.predictor.features).values)
    return probabilities


def _write(folder: Path, detector: Detector, data: Dataset, name: str, provenance: dict[str, Any]) -> Bundle:
    return write_bundle(
        folder,
        detector.onnx,
        replace(data.columns(detector.predictor.features), classes=detector.classes),
        name=name,
        scores="snapshots",
        families=detector.families,
        meter={"flow_timeout_s": LIFETIME_S},
        provenance=provenance,
    )


def _search_results(detector: Detector, data: Dataset, recipe: Recipe, seed: int) -> dict[str, Any]:
    each = {name: search_metrics(fitted) for name, fitted in detector.searches.items()}
    results = each.get("") or {
        "features": detector.predictor.features,
        "members": each,
        "parameters": {f"{name}: {key}": value for name in each for key, value in each[name]["parameters"].items()},
        "convergence": {f"{name}: {key}": line for name in each for key, line in each[name]["convergence"].items()},
    }
    summary = {"recipe": recipe.name, "model": recipe.model.kind, "tuner": recipe.tune.method, "seed": seed}
    return results | {
        "name": recipe.name,
        "summary": summary | {"selection": recipe.select.method, "training rows": len(data)},
        "importance": {"method": shap.METHOD, "per_class": shap.importance(detector.predictor, data, seed)},
    }


def _sources(captures: Sequence[LabelledCapture]) -> dict[str, Any]:
    origins = sorted({capture.origin for capture in captures})
    return {
        origin: {
            "captures": sum(capture.origin == origin for capture in captures),
            "from": sorted({it.source for it in captures if it.origin == origin and it.source}),
            "licences": sorted({it.licence for it in captures if it.origin == origin and it.licence}),
        }
        for origin in origins
    }
