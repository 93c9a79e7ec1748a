"""XGBoost, LightGBM and Random Forest."""

import json
from abc import abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, ClassVar

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import RandomForestClassifier

from rimewatch_trainer.export.ensemble import Tree, for_output, visits, write_boosted, write_sums
from rimewatch_trainer.export.graph import Graph
from rimewatch_trainer.fit.balance import Weighted
from rimewatch_trainer.fit.models.base import Classifier, Stage, logarithms
from rimewatch_trainer.recipe import Range, Space

FEWEST_TREES = 10
MOST_STAGES = 24
TRACED_ROWS = 200  # whose paths through the trees stand for all


class Trees(Classifier):
    estimator: Any

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        return self.estimator.predict_proba(values)

    def importance(self) -> np.ndarray:
        return self.estimator.feature_importances_

    @abstractmethod
    def trees(self) -> list[Tree]:
        """Round by round."""

    @abstractmethod
    def sums(self, values: np.ndarray, first: int, end: int) -> np.ndarray:
        """[rows, outputs]: what these rounds add. The starting score counts as part of round 0."""

    def scores(self, sums: np.ndarray) -> np.ndarray:
        """With two classes a booster has one sum, the second class's log-odds."""
        return sums if sums.shape[1] > 1 else sums * np.array([0, 1], np.float32)

    def stages(self, values: np.ndarray) -> Iterator[Stage]:
        trees, rounds = self.trees(), self.params["n_estimators"]
        written = np.array([tree.splits for tree in trees]) | (np.arange(len(trees)) == 0)
        nodes = np.cumsum(written * [len(tree.left) for tree in trees])
        work = np.cumsum(written * visits(trees, values[:: len(values) // TRACED_ROWS + 1]))
        ends = range(1, rounds + 1) if rounds <= MOST_STAGES else np.geomspace(1, rounds, MOST_STAGES).round()
        sums, first = self.sums(values, 0, 1), 1
        each = 1 if isinstance(self, Forest) else sums.shape[1]
        for end in sorted(set(map(int, ends))):
            if first < end and first * each < len(trees):  # LightGBM stops when nothing is left to split
                sums = sums + self.sums(values, first, end)
            first, last = end, min(end * each, len(trees)) - 1
            yield Stage({"n_estimators": end}, self.scores(sums), nodes[last] / nodes[-1], work[last])

    @classmethod
    def shrunk(cls, params: dict[str, Any], share: float) -> dict[str, Any] | None:
        """Fewer trees, which learn faster to make up for it, then shallower ones, and last fewer still."""
        params = cls.defaults | params
        trees = max(FEWEST_TREES, int(params["n_estimators"] * share))
        if trees < params["n_estimators"]:
            if "learning_rate" in params:
                rate = params["learning_rate"]
                params["learning_rate"] = max(rate, min(0.5, rate * params["n_estimators"] / trees))
            return params | {"n_estimators": trees}
        depth = params["max_depth"] if 0 < (params["max_depth"] or 0) < 16 else 16
        if depth > 1:
            return params | {"max_depth": depth - 1}
        stumps = params["n_estimators"]
        return params | {"n_estimators": max(1, int(stumps * share))} if stumps > 1 else None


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

    def trees(self) -> list[Tree]:
        model = json.loads(self.estimator.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]
        outputs = max(model["tree_info"]) + 1
        trees = []
        for tree, output in zip(model["trees"], model["tree_info"], strict=True):
            left, right, feature = (np.array(tree[key]) for key in ("left_children", "right_children", "split_indices"))
            numbers = np.array(tree["split_conditions"], np.float32)  # a split's threshold, or a leaf's value
            below = np.nextafter(numbers, np.float32(-np.inf))  # XGBoost goes left on less, not on equal
            trees.append(Tree(left, right, feature, below, for_output(numbers, output, outputs)))
        return trees

    def sums(self, values: np.ndarray, first: int, end: int) -> np.ndarray:
        booster = self.estimator.get_booster()
        outputs = self.estimator.n_classes_ if self.estimator.n_classes_ > 2 else 1
        start = np.zeros((len(values), outputs), np.float32) if first else None
        sums = booster.inplace_predict(values, iteration_range=(first, end), predict_type="margin", base_margin=start)
        return sums.reshape(len(values), outputs)

    def write(self, graph: Graph, x: str) -> str:
        booster, trees = self.estimator.get_booster(), self.trees()
        # How the starting score is stored differs between releases, so it is read off a prediction.
        row = xgboost.DMatrix(np.zeros((1, booster.num_features()), np.float32))
        leaves = booster.predict(row, pred_leaf=True, iteration_range=(0, 1)).ravel().astype(int)
        margins = booster.predict(row, output_margin=True, iteration_range=(0, 1)).ravel()
        start = margins - sum(tree.value[leaf] for tree, leaf in zip(trees, leaves, strict=False))
        return write_boosted(graph, x, trees, start)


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

    def trees(self) -> list[Tree]:
        booster = self.estimator.booster_
        outputs = booster.num_model_per_iteration()
        texts = booster.model_to_string().split("end of trees")[0].split("\nTree=")[1:]
        return [_lightgbm_tree(text, number % outputs, outputs) for number, text in enumerate(texts)]

    def sums(self, values: np.ndarray, first: int, end: int) -> np.ndarray:
        sums = self.estimator.booster_.predict(
            values, start_iteration=first, num_iteration=end - first, raw_score=True, num_threads=self.threads
        )
        return sums.reshape(len(values), -1)

    def write(self, graph: Graph, x: str) -> str:
        return write_boosted(graph, x, self.trees(), np.zeros(self.estimator.booster_.num_model_per_iteration()))


def _lightgbm_tree(text: str, output: int, outputs: int) -> Tree:
    """LightGBM numbers splits and leaves apart, and points to leaf n as ~n. Here the leaves follow the splits."""
    lines = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    left, right, feature = (np.array(lines[key].split(), int) for key in ("left_child", "right_child", "split_feature"))
    threshold, leaves = (np.array(lines[key].split(), float) for key in ("threshold", "leaf_value"))
    splits = len(left)
    left, right = (np.where(child < 0, splits + ~child, child) for child in (left, right))
    left, right, feature, threshold = (
        np.append(part, [-1] * len(leaves)) for part in (left, right, feature, threshold)
    )
    return Tree(left, right, feature, threshold, for_output(np.append(np.zeros(splits), leaves), output, outputs))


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

    def trees(self) -> list[Tree]:
        members = [member.tree_ for member in self.estimator.estimators_]
        return [
            Tree(it.children_left, it.children_right, it.feature, it.threshold, it.value[:, 0].astype(np.float32))
            for it in members
        ]

    def sums(self, values: np.ndarray, first: int, end: int) -> np.ndarray:
        return np.sum([member.predict_proba(values) for member in self.estimator.estimators_[first:end]], axis=0)

    def scores(self, sums: np.ndarray) -> np.ndarray:
        return logarithms(sums)

    def write(self, graph: Graph, x: str) -> str:
        trees = self.trees()
        return graph.op("Div", write_sums(graph, x, trees), np.array([len(trees)], np.float32))
