"""Replaces the decorators of `asv_runner.benchmarks.mark`. Each one only sets attributes."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

from paceline.worker.stub_modules import install_stub_modules

Decorator = Callable[[Any], Any]


class SkipNotImplemented(NotImplementedError):
    """Skips a case from inside the benchmark, where a plain `NotImplementedError` fails it."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.message = message


def benchmark(**attributes: Any) -> Decorator:
    """Return a decorator that sets `attributes` on a benchmark function or class."""

    def mark(target: Any) -> Any:
        # A function may go by several names, which must not share their marks.
        marked = target if inspect.isclass(target) else _wrap(target)
        for name, value in attributes.items():
            setattr(marked, name, value)
        return marked

    return mark


def _wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a new function that calls `function`, and has a copy of its attributes."""
    return functools.wraps(function)(lambda *given, **named: function(*given, **named))


def skip_benchmark_if(condition: object) -> Decorator:
    """Return a decorator that skips a benchmark if `condition` is true."""
    return _function_decorator(skip_benchmark=True) if condition else _function_decorator()


def skip_params_if(skip_params_list: Any, condition: object = True) -> Decorator:
    """Return a decorator that skips the listed params if `condition` is true."""
    return _function_decorator(skip_params=skip_params_list) if condition else _function_decorator()


def _function_decorator(**attributes: Any) -> Decorator:
    """Return a decorator that wraps its target in a function with `attributes`.

    A class becomes a function too, which is how asv comes to skip it.
    """
    return lambda target: benchmark(**attributes)(_wrap(target)) if attributes else target


def parameterize(param_dict: dict[str, Any]) -> Decorator:
    """Return a decorator that sets `params` and `param_names` from a dict."""

    def mark(target: Any) -> Any:
        axes = list(param_dict.values())
        target.params = axes[0] if len(axes) == 1 else axes
        target.param_names = list(param_dict)
        return target

    return mark


def timeout_at(seconds: float) -> Decorator:
    """Return a decorator that sets a benchmark's timeout."""
    return benchmark(timeout=seconds)


def install_marks() -> None:
    """Make `asv_runner.benchmarks.mark` import these decorators.

    This is done even where asv is installed, or two environments would differ in more than code.
    """
    marks = {
        "SkipNotImplemented": SkipNotImplemented,
        "benchmark": benchmark,
        "skip_benchmark": skip_benchmark_if(True),
        "skip_benchmark_if": skip_benchmark_if,
        **dict.fromkeys(("skip_for_params", "skip_params_if"), skip_params_if),
        **{f"parameterize{kind}": parameterize for kind in ("", "_class_with", "_func_with")},
        **{f"timeout{kind}_at": timeout_at for kind in ("", "_class", "_func")},
    }
    install_stub_modules(
        {"asv_runner": {}, "asv_runner.benchmarks": {}, "asv_runner.benchmarks.mark": marks}
    )
