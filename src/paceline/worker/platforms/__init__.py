"""Every call that differs between operating systems. Where a system lacks one, it does nothing."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

LINUX = sys.platform == "linux"
WINDOWS = os.name == "nt"


@functools.lru_cache(maxsize=None)
def _libc() -> Any:
    """Return the C library of this process, or None if it cannot be loaded."""
    try:
        import ctypes

        return ctypes.CDLL(None)
    except (ImportError, OSError):
        return None


def call_libc(name: str, *arguments: int) -> int:
    """Call a function of Linux's C library. Return -1 where there is no such function."""
    function = getattr(_libc(), name, None) if LINUX else None
    return -1 if function is None else int(function(*arguments))


def read_kernel_file(path: str) -> str:
    """Return the text of a file under /proc or /sys, or "" if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
