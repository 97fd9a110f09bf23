"""Finds out which kernels a native library picked, from what it prints in verbose mode."""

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


def capture_native_stdout(call: Callable[[], Any]) -> str:
    """Run `call`, and return its standard output, including what native code wrote."""
    sys.stdout.flush()
    saved_stdout = os.dup(1)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        try:
            call()
        finally:
            call_libc("fflush", 0)
            os.dup2(saved_stdout, 1)
            os.close(saved_stdout)
        file.seek(0)
        return file.read().decode(errors="replace")


def parse_kernel_names(output: str) -> Iterator[str]:
    """Yield the kernels that oneDNN's and MKL's verbose output mentions, apart from reorders."""
    for primitive, implementation in _ONEDNN.findall(output):
        if primitive != "reorder":
            yield f"oneDNN {primitive} {implementation}"
    for routine in _MKL.findall(output):
        yield f"MKL {routine}"
