"""A reading is what one pair, or one side alone, measured for one case. A request asks for one."""

import enum
import functools
import math
import operator
import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from paceline.model.cases import Case
from paceline.model.directions import implied_direction
from paceline.model.metrics import Metric, counter_metrics, rules_for
from paceline.model.results import Role
from paceline.stats.agreement import OutputSummary
from paceline.stats.paired.calibration import TimingPlan
from paceline.stats.paired.sequential import ONE_READING_ERROR
from paceline.worker.curves import summary_name

T = TypeVar("T")

LARGEST = 1e100  # beyond this a logged value has diverged, and sums of it would overflow
NOT_FINITE = "logged NaN, infinity or a value beyond 1e100"


class Cores(enum.Enum):
    """Which cores a pair measures on."""

    ALL = enum.auto()
    OWN = enum.auto()  # one core, while other pairs have the others; for work on one thread
    SHARED = enum.auto()  # one core for all its threads; see `stats.paired.thread_work`


class Trace(Struct, frozen=True):
    """Which of the differences between the sides a case reaches. The numbers are probes."""

    entered: frozenset[int] = frozenset()  # by its own set-up or calls
    inherited: frozenset[int] = frozenset()  # earlier in its process, at import or only once
    doubt: str | None = None  # why it may reach others unseen

    def __or__(self, other: "Trace") -> "Trace":
        return Trace(
            self.entered | other.entered,
            self.inherited | other.inherited,
            self.doubt or other.doubt,
        )


class RoughCalibration(Struct, frozen=True):
    """What a coarse reading learns about a case, having no time to calibrate it."""

    fresh: bool | None  # it has to be set up again before each call; None if not tested
    first_is_typical: bool  # its calls are long, and the first takes as long as later ones
    round_seconds: float  # for one round of both sides


class ReadingRequest(Struct, frozen=True, kw_only=True):
    """Which case to measure, for how long, and what earlier readings have learned about it."""

    case: Case  # head's definition
    base_case: Case | None = None  # the definition that base runs, if that is another one
    seed: int = 0
    seconds: float = 0.0  # that are worth spending, given what it cost to start the workers
    deadline: float = math.inf
    precision: float = 1.0  # the standard error that is good enough for one pair
    calibration: TimingPlan | None = None  # None until a reading has calibrated the case
    calibration_seconds: float = 0.0  # that calibrating may take on each side
    coarse_seconds: float | None = None  # if set, the reading is coarse and gets so many seconds
    at_once: bool = False  # the sides set up and make their first calls at the same time
    may_be_unaffected: bool = False  # unless a probe is hit, the reading may be shorter still
    is_check: bool = False  # it only has to show whether this pair is far slower than the others
    may_move_threads: bool = False  # on a busy machine, later readings can use `Cores.SHARED`
    cores: Cores = Cores.ALL
    core: int | None = None  # the one to measure on, unless `cores` is all
    rough: RoughCalibration | None = None  # from an earlier coarse reading
    first_call_suffices: bool = False  # a suspect needs no more precision than one call gives
    outputs_seed: int | None = None  # if set, set up with this seed and summarise the outputs
    share_core: bool = False  # run both sides at once on one core; see `stats.paired.core_sharing`
    # There is no other side to cancel the machine's speed, so the speed probe is timed as well.
    unpaired: bool = False
    warm: bool = False  # it may use what earlier pairs have compiled, and then has no first call
    only: frozenset[Metric] | None = None  # if set, a kind may leave out its other metrics
    # These three are filled in by the pair that serves the request.
    head_first: bool = False
    pair_cache: dict[Hashable, Any] = {}  # for a kind to keep what serves several cases
    on_timed: "Callable[[Reading], None] | None" = None  # while a callable is still set up

    def case_on(self, role: Role) -> Case:
        """Return the definition of the case that this side runs."""
        return self.base_case if role == "base" and self.base_case else self.case

    def in_running_order(self, by_side: Sequence[T]) -> list[T]:
        """Return the sides' items in the order in which a single run of each should be made.

        It alternates from pair to pair. Running second can be much faster or slower, as when the
        first run fills the page cache, and a random order may favour one side in every pair.
        """
        return list(reversed(by_side) if self.head_first else by_side)


