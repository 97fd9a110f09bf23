"""Finds and runs external profilers and binary tools, and says why one cannot be used."""

import os
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence

from paceline.system.workspace import Workspace

PERF, PY_SPY = "perf", "py-spy"
_GIVES = {
    PERF: "native functions and their instructions",
    PY_SPY: "Python and native functions without slowing each call down",
}
_TO_INSTALL = {
    PERF: "to get it, install Linux's perf (on Debian, linux-perf)",
    PY_SPY: "to get it, install Paceline with its `profile` extra",
}
_TO_ALLOW = {
    PERF: "it needs kernel.perf_event_paranoid at 2 or below, and in a container CAP_PERFMON",
    PY_SPY: "it needs ptrace, which in a container is CAP_SYS_PTRACE",
}

_TIMEOUT_SECONDS = 120
_LONGEST_ERROR = 200


class ToolUnavailable(Exception):
    """An external tool cannot be used here. The message says why."""


def find_program(name: str) -> str | None:
    """Find a program on PATH, or beside Paceline, where an extra would have installed it."""
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def tool_environment() -> dict[str, str]:
    """Return the environment for external tools: the C locale, and no download of symbols."""
    return {**os.environ, "LC_ALL": "C", "DEBUGINFOD_URLS": "", "PERF_CONFIG": os.devnull}


def run_tool(argv: Sequence[str], workspace: Workspace) -> str:
    """Run an external tool and return its output. Raise `ToolUnavailable` if it fails or hangs."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = workspace.start(list(argv), tool_environment(), **pipes)
    try:
        printed, errors = child.communicate(timeout=_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise ToolUnavailable(f"it did not finish within {_TIMEOUT_SECONDS} s") from None
    finally:
        workspace.end(child)
    if child.returncode:
        raise ToolUnavailable(first_error_line(errors))
    return printed.decode(errors="replace")


def first_error_line(output: bytes) -> str:
    """Return the first line of a tool's error output, trimmed for use in a sentence."""
    lines = (
        line.strip().removeprefix("Error:") for line in output.decode(errors="replace").split("\n")
    )
    return next(filter(None, lines), "it failed").strip().rstrip(".")[:_LONGEST_ERROR]


class Tools:
    """Tracks which of perf and py-spy work here, and which were needed but do not."""

    def __init__(self, is_remote: bool) -> None:
        self._programs = {name: None if is_remote else find_program(name) for name in _GIVES}
        self._why_not = {
            name: "it cannot be used with --target" if is_remote else advice
            for name, advice in _TO_INSTALL.items()
        }
        self._missed: dict[str, None] = {}

    def has(self, name: str) -> bool:
        return self._programs[name] is not None

    def want(self, name: str) -> str | None:
        """Return a tool's path. If it is unavailable, return None and mention it in `notes`."""
        if not self.has(name):
            self._missed[name] = None
        return self._programs[name]

    def give_up(self, name: str, error: ToolUnavailable) -> None:
        """Stop using a tool that has failed, and keep its error for `notes`."""
        self._programs[name], self._missed[name] = None, None
        self._why_not[name] = f'here it said "{error}"; {_TO_ALLOW[name]}'

    def notes(self) -> list[str]:
        """Return a note on each missed tool: what it would have shown, and how to enable it."""
        return [
            f"{name} would show {_GIVES[name]}; {self._why_not[name]}." for name in self._missed
        ]
