"""A bundle made by hand, for tests that should not depend on the shipped model."""

import hashlib

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rimewatch.detect.model.bundle import Manifest
from rimewatch.detect.model.families import class_family


def tiny_bundle(folder, features=("pair_dead_ports_1m", "sweep_dead_hosts_1m"), family="scan", limit=20, **fields):
    """Calls a sample `family` when its features add up to more than `limit`."""
    weights = np.array([[0, 1]] * len(features), np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["features", "weights", "bias"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(features)])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, [None, 2])],
        [
            numpy_helper.from_array(weights, "weights"),
            numpy_helper.from_array(np.array([0, -limit - 0.5], np.float32), "bias"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8).SerializeToString()
    manifest = Manifest(
        **{
            "name": "tiny",
            "features": list(features),
            "classes": ["benign", family],
            "benign": "benign",
            "families": [class_family(family, 1)],
            "scores": "snapshots",
            "typical": [0.0] * len(features),
            "sha256": hashlib.sha256(model).hexdigest(),
        }
        | fields
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model)
    (folder / "manifest.json").write_bytes(msgspec.json.encode(manifest))
    return folder
