"""Turns changes in time into causes, with their names, source and diff, and into a flame graph."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from paceline.model.causes import Cause, Flame, Hunk
from paceline.model.explanations import Operator
from paceline.profiling.edits import SourceDiff
from paceline.profiling.operators import describe_kernel_changes, differing_kernels
from paceline.profiling.origins import Origins
from paceline.profiling.profiles import CALL_COUNT_TOLERANCE, Frame, Kernels, Profile, Stack
from paceline.profiling.ranking import ProfileComparison, TimeChange
from paceline.stats.paired.head_vs_base import SHOWN_ALPHA

_MOSTLY = 0.6  # of a change, for a caller or callee to be named with it
_MOST_OPERATORS = 200

_NARROWEST = 0.002  # of the slower side's time
_MOST_FLAMES = 3000


def frame_title(frame: Frame) -> str:
    """Return a frame's name, followed for an operator by its input shapes."""
    return f"{frame.name} on {frame.shapes}" if frame.shapes else frame.name


def _format_count(calls: float) -> str:
    return f"{calls:,.0f}" if calls >= 100 else f"{calls:.3g}"


class CauseDescriber:
    """Turns the changes in time between two sides' profiles into causes for the reader."""

    def __init__(
        self,
        comparison: ProfileComparison,
        counted: Sequence[Profile],
        origins: Origins,
        edits: SourceDiff,
    ) -> None:
        """`counted` has a profile for each side, with its call counts and kernels."""
        self._comparison, self._counted, self._origins, self._edits = (
            comparison,
            counted,
            origins,
            edits,
        )

    def cause(self, change: TimeChange, slowdown: float) -> Cause:
        """Describe one change in time. Its share is of `slowdown`, the seconds added in all."""
        whole, part, added = change.whole, change.part, change.added
        side, (low, high) = int(added.centre > 0), added.interval(SHOWN_ALPHA)
        stack = max(
            change.stacks,
            key=lambda s: self._comparison.means[s][side] - self._comparison.means[s][1 - side],
        )
        above = _stack_up_to(stack, whole)
        origin = next(
            filter(None, (self._origins.of[side].get(f) for f in self._frames_with_source(above))),
            None,
        )
        own = [(f, self._origins.of[1].get(f)) for f in reversed(above) if f in self._origins.own]
        cause = Cause(
            name=self._name(change),
            kind=whole.kind,
            seconds=added.centre,
            share=added.centre / slowdown if slowdown > 0 else None,
            base=change.base,
            head=change.head if change.replaces else max(0.0, change.base + added.centre),
            interval=(low, high) if low * high > 0 else None,  # none that includes zero
            calls=self._call_counts(part if whole.kind == "operator" and part else whole),
            file=origin.shown if origin else "",
            line=origin.span.first if origin and origin.span else 0,
            hunks=(self._edits.touching(own) or self._edits_elsewhere(own)) if side else (),
        )
        return structs.replace(cause, details=tuple(self._details(change, cause, above)))

    def _edits_elsewhere(self, above: Sequence[object]) -> tuple[Hunk, ...]:
        """Return the edits in any function that ran, if no project function is `above` the cause.

        That happens with an event loop, which waits outside the coroutine that asked it to.
        """
        ran = ((f, origin) for f, origin in self._origins.of[1].items() if f in self._origins.own)
        return () if above else self._edits.among(ran)

    def _frames_with_source(self, above: Stack) -> list[Frame]:
        """Return the frames whose file may locate a cause: its own, or an operator's callers."""
        if above[-1].kind != "operator":
            return [above[-1]]
        return [frame for frame in reversed(above) if frame in self._origins.own]

    def _name(self, change: TimeChange) -> str:
        """Name a cause by its function, or by its operator with kernel, shapes and caller."""
        whole, part = change.whole, change.part
        if whole.kind != "operator":
            return f"{whole.name} (in {part.name})" if part else whole.name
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
        base, head = cause.calls or self._call_counts(counted) or (0, 0)
        if base and head and max(base, head) > CALL_COUNT_TOLERANCE * min(base, head):
            who = "" if cause.calls else f"{counted.name} is "
            way = "up" if head > base else "down"
            yield f"{who}called {_format_count(head)} times, {way} from {_format_count(base)}"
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
        callee = comparison.leading(change, lambda attribution: attribution.callee, _MOSTLY)
        if callee and callee != change.part:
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
        for stack, attribution in self._comparison.attributions.items():
            if attribution.part and attribution.part.kind == "operator":
                sums = seconds.setdefault(attribution.part, [0.0, 0.0])
                for side, each in enumerate(self._comparison.means[stack]):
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


def _stack_up_to(stack: Stack, whole: Frame) -> Stack:
    """Return the part of `stack` from its outermost frame to the last occurrence of `whole`."""
    last = max(n for n, frame in enumerate(stack) if frame._replace(shapes="") == whole)
    return stack[: last + 1]


def build_flame_graph(case: str, means: Mapping[Stack, Sequence[float]]) -> list[Flame]:
    """Merge stacks, each with its seconds on base and head, into one flame graph of `case`."""
    sums: dict[Stack, list[float]] = {}
    for stack, (base, head) in means.items():
        stack = (*filter(_is_informative, stack[:-1]), stack[-1])
        for depth in range(len(stack) + 1):
            both = sums.setdefault(stack[:depth], [0.0, 0.0])
            both[0] += base
            both[1] += head
    least = _NARROWEST * max(sums.get((), [0.0]))
    boxes = [
        Flame(len(stack), frame_title(stack[-1]) if stack else case, *sums[stack])
        for stack in sorted(sums)
        if max(sums[stack]) >= least
    ]
    return widest_flames(boxes, _MOST_FLAMES)


def _is_informative(caller: Frame) -> bool:
    """Return whether a calling frame is worth a box in the flame graph.

    An ONNX graph has a node for each operator call, and PyTorch two frames between any modules.
    """
    return caller.kind != "node" and not caller.name.startswith("torch.nn.modules.module.Module._")


def widest_flames(flames: Sequence[Flame], most: int) -> list[Flame]:
    """Keep the `most` widest boxes. They still form a tree, as none is wider than its caller."""
    ranked = sorted(
        range(len(flames)), key=lambda n: (-max(flames[n].base, flames[n].head), flames[n].depth)
    )
    return [flames[index] for index in sorted(ranked[:most])]
