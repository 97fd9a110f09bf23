"""Learns which kernel a native library picked, from what it prints."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, Callable

from paceline.worker.platforms import call_libc

_ONEDNN = re.compile(r"^(?:one|mkl)?dnnl?_verbose,(?:[^,\n]*,)*?exec,[cg]pu,(\w+),([^,\n]+)", re.M)
_MKL = re.compile(r"^MKL_VERBOSE (\w+)\(", re.M)


def printed_by(call: Callable[[], Any]) -> str:
    """Native code's standard output, which Python's own redirection does not reach."""
    sys.stdout.flush()
    kept = os.dup(1)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        try:
            call()
        finally:
            call_libc("fflush", 0)
            os.dup2(kept, 1)
            os.close(kept)
        file.seek(0)
        return file.read().decode(errors="replace")


def kernels_in(output: str) -> Iterator[str]:
    for primitive, implementation in _ONEDNN.findall(output):
        if primitive != "reorder":
            yield f"oneDNN {primitive} {implementation}"
    for routine in _MKL.findall(output):
        yield f"MKL {routine}"
