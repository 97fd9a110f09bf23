"""One case's way through a comparison: its evidence so far, and what it needs next."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import structs

from paceline.measure import bounds
from paceline.measure.bounds import Standing
from paceline.measure.priorities import Demand, Need
from paceline.measure.readings import Reading, Traits, reported_names
from paceline.model.cases import Case
from paceline.model.metrics import (
    COLD_TIME_FLOOR,
    CPU_TIME,
    DEFAULT_BOUND,
    DEVICE_MEMORY,
    FIRST_CALL,
    PEAK_MEMORY,
    REPORTED_TIME_FLOOR,
    TIME,
    Metric,
    floor_for,
    is_minor,
    threshold_for,
)
from paceline.model.results import ROLES, Role, Verdict
from paceline.model.spelling import composed
from paceline.stats import agreement
from paceline.stats.agreement import Agreement
from paceline.stats.paired import core_sharing, noise, sequential
from paceline.stats.paired.calibration import Plan
from paceline.stats.paired.decision import Rule
from paceline.stats.paired.sequential import Trial
from paceline.system.platform import memory, scheduling
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol

_PRECISION = 0.75
_MOST_PAIRS, _MOST_LATE_PAIRS, _MOST_UNBOUNDED_PAIRS = 28, 16, 200
_LONG_ROUND_SECONDS, _MOST_COARSE_PAIRS = 0.1, 6
_CALIBRATING_SECONDS, _CALIBRATING_ROUNDS = 0.1, 6  # an estimate, beyond what a coarse visit takes

# "base" and "head": run that side alone, to learn whether the other's trouble is shared.
Task = Literal["time", "memory", "base", "head"]
MISSING = WorkerFailure(protocol.MISSING, "is not defined on this side")


@dataclass(frozen=True)
class Focus:
    """What is wanted of a case, where that is not the gate's verdict on all its metrics."""

    metrics: Collection[str] | None = None  # by the names that results have
    most_pairs: float = math.inf
    # Decide nothing, and take pairs for as long as this wants them.
    sampling: Callable[[Metric, Trial], bool] | None = None
    two_speeds: bool = False  # as in `Rule`


