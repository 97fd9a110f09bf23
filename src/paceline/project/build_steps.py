"""Runs one step of a build, with its output kept in a log."""

import subprocess
from pathlib import Path

from paceline.model.errors import MeasurementError
from paceline.model.units import format_duration
from paceline.project.workspace import Workspace
from paceline.worker.platforms.processes import describe_exit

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
        if problem:
            command = argv if isinstance(argv, str) else " ".join(argv)
            raise self.error(f"`{command}` {problem}", log)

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
