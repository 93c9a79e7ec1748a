"""A user's fitted scikit-learn, XGBoost or LightGBM estimator as a graph, by those libraries' own converters."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import polars as pl
from lightgbm import LGBMClassifier
from onnx.numpy_helper import from_array, to_array
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, RobustScaler, StandardScaler
from xgboost import XGBClassifier

from rimewatch.errors import InputError
from rimewatch_trainer.export.ensemble import rounded_down
from rimewatch_trainer.export.graph import Graph

_OPSETS = {"": 15, "ai.onnx.ml": 3}  # old enough for every onnxruntime that the agent accepts

Split = tuple[int, int, float]  # a tree's number, a feature's place and the threshold

for _kind, _converter in ((XGBClassifier, convert_xgboost), (LGBMClassifier, convert_lightgbm)):
    update_registered_converter(
        _kind,
        _kind.__name__,
        calculate_linear_classifier_output_shapes,
        _converter,
        options={"nocl": [True, False], "zipmap": [True, False]},
    )


@dataclass
class Native:
    """The estimator, as the parity check wants it."""

    estimator: Any
    features: list[str]
    precision: type[np.floating]  # of the rows that it was fitted on, in which a scaler then computes

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        first = next(_steps(self.estimator))
        if isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_"):  # it may choose by name
            named = pl.DataFrame(values.astype(self.precision), list(first.feature_names_in_), orient="row")
            return self.estimator.predict_proba(named)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return self.estimator.predict_proba(values.astype(self.precision))


def convert(estimator: Any, features: int, precision: type[np.floating] = np.float64) -> bytes:
    """A graph with the input and the output `probabilities` that our own have."""
    if not hasattr(estimator, "predict_proba") or not hasattr(estimator, "classes_"):
        raise InputError(f"{type(estimator).__name__} is not a fitted classifier with predict_proba")
    estimator = copy.deepcopy(estimator)
    if isinstance(estimator, Pipeline):  # the converter fails on a step that a search has switched off
        estimator.steps = [(name, step) for name, step in estimator.steps if step not in (None, "passthrough")]
    *steps, last = _steps(estimator)
    for step in steps:
        if isinstance(step, ColumnTransformer):
            _choose_by_place(step)
    for member in (last, *getattr(last, "estimators_", ())):  # of a vote or a stack
        if isinstance(member, XGBClassifier):
            member.get_booster().feature_names = None  # the converter reads a feature's place off its default name
    # Scaling that rounds otherwise than it did in the fit would put rows on the other side of a tree's threshold.
    division = {"div": "div" if precision is np.float32 else "div_cast"}
    options = {id(step): division for step in steps if isinstance(step, StandardScaler | RobustScaler | MaxAbsScaler)}
    try:
        model = convert_sklearn(
            estimator,
            "rimewatch",
            [(Graph.input, FloatTensorType([None, features]))],
            target_opset=_OPSETS,
            options=options | {id(last): {"zipmap": False}},
        )
    except (RuntimeError, ValueError, TypeError, NotImplementedError, NameError) as error:
        raise InputError(
            f"skl2onnx cannot convert this {type(estimator).__name__}: {str(error).splitlines()[0]}"
        ) from None
    _restore_centres(model, steps)
    if isinstance(last, LGBMClassifier):
        _round_down(model, _lightgbm_splits(last))
    elif isinstance(last, HistGradientBoostingClassifier):
        _round_down(model, _histogram_splits(last))
    return model.SerializeToString()


def _steps(estimator: Any) -> Iterator[Any]:
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _steps(step)
    else:
        yield estimator
        for _, part, _ in estimator.transformers_ if isinstance(estimator, ColumnTransformer) else ():
            yield from _steps(part)


def _choose_by_place(step: ColumnTransformer) -> None:
    """The graph's one input has no column names."""
    places = {name: place for place, name in enumerate(getattr(step, "feature_names_in_", ()))}
    step.transformers_ = [
        (
            name,
            part,
            columns if isinstance(columns, slice) else [places.get(it, it) for it in np.ravel(columns).tolist()],
        )
        for name, part, columns in step.transformers_
    ]


def _restore_centres(model: onnx.ModelProto, steps: list[Any]) -> None:
    """The converter subtracts in float64 as asked, but rounds what it subtracts to float32 first."""
    centres = [it for step in steps for name in ("mean_", "center_") if (it := getattr(step, name, None)) is not None]
    exact = {centre.astype(np.float32).astype(float).tobytes(): centre.astype(float) for centre in centres}
    for tensor in model.graph.initializer:
        if tensor.data_type == tensor.DOUBLE and (centre := exact.get(to_array(tensor).tobytes())) is not None:
            tensor.CopyFrom(from_array(centre.reshape(tensor.dims), tensor.name))


def _lightgbm_splits(estimator: LGBMClassifier) -> Iterator[Split]:
    for number, tree in enumerate(estimator.booster_.dump_model()["tree_info"]):
        nodes = [tree["tree_structure"]]
        while nodes:
            if "threshold" in (node := nodes.pop()) and node["decision_type"] == "<=":
                yield number, node["split_feature"], node["threshold"]
                nodes += node["left_child"], node["right_child"]


def _histogram_splits(estimator: HistGradientBoostingClassifier) -> Iterator[Split]:
    for number, tree in enumerate(tree for trees in estimator._predictors for tree in trees):
        for node in tree.nodes[tree.nodes["is_leaf"] == 0]:
            yield number, int(node["feature_idx"]), node["num_threshold"]


def _round_down(model: onnx.ModelProto, exact_splits: Iterable[Split]) -> None:
    """The converters round a float64 threshold to the nearest float32, which may be a value that should go right."""
    lowered: dict[Split, float] = {}
    for tree, feature, threshold in exact_splits:
        exact = np.array(threshold).clip(-1e38, 1e38)
        lowered[tree, feature, float(np.float32(exact))] = float(rounded_down(exact))
    for ensemble in (node for node in model.graph.node if node.op_type.startswith("TreeEnsemble")):
        parts = {attribute.name: attribute for attribute in ensemble.attribute}
        thresholds = parts["nodes_values"].floats
        splits = zip(parts["nodes_treeids"].ints, parts["nodes_featureids"].ints, thresholds, strict=True)
        thresholds[:] = [lowered.get(split, split[-1]) for split in splits]
