"""PyTorch's kernels, through its native bindings, with outputs in place where they allow it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch

from paceline.suites import shapes
from paceline.suites.framework import Entry, LeftOut, Work
from paceline.suites.tensors import Tensor
from paceline.suites.torch import profiles
from paceline.suites.torch.tensors import make_tensor, synchronised


def entries(ctx: str, dtype: str) -> Iterator[Entry]:
    """Yield a case for each of the shared kernels that this framework has."""
    for kernel in shapes.kernels():
        yield kernel.entry(dtype, functools.partial(_build, ctx, kernel, dtype))


def _build(ctx: str, kernel: shapes.Kernel, dtype: str) -> Work:
    """Create a kernel's inputs, and return its call."""
    if dtype not in shapes.ITEM_BYTES:
        raise LeftOut(f"it does not run in {dtype}")

    def tensors(*sizes: list[int]) -> list[Any]:
        return [make_tensor(Tensor(shape, dtype), seed, ctx) for seed, shape in enumerate(sizes)]

    p = kernel.params
    if kernel.name in ("gemm", "gemv"):
        columns = [p["n"]] if "n" in p else []
        a, b, out = tensors([p["m"], p["k"]], [p["k"], *columns], [p["m"], *columns])
        call = functools.partial(torch.mm if columns else torch.mv, a, b, out=out)
    elif kernel.name == "conv2d":
        image = [p["batch"], p["channels"], p["size"], p["size"]]
        weights = [p["channels"], p["channels"], p["window"], p["window"]]
        call = functools.partial(torch.conv2d, *tensors(image, weights), padding=p["window"] // 2)
    elif kernel.name == "attention":
        shape = [p["batch"], p["heads"], p["length"], p["width"]]
        attend = torch.nn.functional.scaled_dot_product_attention
        call = functools.partial(attend, *tensors(shape, shape, shape))
    else:
        call = functools.partial(torch.softmax, *tensors([p["rows"], p["columns"]]), -1)
    timed = synchronised(call, ctx)
    return Work(timed, None, functools.partial(profiles.describe_implementation, timed, ctx))
