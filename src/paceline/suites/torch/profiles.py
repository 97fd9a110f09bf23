"""What PyTorch's profiler knows about a call: its memory, its time in kernels, and their names."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

import torch

from paceline.suites.framework import Call
from paceline.suites.torch import private_api
from paceline.suites.verbose import kernels_in, printed_by

_CHOICES = ("mkldnn_", "_slow_", "slow_", "thnn_", "cudnn_", "_nnpack", "_scaled_dot_product_")


def _events(call: Call, runs: int, ctx: str, memory: bool = False) -> list[Any]:
    kinds = torch.profiler.ProfilerActivity
    activities = [kinds.CPU, *[kinds.CUDA] * (ctx != "cpu")]
    with torch.profiler.profile(activities=activities, profile_memory=memory) as profile:
        for _ in range(runs):
            call()
    return sorted(private_api.raw_events(profile.profiler), key=lambda event: span(event)[0])


def span(event: Any) -> tuple[int, int]:
    if hasattr(event, "start_ns"):
        return event.start_ns(), event.duration_ns()
    return 1000 * event.start_us(), 1000 * event.duration_us()  # before PyTorch 2.4


def _on_device(event: Any) -> bool:
    return bool(event.device_type() != torch.autograd.DeviceType.CPU)


def peak_bytes(call: Call, ctx: str) -> int:
    if ctx != "cpu":
        torch.cuda.reset_peak_memory_stats(ctx)
        held = torch.cuda.memory_allocated(ctx)
        call()
        return int(torch.cuda.max_memory_allocated(ctx) - held)
    try:
        changes = private_api.cpu_memory_changes(call)
    except (AttributeError, ImportError, TypeError):  # a release without the legacy profiler
        events = _events(call, 1, ctx, memory=True)
        changes = [event.nbytes() for event in events if event.name() == "[memory]"]
    return max([0, *itertools.accumulate(changes)])


def kernel_seconds(call: Call, runs: int, ctx: str) -> float:
    """The device's kernels, or on the processor the outermost operators, without Python."""
    total = end = 0
    for event in _events(call, runs, ctx):
        start, length = span(event)
        is_kernel = _on_device(event) if ctx != "cpu" else "::" in event.name()
        if is_kernel and start >= end:
            total, end = total + length, start + length
    return total / runs / 1e9


def implementation(call: Call, ctx: str) -> str:
    events = _events(call, 1, ctx)
    names = [event.name().replace("aten::", "") for event in events]
    found = [name for name in names if name.startswith(_CHOICES)]
    found += [event.name().partition("(")[0][:80] for event in events if _on_device(event)]
    with contextlib.ExitStack() as verbose:

        def traced() -> None:
            for library in (torch.backends.mkldnn, torch.backends.mkl):
                with contextlib.suppress(AssertionError, RuntimeError):  # built without it
                    verbose.enter_context(library.verbose(library.VERBOSE_ON))
            call()

        found += kernels_in(printed_by(traced))
    return ", ".join(sorted(set(found))) or "ATen"
