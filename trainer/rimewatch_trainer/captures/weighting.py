"""Choose what each family's model is taught as an attack."""

from dataclasses import replace

import numpy as np

from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch.meter.layout import Rows
from rimewatch_trainer.captures.examples import Examples, is_count
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.recipe import Member

MARGIN = 1.5  # above the largest benign value, from which one count is enough
SIGN_WEIGHT = 0.05  # of its family's, for each count and kind of flow
SIGN_ROWS = 300


def _kinds(data: Dataset, member: Member) -> Rows:
    """Rows are of one kind if they agree in the member's yes-or-no features, such as being UDP."""
    flags = [name for name in (*member.rising, *member.falling, *member.either) if FEATURES[name].unit == "0 or 1"]
    return data.columns(flags).values @ 2.0 ** np.arange(len(flags))


def with_lone_signs(examples: Examples, label: int, member: Member) -> Examples:
    """Add copies of one family's rows that keep a single count, where no benign flow of their kind comes near it.

    Attacks at hand raise several counts together, so a model would otherwise miss a new one that raises only one.
    """
    data = examples.data
    counts = [data.features.index(name) for name in member.rising if is_count(name)]
    kinds = _kinds(data, member)
    bases = {FEATURES[name].share_of for name in member.rising}  # a share stays, and with it what it is a share of
    ours, benign = data.labels == label, data.labels == 0
    signs = []
    for kind in np.intersect1d(kinds[ours], kinds[benign]):
        for count in counts:
            sizes = np.where(kinds == kind, data.values[:, count], 0)
            beyond = np.flatnonzero(ours & (sizes > MARGIN * sizes[benign].max()))
            if len(beyond) and sizes[benign].any():  # with no benign value to go by, there is no saying what is much
                signs.append((count, beyond[:: len(beyond) // SIGN_ROWS + 1]))

    joined = examples.rows(np.concatenate([np.arange(len(data)), *(rows for _, rows in signs)]))
    start = len(data)
    for count, rows in signs:
        copies = slice(start, start + len(rows))
        joined.data.values[copies, [it for it in counts if it != count and data.features[it] not in bases]] = 0
        joined.data.weights[copies] = SIGN_WEIGHT * data.weights[ours].sum() / len(rows)
        joined.runs[copies] += joined.runs.max() + 1
        start += len(rows)
    return joined


def grown_up(examples: Examples, label: int, member: Member) -> Dataset:
    """Move the weight of each attack of one family to the rows in which it has reached half of its size.

    The first few probes or tries look like anyone's, and so do attacks that never outgrow ordinary traffic.
    Taught as attacks, they would pull the model into the noise.
    """
    data = examples.data
    counts = [name for name in member.rising if is_count(name)]
    if not counts:
        return data
    sizes, benign, ours = data.columns(counts).values, data.labels == 0, np.flatnonzero(data.labels == label)
    kinds, ordinary = _kinds(data, member), np.zeros_like(sizes[ours])
    for kind in np.unique(kinds[ours]):
        peers = benign & (kinds == kind) if kind in kinds[benign] else benign
        ordinary[kinds[ours] == kind] = np.quantile(
            sizes[peers], member.ordinary, axis=0, weights=data.weights[peers], method="inverted_cdf"
        )
    run = np.unique(examples.runs[ours], return_inverse=True)[1]
    full = np.zeros((run.max() + 1, len(counts)))
    np.maximum.at(full, run, sizes[ours])
    kept = data.weights[ours] * ((2 * sizes[ours] > full[run]) & (sizes[ours] > ordinary)).any(axis=1)
    weights = data.weights.copy()
    weights[ours] = kept * (np.bincount(run, data.weights[ours]) / np.maximum(np.bincount(run, kept), 1e-12))[run]
    return replace(data, weights=weights) if kept.any() else data
