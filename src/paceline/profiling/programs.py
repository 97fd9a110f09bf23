"""Starts the outside profilers and binary tools."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence

from paceline.system.workspace import Workspace

_SECONDS = 120
_MOST_SAID = 200


class Unavailable(Exception):
    """Why a profiler gives nothing here."""


def find_program(name: str) -> str | None:
    """An extra installs it beside Paceline, which need not be on PATH."""
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def tool_environment() -> dict[str, str]:
    """Without the addresses from which these tools would download symbols."""
    return {**os.environ, "LC_ALL": "C", "DEBUGINFOD_URLS": "", "PERF_CONFIG": os.devnull}


def run_tool(argv: Sequence[str], workspace: Workspace) -> str:
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = workspace.start(list(argv), tool_environment(), **pipes)
    try:
        printed, errors = child.communicate(timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unavailable(f"it gave no answer within {_SECONDS} s") from None
    finally:
        workspace.end(child)
    if child.returncode:
        raise Unavailable(complaint(errors))
    return printed.decode(errors="replace")


def complaint(output: bytes) -> str:
    lines = (
        line.strip().removeprefix("Error:") for line in output.decode(errors="replace").split("\n")
    )
    return next(filter(None, lines), "it failed").strip().rstrip(".")[:_MOST_SAID]
