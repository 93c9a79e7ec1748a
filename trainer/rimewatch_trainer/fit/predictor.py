"""A candidate for the final model, and what fitting it gives."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from lightgbm.basic import LightGBMError

from rimewatch.errors import InputError
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.fit.balance import Weighted, balance
from rimewatch_trainer.fit.models.base import Classifier
from rimewatch_trainer.fit.models.geometric import Neighbours, SupportVectors
from rimewatch_trainer.fit.models.trees import Forest, LightGBM, XGBoost
from rimewatch_trainer.fit.prepare import Preparation, fit_preparation
from rimewatch_trainer.recipe import Model, Prepare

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

    def with_params(self, params: dict[str, Any]) -> "Candidate":
        model = msgspec.structs.replace(self.model, params=self.model.params | params)
        return msgspec.structs.replace(self, model=model)


@dataclass
class Predictor:
    """The scorer that fitting a candidate gives."""

    features: list[str]
    preparation: Preparation
    classifier: Classifier
    spread: np.ndarray  # [classes seen in fitting, all classes]

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        return self.classifier.predict_proba(self.preparation.apply(values)).astype(np.float32) @ self.spread

    def to_onnx(self) -> bytes:
        graph = Graph()
        probabilities = self.classifier.write(graph, self.preparation.write(graph, graph.input))
        seen, classes = self.spread.shape
        if seen < classes:
            probabilities = graph.op("MatMul", probabilities, self.spread)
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
    model = candidate.model
    monotone = [int(model.monotone.get(name, 0)) for name in data.features]
    classifier = CLASSIFIERS[model.kind](model.params, monotone, seed, threads)
    try:
        classifier.fit(rows)
    except (ValueError, TypeError, LightGBMError) as error:
        raise InputError(f"{model.kind} refuses the recipe's parameters: {str(error).splitlines()[0]}") from None
    return Predictor(data.features, preparation, classifier, np.eye(len(data.classes), dtype=np.float32)[seen])
