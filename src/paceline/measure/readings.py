"""What one pair, or one side alone, read from one case."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.directions import implied_direction
from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME, Metric
from paceline.stats.agreement import Summary
from paceline.stats.paired.calibration import Plan
from paceline.stats.paired.sequential import ONE_READING_ERROR

LARGEST = 1e100  # beyond this a logged value has diverged, and sums of it would overflow
NOT_FINITE = "logged NaN, infinity or a value beyond 1e100"
_OWN_METRICS = (TIME.name, CPU_TIME.name, PEAK_MEMORY.name)


class Traits(Struct, frozen=True):
    """What a coarse visit has learned of a case, in place of a plan."""

    fresh: bool  # as in `Plan`
    first_is_typical: bool  # its calls are long, and the first takes what later ones do
    round_seconds: float


class Reading(Struct, frozen=True):
    values: Sequence[dict[Metric, float]]  # one table a side
    plan: Plan | None = None
    totals: Sequence[float] = ()  # a side's time over all its calls, where `values` has the typical
    pace: float | None = None  # the yardstick's seconds meanwhile, where they matter
    error: float = ONE_READING_ERROR  # of the ratio of the times
    traits: Traits | None = None
    set_ups: Sequence[float] = ()  # each side's seconds
    is_cold: bool = False  # the time is that of the first call
    outputs: Sequence[Summary | None] = ()  # of each side's first call
    inputs: int | None = None  # the seed that those came from
    unseen: str | None = None  # memory that the work uses, and that no value includes

    @property
    def is_coarse(self) -> bool:
        return self.traits is not None


def joined(sides: Sequence[Reading]) -> Reading:
    """From readings of one side each."""
    plans = [each.plan for each in sides if each.plan]
    return Reading(
        [each.values[0] for each in sides],
        max(plans, key=lambda plan: (plan.period, plan.warmup), default=None),
        [total for each in sides for total in each.totals],
        is_cold=any(each.is_cold for each in sides),
        outputs=[summary for each in sides for summary in each.outputs],
        inputs=sides[0].inputs,
        unseen=next((each.unseen for each in sides if each.unseen), None),
    )


def logged_values(entries: Sequence[dict[str, Any]]) -> dict[Metric, float]:
    """The median of what was logged under each name; not a number if any of it was not."""
    return {
        Metric(
            entry["metric"],
            entry["unit"],
            entry["better"]
            or implied_direction(entry["metric"], entry["unit"], entry["benchmark"]),
            logged_as=entry["benchmark"],
        ): statistics.median(entry["values"])
        if all(abs(value) < LARGEST for value in entry["values"])
        else math.nan
        for entry in entries
    }


def reported_names(case: Case, metric: Metric) -> tuple[str, str]:
    """The benchmark and metric that a result goes by. A logged one never hides a measured one."""
    benchmark, name = metric.logged_as or case.benchmark, metric.name
    if benchmark == case.benchmark.rpartition(".")[2]:
        benchmark = case.benchmark
    if metric.logged_as and benchmark == case.benchmark and name in _OWN_METRICS:
        name = f"logged_{name}"
    return benchmark, name
