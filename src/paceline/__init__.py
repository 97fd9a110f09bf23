"""Paceline keeps frameworks, compilers and numeric libraries from getting slower unnoticed."""

from __future__ import annotations

import os

__version__ = "0.1.0"

# A script or a test may have left its project's folder by the time it calls `log_data`.
try:
    _IMPORTED_IN = os.getcwd()
except OSError:
    _IMPORTED_IN = os.sep

# Each public name is imported on first use, because a worker has only this file and worker/.
_MODULE_OF = {
    "benchmark": "worker.definition",
    "fresh": "worker.definition",
    "skip": "worker.definition",
    "log_data": "worker.logged",
    "run_performance_test": "suites.opperf",
    "compare": "api",
    "hunt": "api",
    "time": "api",
    "explain": "api",
    "profile": "api",
    "list_cases": "api",
    "run": "api",
    "check": "api",
    "query": "api",
    "find_changes": "api",
    "PacelineError": "model.errors",
}

__all__ = [
    "PacelineError",
    "benchmark",
    "check",
    "compare",
    "explain",
    "find_changes",
    "fresh",
    "hunt",
    "list_cases",
    "log_data",
    "profile",
    "query",
    "run",
    "run_performance_test",
    "skip",
    "time",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from paceline.api import (
        check,
        compare,
        explain,
        find_changes,
        hunt,
        list_cases,
        profile,
        query,
        run,
        time,
    )
    from paceline.model.errors import PacelineError
    from paceline.suites.opperf import run_performance_test
    from paceline.worker.definition import benchmark, fresh, skip
    from paceline.worker.logged import log_data
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'paceline' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(f"paceline.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
