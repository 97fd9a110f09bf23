"""Turns the candidates' times into a ranking, with its curves and notes."""

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from paceline.desk.candidates import size_of
from paceline.desk.sources import nothing_timed
from paceline.desk.turns import Timing
from paceline.model.errors import EXIT_NOT_MEASURED, EXIT_OK
from paceline.model.rankings import Curve, NotTimed, RankedTime, Ranking, Ratio
from paceline.model.units import first_few, format_change
from paceline.stats import ranking
from paceline.worker import protocol

K = TypeVar("K", bound=Hashable)

# A first call is always a little slower, because the caches are cold.
_SLOW_FIRST_RATIO, _SLOW_FIRST_SECONDS = 3.0, 30e-6
_MOST_NAMED = 3


def _grouped(timings: Iterable[Timing], key: Callable[[Timing], K]) -> dict[K, list[Timing]]:
    groups: dict[K, list[Timing]] = {}
    for each in timings:
        groups.setdefault(key(each), []).append(each)
    return groups


def _changes_since_start(timings: Sequence[Timing]) -> dict[Timing, Ratio]:
    """Return each present candidate's ratio to its own time at the start, if it had one."""
    starts = {each.candidate.case.name: each for each in timings if each.candidate.is_start}
    return {
        each: ranking.ratio_between(each.times, starts[each.candidate.case.name].times)
        for each in timings
        if not each.candidate.is_start and each.candidate.case.name in starts
    }


def compared_ratios(groups: Sequence[Sequence[Timing]]) -> list[Ratio]:
    """Return the ratios that have to be precise: to the fastest of a group, and to the start."""
    ratios = []
    for group in groups:
        if present := [each.times for each in group if not each.candidate.is_start]:
            ratios += [*ranking.ratios_to_fastest(present), *_changes_since_start(group).values()]
    return ratios


def make_ranking(
    timings: Sequence[Timing], size: str | None, left_out: Sequence[NotTimed], seconds: float
) -> Ranking:
    """Return the ranking. Raises `MeasurementError` if no candidate has a time."""
    not_timed = [
        NotTimed(each.candidate.name, fault.cause, fault.detail, fault.kind == protocol.SKIPPED)
        for each in timings
        if (fault := each.failure) and not each.candidate.is_start
    ]
    not_timed += left_out
    working = [each for each in timings if not each.failure]
    present = [each for each in working if not each.candidate.is_start]
    if not present:
        raise nothing_timed(not_timed)
    return Ranking(
        exit_code=EXIT_OK if all(each.skipped for each in not_timed) else EXIT_NOT_MEASURED,
        results=tuple(_ranked_times(present, size, _changes_since_start(working))),
        size=size,
        curves=_curves(present, size) if size else (),
        not_timed=tuple(not_timed),
        notes=_notes(present),
        repeats=len(present[0].times),
        seconds=seconds,
    )


def _ranked_times(
    timings: Sequence[Timing], size: str | None, changes: Mapping[Timing, Ratio]
) -> Iterator[RankedTime]:
    """Yield the results by size, and from the fastest. Their seconds agree with their ratios."""
    all_times = [each.times for each in timings]
    overall = dict(zip(timings, ranking.ratios_to_fastest(all_times), strict=True))
    level = statistics.median(min(timings, key=lambda each: overall[each].interval[1]).times)
    for value, group in sorted(_grouped(timings, lambda each: _size(each, size)).items()):
        times = [each.times for each in group]
        rows = sorted(
            zip(group, ranking.ratios_to_fastest(times), ranking.places(times), strict=True),
            key=lambda row: (row[1].ratio, row[1].interval[1]),
        )
        for each, at_size, place in rows:
            # Only those of one size have taken turns, so their ratios are the precise ones.
            ratio = overall[rows[0][0]].ratio * at_size.ratio
            low, high = (end * (ratio / overall[each].ratio) for end in overall[each].interval)
            yield RankedTime(
                name=each.candidate.name,
                seconds=level * ratio,
                ratio=ratio,
                interval=(low, high),
                place=place,
                params=each.candidate.params,
                size=value if size else None,
                curve=each.candidate.name_without(size) if size else None,
                at_size=at_size if size else None,
                since_start=changes.get(each),
            )


def _size(timing: Timing, param: str | None) -> float:
    return size_of(timing.candidate.params.get(param or "")) or 0


def _curves(timings: Sequence[Timing], size: str) -> tuple[Curve, ...]:
    """Return how each candidate's time grows over its largest sizes."""
    curves = []
    for name, group in _grouped(timings, lambda each: each.candidate.name_without(size)).items():
        largest = sorted({_size(each, size): each.times for each in group}.items())
        if len(largest) > 1:
            sizes, times = zip(*largest, strict=True)
            start = -ranking.fitted_count(sizes, times)
            exponent = ranking.growth_exponent(sizes[start:], times[start:])
            curves.append(Curve(name, *exponent, sizes[start], ranking.is_bent(sizes, times)))
    return tuple(curves)


def _notes(timings: Sequence[Timing]) -> tuple[str, ...]:
    """Return what may make the times mean something other than what the user thinks."""
    notes = []
    slow_first = {
        each.candidate.label: each.first_call / typical
        for each in timings
        if each.candidate.is_typed
        and (typical := statistics.median(each.times))
        and max(_SLOW_FIRST_RATIO * typical, typical + _SLOW_FIRST_SECONDS)
        < each.first_call
        < math.inf
    }
    if slow_first:
        named = [f"{label} ({format_change(ratio)})" for label, ratio in slow_first.items()]
        notes.append(
            f"The first call after the set-up, which is not timed, is far slower for "
            f"{first_few(named, _MOST_NAMED)}. If a call changes its input or fills a cache, "
            "pass --fresh."
        )
    if any(each.needs_own_run or each.candidate.case.exclusive for each in timings):
        notes.append(
            "The cases could not all stay set up, so each was timed whole before the next. "
            "That cancels less noise."
        )
    if any(each.on_one_core for each in timings):
        notes.append(
            "Other programs were using the cores, so threads were timed on one core. These are "
            "estimates of the times on free cores, without the cost of sharing work between them."
        )
    return tuple(notes)
