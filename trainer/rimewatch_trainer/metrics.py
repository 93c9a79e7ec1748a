"""Scores predictions, measures what a bundle costs to run, and writes metrics.json."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest
from rimewatch.detect.model.detector import judge
from rimewatch.meter.layout import Rows
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.rehearsal import Rehearsal

FORMAT = 1
CURVE_POINTS = 120
BATCH = 256
Z = 1.96
RATES = ("accuracy", "false_positive_rate", "detection_rate")


def confusion(labels: Rows, predicted: Rows, classes: int, weights: Rows | None = None) -> Rows:
    """Rows are true classes and columns are verdicts."""
    cells = np.asarray(labels, np.int64) * classes + np.asarray(predicted, np.int64)
    return np.bincount(cells, weights, classes * classes).reshape(classes, classes)


def macro_f1(labels: Rows, predicted: Rows, weights: Rows | None = None) -> float:
    """The mean F1 of the classes that occur in `labels`."""
    return _macro_f1(confusion(labels, predicted, int(max(labels.max(), predicted.max())) + 1, weights))


def verdicts(
    probabilities: Rows, benign: int, thresholds: Rows | None = None, kin: Rows | None = None
) -> tuple[Rows, Rows]:
    """As the agent gives them, with their scores: an attack below its class's threshold counts as benign."""
    likeliest, scores = judge(probabilities, benign, kin)
    if thresholds is None:
        return likeliest, scores
    doubtful = (likeliest != benign) & (scores < thresholds[likeliest])
    return np.where(doubtful, benign, likeliest), np.where(doubtful, probabilities[:, benign], scores)


def score(data: Dataset, probabilities: Rows, manifest: Manifest | None = None) -> dict[str, Any]:
    """With a `manifest`, at its thresholds."""
    rule = (manifest.thresholds(), manifest.kin()) if manifest else ()
    return score_verdicts(data, verdicts(probabilities, data.benign_index, *rule)[0], probabilities)


def score_verdicts(data: Dataset, called: Rows, probabilities: Rows) -> dict[str, Any]:
    """The figures of held-out rows, at the class shares of the table that they were sampled from.

    The confusion matrix counts the rows themselves, and `stands_for` says how each class's were weighted.
    """
    weighted, counted = (confusion(data.labels, called, len(data.classes), it) for it in (data.stands_for, None))
    figures = summarise(weighted, data.classes, data.benign, counted)
    figures["confusion"]["counts"] = counted.tolist()
    for name, mass, count in zip(data.classes, weighted.sum(axis=1), counted.sum(axis=1), strict=True):
        figures["per_class"][name]["support"] = int(count)
        if data.stands_for is not None:
            figures["per_class"][name]["stands_for"] = _share(mass, count)
    return figures | {"rows": len(data), "curves": _curves(data, probabilities)}


def summarise(matrix: Rows, classes: Sequence[str], benign: str, counted: Rows | None = None) -> dict[str, Any]:
    """The figures that follow from a confusion matrix. One with nothing to count is None.

    If its rows are weighted, `counted` has the rows themselves, on whose number the intervals depend.
    """
    hits, true, called = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    quiet = classes.index(benign)
    attacks = matrix.sum() - true[quiet]
    figures: dict[str, Any] = {
        "rows": round(float(matrix.sum())),
        "accuracy": _share(hits.sum(), matrix.sum()),
        "macro_f1": _macro_f1(matrix),
        "false_positive_rate": _share(true[quiet] - hits[quiet], true[quiet]),
        "detection_rate": _share(attacks - (called[quiet] - hits[quiet]), attacks),
        "hamming_loss": _share(matrix.sum() - hits.sum(), matrix.sum()),
        "per_class": {
            name: {
                "precision": _share(hits[i], called[i]),
                "recall": _share(hits[i], true[i]),
                "f1": _share(2 * hits[i], true[i] + called[i]) if true[i] else None,
                "support": round(float(true[i])),
            }
            for i, name in enumerate(classes)
        },
        "confusion": {"classes": list(classes), "counts": np.rint(matrix).astype(int).tolist()},
    }
    support = (matrix if counted is None else counted).sum(axis=1)
    rows = int(support.sum()), int(support[quiet]), int(support.sum() - support[quiet])
    return figures | {"intervals": {name: interval(figures[name], n) for name, n in zip(RATES, rows, strict=True)}}


def interval(share: float | None, rows: int) -> tuple[float, float] | None:
    """Wilson's 95% interval for a share of so many rows."""
    if share is None or not rows:
        return None
    spread = Z**2 / rows
    margin = Z * math.sqrt(share * (1 - share) / rows + spread / (4 * rows))
    return max(0.0, (share + spread / 2 - margin) / (1 + spread)), min(
        1.0, (share + spread / 2 + margin) / (1 + spread)
    )


