"""What the commands that write, list, copy or verify a store print."""

import collections
from collections.abc import Iterator, Sequence

from paceline.model.naming import case_name
from paceline.model.stored import (
    Delivery,
    FailureRow,
    ImportResult,
    Inventory,
    Recording,
    RunSummary,
)
from paceline.model.units import format_value, plural
from paceline.report.streams import align_columns

_MOST_ROWS = 60


def _storage_prefix(delivery: Delivery) -> str:
    """Return the start of a line that says whether results reached the store."""
    return (
        "Kept locally, not yet in the store:"
        if delivery.waiting
        else f"Stored in {delivery.store}:"
    )


def undelivered_lines(delivery: Delivery) -> list[str]:
    """Return lines on why files did not reach the store, and what to do; none if all did."""
    if not delivery.waiting:
        return []
    return [
        f"Could not write to {delivery.store}: {delivery.problem}",
        f"{plural(delivery.waiting, 'file')} kept locally, in .paceline/outbox. "
        "Run `paceline store sync` to try again.",
    ]


def delivery_lines(delivery: Delivery | None) -> list[str]:
    """Return lines that say whether a run was stored; none if there was nothing to store."""
    return undelivered_lines(delivery) or [f"Stored in {delivery.store}."] if delivery else []


def _first_lines(lines: Sequence[str]) -> Iterator[str]:
    """Yield as many lines as a table may have, and count the rest."""
    yield from lines[:_MOST_ROWS]
    if len(lines) > _MOST_ROWS:
        yield f"... and {len(lines) - _MOST_ROWS:,} more; --json has them all."


def _failure_lines(word: str, rows: Sequence[FailureRow], several_runs: bool) -> list[str]:
    """Return a line, starting with `word`, for each reason that cases failed or were skipped.

    A build that fails is thus reported once, and not once for every case.
    """
    groups: dict[tuple[str | None, str], list[FailureRow]] = collections.defaultdict(list)
    for row in rows:
        groups[row.commit, row.reason].append(row)
    return [
        f"{word} {case_name(same[0].benchmark, same[0].params)}"
        + f" {same[0].metric}" * (same[0].metric != "time")
        + f" and {len(same) - 1:,} more" * (len(same) > 1)
        + f" at {(commit or '')[:10]}" * several_runs
        + f": {reason}"
        for (commit, reason), same in groups.items()
    ]


def recording_lines(recording: Recording, table: bool = True) -> Iterator[str]:
    """Yield what `run` or `log` measured and stored. `table` includes a single run's values."""
    runs, points = recording.runs, recording.points
    if len(runs) > 1:
        yield from _first_lines(run_lines(runs))
    elif points and table:
        cells = [
            (
                case_name(row.benchmark, row.params),
                row.metric,
                format_value(row.value, row.unit),
                " to ".join(format_value(end(row.samples), row.unit) for end in (min, max))
                * (min(row.samples) < max(row.samples)),
            )
            for row in sorted(points, key=lambda row: case_name(row.benchmark, row.params))
        ]
        yield from _first_lines(
            align_columns([("case", "metric", "value", "samples"), *cells], numeric=(2,))
        )
    yield from _first_lines(_failure_lines("Failed", recording.failures, len(runs) > 1))
    yield from _first_lines(_failure_lines("Skipped", recording.skipped, len(runs) > 1))
    yield from recording.notes
    if recording.already_measured:
        yield (
            f"{plural(recording.already_measured, 'commit')} skipped as already measured; "
            "pass --force to measure again."
        )
    if runs:
        what = f"run {runs[0].id[:8]}" if len(runs) == 1 else plural(len(runs), "run")
        at = f" at {runs[0].commit[:10]}" if len(runs) == 1 and runs[0].commit else ""
        failed = f" and {plural(len(recording.failures), 'failure')}" * bool(recording.failures)
        counts = plural(len(points), "point") + failed
        yield f"{_storage_prefix(recording.delivery)} {what}{at} on {recording.testbed}, {counts}."


def run_lines(runs: Sequence[RunSummary]) -> list[str]:
    """Return a table with a row for each run."""
    header = ("run", "measured", "commit", "testbed", "source", "points", "failures", "")
    cells = [
        (
            *(run.id[:8], f"{run.measured:%Y-%m-%d %H:%M}", (run.commit or "")[:10], run.testbed),
            *(run.source, f"{run.points:,}", f"{run.failures:,}" * bool(run.failures)),
            f"[retracted{f': {run.retracted}' * bool(run.retracted)}] "
            * (run.retracted is not None)
            + "[uncommitted edits] " * run.dirty
            + run.subject[:70],
        )
        for run in runs
    ]
    return align_columns([header, *cells], numeric=(5, 6))


def imported_line(imported: ImportResult) -> str:
    """Say how much `import` stored, and how much was in the store already."""
    old = f"{plural(imported.already_stored, 'row')} already stored"
    if not imported.runs:
        return f"Nothing new: {old}."
    failed = f" and {plural(imported.failures, 'failure')}" * bool(imported.failures)
    counts = f"{plural(imported.points, 'point')}{failed} in {plural(imported.runs, 'run')}"
    counts += f"; {old}" * bool(imported.already_stored)
    return f"{_storage_prefix(imported.delivery)} {counts}."


def inventory_lines(inventory: Inventory, copied: bool) -> Iterator[str]:
    """Yield what `store verify` found or, if `copied`, what `store copy` copied."""
    for file in inventory.skipped:
        what = "Damaged, not copied" if copied else "Damaged"
        what = "Written by a newer Paceline" if file.newer else what
        yield f"{what}: {file.name}: {file.problem}"
    size = format_value(inventory.bytes, "B")
    counts = (
        f"{plural(inventory.runs, 'run')} with {plural(inventory.points, 'point')}, and "
        f"{plural(inventory.annotations, 'annotation')}, in {size}"
    )
    damaged = sum(not file.newer for file in inventory.skipped)
    if copied:
        old = f"; {plural(inventory.already_stored, 'file')} already there"
        yield f"Copied to {inventory.store}: {counts}{old * bool(inventory.already_stored)}."
    else:
        yield f"{'Otherwise intact' if damaged else 'Intact'}: {inventory.store} has {counts}."
    if damaged and not copied:
        yield (
            f"Commands skip the {plural(damaged, 'damaged file')}. To repair one, move it out of "
            "the store and restore it from an intact copy with `paceline store copy`."
        )
    if inventory.waiting:
        yield f"{plural(inventory.waiting, 'file')} not sent yet; run `paceline store sync`."
