"""The measuring part of a nightly job: new commits, each paired against the reference."""

import functools
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct, structs

from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner, first_line
from paceline.execution.engines import SidesToBuild, TaskContext
from paceline.history import nights
from paceline.history.selection import Filter
from paceline.measure import ratios
from paceline.measure.comparison import Terms, judge
from paceline.measure.points import Findings
from paceline.measure.sampler import Sampler
from paceline.measure.single_side import run_of
from paceline.model.cases import Selection
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.runs import Annotation, Miss, Run
from paceline.model.units import plural
from paceline.record.run_parts import Sampling, Surveyed, joined, survey_part, surveyed
from paceline.sources.commits import describe_commit, resolve_commits
from paceline.sources.revisions import Revisions
from paceline.sources.trees import commit_tree_with_suite
from paceline.store.by_commit import ByCommit
from paceline.store.files import pack
from paceline.store.index import open_index
from paceline.store.rows import summary_of
from paceline.store.store import ProjectStore
from paceline.system.disturbance import disturbance_notes
from paceline.system.workspace import open_workspace

_LINE = 5_000  # commits that are searched for the last one measured
# Shares of the budget, which must leave time to bisect.
_NEWEST_SHARE, _OTHERS_SHARE = 0.7, 0.4


class _Paired(Struct, frozen=True):
    """What one machine found."""

    reference: Surveyed
    head: Surveyed
    has_new: bool  # cases that the reference lacks
    unreached: int


def _pair_part(terms: Terms, scene: TaskContext) -> _Paired:
    (base, head), budget = scene.sides, terms.config.budget
    deadline, where = scene.began + budget, (scene.workspace, scene.progress)
    # After long builds, a night with no numbers would be worse than one that runs late.
    config = structs.replace(terms.config, budget=max(deadline - time.monotonic(), budget / 4))
    terms = structs.replace(terms, config=config)
    contests = judge(base, head, terms, *where, scene.take).states
    cases = [ratios.on_head(contest) for contest in contests]
    alone = [s for s, c in zip(cases, contests, strict=True) if c.troubles and not s.trouble]
    Sampler(head.side, max(deadline - time.monotonic(), 1.0), *where).sample(alone, config.samples)
    return _Paired(
        surveyed(scene, base, [*map(ratios.on_reference, contests)]),
        surveyed(scene, head, cases),
        any(map(ratios.is_new, contests)),
        sum(not (each.samples or each.trouble) for each in cases),
    )


