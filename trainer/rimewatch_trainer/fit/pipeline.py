"""The one pipeline: select, tune, fit within the caps, export and check."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from rimewatch.errors import InputError
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import check_parity, run_onnx, worst_excess
from rimewatch_trainer.fit.predictor import CLASSIFIERS, Candidate, Predictor, fit_candidate
from rimewatch_trainer.fit.select.stage import score_fewer, select_features, select_pixels
from rimewatch_trainer.fit.trials import Budget, Trial, open_trials
from rimewatch_trainer.fit.tune.stage import tune
from rimewatch_trainer.fit.validation import Validation
from rimewatch_trainer.recipe import Recipe

PARITY_ROWS = 2000
SHRINK_MARGIN = 0.9  # aim a little below a cap, since size is not quite proportional to the number of trees


@dataclass(frozen=True)
class Fitted:
    candidate: Candidate
    predictor: Predictor
    onnx: bytes  # takes `features`, in that order
    parity: float  # the largest difference between its probabilities and the predictor's
    history: list[Trial]
    fits: int  # candidates that had to be fitted, because they were new and not in the cache
    notes: list[str]  # where time or a cap changed the result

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
) -> Fitted:
    """All is learnt from `data` alone, whose rows the folds index. `curve` adds trials for a report."""
    budget = budget or Budget()
    data = _candidates(data, recipe)
    data = replace(data, weights=data.weights / data.weights.mean(dtype=float))  # regularisation counts in rows
    with open_trials(data, validation, recipe.search_rows, seed, budget) as trials:
        candidate = Candidate(tuple(select_features(data, recipe, trials, seed)), recipe.prepare, recipe.model)
        candidate = msgspec.structs.replace(candidate, pixels=select_pixels(candidate, recipe, trials, seed))
        candidate = tune(candidate, recipe.tune, trials, seed)
        if curve:
            score_fewer(candidate.features, recipe, trials)
    notes = [f"{stage} was cut short by the time budget" for stage in trials.cut_short]

    data = data.columns(candidate.features)
    probe = data.values[np.random.default_rng(seed).permutation(len(data))[:PARITY_ROWS]]
    while True:
        if budget.progress:
            budget.progress("final fit", 0, 1, float("nan"))
        predictor = fit_candidate(candidate, data, seed, budget.jobs)
        graph = predictor.to_onnx()
        excess = worst_excess(graph, recipe.limits, probe)
        if excess.ratio <= 1:
            break
        smaller = predictor.classifier.shrunk(candidate.model.params, SHRINK_MARGIN / excess.ratio)
        if smaller is None:
            raise InputError(f"even the smallest {candidate.model.kind} model takes {excess.text}")
        notes.append(f"the model took {excess.text}, so it was made smaller")
        candidate = candidate.with_params(smaller)
    parity = check_parity(predictor, run_onnx(graph, probe), probe)
    return Fitted(candidate, predictor, graph, parity, trials.history, trials.fits, notes)


def check_recipe(recipe: Recipe) -> None:
    """Refuse a misspelt parameter, which the libraries would ignore."""
    for model in filter(None, (recipe.model, recipe.select.model, recipe.pixels.model)):
        _check_names(recipe, f"parameter of {model.kind}", model.params, CLASSIFIERS[model.kind].parameters())
    kind = recipe.model.kind
    _check_names(recipe, f"parameter of {kind}", recipe.tune.space, CLASSIFIERS[kind].parameters())


def _check_names(recipe: Recipe, what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(name, known, 1))
            raise InputError(f"recipe {recipe.name}: `{name}` is not a {what}{hint}")


def _candidates(data: Dataset, recipe: Recipe) -> Dataset:
    """The columns that the recipe allows and that vary."""
    check_recipe(recipe)
    monotone = [name for model in (recipe.model, recipe.select.model) if model for name in model.monotone]
    _check_names(recipe, "feature of this data", [*recipe.features, *monotone, *recipe.select.costs], data.features)
    if monotone and len(data.classes) > 2:
        raise InputError(f"recipe {recipe.name}: `monotone` needs two classes, as with more it has no one direction")
    varying = {name for name, spread in zip(data.features, np.ptp(data.values, axis=0), strict=True) if spread > 0}
    names = [name for name in dict.fromkeys(recipe.features or data.features) if name in varying]
    if not names:
        raise InputError("no feature varies from row to row, so there is nothing to learn from")
    return data if names == data.features else data.columns(names)
