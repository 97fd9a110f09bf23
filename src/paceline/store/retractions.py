"""A bad run is never deleted: one annotation retracts it, and another can undo that."""

from collections.abc import Collection, Mapping

from paceline.model.runs import Annotation
from paceline.model.stored import RunSummary

RETRACT = "retract"  # its target is a run
RESTORE = "restore"  # its target is a retraction, so that no two clocks need agree


def standing(annotations: Mapping[str, Annotation]) -> dict[str, Annotation]:
    """The retractions that nothing undoes, by their own ids."""
    undone = {each.target for each in annotations.values() if each.kind == RESTORE}
    return {
        identity: each
        for identity, each in sorted(annotations.items())
        if each.kind == RETRACT and identity not in undone
    }


def retracted(annotations: Mapping[str, Annotation]) -> dict[str, str]:
    """The reason, by the id of the run."""
    return {each.target: each.text for each in standing(annotations).values()}


def replaced(runs: Collection[RunSummary]) -> set[str]:
    """The ids of those whose original is among them. If it is retracted, its rows go with it."""
    originals = {(run.id, run.commit, run.testbed) for run in runs if run.source != "import"}
    return {run.id for run in runs if (run.original, run.commit, run.testbed) in originals}
