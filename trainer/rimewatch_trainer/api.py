"""Rimewatch from Python: captures to a DataFrame, and a DataFrame or a fitted estimator to a bundle.

These four functions are the public interface; docs/python.md describes them. What cannot be used raises `InputError`.
"""

import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from rimewatch.detect.model.bundle import Scores
from rimewatch.detect.model.classes import squashed
from rimewatch.detect.model.folder import check_output, replacing
from rimewatch.detect.model.foreign import Description, adopt, benign_class, meter_features
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch_trainer.captures.flows import SNAPSHOT_TIME, frame

__all__ = ["InputError", "bundle", "flows", "snapshots", "train"]

Place = str | PathLike[str]


def flows(*captures: Place, context: bool = False) -> pl.DataFrame:
    """A row for each flow, as `rimewatch flows --drop-copies` writes them. A manifest gives labelled rows."""
    return frame([Path(capture) for capture in captures], snapshots=False, context=context)


def snapshots(*captures: Place) -> pl.DataFrame:
    """A row for each look that the agent takes at an open flow, with its context. A manifest gives labelled rows."""
    return frame([Path(capture) for capture in captures], snapshots=True, context=True)


def train(
    table: pl.DataFrame,
    out: Place,
    *,
    features: Sequence[str] = (),
    label: str | None = None,
    benign: Sequence[str] = (),
    families: Mapping[str, str] | None = None,
    benign_captures: Sequence[Place] = (),
    recipe: Place = "default",
    seed: int = 0,
) -> dict[str, Any]:
    """Train on the rows as `rimewatch train` does on a file, write the bundle, and return its metrics."""
    from rimewatch_trainer.captures.on_tables import train_on_tables
    from rimewatch_trainer.fit.options import TrainOptions
    from rimewatch_trainer.fit.trials import Budget
    from rimewatch_trainer.recipe import load_recipe
    from rimewatch_trainer.tables.options import TableOptions

    check_output(Path(out))
    table, steps = _polars(table), load_recipe(Path(recipe))
    steps = msgspec.structs.replace(steps, features=list(features) or steps.features)
    mapping = tuple(f"{name}={family}" for name, family in (families or {}).items())
    options = TrainOptions(seed=seed, budget=Budget(), table=TableOptions(label, tuple(benign), map=mapping))
    quiet = [Path(capture) for capture in benign_captures]
    with tempfile.TemporaryDirectory() as scratch:
        table.write_parquet(path := Path(scratch) / "DataFrame.parquet")
        return train_on_tables([path], Path(out), steps, options, quiet, _scores(table))


def bundle(
    estimator: Any,
    table: pl.DataFrame,
    out: Place,
    *,
    features: Sequence[str] = (),
    classes: Sequence[str] = (),
    benign: str | None = None,
    families: Mapping[str, str] | None = None,
) -> Path:
    """Write a bundle of a fitted scikit-learn, XGBoost or LightGBM classifier, or a Pipeline that ends in one.

    The export must agree with the estimator on every row of `table`, which comes from `flows` or `snapshots`.
    `features` and `classes` are in the estimator's order, and default to the names that it was fitted with.
    """
    from rimewatch_trainer.export.checks import check_parity, run_onnx
    from rimewatch_trainer.export.estimators import Native, convert

    table, columns = _polars(table), list(features) or list(getattr(estimator, "feature_names_in_", ()))
    if not columns:
        raise InputError("the estimator was fitted without column names, so give `features`")
    own = meter_features(columns)
    spelt = {squashed(name): name for name in FEATURES}
    for place, (fitted, name) in enumerate(zip(getattr(estimator, "feature_names_in_", ()), own, strict=False), 1):
        if spelt.get(squashed(fitted), name) != name:
            raise InputError(f"the estimator's feature number {place} is {fitted!r}, not {name!r}")
    if missing := [name for name in own if name not in table.columns] or ["any rows"] * table.is_empty():
        raise InputError(f"the table lacks {', '.join(missing)}")
    if (width := getattr(estimator, "n_features_in_", len(own))) != len(own):
        raise InputError(f"the estimator reads {width} features, but {len(own)} are named")
    graph, values = convert(estimator, len(own)), table.select(own).to_numpy().astype(np.float32, order="C")
    names = list(classes) or [str(name) for name in estimator.classes_]
    probabilities = run_onnx(graph, values)
    check_parity(Native(estimator, own), probabilities, values)
    said = Description(
        Path(out).resolve().name, own, names, benign_class(names, benign), _scores(table), families or {}
    )
    quiet = values[probabilities.argmax(axis=1) == names.index(said.benign)]
    with replacing(Path(out)) as folder:
        adopt(folder, graph, said, values[:: len(values) // 1000 + 1], quiet if len(quiet) else None)
    return Path(out)


def _polars(table: Any) -> pl.DataFrame:
    """pandas is taken too, column by column, which needs no pyarrow."""
    if isinstance(table, pl.DataFrame):
        return table
    columns = {str(name): table[name].to_numpy() for name in table.columns}
    return pl.DataFrame({name: it.astype(str) if it.dtype.kind == "O" else it for name, it in columns.items()})


def _scores(table: pl.DataFrame) -> Scores:
    return "snapshots" if SNAPSHOT_TIME in table.columns else "flows"
