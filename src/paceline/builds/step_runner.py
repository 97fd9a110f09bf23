"""Runs the commands of a build, and keeps their output in a log file."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

from paceline.model.errors import MeasurementError
from paceline.model.units import format_duration
from paceline.system.platform import describe_exit
from paceline.system.secrets import Redactor, without_credentials
from paceline.system.workspace import Workspace

_TAIL_LINES = 35  # pip adds about 15 of its own
_TAIL_BYTES = 8000
_WATCH_SECONDS = 0.5
_STEP_COUNT = re.compile(r"\[ *(\d{1,9})(?:/(\d{1,9})|%)\]")  # as ninja and CMake print it


class BuildError(MeasurementError):
    """A side could not be built."""


class StepRunner:
    """Runs the commands of one side's build, with its variables and its time limit."""

    def __init__(
        self, workspace: Workspace, label: str, env: dict[str, str], timeout: float
    ) -> None:
        self._workspace = workspace
        self._label = label
        self._env = env
        self._timeout = timeout
        self._redactor = Redactor(env)

    def run(
        self, argv: list[str] | str, cwd: Path, log_file: Path, env: dict[str, str] | None = None
    ) -> None:
        """Run a command with its output in `log_file`; raise `BuildError` unless it succeeds."""
        with log_file.open("wb") as output:
            child = self._workspace.start(
                argv,
                {"PYTHONUNBUFFERED": "1", **self._env, **(env or {})},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                status = self._wait(child, log_file)
                problem = status and describe_exit(status)
            except subprocess.TimeoutExpired:
                problem = (
                    f"timed out after {format_duration(self._timeout)} in the build; "
                    "raise build.timeout in the config"
                )
            finally:
                self._workspace.end(child)
                self._hide_secrets(log_file)
        if problem:
            command = argv if isinstance(argv, str) else " ".join(argv)
            raise self.error(f"`{command}` {problem}", log_file)

    def _wait(self, child: subprocess.Popen[bytes], log_file: Path) -> int:
        """Wait for a command's exit status, and report its latest output meanwhile."""
        deadline, progress = time.monotonic() + self._timeout, self._workspace.progress
        try:
            while (left := deadline - time.monotonic()) > _WATCH_SECONDS:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return child.wait(_WATCH_SECONDS)
                progress.detail(latest_output(self._without_secrets(_whole_last_lines(log_file))))
            return child.wait(max(left, 0.0))
        finally:
            progress.detail("")

    def _without_secrets(self, text: str) -> str:
        return without_credentials(self._redactor.text(text))

    def pip_settings(self) -> dict[str, str]:
        """Return the build's `PIP_*` variables, without any credentials in them."""
        return {n: without_credentials(v) for n, v in self._env.items() if n.startswith("PIP_")}

    def _hide_secrets(self, log_file: Path) -> None:
        """Remove secrets from a log, which stays in the cache: a build may print its variables."""
        written = os.fsdecode(log_file.read_bytes())
        if (text := self._without_secrets(written)) != written:
            log_file.write_bytes(os.fsencode(text))

    def error(self, problem: str, log_file: Path) -> BuildError:
        """Return a `BuildError` that states the problem and quotes the end of the log."""
        with log_file.open("rb") as output:
            output.seek(max(0, log_file.stat().st_size - _TAIL_BYTES))
            tail = output.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        return BuildError(
            "\n".join(
                [
                    f"{self._label} does not build: {problem}",
                    *(f"  | {line}" for line in tail),
                    f"The whole output is in {log_file}. "
                    "To change how it is built, edit [build] in the config.",
                ]
            )
        )


def _whole_last_lines(log_file: Path) -> str:
    """Return the end of a log that is being written. A part of a line could hold half a secret."""
    with contextlib.suppress(OSError), log_file.open("rb") as output:  # a build may remove it
        start = output.seek(max(0, log_file.stat().st_size - _TAIL_BYTES))
        lines = re.split(rb"[\r\n]", output.read(_TAIL_BYTES))[bool(start) : -1]
        return os.fsdecode(b"\n".join(lines))
    return ""


def latest_output(text: str) -> str:
    """Return a build's last line, after the latest count of its steps if that is unfinished."""
    line = text.strip().rpartition("\n")[2].strip()
    counts = list(_STEP_COUNT.finditer(text))
    if counts and not _STEP_COUNT.search(line) and int(counts[-1][1]) < int(counts[-1][2] or 100):
        return f"{counts[-1][0]} {line}"
    return line
