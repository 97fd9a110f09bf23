"""ONNX Runtime: every ONNX operator as a one-node model, kernels, models and the user's files."""
