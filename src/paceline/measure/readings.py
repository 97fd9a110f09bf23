"""What one pair, or one side alone, read from one case."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.model.metrics import Metric, implied_direction
from paceline.stats.calibration import Plan

LARGEST = 1e100  # beyond this a logged value has diverged, and sums of it would overflow


class Reading(Struct, frozen=True):
    values: Sequence[dict[Metric, float]]  # one table a side
    plan: Plan | None = None
    totals: Sequence[float] = ()  # a side's time over all its calls, where `values` has the typical


def logged_values(entries: Sequence[dict[str, Any]]) -> dict[Metric, float]:
    """The median of what was logged under each name; not a number if any of it was not."""
    return {
        Metric(
            entry["metric"],
            entry["unit"],
            entry["better"] or implied_direction(entry["metric"], entry["unit"]),
            logged_as=entry["benchmark"],
        ): statistics.median(entry["values"])
        if all(abs(value) < LARGEST for value in entry["values"])
        else math.nan
        for entry in entries
    }
