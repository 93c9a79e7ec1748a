"""A candidate for the final model, and what fitting it gives."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from lightgbm.basic import LightGBMError

from rimewatch.errors import InputError
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import Excess, worst_excess
from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.fit.balance import Weighted, balance
from rimewatch_trainer.fit.models.base import Classifier
from rimewatch_trainer.fit.models.geometric import Neighbours, SupportVectors
from rimewatch_trainer.fit.models.trees import Forest, LightGBM, XGBoost
from rimewatch_trainer.fit.prepare import Preparation, fit_preparation
from rimewatch_trainer.recipe import PREPARED, Limits, Model, Prepare

PROBE_ROWS = 2000
SHRINK_MARGIN = 0.9  # aim a little below a cap, since size is not quite proportional to the number of trees

CLASSIFIERS: dict[str, type[Classifier]] = {
    "xgboost": XGBoost,
    "forest": Forest,
    "lightgbm": LightGBM,
    "knn": Neighbours,
    "svm": SupportVectors,
}


class Candidate(msgspec.Struct, frozen=True):
    """Everything that a search can vary."""

    features: tuple[str, ...]
    prepare: Prepare
    model: Model
    pixels: tuple[int, ...] | None = None  # of an image; None is all of them
    benign_odds: float = 1.0  # the fitted odds of benign are multiplied by this
    limits: Limits | None = None  # if given, a search shrinks it to these before scoring it, and measures its cost

    def with_params(self, params: dict[str, Any]) -> "Candidate":
        own = {name: value for name, value in params.items() if name not in PREPARED}
        prepare = msgspec.structs.replace(self.prepare, **{name: params[name] for name in params.keys() - own})
        model = msgspec.structs.replace(self.model, params=self.model.params | own)
        return msgspec.structs.replace(self, prepare=prepare, model=model)


@dataclass
class Predictor:
    """The scorer that fitting a candidate gives."""

    features: list[str]
    preparation: Preparation
    classifier: Classifier
    spread: np.ndarray  # [classes seen in fitting, all classes]
    prior: np.ndarray | None = None  # a factor on the odds of each class

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        probabilities = self.classifier.predict_proba(self.preparation.apply(values)).astype(np.float32) @ self.spread
        if self.prior is None:
            return probabilities
        return probabilities * self.prior / (probabilities @ self.prior)[:, None]

    def to_onnx(self) -> bytes:
        graph = Graph()
        probabilities = self.classifier.write(graph, self.preparation.write(graph, graph.input))
        seen, classes = self.spread.shape
        if seen < classes:
            probabilities = graph.op("MatMul", probabilities, self.spread)
        if self.prior is not None:
            probabilities = graph.op("LpNormalization", graph.op("Mul", probabilities, self.prior), p=1)
        return graph.finish(probabilities, len(self.features), classes)


def fit_candidate(candidate: Candidate, data: Dataset, seed: int, threads: int = 1) -> Predictor:
    data = data.columns(candidate.features)
    if not data.weights.all():
        data = data.rows(data.weights > 0)
    seen, labels = np.unique(data.labels, return_inverse=True)
    if len(seen) < 2:
        raise InputError("too little data: once rows are set aside for testing, only one class is left to learn from")
    preparation = fit_preparation(candidate.prepare, data, candidate.pixels)
    rows = balance(candidate.prepare, Weighted(preparation.apply(data.values), labels, data.weights), seed)
    if candidate.prepare.benign_weight != 1:
        benign = seen[rows.labels] == data.benign_index
        rows = rows._replace(weights=np.where(benign, candidate.prepare.benign_weight, 1) * rows.weights)
    model = candidate.model
    monotone = [int(model.monotone.get(name, 0)) for name in data.features]
    classifier = CLASSIFIERS[model.kind](model.params, monotone, seed, threads)
    try:
        classifier.fit(rows)
    except (ValueError, TypeError, LightGBMError) as error:
        raise InputError(f"{model.kind} refuses the recipe's parameters: {str(error).splitlines()[0]}") from None
    spread = np.eye(len(data.classes), dtype=np.float32)
    prior = 1 + (candidate.benign_odds - 1) * spread[data.benign_index] if candidate.benign_odds != 1 else None
    return Predictor(data.features, preparation, classifier, spread[seen], prior)


class Exported(NamedTuple):
    candidate: Candidate
    predictor: Predictor
    graph: bytes
    excess: Excess


def fit_and_export(candidate: Candidate, data: Dataset, limits: Limits, seed: int, threads: int = 1) -> Exported:
    predictor = fit_candidate(candidate, data, seed, threads)
    graph = predictor.to_onnx()
    return Exported(candidate, predictor, graph, worst_excess(graph, limits, probe(data.columns(candidate.features))))


def shrink(model: Exported, data: Dataset, limits: Limits, seed: int, threads: int = 1) -> Exported:
    """Fit again with fewer or shallower trees until the caps are kept, or nothing is left to cut."""
    while model.excess.ratio > 1:
        smaller = model.predictor.classifier.shrunk(model.candidate.model.params, SHRINK_MARGIN / model.excess.ratio)
        if smaller is None:
            break
        model = fit_and_export(model.candidate.with_params(smaller), data, limits, seed, threads)
    return model


def probe(data: Dataset) -> np.ndarray:
    """Some rows of every kind, in no order, on which to time a graph or check it."""
    return data.values[np.random.default_rng(0).permutation(len(data))[:PROBE_ROWS]]
