"""Collects what the readings of one case have shown, metric by metric."""

import copy
import math
from dataclasses import dataclass, field, replace

from msgspec import Struct, structs

from paceline.measure import bounds
from paceline.measure.bounds import Urgency
from paceline.measure.case_plan import MAIN_TASK, CasePlan, Task
from paceline.measure.priorities import Priority
from paceline.measure.readings import Cores, Reading, RoughCalibration, Trace
from paceline.model.metrics import FIRST_CALL, TIME, Metric
from paceline.model.results import ROLES, Role, Verdict
from paceline.stats import agreement
from paceline.stats.agreement import Agreement
from paceline.stats.paired import counts, sequential
from paceline.stats.paired.calibration import TimingPlan
from paceline.stats.paired.sequential import SequentialTest


class LatestReading(Struct, frozen=True):
    """What is remembered of the latest reading for a task."""

    metrics: frozenset[Metric]  # that both sides gave, with finite values
    seconds: float  # that it took


@dataclass
class Method:
    """How to take the next reading of a case, as far as the earlier ones have shown."""

    calibration: TimingPlan | None = None
    rough: RoughCalibration | None = None  # until there is a calibration
    shares_core: bool | None = None  # both sides run at once on one core; None if never tried
    isolates_first_call: bool = False  # it gets workers of its own, for its first call's sake
    cores: Cores = Cores.ALL
    # It is measured with no probes, no other pair beside it and all cores, since it needs that.
    is_plain: bool = False
    peak_bytes: int = 0  # of both sides' workers


