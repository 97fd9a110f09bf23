"""Tells whether other work on the machine disturbed a run."""

from collections.abc import Sequence

from paceline.worker.platforms.load import Load

_OTHERS_SHARE = 0.2  # of all the time of the cores that the job may use
_STOLEN_SHARE = 0.1  # of the time in which those cores had work
_MIN_SECONDS = 1.0  # the kernel counts in ticks, so a short run proves nothing

RAN_WITHOUT_LOCK = "it ran without the machine's lock"


def disturbances(before: Load, after: Load, locked: bool) -> tuple[str, ...]:
    """Return what disturbed the machine between two readings of its load.

    Each item is a clause, such as "other programs took 40% of the cores' time".
    """
    idle, busy, stolen, own = (late - early for early, late in zip(before, after, strict=True))
    found = []
    others, whole = busy - own, idle + busy + stolen
    if others >= max(_MIN_SECONDS, _OTHERS_SHARE * whole):
        found.append(f"other programs took {others / whole:.0%} of the cores' time")
    if stolen >= max(_MIN_SECONDS, _STOLEN_SHARE * (busy + stolen)):
        found.append(f"the hypervisor withheld {stolen / (busy + stolen):.0%} of the working time")
    return (*found, *[RAN_WITHOUT_LOCK] * (not locked))


def disturbance_notes(found: Sequence[str], paired: bool) -> list[str]:
    """Return a note for the report that lists the disturbances, or no note if there were none."""
    effect = "Pairing cancels most of that" if paired else "Its times may be too high"
    return [f"The run was disturbed: {'; '.join(found)}. {effect}."] if found else []
