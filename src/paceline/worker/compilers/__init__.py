"""Watches what PyTorch and JAX compile for a case."""
