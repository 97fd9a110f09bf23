"""Checks, without Paceline, how much time the planted work really adds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .paths import template
from .processes import execute
from .projects import Project


@dataclass(frozen=True)
class Size:
    seconds: float
    """Of one call with nothing planted."""
    percent: float


def real_size(
    project: Project,
    python: Path,
    workload: str,
    units: int,
    seconds: float,
    env: Mapping[str, str] | None = None,
) -> Size:
    """Alternate calls with and without `units` of extra work, in one process, for `seconds`."""
    arguments = [project.source.stem, workload, str(units), str(seconds)]
    argv: list[str | Path] = [python, "-c", template("alternate.py"), *arguments]
    return Size(**json.loads(execute(argv, cwd=project.root, env=env).stdout))
