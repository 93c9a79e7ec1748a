"""XGBoost, LightGBM and Random Forest."""

import re
from collections.abc import Collection
from typing import Any, ClassVar

import lightgbm
import numpy as np
import onnx
import xgboost
from sklearn.ensemble import RandomForestClassifier

from rimewatch_trainer.balance import Weighted
from rimewatch_trainer.graph import OPSETS, Graph
from rimewatch_trainer.models.base import Classifier
from rimewatch_trainer.recipe import Range, Space

FEWEST_TREES = 10


class Trees(Classifier):
    estimator: Any

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        return self.estimator.predict_proba(values)

    def importance(self) -> np.ndarray:
        return self.estimator.feature_importances_

    @classmethod
    def shrunk(cls, params: dict[str, Any], share: float) -> dict[str, Any] | None:
        """Fewer trees, which learn faster to make up for it, and after that shallower ones."""
        params = cls.defaults | params
        trees = max(FEWEST_TREES, int(params["n_estimators"] * share))
        if trees < params["n_estimators"]:
            if "learning_rate" in params:
                rate = params["learning_rate"]
                params["learning_rate"] = max(rate, min(0.5, rate * params["n_estimators"] / trees))
            return params | {"n_estimators": trees}
        depth = params["max_depth"] if 0 < (params["max_depth"] or 0) < 16 else 16
        return params | {"max_depth": depth - 1} if depth > 1 else None


def _adopt(converted: onnx.ModelProto, graph: Graph, x: str) -> str:
    """Take only the trees from a converter's graph, and drop the attributes that hold nothing but defaults."""
    (node,) = (node for node in converted.graph.node if node.op_type == "TreeEnsembleClassifier")
    for attribute in list(node.attribute):
        if attribute.name in ("nodes_hitrates", "nodes_missing_value_tracks_true"):  # the meter never gives NaN
            node.attribute.remove(attribute)
    return graph.add(node, [x], outputs=2)


class XGBoost(Trees):
    defaults: ClassVar = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.3}
    space: ClassVar[Space] = {
        "learning_rate": Range(low=0.01, high=1.0),
        "min_child_weight": Range(low=0.0, high=10.0),
        "max_depth": Range(low=3, high=10),
        "subsample": Range(low=0.5, high=1.0),
        "colsample_bytree": Range(low=0.5, high=1.0),
        "n_estimators": Range(low=50, high=300),
        "reg_alpha": Range(low=1e-9, high=100.0, log=True),
        "reg_lambda": Range(low=1e-9, high=100.0, log=True),
    }

    @classmethod
    def parameters(cls) -> Collection[str]:
        more = "gamma max_bin max_leaves max_delta_step grow_policy colsample_bylevel colsample_bynode scale_pos_weight"
        return [*cls.space, *more.split(), "base_score"]

    def fit(self, rows: Weighted) -> None:
        self.estimator = xgboost.XGBClassifier(
            **self.params,
            monotone_constraints=tuple(self.monotone) if any(self.monotone) else None,
            importance_type="total_gain",
            random_state=self.seed,
            n_jobs=self.threads,
        ).fit(rows.values, rows.labels, sample_weight=rows.weights)

    def write(self, graph: Graph, x: str) -> str:
        from onnxmltools.convert import convert_xgboost
        from onnxmltools.convert.common.data_types import FloatTensorType

        types = [("x", FloatTensorType([None, len(self.monotone)]))]
        return _adopt(convert_xgboost(self.estimator, initial_types=types, target_opset=OPSETS[""]), graph, x)


