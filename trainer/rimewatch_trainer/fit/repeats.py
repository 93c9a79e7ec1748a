"""A scan's thousand equal probes are one row to the fit and to the test, but a thousand flows to the gateway."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rimewatch.detect.model.bundle import Manifest
from rimewatch.meter.layout import Rows
from rimewatch_trainer import metrics
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.checks import run_onnx

HIDDEN_SHARE = 0.1  # of a class's rows: mistakes that dropping the repeats may hide
LOST_SHARE = 0.5  # from which it is worth false positives to fit again
MANY_COPIES = 10  # fewer are no more than a rare class's luck
DOMINANT_SHARE = 0.05  # of its class's rows


def dominant_to_training(data: Dataset, train: Rows, test: Rows) -> tuple[Rows, Rows]:
    """A row that is much of its class cannot be learnt from the rest. Only the counts decide that, before any fit."""
    if data.copies is None:
        return train, test
    large = data.copies >= np.maximum(MANY_COPIES, DOMINANT_SHARE * _by_class(data, data.copies)[data.labels])
    return (train, test) if large[test].all() else (np.union1d(train, test[large[test]]), test[~large[test]])


def _mistakes(data: Dataset, graph: bytes, *rule: Rows | None) -> Rows:
    """For each row, its copies if they are many and the model has it on the wrong side of benign."""
    wrong = np.zeros(len(data))
    if data.copies is not None and len(common := np.flatnonzero(data.copies >= MANY_COPIES)):
        called = metrics.verdicts(run_onnx(graph, data.values[common]), data.benign_index, *rule)[0]
        missed = (called == data.benign_index) != (data.labels[common] == data.benign_index)
        wrong[common] = missed * data.copies[common]
    return wrong


def _by_class(data: Dataset, counts: Rows | None) -> Rows:
    return np.bincount(data.labels, counts, len(data.classes))


def overlooked(data: Dataset, graph: bytes) -> Rows:
    """The places of the common rows that the model gets wrong, in the classes of which they are the most."""
    wrong = _mistakes(data, graph)
    suffers = _by_class(data, wrong) > LOST_SHARE * _by_class(data, data.copies)
    return np.flatnonzero(wrong * suffers[data.labels])


def stressed(data: Dataset, places: Rows) -> Dataset:
    """Give each of these rows the share of its class's weight that its copies have of the class's rows."""
    assert data.copies is not None
    weights, labels = data.weights.copy(), data.labels[places]
    shares = data.copies[places] / _by_class(data, data.copies)[labels]
    weights[places] = np.maximum(weights[places], shares * _by_class(data, data.weights)[labels])
    return replace(data, weights=weights)


def complaint(parts: Sequence[Dataset], graph: bytes, manifest: Manifest) -> str:
    """What the bundle still gets wrong in common rows, at its thresholds."""
    rule = manifest.thresholds(), manifest.kin()
    wrong = np.sum([_by_class(part, _mistakes(part, graph, *rule)) for part in parts], axis=0)
    total = np.sum([_by_class(part, part.copies) for part in parts], axis=0)
    found = [
        f"{'flags' if name == manifest.benign else 'misses'} {count / rows:.0%} of {name}"
        for name, count, rows in zip(parts[0].classes, wrong, total, strict=True)
        if count > HIDDEN_SHARE * rows
    ]
    advice = "rows that the test figures count once each; --keep-repeats gives them their whole weight"
    return f"the model {' and '.join(found)} in often repeated {advice}" if found else ""
