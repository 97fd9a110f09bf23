"""Finds the functions that have allocated more of the peak memory on head than on base."""

from collections.abc import Sequence
from typing import Any

from paceline.model.causes import Cause
from paceline.profiling.attribution import Attribution, attribute_stack
from paceline.profiling.edits import SourceDiff
from paceline.profiling.origins import Origins, RawFrame
from paceline.profiling.profiles import Frame, Stack, sum_by_key

_LEAST_SHARE = 0.05  # of the added memory, for a function to be listed


def memory_causes(
    sides: Sequence[Sequence[Any]], added: float, floor: float, origins: Origins, edits: SourceDiff
) -> list[Cause]:
    """Return the functions whose memory at the peak grew by more than `floor`, largest first.

    `sides` has each worker's allocations as (stack, bytes). `added` is the measured rise in bytes.
    """
    allocations: list[list[tuple[Stack, Attribution, list[RawFrame], float]]] = [[], []]
    for side, places in enumerate(sides):
        for place, size in places:
            calls = [RawFrame(*call) for call in place]
            if stack := origins.timed(side, calls):
                allocations[side].append((stack, attribute_stack(stack, origins.own), calls, size))
    base, head = (
        sum_by_key((attribution.whole, size) for _, attribution, _, size in rows)
        for rows in allocations
    )
    grown = {frame: size - base.get(frame, 0) for frame, size in head.items()}
    total = max(added, sum(size for size in grown.values() if size > 0))

    def by_line(side: int, frame: Frame) -> dict[tuple[str, int], float]:
        """Return the bytes that `frame` allocated on a side, by source text and line number."""
        return sum_by_key(
            ((origins.source_line(side, call), call.line), size)
            for _, attribution, calls, size in allocations[side]
            if attribution.whole == frame
            for call in [c for c in calls if origins.frame(side, c) == frame][-1:]
        )

    def cause(frame: Frame) -> Cause:
        """Describe a function's added memory, with the line that adds most of it."""
        # Lines move, so they are matched by their text.
        before = sum_by_key((text, size) for (text, _), size in by_line(0, frame).items())
        after = by_line(1, frame)
        text, line = max(after, key=lambda k: after[k] - before.get(k[0], 0), default=("", 0))
        stack = max(
            (row for row in allocations[1] if row[1].whole == frame), key=lambda row: row[3]
        )[0]
        above = reversed(stack[: stack.index(frame) + 1])
        origin = origins.of[1].get(frame)
        return Cause(
            frame.name,
            "memory",
            0.0,
            grown[frame] / total,
            base.get(frame, 0),
            head[frame],
            bytes=grown[frame],
            file=origin.shown if origin else "",
            line=line,
            details=(f"allocated by: {text}",) * bool(text),
            hunks=edits.touching([(f, origins.of[1].get(f)) for f in above if f in origins.own]),
        )

    large = (frame for frame in grown if grown[frame] > max(floor, _LEAST_SHARE * added))
    return [cause(frame) for frame in sorted(large, key=lambda frame: -grown[frame])]
