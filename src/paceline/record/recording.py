"""Builds the result that `run`, `ops` and `log` return."""

from collections.abc import Mapping, Sequence

from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK
from paceline.model.runs import Run
from paceline.model.stored import Delivery, Recording
from paceline.store.rows import failure_rows, point_rows, summarise_run
from paceline.system.disturbance import disturbance_notes

DIRTY_NOTE = "Tracked files have edits, so this run is marked and kept out of the history."


def recording_of(
    testbed: str,
    runs: Mapping[str, Run],
    delivery: Delivery,
    already_measured: int = 0,
    notes: Sequence[str] = (),
) -> Recording:
    """Summarise the runs that were stored, given by id, with their notes and the exit code."""
    by_id = runs.items()
    points = tuple(row for key, run in by_id for row in point_rows(key, run))
    failures = tuple(row for key, run in by_id for row in failure_rows(key, run, run.failures))
    is_complete = not (failures or delivery.waiting) and bool(
        points or already_measured or not runs
    )
    disturbed = [run.disturbed for run in runs.values() if run.disturbed]
    notes = [*notes, *disturbance_notes(disturbed[-1] if disturbed else (), paired=False)]
    notes += [f"In all, {len(disturbed):,} of these runs were disturbed."] * (len(disturbed) > 1)
    return Recording(
        exit_code=EXIT_OK if is_complete else EXIT_NOT_MEASURED,
        testbed=testbed,
        runs=tuple(summarise_run(key, run) for key, run in by_id),
        points=points,
        failures=failures,
        delivery=delivery,
        skipped=tuple(row for key, run in by_id for row in failure_rows(key, run, run.skipped)),
        already_measured=already_measured,
        notes=(*dict.fromkeys(notes), *[DIRTY_NOTE] * any(run.dirty for run in runs.values())),
    )