@dataclass
class Observations:
    """The evidence on one case. It is discarded as a whole if base changes its definition."""

    trials: dict[Metric, SequentialTest] = field(default_factory=dict)
    urgencies: dict[Metric, Urgency | None] = field(default_factory=dict)  # None: nothing is open
    one_sided: dict[Metric, tuple[Role, float]] = field(default_factory=dict)  # who gave what
    not_finite: dict[Metric, set[Role]] = field(default_factory=dict)
    unseen: dict[Metric, str] = field(default_factory=dict)  # as in `Reading`
    unmeasured: dict[Metric, str] = field(default_factory=dict)  # likewise
    events: list[dict[Metric, list[tuple[str, str]]]] = field(default_factory=list)  # the first
    agreement: Agreement | None = None  # of the outputs
    latest: dict[Task, LatestReading] = field(default_factory=dict)
    method: Method = field(default_factory=Method)
    trace: Trace = field(default_factory=Trace)  # of all traced readings together
    traced_pairs: int = 0
    dismissed: set[Metric] = field(default_factory=set)  # as unchanged, because it is unaffected

    def is_affected(self, plan: CasePlan) -> bool:
        """Return whether the case may run or read something that differs between the sides."""
        is_unproven = plan.is_traced and (not self.traced_pairs or self.method.is_plain)
        return plan.is_in_doubt or is_unproven or self.trace != Trace()

    def is_only_swept(self, plan: CasePlan) -> bool:
        """Return whether the case needs no more than the sweep, unless that saw something."""
        return not (plan.is_full or self.is_affected(plan))

    def copy_without_outputs(self) -> "Observations":
        """Return an independent copy that has not compared the outputs, and uses all cores."""
        copied = replace(copy.deepcopy(self), agreement=None)
        copied.use_plain_pairs()
        return copied

    def use_plain_pairs(self) -> None:
        """Measure the case without probes and on all cores from now on."""
        if self.method.cores is Cores.SHARED:
            self._restart_time()
        self.method.cores, self.method.is_plain = Cores.ALL, True

    def add(
        self, plan: CasePlan, task: Task, reading: Reading, family: float, seconds: float
    ) -> None:
        """Take in a reading that took `seconds`.

        `family` is the number of trials that share the chance of a false block.
        """
        if reading.trace:
            self._add_trace(plan, reading.trace)
        if reading.is_void:
            if self.method.cores is Cores.SHARED:
                self.use_plain_pairs()
            self.method.cores = Cores.ALL
            return
        base, head = reading.values
        for metric in base.keys() ^ head.keys():
            is_base = metric in base
            self.one_sided[metric] = ("base", base[metric]) if is_base else ("head", head[metric])
        on_both = [metric for metric in head if metric in base]
        for metric in on_both:
            for role, values in zip(ROLES, reading.values, strict=True):
                if not math.isfinite(values[metric]):
                    self.not_finite.setdefault(metric, set()).add(role)
        usable = [metric for metric in on_both if metric not in self.not_finite]
        for metric in usable:
            trial = self.trials.get(metric) or SequentialTest(
                plan.decision_rule(metric, base.get(TIME, 0))
            )
            self.trials[metric] = _with_pair(trial, metric, reading, plan, family)
            if self.is_only_swept(plan):
                self._dismiss_unless_worse(metric, plan)
        if plan.goal.keep_sampling is None:
            self.urgencies |= {metric: self._urgency_of(metric, plan) for metric in usable}
        self.latest[task] = LatestReading(frozenset(usable), seconds)
        self.unseen = reading.unseen | self.unseen
        self.unmeasured |= reading.unmeasured
        self.events = self.events if any(self.events) else list(reading.events)
        if task == MAIN_TASK:
            self._compare_outputs(plan, reading)
            self._update_method(plan, reading)

    def add_check(self, plan: CasePlan, reading: Reading) -> None:
        """Take in a short reading of a case that is decided, which may reopen it."""
        if reading.trace:
            self._add_trace(plan, reading.trace)
        elif reading.is_void:
            self.method.cores = Cores.ALL
        # A pair beside this one may have changed the case's state in the meantime.
        elif TIME in self.trials.keys() - self.dismissed and sequential.needs_check(
            self.trials[TIME]
        ):
            pair = reading.values[0][TIME], reading.values[1][TIME]
            self.trials[TIME] = sequential.add_check(self.trials[TIME], pair, reading.error)
            self.urgencies[TIME] = self._urgency_of(TIME, plan)

    def _add_trace(self, plan: CasePlan, trace: Trace) -> None:
        self.trace, self.traced_pairs = self.trace | trace, self.traced_pairs + 1
        self.reopen_dismissed(plan)

    def reopen_dismissed(self, plan: CasePlan) -> None:
        """Reopen the metrics that were dismissed, if the case has turned out to be affected."""
        while self.dismissed and self.is_affected(plan):
            metric = self.dismissed.pop()
            self.trials[metric] = structs.replace(self.trials[metric], verdict=None)
            self.urgencies[metric] = self._urgency_of(metric, plan)

    def _dismiss_unless_worse(self, metric: Metric, plan: CasePlan) -> None:
        """Call a metric of an unaffected case unchanged, unless it reads as clearly worse."""
        trial, is_timed = self.trials[metric], metric.unit == "s"
        if not (trial.verdict or bounds.contradicts_trace(trial, plan.bound, is_timed)):
            self.trials[metric] = structs.replace(trial, verdict=Verdict.UNCHANGED)
            self.dismissed.add(metric)

    def _restart_time(self) -> None:
        """Judge the time afresh, since it will be measured in another way."""
        self.method.calibration = None
        if TIME in self.trials and self.trials[TIME].verdict is None:
            self.trials[TIME] = sequential.restart_test(self.trials[TIME])

    def isolate_first_call(self) -> None:
        """Measure an unsuspicious first call afresh, in workers that no other case has warmed."""
        if FIRST_CALL in self.trials and self.urgencies.get(FIRST_CALL) is None:
            self.trials[FIRST_CALL] = SequentialTest(self.trials[FIRST_CALL].rule)
            self.urgencies[FIRST_CALL] = Urgency(Priority.SUSPECT)
            self.method.isolates_first_call = True

    def _urgency_of(self, metric: Metric, plan: CasePlan) -> Urgency | None:
        """Return how urgently a metric needs another pair, or None if nothing about it is open."""
        trial, rules = self.trials[metric], plan.rules_of(metric)
        if trial.verdict or metric.better is None:
            return None
        if plan.main_kind.is_redundant(plan.case, metric, self.trials):
            return None
        bound = math.inf if rules.blocks == "never" else plan.bound
        return (bounds.urgency_of_minor if rules.minor else bounds.urgency_of)(trial, bound)

    def _compare_outputs(self, plan: CasePlan, reading: Reading) -> None:
        """Update what is known about whether the sides' outputs agree, if the reading has them."""
        if reading.outputs_seed is None:
            return
        setting, seed = plan.check_outputs, reading.outputs_seed
        tolerance = setting if isinstance(setting, float) else agreement.DEFAULT_TOLERANCE
        base, head = (summary or {} for summary in reading.outputs)
        self.agreement = agreement.update_agreement(self.agreement, seed, base, head, tolerance)

    def _update_method(self, plan: CasePlan, reading: Reading) -> None:
        """Keep the reading's calibration, and start or end the special ways of measuring."""
        method = self.method
        method.calibration, method.rough = reading.calibration, reading.rough
        method.peak_bytes = max(method.peak_bytes, reading.peak_bytes)
        if plan.goal.keep_sampling is None and not method.is_plain:
            self._change_cores(reading.suits)
        method.isolates_first_call &= self.urgencies.get(FIRST_CALL) is not None
        if method.shares_core is None and plan.goal.keep_sampling is None:
            kind, free = plan.main_kind, reading.memory_for_sharing
            for metric in kind.metrics_helped_by_one_core(plan.case, self.trials, free):
                method.shares_core = True
                if self.trials[metric].verdict is None:  # earlier pairs would only add their noise
                    self.trials[metric] = sequential.restart_test(self.trials[metric])

    def _change_cores(self, cores: Cores) -> None:
        """Take later readings on these cores, unless the threads already share one."""
        if self.method.cores is Cores.SHARED:
            return
        if cores is Cores.SHARED:
            if TIME not in self.trials or self.trials[TIME].verdict:
                return
            self._restart_time()
        self.method.cores = cores


def _with_pair(
    trial: SequentialTest, metric: Metric, reading: Reading, plan: CasePlan, family: float
) -> SequentialTest:
    """Return the trial with this reading's pair added, and with any verdict that follows."""
    pair = reading.values[0][metric], reading.values[1][metric]
    if metric == TIME:
        total = (reading.totals[0], reading.totals[1]) if reading.totals else None
        error = reading.error
    else:
        total, error = None, sequential.ONE_READING_ERROR * (pair[0] != pair[1])
    if plan.goal.keep_sampling is not None:
        return SequentialTest(
            trial.rule, (*trial.screening, pair), totals=(*trial.totals, total or pair)
        )
    if plan.rules_of(metric).exact:
        return counts.decide_count(trial, pair)
    if metric == TIME and reading.is_coarse:
        return sequential.add_coarse_pair(trial, pair, error)
    return sequential.add_pair(trial, pair, family, total, error)
