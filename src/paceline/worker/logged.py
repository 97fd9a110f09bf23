"""Implements `log_data`, with which a benchmark or a script reports metrics of its own."""

from __future__ import annotations

import math
import os
import threading
import warnings
from typing import TYPE_CHECKING, Any, SupportsFloat

from paceline.worker import parts, protocol
from paceline.worker.curves import Curve, choose_summary, summary_name

if TYPE_CHECKING:
    from paceline.worker.spool import Spool

MAX_METRICS = 1_000
MAX_NAME = 1_000
STORE_VARIABLE = "PACELINE_STORE"
TESTBED_VARIABLE = "PACELINE_TESTBED"

# The description and the values of each benchmark and reported metric.
_entries: dict[tuple[str, str], tuple[dict[str, Any], Curve]] | None = None
_spools: dict[tuple[str | None, str | None], Spool] = {}  # by store and testbed
_spool_locks: dict[int, threading.RLock] = {}  # by process, since a fork may copy a held lock


def log_data(
    benchmark: str,
    metric: str,
    value: SupportsFloat,
    *,
    unit: str | None = None,
    better: str | None = None,
    step: SupportsFloat | None = None,
    summary: str | None = None,
) -> None:
    """Record a number, to be judged in the direction `better` ("lower" or "higher").

    Of many values under one name, the median counts, or with `step` the value at the highest step.
    `summary` chooses "last", "min", "max", "mean", "median" or a percentile such as "p95" instead.
    Any but "last" is added to the metric's name, as in `latency_p95`.
    """
    if not (isinstance(benchmark, str) and isinstance(metric, str) and benchmark and metric):
        raise TypeError('log_data takes two names and a number: log_data("net", "loss", 0.3)')
    summary = choose_summary(summary, step is not None)
    if len(benchmark) > MAX_NAME or len(summary_name(metric, summary)) > MAX_NAME:
        raise ValueError(f"a name may have at most {MAX_NAME:,} characters")
    if better not in (None, "lower", "higher"):
        raise ValueError(f'better must be "lower" or "higher", not {better!r}')
    number, place = _as_float(metric, value), None if step is None else _as_float("step", step)
    if place is not None and not math.isfinite(place):
        raise ValueError(f"step must be a finite number, not {place}")
    if _entries is not None:
        record(benchmark, metric, number, unit, better, place, summary)
    elif is_measured():
        names = {"benchmark": benchmark, "metric": metric, "unit": unit, "better": better}
        _append_to_workers_log(**names, value=number, step=place, summary=summary)
    else:
        try:
            spool, described = _current_spool(), (benchmark, metric, str(unit or ""), better)
            if summary is None:
                spool.append(described, number)
            else:
                spool.append_to_curve((*described, summary), number, place)
        # A long training run must not fail because its log cannot be written.
        except OSError as error:
            warnings.warn(f"log_data is losing values: {error}", RuntimeWarning, stacklevel=2)


def _as_float(name: str, value: SupportsFloat) -> float:
    """Convert a number or a tensor of one element, or raise a `TypeError` that names it."""
    try:
        # float() warns about a tensor that requires gradients, as every loss does.
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise TypeError(f"{name} must be one number, not {type(value).__name__}") from None


def is_measured() -> bool:
    """Return whether this process is a worker, or was started by one."""
    return protocol.IMPORTS_VARIABLE in os.environ


def _current_spool() -> Spool:
    """Return the spool for the store and testbed in the environment, opening it if needed."""
    key = store, testbed = os.environ.get(STORE_VARIABLE), os.environ.get(TESTBED_VARIABLE)
    if key not in _spools:
        with _spool_locks.setdefault(os.getpid(), threading.RLock()):
            if key not in _spools:
                from paceline.worker.spool import Spool

                _spools[key] = Spool(store, testbed, {STORE_VARIABLE: store or ""})
    return _spools[key]


def _append_to_workers_log(**row: object) -> None:
    """Write a value to the file that the worker reads once this command has ended."""
    if protocol.LOG_VARIABLE not in os.environ:
        warnings.warn("log_data keeps nothing in a process that a benchmark starts", stacklevel=3)
        return
    # Each value is one unbuffered append, so that a command's processes cannot interleave.
    with open(os.environ[protocol.LOG_VARIABLE], "ab", buffering=0) as log:
        log.write(protocol.encode(row))


def record(
    benchmark: str,
    metric: str,
    value: float,
    unit: str | None,
    better: str | None,
    step: float | None,
    summary: str | None,
) -> None:
    """Keep a value for the next `drain`, up to the limits on metrics and values."""
    assert _entries is not None
    key = benchmark, summary_name(metric, summary)
    if key not in _entries:
        if len(_entries) >= MAX_METRICS:
            raise ValueError(f"a case may log at most {MAX_METRICS:,} different metrics")
        names = {"benchmark": benchmark, "metric": metric, "summary": summary}
        _entries[key] = {**names, "unit": str(unit or ""), "better": better}, Curve(summary)
    entry, curve = _entries[key]
    entry["better"] = better or entry["better"]
    if (unit and unit != entry["unit"]) or (better and better != entry["better"]):
        raise ValueError(f"{metric} was logged before with another unit or direction; keep to one")
    if summary != curve.summary:
        raise ValueError(
            f"{key[1]} was logged both with and without a step or summary; keep to one"
        )
    parts.note(entry, value)
    curve.add(value, step)


def drain() -> list[dict[str, Any]]:
    """Return and forget the values logged since the last call.

    The median of an entry's `values` is what counts. The first call makes this process collect
    values in memory, as a worker does.
    """
    global _entries
    entries, _entries = _entries or {}, {}
    return [
        {**entry, "values": [math.nan] if curve.not_finite else curve.samples()}
        for entry, curve in entries.values()
    ]