class NightRuns:
    def __init__(self, opened: ProjectStore, bench: CommitPairRunner, selection: Selection) -> None:
        assert opened.project.git is not None
        self._git, self._log, self._bench = opened.project.git, opened.log, bench
        self._selection, self._config = selection, bench.suite.config
        self._name = nights.selection_name(selection, opened.project.request)
        index = open_index(opened.log)
        own = Filter(testbed=bench.testbed.name)
        runs = [run for run in index.runs.values() if own.admits_run(run)]
        self._measured = nights.measured_commits(runs)
        self._done = nights.measured_commits(runs, self._name)
        self._pinned = nights.pinned(index.annotations, bench.testbed.name)
        self._revisions = Revisions(self._git, bench.progress)
        self._line: list[str] = []
        self._lacks_cases = False
        self.reference: str | None = None
        self.runs: dict[str, Run] = {}
        self.notes: list[str] = []

    def measure(self, budget: float, most: int, reference: str | None, repin: bool) -> None:
        """`reference` is one that the user names."""
        began, newest = time.monotonic(), self._revisions.resolve("HEAD")
        named = reference and self._revisions.resolve(reference)
        self._line = self._revisions.first_parents(newest, self._measured, _LINE)
        self.reference = named or self._usable_pin() or self._last_measured()
        starts = self._done, self._measured - {newest}, {named or ""} - {newest}
        commits = nights.new_commits(self._line, starts, most)
        longest = 0.0
        for commit in commits:
            start = time.monotonic()
            left = began + budget * (_NEWEST_SHARE if commit == newest else _OTHERS_SHARE) - start
            if commit != newest and left < longest:
                break
            self._bench.progress.stage(f"Measuring {commit[:10]}")
            works = self._measure(commit, left)
            longest = max(longest, time.monotonic() - start)
            if commit == newest:  # at once, since the job may be killed at any time
                self._pin(newest if works and (self._lacks_cases or not self.reference) else None)
        if repin and newest in self._measured:
            self._pin(newest)
        elif not commits:
            self._pin(None)
        self.reference = self._pinned

    def _usable_pin(self) -> str | None:
        if self._pinned and not resolve_commits(self._git, [self._pinned]):
            try:
                self._revisions.resolve(self._pinned)
            except UsageError:
                self.notes.append(f"The reference {self._pinned[:10]} has left the repository.")
                return None
        return self._pinned

    def _last_measured(self) -> str | None:
        return next((commit for commit in reversed(self._line) if commit in self._measured), None)

    def _pin(self, commit: str | None) -> None:
        """None keeps the reference that is in use."""
        commit = commit or self.reference
        if commit and commit != self._pinned:
            testbed, self._pinned = self._bench.testbed.name, commit
            pin = Annotation(1, nights.PINNED, datetime.now(UTC), commit, testbed=testbed)
            self._log.add([pack(pin)])
            self.notes.append(f"Pinned {commit[:10]} as the reference.")

    def _measure(self, commit: str, budget: float) -> bool:
        """Returns whether anything ran."""
        try:
            while self.reference not in (None, commit):
                try:
                    return self._measure_paired(commit, self.reference or "", budget)
                except CommitBuildError as problem:
                    if problem.role == "head":
                        raise MeasurementError(problem.reason) from None
                    self.notes.append(f"The reference does not build: {problem.reason}")
                    nearer = self._last_measured()
                    self.reference = None if nearer == self.reference else nearer
            return self._measure_alone(commit, budget)
        except MeasurementError as error:
            failures = self._last_cases(first_line(error))
            if not failures:
                raise
            self._store(
                commit, Surveyed(Findings(failures=failures), self._bench.testbed.environment)
            )
            return False

    def _measure_alone(self, commit: str, budget: float) -> bool:
        bench, terms = self._bench, Sampling(self._selection, budget, self._config.samples)
        with open_workspace() as workspace:
            tree = commit_tree_with_suite(bench.project, commit, bench.suite, workspace)
            work = functools.partial(survey_part, terms)
            return self._store_side(
                commit, bench.engine.spread(SidesToBuild([tree], workspace), work)
            )

    def _measure_paired(self, commit: str, reference: str, budget: float) -> bool:
        config = structs.replace(self._config, budget=budget)
        work = functools.partial(_pair_part, Terms(config, self._selection, ratios.FOR_RATIOS))
        parts = self._bench.spread(reference, commit, work)
        self._lacks_cases |= any(part.has_new for part in parts)
        if unreached := sum(part.unreached for part in parts):
            self.notes.append(f"The budget ended before {plural(unreached, 'case')}; raise it.")
        if reference not in self._measured:
            self._store_side(reference, [part.reference for part in parts])
        return self._store_side(commit, [part.head for part in parts], reference)

    def _store_side(self, commit: str, parts: Sequence[Surveyed], reference: str = "") -> bool:
        whole = joined(parts)
        self._store(commit, whole, reference)
        self.notes += disturbance_notes(whole.disturbed, paired=self.reference is not None)
        self._measured |= {commit} if whole.found.points else set()
        return bool(whole.found.points)

    def _store(self, commit: str, whole: Surveyed, reference: str = "") -> None:
        described = describe_commit(self._git, commit)
        where = self._bench.testbed.name, whole.environment
        run = run_of(whole.found, *where, described, False, whole.disturbed)
        run = structs.replace(run, source="nightly", reference=reference, selection=self._name)
        packed = pack(run)
        self.runs[packed.id] = run
        self._log.add([packed])

    def _last_cases(self, reason: str) -> list[Miss]:
        """A commit that does not build fails the cases that the last job measured."""
        done = self._done | nights.measured_commits(map(summary_of, self.runs, self.runs.values()))
        last = next((commit for commit in reversed(self._line) if commit in done), None)
        stored = ByCommit(self._log, self._log.list_or_waiting()).at({last} - {None})
        misses = {
            point.name: Miss(point.benchmark, reason, point.params, version=point.version)
            for each in stored
            if each.run.testbed == self._bench.testbed.name and each.run.selection
            for point in each.run.points
            if not point.case
        }
        return list(misses.values())
