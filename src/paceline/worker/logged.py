"""`log_data`: metrics that a benchmark reports itself."""

from __future__ import annotations

import os
import warnings
from typing import Any, SupportsFloat

from paceline.worker import protocol

MAX_VALUES = 10_000
MAX_METRICS = 1_000

_entries: dict[tuple[str, str], dict[str, Any]] | None = None


def log_data(
    benchmark: str,
    metric: str,
    value: SupportsFloat,
    *,
    unit: str | None = None,
    better: str | None = None,
) -> None:
    """Report a number, to be judged in the direction `better` ("lower" or "higher")."""
    if not (isinstance(benchmark, str) and isinstance(metric, str) and benchmark and metric):
        raise TypeError('log_data takes two names and a number: log_data("net", "loss", 0.3)')
    if better not in (None, "lower", "higher"):
        raise ValueError(f'better must be "lower" or "higher", not {better!r}')
    try:
        number = float(value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{metric} must be one number, not {type(value).__name__}") from None
    if _entries is not None:
        record(benchmark, metric, number, unit, better)
    elif protocol.LOG_VARIABLE in os.environ:
        row = {
            "benchmark": benchmark,
            "metric": metric,
            "value": number,
            "unit": unit,
            "better": better,
        }
        # One unbuffered append a value, so that a command's processes cannot interleave.
        with open(os.environ[protocol.LOG_VARIABLE], "ab", buffering=0) as log:
            log.write(protocol.encode(row))
    else:
        warnings.warn("log_data keeps values only while Paceline measures", stacklevel=2)


def record(benchmark: str, metric: str, value: float, unit: str | None, better: str | None) -> None:
    assert _entries is not None
    entry = _entries.get((benchmark, metric))
    if entry is None:
        if len(_entries) >= MAX_METRICS:
            raise ValueError(f"a case may log at most {MAX_METRICS:,} different metrics")
        entry = _entries[benchmark, metric] = {
            "benchmark": benchmark,
            "metric": metric,
            "unit": str(unit or ""),
            "better": better,
            "values": [],
        }
    if len(entry["values"]) < MAX_VALUES:
        entry["values"].append(value)


def drain() -> list[dict[str, Any]]:
    """What was logged since the last call. From the first call on, this process collects."""
    global _entries
    entries, _entries = _entries or {}, {}
    return list(entries.values())
