"""Calls a user's PyTorch module for inference, on the device that was asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Callable

import torch

from paceline.suites.adapters import open_framework
from paceline.suites.framework import Call
from paceline.suites.own_models.model import TorchModel
from paceline.suites.tensors import Tensor
from paceline.suites.torch.tensors import make_tensor, synchronised


def use_device(ctx: str) -> None:
    """Make `ctx` the current device, or raise `Unavailable` if it is not there."""
    if ctx != "cpu":
        open_framework("torch", ctx)


def wait_for(ctx: str) -> None:
    """Wait until the device has done all its work."""
    if ctx != "cpu":
        torch.cuda.synchronize(ctx)


def seeded_floats(shape: Sequence[int], seed: int, ctx: str, dtype: str) -> Any:
    return make_tensor(Tensor(shape, dtype), seed, ctx)


def moved(value: Any, ctx: str, dtype: Any) -> Any:
    """Return a possibly nested input on the device, with its floats in `dtype` if that is set."""
    if isinstance(value, torch.Tensor):
        return value.to(ctx, dtype if dtype and value.is_floating_point() else value.dtype)
    if type(value) in (list, tuple):
        return type(value)(moved(item, ctx, dtype) for item in value)
    if isinstance(value, Mapping):
        return {key: moved(item, ctx, dtype) for key, item in value.items()}
    return value


def inference_call(model: TorchModel, ctx: str, select: Callable[[Any], Any] | None = None) -> Call:
    """Return a call that makes one forward pass and waits for it. `select` picks its outputs."""
    module, args, kwargs = model

    def call() -> Any:
        with torch.inference_mode():
            outputs = module(*args, **kwargs)
        return select(outputs) if select else outputs

    return synchronised(call, ctx)
