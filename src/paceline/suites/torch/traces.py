"""The operators that run, with their inputs' shapes, by PyTorch's profiler."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any

import torch

from paceline.suites.framework import Call
from paceline.suites.torch import private_api
from paceline.suites.torch.profiles import span
from paceline.suites.verbose import printed_by

_KERNEL = re.compile(r"_verbose,(?:v\d+,)?([\d.]+),(?:\w+,)?exec,[cg]pu,(?!reorder)\w+,([^,\n]+)")
_USUAL_TYPES = ("float", "long int", "Scalar", "ScalarList", "")


class Trace:
    def __init__(self) -> None:
        # `torch.profiler` would spend seconds on importing the compiler.
        self._profile = torch.autograd.profiler.profile(record_shapes=True, use_kineto=True)
        self._profile.__enter__()

    def kernels(self, call: Call) -> list[tuple[int, str]]:
        """When oneDNN ran which of its implementations."""
        os.environ["ONEDNN_VERBOSE_TIMESTAMP"] = "1"

        def verbosely() -> None:
            library = torch.backends.mkldnn
            with contextlib.ExitStack() as verbose:
                with contextlib.suppress(AssertionError, RuntimeError):  # built without it
                    verbose.enter_context(library.verbose(library.VERBOSE_ON))
                call()

        ran = _KERNEL.findall(printed_by(verbosely))
        return [(round(float(ms) * 1e6), f"oneDNN {kernel}") for ms, kernel in ran]

    def stop(self) -> list[list[Any]]:
        """Each operator's start and length in nanoseconds, name, shapes, layout and node."""
        self._profile.__exit__(None, None, None)
        named = ((event, event.name()) for event in private_api.raw_events(self._profile))
        events = [
            (span(event), name, event)
            for event, name in named
            if "::" in name and not name.startswith(("autograd::", "torch::", "profiler::"))
        ]
        rows, end = [], 0
        for (start, length), name, event in sorted(events, key=lambda e: (e[0][0], -e[0][1])):
            inputs = _inputs(event) if start >= end else ([], "")  # only the outermost are named so
            rows.append([start, length, name, *inputs, ""])
            end = max(end, start + length)
        return rows


def _inputs(event: Any) -> tuple[list[Any], str]:
    shapes = event.shapes()
    strides: list[Any] = getattr(event, "structured_input_strides", list)()
    layouts = [_layout(*each) for each in zip(shapes, strides) if each[0]]
    types = [name.replace("c10::", "") for name in event.dtypes() if name not in _USUAL_TYPES]
    words = dict.fromkeys(filter(None, [*layouts, *(n for n in types if not n.endswith("List"))]))
    return [shape for shape in shapes if shape], ", ".join(words) + " inputs" * bool(words)


def _layout(shape: list[int], strides: list[int]) -> str:
    if len(shape) != len(strides) or not all(isinstance(each, int) for each in strides):
        return ""
    order = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda a: -strides[a])
    if order and strides[order[-1]] != 1:
        return "strided" if strides[order[-1]] else "broadcast"
    if order == sorted(order):
        return ""
    return "channels last" if len(shape) > 3 and order[-1] == 1 else "transposed"
