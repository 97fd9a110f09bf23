"""Both sides' stacks as one tree."""

from collections.abc import Mapping, Sequence

from paceline.model.causes import Flame
from paceline.profiling.causes import frame_title
from paceline.profiling.profiles import Frame, Stack

_NARROWEST = 0.002  # of the slower side's time
_MOST_FLAMES = 3000


def flames_of(case: str, means: Mapping[Stack, Sequence[float]]) -> list[Flame]:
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
