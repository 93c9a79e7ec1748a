"""Builds an ONNX graph a node at a time."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
_OPSETS = {"": 15, "ai.onnx.ml": 1}  # old enough for every onnxruntime that the agent accepts


class Graph:
    input = "features"

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | np.ndarray | float, outputs: int = 1, **attributes: Any) -> str:
        """Add a node, whose inputs are earlier results or constants, and return the name of its last output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        results = [f"{kind}{len(self._nodes)}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[-1]

    def finish(self, probabilities: str, features: int, classes: int) -> bytes:
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [probabilities], ["probabilities"])],
            "rimewatch",
            [helper.make_tensor_value_info(self.input, FLOAT, [None, features])],
            [helper.make_tensor_value_info("probabilities", FLOAT, [None, classes])],
            self._constants,
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _constant(self, value: np.ndarray | float) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self._constants)}"))
        return self._constants[-1].name
