"""The one pipeline: select, tune, fit within the caps, export and check."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from rimewatch.errors import InputError
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import Cost, check_parity, measure, run_onnx
from rimewatch_trainer.fit.predictor import CLASSIFIERS, Candidate, Exported, Predictor, fit_and_export, probe, shrink
from rimewatch_trainer.fit.select.stage import score_fewer, select_features, select_pixels
from rimewatch_trainer.fit.trials import Budget, MeanScore, Trial, open_trials
from rimewatch_trainer.fit.tune.edge import EdgeObjective, EdgeOutcome, choose
from rimewatch_trainer.fit.tune.stage import search_space, tune
from rimewatch_trainer.fit.validation import CrossValidation, Validation
from rimewatch_trainer.metrics import macro_f1
from rimewatch_trainer.recipe import PREPARED, Recipe

TUNING = ("untuned", "tuning")  # how the names of its stages begin
CHECKED_ROWS = 20_000
DIVERGED = 0.2  # macro-F1 below the untuned model's on the folds; a sound fit is above it on rows that it has seen
COMPARED_ROWS = 500  # columns that agree in so many rows are then compared in all


@dataclass(frozen=True)
class Fitted:
    candidate: Candidate
    predictor: Predictor
    onnx: bytes  # takes `features`, in that order
    parity: float  # the largest difference between its probabilities and the predictor's
    history: list[Trial]
    fits: int  # candidates that had to be fitted, because they were new and not in the cache
    notes: list[str]  # where time or a cap changed the result
    candidates: list[dict[str, Any]]  # the quality and cost of each that tuning tried, the untuned first
    edge: EdgeOutcome | None = None

    @property
    def features(self) -> list[str]:
        return self.predictor.features

    @property
    def params(self) -> dict[str, Any]:
        return self.predictor.classifier.params

    def predict_proba(self, data: Dataset) -> np.ndarray:
        """[rows, classes] for any data that has the chosen features."""
        return self.predictor.predict_proba(data.columns(self.features).values)


def fit(
    data: Dataset,
    recipe: Recipe,
    validation: Validation,
    seed: int = 0,
    budget: Budget | None = None,
    *,
    curve: bool = False,
    caps_in_search: bool = False,
) -> Fitted:
    """All is learnt from `data` alone, whose rows the folds index. `curve` adds trials for a report.

    With `caps_in_search`, a search for the best score judges each candidate as cut down to the caps.
    """
    budget = budget or Budget()
    data = _candidates(data, recipe)
    data = replace(data, weights=data.weights / data.weights.mean(dtype=float))  # regularisation counts in rows
    for_edge, scoring = recipe.tune.objective == "edge", MeanScore(data, validation, recipe.search_rows)
    with open_trials(data, scoring, seed, budget) as trials:
        candidate = Candidate(tuple(select_features(data, recipe, trials, seed)), recipe.prepare, recipe.model)
        candidate = msgspec.structs.replace(candidate, pixels=select_pixels(candidate, recipe, trials, seed))
        if not for_edge:
            capped = caps_in_search and (recipe.limits.size_kb or recipe.limits.latency_us)
            caps = recipe.limits if curve or capped else None
            candidate = tune(msgspec.structs.replace(candidate, limits=caps), recipe.tune, trials, seed)
        if curve:
            score_fewer(candidate.features, recipe, trials)
    searches, data = [trials], data.columns(candidate.features)

    def final_fit(candidate: Candidate) -> Exported:
        if budget.progress:
            budget.progress("fit on all training rows", 0, 1, float("nan"))
        return fit_and_export(candidate, data, recipe.limits, seed, budget.jobs)

    model, edge, notes = final_fit(candidate), None, []
    if isinstance(validation, CrossValidation) and (untuned := _fallback(model, candidate, trials.history, data)):
        notes.append("the tuned parameters diverged on all training rows, so the untuned model was taken")
        model = final_fit(untuned)
    tried = _costs(scoring.costed, model.candidate, measure(model.graph, probe(data))) if scoring.costed else []
    if for_edge and search_space(candidate, recipe.tune):
        objective = EdgeObjective(data, recipe, seed, measure(model.graph, probe(data)))
        left = replace(budget, seconds=budget.seconds and trials.seconds_left)
        with open_trials(data, objective, seed, left) as trials:
            tune(candidate, recipe.tune, trials, seed)
        searches.append(trials)
        model, edge = choose(objective, model, final_fit)
        tried = edge.candidates
        notes.append(edge.verdict)
    elif (scores := [trial.score for trial in trials.history if trial.stage.startswith(TUNING)]) and (
        scores[0] == max(scores)
    ):
        notes.append("the untuned model won: no candidate scored above it")
    notes += [f"{stage} was cut short by the time budget" for each in searches for stage in each.cut_short]

    if model.excess.ratio > 1:
        notes.append(f"the model took {model.excess.text}, so it was made smaller")
        model = shrink(model, data, recipe.limits, seed, budget.jobs)
        if model.excess.ratio > 1:
            raise InputError(f"even the smallest {candidate.model.kind} model takes {model.excess.text}")
    rows = probe(data)
    parity = check_parity(model.predictor, run_onnx(model.graph, rows), rows)
    history, fits = [trial for each in searches for trial in each.history], sum(each.fits for each in searches)
    return Fitted(model.candidate, model.predictor, model.graph, parity, history, fits, notes, tried, edge)


def _fallback(model: Exported, candidate: Candidate, history: list[Trial], data: Dataset) -> Candidate | None:
    """The untuned candidate, if the tuned one fails on its own training rows.

    Boosting with long steps and little regularisation can hold on a fold and overshoot on more rows.
    """
    tried = [trial for trial in history if trial.stage.startswith(TUNING)]
    if not tried or tried[0].candidate == candidate:
        return None
    rows = data.rows(np.arange(0, len(data), len(data) // CHECKED_ROWS + 1))
    own = macro_f1(rows.labels, run_onnx(model.graph, rows.values).argmax(axis=1))
    return tried[0].candidate if own < tried[0].score - DIVERGED else None


def _costs(costed: list[tuple[Candidate, float, Cost]], chosen: Candidate, real: Cost) -> list[dict[str, Any]]:
    """A fold's model is smaller than one of all rows, so costs are scaled as the chosen candidate's grew."""
    place = [candidate for candidate, _, _ in costed].index(chosen)
    growth, untuned = np.divide(real, costed[place][2]), costed[0][1]
    return [
        Cost(*(growth * cost).tolist())._asdict() | {"score": score, "holds": score >= untuned, "chosen": i == place}
        for i, (_, score, cost) in enumerate(costed)
    ]


def check_recipe(recipe: Recipe) -> None:
    """Refuse a misspelt parameter, which the libraries would ignore."""
    for model in filter(None, (recipe.model, recipe.select.model, recipe.pixels.model)):
        _check_names(recipe, f"parameter of {model.kind}", model.params, CLASSIFIERS[model.kind].parameters())
    kind = recipe.model.kind
    _check_names(recipe, f"parameter of {kind}", recipe.tune.space, [*CLASSIFIERS[kind].parameters(), *PREPARED])


def _check_names(recipe: Recipe, what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(name, known, 1))
            raise InputError(f"recipe {recipe.name}: `{name}` is not a {what}{hint}")


def _candidates(data: Dataset, recipe: Recipe) -> Dataset:
    """The columns that the recipe allows, that vary, and that do not repeat an earlier or a cheaper one."""
    check_recipe(recipe)
    monotone = [name for model in (recipe.model, recipe.select.model) if model for name in model.monotone]
    _check_names(recipe, "feature of this data", [*recipe.features, *monotone, *recipe.select.costs], data.features)
    if monotone and len(data.classes) > 2:
        raise InputError(f"recipe {recipe.name}: `monotone` needs two classes, as with more it has no one direction")
    varying = {name for name, spread in zip(data.features, np.ptp(data.values, axis=0), strict=True) if spread > 0}
    names = [name for name in dict.fromkeys(recipe.features or data.features) if name in varying]
    if not names:
        raise InputError("no feature varies from row to row, so there is nothing to learn from")
    cheapest_first = sorted(names, key=lambda name: recipe.select.costs.get(name, 1))
    kept = _without_twins(data, cheapest_first, recipe.model.monotone)
    names = [name for name in names if name in kept]
    return data if names == data.features else data.columns(names)


def _without_twins(data: Dataset, names: list[str], monotone: Mapping[str, int]) -> list[str]:
    """CICFlowMeter writes some quantities twice, such as a mean length and a mean size, equal but for rounding."""
    places = {name: data.features.index(name) for name in names}
    few = data.values[:: len(data) // COMPARED_ROWS + 1]

    def twins(first: str, second: str) -> bool:
        return monotone.get(first) == monotone.get(second) and all(
            np.allclose(rows[:, places[first]], rows[:, places[second]], rtol=1e-6, atol=0)
            for rows in (few, data.values)
        )

    kept: list[str] = []
    for name in names:
        if not any(twins(name, earlier) for earlier in kept):
            kept.append(name)
    return kept
