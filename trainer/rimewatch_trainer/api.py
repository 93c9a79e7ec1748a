"""Rimewatch from Python: captures to a DataFrame, and a DataFrame or a fitted estimator to a bundle.

These four functions are the public interface; docs/training/python.md describes them.
What cannot be used raises `InputError`.
"""

import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from rimewatch.detect.model.bundle import Scores
from rimewatch.detect.model.folder import check_output, replacing
from rimewatch.detect.model.foreign import Description, adopt, benign_class, meter_features
from rimewatch.detect.model.headings import counting_of, meter_name
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import COUNTINGS
from rimewatch.text import printable
from rimewatch_trainer.captures.flows import SNAPSHOT_TIME, frame
from rimewatch_trainer.rehearsal import rehearse

__all__ = ["InputError", "bundle", "flows", "snapshots", "train"]

Place = str | PathLike[str]


def flows(*captures: Place | Iterable[Place], context: bool = False) -> pl.DataFrame:
    """A row for each flow, as `rimewatch flows --drop-copies` writes them. A manifest gives labelled rows."""
    return frame(_paths(captures), snapshots=False, context=context)


def snapshots(*captures: Place | Iterable[Place]) -> pl.DataFrame:
    """A row for each look that the agent takes at an open flow, with its context. A manifest gives labelled rows."""
    return frame(_paths(captures), snapshots=True, context=True)


def train(
    table: pl.DataFrame,
    out: Place,
    *,
    features: Sequence[str] = (),
    label: str | None = None,
    benign: Sequence[str] = (),
    families: Mapping[str, str] | None = None,
    benign_captures: Place | Iterable[Place] = (),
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
    steps = msgspec.structs.replace(steps, features=_names(features) or steps.features)
    mapping = tuple(f"{name}={family}" for name, family in (families or {}).items())
    options = TrainOptions(seed=seed, budget=Budget(), table=TableOptions(label, tuple(_names(benign)), map=mapping))
    quiet = _paths([benign_captures])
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
    counting: str | None = None,
) -> Path:
    """Write a bundle of a fitted scikit-learn, XGBoost or LightGBM classifier, or a Pipeline that ends in one.

    The export must agree with the estimator on every row of `table`, from `flows`, `snapshots` or a CIC dataset.
    Its headings tell how it was counted, unless `counting` does.
    `features` and `classes` are in the estimator's order, and default to the names that it was fitted with.
    """
    from rimewatch_trainer.export.checks import ParityError, check_parity, run_onnx
    from rimewatch_trainer.export.estimators import Native, convert

    estimator = getattr(estimator, "best_estimator_", estimator)  # of GridSearchCV and its kin
    from_pandas = not isinstance(table, pl.DataFrame | pl.LazyFrame)  # scikit-learn reads Polars' float32 as float64
    table, columns = _polars(table), _names(features) or _names(getattr(estimator, "feature_names_in_", ()))
    if not columns:
        raise InputError("the estimator was fitted without column names, so give `features`")
    own = meter_features(columns)
    if counting not in (None, "rimewatch", *COUNTINGS):
        raise InputError(f"`counting` is {counting!r}, and none of rimewatch, {', '.join(COUNTINGS)}")
    counting = None if counting == "rimewatch" else counting or counting_of(filter(meter_name, table.columns))
    for place, (fitted, name) in enumerate(zip(getattr(estimator, "feature_names_in_", ()), own, strict=False), 1):
        if meter_name(fitted) not in (None, name):
            raise InputError(f"the estimator's feature number {place} is {fitted!r}, not {name!r}")
    rows = _rows(table, own)
    if (width := getattr(estimator, "n_features_in_", len(own))) != len(own):
        raise InputError(f"the estimator reads {width} features, but {len(own)} are named")
    precision = np.float32 if from_pandas and rows.dtype == np.float32 else np.float64
    graph, values = convert(estimator, len(own), precision), rows.astype(np.float32, order="C")
    names = _names(classes) or _names(estimator.classes_)
    probabilities = run_onnx(graph, values)
    try:
        check_parity(Native(estimator, own, precision), probabilities, values)
    except ParityError as error:
        hint = "; if it scales for trees, which need no scaler, leave that out or use StandardScaler"
        raise ParityError(f"{error}{hint if hasattr(estimator, 'steps') else ''}") from None
    said = Description(
        Path(out).resolve().name, own, names, benign_class(names, benign), _scores(table), families or {}, counting
    )
    quiet = values[probabilities.argmax(axis=1) == names.index(said.benign)]
    with replacing(Path(out)) as folder:
        draft = adopt(folder, graph, said, values[:: len(values) // 1000 + 1], quiet if len(quiet) else None)
        rehearsal = rehearse(draft)
    if counting:
        print(f"Its features will be counted as in the CIC datasets ({counting}).", file=sys.stderr)
    print(*map(printable, rehearsal.lines()), sep="\n", file=sys.stderr)
    return Path(out)


def _polars(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect()
    try:
        return pl.from_pandas(table)
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(
            f"the table must be a Polars or pandas DataFrame with one type in each column: {error}"
        ) from None


def _rows(table: pl.DataFrame, features: list[str]) -> np.ndarray:
    """The table may spell the features in any way that the estimator may."""
    spelt = {meter_name(name): name for name in reversed(table.columns)}
    if missing := [name for name in features if name not in spelt] or ["any rows"] * table.is_empty():
        raise InputError(f"the table lacks {', '.join(missing)}")
    chosen = [table[spelt[name]] for name in features]  # CIC-IDS2017 has one of them twice
    for column in chosen:
        if not column.dtype.is_numeric() or not np.isfinite(column.to_numpy()).all():
            raise InputError(f"{column.name!r} has cells that are no finite number; the meter writes -1 for those")
    return pl.DataFrame({str(place): column for place, column in enumerate(chosen)}).to_numpy()


def _names(given: Iterable[Any]) -> list[str]:
    """One name is not a sequence of letters, and NumPy's strings cannot be written to a manifest."""
    return [given] if isinstance(given, str) else [str(name) for name in given]


def _paths(given: Iterable[Place | Iterable[Place]]) -> list[Path]:
    return [Path(path) for each in given for path in ([each] if isinstance(each, str | PathLike) else each)]


def _scores(table: pl.DataFrame) -> Scores:
    return "snapshots" if SNAPSHOT_TIME in table.columns else "flows"
