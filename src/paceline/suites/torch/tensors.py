"""Seeded tensors without NumPy, which PyTorch does not need."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from paceline.suites.framework import Call, Unavailable
from paceline.suites.tensors import Tensor, values

_SMALL, _LARGE = 2**16, 2**20  # elements


class _Source:
    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self.array, self.arange, self.eye = torch.tensor, torch.arange, torch.eye
        self.log, self.tril = torch.log, torch.tril

    def uniform(self, shape: Sequence[int]) -> Any:
        return torch.rand(shape, generator=self._generator, dtype=torch.float64)

    def sort(self, tensor: Any) -> Any:
        return tensor.sort().values


def torch_dtype(name: str) -> Any:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise Unavailable(f"PyTorch has no dtype {name}")
    return dtype


def _drawn(spec: Tensor, seed: int) -> Any:
    return values(spec, _Source(seed)).to(torch_dtype(spec.dtype)).contiguous()


# Most operators share a few inputs, and drawing them takes longer than timing does.
_small, _large = functools.lru_cache(maxsize=512)(_drawn), functools.lru_cache(maxsize=4)(_drawn)


def make_tensor(spec: Tensor, seed: int, device: str) -> Any:
    spec = spec._replace(shape=tuple(spec.shape), bound=tuple(spec.bound))
    size = math.prod(spec.shape)
    draw = _small if size <= _SMALL else _large if size <= _LARGE else _drawn
    tensor = draw(spec._replace(strided=False, strides=()), seed)
    if spec.strides:
        storage = torch.zeros(spec.storage_size, dtype=tensor.dtype, device=device)
        view = storage.as_strided(spec.shape, spec.strides)
        view[spec.distinct] = tensor[spec.distinct].to(device)
        return view
    tensor = tensor.to(device, copy=True)
    return tensor.repeat_interleave(2, dim=-1)[..., ::2] if spec.strided else tensor


def synchronized(call: Call, ctx: str) -> Call:
    """Wrap `call` so that it returns only once the device `ctx` has computed its tensors."""
    if ctx == "cpu":
        return call

    def call_and_wait() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    return call_and_wait
