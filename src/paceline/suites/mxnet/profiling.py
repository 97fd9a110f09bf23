"""Measures a call's kernel time and memory with MXNet's own profiler."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import mxnet as mx

from paceline.suites.framework import Call

_HOUSEKEEPING = ("DeleteVariable", "WaitForVar", "DeleteOperator", "SetupExec")


@contextlib.contextmanager
def _profiled(memory: bool) -> Iterator[dict[str, Any]]:
    """Profile the block. The dict that it yields holds the statistics once the block has ended."""
    gc.collect()
    mx.nd.waitall()
    mx.profiler.set_config(
        # MXNet deletes this file, so it must not be the null device. In a folder that does not
        # exist, the trace that it dumps at exit goes nowhere.
        filename=os.path.join(tempfile.gettempdir(), f"paceline-{os.urandom(8).hex()}", "trace"),
        aggregate_stats=True,
        continuous_dump=False,
        profile_api=False,
        profile_memory=memory,
        profile_imperative=True,
        profile_symbolic=True,
    )
    found: dict[str, Any] = {}
    mx.profiler.set_state("run")
    try:
        yield found
        mx.nd.waitall()
    finally:
        mx.profiler.set_state("stop")
        found.update(json.loads(mx.profiler.dumps(reset=True, format="json")))


def kernel_seconds(call: Call, runs: int) -> float:
    """Return the mean seconds that one call spends in operators."""
    with _profiled(memory=False) as found:
        for _ in range(runs):
            call()
    rows = found["Time"].get("operator", {})
    milliseconds = sum(row["Total"] for name, row in rows.items() if name not in _HOUSEKEEPING)
    return float(milliseconds) / 1e3 / runs


def allocated_bytes(call: Call, device: Any) -> int | None:
    """Return the peak bytes that one call allocates on `device`, or None if unknown.

    The profiler counts requests before they reach the memory pool, so reuse hides nothing.
    """
    with _profiled(memory=True) as found:
        # The count carries over from earlier profiles; freeing a byte records where it stands.
        mx.nd.zeros(1, device, "uint8").wait_to_read()
        mx.nd.waitall()
        call()
    row = (
        found["Memory"]
        .get("Device Storage", {})
        .get(f"Memory: {device.device_type}/{device.device_id}")
    )
    return None if row is None else round((row["Max"] - row["Min"]) * 1000)
