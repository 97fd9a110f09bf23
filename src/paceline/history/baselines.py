"""Chooses the stored points that `check` compares a working tree with.

Each run counts by itself here, even where a commit has several, because `check` needs the noise
between runs and each run's samples.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from paceline.model.directions import stored_direction
from paceline.model.runs import Environment, Point, Run, SeriesKey, series_key
from paceline.stats.unpaired.stored_runs import RunSamples

MOST_RUNS = 100  # of one series


class StoredPoint(Struct, frozen=True):
    """A stored point, with the commit that it was measured at."""

    commit: str
    point: Point

    def as_samples(self) -> RunSamples:
        """Return the point in the form that the statistics take."""
        point = self.point
        return RunSamples(point.samples, point.pace, restarts=point.accepted)


def is_comparable(run: Run, testbed: str, environment: Environment) -> bool:
    """Return whether a stored run is of a clean tree, on this testbed, with the same thread
    settings.

    A run that records no environment, such as an imported one, only has to be on the testbed.
    """
    same_threads = run.environment.threads == environment.threads or not run.environment.python
    return run.testbed == testbed and not run.dirty and same_threads


def group_by_series(runs: Sequence[Run]) -> dict[SeriesKey, list[StoredPoint]]:
    """Group the points of `runs` by series, keeping the latest of each. Both are oldest first."""
    series: dict[SeriesKey, list[StoredPoint]] = {}
    for run in runs:
        for point in run.points:
            better = stored_direction(point.better, point.metric, point.unit, point.benchmark)
            if better != point.better:
                point = structs.replace(point, better=better)
            series.setdefault(series_key(point), []).append(
                StoredPoint(run.commit_hash or "", point)
            )
    return {key: past[-MOST_RUNS:] for key, past in series.items()}


def keep_one_definition(past: Sequence[StoredPoint], definition: str) -> list[StoredPoint]:
    """Keep one definition of the benchmark for each commit: `definition` if it has it, else its
    first.

    A commit may also have been measured with a benchmark that was edited for a moment.
    """
    chosen = {each.commit: each.point.definition for each in reversed(past)}
    chosen |= {each.commit: definition for each in past if each.point.definition == definition}
    return [each for each in past if each.point.definition in ("", chosen[each.commit])]


def older_anchor(past: Sequence[StoredPoint]) -> str | None:
    """Return the anchor commit of the last `check --update`, unless `past` includes it."""
    named = next((each.point.anchor for each in reversed(past) if each.point.anchor), None)
    return None if named in {each.commit for each in past} else named


def failing_series(runs: Sequence[Run]) -> set[tuple[str, str]]:
    """Return the case and the metric of each series whose latest stored result is a failure."""
    found: set[tuple[str, str]] = set()
    for run in runs:
        if found:
            found -= {(point.name, point.metric) for point in run.points}
        found |= {(miss.name, miss.metric) for miss in run.failures}
    return found


def removed_points(
    runs: Sequence[Run], cases: Collection[str], kept: Collection[SeriesKey]
) -> list[Point]:
    """Return the points of the last measured commit whose series are not among head's, `kept`.

    A removed case is represented by its time. A logged metric only counts if its case is in
    `cases`.
    """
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
