"""Score a candidate by the attacks that it catches and the captures on which it cries wolf, on origins left out."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rimewatch.errors import InputError
from rimewatch.meter.layout import Rows
from rimewatch_trainer.captures.examples import EVIDENCE, Examples
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.tables import splits

ALARM_COST = 20  # one benign capture in a hundred that alarms costs as much as twenty attacks in a hundred missed
CONFUSION_COST = 0.5  # for flagging an attack of another family
EARLINESS = 0.2  # the part of a catch that is earned by flagging all of its rows
THRESHOLDS = 1 / (1 + np.exp(-np.arange(0, 5.1, 0.25)))


def deal(kinds: dict[str, list[str]], count: int, seed: int) -> dict[str, int]:
    """Give each group a fold, so that every kind of capture is spread evenly. `kinds` lists each group's captures."""
    rng = np.random.default_rng(seed)
    names = sorted({kind for group in kinds.values() for kind in group})
    sizes = {group: np.sqrt([kinds[group].count(name) for name in names]) for group in sorted(kinds)}
    total, load = sum(sizes.values()), np.zeros((count, len(names)))
    folds = {}
    for group in sorted(sizes, key=lambda group: (-(sizes[group] / total).sum(), rng.random())):
        folds[group] = int(np.argmin((load * sizes[group] / total).sum(axis=1) + 1e-6 * load.sum(axis=1)))
        load[folds[group]] += sizes[group] / total
    return folds


def inner_folds(examples: Examples, own_origins: Collection[str], count: int, seed: int) -> list[splits.Split]:
    """Whole origins are left out, but of our own only whole captures, since each scenario there is one of a kind."""
    data = examples.data
    assert data.groups is not None
    own = np.isin(data.groups, list(own_origins))
    names, groups = np.unique(np.where(own, examples.captures.astype(str), data.groups), return_inverse=True)
    if len(names) < 2:
        return _by_time(data, count, seed)
    kinds: dict[str, list[str]] = {name: [] for name in names}
    for row in np.unique(examples.captures * len(data.classes) + data.labels, return_index=True)[1]:
        kinds[names[groups[row]]].append(f"{data.labels[row]} {own[row]}")
    dealt = deal(kinds, count, seed)
    fold = np.array([dealt[name] for name in names])[groups]
    sides = [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(count)]
    usable = [(fit, held) for fit, held in sides if len(held) and len(np.unique(data.labels[fit])) > 1]
    return usable or _by_time(data, count, seed)


def _by_time(data: Dataset, count: int, seed: int) -> list[splits.Split]:
    try:
        return splits.folds(replace(data, groups=None), count, seed)
    except InputError:  # too few different rows
        return []


def learnable(folds: list[splits.Split], data: Dataset, count: int, seed: int) -> list[splits.Split]:
    """The folds whose fit sees two classes. Of a few captures there may be none: then rows are dealt at random."""

    def usable(sides: list[splits.Split]) -> list[splits.Split]:
        return [(fit, held) for fit, held in sides if len(np.unique(data.labels[fit][data.weights[fit] > 0])) > 1]

    if kept := usable(folds):
        return kept
    fold, every = np.random.default_rng(seed).permutation(len(data)) % count, np.arange(len(data))
    return usable([(every[fold != it], every[fold == it]) for it in np.unique(fold)]) or [(every, every)]


class IncidentValidation:
    """Scores a model of every class, or with `family` one of that class against the rest."""

    def __init__(self, examples: Examples, folds: list[splits.Split], family: int | None = None) -> None:
        self.folds = folds
        self._family = family
        self._classes = len(examples.data.classes)
        self._labels, self._weights, self._runs = examples.data.labels, examples.data.weights, examples.runs

    def score(self, fold: int, probabilities: Rows) -> float:
        return float(self.curve(self.folds[fold][1], probabilities).max())

    def curve(self, rows: Rows, probabilities: Rows) -> Rows:
        """The score at each of THRESHOLDS."""
        keys, unit = np.unique(self._runs[rows] * self._classes + self._labels[rows], return_inverse=True)
        labels, weights = keys % self._classes, np.bincount(unit, self._weights[rows])
        levels = np.searchsorted(THRESHOLDS, 1 - probabilities[:, 0], side="right")
        counts = np.zeros((len(keys), len(THRESHOLDS) + 1))
        np.add.at(counts, (unit, levels), 1)
        sizes = counts.sum(axis=1, keepdims=True)
        flagged = sizes - counts.cumsum(axis=1)[:, :-1]
        alerted = np.minimum(flagged / np.minimum(EVIDENCE, sizes), 1)

        def mean(values: Rows, which: Rows) -> Rows:
            return weights[which] @ values[which] / max(weights[which].sum(), 1e-12)

        wanted = labels > 0 if self._family is None else labels == self._family
        caught = mean((1 - EARLINESS) * (alerted == 1) + EARLINESS * flagged / sizes, wanted)
        return caught - ALARM_COST * mean(alerted, labels == 0) - CONFUSION_COST * mean(alerted, (labels > 0) & ~wanted)

    def threshold(self, probabilities: list[Rows]) -> float:
        """The best threshold for the folds' predictions together, and of nearly equal ones the quietest."""
        curve = self.curve(np.concatenate([held for _, held in self.folds]), np.concatenate(probabilities))
        return round(float(THRESHOLDS[np.flatnonzero(curve >= curve.max() - 0.01)[-1]]), 4)
