"""Starts the outside profilers and binary tools."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence

from paceline.system.workspace import Workspace

_TIMEOUT_SECONDS = 120
_LONGEST_ERROR = 200


class Unavailable(Exception):
    """An external tool cannot be used here. The message says why."""


def find_program(name: str) -> str | None:
    """Find a program on PATH, or beside Paceline, where an extra would have installed it."""
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def tool_environment() -> dict[str, str]:
    """Return the environment for external tools: the C locale, and no download of symbols."""
    return {**os.environ, "LC_ALL": "C", "DEBUGINFOD_URLS": "", "PERF_CONFIG": os.devnull}


def run_tool(argv: Sequence[str], workspace: Workspace) -> str:
    """Run an external tool and return its output. Raise `Unavailable` if it fails or hangs."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = workspace.start(list(argv), tool_environment(), **pipes)
    try:
        printed, errors = child.communicate(timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unavailable(f"it did not finish within {_TIMEOUT_SECONDS} s") from None
    finally:
        workspace.end(child)
    if child.returncode:
        raise Unavailable(complaint(errors))
    return printed.decode(errors="replace")


def complaint(output: bytes) -> str:
    """Return the first line of a tool's error output, trimmed for use in a sentence."""
    lines = (
        line.strip().removeprefix("Error:") for line in output.decode(errors="replace").split("\n")
    )
    return next(filter(None, lines), "it failed").strip().rstrip(".")[:_LONGEST_ERROR]
