"""`run_performance_test`, with the arguments and the result of MXNet's opperf."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from paceline.suites.adapters import BUILT_IN, open_framework
from paceline.suites.framework import Call, Framework, LeftOut, Unavailable, leaves
from paceline.suites.given_inputs import candidate_calls
from paceline.suites.operators import (
    BACKWARD,
    FORWARD,
    OperatorSuite,
    first_working_call,
    has_backward,
    set_up_call,
)
from paceline.suites.proposals import tensor_specs
from paceline.suites.tensor_descriptions import unqualified_name
from paceline.suites.tensors import Tensor
from paceline.worker.platforms import memory

_PACKAGES = {
    "jaxlib": "jax",
    "onnx": "onnxruntime",
    "tvm_ffi": "tvm",
    "scipy": "numpy",
    "ndarray": "mxnet",
}


def run_performance_test(
    ops: Any,
    inputs: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None = None,
    run_backward: bool = True,
    dtype: Any = "float32",
    ctx: Any = "cpu",
    profiler: str = "python",
    warmup: int = 10,
    runs: int = 50,
    *,
    backend: str | None = None,
) -> list[dict[str, list[dict[str, Any]]]]:
    """Time an operator, or a list of them, in this process. Times are in ms and memory in kB.

    An operator is the framework's own object, or a name such as `"onnxruntime.Add"`. In `inputs`,
    a tuple given for a tensor is its shape. Raises `ValueError` for what cannot be run.
    """
    if warmup < 0 or runs < 1:
        raise ValueError("warmup must be at least 0, and runs at least 1")
    if profiler not in ("python", "native"):
        raise ValueError(f'profiler must be "python" or "native", not {profiler!r}')
    results = []
    for operator in ops if isinstance(ops, (list, tuple)) else [ops]:
        try:
            framework, name = _resolve_operator(operator, backend, ctx)
            timer = _OperatorTimer(framework, name, profiler == "native", warmup, runs)
            listed: Sequence[Any] = [inputs] if isinstance(inputs, Mapping) else inputs or []
            rows = [
                timer.row(given, unqualified_name(dtype), run_backward)
                for given in listed or [None]
            ]
        except (LeftOut, Unavailable) as error:
            raise ValueError(
                f"cannot run {getattr(operator, '__name__', operator)}: {error}"
            ) from None
        results.append({timer.short_name: rows})
    return results


def _resolve_operator(operator: Any, backend: str | None, ctx: Any) -> tuple[Framework, str]:
    """Open the framework of an operator object or name. Return it and the operator's name."""
    if isinstance(operator, str):
        prefix, _, name = ("", "", operator) if backend else operator.partition(".")
        if not name:
            raise LeftOut(f'name its framework, as in "torch.{operator}", or pass backend=')
        framework = open_framework(backend or _PACKAGES.get(prefix, prefix), ctx)
        if name not in set(framework.operators()):
            raise LeftOut("the framework has no such operator")
        return framework, name
    holders = (operator, type(operator), getattr(operator, "__objclass__", None))
    packages = [str(getattr(holder, "__module__", "")).partition(".")[0] for holder in holders]
    known = [
        _PACKAGES.get(name, name) for name in packages if _PACKAGES.get(name, name) in BUILT_IN
    ]
    if not (backend or known):
        raise LeftOut('its framework is unknown; pass backend=, as in backend="torch"')
    framework = open_framework(backend or known[0], ctx)
    return framework, framework.adopt(operator)


