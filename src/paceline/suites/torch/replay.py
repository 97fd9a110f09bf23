"""Repeats recorded operator calls. This source is copied into each generated suite."""

from __future__ import annotations

import functools
from typing import Any, Callable

import torch


def tensor(
    shape: list[int], strides: list[int], dtype: Any, device: str, low: float, high: float
) -> Any:
    """Return a tensor of seeded random values between `low` and `high`."""
    size = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides))
    seeded = torch.Generator().manual_seed(size)
    if dtype.is_floating_point or dtype.is_complex:
        values = low + (high - low) * torch.rand(max(size, 1), generator=seeded)
    else:
        values = torch.randint(int(low), int(high) + 1, (max(size, 1),), generator=seeded)
    return values.to(device, dtype).as_strided(shape, strides)


def call(operator: Any, /, *arguments: Any, **keywords: Any) -> Callable[[], object]:
    """Return a call of the operator with these arguments."""
    return functools.partial(operator, *arguments, **keywords)


def in_turn(calls: list[tuple[Callable[[], object], int]]) -> Callable[[], object]:
    """Return a call that makes each of these calls so many times."""
    every = [each for each, count in calls for _ in range(count)]

    def run() -> None:
        for each in every:
            each()

    return run if len(every) > 1 else every[0]
