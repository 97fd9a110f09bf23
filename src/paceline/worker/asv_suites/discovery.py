"""Finds a module's benchmarks, their attributes and their cases, by asv's rules."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from paceline.worker import asv_names
from paceline.worker.definition import ATTRIBUTE
from paceline.worker.params import check_case_count


class BoundBenchmark:
    """A benchmark function on a new instance of its class. Each case gets its own."""

    def __init__(self, module: Any, owner: type | None, attribute: str) -> None:
        self.module = module
        self.instance = owner and owner()
        self.function = getattr(module if owner is None else self.instance, attribute)
        scopes = (self.function, self.instance, module)
        self._scopes = [scope for scope in scopes if scope is not None]

    def get(self, name: str, default: Any = None) -> Any:
        """Return an attribute of the function, or else of its class, or else of its module."""
        values = (getattr(scope, name, None) for scope in self._scopes)
        return next((value for value in values if value is not None), default)

    def hooks(self, name: str) -> list[Callable[..., Any]]:
        """Return each function called `name`, in any letter case, from the innermost scope out."""
        named = (
            getattr(scope, key)
            for scope in self._scopes
            for key in dir(scope)
            if key.lower() == name
        )
        return list(filter(callable, named))


class Benchmark(NamedTuple):
    """Where an asv benchmark is defined."""

    name: str
    module: Any
    owner: type | None
    attribute: str
    top_name: str  # the module's name for the function, or for its class

    def bind(self) -> BoundBenchmark:
        """Create an instance of the benchmark's class, if it has one, and look its function up."""
        return BoundBenchmark(self.module, self.owner, self.attribute)

    @property
    def is_raw(self) -> bool:
        """Whether it is a `timeraw_` benchmark, which returns code to time in a new process."""
        return self.name.rpartition(".")[2].lower().startswith("timeraw")


def find_benchmarks(module: Any, module_name: str) -> Iterator[Benchmark]:
    """Yield a module's benchmarks. As in asv, those that it imports count as its own too."""
    for top_name, value in list(vars(module).items()):
        if top_name.startswith("_"):
            continue
        if inspect.isclass(value) and not inspect.isabstract(value):
            members = [(key, getattr(value, key, None)) for key in dir(value)]
            for key, function in members:
                if name := _benchmark_name(function, key, f"{module_name}.{value.__name__}.{key}"):
                    yield Benchmark(name, module, value, key, top_name)
        elif inspect.isfunction(value):
            name = _benchmark_name(value, top_name, f"{module_name}.{value.__name__}")
            if name:
                yield Benchmark(name, module, None, top_name, top_name)


def _benchmark_name(function: Any, key: str, default_name: str) -> str | None:
    """Return the full name of `function` as a benchmark, or None if asv would not run it."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    if getattr(function, "skip_benchmark", False) or hasattr(function, ATTRIBUTE):
        return None
    declared_name = getattr(function, "benchmark_name", None)
    if not asv_names.kind_of(declared_name or key):
        return None
    # A decorator that drops its function's name would leave the benchmark without a kind.
    name = declared_name or (
        default_name
        if asv_names.kind_of(default_name)
        else f"{default_name.rpartition('.')[0]}.{key}"
    )
    return name.lstrip(".")


def param_choices(bound: BoundBenchmark) -> Iterator[tuple[dict[str, Any], tuple[Any, ...]]]:
    """Yield each case's params as they are stored, and the arguments that they stand for."""
    declared = list(bound.get("params", ()))
    is_one_axis = declared and not isinstance(declared[0], (tuple, list))
    axes = [declared] if is_one_axis else [list(axis) for axis in declared]
    check_case_count(math.prod(map(len, axes)))
    names = asv_names.param_names(list(bound.get("param_names", ())), len(axes))
    shown = [asv_names.param_values([repr(value) for value in axis]) for axis in axes]
    for values, arguments in zip(itertools.product(*shown), itertools.product(*axes)):
        yield dict(zip(names, values)), arguments
