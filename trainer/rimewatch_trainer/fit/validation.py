"""How a search is told which candidate is better."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.balance import thin
from rimewatch_trainer.metrics import macro_f1
from rimewatch_trainer.tables.splits import folds


class Validation(Protocol):
    """Selectors and tuners see nothing of a candidate but the mean of these scores over the folds."""

    @property
    def folds(self) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        """Row indexes to fit on, and row indexes to predict."""

    def score(self, fold: int, probabilities: np.ndarray) -> float:
        """At most 1, and higher is better. `probabilities` has a row for each of `folds[fold][1]`."""


class CrossValidation:
    """Macro-F1 over stratified folds, or over folds of whole origins where the data has them."""

    def __init__(self, data: Dataset, count: int, seed: int, rows: int = 10_000) -> None:
        self.folds: list[tuple[np.ndarray, np.ndarray]] = []
        self._truth: list[tuple[np.ndarray, np.ndarray]] = []
        for fitted, held in folds(data, count, seed):
            kept, weights = thin(data.labels[held], data.weights[held], rows, seed)
            self.folds.append((fitted, held[kept]))
            self._truth.append((data.labels[held[kept]], weights))

    def score(self, fold: int, probabilities: np.ndarray) -> float:
        labels, weights = self._truth[fold]
        return macro_f1(labels, probabilities.argmax(axis=1), weights)
