"""What is to be measured for one case of a comparison, and by which rules it is judged."""

import functools
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from msgspec import Struct, structs

from paceline.measure.kinds import Kind, extra_kinds, main_kind
from paceline.measure.readings import reported_names
from paceline.model.cases import Case
from paceline.model.metrics import (
    DEFAULT_BOUND,
    TIME,
    Metric,
    MetricRules,
    floor_for,
    rules_for,
    threshold_for,
)
from paceline.model.naming import normalize_name
from paceline.model.results import Role
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.paired.sequential import SequentialTest


class MeasurementGoal(Struct, frozen=True):
    """What a caller wants to learn about a case. The default is a verdict on all its metrics."""

    metrics: Collection[str] | None = None  # by the names that results have
    most_pairs: float = math.inf
    # If set, nothing is decided, and pairs are taken for as long as this returns True.
    keep_sampling: Callable[[Metric, SequentialTest], bool] | None = None
    two_speeds: bool = False  # as in `ChangeRule`


class Task(Struct, frozen=True):
    """One thing that a pair can do for a case. By default, measure its main kind on both sides."""

    extra: Kind | None = None  # measure this kind instead
    side: Role | None = None  # run only this side, to learn if it shares the other's failure


MAIN_TASK = Task()


@dataclass(frozen=True)
class CasePlan:
    """The settings of one case, which no measurement changes."""

    case: Case  # head's definition
    on_base: Case | None  # base's own definition, if it has the case
    thresholds: dict[str, float]  # by metric; "*" is always there
    bound: float = DEFAULT_BOUND
    goal: MeasurementGoal = field(default_factory=MeasurementGoal)
    check_outputs: bool | float | None = False  # as in `Case`, but by base's setting
    base_runs_heads: bool = False  # the definitions differ, and base is to run head's
    is_base_definition: bool = False  # both sides run base's files, beside the plan for head's
    is_traced: bool = False  # its first pair has probes
    is_in_doubt: bool = True  # it counts as affected, whatever a trace shows
    is_full: bool = True  # it is measured in full even if it is not affected

    @functools.cached_property
    def main_kind(self) -> Kind:
        return main_kind(self.case)

    @functools.cached_property
    def kinds(self) -> dict[Task, Kind]:
        """The kinds that measure the case, by their task, with the main kind first."""
        extras = {Task(extra=kind): kind for kind in extra_kinds(self.case)}
        return {MAIN_TASK: self.main_kind, **extras}

    def with_compilers(self, compilers: dict[str, tuple[str, ...]]) -> "CasePlan":
        """Return the plan for a case that a reading has shown to use these compilers, if any."""
        if compilers.keys() <= self.case.compilers.keys():
            return self
        case = structs.replace(self.case, compilers=compilers | self.case.compilers)
        return replace(self, case=case)

    def kind_for(self, task: Task) -> Kind:
        """Return the kind that takes the readings for a task."""
        return task.extra or self.main_kind

    def is_wanted(self, metric: Metric) -> bool:
        """Return whether the goal includes the metric."""
        names = self.goal.metrics
        return names is None or reported_names(self.case, metric)[1] in names

    def rules_of(self, metric: Metric) -> MetricRules:
        """Return the metric's row of the table, or the defaults if the benchmark named it."""
        return rules_for(metric.name, self._is_named_by_benchmark(metric))

    def threshold_of(self, metric: Metric) -> float:
        return threshold_for(metric.name, self._is_named_by_benchmark(metric), self.thresholds)

    def decision_rule(self, metric: Metric, base_time: float) -> ChangeRule:
        """Return the rule that decides a metric, for a case that takes `base_time` seconds."""
        threshold, is_logged = self.threshold_of(metric), metric.logged_as is not None
        floor = floor_for(metric.name, is_logged, threshold, base_time)
        if metric == TIME and self.main_kind.time_floor is not None:
            floor = self.main_kind.time_floor
        is_named = normalize_name(metric.name) in self.thresholds
        exact = (is_logged or self.rules_of(metric).exact) and not is_named
        repeatable = rules_for(metric.name, is_logged).repeatable
        is_judged = metric == TIME and self.goal.keep_sampling is None
        return ChangeRule(
            threshold,
            floor,
            metric.better,
            exact,
            repeatable,
            self.goal.two_speeds,
            may_have_minority=is_judged and not self.main_kind.may_never_settle,
        )

    def _is_named_by_benchmark(self, metric: Metric) -> bool:
        """Return whether the benchmark logged or reported the metric, and so chose its name."""
        return bool(metric.logged_as) or self.main_kind.names_own_metrics