class Reading(Struct, frozen=True):
    """The values that one pair gave for one case. Whatever is listed by side has base first."""

    values: Sequence[dict[Metric, float]]  # by side
    calibration: TimingPlan | None = None  # for the next reading to use
    totals: Sequence[float] = ()  # each side's mean time per call, where `values` has the typical
    pace: float | None = None  # the speed probe's seconds, for unpaired work that mostly computes
    error: float = ONE_READING_ERROR  # of the ratio of the times
    rough: RoughCalibration | None = None  # set if the reading is coarse
    set_up_seconds: Sequence[float] = ()  # by side
    outputs: Sequence[OutputSummary | None] = ()  # of each side's first call
    outputs_seed: int | None = None  # of the set-up that those came from
    unseen: dict[Metric, str] = {}  # what a metric leaves out, because it cannot be read here
    # Set if the case turned out to be of another kind. Measure this instead, and drop the values.
    corrected_case: Case | None = None
    is_partial: bool = False  # it lacks metrics that were not asked for, and that others will have
    is_void: bool = False  # drop the values, since the way of measuring did not suit the case
    suits: Cores = Cores.ALL  # the cores that would suit the next reading
    peak_bytes: int = 0  # of the workers together, if that is known
    # The free bytes of the machine that measured, or 0 if both sides cannot share a core there.
    memory_for_sharing: int = 0
    trace: Trace | None = None  # from workers that have probes
    compilers: dict[str, tuple[str, ...]] = {}  # as in `Case`
    # By side, what each count consists of: a text, and what identifies it on both sides.
    events: Sequence[dict[Metric, list[tuple[str, str]]]] = ()
    unmeasured: dict[Metric, str] = {}  # why a metric could not be read, though the case works

    @property
    def is_coarse(self) -> bool:
        return self.rough is not None


def join_sides(sides: Sequence[Reading]) -> Reading:
    """Combine readings of one side each, base first, into the reading of a pair."""
    calibrations = [each.calibration for each in sides if each.calibration]
    traces = [each.trace for each in sides if each.trace]
    return Reading(
        [each.values[0] for each in sides],
        max(calibrations, key=lambda each: (each.period, each.warmup), default=None),
        [total for each in sides for total in each.totals],
        outputs=[summary for each in sides for summary in each.outputs],
        outputs_seed=sides[0].outputs_seed,
        unseen={metric: what for each in reversed(sides) for metric, what in each.unseen.items()},
        trace=functools.reduce(operator.or_, traces) if len(traces) == len(sides) else None,
        compilers={role: names for each in sides for role, names in each.compilers.items()},
        events=[events for each in sides for events in each.events or [{}]],
        unmeasured={metric: why for each in sides for metric, why in each.unmeasured.items()},
        is_partial=any(each.is_partial for each in sides),
        is_void=any(each.is_void for each in sides),
        corrected_case=next(filter(None, (each.corrected_case for each in sides)), None),
    )


def compilers_in(
    roles: Sequence[Role], replies: Sequence[dict[str, Any]]
) -> dict[str, tuple[str, ...]]:
    """Return the compilers that each side's reply to `prepare` names.

    A built-in case that times its own compilation has none.
    """
    return {
        role: tuple(reply["compilers"])
        for role, reply in zip(roles, replies, strict=True)
        if reply.get("compilers") and not reply["compile"]
    }


def logged_values(entries: Sequence[Mapping[str, Any]]) -> dict[Metric, float]:
    """Return the value of each metric that a worker logged, or NaN if any was not finite."""
    values = {}
    for entry in entries:
        name, unit, benchmark = entry["metric"], entry["unit"], entry["benchmark"]
        better = entry["better"] or implied_direction(name, unit, benchmark)
        is_finite = all(abs(value) < LARGEST for value in entry["values"])
        median = statistics.median(entry["values"]) if is_finite else math.nan
        reported = summary_name(name, entry.get("summary"))
        values[Metric(reported, unit, better, logged_as=benchmark)] = median
    return values


def counter_values(counts: Mapping[str, float]) -> dict[Metric, float]:
    """Key a worker's counts by the metrics whose rows name those counters."""
    metrics = counter_metrics()
    return {metrics[counter]: count for counter, count in counts.items()}


def reported_names(case: Case, metric: Metric) -> tuple[str, str]:
    """Return the benchmark name and the metric name under which a result is reported.

    A logged metric is renamed where it would otherwise hide a measured one.
    """
    benchmark, name = metric.logged_as or case.benchmark, metric.name
    if benchmark == case.benchmark.rpartition(".")[2]:
        benchmark = case.benchmark
    if metric.logged_as and benchmark == case.benchmark and rules_for(name).reserves_name:
        name = f"logged_{name}"
    return benchmark, name
