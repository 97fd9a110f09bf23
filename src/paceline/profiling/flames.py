"""Merges stacks into the boxes of a flame graph."""

from collections.abc import Mapping, Sequence

from paceline.model.causes import Flame
from paceline.profiling.profiles import Frame, Stack, frame_title

_NARROWEST = 0.002  # of the slower side's time
_MOST_FLAMES = 3000


def merge_stacks(times: Mapping[Stack, Sequence[float]]) -> dict[Stack, list[float]]:
    """Return the boxes that are wide enough to show, in drawing order, with each side's seconds.

    A box is given by the stack that leads to it, and includes its callees. The first is the root.
    """
    sums: dict[Stack, list[float]] = {}
    for stack, sides in times.items():
        stack = (*filter(_is_informative, stack[:-1]), stack[-1])
        for depth in range(len(stack) + 1):
            box = sums.setdefault(stack[:depth], [0.0] * len(sides))
            for side, seconds in enumerate(sides):
                box[side] += seconds
    least = _NARROWEST * max(sums.get((), [0.0]))
    wide = [stack for stack in sums if max(sums[stack]) >= least]
    kept = sorted(wide, key=lambda stack: (-max(sums[stack]), len(stack)))[:_MOST_FLAMES]
    return {stack: sums[stack] for stack in sorted(kept)}


def build_flame_graph(case: str, times: Mapping[Stack, Sequence[float]]) -> list[Flame]:
    """Merge stacks, each with its seconds on base and head, into one flame graph of `case`."""
    return [
        Flame(len(stack), frame_title(stack[-1]) if stack else case, *sides)
        for stack, sides in merge_stacks(times).items()
    ]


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
