"""The measurements that a bisection asks for."""

import functools
import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import structs

from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner, first_line
from paceline.execution.engines import TaskContext
from paceline.history.bisection import OutOfTime
from paceline.measure.case_state import CaseState, Focus
from paceline.measure.comparison import Terms, judge
from paceline.measure.outcomes import results_of
from paceline.measure.readings import reported_names
from paceline.measure.verdict import worst_first
from paceline.model.alerts import WHOLE_TREE, Probe, Slowdown
from paceline.model.cases import Selection
from paceline.model.errors import MeasurementError, UnknownCase, UsageError, suggestion
from paceline.model.metrics import PEAK_MEMORY, TIME, Metric
from paceline.model.naming import TIERS
from paceline.model.progress import Progress
from paceline.model.results import Failure, Result, Verdict
from paceline.model.units import format_change
from paceline.stats.paired import sampling
from paceline.stats.paired.sequential import Trial
from paceline.store.files import identity_of
from paceline.store.journal import Journal

Targets = Mapping[str, Collection[str] | None]  # cases, each with the metrics in question

_MOST_PAIRS = 120
_FEW_CASES, _MOST_PAIRS_AMONG_MANY = 3, 40  # the noisiest must not hold up the search
_FAILURES_IN_A_ROW = 3  # a flaky benchmark is nobody's commit


class _Hushed(Progress):
    """A probe is one line of progress, not three."""

    def __init__(self, outer: Progress) -> None:
        self._outer = outer

    def measuring(self, decided: int, total: int, case: str) -> None:
        self._outer.measuring(decided, total, case)

    def warn(self, text: str) -> None:
        self._outer.warn(text)


class Prober:
    def __init__(
        self, bench: CommitPairRunner, commits: Sequence[str], deadline: float, journal: Journal
    ) -> None:
        """`commits` begin with the good one."""
        self._bench, self._commits = bench, commits
        self._deadline, self._journal = deadline, journal
        self._config = bench.suite.config
        self.threshold = self._config.threshold
        self._ends_terms: Terms | None = None

    def ends(self, selection: Selection, metrics: Collection[str] | None, only: Targets) -> Probe:
        """The gate's experiment on the whole range: for `only`, or else for the selection."""
        focus = Focus(metrics, _MOST_PAIRS, two_speeds=True)
        terms = self._terms(only) if only else Terms(self._config, selection, focus)
        self._ends_terms = terms
        asked = selection, metrics and sorted(metrics), _in_words(only)
        return self._probe("Confirming", 0, len(self._commits) - 1, asked, terms, self._confirm)

    def confirm(self, good: int, bad: int, among: Sequence[Slowdown], threshold: float) -> Probe:
        only: dict[str, set[str]] = {}
        for each in among:
            only.setdefault(each.case, set()).add(each.metric)
        terms = structs.replace(self._terms(only), highest_threshold=threshold)
        return self._probe(
            "Confirming", good, bad, (_in_words(only), threshold), terms, self._confirm
        )

    def place(self, good: int, middle: int, step: Slowdown, whole: float) -> Probe:
        def shares(trial: Trial) -> list[float]:
            relative = step.unit == "s" or step.unit.endswith("/s")
            return sampling.shares_of(trial, step.base or 0.0, step.head or 0.0, relative)

        def wants_pairs(metric: Metric, trial: Trial) -> bool:
            failure = step.base is None
            return not (failure or sampling.is_placed(shares(trial), whole))

        def measure(good: int, middle: int, terms: Terms) -> Probe:
            contests, results = self._judge(good, middle, terms)
            broken = next((_slowdown(result) for result in results if result.failure), None)
            if broken and step.base is None and _kind(broken.reason) == _kind(step.reason):
                return Probe("", "worse", 1.0)
            if broken or step.base is None:
                return Probe("", "skipped", reason=broken.reason) if broken else Probe("", "same")
            trial = _trial_of(contests, step)
            if trial is None:
                return Probe("", "skipped", reason=f"it gives no {step.metric} for {step.case}")
            self._stop_if_late()
            part = sampling.placed_share(shares(trial), whole)
            return Probe("", "worse" if part > whole / 2 else "same", part)

        focus = Focus([step.metric], sampling.MOST_TO_PLACE, wants_pairs)
        terms = _focused(self._terms({step.case: None}), focus)
        return self._probe("Trying", good, middle, (step, whole), terms, measure)

    def _terms(self, only: Targets) -> Terms:
        if WHOLE_TREE in only and self._ends_terms:  # any one case shows that a commit builds
            return structs.replace(self._ends_terms, most_cases=1)
        most = _MOST_PAIRS if len(only) <= _FEW_CASES else _MOST_PAIRS_AMONG_MANY
        focuses = {case: Focus(metrics, most, two_speeds=True) for case, metrics in only.items()}
        return Terms(self._config, Selection(tuple(only), tier=TIERS[-1]), only=focuses)

    def _probe(
        self,
        doing: str,
        good: int,
        bad: int,
        asked: object,
        terms: Terms,
        measure: Callable[[int, int, Terms], Probe],
    ) -> Probe:
        ends = self._commits[good], self._commits[bad]
        key = identity_of(doing, ends, asked)
        if known := self._journal.probes.get(key):
            return known
        self._stop_if_late()
        self._bench.progress.stage(f"{doing} {ends[1][:10]} against {ends[0][:10]}")
        try:
            probe = measure(good, bad, terms)
        except CommitBuildError as problem:
            reason = f"{ends[0][:10]} does not build: {problem.reason}"
            probe = Probe("", "skipped", reason=reason, good_fails=True)
        except MeasurementError as error:
            if isinstance(error, UnknownCase) and self._is_typed(terms):
                raise UsageError(str(error)) from None
            probe = Probe("", "skipped", reason=first_line(error))
        self._journal.add(structs.replace(probe, key=key))
        return probe

    def _is_typed(self, terms: Terms) -> bool:
        """Whether they hold the user's own words, which may be misspelt."""
        return terms is self._ends_terms and terms.only is None

    def _stop_if_late(self) -> None:
        if time.monotonic() >= self._deadline:
            raise OutOfTime

    def _judge(self, good: int, bad: int, terms: Terms) -> tuple[list[CaseState], list[Result]]:
        ends = self._commits[good], self._commits[bad]
        work = functools.partial(_judge_part, terms, self._deadline - time.monotonic())
        # A node has to build both commits, which is not worth it for a few cases.
        is_few = terms.most_cases or (terms.only and len(terms.only) <= _FEW_CASES)
        try:
            parts = [self._bench.once(*ends, work)] if is_few else self._bench.spread(*ends, work)
        except CommitBuildError as problem:
            if problem.role == "base":
                raise
            return [], [_unbuilt(problem.reason)]
        contests = [contest for part in parts for contest in part]
        results = [
            result
            for contest in contests
            for result in results_of(contest, ())
            if result.failure
            or contest.focus.metrics is None
            or result.metric in contest.focus.metrics
        ]
        return contests, worst_first(results)

    def _confirm(self, good: int, bad: int, terms: Terms) -> Probe:
        contests, results = self._judge(good, bad, terms)
        if self._is_typed(terms) and not results:
            _require_metrics(terms.focus.metrics or (), contests)
        worse = [result for result in results if result.blocks]
        for _ in range(_FAILURES_IN_A_ROW - 1):
            if failing := {result.case: [result.metric] for result in worse if result.failure}:
                once = _focused(self._terms(failing), Focus((), 1))
                again = {r.case for r in self._judge(good, bad, once)[1] if r.blocks and r.failure}
                worse = [result for result in worse if not result.failure or result.case in again]
        if worse:
            return Probe("", "worse", slowdowns=tuple(map(_slowdown, worse)))
        probe = _without_slowdown(results)
        if probe.verdict == "undecided":
            self._stop_if_late()
        return probe


