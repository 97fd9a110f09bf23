"""Takes the probes that a bisection asks for, each of which compares two commits."""

import functools
import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import structs

from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner, summarise_error
from paceline.execution.engines import TaskContext
from paceline.history.bisection import OutOfTime
from paceline.impact.sides import find_differences, trees_are_equivalent
from paceline.measure.case_plan import MeasurementGoal
from paceline.measure.case_state import CaseState
from paceline.measure.comparison import ComparisonSettings, compare_sides
from paceline.measure.kinds import extra_kinds
from paceline.measure.outcomes import results_of
from paceline.measure.readings import reported_names
from paceline.measure.verdict import worst_first
from paceline.model.alerts import WHOLE_TREE, Probe, Slowdown
from paceline.model.cases import Selection
from paceline.model.errors import MeasurementError, UnknownCase, UsageError, suggest_nearest
from paceline.model.metrics import TIME, Metric
from paceline.model.naming import TIERS
from paceline.model.progress import UNKNOWN, Forecast, Progress
from paceline.model.results import Failure, Result, Verdict
from paceline.model.units import format_change
from paceline.nightly.bisection_journal import BisectionJournal
from paceline.stats.paired import sampling
from paceline.stats.paired.sequential import SequentialTest
from paceline.store.files import stable_hash

Targets = Mapping[str, Collection[str] | None]  # cases, each with the metrics in question

_MOST_PAIRS = 120
_FEW_CASES, _MOST_PAIRS_AMONG_MANY = 3, 40  # the noisiest must not hold up the search
_FAILURES_IN_A_ROW = 3  # a flaky benchmark is nobody's commit


class _NothingDiffers(Exception):
    """Raised in place of measuring two commits that have the same code and data."""


class _QuietProgress(Progress):
    """Passes stages on as steps, so that a probe leaves one line of progress."""

    def __init__(self, outer: Progress) -> None:
        self._outer = outer

    def stage(self, text: str) -> None:
        self._outer.step(text)

    def announce(self, text: str) -> None:
        pass

    def step(self, text: str, forecast: Forecast = UNKNOWN) -> None:
        self._outer.step(text, forecast)

    def detail(self, text: str) -> None:
        self._outer.detail(text)

    def measuring(self, decided: int, total: int, case: str) -> None:
        self._outer.measuring(decided, total, case)

    def warn(self, text: str) -> None:
        self._outer.warn(text)