class LightGBM(Trees):
    # Without the last two, one step on a rare class can be huge, and the model never recovers.
    defaults: ClassVar = {
        "n_estimators": 100,
        "max_depth": -1,
        "learning_rate": 0.1,
        "reg_lambda": 1.0,
        "min_child_weight": 0.1,
    }
    space: ClassVar[Space] = {
        "num_leaves": Range(low=15, high=127),
        "max_depth": Range(low=3, high=12),
        "learning_rate": Range(low=0.01, high=0.3, log=True),
        "n_estimators": Range(low=50, high=300),
        "min_child_samples": Range(low=5, high=100),
        "colsample_bytree": Range(low=0.5, high=1.0),
    }

    @classmethod
    def parameters(cls) -> Collection[str]:
        more = "subsample subsample_freq reg_alpha min_split_gain max_bin max_delta_step extra_trees"
        return [*cls.space, *cls.defaults, *more.split()]

    def fit(self, rows: Weighted) -> None:
        self.estimator = lightgbm.LGBMClassifier(
            **self.params,
            monotone_constraints=self.monotone if any(self.monotone) else None,
            importance_type="gain",
            deterministic=True,
            force_col_wise=True,
            random_state=self.seed,
            n_jobs=self.threads,
            verbose=-1,
        ).fit(rows.values, rows.labels, sample_weight=rows.weights)

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        scores = np.asarray(self.estimator.booster_.predict(values, num_threads=self.threads))
        return scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])

    def write(self, graph: Graph, x: str) -> str:
        from onnxmltools.convert import convert_lightgbm
        from onnxmltools.convert.common.data_types import FloatTensorType

        text = re.sub(r"(?m)^threshold=(.+)$", _rounded_down, self.estimator.booster_.model_to_string())
        booster = lightgbm.Booster(model_str=re.sub(r"tree_sizes=.*\n", "", text))
        types = [("x", FloatTensorType([None, len(self.monotone)]))]
        return _adopt(convert_lightgbm(booster, initial_types=types, target_opset=OPSETS[""], zipmap=False), graph, x)


def _rounded_down(line: re.Match[str]) -> str:
    """LightGBM's thresholds are doubles, and the nearest float32 may be the very value that should go right."""
    exact = np.array(line[1].split(), float)
    nearest = exact.astype(np.float32)
    lower = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    return "threshold=" + " ".join(map(repr, lower.tolist()))


class Forest(Trees):
    defaults: ClassVar = {"n_estimators": 100, "max_depth": None}
    space: ClassVar[Space] = {
        "n_estimators": [100, 200, 500],
        "max_depth": [None, 10, 20, 30],
        "min_samples_split": [2, 5, 10, 20],
        "min_samples_leaf": [1, 2, 4, 8],
        "max_features": [None, "sqrt", "log2"],
    }

    @classmethod
    def parameters(cls) -> Collection[str]:
        return [*cls.space, "criterion", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha"]

    def fit(self, rows: Weighted) -> None:
        self.estimator = RandomForestClassifier(**self.params, random_state=self.seed, n_jobs=self.threads)
        self.estimator.fit(rows.values, rows.labels, sample_weight=rows.weights)

    def write(self, graph: Graph, x: str) -> str:
        from skl2onnx import to_onnx

        example = np.zeros((1, len(self.monotone)), np.float32)
        converted = to_onnx(self.estimator, example, target_opset=OPSETS, options={"zipmap": False})
        return _adopt(_without_empty_votes(converted), graph, x)


def _without_empty_votes(converted: onnx.ModelProto) -> onnx.ModelProto:
    """Every leaf lists every class, though most leaves hold one. Those zeros are most of a forest's size."""
    (node,) = (node for node in converted.graph.node if node.op_type == "TreeEnsembleClassifier")
    fields = {attribute.name: attribute for attribute in node.attribute}
    if len(fields["classlabels_int64s"].ints) > 2:  # with two classes the runtime expects one vote in every leaf
        weights = np.array(fields["class_weights"].floats)
        fields["class_weights"].floats[:] = weights[weights > 0].tolist()
        for name in ("class_ids", "class_nodeids", "class_treeids"):
            fields[name].ints[:] = np.array(fields[name].ints)[weights > 0].tolist()
    return converted
