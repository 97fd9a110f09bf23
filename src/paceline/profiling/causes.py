"""Turns changes in time into causes, with their names, source and diff."""

import math
from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from paceline.model.causes import Cause, Hunk
from paceline.model.explanations import Operator
from paceline.model.units import format_count
from paceline.profiling.edits import SourceDiff
from paceline.profiling.operators import describe_kernel_changes, differing_kernels
from paceline.profiling.origins import Origins
from paceline.profiling.profiles import (
    CALL_COUNT_TOLERANCE,
    Frame,
    Kernels,
    Profile,
    Stack,
    frame_title,
    sum_by_key,
)
from paceline.profiling.ranking import ProfileComparison, TimeChange, Times
from paceline.stats.paired.head_vs_base import SHOWN_ALPHA

_MOSTLY = 0.6  # of a change, for a caller or callee to be named with it
_MOST_OPERATORS = 200
_NAMED_SHARE, _MOST_PARTS = (
    0.7,
    2,
)  # a changed function is named with the parts that make up so much
_NOTABLE = 0.1  # of a cause, for the operating system's part in it to be mentioned


class CauseDescriber:
    """Turns the changes in time between two sides' profiles into causes for the reader."""

    def __init__(
        self,
        comparison: ProfileComparison,
        times: Times,
        counted: Sequence[Profile],
        origins: Origins,
        edits: SourceDiff,
    ) -> None:
        """Every figure is taken from `times`. `counted` has each side's call counts and kernels."""
        self._comparison, self._times, self._counted = comparison, times, counted
        self._origins, self._edits = origins, edits

    def cause(self, change: TimeChange) -> Cause:
        """Describe one change in time."""
        whole, part, attributions = change.whole, change.part, self._comparison.attributions
        base, head = (sum(self._times[s][side] for s in change.covered) for side in (0, 1))
        side, (low, high) = int(head > base), change.added.interval(SHOWN_ALPHA)
        stack = max(
            change.stacks,
            key=lambda s: (
                attributions[s].depth > 0,
                self._times[s][side] - self._times[s][1 - side],
            ),
        )
        above = stack[: attributions[stack].depth]
        if not above or above[-1]._replace(shapes="") != whole:  # it is inlined there
            above = (*above, whole)
        origin = next(
            filter(None, (self._origins.of[side].get(f) for f in self._frames_with_source(above))),
            None,
        )
        slowdown = self._added(self._times)
        cause = Cause(
            name=self._name(change),
            kind=whole.kind,
            seconds=head - base,
            share=(head - base) / slowdown if slowdown > 0 else None,
            base=base,
            head=head,
            interval=(low, high) if low * high > 0 else None,  # none that includes zero
            calls=self._call_counts(part if whole.kind == "operator" and part else whole),
            file=origin.shown if origin else "",
            line=origin.span.first if origin and origin.span else 0,
            hunks=self._hunks(above) if side else (),
        )
        details = *self._details(change, cause, above), *self._system_details(change, cause)
        return structs.replace(cause, details=details)

    def _added(self, stacks: Iterable[Stack]) -> float:
        """Return the seconds that these stacks gain on head."""
        return sum(self._times[stack][1] - self._times[stack][0] for stack in stacks)

    def _hunks(self, above: Stack) -> tuple[Hunk, ...]:
        """Return the edits in the cause or its callers, or else the few that there are elsewhere.

        An event loop waits outside the coroutine that asked it to, and a function may slow another
        down by what it returns.
        """
        own, origins = self._origins.own, self._origins.of[1]
        found = self._edits.touching([(f, origins.get(f)) for f in reversed(above) if f in own])
        if not found and above[-1].kind == "native" and above[-1] in own:
            found = self._edits.in_compiled_sources()
        return found or self._edits.among((f, each) for f, each in origins.items() if f in own)

    def _parts(self, change: TimeChange) -> list[Frame]:
        """Return the functions or operators below a function in which most of its change is."""
        if change.part or change.whole not in self._comparison.changed:
            return [change.part] if change.part else []
        shares = self._comparison.shares(change, lambda attribution: attribution.part)
        parts: list[Frame] = []
        for part in list(shares)[:_MOST_PARTS]:
            if part is None:
                break
            parts.append(part)
            if sum(shares[each] for each in parts) >= _NAMED_SHARE:
                return parts
        return []

    def _system_details(self, change: TimeChange, cause: Cause) -> Iterator[str]:
        """Yield how much of a cause is the operating system's work, here and in other functions."""
        attributions, size = self._comparison.attributions, cause.seconds or math.inf
        in_system = [stack for stack in change.covered if stack[-1].kind == "system"]
        for work, seconds in sum_by_key((s[-1], self._added([s])) for s in in_system).items():
            if seconds / size >= _NOTABLE:
                yield f"{min(1.0, seconds / size):.0%} of it is {work.name}"
        elsewhere = self._added(stack for stack in in_system if not attributions[stack].depth)
        if elsewhere / size >= _NOTABLE:
            yield (
                f"{min(1.0, elsewhere / size):.0%} of it shows in unchanged functions, "
                "whose memory is now mapped anew"
            )

    def _frames_with_source(self, above: Stack) -> list[Frame]:
        """Return the frames whose file may locate a cause: its own, or an operator's callers."""
        if above[-1].kind != "operator":
            return [above[-1]]
        return [frame for frame in reversed(above) if frame in self._origins.own]

    def _name(self, change: TimeChange) -> str:
        """Name a cause by its function, or by its operator with kernel, shapes and caller."""
        whole, part = change.whole, change.part
        if whole.kind != "operator":
            parts = " and ".join(each.name for each in self._parts(change))
            return f"{whole.name} (in {parts})" if parts else whole.name
        kernel = self._comparison.leading(change, lambda attribution: attribution.callee, _MOSTLY)
        caller = self._comparison.leading(change, lambda attribution: attribution.caller, _MOSTLY)
        name = f"{whole.name} ({kernel.name})" if kernel and kernel != whole else whole.name
        name += f" on {part.shapes}" if part and part.shapes else ""
        if caller is None:
            return name
        return f"{name} {'at node' if caller.kind == 'node' else 'in'} {caller.name}"

    def _call_counts(self, frame: Frame) -> tuple[float, float] | None:
        """Return how often base and head call `frame`, or None if it was not counted."""
        base, head = (
            sum(n for each, n in side.calls.items() if frame in (each, each._replace(shapes="")))
            for side in self._counted
        )
        return (base, head) if base or head else None

    def _details(self, change: TimeChange, cause: Cause, above: Stack) -> Iterator[str]:
        """Yield remarks on a cause: what it replaces, its call count, kernels and caller."""
        comparison, whole = self._comparison, change.whole
        is_operator = whole.kind == "operator"
        if change.replaces:
            yield f"replaces {', '.join(map(frame_title, change.replaces[:3]))}"
        elif (change.is_new or change.is_gone) and (change.part or not all(cause.calls or [0])):
            what = f"{change.part.name} is " if change.part and not is_operator else ""
            yield f"{what}{'new' if change.is_new else 'gone'} on head"
        # Calls of native functions are not counted, so the nearest counted caller stands in.
        counted = next((f for f in reversed(above) if self._call_counts(f)), whole)
        callee = comparison.leading(change, lambda attribution: attribution.callee, _MOSTLY)
        parts = self._parts(change)
        below = [*parts, *filter(None, [callee])] if whole in comparison.changed else []
        for frame in (counted, *below):
            calls = cause.calls if frame == counted else None
            base, head = calls or self._call_counts(frame) or (0, 0)
            if base and head and max(base, head) > CALL_COUNT_TOLERANCE * min(base, head):
                who, way = "" if calls else f"{frame.name} is ", "up" if head > base else "down"
                yield f"{who}called {format_count(head)} times, {way} from {format_count(base)}"
                break
        leading = change.part or comparison.leading(change, lambda attribution: attribution.part)
        if is_operator and leading:
            where = "" if change.part else f"on {leading.shapes}, "
            yield from (
                where + remark for remark in describe_kernel_changes(*self._kernels(leading))
            )
            shapes = {comparison.attributions[stack].part for stack in change.stacks}
            if not change.part:
                yield f"over {len(shapes)} shapes" if len(shapes) > 1 else f"on {leading.shapes}"
            return
        if callee and callee._replace(shapes="") not in parts:
            yield f"through {callee.name}"
        if caller := comparison.leading(change, lambda attribution: attribution.caller, _MOSTLY):
            yield f"called from {caller.name}"

    def _kernels(self, operator: Frame) -> tuple[Kernels, Kernels]:
        """Return an operator's kernels on base and head; the same if only one side calls it."""
        base, head = (side.kernels.get(operator) for side in self._counted)
        if base is None or head is None:
            base = head = base or head or ()
        return base, head

    def operators(self) -> list[Operator]:
        """Return the operators' times on both sides, the largest difference first."""
        seconds: dict[Frame, list[float]] = {}
        for stack, times in self._times.items():
            for frame in [each for each in stack if each.kind == "operator"][:1]:
                sums = seconds.setdefault(frame, [0.0, 0.0])
                for side, each in enumerate(times):
                    sums[side] += each
        base, head = self._counted
        rows = (
            Operator(
                frame.name,
                frame.shapes,
                (before, after),
                (base.calls.get(frame, 0), head.calls.get(frame, 0)),
                differing_kernels(*self._kernels(frame)),
            )
            for frame, (before, after) in seconds.items()
        )
        return sorted(rows, key=lambda row: -abs(row.seconds[1] - row.seconds[0]))[:_MOST_OPERATORS]
