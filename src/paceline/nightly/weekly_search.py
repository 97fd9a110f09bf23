"""The weekly job's search for inputs that the latest commits have slowed down."""

import functools
import time

from msgspec import structs

from paceline.config.hunt import HuntSettings
from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.results import Hunt
from paceline.search.hunt import search_sides
from paceline.search.scope import Scope
from paceline.search.scripts import save_scripts

_PERIOD = "8 days ago"  # a day more than a week, so that a late job leaves no gap
_LEAST_SECONDS = 10.0


def search_last_week(
    runner: CommitPairRunner, settings: HuntSettings, deadline: float, notes: list[str]
) -> Hunt | None:
    """Search what changed since the start of the period, or add a note on why that failed."""
    git, head = runner.project.git, runner.suite.commit
    if git is None or head is None:
        return None
    older = git.run("rev-list", "--first-parent", "-1", f"--before={_PERIOD}", head).strip()
    base = older or git.run("rev-list", "--first-parent", "--max-parents=0", head).strip()
    if base == head:
        return None
    seconds = min(settings.budget, deadline - time.monotonic())
    if seconds < min(_LEAST_SECONDS, settings.budget):
        notes.append("No time was left to search for slower inputs; raise --budget.")
        return None
    work = functools.partial(
        search_sides, Scope(), structs.replace(settings, budget=seconds), False
    )
    try:
        result = runner.run_on_one(base, head, work)
    except (CommitBuildError, MeasurementError, UsageError) as error:
        notes.append(f"The week's commits were not searched for slower inputs: {error}")
        return None
    return structs.replace(result, findings=save_scripts(result.findings, runner.project.root))
