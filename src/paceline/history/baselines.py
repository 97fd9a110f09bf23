"""The stored runs that `check` holds a working tree against."""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from paceline.model.directions import stored_direction
from paceline.model.runs import Environment, Point, Run, SeriesKey, series_key
from paceline.stats.unpaired.history import Observed

MOST_RUNS = 100  # of one series


class Past(Struct, frozen=True):
    commit: str
    point: Point

    def observed(self) -> Observed:
        point = self.point
        return Observed(point.samples, point.pace, restarts=point.accepted)


def comparable(run: Run, testbed: str, environment: Environment) -> bool:
    """A run that records no environment, as an imported one, is taken at its testbed's word."""
    same_threads = run.environment.threads == environment.threads or not run.environment.python
    return run.testbed == testbed and not run.dirty and same_threads


def by_series(runs: Sequence[Run]) -> dict[SeriesKey, list[Past]]:
    """`runs` are oldest first, and so is each series."""
    series: dict[SeriesKey, list[Past]] = {}
    for run in runs:
        for point in run.points:
            better = stored_direction(point.better, point.metric, point.unit, point.benchmark)
            if better != point.better:
                point = structs.replace(point, better=better)
            series.setdefault(series_key(point), []).append(Past(run.commit_hash or "", point))
    return {key: past[-MOST_RUNS:] for key, past in series.items()}


def for_definition(past: Sequence[Past], definition: str) -> list[Past]:
    """A commit may also have been measured with a benchmark that was edited for a moment."""
    chosen = {each.commit: each.point.definition for each in reversed(past)}
    chosen |= {each.commit: definition for each in past if each.point.definition == definition}
    return [each for each in past if each.point.definition in ("", chosen[each.commit])]


def older_anchor(past: Sequence[Past]) -> str | None:
    """The commit that the last `check --update` was anchored to, if it is older than these."""
    named = next((each.point.anchor for each in reversed(past) if each.point.anchor), None)
    return None if named in {each.commit for each in past} else named


def failing(runs: Sequence[Run]) -> set[tuple[str, str]]:
    """The cases and metrics whose latest stored result is a failure."""
    found: set[tuple[str, str]] = set()
    for run in runs:
        if found:
            found -= {(point.name, point.metric) for point in run.points}
        found |= {(miss.name, miss.metric) for miss in run.failures}
    return found


def removed(
    runs: Sequence[Run], cases: Collection[str], kept: Collection[SeriesKey]
) -> list[Point]:
    """What the nearest measured commit had, and head does not: cases, and metrics of `cases`."""
    measured = [run for run in runs if any(point.definition for point in run.points)]
    nearest = [run for run in measured if run.commit_hash == measured[-1].commit_hash]
    points = {series_key(p): p for run in nearest for p in run.points if p.definition}
    metrics = {key[:3] for key in kept}
    return [
        point
        for key, point in points.items()
        if key[:3] not in metrics
        and (point.case in cases if point.case else point.metric == "time")
    ]
