"""Runs the commands of a build, and keeps their output in a log file."""

import os
import subprocess
from pathlib import Path

from paceline.model.errors import MeasurementError
from paceline.model.units import format_duration
from paceline.system.platform import describe_exit
from paceline.system.secrets import Redactor, without_credentials
from paceline.system.workspace import Workspace

_TAIL_LINES = 25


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

    def run(
        self, argv: list[str] | str, cwd: Path, log_file: Path, env: dict[str, str] | None = None
    ) -> None:
        """Run a command with its output in `log_file`; raise `BuildError` unless it succeeds."""
        with log_file.open("wb") as output:
            child = self._workspace.start(
                argv,
                {**self._env, **(env or {})},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                status = child.wait(self._timeout)
                problem = status and describe_exit(status)
            except subprocess.TimeoutExpired:
                problem = f"ran longer than build.timeout ({format_duration(self._timeout)})"
            finally:
                self._workspace.end(child)
                self._hide_secrets(log_file)
        if problem:
            command = argv if isinstance(argv, str) else " ".join(argv)
            raise self.error(f"`{command}` {problem}", log_file)

    def pip_settings(self) -> dict[str, str]:
        """Return the build's `PIP_*` variables, without any credentials in them."""
        return {n: without_credentials(v) for n, v in self._env.items() if n.startswith("PIP_")}

    def _hide_secrets(self, log_file: Path) -> None:
        """Remove secrets from a log, which stays in the cache: a build may print its variables."""
        written = os.fsdecode(log_file.read_bytes())
        if (text := without_credentials(Redactor(self._env).text(written))) != written:
            log_file.write_bytes(os.fsencode(text))

    def error(self, problem: str, log_file: Path) -> BuildError:
        """Return a `BuildError` that states the problem and quotes the end of the log."""
        with log_file.open("rb") as output:
            output.seek(max(0, log_file.stat().st_size - 8000))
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
