"""An explanation's summary, its notes on what is left over, and its digest for a comment."""

from collections.abc import Sequence

from msgspec import structs

from paceline.model.causes import Cause, Digest
from paceline.model.explanations import Explanation
from paceline.model.results import Result, Verdict
from paceline.model.texts import truncate
from paceline.model.units import format_change, format_count, format_value
from paceline.profiling.flames import widest_flames
from paceline.profiling.ranking import UNSEEN, TimedSlowdown, Times

_CAUSES, _FLAMES, _DIFFERENCES, _NOTES, _DETAILS = 5, 80, 8, 3, 4
_LONGEST = 300
_NOTABLE = 0.1  # of the slowdown, for a note to say why so much has no cause
_FAULT_SECONDS = 0.5e-6  # the least that a page fault costs


def summary_of(results: Sequence[Result], causes: Sequence[Cause], was_profiled: bool) -> str:
    """Say in a sentence or two what changed, and name the largest cause.

    `results` has the time first, if the case is timed.
    """
    first = results[0]
    worse = [result for result in results if result.verdict is Verdict.REGRESSED]
    if not worse and not causes:
        if first.verdict is Verdict.INCONCLUSIVE:
            return (
                f"No clear difference: {_describe_change(first)}. A larger --budget may settle it."
            )
        lead = "No slowdown" if first.verdict is Verdict.IMPROVED else "No real difference"
        return f"{lead}: {_describe_change(first)}."
    is_timed = any(cause.kind != "memory" for cause in causes)
    parts = [_describe_change(result) for result in worse]
    if first.verdict is Verdict.INCONCLUSIVE:
        parts.insert(
            0 if is_timed else len(parts), f"{_describe_change(first)}, which is not yet certain"
        )
    changes = "; ".join(parts)
    changes = f"{changes[0].upper()}{changes[1:]}."
    if not causes:
        ending = (
            "No function stands out from the noise in the profiles; a larger --budget may help"
            if was_profiled
            else "It could not be profiled, so the cause is unknown"
        )
        return f"{changes} {ending}."
    top = causes[0]
    size = format_value(top.bytes, "B") if top.kind == "memory" else format_value(top.seconds, "s")
    return f"{changes} {top.name} {'uses' if top.kind == 'memory' else 'takes'} {size} more."


def _describe_change(result: Result) -> str:
    """Format a result's values and change, with its interval unless it has regressed."""
    base, head = (format_value(each or 0.0, result.unit) for each in (result.base, result.head))
    sizes = [format_change(result.ratio)] if result.ratio and result.ratio > 0 else []
    if sizes and result.interval and result.verdict is not Verdict.REGRESSED:
        sizes.append(" to ".join(map(format_change, result.interval)))
    metric = result.metric.replace("_", " ")
    return f"{metric} {base} → {head}" + f" ({', '.join(sizes)})" * bool(sizes)


def accounting_notes(
    found: Explanation,
    slowdown: TimedSlowdown,
    times: Times,
    faults: tuple[float, float],
    is_cold: bool,
) -> list[str]:
    """Say why the causes do not add up to the timed slowdown, if they do not.

    `faults` are base's and head's page faults in a call.
    """
    if not slowdown.is_sure:
        profiled = slowdown.added - found.unexplained
        if not found.causes:
            return []
        if profiled <= slowdown.added:
            rest = found.unexplained / slowdown.added
            note = f"The timing is not yet certain, so the other {rest:.0%} may be noise."
            return [note] * (rest >= _NOTABLE)
        return [
            f"The timing is not yet certain, so the shares and the flame graph are of the "
            f"{format_value(profiled, 's')} that the profiles show."
        ]
    unseen = times.get(UNSEEN, (0.0, 0.0))[1] / slowdown.added
    thin, notes = found.unexplained / slowdown.added - unseen, []
    if unseen >= _NOTABLE:
        why = "a profiler changes what is in the caches, and when threads run"
        if is_cold:
            why = "only a first call is timed, and later calls are profiled"
        elif (faults[1] - faults[0]) * _FAULT_SECONDS > _NOTABLE * slowdown.added:
            why = (
                f"a call has {format_count(faults[1])} page faults, up from "
                f"{format_count(faults[0])}, and a profiler can change how the heap is laid out"
            )
        notes.append(f"{unseen:.0%} of the slowdown does not show when it is profiled: {why}.")
    if thin >= _NOTABLE and found.causes:
        notes.append(
            f"{thin:.0%} of the slowdown is in functions of which none stands out from the noise; "
            "a larger --budget may name them."
        )
    return notes


def memory_notes(causes: Sequence[Cause]) -> list[str]:
    """Say why the places that hold more memory do not add up to the measured rise, if so."""
    rest = 1 - sum(cause.share or 0.0 for cause in causes)
    note = (
        f"{rest:.0%} of the added memory is in places that are each too small to list, or did not "
        "show in the one call that was traced."
    )
    return [note] * (rest >= _NOTABLE)


def digest_of(explanation: Explanation, with_flames: bool = True) -> Digest:
    """Cut an explanation down to a bounded size, keeping its largest causes."""
    times = [cause for cause in explanation.causes if cause.kind != "memory"]
    memory = [cause for cause in explanation.causes if cause.kind == "memory"]
    causes = [*times[: _CAUSES - min(2, len(memory))], *memory][:_CAUSES]
    flames = widest_flames(explanation.flames, _FLAMES * (with_flames and bool(times)))
    return Digest(
        explanation.case,
        explanation.summary[: 2 * _LONGEST],
        tuple(
            structs.replace(
                cause,
                name=truncate(cause.name, _LONGEST),
                file=truncate(cause.file, _LONGEST),
                details=tuple(truncate(text, _LONGEST) for text in cause.details[:_DETAILS]),
            )
            for cause in causes
        ),
        tuple(structs.replace(flame, name=truncate(flame.name, 100)) for flame in flames),
        explanation.environment[:_DIFFERENCES],
        tuple(truncate(text, _LONGEST) for text in explanation.notes[:_NOTES]),
    )
