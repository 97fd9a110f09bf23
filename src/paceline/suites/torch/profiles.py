"""Measures a call's memory and kernel time, and names its kernels, with PyTorch's profiler."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

import torch

from paceline.suites.framework import Call
from paceline.suites.native_output import capture_native_stdout, parse_kernel_names
from paceline.suites.torch import private_api

_BACK_END_PREFIXES = (
    "mkldnn_",
    "_slow_",
    "slow_",
    "thnn_",
    "cudnn_",
    "_nnpack",
    "_scaled_dot_product_",
)


def _profile_events(call: Call, runs: int, ctx: str, memory: bool = False) -> list[Any]:
    """Profile `runs` calls, and return the events in the order that they started."""
    kinds = torch.profiler.ProfilerActivity
    activities = [kinds.CPU, *[kinds.CUDA] * (ctx != "cpu")]
    with torch.profiler.profile(activities=activities, profile_memory=memory) as profile:
        for _ in range(runs):
            call()
    return sorted(private_api.raw_events(profile.profiler), key=lambda event: event_span(event)[0])


def event_span(event: Any) -> tuple[int, int]:
    """Return the start and the duration of a profiler's event, in nanoseconds."""
    if hasattr(event, "start_ns"):
        return event.start_ns(), event.duration_ns()
    return 1000 * event.start_us(), 1000 * event.duration_us()  # before PyTorch 2.4


def _on_device(event: Any) -> bool:
    """Return whether a profiler's event took place on a GPU."""
    return bool(event.device_type() != torch.autograd.DeviceType.CPU)


def peak_bytes(call: Call, ctx: str) -> int:
    """Return the most bytes of tensors that one call holds on `ctx`, beyond its inputs."""
    if ctx != "cpu":
        torch.cuda.reset_peak_memory_stats(ctx)
        before = torch.cuda.memory_allocated(ctx)
        call()
        return int(torch.cuda.max_memory_allocated(ctx) - before)
    try:
        changes = private_api.cpu_memory_changes(call)
    except (AttributeError, ImportError, TypeError):  # a release without the legacy profiler
        events = _profile_events(call, 1, ctx, memory=True)
        changes = [event.nbytes() for event in events if event.name() == "[memory]"]
    return max([0, *itertools.accumulate(changes)])


def kernel_seconds(call: Call, runs: int, ctx: str) -> float:
    """Return the mean seconds of a call in GPU kernels, or on the CPU in outermost operators."""
    total = end = 0
    for event in _profile_events(call, runs, ctx):
        start, length = event_span(event)
        is_kernel = _on_device(event) if ctx != "cpu" else "::" in event.name()
        if is_kernel and start >= end:
            total, end = total + length, start + length
    return total / runs / 1e9


def describe_implementation(call: Call, ctx: str) -> str:
    """Name the back ends and library kernels that a call uses, or `ATen` if there are none."""
    events = _profile_events(call, 1, ctx)
    names = [event.name().replace("aten::", "") for event in events]
    found = [name for name in names if name.startswith(_BACK_END_PREFIXES)]
    found += [event.name().partition("(")[0][:80] for event in events if _on_device(event)]
    found += parse_kernel_names(verbose_output(call, torch.backends.mkldnn, torch.backends.mkl))
    return ", ".join(sorted(set(found))) or "ATen"


def verbose_output(call: Call, *libraries: Any) -> str:
    """Return what a call prints with the verbose mode of these `torch.backends` turned on."""

    def call_verbosely() -> None:
        with contextlib.ExitStack() as verbose:
            for library in libraries:
                with contextlib.suppress(AssertionError, RuntimeError):  # built without it
                    verbose.enter_context(library.verbose(library.VERBOSE_ON))
            call()

    return capture_native_stdout(call_verbosely)
