"""The ONNX model as a detector."""
