"""Implements `log_data`, with which a benchmark or a script reports metrics of its own."""

from __future__ import annotations

import os
import threading
import warnings
from typing import TYPE_CHECKING, Any, SupportsFloat

from paceline.worker import parts, protocol

if TYPE_CHECKING:
    from paceline.worker.spool import Spool

MAX_VALUES = 10_000
MAX_METRICS = 1_000
MAX_NAME = 1_000
STORE_VARIABLE = "PACELINE_STORE"
TESTBED_VARIABLE = "PACELINE_TESTBED"

_entries: dict[tuple[str, str], dict[str, Any]] | None = None
_spools: dict[tuple[str | None, str | None], Spool] = {}  # by store and testbed
_spool_locks: dict[int, threading.RLock] = {}  # by process, since a fork may copy a held lock


def log_data(
    benchmark: str,
    metric: str,
    value: SupportsFloat,
    *,
    unit: str | None = None,
    better: str | None = None,
) -> None:
    """Record a number, to be judged in the direction `better` ("lower" or "higher")."""
    if not (isinstance(benchmark, str) and isinstance(metric, str) and benchmark and metric):
        raise TypeError('log_data takes two names and a number: log_data("net", "loss", 0.3)')
    if len(benchmark) > MAX_NAME or len(metric) > MAX_NAME:
        raise ValueError(f"a name may have at most {MAX_NAME:,} characters")
    if better not in (None, "lower", "higher"):
        raise ValueError(f'better must be "lower" or "higher", not {better!r}')
    try:
        # float() warns about a tensor that requires gradients, as every loss does.
        number = float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise TypeError(f"{metric} must be one number, not {type(value).__name__}") from None
    if _entries is not None:
        record(benchmark, metric, number, unit, better)
    elif is_measured():
        _append_to_workers_log(
            benchmark=benchmark, metric=metric, value=number, unit=unit, better=better
        )
    else:
        try:
            _current_spool().append((benchmark, metric, str(unit or ""), better), number)
        # A long training run must not fail because its log cannot be written.
        except OSError as error:
            warnings.warn(f"log_data is losing values: {error}", RuntimeWarning, stacklevel=2)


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


def record(benchmark: str, metric: str, value: float, unit: str | None, better: str | None) -> None:
    """Keep a value for the next `drain`, up to the limits on metrics and values."""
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
    entry["better"] = better or entry["better"]
    if (unit and unit != entry["unit"]) or (better and better != entry["better"]):
        raise ValueError(f"{metric} was logged before with another unit or direction; keep to one")
    parts.note(entry, value)
    if len(entry["values"]) < MAX_VALUES:
        entry["values"].append(value)


def drain() -> list[dict[str, Any]]:
    """Return and forget the values logged since the last call.

    The first call makes this process collect values in memory, as a worker does.
    """
    global _entries
    entries, _entries = _entries or {}, {}
    return list(entries.values())
