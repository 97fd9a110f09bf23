"""Records the operators that a model calls, forward and backward, with their arguments."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch

from paceline.suites.framework import LeftOut, leaves
from paceline.suites.recorded_calls import RecordedCalls, format_bounds, timer_of_functions
from paceline.suites.torch import private_api, replay

TorchDispatchMode: Any = private_api.dispatch_mode_class()

# So few integers may be offsets or sizes, which random ones could not replace.
_MAX_LITERAL_SIZE = 64


def _value_source(value: Any, with_values: bool) -> str:
    """Return an expression for an operator's argument, with the functions of `replay.py`.

    Without `with_values`, return a key that leaves out what tensors hold.
    """
    if isinstance(value, torch.Tensor):
        return _tensor_source(value, with_values)
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(_value_source(item, with_values) for item in value)}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if isinstance(value, torch.device):
        return f"torch.device('{value}')"
    if isinstance(value, torch.Generator):
        return "None"
    plain = (bool, int, float, complex, str, torch.dtype, torch.layout, torch.memory_format)
    if with_values and not (value is None or isinstance(value, plain)):
        raise LeftOut(f"it takes a {type(value).__name__}")
    return repr(value)


def _tensor_source(value: Any, with_values: bool) -> str:
    """Return an expression for a tensor: its values if it has few integers, or else random ones.

    Without `with_values`, return only its shape, strides, dtype and device.
    """
    if value.layout != torch.strided or value.is_quantized or value.is_nested:
        if with_values:
            raise LeftOut("it takes a tensor that is not dense")
        return "?"
    kind = f"{list(value.shape)}, {list(value.stride())}, {value.dtype}, '{value.device}'"
    if not with_values:
        return kind
    if value.is_complex() or not value.numel():
        return f"tensor({kind}, 0, 1)"
    if not value.is_floating_point() and value.numel() <= _MAX_LITERAL_SIZE:
        return f"torch.tensor({value.tolist()}, dtype={value.dtype}, device='{value.device}')"
    finite = value.detach().nan_to_num() if value.is_floating_point() else value
    return f"tensor({kind}, {format_bounds(finite.min().item(), finite.max().item())})"


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Adds each operator call that is made inside its block to `calls`."""

    def __init__(self, calls: RecordedCalls) -> None:
        super().__init__()
        self._calls = calls

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def source(with_values: bool = True) -> str:
            words = [f"torch.ops.{func}", *(_value_source(each, with_values) for each in args)]
            named = ", ".join(
                f"'{k}': {_value_source(v, with_values)}" for k, v in (kwargs or {}).items()
            )
            return f"call({', '.join(words + [f'**{{{named}}}'] * bool(named))})"

        tensors = [each for each in leaves(args) if isinstance(each, torch.Tensor)]
        name = str(func).rpartition(".")[0].replace("aten.", "")
        shapes = [list(each.shape) for each in tensors if not each.is_nested and each.dim()]
        self._calls.add(source(with_values=False), name, shapes, source)
        return func(*args, **(kwargs or {}))


def record(model: Callable[[], float], seconds: float) -> dict[str, Any]:
    """Record the operators that one call of `model` runs, then time each for its share of it."""
    calls = RecordedCalls(replay)
    with _Recorder(calls):
        model()
    return calls.measure_shares(model, seconds, timer_of_functions)
