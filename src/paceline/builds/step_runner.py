"""Runs one step of a build, with its output kept in a log."""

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
    pass


class Steps:
    def __init__(
        self, workspace: Workspace, label: str, env: dict[str, str], timeout: float
    ) -> None:
        self._workspace = workspace
        self._label = label
        self._env = env
        self._timeout = timeout

    def run(
        self, argv: list[str] | str, cwd: Path, log: Path, env: dict[str, str] | None = None
    ) -> None:
        with log.open("wb") as output:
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
                problem = f"passed build.timeout ({format_duration(self._timeout)})"
            finally:
                self._workspace.end(child)
                self._hide_secrets(log)
        if problem:
            command = argv if isinstance(argv, str) else " ".join(argv)
            raise self.error(f"`{command}` {problem}", log)

    def pip_settings(self) -> dict[str, str]:
        return {n: without_credentials(v) for n, v in self._env.items() if n.startswith("PIP_")}

    def _hide_secrets(self, log: Path) -> None:
        """The log stays in the cache, and a build may print its environment."""
        written = os.fsdecode(log.read_bytes())
        if (text := without_credentials(Redactor(self._env).text(written))) != written:
            log.write_bytes(os.fsencode(text))

    def error(self, problem: str, log: Path) -> BuildError:
        with log.open("rb") as output:
            output.seek(max(0, log.stat().st_size - 8000))
            tail = output.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        return BuildError(
            "\n".join(
                [
                    f"{self._label} does not build: {problem}",
                    *(f"  | {line}" for line in tail),
                    f"The whole output is in {log}. [build] in the config sets how to build.",
                ]
            )
        )