class _OperatorTimer:
    """Times one operator in this process, as opperf does."""

    def __init__(
        self, framework: Framework, name: str, native: bool, warmup: int, runs: int
    ) -> None:
        self._framework, self._name, self._warmup, self._runs = framework, name, warmup, runs
        self._native = native and type(framework).compute_seconds is not Framework.compute_seconds
        if native and not self._native:
            warnings.warn("this framework has no profiler, so these are wall times", stacklevel=3)
        self.short_name = name.rpartition(".")[2]

    def row(self, given: Mapping[str, Any] | None, dtype: str, backward: bool) -> dict[str, Any]:
        """Measure the operator on the `given` inputs or default ones, and return opperf's row."""
        framework, name = self._framework, self._name
        forms = framework.forms(name)
        if given is None:
            recipe = _default_recipe(OperatorSuite(framework, {"dtype": dtype, "inputs": {}}), name)
            calls = [(form, recipe["arguments"]) for form in forms if form.name == recipe["form"]]
            given = opperf_inputs(recipe["arguments"])
        elif not isinstance(given, Mapping):
            raise LeftOut('each of the inputs must be a dict, such as {"data": (1024, 1024)}')
        else:
            if not framework.has_strides and any(map(_has_other_layout, leaves(given))):
                warnings.warn(
                    "this framework copies arrays to row-major order, so their layout is not timed",
                    stacklevel=4,
                )
            calls = list(candidate_calls(given, name, forms, dtype, framework))
        call = set_up_call(
            framework, name, *first_working_call(framework, name, calls, FORWARD), FORWARD
        ).call
        row = {
            "inputs": dict(given),
            f"avg_time_forward_{self.short_name}": self._milliseconds(call),
        }
        if backward and has_backward(framework):
            try:
                working = first_working_call(framework, name, calls, BACKWARD)
            except LeftOut:  # as in opperf, an operator with no gradient has no such key
                pass
            else:
                gradient = set_up_call(framework, name, *working, BACKWARD).call
                row[f"avg_time_backward_{self.short_name}"] = self._milliseconds(gradient)
        row[memory_key(framework.ctx)] = self._peak_bytes(call) / 1000
        return row

    def _milliseconds(self, call: Call) -> float:
        """Warm a call up, and return its mean time in milliseconds."""
        for _ in range(self._warmup):
            call()
        if self._native:
            return self._framework.compute_seconds(call, self._runs) * 1e3
        repeats = itertools.repeat(None, self._runs)
        start = perf_counter()
        for _ in repeats:
            call()
        return (perf_counter() - start) / self._runs * 1e3

    def _peak_bytes(self, call: Call) -> int:
        """Return a call's peak memory as the framework reports it, or else as the system does."""
        reported = self._framework.peak_memory(call)
        if reported is not None:
            return reported
        with memory.PeakMeter() as meter:
            result = call()  # keep the result, or its pages may be freed before they are counted
        del result
        return meter.bytes


def _has_other_layout(value: Any) -> bool:
    """Return whether `value` is a NumPy array that is not dense and in row-major order."""
    return not getattr(getattr(value, "flags", None), "c_contiguous", True)


def _default_recipe(suite: OperatorSuite, name: str) -> Any:
    """Return the recipe of an operator's medium-sized forward case, or raise `LeftOut`."""
    found = list(suite.derive(name, "pr", probe=True))
    for case in found:
        if case.get("params", {}).get("inputs") == "medium":
            return case["recipe"]
    raise LeftOut(found[0].get("left_out", "it has no default inputs"))


def memory_key(ctx: str) -> str:
    """Return the key under which opperf reports peak memory on the device `ctx`."""
    return "max_storage_mem_alloc_" + ("cpu/0" if ctx == "cpu" else f"gpu/{ctx.partition(':')[2]}")


def opperf_inputs(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's arguments as opperf shows them, with each tensor as its shape."""
    shown: dict[str, Any] = {}
    for name, value in arguments.items():
        if tensors := [_opperf_tensor(spec) for spec in tensor_specs({name: value})]:
            shown[name] = tensors if "tensors" in value else tensors[0]
        else:
            shown[name] = value.get("dtype", value) if isinstance(value, dict) else value
    return shown


def _opperf_tensor(spec: Tensor) -> Any:
    """Return a tensor's shape, or a dict that adds its layout if it is not dense."""
    if spec.strides:
        return {"shape": tuple(spec.shape), "strides": tuple(spec.strides)}
    return {"shape": tuple(spec.shape), "strided": True} if spec.strided else tuple(spec.shape)
