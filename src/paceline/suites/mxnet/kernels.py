"""The shared kernels that MXNet has an operator for."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import mxnet as mx

from paceline.suites import shapes
from paceline.suites.framework import Entry, Framework, LeftOut, Work
from paceline.suites.native_output import parse_kernel_names
from paceline.suites.tensors import Tensor

# MXNet has no switch for oneDNN's verbose output, apart from a variable that is read at start-up.
# So one call is made in a new process.
_ONE_CALL = """
import json, sys, mxnet as mx
name, sizes, settings, dtype = json.loads(sys.argv[1])
getattr(mx.nd, name)(*(mx.nd.ones(s, dtype=dtype) for s in sizes), **settings).wait_to_read()
"""
_BLAS = {"BLAS_MKL": "MKL", "BLAS_OPEN": "OpenBLAS", "BLAS_APPLE": "Accelerate"}


def entries(framework: Framework, dtype: str) -> Iterator[Entry]:
    """Yield a case for each of the shared kernels that this framework has."""
    for kernel in shapes.kernels():
        if kernel.name in ("gemm", "gemv", "conv2d", "softmax"):
            yield kernel.entry(dtype, functools.partial(_build, framework, kernel, dtype))


def _operator_and_arguments(
    name: str, p: dict[str, Any]
) -> tuple[str, dict[str, list[int]], dict[str, Any]]:
    """Return the operator for a kernel with the params `p`, its inputs' shapes and its settings."""
    if name == "conv2d":
        channels, window = p["channels"], p["window"]
        image = [p["batch"], channels, p["size"], p["size"]]
        return (
            "Convolution",
            {"data": image, "weight": [channels, channels, window, window]},
            {
                "kernel": [window] * 2,
                "pad": [window // 2] * 2,
                "num_filter": channels,
                "no_bias": True,
            },
        )
    if name == "softmax":
        return "softmax", {"data": [p["rows"], p["columns"]]}, {}
    return "dot", {"lhs": [p["m"], p["k"]], "rhs": [p["k"], p.get("n", 1)]}, {}


def _build(framework: Framework, kernel: shapes.Kernel, dtype: str) -> Work:
    """Create a kernel's inputs, and return its call."""
    if dtype not in ("float32", "float64") and (dtype != "float16" or framework.ctx == "cpu"):
        raise LeftOut(f"MXNet has no {dtype} kernels on {framework.ctx}")
    name, sizes, settings = _operator_and_arguments(kernel.name, kernel.params)
    tensors = {
        key: framework.tensor(Tensor(size, dtype), seed)
        for seed, (key, size) in enumerate(sizes.items())
    }
    work = framework.forward(name, framework.forms(name)[0], {**tensors, **settings})
    if framework.ctx != "cpu":
        return work
    describe = functools.partial(
        _describe_implementation, name, list(sizes.values()), settings, dtype
    )
    return work._replace(implementation=describe)


def _describe_implementation(
    name: str, sizes: list[list[int]], settings: dict[str, Any], dtype: str
) -> str:
    """Name the BLAS or the oneDNN kernels that an operator uses on the CPU."""
    if name == "dot":
        features = mx.runtime.Features()
        return next((blas for flag, blas in _BLAS.items() if features.is_enabled(flag)), "BLAS")
    printed = subprocess.run(
        [sys.executable, "-c", _ONE_CALL, json.dumps([name, sizes, settings, dtype])],
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join(sys.path),  # the same MXNet as here
            "DNNL_VERBOSE": "1",
            "MKLDNN_VERBOSE": "1",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return ", ".join(sorted(set(parse_kernel_names(printed)))) or "MXNet's own"
