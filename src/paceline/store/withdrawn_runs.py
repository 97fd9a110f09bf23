"""Decides which stored runs no longer count: those that are retracted, and imported copies.

A bad run is never deleted. One annotation retracts it, and another can undo that.
"""

from collections.abc import Collection, Mapping

from paceline.model.runs import Annotation
from paceline.model.stored import RunSummary

RETRACT = "retract"  # its target is a run
RESTORE = "restore"  # its target is a retraction, so that no two clocks need agree


def active_retractions(annotations: Mapping[str, Annotation]) -> dict[str, Annotation]:
    """Return the retractions that have not been undone, by their own ids."""
    undone = {each.target for each in annotations.values() if each.kind == RESTORE}
    return {
        annotation_id: each
        for annotation_id, each in sorted(annotations.items())
        if each.kind == RETRACT and annotation_id not in undone
    }


def retraction_reasons(annotations: Mapping[str, Annotation]) -> dict[str, str]:
    """Map the id of each retracted run to the reason that was given."""
    return {each.target: each.text for each in active_retractions(annotations).values()}


def imported_copies(runs: Collection[RunSummary]) -> set[str]:
    """Return the ids of the runs that were exported from another of these runs and imported again.

    The original counts in their place, even if it is retracted.
    """
    originals = {(run.id, run.commit, run.testbed) for run in runs if run.source != "import"}
    return {run.id for run in runs if (run.original, run.commit, run.testbed) in originals}