def rate(figures: Mapping[str, Any], name: str) -> str:
    """One of `RATES` in words, with its interval."""
    bounds = figures.get("intervals", {}).get(name)
    return percent(figures[name]) + (f" ({bounds[0]:.2%} to {bounds[1]:.2%})" if bounds else "")


def of_rehearsal(rehearsal: Rehearsal) -> dict[str, Any]:
    told = msgspec.to_builtins(rehearsal) | {"lines": rehearsal.lines()}
    return {"rehearsal": told, "deployable": not rehearsal.fault}


def measure_cost(bundle: Bundle, values: Rows, seconds: float = 0.3) -> dict[str, Any]:
    return {"model_bytes": (bundle.folder / "model.onnx").stat().st_size} | time_scoring(bundle.score, values, seconds)


def time_scoring(score: Callable[[Rows], Rows], values: Rows, seconds: float) -> dict[str, Any]:
    """Time a model as the agent runs it, on one thread: a row at a time, and in batches."""
    rows = np.ascontiguousarray(values[np.random.default_rng(0).integers(len(values), size=8 * BATCH)], np.float32)
    single, _ = _timed(score, rows, 1, seconds)
    batched, cpu = _timed(score, rows, BATCH, seconds)
    return {
        "latency_us": {"p50": float(np.median(single)), "p99": float(np.percentile(single, 99))},
        "batch": BATCH,
        "batch_latency_us": float(np.median(batched)),
        "cpu_us_per_sample": cpu,
        "cpu_percent_at_1000_per_s": cpu / 10,
    }


def write_metrics(folder: Path, metrics: dict[str, Any]) -> None:
    encoded = msgspec.json.encode({"format": FORMAT} | metrics, enc_hook=lambda value: value.tolist())
    (folder / "metrics.json").write_bytes(msgspec.json.format(encoded) + b"\n")


def percent(share: float | None) -> str:
    """A share in words, never rounded to a perfect 0% or 100%."""
    if share is None:
        return "n/a"
    return f"{share:.4%}" if 0 < min(share, 1 - share) < 1e-4 else f"{share:.2%}"


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _macro_f1(matrix: Rows) -> float:
    true, called = matrix.sum(axis=1), matrix.sum(axis=0)
    present = true > 0
    return float(np.mean(2 * matrix.diagonal()[present] / (true + called)[present]))


def _timed(score: Callable[[Rows], Rows], rows: Rows, batch: int, seconds: float) -> tuple[list[float], float]:
    """Each call's wall microseconds per sample, and the CPU microseconds per sample of them all."""
    walls: list[float] = []
    score(rows[:batch])
    began = time.thread_time()
    while len(walls) < 3 or time.thread_time() - began < seconds:
        start = len(walls) * batch % len(rows)
        before = time.perf_counter()
        score(rows[start : start + batch])
        walls.append((time.perf_counter() - before) * 1e6 / batch)
    return walls, (time.thread_time() - began) * 1e6 / (batch * len(walls))


def _curves(data: Dataset, probabilities: Rows) -> dict[str, Any]:
    """ROC and precision-recall curves of each class against the rest."""
    from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

    curves = {}
    for label, name in enumerate(data.classes):
        truth, scores = data.labels == label, probabilities[:, label]
        if truth.any() and not truth.all():
            false_rate, true_rate, _ = roc_curve(truth, scores, sample_weight=data.stands_for)
            precision, recall, _ = precision_recall_curve(truth, scores, sample_weight=data.stands_for)
            curves[name] = {
                "roc_auc": float(auc(false_rate, true_rate)),
                "average_precision": float(average_precision_score(truth, scores, sample_weight=data.stands_for)),
                "roc": _thinned(false_rate, true_rate, np.log10(false_rate + 1e-5) / 5),
                "precision_recall": _thinned(recall, precision, recall),
            }
    return curves


def _thinned(x: Rows, y: Rows, drawn_x: Rows) -> list[list[float]]:
    """Points spaced evenly along the curve as it is drawn, so that its corners survive."""
    along = np.concatenate([[0], np.cumsum(np.hypot(np.diff(drawn_x), np.diff(y)))])
    after = np.searchsorted(along, np.linspace(0, along[-1], CURVE_POINTS // 2)).clip(max=len(x) - 1)
    kept = np.unique(np.concatenate([after, (after - 1).clip(min=0), [len(x) - 1]]))
    return np.column_stack([x[kept], y[kept]]).round(6).tolist()
