"""Converts a stored run into the summary and the table rows that reports and exports show."""

from collections.abc import Iterable
from datetime import UTC

from paceline.model.runs import Miss, Run
from paceline.model.stored import FailureRow, PointRow, RunSummary


def summarise_run(run_id: str, run: Run) -> RunSummary:
    """Return what is known about a run apart from its points: commit, testbed, dates and counts."""
    commit = run.commit
    return RunSummary(
        id=run_id,
        measured=run.measured.astimezone(UTC),
        date=run.date.astimezone(UTC),
        testbed=run.testbed,
        commit=run.commit_hash,
        parent=commit.parents[0] if commit and commit.parents else None,
        author=commit.author if commit else "",
        subject=commit.subject if commit else "",
        dirty=run.dirty,
        source=run.source,
        points=len(run.points),
        failures=len(run.failures),
        original=run.original,
        reference=run.reference,
        selection=run.selection,
    )


def point_rows(run_id: str, run: Run) -> list[PointRow]:
    """Return a row for each point of a run."""
    return [
        PointRow(
            point.benchmark,
            point.params,
            point.metric,
            point.unit,
            point.value,
            run.commit_hash,
            run.testbed,
            run.date,
            point.better,
            point.level,
            point.version,
            list(point.samples),
            run.measured,
            run_id,
            run.dirty,
            point.implementation,
            run.reference if point.ratio else None,
            point.ratio,
            point.error if point.ratio else None,
        )
        for point in run.points
    ]


def failure_rows(run_id: str, run: Run, misses: Iterable[Miss]) -> list[FailureRow]:
    """Return a row for each of the given failed or skipped cases of a run."""
    return [
        FailureRow(
            miss.benchmark,
            miss.params,
            miss.metric,
            miss.reason,
            run.commit_hash,
            run.testbed,
            run.date,
            miss.version,
            run.measured,
            run_id,
            run.dirty,
        )
        for miss in misses
    ]
