"""What the pipeline asks of a classifier."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.fit.balance import Weighted
from rimewatch_trainer.recipe import Space


class Classifier(ABC):
    defaults: ClassVar[dict[str, Any]]
    space: ClassVar[Space]  # what a tuner searches unless the recipe says otherwise

    def __init__(self, params: dict[str, Any], monotone: list[int], seed: int, threads: int) -> None:
        self.params = self.defaults | params
        self.monotone = monotone  # for each column
        self.seed = seed
        self.threads = threads

    @classmethod
    def parameters(cls) -> Collection[str]:
        """The names that a recipe may set."""
        return cls.defaults

    @classmethod
    def shrunk(cls, params: dict[str, Any], share: float) -> dict[str, Any] | None:
        """Parameters for a model of about this share of the size, or None if it cannot be made smaller."""
        return None

    @abstractmethod
    def fit(self, rows: Weighted) -> None:
        """The labels are 0 to n - 1, with none missing and n at least 2."""

    @abstractmethod
    def predict_proba(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def write(self, graph: Graph, x: str) -> str:
        """Add the nodes that turn float32 `x` into float32 probabilities."""
