"""`paceline time`: repeats the measurement until it is precise, and makes the ranking."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from paceline.desk import sources
from paceline.desk.candidates import lay_out
from paceline.desk.ranking import compared_ratios, make_ranking
from paceline.desk.repeats import Repeat
from paceline.desk.sources import Found, Typed
from paceline.desk.turns import CandidateFailed, Timing
from paceline.model.options import TimeOptions
from paceline.model.progress import Progress
from paceline.model.rankings import Ranking
from paceline.model.units import parse_duration
from paceline.sources.projects import open_project
from paceline.sources.trees import working_tree
from paceline.stats import ranking
from paceline.system.workspace import Workspace, open_workspace

_DEFAULT_BUDGET = 8.0
_CALIBRATION_SHARE = 0.06  # of the budget, for all candidates together


def time_candidates(options: TimeOptions) -> Ranking:
    """Rank the statements or commands in the user's folder, or the working tree's cases."""
    typed, progress = sources.read_typed(options), options.progress or Progress()
    budget = _DEFAULT_BUDGET if options.budget is None else parse_duration(options.budget)
    project = open_project(Path(options.path), False, options.suite_request())
    with open_workspace(progress) as workspace:
        if typed:
            found = sources.typed_candidates(
                typed, sources.side_in_place(project, options, workspace)
            )
            workspace.job.lock_machine(None, progress)
        else:
            tree = working_tree(project, "head", workspace)
            prepared = sources.prepare_tree(tree, project, options, workspace, progress)
            found = sources.selected_candidates(prepared, options, workspace, progress)
        result = measure(found, typed, options, budget, workspace)
    assert result is not None
    return result


def measure(
    found: Found,
    typed: Typed | None,
    options: TimeOptions,
    budget: float,
    workspace: Workspace,
    is_outdated: Callable[[], bool] = lambda: False,
) -> Ranking | None:
    """Repeat until the ranking is precise or `budget` has passed. Return None if it `is_outdated`.

    A candidate that fails is left out, and the others go on.
    """
    began, progress = time.monotonic(), options.progress or Progress()
    layout = lay_out(found.candidates, options.size)
    timings = [Timing(each) for each in found.candidates]
    allowance = _CALIBRATION_SHARE * budget / len(timings)
    repeats, last = 0, 0.0
    progress.step("Timing")
    while not is_outdated():
        groups = [[timings[i] for i in group if not timings[i].failure] for group in layout.groups]
        groups = [group for group in groups if group]
        if all(each.candidate.is_start for group in groups for each in group):
            break
        started = time.monotonic()
        if repeats:
            owed = max(1, ranking.FEWEST_REPEATS - repeats) * last
            share = (started - began) / max(budget, started - began + owed)
            progress.searching(share, f"repeat {repeats + 1}")
        with contextlib.closing(Repeat(workspace, typed, layout.size, allowance)) as repeat:
            if not _add_times(repeat, groups):
                continue
        repeats, now = repeats + 1, time.monotonic()
        last = now - started
        is_late = now + last > began + budget
        if repeats >= ranking.FEWEST_REPEATS and ranking.has_enough_repeats(
            compared_ratios(groups), repeats, is_late, may_run_over=options.budget is None
        ):
            break
    else:
        return None
    return make_ranking(timings, layout.size, found.not_timed, time.monotonic() - began)


def _add_times(repeat: Repeat, groups: Sequence[Sequence[Timing]]) -> bool:
    """Add one time to every candidate, or to none if one of them fails. Return which."""
    try:
        measured = [repeat.measure(group) for group in groups]
    except CandidateFailed:
        return False
    for group, times in zip(groups, measured, strict=True):
        for each, seconds in zip(group, times, strict=True):
            each.times.append(seconds)
    return True
