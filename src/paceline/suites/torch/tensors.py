"""Creates seeded tensors without NumPy, which may not be installed, and waits for their device."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from paceline.suites.framework import Call, Unavailable
from paceline.suites.tensors import Tensor, generate_values

_SMALL, _LARGE = 2**16, 2**20  # elements


class _TensorFunctions:
    """PyTorch's version of the functions that `generate_values` needs."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self.array, self.arange, self.eye = torch.tensor, torch.arange, torch.eye
        self.log, self.tril = torch.log, torch.tril

    def uniform(self, shape: Sequence[int]) -> Any:
        return torch.rand(shape, generator=self._generator, dtype=torch.float64)

    def sort(self, tensor: Any) -> Any:
        return tensor.sort().values


def torch_dtype(name: str) -> Any:
    """Return the dtype called `name`, or raise `Unavailable`."""
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise Unavailable(f"PyTorch has no dtype {name}")
    return dtype


def _draw(spec: Tensor, seed: int) -> Any:
    """Return a dense CPU tensor with the values that `spec` and `seed` give."""
    return generate_values(spec, _TensorFunctions(seed)).to(torch_dtype(spec.dtype)).contiguous()


# Most operators share a few inputs, and drawing them takes longer than timing does.
_draw_small, _draw_large = (
    functools.lru_cache(maxsize=512)(_draw),
    functools.lru_cache(maxsize=4)(_draw),
)


def make_tensor(spec: Tensor, seed: int, device: str) -> Any:
    """Create the tensor that `spec` describes on `device`, with values drawn from `seed`."""
    spec = spec._replace(shape=tuple(spec.shape), bound=tuple(spec.bound))
    size = math.prod(spec.shape)
    draw = _draw_small if size <= _SMALL else _draw_large if size <= _LARGE else _draw
    tensor = draw(spec._replace(strided=False, strides=()), seed)
    if spec.strides:
        storage = torch.zeros(spec.storage_size, dtype=tensor.dtype, device=device)
        view = storage.as_strided(spec.shape, spec.strides)
        view[spec.distinct] = tensor[spec.distinct].to(device)
        return view
    tensor = tensor.to(device, copy=True)
    return tensor.repeat_interleave(2, dim=-1)[..., ::2] if spec.strided else tensor


def synchronised(call: Call, ctx: str) -> Call:
    """Wrap `call` so that it returns only once the device `ctx` has computed its tensors."""
    if ctx == "cpu":
        return call

    def call_and_wait() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    # The worker times this instead, and waits once for many calls.
    call_and_wait.launch = call  # type: ignore[attr-defined]
    return call_and_wait
