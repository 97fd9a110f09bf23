"""Decides whether base and head computed the same outputs, from a sample of each."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from paceline.model.units import plural

OutputSummary = Mapping[str, Mapping[str, Any]]  # a sample of each part of an output, by its path

DEFAULT_TOLERANCE = 1e-3
_DIFFER = "its outputs differ from base's"
_PAIRS_TO_CONFIRM = 3
_ROUNDING = 1e-5  # of an array's largest element, which cancellation leaves in its zeros
_BLOCK = 10  # elements' worth of rounding, in the totals of a block that is nearly all zeros
# An array that varies on base still differs if head is so many times as far off. With fewer
# elements, chance would do that too often.
_BEYOND_SPREAD, _FEWEST_FOR_SPREAD = 20, 3
_NEGLIGIBLE = 1e-12  # such as a residual, of which no digit is stable


class Agreement(Struct, frozen=True):
    """What pairs with the same inputs have shown about the two sides' outputs."""

    seed: int  # of those inputs
    base: OutputSummary  # from the first pair, for the parts in question
    differing: Mapping[str, str]  # by the path of each part that differs, how it does
    pairs: int = 1
    unread: str = ""  # the type of a result that could not be compared at all
    parts: int = 0  # that hold no other parts
    varying: int = 0  # of those: the ones that are ignored, since they vary from run to run

    @property
    def is_mostly_random(self) -> bool:
        """Whether so much was ignored that the outputs cannot be said to agree."""
        return 2 * self.varying > self.parts

    @property
    def is_open(self) -> bool:
        """Whether a difference was seen that further pairs have yet to confirm."""
        return bool(self.differing) and self.pairs < _PAIRS_TO_CONFIRM

    @property
    def cause(self) -> str:
        """A description of the first difference, with a count of the others."""
        first, *others = self.differing.values()
        return first + f" (and in {plural(len(others), 'other place')})" * bool(others)


def update_agreement(
    known: Agreement | None, seed: int, base: OutputSummary, head: OutputSummary, tolerance: float
) -> Agreement:
    """Update what is `known` of the outputs with one more pair's summaries.

    A part counts as different only while it differs in every pair and base repeats its own value,
    or stays far closer to it, so that an output that is random anyway is not blamed on head.
    """
    differing = _differences(base, head, tolerance)
    if known is None:
        in_question = {path: base[path] for path in differing}
        return Agreement(
            seed, in_question, differing, 1, _unreadable_type(head), len(_leaves(head))
        )
    unsteady = _differences(known.base, base, tolerance / 4)
    kept = {
        path: how
        for path, how in differing.items()
        if path in known.differing
        and (path not in unsteady or _is_beyond_spread(known.base[path], base[path], head[path]))
    }
    varying = known.varying + len(known.differing) - len(kept)
    return structs.replace(known, differing=kept, pairs=known.pairs + 1, varying=varying)


def _is_beyond_spread(
    earlier: Mapping[str, Any], base: Mapping[str, Any], head: Mapping[str, Any]
) -> bool:
    """Return whether head's floats are much further from base's than base's `earlier` ones are."""
    has_enough_floats = "integers" not in base and len(base["numbers"]) >= _FEWEST_FOR_SPREAD
    if not has_enough_floats or _layout(earlier) != _layout(base):
        return False
    if _layout(base) != _layout(head):
        return True
    own, heads = (_largest_error(base, s, DEFAULT_TOLERANCE, _NEGLIGIBLE) for s in (earlier, head))
    return heads[0] / heads[1] > _BEYOND_SPREAD * own[0] / own[1]


def _leaves(summary: OutputSummary) -> list[Mapping[str, Any]]:
    """Return the parts that hold no other parts."""
    containers = {path[:cut] for path in summary for cut in range(len(path)) if path[cut] in ".["}
    return [entry for path, entry in summary.items() if path not in containers]


def _unreadable_type(summary: OutputSummary) -> str:
    """Return the output's type if no part of it could be read, and otherwise an empty string.

    A container that can be read does not count if none of its contents can.
    """
    leaves = _leaves(summary)
    is_read = any(not entry["unread"] or entry["numbers"] for entry in leaves)
    return "" if is_read else next((str(entry["unread"]) for entry in leaves), "")


def _differences(base: OutputSummary, head: OutputSummary, tolerance: float) -> dict[str, str]:
    """Describe, by path, how each part that both sides have differs beyond `tolerance`.

    A part that only one side has shows as a difference in its container.
    """
    found = ((p, _difference(base[p], head[p], tolerance)) for p in sorted(base) if p in head)
    return {path: _DIFFER + f" at {path}" * bool(path) + how for path, how in found if how}


def _difference(base: Mapping[str, Any], head: Mapping[str, Any], tolerance: float) -> str | None:
    """Say how one part of the outputs differs, as the end of a sentence; None if it does not."""
    shown = base["shown"], head["shown"]
    quoted = f": {shown[0]} → {shown[1]}" if all(shown) and shown[0] != shown[1] else None
    if _layout(base) != _layout(head):
        return quoted or ", in their text, keys or integers, or in where they are not finite"
    if "integers" in base and "integers" in head:
        return None if base["integers"] == head["integers"] else quoted or ", in their integers"
    tolerance = max(tolerance, base["tolerance"], head["tolerance"])
    negligible = max(_NEGLIGIBLE, base["negligible"], head["negligible"])
    error, size = _largest_error(base, head, tolerance, negligible)
    return (
        None
        if error <= tolerance * size
        else quoted or f" {_describe_error(error, size, tolerance)}"
    )


def _layout(part: Mapping[str, Any]) -> tuple[object, int, int]:
    """Return what two parts must share for their numbers to be compared one by one."""
    return part["form"], len(part["numbers"]), len(part["blocks"])


def _largest_error(
    base: Mapping[str, Any], head: Mapping[str, Any], tolerance: float, negligible: float
) -> tuple[float, float]:
    """Return the error and the size of the element or block with the largest relative error.

    An element near zero has no precision of its own, so it counts as having the typical size.
    """
    sizes = sorted(abs(each) for each in base["numbers"] if each) or [0.0]
    rounding = max(negligible, _ROUNDING * min(sizes[-1], 1.0))
    least = max(statistics.median_low(sizes), rounding / tolerance)
    elements = zip(base["numbers"], head["numbers"], strict=True)
    errors = [(abs(after - before), max(abs(before), least)) for before, after in elements]
    for (total, norm), after in zip(base["blocks"], head["blocks"], strict=True):
        errors.append((abs(after[0] - total), max(abs(total), norm, _BLOCK * least)))
        errors.append((abs(after[1] - norm), max(norm, _BLOCK * least)))
    return max(errors, key=lambda each: each[0] / each[1], default=(0.0, 1.0))


def _describe_error(error: float, size: float, tolerance: float) -> str:
    """Say by what share of `size` outputs differ, and what share is allowed."""
    share = f"{error / size:.2%}" if size else f"{error:.3g}"
    return f"by {share}, where {100 * tolerance:.3g}% is allowed"


def describe_disagreement(
    base: Sequence[float | str], head: Sequence[float | str], tolerance: float
) -> str | None:
    """Say how two lists of output numbers differ, or return None if they agree within `tolerance`.

    The error is relative to their overall size, since a number near zero has no precision.
    """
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
    return f"{_DIFFER} {_describe_error(error, size, tolerance)}"
