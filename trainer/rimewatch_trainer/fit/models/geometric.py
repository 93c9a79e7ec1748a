"""Nearest neighbours and a linear support vector machine."""

from typing import Any, ClassVar

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KDTree
from sklearn.svm import LinearSVC

from rimewatch_trainer.export.graph import DOUBLE, FLOAT, Graph
from rimewatch_trainer.fit.balance import Weighted, thin
from rimewatch_trainer.fit.models.base import Classifier
from rimewatch_trainer.recipe import Range, Space

FEWEST_ROWS = 50


class Neighbours(Classifier):
    """The graph embeds the training rows, so at most `rows` of them are kept.

    Flow features tie often, and libraries break ties differently. So equal rows all vote with their common class
    shares, which makes it immaterial which of them are found, and unequal ones are moved apart by a hair.
    """

    defaults: ClassVar = {"n_neighbors": 5, "rows": 4000}
    space: ClassVar[Space] = {"n_neighbors": Range(low=1, high=15)}

    @classmethod
    def shrunk(cls, params: dict[str, Any], share: float) -> dict[str, Any] | None:
        rows = (cls.defaults | params)["rows"]
        return params | {"rows": max(FEWEST_ROWS, int(rows * share))} if rows > FEWEST_ROWS else None

    def fit(self, rows: Weighted) -> None:
        kept, weights = thin(rows.labels, rows.weights, self.params["rows"], self.seed)
        points, place, copies = np.unique(rows.values[kept], axis=0, return_inverse=True, return_counts=True)
        votes = np.zeros((len(points), rows.labels.max() + 1))
        np.add.at(votes, (place.ravel(), rows.labels[kept]), weights)
        self.count = min(self.params["n_neighbors"], len(kept))
        listed = np.minimum(copies, self.count)
        hair = np.random.default_rng(self.seed).normal(scale=1e-5, size=points.shape)
        self.points = np.repeat((points + hair).astype(np.float32), listed, axis=0)
        self.votes = np.repeat(votes / listed[:, None], listed, axis=0).astype(np.float32)
        self.tree = KDTree(self.points)

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        votes = self.votes[self.tree.query(values, self.count, return_distance=False)].sum(axis=1)
        return votes / votes.sum(axis=1, keepdims=True)

    def write(self, graph: Graph, x: str) -> str:
        # x·p - |p|²/2 orders the points p as their distances from x do.
        products = graph.op("MatMul", graph.op("Cast", x, to=DOUBLE), graph.op("Cast", self.points.T, to=DOUBLE))
        closeness = graph.op("Sub", products, (self.points.astype(float) ** 2).sum(axis=1) / 2)
        nearest = graph.op("TopK", closeness, np.array([self.count]), outputs=2)
        votes = graph.op("ReduceSum", graph.op("Gather", self.votes, nearest), np.array([1]), keepdims=0)
        return graph.op("Div", votes, graph.op("ReduceSum", votes, np.array([1])))


class SupportVectors(Classifier):
    """Margins become probabilities by a logistic regression, which unlike Platt's folds suits a class of one row."""

    defaults: ClassVar = {"C": 1.0}
    space: ClassVar[Space] = {"C": Range(low=0.001, high=100.0, log=True)}

    def fit(self, rows: Weighted) -> None:
        self.machine = LinearSVC(**self.params, dual=False, tol=1e-3, random_state=self.seed)
        self.machine.fit(rows.values, rows.labels, sample_weight=rows.weights)
        self.calibration = LogisticRegression(max_iter=1000, tol=1e-3)
        self.calibration.fit(self._margins(rows.values), rows.labels, sample_weight=rows.weights)

    def _margins(self, values: np.ndarray) -> np.ndarray:
        return self.machine.decision_function(values.astype(float)).reshape(len(values), -1)

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        return self.calibration.predict_proba(self._margins(values))

    def write(self, graph: Graph, x: str) -> str:
        slopes = self.machine.coef_.T @ self.calibration.coef_.T
        offsets = self.machine.intercept_ @ self.calibration.coef_.T + self.calibration.intercept_
        if len(offsets) == 1:  # two classes have one logit, which is the second's
            slopes, offsets = np.hstack([np.zeros_like(slopes), slopes]), np.append(0, offsets)
        logits = graph.op("Add", graph.op("MatMul", graph.op("Cast", x, to=DOUBLE), slopes), offsets)
        return graph.op("Cast", graph.op("Softmax", logits), to=FLOAT)
