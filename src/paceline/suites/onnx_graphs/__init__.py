"""Kernels and models as ONNX graphs, for the frameworks that load them."""