def _judge_part(terms: Terms, seconds: float, scene: TaskContext) -> list[CaseState]:
    """`seconds` were left before the sides were built."""
    left = scene.began + seconds - time.monotonic()
    if left <= 0:
        raise OutOfTime
    terms = structs.replace(terms, config=structs.replace(terms.config, budget=left))
    base, head = scene.sides
    return judge(base, head, terms, scene.workspace, _Hushed(scene.progress), scene.take).states


def _require_metrics(typed: Collection[str], contests: Sequence[CaseState]) -> None:
    if not contests or any(each.troubles or each.is_unread for each in contests):
        return  # such a case may well have them
    names = {reported_names(each.case, metric)[1] for each in contests for metric in each.trials}
    names |= {PEAK_MEMORY.name for each in contests if each.case.memory}
    for name in sorted(set(typed) - names):
        way_out = suggestion(name, names, f"they have {', '.join(sorted(names))}")
        raise UsageError(f"these cases have no metric {name!r}; {way_out}")


def _focused(terms: Terms, focus: Focus) -> Terms:
    return structs.replace(terms, focus=focus, only=terms.only and dict.fromkeys(terms.only, focus))


def _in_words(only: Targets) -> list[tuple[str, list[str]]]:
    return sorted((case, sorted(metrics or ())) for case, metrics in only.items())


def _unbuilt(reason: str) -> Result:
    failure = Failure("head", f"does not build: {reason}")
    return Result("", {}, TIME.name, Verdict.FAILED, case=WHOLE_TREE, blocks=True, failure=failure)


def _kind(reason: str) -> str:
    """Enough of a failure to tell it from another that came and went within the range."""
    exception = re.search(r"\w+(Error|Exception)\b", reason)
    stage = reason.partition(":")[0]
    return stage if stage == "does not build" or not exception else exception[0]


def _trial_of(contests: Sequence[CaseState], step: Slowdown) -> Trial | None:
    for contest in contests:
        for metric, trial in contest.trials.items():
            benchmark, name = reported_names(contest.case, metric)
            if (name, benchmark * bool(metric.logged_as)) == (step.metric, step.logged_as):
                return trial
    return None


def _slowdown(result: Result) -> Slowdown:
    logged_as = result.benchmark * result.logged
    if result.failure:
        return Slowdown(
            result.case, result.metric, logged_as=logged_as, reason=result.failure.cause
        )
    ends = result.interval if result.interval and all(map(math.isfinite, result.interval)) else None
    values = result.ratio, ends, result.base, result.head
    return Slowdown(result.case, result.metric, *values, result.unit, logged_as)


def _without_slowdown(results: Sequence[Result]) -> Probe:
    """`results` are worst first."""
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
            "", "skipped", reason=reason or "there is no such metric; `paceline run` shows a case's"
        )
    shown = next((r for r in judged if r.verdict is Verdict.INCONCLUSIVE), None)
    shown = shown or next((r for r in judged if r.metric == TIME.name), judged[0])
    words = f"{shown.case} {shown.metric} is {shown.verdict}"
    if shown.ratio and shown.interval:
        ends = " to ".join(map(format_change, shown.interval))
        words += f", {format_change(shown.ratio)} ({ends})"
    undecided = shown.verdict is Verdict.INCONCLUSIVE
    return Probe("", "undecided" if undecided else "same", reason=f"{words} in {shown.pairs} pairs")
