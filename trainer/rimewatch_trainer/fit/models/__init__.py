"""The classifiers. Each learns from weighted rows, and can write itself into an ONNX graph."""
