"""The shared kernels, as XLA compiles them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Callable

import jax

from paceline.suites import shapes
from paceline.suites.framework import Entry, Framework, LeftOut, Work
from paceline.suites.jax.compiling import Program
from paceline.suites.tensors import Tensor


def entries(framework: Framework, dtype: str) -> Iterator[Entry]:
    """Yield a case for each of the shared kernels that this framework has."""
    for kernel in shapes.kernels():
        yield kernel.entry(dtype, functools.partial(_build, framework, kernel, dtype))


def _build(framework: Framework, kernel: shapes.Kernel, dtype: str) -> Work:
    """Create a kernel's inputs, and return its call."""
    if "float" not in dtype:
        raise LeftOut(f"the kernels are for floats, not {dtype}")
    function, sizes = _function_and_shapes(kernel.name, kernel.params)
    tensors = [framework.tensor(Tensor(size, dtype), seed) for seed, size in enumerate(sizes)]
    return Program(function, tensors).work()


def _function_and_shapes(
    name: str, p: dict[str, Any]
) -> tuple[Callable[..., Any], list[list[int]]]:
    """Return the JAX function for a kernel with the params `p`, and its inputs' shapes."""
    if name == "gemm":
        return jax.numpy.matmul, [[p["m"], p["k"]], [p["k"], p["n"]]]
    if name == "gemv":
        return jax.numpy.matmul, [[p["m"], p["k"]], [p["k"]]]
    if name == "conv2d":
        image = [p["batch"], p["channels"], p["size"], p["size"]]
        weights = [p["channels"], p["channels"], p["window"], p["window"]]
        return lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"), [image, weights]
    if name == "attention" and hasattr(jax.nn, "dot_product_attention"):
        return jax.nn.dot_product_attention, [[p["batch"], p["length"], p["heads"], p["width"]]] * 3
    if name == "softmax":
        return jax.nn.softmax, [[p["rows"], p["columns"]]]
    raise LeftOut("this JAX does not have it")