class Prober:
    """Compares commits by their index in a range. The journal keeps each probe for a later try."""

    def __init__(
        self,
        runner: CommitPairRunner,
        commits: Sequence[str],
        deadline: float,
        journal: BisectionJournal,
    ) -> None:
        """`commits` is the range, beginning with the good one."""
        self._runner, self._commits = runner, commits
        self._deadline, self._journal = deadline, journal
        self._config = runner.suite.config
        self.threshold = self._config.threshold
        self._range_settings: ComparisonSettings | None = None

    def ends(self, selection: Selection, metrics: Collection[str] | None, only: Targets) -> Probe:
        """Compare the ends of the range as the gate would, for `only` or else for the selection."""
        goal = MeasurementGoal(metrics, _MOST_PAIRS, two_speeds=True)
        settings = (
            self._settings_for(only) if only else ComparisonSettings(self._config, selection, goal)
        )
        self._range_settings = settings
        question = selection, metrics and sorted(metrics), _sorted_targets(only)
        return self._probe(
            "Confirming", 0, len(self._commits) - 1, question, settings, self._confirm
        )

    def confirm(self, good: int, bad: int, among: Sequence[Slowdown], threshold: float) -> Probe:
        """Compare two commits as the gate would, to see which slowdowns lie between them."""
        only: dict[str, set[str]] = {}
        for each in among:
            only.setdefault(each.case, set()).add(each.metric)
        settings = structs.replace(self._settings_for(only), highest_threshold=threshold)
        return self._probe(
            "Confirming", good, bad, (_sorted_targets(only), threshold), settings, self._confirm
        )

    def place(self, good: int, middle: int, step: Slowdown, whole: float) -> Probe:
        """Measure how much of a slowdown lies between `good` and `middle`.

        `whole` is the share of `step` that the current range has. More than half of it counts as
        worse.
        """

        def shares(trial: SequentialTest) -> list[float]:
            relative = step.unit == "s" or step.unit.endswith("/s")
            return sampling.step_shares(trial, step.base or 0.0, step.head or 0.0, relative)

        def wants_pairs(metric: Metric, trial: SequentialTest) -> bool:
            failure = step.base is None
            return not (failure or sampling.is_placed(shares(trial), whole))

        def measure(good: int, middle: int, settings: ComparisonSettings) -> Probe:
            states, results = self._judge(good, middle, settings)
            broken = next((_as_slowdown(result) for result in results if result.failure), None)
            if (
                broken
                and step.base is None
                and _failure_type(broken.reason) == _failure_type(step.reason)
            ):
                return Probe("", "worse", 1.0)
            if broken or step.base is None:
                return Probe("", "skipped", reason=broken.reason) if broken else Probe("", "same")
            trial = _trial_of(states, step)
            if trial is None:
                return Probe("", "skipped", reason=f"it gives no {step.metric} for {step.case}")
            self._stop_if_late()
            part = sampling.placed_share(shares(trial), whole)
            return Probe("", "worse" if part > whole / 2 else "same", part)

        goal = MeasurementGoal([step.metric], sampling.MOST_TO_PLACE, wants_pairs)
        settings = _with_goal(self._settings_for({step.case: None}), goal)
        return self._probe("Trying", good, middle, (step, whole), settings, measure)

    def _settings_for(self, only: Targets) -> ComparisonSettings:
        """Return the settings of a comparison of exactly these cases and metrics."""
        if WHOLE_TREE in only and self._range_settings:  # any one case shows that a commit builds
            return structs.replace(self._range_settings, most_cases=1)
        most = _MOST_PAIRS if len(only) <= _FEW_CASES else _MOST_PAIRS_AMONG_MANY
        goals = {
            case: MeasurementGoal(metrics, most, two_speeds=True) for case, metrics in only.items()
        }
        return ComparisonSettings(self._config, Selection(tuple(only), tier=TIERS[-1]), only=goals)

    def _probe(
        self,
        verb: str,
        good: int,
        bad: int,
        question: object,
        settings: ComparisonSettings,
        measure: Callable[[int, int, ComparisonSettings], Probe],
    ) -> Probe:
        """Return the journal's answer to a question about two commits, or else measure and keep
        one.
        """
        ends = self._commits[good], self._commits[bad]
        key = stable_hash(verb, ends, question)
        if known := self._journal.probes.get(key):
            return known
        self._stop_if_late()
        self._runner.progress.stage(f"{verb} {ends[1][:10]} against {ends[0][:10]}")
        try:
            probe = measure(good, bad, settings)
        except _NothingDiffers:
            probe = Probe("", "same", 0.0, reason="nothing that can run or be read differs")
        except CommitBuildError as error:
            reason = f"{ends[0][:10]} does not build: {error.reason}"
            probe = Probe("", "skipped", reason=reason, good_fails=True)
        except MeasurementError as error:
            if isinstance(error, UnknownCase) and self._uses_typed_names(settings):
                raise UsageError(str(error)) from None
            probe = Probe("", "skipped", reason=summarise_error(error))
        self._journal.add(structs.replace(probe, key=key))
        return probe

    def _uses_typed_names(self, settings: ComparisonSettings) -> bool:
        """Return whether the settings have names that the user typed, which may be misspelt."""
        return settings is self._range_settings and settings.only is None

    def _stop_if_late(self) -> None:
        if time.monotonic() >= self._deadline:
            raise OutOfTime

    def _judge(
        self, good: int, bad: int, settings: ComparisonSettings
    ) -> tuple[list[CaseState], list[Result]]:
        """Compare two commits. Return the cases' states, and the wanted results with the worst
        first.
        """
        ends = self._commits[good], self._commits[bad]
        # The ends are always run: that checks typed names, and shows a failure on both sides.
        may_skip = (good, bad) != (0, len(self._commits) - 1)
        work = functools.partial(_judge_part, settings, self._deadline - time.monotonic(), may_skip)
        # A node has to build both commits, which is not worth it for a few cases.
        is_few = settings.most_cases or (settings.only and len(settings.only) <= _FEW_CASES)
        try:
            parts = (
                [self._runner.run_on_one(*ends, work)]
                if is_few
                else self._runner.run_on_each(*ends, work)
            )
        except CommitBuildError as error:
            if error.role == "base":
                raise
            return [], [_build_failure(error.reason)]
        states = [state for part in parts for state in part]
        results = [
            result
            for state in states
            for result in results_of(state, ())
            if result.failure
            or state.plan.goal.metrics is None
            or result.metric in state.plan.goal.metrics
        ]
        return states, worst_first(results)

    def _confirm(self, good: int, bad: int, settings: ComparisonSettings) -> Probe:
        """Compare two commits and list what blocks. A failure counts only if it repeats."""
        states, results = self._judge(good, bad, settings)
        if self._uses_typed_names(settings) and not results:
            _require_metrics(settings.goal.metrics or (), states)
        worse = [result for result in results if result.blocks]
        for _ in range(_FAILURES_IN_A_ROW - 1):
            if failing := {result.case: [result.metric] for result in worse if result.failure}:
                once = _with_goal(self._settings_for(failing), MeasurementGoal((), 1))
                again = {r.case for r in self._judge(good, bad, once)[1] if r.blocks and r.failure}
                worse = [result for result in worse if not result.failure or result.case in again]
        if worse:
            return Probe("", "worse", slowdowns=tuple(map(_as_slowdown, worse)))
        probe = _probe_without_slowdown(results)
        if probe.verdict == "undecided":
            self._stop_if_late()
        return probe


