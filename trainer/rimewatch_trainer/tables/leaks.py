"""Finds columns that give the label away."""

from collections.abc import Iterator

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from rimewatch_trainer.dataset import Dataset

_ROWS = 6000
_MIN_MISTAKES = 10  # with fewer to put right, a column could do it by luck
_TELLTALE = 0.95  # the share of a blind guess's mistakes that the column must put right


def telltale_columns(data: Dataset) -> Iterator[str]:
    """A warning that names each feature that predicts the label alone, if any does."""
    if found := list(_telltales(data)):
        yield (
            f"Columns that each predict the label alone: {', '.join(found)}. "
            "Such a column may be a leak, or a mark of the test bed and not of an attack."
        )


def _telltales(data: Dataset) -> Iterator[str]:
    """The features from which a small tree tells the class, or attack from benign, on rows it has not seen."""
    sample = data.rows(np.random.default_rng(0).permutation(len(data))[:_ROWS])
    half = len(sample) // 2
    questions = {"": sample.labels}
    if len(data.classes) > 2:
        questions[" on attack or benign"] = (sample.labels != data.benign_index).astype(int)
    for name, column in zip(data.features, sample.values.T, strict=True):
        seen, unseen = column[:half, None], column[half:, None]
        for question, truth in questions.items():
            guessed_wrong = len(truth[half:]) - np.bincount(truth[half:]).max()
            if guessed_wrong < _MIN_MISTAKES:
                continue
            tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(set(truth.tolist())) + 4, random_state=0)
            wrong = np.count_nonzero(tree.fit(seen, truth[:half]).predict(unseen) != truth[half:])
            if wrong <= (1 - _TELLTALE) * guessed_wrong:
                yield f"{name} ({1 - wrong / len(truth[half:]):.1%} right{question})"
                break
