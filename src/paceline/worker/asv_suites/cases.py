"""Describes the cases of an asv suite for the parent, and sets them up for the worker's server."""

from __future__ import annotations

import hashlib
import inspect
import os
from collections.abc import Iterator
from typing import Any

from paceline.worker import asv_names
from paceline.worker.asv_suites.discovery import (
    Benchmark,
    BoundBenchmark,
    find_benchmarks,
    param_choices,
)
from paceline.worker.asv_suites.running import ActiveCase, fill_cache
from paceline.worker.definition import Definition
from paceline.worker.params import case_name


class AsvCase:
    """An asv benchmark with one choice of params."""

    def __init__(self, benchmark: Benchmark, arguments: tuple[Any, ...], cache: str | None) -> None:
        self._benchmark, self._arguments, self._cache_folder = benchmark, arguments, cache
        self.current: ActiveCase | None = None  # set only while the case is being timed

    def fill_cache(self) -> None:
        """Run the benchmark's `setup_cache`, if it has one."""
        if self._cache_folder is not None:
            fill_cache(self._benchmark, self._cache_folder)

    def running(self, seed: int) -> ActiveCase:
        """Return a context manager that sets the case up and tears it down."""
        return ActiveCase(self._benchmark, self._arguments, self._cache_folder, seed)

    def definition(self, seed: int, fresh: bool | None) -> Definition:
        """Wrap the case as a Paceline benchmark. `fresh` is as for `ActiveCase.work`."""

        def set_up() -> Iterator[Any]:
            try:
                with self.running(seed) as self.current:
                    yield self.current.work(fresh)
            finally:
                self.current = None

        return Definition(set_up, [{}], None, {}, {})


def find_cases(
    module: Any, module_name: str, terms: dict[str, Any]
) -> Iterator[tuple[str, AsvCase, dict[str, Any]]]:
    """Yield the name, the case and the description for the parent of each case in a module."""
    for benchmark in find_benchmarks(module, module_name):
        bound, name = benchmark.bind(), terms["prefix"] + benchmark.name
        fields = _describe_benchmark(benchmark, bound, terms["timeout"])
        cache = os.path.join(terms["scratch"], fields["cache"]) if "cache" in fields else None
        for params, arguments in param_choices(bound):
            described = {"benchmark": name, "params": params, **fields}
            yield case_name(name, params), AsvCase(benchmark, arguments, cache), described


def _describe_benchmark(
    benchmark: Benchmark, bound: BoundBenchmark, default_timeout: float
) -> dict[str, Any]:
    """Return the settings that all of a benchmark's cases share, from its asv attributes."""
    kind, timeout = asv_names.kind_of(benchmark.name), float(bound.get("timeout", default_timeout))
    version = bound.get("version")
    fields = {
        "timeout": timeout,
        "memory": False,
        # A module's `version` attribute is often just something that it imported.
        "version": asv_names.version_of(version) if isinstance(version, (str, int, float)) else "",
        "exclusive": kind == "peakmemory",  # its peak is that of the whole process
        "cold": kind == "time" and not benchmark.is_raw and _asks_for_cold_call(bound),
        "may_use_up": kind == "time" and bool(bound.hooks("setup")),
        "source_names": [benchmark.top_name, benchmark.attribute],
    }
    if kind != "time":
        fields["metric"] = asv_names.metric_of(kind, str(bound.get("unit", "")))
    setup_cache = bound.get("setup_cache")
    if setup_cache is not None:
        fields["cache"] = _cache_key(setup_cache)
        fields["cache_timeout"] = float(getattr(setup_cache, "timeout", None) or timeout)
    return fields


def _asks_for_cold_call(bound: BoundBenchmark) -> bool:
    """Return whether a benchmark asks for one call in each process, with no warm-up."""
    repeat = bound.get("repeat", 0)  # a count, or (fewest, most, seconds)
    most = repeat[1] if isinstance(repeat, (tuple, list)) and len(repeat) > 1 else repeat
    return (bound.get("number"), most, bound.get("warmup_time")) == (1, 1, 0)


def _cache_key(setup_cache: Any) -> str:
    """Return a folder name for the result of a `setup_cache` function.

    Classes that inherit the same function get the same name, and so share its result.
    """
    function = inspect.unwrap(setup_cache)
    place = f"{function.__module__}:{function.__qualname__}:{function.__code__.co_firstlineno}"
    return hashlib.sha256(place.encode()).hexdigest()[:16]
