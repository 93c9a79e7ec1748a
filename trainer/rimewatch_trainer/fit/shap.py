"""SHAP importance by sampling, which suits every model and sees through an image to the flow's own features."""

import numpy as np

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import Scorer

METHOD = "mean absolute SHAP value of the class's probability, on rows of that class (sampled orderings)"
ORDERINGS = 8
PREDICTIONS = 30_000  # in all, which decides how many rows of each class are explained


def shapley_values(predictor: Scorer, row: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[features, classes]: turn each other row into this one, a feature at a time, and credit each with its change."""
    count, width = others.shape
    turns = rng.permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    walks = np.where(turns[:, None, :] < np.arange(width + 1)[:, None], row, others[:, None, :])
    changes = np.diff(predictor.predict_proba(walks.reshape(-1, width)).reshape(count, width + 1, -1), axis=1)
    return np.take_along_axis(changes, turns[:, :, None], axis=1).mean(axis=0)


def importance(predictor: Scorer, data: Dataset, seed: int) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(seed)
    values = data.columns(predictor.features).values
    rows = int(np.clip(PREDICTIONS // (len(data.classes) * ORDERINGS * (values.shape[1] + 1)), 3, 50))
    backgrounds = values[rng.choice(len(values), (rows, ORDERINGS), p=data.weights / data.weights.sum(dtype=float))]
    by_class = {}
    for label in np.unique(data.labels):
        members = values[rng.permutation(np.flatnonzero(data.labels == label))[:rows]]
        credits = [
            shapley_values(predictor, row, others, rng)[:, label]
            for row, others in zip(members, backgrounds, strict=False)
        ]
        by_class[data.classes[label]] = dict(
            zip(predictor.features, np.abs(credits).mean(axis=0).tolist(), strict=True)
        )
    return by_class
