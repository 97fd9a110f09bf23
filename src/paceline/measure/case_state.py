"""Tracks one case through a comparison: what is known about it, and what it needs next."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from paceline.measure.bounds import Urgency
from paceline.measure.case_plan import MAIN_TASK, CasePlan, Task
from paceline.measure.kinds import own_process_key
from paceline.measure.observations import Observations
from paceline.measure.priorities import Candidate, Priority
from paceline.measure.readings import Cores, Reading
from paceline.model.cases import Case
from paceline.model.metrics import COMPILE_TIME, FIRST_CALL, TIME, Metric
from paceline.model.results import ROLES, Role, Verdict
from paceline.stats.paired import noise, sequential
from paceline.stats.paired.head_vs_base import SHOWN_ALPHA
from paceline.stats.paired.sequential import SequentialTest
from paceline.system.worker_process import NOT_DEFINED, WorkerFailure
from paceline.worker import protocol
from paceline.worker.compilers.session import INDUCTOR

_PRECISION = 0.75  # the error that one pair may have, as a share of the threshold
# The pairs after which a metric that may never settle is given up: usually, when the budget is
# nearly spent, and while it still prevents a pass.
_MOST_PAIRS, _MOST_LATE_PAIRS, _MOST_UNBOUNDED_PAIRS = 28, 16, 200
_MOST_LEFT_OVER_PAIRS = 8
_MOST_MINOR_PAIRS = 10  # for a minor metric that is wanted, though it does not read as worse
_LONG_ROUND_SECONDS, _MOST_COARSE_PAIRS = 0.1, 6  # for `stays_coarse`
# An unaffected case may enter a changed function under another seed, so it is traced again.
_TRACED_PAIRS, _WIDE_THRESHOLD = 8, 0.25
_CHECK_SHARE = 0.3  # of the time of a whole reading
_CALIBRATING_SECONDS, _CALIBRATING_ROUNDS = 0.1, 6  # an estimate, on top of a coarse reading


@dataclass
class CaseState:
    """A case's plan, with the readings and failures that have come in so far."""

    plan: CasePlan
    observed: Observations = field(default_factory=Observations)
    # Empty until a side fails. After that, None stands for a side on which the case runs.
    failures: dict[Role, WorkerFailure | None] = field(default_factory=dict)
    # How head's definition failed on base, which has been running its own since.
    fallback_cause: WorkerFailure | None = None
    # The same case by base's definition, which counts where head has edited or dropped its own.
    by_base: "CaseState | None" = None
    is_dormant: bool = False  # such a case is not measured unless head turns out to drop its own
    is_late: bool = False  # the budget is nearly spent
    is_left_over: bool = False  # nearly all the other cases of a large suite are decided
    is_moot: bool = False  # it was left undecided, since the change was blocked already
    is_checked: bool = False  # there is no more time for pairs that would only make it surer
    seconds: float = 0.0  # spent on it, by both sides

    @property
    def case(self) -> Case:
        return self.plan.case

    @property
    def trials(self) -> dict[Metric, SequentialTest]:
        return self.observed.trials

    @property
    def is_unread(self) -> bool:
        """Whether its main kind has yet to give a reading."""
        return MAIN_TASK not in self.observed.latest

    @property
    def is_affected(self) -> bool:
        return self.observed.is_affected(self.plan)

    @property
    def is_only_swept(self) -> bool:
        return self.observed.is_only_swept(self.plan)

    @property
    def is_regressed(self) -> bool:
        """Whether a metric that always blocks has a confirmed regression."""
        return any(
            trial.verdict is Verdict.REGRESSED and self.plan.rules_of(metric).blocks == "always"
            for metric, trial in self.trials.items()
        )

    @property
    def may_start_warm(self) -> bool:
        """Whether its compilation has readings of its own, so that timing it need not repeat that.

        On a GPU it is repeated, since a cache would give all pairs one luck in tuning the kernels.
        """
        sides = [self.case.compilers.get(role, ()) for role in ROLES]
        is_first_call_open = self.observed.urgencies.get(FIRST_CALL) or (
            self.plan.goal.metrics is not None and self.plan.is_wanted(FIRST_CALL)
        )
        is_measured = COMPILE_TIME in self.trials and all(INDUCTOR in each for each in sides)
        return is_measured and not (is_first_call_open or self.case.recipe)

    @property
    def base_runs_heads(self) -> bool:
        """Whether base is running head's definition, where its own is different.

        After any failure it is not: whether head alone is at fault depends on base's own.
        """
        return self.plan.base_runs_heads and not (self.fallback_cause or self.failures)

    def definition(self, role: Role) -> Case:
        """Return the definition of the case that this side is running."""
        if role == "head" or self.base_runs_heads:
            return self.case
        return self.plan.on_base or self.case

    def with_base_definition(self) -> list["CaseState"]:
        """Return this state, followed by that of base's definition if there is one."""
        return [self, self.by_base] if self.by_base else [self]

    def copy(self) -> "CaseState":
        """Return a copy that can be measured further, with no effect on this one's results."""
        return replace(
            self,
            plan=replace(self.plan, check_outputs=False, is_full=True),
            observed=self.observed.copy_without_outputs(),
            failures={},
            by_base=None,
        )

    def tasks(self) -> list[Task]:
        """Return what is still to be done for the case. It is finished when there is nothing."""
        if self.is_dormant:
            return []
        if self.failures:
            return [Task(side=role) for role in ROLES if role not in self.failures]
        return [task for task in self.plan.kinds if self._needs(task) or self.is_check(task)]

    def _needs(self, task: Task) -> bool:
        """Return whether a verdict is waiting for this task."""
        if task == MAIN_TASK:
            return self.is_unread or self._has_disputed_outputs() or bool(self.open_metrics(task))
        if task not in self.observed.latest and not self.plan.is_full:
            # Whether it is affected shows only once its main kind has been read.
            return not self.is_unread and self.is_affected and bool(self.open_metrics(task))
        return bool(self.open_metrics(task))

    def is_check(self, task: Task) -> bool:
        """Return whether the task is worth doing while time is cheap, though nothing needs it."""
        if self.is_checked or task.side or self.is_unread or self._needs(task):
            return False
        if task != MAIN_TASK:
            return task not in self.observed.latest and bool(self.open_metrics(task))
        if self.is_only_swept:
            is_fine = TIME in self.trials and self.plan.threshold_of(TIME) < _WIDE_THRESHOLD
            return self.plan.is_traced and is_fine and self.observed.traced_pairs < _TRACED_PAIRS
        trial = self.trials.get(TIME)
        return bool(trial and self.plan.is_wanted(TIME) and sequential.needs_check(trial))

    def is_traced(self, task: Task) -> bool:
        """Return whether the task's next pair is to have probes."""
        if task != MAIN_TASK or not self.plan.is_traced or self.observed.method.is_plain:
            return False
        is_first = not self.observed.traced_pairs
        return is_first or (self.is_only_swept and self.is_check(task))

    def cores_for(self, task: Task) -> Cores:
        """Return the cores on which the task is best done."""
        return self.observed.method.cores if task == MAIN_TASK else Cores.ALL

    def candidate(self, task: Task, index: int, group: Hashable) -> Candidate:
        """Describe one of the case's tasks to the scheduler: how urgent it is, and its cost."""
        latest, rough = self.observed.latest.get(task), self.observed.method.rough
        metrics = [] if task.side else self.open_metrics(task)
        urgencies = [self.observed.urgencies.get(m) or Urgency(Priority.PRECISION) for m in metrics]
        if task.side:
            urgencies = [Urgency(Priority.OTHER_SIDE)]
        elif self.is_check(task):
            urgencies = [Urgency(Priority.CHECK)]
        elif latest is None:
            urgencies = [Urgency(Priority.SWEEP)]
        elif task == MAIN_TASK and self._has_disputed_outputs():
            must_agree = bool(self.plan.check_outputs)
            urgencies.append(Urgency(Priority.CONFIRM if must_agree else Priority.SUSPECT, 1.0))
        priority = min((each.priority for each in urgencies), default=Priority.BOUND)
        enters = bool(self.observed.trace.entered)
        priority = Priority.ENTERS if enters and priority is Priority.PRECISION else priority
        seconds = latest.seconds if latest else 0.0
        if priority is Priority.CHECK:
            seconds *= _CHECK_SHARE
        elif task == MAIN_TASK and rough and not self.stays_coarse(priority):
            seconds += _CALIBRATING_SECONDS + _CALIBRATING_ROUNDS * rough.round_seconds
        return Candidate(
            index,
            group,
            priority,
            self.case.file,
            size=max((each.size for each in urgencies if each.priority is priority), default=0.0),
            seconds=seconds,
            spent=self.seconds,
            pairs=min((len(self.trials[m].pairs) for m in metrics if m in self.trials), default=0),
            benchmark=self.case.benchmark,
            enters=enters,
            is_affected=not self.is_only_swept,
        )

    def own_process_key(self, task: Task) -> str | None:
        """Return a key if the task cannot share its workers with all the suite's other cases."""
        is_isolated = self.observed.method.isolates_first_call and task == MAIN_TASK
        key = own_process_key(self.plan.kind_for(task), self.case)
        return key or (self.case.name if is_isolated else None)

    def stays_coarse(self, priority: Priority) -> bool:
        """Return whether the next reading should be coarse again.

        Calibrating long calls takes many of them, whereas a gross change shows in one or two.
        """
        rough = self.observed.method.rough
        return (
            priority.prevents_pass
            and rough is not None
            and rough.round_seconds >= _LONG_ROUND_SECONDS
            and len(self.trials[TIME].coarse) < _MOST_COARSE_PAIRS
        )

    def outputs_seed(self, new_seed: int) -> int | None:
        """Return the seed of the inputs on which to compare outputs next, or None not to.

        That is `new_seed` for the first reading, and the same seed again while the sides differ.
        """
        if self.plan.check_outputs is False or self.case.outputs is not None:
            return None
        agreement = self.observed.agreement
        if agreement is None:
            return new_seed if self.is_unread else None
        return agreement.seed if agreement.is_open else None

    def precision(self) -> float:
        """Return the error that one pair may have. Where pairs differ, more beat longer ones."""
        pairs = self.trials[TIME].precise if TIME in self.trials else ()
        scatter = noise.paired_scatter(pairs) if len(pairs) > 2 else 0.0
        return _PRECISION * max(self.plan.threshold_of(TIME), scatter)

    def open_trials(self) -> int:
        """Count its trials among all those that share the chance of a false block."""
        needed = sum(not self.is_check(task) for task in self.tasks())
        return max(sequential.family_size(self.trials.values()), needed)

    def is_given_up(self, metric: Metric) -> bool:
        """Return whether a metric of a kind that may never settle has had all its pairs."""
        urgency = self.observed.urgencies.get(metric)
        if urgency and urgency.priority.prevents_pass:
            most = _MOST_UNBOUNDED_PAIRS
        elif self.is_left_over and not self._looks_worse(metric):
            most = _MOST_LEFT_OVER_PAIRS
        else:
            most = _MOST_LATE_PAIRS if self.is_late else _MOST_PAIRS
        return self.plan.main_kind.may_never_settle and len(self.trials[metric].pairs) >= most

    def _looks_worse(self, metric: Metric) -> bool:
        """Return whether a metric is worse beyond chance, and by well over its threshold."""
        evidence = self.trials[metric].evidence()
        return evidence.is_suspect(SHOWN_ALPHA) and evidence.worsening > 1.5 * evidence.threshold

    def record(
        self, task: Task, reading: Reading, family: float, seconds: float = 0.0, check: bool = False
    ) -> None:
        """Take in a reading that took `seconds`, and that may have been only a `check`.

        `family` is as in `Observations.add`.
        """
        if task.side:
            self.failures[task.side] = None
        elif reading.corrected_case:
            self.plan = replace(self.plan, case=reading.corrected_case)
        elif check and task == MAIN_TASK:
            self.observed.add_check(self.plan, reading)
        else:
            self.seconds += seconds
            self.plan = self.plan.with_compilers(reading.compilers)
            self.observed.add(self.plan, task, reading, family, seconds)

    def suspect_early(self) -> None:
        """Start confirming at once if the case enters a changed function and reads as slower."""
        if self.observed.trace.entered and TIME in self.trials and not self.plan.goal.keep_sampling:
            self.trials[TIME] = sequential.suspect_early(self.trials[TIME])

    def retry_plainly(self) -> None:
        """Try the case again in an ordinary pair, since the way it was run may have failed it."""
        self.observed.use_plain_pairs()
        self.observed.reopen_dismissed(self.plan)

    def record_failure(self, role: Role, failure: WorkerFailure) -> None:
        """Note that the case failed on a side, unless there is another way of running it to try."""
        if self.observed.method.shares_core:  # the two copies may want the same file or port
            self.observed.method.shares_core = False
            return
        if role == "base" and self.base_runs_heads and self.plan.on_base is not None:
            self.fallback_cause, self.observed = failure, Observations()
            return
        self.failures[role] = failure
        if self.plan.is_base_definition and not (role == "head" and failure.timed_out):
            # Its result will be ignored, so the other side need not be tried.
            self.failures.setdefault("head" if role == "base" else "base", None)
        if self.by_base and role == "head" and failure.kind != protocol.RAISED:
            self.by_base.is_dormant = False
        if self.plan.on_base is None:
            self.failures["base"] = NOT_DEFINED

    def conclude(self, family: float) -> None:
        """Give every trial its final verdict, since no more pairs will come."""
        for metric, trial in self.trials.items():
            self.trials[metric] = sequential.conclude(trial, family)

    def _has_disputed_outputs(self) -> bool:
        """Return whether the outputs differed, and it is not yet known if they always do."""
        return self.observed.agreement is not None and self.observed.agreement.is_open

    def open_metrics(self, task: Task) -> list[Metric]:
        """Return the metrics of a task that need another pair."""
        latest = self.observed.latest.get(task)
        metrics = latest.metrics if latest else self.plan.kind_for(task).expected_metrics(self.case)
        return [metric for metric in metrics if self._needs_pair(metric)]

    def _needs_pair(self, metric: Metric) -> bool:
        """Return whether a metric is wanted, still undecided, and within its limit of pairs."""
        trial, goal = self.trials.get(metric), self.plan.goal
        if not self.plan.is_wanted(metric):
            return False
        if trial is None:
            return True
        if trial.verdict or metric.better is None or len(trial.pairs) >= goal.most_pairs:
            return False
        if goal.keep_sampling:
            return goal.keep_sampling(metric, trial)
        if self.plan.rules_of(metric).minor:
            is_suspect = self.observed.urgencies.get(metric) is not None
            if is_suspect or goal.metrics is not None:
                return len(trial.pairs) < _MOST_PAIRS
            return (
                self.plan.main_kind.decides_minor_metrics and len(trial.pairs) < _MOST_MINOR_PAIRS
            )
        return not self.is_given_up(metric)
