"""Lists a graph's thresholds in its metadata, so that the agent need score alike samples only once."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rimewatch.detect.model.bundle import SPLITS


def with_splits(graph: bytes) -> bytes:
    """Unchanged unless the graph reads its input only through `feature <= threshold`."""
    model = onnx.load_from_string(graph)
    if (splits := _splits(model.graph)) is None:
        return graph
    rows = (" ".join(map(str, np.array(sorted(each), np.float32))) for each in splits)
    helper.set_model_props(model, {SPLITS: ",".join(rows)})
    return model.SerializeToString()


def _splits(graph: onnx.GraphProto) -> list[set[float]] | None:
    count = graph.input[0].type.tensor_type.shape.dim[1].dim_value
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    columns = {graph.input[0].name: np.arange(count)}  # the tensors that hold features as they came
    splits: list[set[float]] = [set() for _ in range(count)]
    for node in graph.node:
        if columns.keys().isdisjoint(node.input):
            continue
        given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Gather" and given.get("axis") == 1 and node.input[1] in constants:
            columns[node.output[0]] = columns[node.input[0]][constants[node.input[1]]]
        elif node.op_type == "TreeEnsembleRegressor" and set(given["nodes_modes"]) <= {b"LEAF", b"BRANCH_LEQ"}:
            nodes = zip(given["nodes_modes"], given["nodes_featureids"], given["nodes_values"], strict=True)
            for mode, feature, threshold in nodes:
                if mode != b"LEAF":
                    splits[columns[node.input[0]][feature]].add(threshold)
        else:
            return None
    return splits
