"""Capping, scaling and image encodings. Each step can run on an array or write itself into the ONNX graph.

Both forms work in double precision and round once, at the end. A tree's thresholds sit exactly on training values,
so a difference in the last bit of a float32 would send a row down another branch.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.export.graph import DOUBLE, FLOAT, Graph
from rimewatch_trainer.recipe import Prepare

SIDE = 16
PIXELS = SIDE * SIDE
CHUNK_ROWS = 20_000  # bounds the memory that double precision takes


class Step(Protocol):
    def apply(self, x: np.ndarray) -> np.ndarray: ...

    def write(self, graph: Graph, x: str) -> str: ...


@dataclass
class Clip:
    low: np.ndarray
    high: np.ndarray

    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, self.low, self.high)

    def write(self, graph: Graph, x: str) -> str:
        return graph.op("Min", graph.op("Max", x, self.low), self.high)


@dataclass
class Rescale:
    origin: np.ndarray
    unit: np.ndarray

    def apply(self, x: np.ndarray) -> np.ndarray:
        return (x - self.origin) / self.unit

    def write(self, graph: Graph, x: str) -> str:
        return graph.op("Div", graph.op("Sub", x, self.origin), self.unit)


class SignedLog:
    def apply(self, x: np.ndarray) -> np.ndarray:
        return np.sign(x) * np.log(np.abs(x) + 1)

    def write(self, graph: Graph, x: str) -> str:
        return graph.op("Mul", graph.op("Sign", x), graph.op("Log", graph.op("Add", graph.op("Abs", x), 1.0)))


@dataclass
class Tab2Img:
    """Features laid out in a square by their correlation with the label, and resized: one linear map."""

    mix: np.ndarray  # [features, pixels]

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x @ self.mix

    def write(self, graph: Graph, x: str) -> str:
        return graph.op("MatMul", x, self.mix)


@dataclass
class AngularField:
    """cos(a + b) = cos a cos b - sin a sin b. Resizing is linear, so it can be done before the products are."""

    rows: np.ndarray  # [features, pixels]: each feature's part in the pixel's row
    columns: np.ndarray

    def apply(self, x: np.ndarray) -> np.ndarray:
        cosines, sines = ((v @ self.rows) * (v @ self.columns) for v in (x, np.sqrt(1 - x * x)))
        return _without_dust(cosines - sines)

    def write(self, graph: Graph, x: str) -> str:
        sine = graph.op("Sqrt", graph.op("Sub", 1.0, graph.op("Mul", x, x)))
        cosines, sines = (
            graph.op("Mul", graph.op("MatMul", v, self.rows), graph.op("MatMul", v, self.columns)) for v in (x, sine)
        )
        return graph.op("Sub", graph.op("Add", graph.op("Sub", cosines, sines), _COARSE), _COARSE)


_COARSE = 2.0**22


def _without_dust(x: np.ndarray) -> np.ndarray:
    """Round to 1e-9. Where two terms cancel, only rounding error is left, and that differs between libraries."""
    return (x + _COARSE) - _COARSE


@dataclass
class Preparation:
    steps: list[Step]

    def apply(self, values: np.ndarray) -> np.ndarray:
        if not self.steps:
            return values
        chunks = []
        for x in np.array_split(values, len(values) // CHUNK_ROWS + 1):
            x = x.astype(np.float64)
            for step in self.steps:
                x = step.apply(x)
            chunks.append(x.astype(np.float32))
        return np.concatenate(chunks)

    def write(self, graph: Graph, x: str) -> str:
        if not self.steps:
            return x
        x = graph.op("Cast", x, to=DOUBLE)
        for step in self.steps:
            x = step.write(graph, x)
        return graph.op("Cast", x, to=FLOAT)


def fit_preparation(settings: Prepare, data: Dataset, pixels: Sequence[int] | None = None) -> Preparation:
    steps: list[Step] = []
    x = data.values

    def then(step: Step) -> None:
        nonlocal x
        steps.append(step)
        x = Preparation(steps).apply(data.values)

    if settings.cap_z:
        mean, deviation = _moments(x, data.weights)
        then(Clip(mean - settings.cap_z * deviation, mean + settings.cap_z * deviation))
    if settings.scale == "log":
        then(SignedLog())
    if settings.scale in ("standard", "log"):
        mean, deviation = _moments(x, data.weights)
        then(Rescale(mean, np.where(np.ptp(x, axis=0) > 0, deviation, 1)))
    if settings.scale == "minmax" or settings.image != "none":
        low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
        then(Rescale(low, np.where(high > low, high - low, 1)))
    if settings.image != "none":
        then(Clip(np.zeros(1), np.ones(1)))
        steps.append(IMAGES[settings.image](x, data, np.arange(PIXELS) if pixels is None else np.array(pixels)))
    return Preparation(steps)


def _moments(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = np.array([np.average(column.astype(float), weights=weights) for column in x.T])
    variance = [np.average((column - centre) ** 2, weights=weights) for column, centre in zip(x.T, mean, strict=True)]
    return mean, np.sqrt(variance)


def _resizing(size: int) -> np.ndarray:
    """[size, SIDE]: linear interpolation between the centres of cells."""
    centres = (np.arange(SIDE) + 0.5) * size / SIDE - 0.5
    return np.array([np.interp(centres, np.arange(size), cell) for cell in np.eye(size)])


def tab2img_cell(rank: int) -> tuple[int, int]:
    """The row and column, from 0, of the feature with this rank, from 1. The square grows from its corner."""
    side = math.ceil(math.sqrt(rank))
    short = side * side - rank
    return (side - short // 2 - 1, side - 1) if short % 2 == 0 else (side - 1, side - (short + 1) // 2 - 1)


def _tab2img(x: np.ndarray, data: Dataset, pixels: np.ndarray) -> Step:
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    mean, deviation = _moments(x, data.weights)
    label = (data.labels - np.average(data.labels, weights=data.weights)) * data.weights
    correlation = np.array([label @ (x[:, index] - mean[index]) / deviation[index] for index in varying])
    resizing = _resizing(max(1, math.ceil(math.sqrt(len(varying)))))
    mix = np.zeros((x.shape[1], PIXELS))
    for rank, feature in enumerate(varying[np.argsort(-correlation, kind="stable")], 1):
        row, column = tab2img_cell(rank)
        mix[feature] = np.outer(resizing[row], resizing[column]).ravel()
    return Tab2Img(mix[:, pixels])


def _angular_field(x: np.ndarray, data: Dataset, pixels: np.ndarray) -> Step:
    resizing = _resizing(x.shape[1])
    return AngularField(resizing[:, pixels // SIDE], resizing[:, pixels % SIDE])


IMAGES: dict[str, Callable[[np.ndarray, Dataset, np.ndarray], Step]] = {"tab2img": _tab2img, "gaf": _angular_field}
