"""Resampling that honours row weights: thinning for a search, and balancing of classes."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from rimewatch_trainer.recipe import Prepare

NEIGHBOURS = 5
MAX_BALANCED_ROWS = 2_000_000  # past this, weights do the rest of the balancing


class Weighted(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


def thin(labels: np.ndarray, weights: np.ndarray, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The indexes of about `rows` rows, and weights with which they stand for the rest.

    Small classes stay whole and large ones share what is left. Heavier rows are likelier to stay.
    """
    if len(labels) <= rows:
        return np.arange(len(labels)), weights
    rng = np.random.default_rng(seed)
    counts = np.bincount(labels)
    quota = max(1, int(_level(counts, rows)))
    kept, new_weights = [], []
    for label in np.flatnonzero(counts):
        members = np.flatnonzero(labels == label)
        own = weights[members].astype(float)
        if len(members) > quota and own.any():
            # Priority sampling (Duffield, Lund and Thorup, 2007), scaled to keep the class's total exactly.
            priority = own / (1 - rng.random(len(own)))
            order = np.argsort(-priority, kind="stable")
            standing = np.maximum(own[order[:quota]], priority[order[quota]])
            members, own = members[order[:quota]], standing * own.sum() / standing.sum()
        kept.append(members)
        new_weights.append(own)
    return np.concatenate(kept), np.concatenate(new_weights)


def _level(counts: np.ndarray, total: int) -> float:
    """The cap on each count that makes them add up to `total`."""
    ordered = np.sort(counts)
    below = np.cumsum(ordered) - ordered
    return float(((total - below) / np.arange(len(ordered), 0, -1)).max())


def balance(settings: Prepare, rows: Weighted, seed: int) -> Weighted:
    """Raise each class towards the weight of the heaviest, with new rows or with heavier ones."""
    if settings.balance == "none":
        return rows
    rng = np.random.default_rng(seed)
    mass, counts = np.bincount(rows.labels, rows.weights), np.bincount(rows.labels)
    largest = min(counts.max(), MAX_BALANCED_ROWS // np.count_nonzero(counts))
    parts = []
    for label in np.flatnonzero(mass):
        values, weights = rows.values[rows.labels == label], rows.weights[rows.labels == label].astype(float)
        extra = round(len(values) * (largest / len(values)) ** settings.strength) - len(values)
        if settings.balance != "weights" and extra > 0:
            parents = rng.choice(len(values), extra, p=weights / weights.sum())
            made = _smote(values, parents, rng) if settings.balance == "smote" else values[parents]
            values, weights = np.vstack([values, made]), np.append(weights, np.full(extra, weights.mean()))
        wanted = mass[label] * (mass.max() / mass[label]) ** settings.strength
        parts.append((values, np.full(len(values), label), weights * wanted / weights.sum()))
    return Weighted(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _smote(values: np.ndarray, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A point between each parent and one of its nearest neighbours. A lone row can only be copied."""
    count = min(NEIGHBOURS, len(values) - 1)
    if count < 1:
        return values[parents]
    nearest = NearestNeighbors(n_neighbors=count, algorithm="kd_tree").fit(values).kneighbors(return_distance=False)
    partners = nearest[parents, rng.integers(count, size=len(parents))]
    return values[parents] + rng.random((len(parents), 1), np.float32) * (values[partners] - values[parents])