def _judge_part(
    settings: ComparisonSettings, seconds: float, may_skip: bool, context: TaskContext
) -> list[CaseState]:
    """Compare this machine's cases, in what building the sides has left of `seconds`.

    With `may_skip`, raise `_NothingDiffers` if that is so. Cases that are named have been seen to
    change, so they are measured whatever they run.
    """
    if may_skip and trees_are_equivalent(*context.trees):
        raise _NothingDiffers
    (base, head), workspace = context.sides, context.workspace
    context.progress.step("Comparing the sides' code")
    differences = find_differences(base, head, workspace.cache)
    if may_skip and differences.is_empty:
        raise _NothingDiffers
    left = context.began + seconds - time.monotonic()
    if left <= 0:
        raise OutOfTime
    settings = structs.replace(settings, config=structs.replace(settings.config, budget=left))
    progress, traced = _QuietProgress(context.progress), None if settings.only else differences
    return compare_sides(base, head, settings, workspace, progress, context.take, traced).states


def _require_metrics(typed: Collection[str], states: Sequence[CaseState]) -> None:
    """Raise `UsageError` if the user typed a metric that none of the measured cases has."""
    if not states or any(each.failures or each.is_unread for each in states):
        return  # such a case may well have them
    names = {reported_names(each.case, metric)[1] for each in states for metric in each.trials}
    names |= {
        metric.name
        for each in states
        for kind in extra_kinds(each.case)  # these are not read unless a metric of theirs is wanted
        for metric in kind.expected_metrics(each.case)
    }
    for name in sorted(set(typed) - names):
        hint = suggest_nearest(name, names, f"they have {', '.join(sorted(names))}")
        raise UsageError(f"these cases have no metric {name!r}; {hint}")


def _with_goal(settings: ComparisonSettings, goal: MeasurementGoal) -> ComparisonSettings:
    """Return the settings with the same goal for every case."""
    return structs.replace(
        settings, goal=goal, only=settings.only and dict.fromkeys(settings.only, goal)
    )


def _sorted_targets(only: Targets) -> list[tuple[str, list[str]]]:
    """Return the cases and their metrics in a fixed order, for the key of a probe."""
    return sorted((case, sorted(metrics or ())) for case, metrics in only.items())


def _build_failure(reason: str) -> Result:
    """Return the blocking result that stands for a commit which does not build."""
    failure = Failure("head", f"does not build: {reason}")
    return Result("", {}, TIME.name, Verdict.FAILED, case=WHOLE_TREE, blocks=True, failure=failure)


def _failure_type(reason: str) -> str:
    """Return enough of a failure's text to tell it from another failure within the range."""
    exception = re.search(r"\w+(Error|Exception)\b", reason)
    stage = reason.partition(":")[0]
    return stage if stage == "does not build" or not exception else exception[0]


def _trial_of(states: Sequence[CaseState], step: Slowdown) -> SequentialTest | None:
    """Return the trial of the metric that slowed down, or None if no case gave that metric."""
    for state in states:
        for metric, trial in state.trials.items():
            benchmark, name = reported_names(state.case, metric)
            if (name, benchmark * bool(metric.logged_as)) == (step.metric, step.logged_as):
                return trial
    return None


def _as_slowdown(result: Result) -> Slowdown:
    """Describe a regressed or failed result as a slowdown that can be stored."""
    logged_as = result.benchmark * result.logged
    if result.failure:
        return Slowdown(
            result.case, result.metric, logged_as=logged_as, reason=result.failure.cause
        )
    ends = result.interval if result.interval and all(map(math.isfinite, result.interval)) else None
    values = result.ratio, ends, result.base, result.head
    return Slowdown(result.case, result.metric, *values, result.unit, logged_as)


def _probe_without_slowdown(results: Sequence[Result]) -> Probe:
    """Return the probe for results, sorted worst first, that have no confirmed slowdown."""
    flaky = [result for result in results if result.blocks]
    if flaky:
        return Probe("", "same", reason="it failed once, and ran when it was tried again")
    judged = [r for r in results if r.pairs and r.counts]
    if not judged:
        for result in results:
            if result.failure:
                reason = f"{result.case} fails at the older commit: {result.failure.cause}"
                return Probe("", "skipped", reason=reason, good_fails=True)
        reason = next((f"{r.case}: {r.reason}" for r in results if r.reason), "")
        return Probe(
            "",
            "skipped",
            reason=reason or "the case has no such metric; `paceline run` shows those that it has",
        )
    shown = next((r for r in judged if r.verdict is Verdict.INCONCLUSIVE), None)
    shown = shown or next((r for r in judged if r.metric == TIME.name), judged[0])
    summary = f"{shown.case} {shown.metric} is {shown.verdict}"
    if shown.ratio and shown.interval:
        ends = " to ".join(map(format_change, shown.interval))
        summary += f", {format_change(shown.ratio)} ({ends})"
    undecided = shown.verdict is Verdict.INCONCLUSIVE
    return Probe(
        "", "undecided" if undecided else "same", reason=f"{summary} in {shown.pairs} pairs"
    )
