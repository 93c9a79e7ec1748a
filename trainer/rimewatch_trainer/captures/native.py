"""What a bundle carries so that it can be retrained without the captures behind it.

`trees.json` holds each family's XGBoost model, and `rows.npz` feature rows from our own origins only.
"""

import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xgboost

from rimewatch.detect.model.bundle import Bundle
from rimewatch.errors import InputError
from rimewatch_trainer.captures.committee import Committee, yielding
from rimewatch_trainer.captures.examples import Examples
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.fit.balance import thin
from rimewatch_trainer.fit.models.trees import XGBoost
from rimewatch_trainer.fit.predictor import Predictor
from rimewatch_trainer.fit.prepare import Preparation

FORMAT = 1
TREES, ROWS = FILES = "trees.json", "rows.npz"
MOST_ROWS = 60_000


class Member(msgspec.Struct):
    features: list[str]
    params: dict[str, Any]
    monotone: list[int]
    booster: msgspec.Raw


class Trees(msgspec.Struct):
    format: int
    members: list[Member]


def own_rows(examples: Examples, own_origins: Collection[str]) -> Examples:
    assert examples.data.groups is not None
    examples = examples.rows(np.isin(examples.data.groups, list(own_origins)))
    kept, weights = thin(examples.data.labels, examples.data.weights, MOST_ROWS, 0)
    order = np.argsort(kept)  # neighbours are alike, so they compress well
    examples = examples.rows(kept[order])
    return replace(examples, data=replace(examples.data, weights=weights[order]))


def save(folder: Path, committee: Committee, examples: Examples) -> None:
    """Writes nothing for a model that `load` could not put together again."""
    members = []
    for member in committee.members:
        model = member.classifier
        if not isinstance(model, XGBoost) or member.preparation.steps:
            return
        booster = msgspec.Raw(bytes(model.estimator.get_booster().save_raw("json")))
        members.append(Member(member.features, model.params, model.monotone, booster))
    data = examples.data.columns(committee.features)
    if len(np.unique(data.labels)) <= len(members):
        return
    (folder / TREES).write_bytes(msgspec.json.encode(Trees(FORMAT, members)))
    np.savez_compressed(
        folder / ROWS,
        values=np.asfortranarray(data.values.round(2)),
        labels=data.labels.astype(np.uint8),
        weights=data.weights.astype(np.float32),
        runs=examples.runs.astype(np.uint32),
    )


def load(bundle: Bundle) -> tuple[Committee, Examples]:
    folder, manifest = bundle.folder, bundle.manifest
    if not all((folder / name).is_file() for name in FILES):
        raise InputError(f"{folder}: cannot be retrained, as it lacks {' and '.join(FILES)}")
    try:
        trees = msgspec.json.decode((folder / TREES).read_bytes(), type=Trees)
        if trees.format != FORMAT:
            raise InputError(f"{folder / TREES}: format {trees.format}; this release reads format {FORMAT}")
        committee = Committee([_predictor(member) for member in trees.members], yielding(manifest.classes[1:]))
        with np.load(folder / ROWS) as rows:
            values, labels, weights, runs = (rows[name] for name in ("values", "labels", "weights", "runs"))
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder}: damaged training files: {str(error).splitlines()[0]}") from None
    data = Dataset(
        values=np.ascontiguousarray(values),
        labels=labels.astype(int),
        features=manifest.features,
        classes=manifest.classes,
        benign=manifest.benign,
        weights=weights.astype(float),
    )
    return committee, Examples(data, runs.astype(int), runs.astype(int))


def _predictor(member: Member) -> Predictor:
    model = XGBoost(member.params, member.monotone, seed=0, threads=1)
    model.estimator = xgboost.XGBClassifier()
    model.estimator.load_model(bytearray(member.booster))
    return Predictor(member.features, Preparation([]), model, np.eye(2, dtype=np.float32))
