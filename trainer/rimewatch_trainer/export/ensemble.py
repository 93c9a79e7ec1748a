"""Decision trees as one ONNX operator.

The libraries' converters are not used. They round LightGBM's thresholds to the nearest float32, and misplace a
two-class XGBoost's starting score when its first tree is a bare leaf.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rimewatch_trainer.export.graph import Graph


class Tree(NamedTuple):
    """Arrays by node, the root first. A row goes left if its feature is at most the threshold."""

    left: np.ndarray  # negative at a leaf
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray  # [nodes, outputs]; read at leaves only

    @property
    def splits(self) -> bool:
        return bool(self.left[0] >= 0)


def visits(trees: Sequence[Tree], values: np.ndarray) -> np.ndarray:
    """For each tree, the mean number of its nodes that a row passes, the leaf included."""
    left, right, feature, threshold = (np.concatenate(column) for column in list(zip(*trees, strict=True))[:4])
    roots = np.cumsum([0] + [len(tree.left) for tree in trees[:-1]])
    rows, tree = np.indices((len(values), len(trees))).reshape(2, -1)
    node, passed = roots[tree], np.zeros(len(trees))
    while len(node):
        passed += np.bincount(tree, minlength=len(trees))
        inner = left[node] >= 0
        rows, tree, node = rows[inner], tree[inner], node[inner]
        node = roots[tree] + np.where(values[rows, feature[node]] <= threshold[node], left[node], right[node])
    return passed / len(values)


def write_sums(graph: Graph, x: str, trees: Sequence[Tree]) -> str:
    """For each output, the sum of the leaves that a row reaches."""
    left, right, feature, threshold, value = (np.concatenate(column) for column in zip(*trees, strict=True))
    tree = np.concatenate([np.full(len(each.left), number) for number, each in enumerate(trees)])
    node = np.concatenate([np.arange(len(each.left)) for each in trees])
    leaf = left < 0
    votes = leaf[:, None] & (value != 0)  # most leaves hold one class, and the zeros would be most of the file
    votes[leaf.argmax(), 0] = True  # an attribute cannot be empty
    voter, output = np.nonzero(votes)
    return graph.op(
        "TreeEnsembleRegressor",
        x,
        domain="ai.onnx.ml",
        n_targets=value.shape[1],
        nodes_treeids=tree.tolist(),
        nodes_nodeids=node.tolist(),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(leaf, 0, feature).tolist(),
        nodes_values=np.where(leaf, 0, rounded_down(threshold)).tolist(),
        nodes_truenodeids=np.where(leaf, 0, left).tolist(),
        nodes_falsenodeids=np.where(leaf, 0, right).tolist(),
        target_treeids=tree[voter].tolist(),
        target_nodeids=node[voter].tolist(),
        target_ids=output.tolist(),
        target_weights=value[voter, output].astype(float).tolist(),
    )


def write_boosted(graph: Graph, x: str, trees: Sequence[Tree], start: np.ndarray) -> str:
    """Probabilities from a booster's sums. With two classes there is one sum, the second class's log-odds."""
    # A tree that never splits adds the same to every row. A heavily pruned booster has mostly such trees.
    kept = [tree for tree in trees[1:] if tree.splits]
    start = start + sum(tree.value[0] for tree in trees[1:] if not tree.splits)
    # Not the operator's own `base_values`, which onnxruntime leaves out of an output that got no vote.
    sums = graph.op("Add", write_sums(graph, x, [trees[0], *kept]), start.astype(np.float32))
    if len(start) == 1:
        sums = graph.op("Mul", sums, np.array([0, 1], np.float32))
    return graph.op("Softmax", sums)


def for_output(values: np.ndarray, output: int, outputs: int) -> np.ndarray:
    """A boosted tree adds to one output only."""
    return np.outer(values, np.arange(outputs) == output).astype(np.float32)


def rounded_down(exact: np.ndarray) -> np.ndarray:
    """The float32 nearest to a double threshold may be the very value that should go right."""
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
