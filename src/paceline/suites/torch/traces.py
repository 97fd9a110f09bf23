"""Records the operators that run, and their inputs' shapes, with PyTorch's profiler."""

from __future__ import annotations

import os
import re
from typing import Any

import torch

from paceline.suites.framework import Call
from paceline.suites.torch import private_api
from paceline.suites.torch.profiles import event_span, verbose_output

_KERNEL = re.compile(r"_verbose,(?:v\d+,)?([\d.]+),(?:\w+,)?exec,[cg]pu,(?!reorder)\w+,([^,\n]+)")
_USUAL_TYPES = ("float", "long int", "Scalar", "ScalarList", "")


class Trace:
    """Profiles PyTorch's operators from its creation until `stop`."""

    def __init__(self) -> None:
        # `torch.profiler` would spend seconds on importing the compiler.
        self._profile = torch.autograd.profiler.profile(record_shapes=True, use_kineto=True)
        self._profile.__enter__()

    def kernels(self, call: Call) -> list[tuple[int, str]]:
        """Make one call, and return the start in nanoseconds and name of each oneDNN kernel."""
        os.environ["ONEDNN_VERBOSE_TIMESTAMP"] = "1"
        ran = _KERNEL.findall(verbose_output(call, torch.backends.mkldnn))
        return [(round(float(ms) * 1e6), f"oneDNN {kernel}") for ms, kernel in ran]

    def stop(self) -> list[list[Any]]:
        """Stop profiling, and return a row for each operator call.

        A row has its start and length in nanoseconds, its name, input shapes, layout and node.
        """
        self._profile.__exit__(None, None, None)
        named = ((event, event.name()) for event in private_api.raw_events(self._profile))
        events = [
            (event_span(event), name, event)
            for event, name in named
            if "::" in name and not name.startswith(("autograd::", "torch::", "profiler::"))
        ]
        rows, end = [], 0
        for (start, length), name, event in sorted(events, key=lambda e: (e[0][0], -e[0][1])):
            # Only the outermost operators are described by their inputs.
            inputs = _describe_inputs(event) if start >= end else ([], "")
            rows.append([start, length, name, *inputs, ""])
            end = max(end, start + length)
        return rows


def _describe_inputs(event: Any) -> tuple[list[Any], str]:
    """Return an operator's input shapes, and words for any unusual layouts and dtypes."""
    shapes = event.shapes()
    strides: list[Any] = getattr(event, "structured_input_strides", list)()
    layouts = [_describe_layout(*each) for each in zip(shapes, strides) if each[0]]
    types = [name.replace("c10::", "") for name in event.dtypes() if name not in _USUAL_TYPES]
    words = dict.fromkeys(filter(None, [*layouts, *(n for n in types if not n.endswith("List"))]))
    return [shape for shape in shapes if shape], ", ".join(words) + " inputs" * bool(words)


def _describe_layout(shape: list[int], strides: list[int]) -> str:
    """Name a tensor's layout, such as `transposed`. Return "" for row-major order."""
    if len(shape) != len(strides) or not all(isinstance(each, int) for each in strides):
        return ""
    order = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda a: -strides[a])
    if order and strides[order[-1]] != 1:
        return "strided" if strides[order[-1]] else "broadcast"
    if order == sorted(order):
        return ""
    return "channels last" if len(shape) > 3 and order[-1] == 1 else "transposed"
