"""The ONNX export: its check against the native model, and the caps on its size and latency."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from rimewatch.detect.model.bundle import MAX_MODEL_BYTES, open_session
from rimewatch.errors import InputError
from rimewatch_trainer.recipe import Limits

TOLERANCE = 1e-4  # on any probability; sums of float32 leaves alone differ by about 1e-6
BATCH = 256


class Scorer(Protocol):
    """Takes float32 rows of `features`, in that order, and gives a probability for every class of the data."""

    @property
    def features(self) -> list[str]: ...

    def predict_proba(self, values: np.ndarray) -> np.ndarray: ...


class ParityError(InputError):
    pass


class Cost(NamedTuple):
    size_kb: float
    latency_us: float


class Excess(NamedTuple):
    ratio: float  # above 1, a cap is broken
    text: str


def scorer(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    session = open_session(graph)
    return lambda values: session.run(["probabilities"], {"features": values})[0]


def run_onnx(graph: bytes, values: np.ndarray) -> np.ndarray:
    return np.concatenate(list(map(scorer(graph), np.array_split(values, len(values) // BATCH + 1))))


def check_parity(predictor: Scorer, exported: np.ndarray, values: np.ndarray) -> float:
    """The largest difference between the graph's probabilities and the native model's, if it is negligible."""
    gaps = np.abs(exported - predictor.predict_proba(values)).max(axis=1)
    if wrong := np.count_nonzero(~(gaps <= TOLERANCE)):
        raise ParityError(
            f"the ONNX export disagrees with the trained model on {wrong} of {len(values)} rows, "
            f"by up to {gaps.max():.2g}, so no bundle was written"
        )
    return float(gaps.max())


def latency_us(graph: bytes, values: np.ndarray) -> float:
    """CPU time for a sample in a full batch: the least of several tries, as other work can only add to it."""
    score, batch = scorer(graph), np.resize(values, (BATCH, values.shape[1]))
    spent = []
    for _ in range(7):
        start = time.thread_time()
        score(batch)
        spent.append(time.thread_time() - start)
    return min(spent) / BATCH * 1e6


def measure(graph: bytes, values: np.ndarray) -> Cost:
    return Cost(len(graph) / 1000, latency_us(graph, values))


def largest_kb(limits: Limits) -> float:
    return min(limits.size_kb or np.inf, MAX_MODEL_BYTES / 1000)


def worst_excess(graph: bytes, limits: Limits, values: np.ndarray) -> Excess:
    size_kb, cap_kb = len(graph) / 1000, largest_kb(limits)
    excess = Excess(size_kb / cap_kb, f"{size_kb:,.1f} kB against a cap of {cap_kb:,g}")
    if limits.latency_us and excess.ratio <= 1:
        latency = latency_us(graph, values)
        return Excess(latency / limits.latency_us, f"{latency:.2f} µs a sample against a cap of {limits.latency_us:g}")
    return excess
