"""Splits rows so that a score on the held-out side says something about rows never seen."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from rimewatch.errors import InputError
from rimewatch.meter.layout import Rows
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.tables.sampling import row_hashes

Split = tuple[Rows, Rows]  # row indexes to fit on, and to judge on


def split(data: Dataset, seed: int, test_share: float = 0.2) -> Split:
    """One training and test split."""
    if _has_origins(data):
        # Of the folds, take one that leaves the most classes to learn, and then the most to test.
        candidates = folds(data, max(round(1 / test_share), 2), seed)
        return max(candidates, key=lambda sides: [len(np.unique(data.labels[side])) for side in sides])
    twins = _twins(data)
    rank, size = _ranks(data, twins, seed)
    held_out = rank >= size - np.maximum(np.rint(size * test_share), 1)
    return _usable([_sides(data, twins, held_out)])[0]


def folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """Cross-validation folds: fewer than `count` where there are too few origins or rows."""
    twins = _twins(data)
    if _has_origins(data):
        fold = _origin_folds(data, count, seed)
    else:
        rank, size = _ranks(data, twins, seed)
        # Each class starts at another fold, so that the tiny ones are not all judged in the same few.
        fold = rank * count // size if data.times is not None else (rank + size) % count
    return _usable([_sides(data, twins, fold == number) for number in range(count)])


def describe_split(data: Dataset) -> str:
    if _has_origins(data):
        return "by origin"
    if data.times is not None:
        return "by blocks of time within each class"
    repeats = "repeated rows on both sides" if data.repeats_may_straddle else "no row on both sides"
    return f"at random within each class, with {repeats}"


def _has_origins(data: Dataset) -> bool:
    return data.groups is not None and bool(np.any(data.groups != data.groups[:1]))


def _twins(data: Dataset) -> Rows:
    """A number for each row, which the rows that must not be parted share."""
    if data.repeats_may_straddle:
        return np.arange(len(data))
    return np.unique(row_hashes(data.values), return_inverse=True)[1]


def _ranks(data: Dataset, twins: Rows, seed: int) -> tuple[Rows, Rows]:
    """Each row's place in its class, by time or else at random, and how many places that class has."""
    if data.times is not None:
        strata, keys = data.labels, data.times
    else:
        # Equal rows with different labels go together, as members of the rarest of their classes.
        rarity = np.argsort(np.argsort(np.bincount(data.labels), kind="stable"))[data.labels]
        rarest = np.full(twins.max() + 1, len(data.classes))
        np.minimum.at(rarest, twins, rarity)
        strata, keys = rarest[twins], np.random.default_rng(seed).permutation(len(rarest))[twins]
    rank, size = np.zeros(len(data), int), np.zeros(len(data), int)
    for stratum in np.unique(strata):
        members = strata == stratum
        places, rank[members] = np.unique(keys[members], return_inverse=True)
        size[members] = len(places)
    return rank, size


def _origin_folds(data: Dataset, count: int, seed: int) -> Rows:
    origins = np.unique(np.asarray(data.groups), return_inverse=True)[1]
    if origins.max() < count or np.bincount(data.labels).max() < count:
        return origins % count
    fold = np.zeros(len(data), int)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes smaller than `count`
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
        for number, (_, held_out) in enumerate(splitter.split(origins, data.labels, origins)):
            fold[held_out] = number
    return fold


def _sides(data: Dataset, twins: Rows, held_out: Rows) -> Split:
    if not _has_origins(data):
        for label in np.setdiff1d(data.labels[held_out], data.labels[~held_out]):
            held_out = held_out & (twins != twins[np.argmax(data.labels == label)])  # or it could not be learnt
    # Origins and times can part equal rows, and then the held-out copy would test nothing.
    return np.flatnonzero(~held_out), np.flatnonzero(held_out & ~np.isin(twins, twins[~held_out]))


def _usable(splits: list[Split]) -> list[Split]:
    if usable := [(fit, held) for fit, held in splits if len(fit) and len(held)]:
        return usable
    raise InputError("too few different rows to hold any out for testing")
