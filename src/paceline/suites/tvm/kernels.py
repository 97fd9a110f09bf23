"""The shared kernels from TOPI's definitions, each compiled to one function."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from tvm import te, topi

from paceline.suites import shapes
from paceline.suites.framework import Entry, LeftOut, Work
from paceline.suites.numpy_tensors import make_array
from paceline.suites.tensors import Tensor
from paceline.suites.tvm.compiling import Primitive

_MAX_FLOPS = 2e10


def entries(dtype: str) -> Iterator[Entry]:
    """Yield a case for each of the shared kernels that this framework has."""
    for kernel in shapes.kernels():
        yield kernel.entry(dtype, functools.partial(_build, kernel, dtype))


def _build(kernel: shapes.Kernel, dtype: str) -> Work:
    """Create a kernel's inputs, and return its call."""
    if dtype not in ("float16", "float32", "float64"):
        raise LeftOut(f"its kernels are not built for {dtype}")
    if kernel.flops > _MAX_FLOPS:
        raise LeftOut("untuned, one call would take about a minute or more")
    tensors = _DEFINITIONS[kernel.name](
        functools.partial(te.placeholder, dtype=dtype), **kernel.params
    )
    *inputs, output = ([int(size) for size in tensor.shape] for tensor in tensors)
    arrays = [make_array(Tensor(shape, dtype), seed) for seed, shape in enumerate(inputs)]
    return Primitive(te.create_prim_func(tensors), [*arrays, np.zeros(output, dtype)]).work()


def _gemm(placeholder: Any, m: int, n: int, k: int) -> list[Any]:
    """Define a matrix product, and return its inputs followed by its output."""
    a, b = placeholder((m, k)), placeholder((k, n))
    return [a, b, topi.matmul(a, b)]


def _gemv(placeholder: Any, m: int, k: int) -> list[Any]:
    """Define a matrix-vector product, and return its inputs followed by its output."""
    return _gemm(placeholder, m, 1, k)


def _conv2d(placeholder: Any, batch: int, channels: int, size: int, window: int) -> list[Any]:
    """Define a convolution, and return its inputs followed by its output."""
    x, weights = (
        placeholder((batch, channels, size, size)),
        placeholder((channels, channels, window, window)),
    )
    return [x, weights, topi.nn.conv2d_nchw(x, weights, 1, window // 2, 1)]


def _attention(placeholder: Any, batch: int, heads: int, length: int, width: int) -> list[Any]:
    """Define attention, and return its inputs followed by its output."""
    query, key, value = (placeholder((batch * heads, length, width)) for _ in range(3))
    scores = topi.nn.batch_matmul(query, key, transpose_b=True)
    shares = topi.nn.softmax(topi.multiply(scores, te.const(width**-0.5, scores.dtype)))
    return [query, key, value, topi.nn.batch_matmul(shares, value, transpose_b=False)]


def _softmax(placeholder: Any, rows: int, columns: int) -> list[Any]:
    """Define a softmax, and return its input followed by its output."""
    x = placeholder((rows, columns))
    return [x, topi.nn.softmax(x)]


_DEFINITIONS: dict[str, Any] = {
    "gemm": _gemm,
    "gemv": _gemv,
    "conv2d": _conv2d,
    "attention": _attention,
    "softmax": _softmax,
}
