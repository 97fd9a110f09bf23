"""Watches `jax.jit`. It is imported only where the benchmark itself uses JAX.

JAX also compiles each operator that is called outside `jit`. Those are not counted, since how many
there are changes with every release.
"""

from __future__ import annotations

import functools
import inspect
import os
import time
from types import CodeType
from typing import Any, ContextManager, NamedTuple

import jax
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from paceline.worker import private_api
from paceline.worker.compilers.watcher import Compiled, Event, make_event

_TRACED = "/jax/core/compile/jaxpr_trace_duration"
_LOWERED = "/jax/core/compile/jaxpr_to_mlir_module_duration"
_COMPILED = "/jax/core/compile/backend_compile_duration"
_JAXS_OWN = os.path.dirname(jax.__file__) + os.sep


class _Trace(NamedTuple):
    """One tracing of a function that the benchmark has jitted."""

    code: CodeType
    name: str
    arguments: dict[str, str]  # a description of each array or value, by its path


class XlaWatcher:
    """Listens to the durations that JAX reports, and assigns them to the benchmark's functions."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []
        self._recompilations: list[Event] = []
        self._earlier: dict[tuple[CodeType, str], _Trace] = {}
        self._pending: _Trace | None = None  # the latest, until it is compiled
        jax.monitoring.register_event_duration_secs_listener(self._on_duration)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)

    def start(self) -> None:
        """Compile a trivial function, so that no case's time includes the compiler's start.

        Raises `RuntimeError` if that goes unnoticed, as a case's compilations then would.
        """
        jax.jit(lambda x: x + 1)(1.0)
        if not self._earlier:
            raise RuntimeError(f"the compilations of JAX {jax.__version__} cannot be counted")

    def reset(self, folder: str) -> None:
        jax.clear_caches()
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_enable_compilation_cache", True)
        reset_cache()  # these settings are read only once
        self._spans, self._recompilations, self._earlier, self._pending = [], [], {}, None

    def compiled(self) -> Compiled | None:
        if not self._earlier:
            return None
        seconds = reached = 0.0
        for start, end in sorted(self._spans):  # those of nested functions overlap
            seconds += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return Compiled(seconds, list(self._recompilations), None)

    def eager(self) -> ContextManager[Any]:
        context: ContextManager[Any] = jax.disable_jit()
        return context

    def _on_duration(self, event: str, seconds: float, **details: Any) -> None:
        """Count a stage of a compilation, if it is that of one of the benchmark's functions."""
        if event not in (_TRACED, _LOWERED, _COMPILED):
            return
        end, label = time.perf_counter(), details.get("fun_name")
        if event == _TRACED:  # an outer function's tracing ends last
            self._pending = _current_trace(label)
        elif event == _LOWERED and label and not _is_named(self._pending, label):
            # No tracing is reported under `grad` or `vmap`.
            trace = _current_trace()
            self._pending = trace if _is_named(trace, label) else None
        # A gradient of a jitted function is compiled in parts, under that function's name.
        if self._pending or any(_is_named(each, label) for each in self._earlier.values()):
            self._spans.append((end - seconds, end))
        if event == _COMPILED and (trace := self._pending):
            if earlier := self._earlier.get(trace[:2]):
                self._recompilations.append(_recompilation(earlier, trace))
            self._earlier[trace[:2]], self._pending = trace, None


def _is_named(trace: _Trace | None, label: str | None) -> bool:
    return trace is not None and label == f"jit({trace.name})"


def _current_trace(name: str | None = None) -> _Trace | None:
    """Describe the function that is being compiled, or return None if JAX itself has jitted it."""
    function, args, kwargs = private_api.jax_call_being_traced()
    code = _code_of(function)
    if code is None:
        return None
    name = name or getattr(function, "__name__", None) or code.co_name
    # What JAX exports has its own `jit` inside, so one around that is the benchmark's.
    is_exported = any(vars(module).get(name) is function for module in (jax.numpy, jax.nn))
    if code.co_filename.startswith(_JAXS_OWN) and not is_exported:
        return None
    arguments = {}
    for parameter, value in {**dict(zip(_parameters(code, len(args)), args)), **kwargs}.items():
        for path, leaf in jax.tree_util.tree_flatten_with_path(value)[0]:
            arguments[parameter + jax.tree_util.keystr(path)] = _describe(leaf)
    return _Trace(code, name, arguments)


def _code_of(function: Any) -> CodeType | None:
    """Return the code behind a function, a partial application or an object that can be called."""
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    for candidate in (function, type(function).__call__):
        if isinstance(code := getattr(candidate, "__code__", None), CodeType):
            return code
    return None


def _parameters(code: CodeType, count: int) -> list[str]:
    """Return names for so many positional arguments: their own, if the code takes just those."""
    if code.co_argcount == count:
        return list(code.co_varnames[:count])
    return [f"argument {number + 1}" for number in range(count)]


def _describe(leaf: Any) -> str:
    """Return an array's type and shape, a plain value itself, or else the name of its type."""
    if hasattr(leaf, "shape") and hasattr(leaf, "dtype"):
        return f"{leaf.dtype}{list(leaf.shape)}" + " (weak)" * bool(getattr(leaf, "weak_type", 0))
    return repr(leaf)[:40] if isinstance(leaf, (str, int, float)) else type(leaf).__name__


def _recompilation(earlier: _Trace, trace: _Trace) -> Event:
    """Name the function that was compiled again, and how its arguments differ from last time."""
    before, after = earlier.arguments, trace.arguments
    changes = [
        f"{path} went from {before.get(path, 'nothing')} to {after.get(path, 'nothing')}"
        for path in {**after, **before}
        if before.get(path) != after.get(path)
    ]
    why = ", ".join(changes[:3]) or "its arguments look alike, so it may be a new function object"
    text = f"{trace.name} was compiled again: {why}"
    return make_event(trace.code.co_filename, trace.code.co_firstlineno, text, text)
