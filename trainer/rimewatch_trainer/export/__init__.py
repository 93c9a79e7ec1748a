"""The ONNX graph, its check against the native model, and the bundle around it."""
