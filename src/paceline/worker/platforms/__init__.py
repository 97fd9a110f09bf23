"""Every call that differs between operating systems. What a system lacks does nothing."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

LINUX = sys.platform == "linux"
WINDOWS = os.name == "nt"


@functools.lru_cache(maxsize=None)
def _libc() -> Any:
    try:
        import ctypes

        return ctypes.CDLL(None)
    except (ImportError, OSError):
        return None


def call_libc(name: str, *arguments: int) -> int:
    """Call a function of Linux's C library; -1 where there is no such function."""
    function = getattr(_libc(), name, None) if LINUX else None
    return -1 if function is None else int(function(*arguments))


def read_kernel_file(path: str) -> str:
    """A file under /proc or /sys; empty where there is none."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
