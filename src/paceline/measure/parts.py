"""Keeps a duration that lies within a call from being reported as longer than the call.

A call's time is that of its steady rounds, less what the system took from them. A duration that the
call logs is read from the wall clock, in cold and disturbed calls too. So it is turned into its
share of the call's wall time, and then into that share of the time that is reported.
"""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from paceline.model.metrics import (
    TAIL_LATENCY,
    TAIL_TIME_PER_TOKEN,
    TAIL_TIME_TO_FIRST_TOKEN,
    TIME,
    TIME_PER_TOKEN,
    TIME_TO_FIRST_TOKEN,
)
from paceline.model.results import Result
from paceline.model.units import base_unit

Entry = Mapping[str, Any]  # of a logged metric, whose `slices` come from `worker.parts`

_WHOLES = {
    TIME_TO_FIRST_TOKEN.name: TIME.name,
    TIME_PER_TOKEN.name: TIME.name,
    TAIL_TIME_TO_FIRST_TOKEN.name: TAIL_LATENCY.name,
    TAIL_TIME_PER_TOKEN.name: TAIL_LATENCY.name,
}
_UNIT_IN_NAME = re.compile(r"[\W_]([mun]?s|secs?|seconds)\W?$")
_LARGEST_SHARE = 1.02  # the median of a slice's values may be a little above its mean call
_FEWEST_TO_FOLLOW = 4  # slices
_TYPICAL = (
    None,
    "median",
    "mean",
    "min",
)  # summaries; one of the slowest may exceed the usual call


def logged_within_calls(
    by_side: Sequence[Sequence[Entry]], seconds: Sequence[float | None]
) -> list[list[Entry]]:
    """Return each side's logged entries, with durations that fit into its call of `seconds`."""
    keyed = [{_key_of(entry): entry for entry in entries} for entries in by_side]
    wholes = [each for each in seconds if each]
    for key in list(keyed[0]) if len(wholes) == len(keyed) else ():
        entries = [side[key] for side in keyed if key in side]
        if len(entries) == len(keyed) and all(map(_is_part, entries)):
            for side, entry in zip(keyed, _fitted(entries, wholes), strict=True):
                side[key] = entry
    return [list(side.values()) for side in keyed]


def logged_within_run(entries: Sequence[Entry], wall: float, seconds: float) -> list[Entry]:
    """Do the same for one run of a command, which took `wall` and is reported as `seconds`."""
    timed = [{**each, "slices": [(statistics.median(each["values"]), wall)]} for each in entries]
    return logged_within_calls([timed], [seconds])[0]


def _key_of(entry: Entry) -> tuple[str, str, str | None]:
    return entry["benchmark"], entry["metric"], entry.get("summary")


def _seconds_per_unit(name: str, unit: str) -> float | None:
    """Return the seconds in a metric's unit, which may end its name, or None if it is no time."""
    in_name = _UNIT_IN_NAME.search(name)
    base, scale = base_unit(unit or (in_name[1] if in_name else ""))
    return float(scale) if base == "s" else None


def _shares(entry: Entry) -> list[float]:
    """Return the share of a call's wall time that the value had in each slice."""
    scale = _seconds_per_unit(entry["metric"], entry["unit"]) or 0.0
    return [scale * value / max(wall, 1e-9) for value, wall in entry.get("slices", ())]


def _is_part(entry: Entry) -> bool:
    """Return whether an entry is a duration that was logged in timed calls, and fits into them."""
    shares = _shares(entry)
    is_positive = bool(shares) and all(0 < each < math.inf for each in (*shares, *entry["values"]))
    return is_positive and statistics.median(shares) <= _LARGEST_SHARE


def _follows_wall_clock(entry: Entry) -> bool:
    """Return whether the value grows when its call is delayed, so that its share is the steadier.

    A constant does not, and neither does a time from a simulator or from a device's own clock.
    """
    values = [value for value, _ in entry["slices"]]
    spreads = [statistics.pstdev(map(math.log, each)) for each in (_shares(entry), values)]
    return len(values) >= _FEWEST_TO_FOLLOW and spreads[0] < spreads[1]


def _fitted(entries: Sequence[Entry], wholes: Sequence[float]) -> Sequence[Entry]:
    """Return the sides' entries of one part as shares of their calls, where that is needed."""
    scale = _seconds_per_unit(entries[0]["metric"], entries[0]["unit"]) or 1.0
    limits = [whole / scale for whole in wholes]
    is_typical = entries[0].get("summary") in _TYPICAL
    exceeds = is_typical and any(
        statistics.median(entry["values"]) > limit
        for entry, limit in zip(entries, limits, strict=True)
    )
    if not (exceeds or all(map(_follows_wall_clock, entries))):
        return entries
    fitted = []
    for entry, limit in zip(entries, limits, strict=True):
        value = limit * min(1.0, statistics.median(_shares(entry)))
        if entry.get("summary") is not None:  # it keeps its ratio to the median
            value *= statistics.median(entry["values"])
            value /= statistics.median(each for each, _ in entry["slices"])
        fitted.append({**entry, "values": [min(value, limit) if is_typical else value]})
    return fitted


def results_within_wholes(results: Sequence[Result]) -> list[Result]:
    """Scale both values of each of a case's parts down as far as it takes to fit into the whole.

    Each metric's values come from the pairs that it needed, and the machine may have been slower in
    those of a part. Ratios and verdicts stay as they are.
    """
    measured = {result.metric: result for result in results if not result.logged}

    def fitted(part: Result) -> Result:
        whole = measured.get(TIME.name if part.logged else _WHOLES.get(part.metric, ""))
        scale = _seconds_per_unit(part.metric, part.unit)
        if not (whole and whole.base and whole.head and part.base and part.head and scale):
            return part
        in_pairs = zip(part.readings, whole.readings, strict=False)
        fits = (
            0 < scale * a <= b * (1 + 1e-9) for pair in in_pairs for a, b in zip(*pair, strict=True)
        )
        if part.logged and (part.exact or not all(fits)):
            return part
        share = min(1.0, whole.base / scale / part.base, whole.head / scale / part.head)
        return structs.replace(part, base=share * part.base, head=share * part.head)

    return list(map(fitted, results))
