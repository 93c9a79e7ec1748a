"""Small labelled data with a known answer, and recipes that are quick to run on it."""

import msgspec
import numpy as np

from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.pipeline import fit
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.fit.validation import CrossValidation
from rimewatch_trainer.recipe import Recipe

TELLING = {"Flow Duration", "Total Fwd Packet"}
NOISE = ["Flow IAT Mean", "Flow IAT Max", "Idle Mean", "Active Mean", "Fwd IAT Mean", "Bwd IAT Mean"]
SMALL_XGBOOST = {"kind": "xgboost", "params": {"n_estimators": 4, "max_depth": 3}}


def dataset(values, labels, weights=None, features=None):
    return Dataset(
        values=np.asarray(values, np.float32),
        labels=np.asarray(labels),
        features=features or [f"f{index}" for index in range(np.shape(values)[1])],
        classes=["BENIGN", "PortScan", "DDoS", "Heartbleed"][: max(labels) + 1],
        benign="BENIGN",
        weights=np.ones(len(labels)) if weights is None else np.asarray(weights, float),
    )


def flows(rows=300, classes=3, seed=0):
    """Each of the two telling columns marks one attack class, so three classes need both. They come last."""
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    values = rng.normal(100, 10, (rows, len(NOISE) + 2))
    values[:, -2] += 60 * (labels == 1)
    values[:, -1] += 60 * (labels == 2)
    return dataset(values, labels, features=NOISE + sorted(TELLING))


def recipe(**sections):
    return msgspec.convert({"name": "test", "model": SMALL_XGBOOST} | sections, Recipe)


def fitted(data, budget=None, seed=0, **sections):
    return fit(data, recipe(**sections), CrossValidation(data, 2, seed), seed, budget or Budget(jobs=1))


def write_table(path, data):
    lines = [",".join([*data.features, "Label"])]
    lines += [",".join([*map(str, row), data.classes[y]]) for row, y in zip(data.values, data.labels, strict=True)]
    path.write_text("\n".join(lines) + "\n")
    return path
