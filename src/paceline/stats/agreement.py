"""Whether two sides computed the same, from a sample of their outputs."""

import math
from collections.abc import Sequence


def disagreement(
    base: Sequence[float | str], head: Sequence[float | str], tolerance: float
) -> str | None:
    """Relative to their overall size, since a number near zero has no precision of its own."""
    if len(base) != len(head):
        return "its outputs have other shapes than base's"
    pairs = [(float(before), float(after)) for before, after in zip(base, head, strict=True)]
    finite = [(before, after) for before, after in pairs if math.isfinite(before)]
    if not all(math.isfinite(after) for _, after in finite):
        return "its outputs are not finite, where base's are"
    size = math.hypot(*(before for before, _ in finite))
    error = math.hypot(*(after - before for before, after in finite))
    if error <= tolerance * size:
        return None
    share = f"{error / size:.2%}" if size else f"{error:.3g}"
    return f"its outputs differ from base's by {share}, where {tolerance:.1%} is allowed"
