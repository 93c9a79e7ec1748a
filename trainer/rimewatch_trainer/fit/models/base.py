"""What the pipeline asks of a classifier."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.fit.balance import Weighted
from rimewatch_trainer.recipe import Space


class Stage(NamedTuple):
    """A model that is a part of a fitted one, such as a booster's first rounds."""

    params: dict[str, Any]  # with which a fit would give it
    scores: np.ndarray  # logarithms of its probabilities, give or take a constant for each row
    size_share: float = 1.0
    work: float | None = None  # what its latency is proportional to, if not to its size


def logarithms(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-30))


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

    def stages(self, values: np.ndarray) -> Iterator[Stage]:
        """The smaller models within this one, and last itself, each with its scores for `values`."""
        yield Stage({}, logarithms(self.predict_proba(values)))

    @abstractmethod
    def fit(self, rows: Weighted) -> None:
        """The labels are 0 to n - 1, with none missing and n at least 2."""

    @abstractmethod
    def predict_proba(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def write(self, graph: Graph, x: str) -> str:
        """Add the nodes that turn float32 `x` into float32 probabilities."""
