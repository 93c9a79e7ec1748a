"""Makes a bundle of an ONNX model that some other tool wrote, and checks it against the meter."""

import difflib
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest, Scores, open_session
from rimewatch.detect.model.classes import assign_families, squashed
from rimewatch.detect.model.folder import save, with_distribution
from rimewatch.detect.model.headings import meter_name
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import FEATURES, METER_SETTINGS
from rimewatch.meter.layout import Rows

log = logging.getLogger(__name__)

FLOATS = ("tensor(float)", "tensor(double)")
BENIGN_NAMES = ("benign", "normal", "0")
SUM_TOLERANCE = 1e-3


class Description(NamedTuple):
    """What an ONNX file does not say of itself."""

    name: str
    features: list[str]
    classes: list[str]
    benign: str
    scores: Scores
    mapping: Mapping[str, str]
    counting: Any = None


def meter_features(names: Sequence[str]) -> list[str]:
    """The catalogue's spelling of each name. A column that a dataset has twice ends in `.1`, as pandas reads it."""
    features = []
    for name in names:
        if not (feature := meter_name(name.removesuffix(".1"))):
            known = {squashed(each): each for each in FEATURES}
            close = difflib.get_close_matches(squashed(name), known, 1)
            raise InputError(
                f"the meter has no feature {name!r}" + "".join(f"; did you mean {known[it]!r}?" for it in close)
            )
        if feature in features and not name.endswith(".1"):
            raise InputError(f"the feature {name!r} is named twice")
        features.append(feature)
    return features


def benign_class(classes: Sequence[str], named: str | None) -> str:
    if len(classes) < 2 or len(set(classes)) < len(classes):
        raise InputError(f"a model needs two classes or more, each named once, not: {', '.join(classes)}")
    found = [name for name in classes if squashed(name) in ([squashed(named)] if named else BENIGN_NAMES)]
    if len(found) != 1:
        raise InputError(f"say with --benign which class is no attack, of {', '.join(classes)}")
    return found[0]


def adopt(folder: Path, graph: bytes, said: Description, trial: Rows, benign_rows: Rows | None) -> Bundle:
    """Write the bundle, with the graph unchanged. It must give probabilities for the `trial` rows."""
    try:
        session = open_session(graph)
    except Exception as error:  # onnxruntime's errors share no narrower base
        if "ZipMap" in str(error) and "double" in str(error):
            raise InputError("onnxruntime cannot run a ZipMap of doubles; convert it with a float32 example") from None
        raise InputError(f"not an ONNX model that onnxruntime can load: {str(error).splitlines()[0]}") from None
    feed = _feed(session, trial, len(said.features))
    try:
        given = dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))
    except Exception as error:
        raise InputError(f"the model fails on the meter's rows: {str(error).splitlines()[0]}") from None
    families, family_of = assign_families(said.classes, said.benign, said.mapping, said.features)
    if numbered := [family.name for family in families if family.name.lstrip("-").isdigit()]:
        log.warning("alerts will name the family %s; to call it something, name the classes or map them", numbered[0])
    typical = np.zeros(len(said.features)) if benign_rows is None else np.median(benign_rows, axis=0)
    manifest = Manifest(
        name=said.name,
        features=said.features,
        classes=said.classes,
        benign=said.benign,
        families=families,
        family_of=family_of,
        scores=said.scores,
        output=_output(given, said.classes, len(trial)),
        typical=typical.tolist(),
        typical_measured=benign_rows is not None,
        sha256=hashlib.sha256(graph).hexdigest(),
        counting=said.counting,
        meter=dict(METER_SETTINGS),
    )
    bundle = save(folder, graph, manifest)
    _check_order(given, said.classes, bundle.score(trial))
    return bundle if benign_rows is None else with_distribution(bundle, benign_rows)


def _feed(session: Any, trial: Rows, width: int) -> dict[str, Rows]:
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in FLOATS or len(inputs[0].shape) != 2:
        found = ", ".join(f"{each.type} {each.shape}" for each in inputs[:3])
        raise InputError(
            f"the model must take one input of floats [rows, features], but takes {len(inputs)}: {found}; "
            "convert it with an array as the example, not a DataFrame"
        )
    rows, columns = inputs[0].shape
    if isinstance(rows, int):
        raise InputError(f"the model takes exactly {rows} rows at a time; export it with that dimension left open")
    if isinstance(columns, int) and columns != width:
        raise InputError(f"the model reads {columns} features, but {width} are named")
    return {inputs[0].name: trial.astype(np.float32 if inputs[0].type == FLOATS[0] else float)}


def _output(given: Mapping[str, Any], classes: list[str], rows: int) -> str:
    """The name of the output that holds the classes' probabilities."""
    cause = "the model gives no probabilities, only labels"
    for name, values in given.items():
        if isinstance(values, list) and isinstance(values[0], dict):
            if isinstance(next(iter(values[0])), str) and set(values[0]) != set(classes):
                raise InputError(f"the model's classes are {', '.join(values[0])}, not {', '.join(classes)}")
            values = np.array([list(row.values()) for row in values])
        if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or values.shape[:1] != (rows,):
            continue
        width = values.size // rows
        if values.ndim > 2 or max(width, 2) != len(classes):
            cause = f"the model gives {width} scores for each row, but {len(classes)} classes are named"
        elif not (np.abs(values - 0.5) <= 0.5 + SUM_TOLERANCE).all() or (
            width > 1 and np.abs(values.sum(axis=1) - 1).max() > SUM_TOLERANCE
        ):
            cause = f"the model's output {name!r} is not probabilities; end it in a softmax, or calibrate it"
        else:
            return name
    raise InputError(cause)


def _check_order(given: Mapping[str, Any], classes: list[str], probabilities: Rows) -> None:
    """A model that also gives its verdict by name shows whether the classes were listed in its order."""
    clear = np.diff(np.sort(probabilities)[:, -2:]).ravel() > SUM_TOLERANCE
    for labels in given.values():
        if isinstance(labels, np.ndarray) and labels.dtype.kind == "O" and labels.size == len(probabilities):
            for label, place in zip(labels.ravel()[clear], probabilities[clear].argmax(axis=1), strict=True):
                if label != classes[place]:
                    raise InputError(f"the model's class number {place + 1} is {label!r}, not {classes[place]!r}")
