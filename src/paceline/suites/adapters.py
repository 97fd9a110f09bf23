"""Finds a framework's adapter, which is either built in or provided by an installed package."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from paceline.suites.framework import Framework, Unavailable

ENTRY_POINTS = "paceline.frameworks"
BUILT_IN = ("torch", "numpy", "jax", "onnxruntime", "tvm", "mxnet")
KINDS = ("ops", "kernels", "models")
COMPILE_SUITE = "torch.compile"


def normalise_ctx(device: Any) -> str:
    """Return `cpu` or `cuda:N` for a device name, opperf's `gpu(0)`, or a device object."""
    found = re.fullmatch(r"(cpu|gpu|cuda)\W*(\d*)\)?", str(device).strip().lower())
    if found is None:
        raise Unavailable(f"{str(device)[:40]!r} is not a device; write cpu, cuda or cuda:1")
    return "cpu" if found[1] == "cpu" else f"cuda:{int(found[2] or 0)}"


def _installed_adapters() -> dict[str, Any]:
    """Return the entry points of the adapters that installed packages provide, by name."""
    from importlib.metadata import distributions

    points = (point for each in distributions() for point in each.entry_points)
    return {point.name: point for point in points if point.group == ENTRY_POINTS}


def open_framework(name: str, ctx: str) -> Framework:
    """Import the adapter called `name` and create it for the device `ctx`.

    Raises `Unavailable` if the adapter, its framework or the device is missing.
    """
    if name not in BUILT_IN and name not in _installed_adapters():
        known = ", ".join([*BUILT_IN, *sorted(_installed_adapters())])
        raise Unavailable(f"there is no adapter for {name!r}; there are {known}")
    try:
        if name in BUILT_IN:
            adapter = importlib.import_module(f"paceline.suites.{name}.adapter").Adapter
        else:
            adapter = _installed_adapters()[name].load()
        framework: Framework = adapter(normalise_ctx(ctx))
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"{sys.executable} has no {error.name}; install it there, or name another --python"
        ) from None
    return framework