@dataclass
class CaseState:
    case: Case  # head's definition, which both sides run
    on_base: Case | None  # base's own
    thresholds: dict[str, float]  # by metric; "*" is always there
    lent: bool  # base is running head's definition, not its own
    troubles: dict[Role, WorkerFailure | None] = field(default_factory=dict)  # None: it runs there
    focus: Focus = field(default_factory=Focus)
    fell_back: WorkerFailure | None = None  # why base is running its own
    late: bool = False  # the budget is nearly spent
    plan: Plan | None = None
    seconds: float = 0.0  # spent on it, by both sides
    shares_core: bool | None = None  # for a command; None until it has been tried
    trials: dict[Metric, Trial] = field(default_factory=dict)
    latest: set[Metric] = field(default_factory=set)
    one_sided: dict[Metric, tuple[Role, float]] = field(default_factory=dict)
    not_finite: dict[Metric, set[Role]] = field(default_factory=dict)
    bound: float = DEFAULT_BOUND
    standings: dict[Metric, Standing | None] = field(default_factory=dict)
    traits: Traits | None = None  # until there is a plan
    visit_seconds: dict[Task, float] = field(default_factory=dict)  # of the latest of each kind
    is_isolated: bool = False  # its first call is being measured in processes of its own
    unseen: str | None = None  # as in `Reading`
    check_outputs: bool | float | None = False  # as in `Case`, but by base's setting
    agreement: Agreement | None = None
    # The same case by base's definition, which counts where head has edited or dropped its own.
    by_base: "CaseState | None" = None
    is_base_definition: bool = False
    is_dormant: bool = False  # it waits to see whether head drops the case

    def with_base_definition(self) -> list["CaseState"]:
        return [self, self.by_base] if self.by_base else [self]

    def copy(self) -> "CaseState":
        """To be measured further, with no effect on this one's results."""
        return replace(
            self,
            trials=dict(self.trials),
            standings=dict(self.standings),
            troubles={},
            check_outputs=False,
            agreement=None,
            by_base=None,
        )

    def tasks(self) -> list[Task]:
        if self.is_dormant:
            return []
        if self.troubles:
            return [role for role in ROLES if role not in self.troubles]
        tasks: list[Task] = []
        is_disputed = self.agreement is not None and self.agreement.is_open
        if self.is_unread or is_disputed or any(map(self._wants_pairs, self.latest)):
            tasks.append("time")
        if any(map(self._wants_pairs, self._memory_metrics())):
            tasks.append("memory")
        return tasks

    def _memory_metrics(self) -> list[Metric]:
        """Those that are measured in processes of their own."""
        if not self.case.memory or self.case.command is not None:
            return []
        return [PEAK_MEMORY, *[DEVICE_MEMORY] * (DEVICE_MEMORY in self.trials)]

    def demand(self, task: Task, index: int, group: Hashable) -> Demand:
        metrics = self.latest if task == "time" else self._memory_metrics()
        wanting = [metric for metric in metrics if self._wants_pairs(metric)]
        standings = [self.standings.get(metric) or Standing(Need.PRECISION) for metric in wanting]
        pairs = min((len(self.trials[m].pairs) for m in wanting if m in self.trials), default=0)
        if task in ROLES:
            standings = [Standing(Need.BLAME)]
        elif task not in self.visit_seconds:
            standings = [Standing(Need.SWEEP)]
        elif task == "time" and self.agreement and self.agreement.is_open:
            standings.append(Standing(Need.CONFIRM if self.check_outputs else Need.SUSPECT, 1.0))
        need = min((each.need for each in standings), default=Need.BOUND)
        size = max((each.size for each in standings if each.need is need), default=0.0)
        seconds = self.visit_seconds.get(task, 0.0)
        if task == "time" and self.traits and not self.stays_coarse(need):
            seconds += _CALIBRATING_SECONDS + _CALIBRATING_ROUNDS * self.traits.round_seconds
        terms = size, seconds, self.seconds, pairs, self.case.benchmark
        return Demand(index, group, need, self.case.file, *terms)

    def isolate_first_call(self) -> None:
        """Another case's set-up may have done its work for it, so it is measured again alone."""
        if FIRST_CALL in self.trials and self.standings.get(FIRST_CALL) is None:
            self.trials[FIRST_CALL] = Trial(self.trials[FIRST_CALL].rule)
            self.standings[FIRST_CALL], self.is_isolated = Standing(Need.SUSPECT), True

    def stays_coarse(self, need: Need) -> bool:
        """Calibrating long calls takes many of them, where a gross change shows in one or two."""
        return (
            need.prevents_pass
            and self.traits is not None
            and self.traits.round_seconds >= _LONG_ROUND_SECONDS
            and len(self.trials[TIME].coarse) < _MOST_COARSE_PAIRS
        )

    def inputs_to_compare(self, seed: int) -> int | None:
        """The seed for the set-up, while outputs are compared: `seed`, or that of a dispute."""
        if self.check_outputs is False or self.case.outputs is not None:
            return None
        if self.agreement is None:
            return seed if self.is_unread else None
        return self.agreement.seed if self.agreement.is_open else None

    @property
    def is_regressed(self) -> bool:
        return any(trial.verdict is Verdict.REGRESSED for trial in self.trials.values())

    @property
    def is_unread(self) -> bool:
        if self.case.program or self.case.metric:  # which need not report a time
            return not (self.trials or self.one_sided or self.not_finite)
        return TIME not in self.trials

    def _wants_pairs(self, metric: Metric) -> bool:
        trial, focus = self.trials.get(metric), self.focus
        if not self.is_wanted(metric):
            return False
        if trial is None:
            return True
        if trial.verdict or metric.better is None or len(trial.pairs) >= focus.most_pairs:
            return False
        if focus.sampling:
            return focus.sampling(metric, trial)
        if self.is_minor(metric):
            suspect = self.standings.get(metric) is not None or focus.metrics is not None
            return suspect and len(trial.pairs) < _MOST_PAIRS
        return not self.is_given_up(metric)

    def is_minor(self, metric: Metric) -> bool:
        return is_minor(metric.name, bool(metric.logged_as or self.case.program))

    def is_quiet(self, metric: Metric) -> bool:
        """A built-in model always reports its first call; others only where it tells something."""
        return (
            metric == FIRST_CALL
            and bool(self.trials[metric].pairs)
            and not (self.case.is_built_in_model or self.case.program)
            and bounds.is_quiet(self.trials[metric], self.trials.get(TIME))
        )

    def is_wanted(self, metric: Metric) -> bool:
        names = self.focus.metrics
        return names is None or reported_names(self.case, metric)[1] in names

    def is_given_up(self, metric: Metric) -> bool:
        """Some operators among thousands never settle, nor do single calls. Bounded, they pass."""
        most, found = _MOST_LATE_PAIRS if self.late else _MOST_PAIRS, self.standings.get(metric)
        if found and found.need.prevents_pass:
            most = _MOST_UNBOUNDED_PAIRS
        return (self.case.steady or self.case.cold) and len(self.trials[metric].pairs) >= most

    def definition(self, role: Role) -> Case:
        return self.case if role == "head" or self.lent else self.on_base or self.case

    def threshold_of(self, metric: Metric) -> float:
        its_own = bool(metric.logged_as or self.case.program)
        return threshold_for(metric.name, its_own, self.thresholds)

    def precision(self) -> float:
        """The error that one pair may have. Where pairs differ, more of them beat longer ones."""
        pairs = self.trials[TIME].precise if TIME in self.trials else ()
        scatter = noise.paired_scatter(pairs) if len(pairs) > 2 else 0.0
        return _PRECISION * max(self.threshold_of(TIME), scatter)

    def open_trials(self) -> int:
        """Its part of the family that shares the chance of a false block."""
        return max(sequential.family_size(self.trials.values()), len(self.tasks()))

    def record(self, task: Task, reading: Reading, family: float, seconds: float = 0.0) -> None:
        """`seconds` is how long the reading took."""
        if task in ROLES:
            self.troubles["base" if task == "base" else "head"] = None
            return
        if reading.is_cold and not self.case.cold:  # another case may have warmed this process
            self.case = structs.replace(self.case, cold=True)
            return
        self.seconds += seconds
        self.visit_seconds[task] = seconds
        self.unseen = self.unseen or reading.unseen
        base, head = reading.values
        shared = [
            metric for metric in head if metric in base and self._is_finite(metric, base, head)
        ]
        for metric in shared:
            trial = self.trials.get(metric) or Trial(self._rule(metric, base))
            self.trials[metric] = self._advanced(trial, metric, reading, family)
        for metric in base.keys() ^ head.keys():
            self.one_sided[metric] = (
                ("base", base[metric]) if metric in base else ("head", head[metric])
            )
        if task == "time":
            self.plan, self.latest = reading.plan, set(shared) - self.not_finite.keys()
            self.traits = reading.traits
            self._compare_outputs(reading)
        self._update_standings(shared)
        self.is_isolated = self.is_isolated and self.standings.get(FIRST_CALL) is not None
        if self.shares_core is None and self._could_share_core():
            self.shares_core = True
            for metric in (TIME, CPU_TIME):  # the earlier pairs would only add their noise
                if self.trials[metric].verdict is None:
                    self.trials[metric] = sequential.set_aside(self.trials[metric])

    def _advanced(self, trial: Trial, metric: Metric, reading: Reading, family: float) -> Trial:
        pair = reading.values[0][metric], reading.values[1][metric]
        total = (reading.totals[0], reading.totals[1]) if reading.totals else None
        error = reading.error
        if metric != TIME:
            total, error = None, sequential.ONE_READING_ERROR * (pair[0] != pair[1])
        if self.focus.sampling is not None:
            pairs, totals = (*trial.screening, pair), (*trial.totals, total or pair)
            return Trial(trial.rule, pairs, totals=totals)
        if metric == TIME and reading.is_coarse:
            return sequential.advance_coarsely(trial, pair, error)
        return sequential.advance(trial, pair, family, total, error)

    def _compare_outputs(self, reading: Reading) -> None:
        if reading.inputs is None:
            return
        setting = self.check_outputs
        tolerance = setting if isinstance(setting, float) else agreement.DEFAULT_TOLERANCE
        base, head = (summary or {} for summary in reading.outputs)
        self.agreement = agreement.advance(self.agreement, reading.inputs, base, head, tolerance)

    def _update_standings(self, metrics: Iterable[Metric]) -> None:
        for metric in metrics if self.focus.sampling is None else ():
            trial = self.trials[metric]
            if trial.verdict or metric.better is None or self.is_quiet(metric):
                self.standings[metric] = None
            elif self.is_minor(metric):
                self.standings[metric] = bounds.standing_of_minor(trial, self.bound)
            else:
                self.standings[metric] = bounds.standing_of(trial, self.bound)

    def conclude(self, family: float) -> None:
        for metric, trial in self.trials.items():
            self.trials[metric] = sequential.conclude(trial, family)

    def _could_share_core(self) -> bool:
        if (
            self.case.exclusive
            or self.case.program
            or self.focus.sampling
            or {CPU_TIME, PEAK_MEMORY} - self.trials.keys()
        ):
            return False
        # A program may log its own timings, which sharing a core would spoil.
        logging = any(m.logged_as and m.better and not t.verdict for m, t in self.trials.items())
        wall, peak = self.trials[TIME], sum(self.trials[PEAK_MEMORY].pairs[0])
        return (
            not (logging or wall.verdict)
            and core_sharing.worth_sharing(
                wall.pairs, self.trials[CPU_TIME].pairs, wall.rule.threshold
            )
            and scheduling.can_share_a_core()
            and 2 * peak < (memory.available() or 0)
        )

    def record_trouble(self, role: Role, trouble: WorkerFailure) -> None:
        if self.shares_core:  # the two copies may want the same file or port
            self.shares_core = False
            return
        if role == "base" and self.lent and self.on_base is not None:
            self.lent, self.fell_back, self.plan = False, trouble, None
            self.traits = self.agreement = None
            for found in (self.trials, self.latest, self.one_sided, self.visit_seconds):
                found.clear()
            return
        self.troubles[role] = trouble
        if self.is_base_definition and not (role == "head" and trouble.timed_out):
            self.troubles.setdefault("head" if role == "base" else "base", None)  # it has no say
        if self.by_base and role == "head" and trouble.kind != protocol.RAISED:
            self.by_base.is_dormant = False
        # Whether head alone is at fault is a question about base's own definition.
        self.lent = False
        if self.on_base is None:
            self.troubles["base"] = MISSING

    def _is_finite(self, metric: Metric, *sides: dict[Metric, float]) -> bool:
        for role, values in zip(ROLES, sides, strict=True):
            if not math.isfinite(values[metric]):
                self.not_finite.setdefault(metric, set()).add(role)
        return metric not in self.not_finite

    def _rule(self, metric: Metric, base: dict[Metric, float]) -> Rule:
        threshold = self.threshold_of(metric)
        floor = floor_for(metric.name, bool(metric.logged_as), threshold, base.get(TIME, 0.0))
        if self.case.program and metric == TIME:
            floor = REPORTED_TIME_FLOOR
        if self.case.cold and metric == TIME:
            floor = COLD_TIME_FLOOR
        exact = metric.logged_as is not None and composed(metric.name) not in self.thresholds
        repeatable = metric in (PEAK_MEMORY, DEVICE_MEMORY)
        return Rule(threshold, floor, metric.better, exact, repeatable, self.focus.two_speeds)
