"""Measures the new commits of a nightly job, each in pairs against the reference commit."""

import functools
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct, structs

from paceline.execution.commit_pairs import CommitBuildError, CommitPairRunner, summarise_error
from paceline.execution.engines import SidesToBuild, TaskContext
from paceline.history import planning
from paceline.history.selection import Filter
from paceline.measure import ratios
from paceline.measure.comparison import ComparisonSettings, compare_sides
from paceline.measure.points import RunContents
from paceline.measure.sampler import Sampler
from paceline.measure.single_side import make_run
from paceline.model.cases import Selection
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.runs import Annotation, Miss, Run
from paceline.model.units import plural
from paceline.record.run_parts import RunPart, SamplingSettings, join_parts, make_part, sample_part
from paceline.sources.commits import describe_commit, resolve_commits
from paceline.sources.revisions import Revisions
from paceline.sources.trees import commit_tree_with_suite
from paceline.store.by_commit import RunsByCommit
from paceline.store.files import pack
from paceline.store.index import open_index
from paceline.store.rows import summarise_run
from paceline.store.store import ProjectStore
from paceline.system.disturbance import disturbance_notes
from paceline.system.workspace import open_workspace

_SEARCHED_COMMITS = 5_000  # in which the last measured one is looked for
# Shares of the budget, which must leave time to bisect.
_NEWEST_SHARE, _OTHERS_SHARE = 0.7, 0.4


class _PairedPart(Struct, frozen=True):
    """What one machine measured for a commit and for the reference."""

    reference: RunPart
    head: RunPart
    has_new: bool  # head has cases or metrics that the reference lacks
    unmeasured: int  # cases for which the budget left no time


def _measure_part_in_pairs(settings: ComparisonSettings, context: TaskContext) -> _PairedPart:
    """Measure this machine's cases in pairs, and on head alone where the reference fails."""
    (base, head), budget = context.sides, settings.config.budget
    deadline, where = context.began + budget, (context.workspace, context.progress)
    # After long builds, a night with no numbers would be worse than one that runs late.
    config = structs.replace(settings.config, budget=max(deadline - time.monotonic(), budget / 4))
    settings = structs.replace(settings, config=config)
    states = compare_sides(base, head, settings, *where, context.take).states
    cases = [ratios.samples_of_head(state) for state in states]
    alone = [s for s, c in zip(cases, states, strict=True) if c.failures and not s.failure]
    Sampler(head.side, max(deadline - time.monotonic(), 1.0), *where).sample(alone, config.samples)
    return _PairedPart(
        make_part(context, base, [*map(ratios.samples_of_reference, states)]),
        make_part(context, head, cases),
        any(map(ratios.has_new_values, states)),
        sum(not (each.samples or each.failure) for each in cases),
    )


class NightlyRuns:
    """Measures and stores the night's commits, and keeps the reference commit pinned."""

    def __init__(self, store: ProjectStore, runner: CommitPairRunner, selection: Selection) -> None:
        assert store.project.git is not None
        self._git, self._store, self._runner = store.project.git, store.store, runner
        self._selection, self._config = selection, runner.suite.config
        self._name = planning.selection_name(selection, store.project.request)
        index = open_index(store.store)
        of_testbed = Filter(testbed=runner.testbed.name)
        runs = [run for run in index.runs.values() if of_testbed.admits_run(run)]
        self._measured = planning.measured_commits(runs)
        self._done = planning.measured_commits(runs, self._name)
        self._pinned = planning.pinned_reference(index.annotations, runner.testbed.name)
        self._revisions = Revisions(self._git, runner.progress)
        self._first_parents: list[str] = []
        self._reference_lacks_cases = False
        self.reference: str | None = None
        self.runs: dict[str, Run] = {}
        self.notes: list[str] = []

    def measure(self, budget: float, most: int, reference: str | None, repin: bool) -> None:
        """Measure up to `most` new commits, starting with the newest, and update the reference.

        `reference` is one that the user names. With `repin`, the newest commit becomes the
        reference.
        """
        began, newest = time.monotonic(), self._revisions.resolve("HEAD")
        named = reference and self._revisions.resolve(reference)
        self._first_parents = self._revisions.first_parents(
            newest, self._measured, _SEARCHED_COMMITS
        )
        self.reference = named or self._usable_pin() or self._last_measured()
        starts = self._done, self._measured - {newest}, {named or ""} - {newest}
        commits = planning.new_commits(self._first_parents, starts, most)
        longest = 0.0
        for commit in commits:
            start = time.monotonic()
            left = began + budget * (_NEWEST_SHARE if commit == newest else _OTHERS_SHARE) - start
            if commit != newest and left < longest:
                break
            self._runner.progress.stage(f"Measuring {commit[:10]}")
            has_run = self._measure(commit, left)
            longest = max(longest, time.monotonic() - start)
            if commit == newest:  # at once, since the job may be killed at any time
                self._pin(
                    newest
                    if has_run and (self._reference_lacks_cases or not self.reference)
                    else None
                )
        if repin and newest in self._measured:
            self._pin(newest)
        elif not commits:
            self._pin(None)
        self.reference = self._pinned

    def _usable_pin(self) -> str | None:
        """Return the pinned reference, or None if there is none or it has left the repository."""
        if self._pinned and not resolve_commits(self._git, [self._pinned]):
            try:
                self._revisions.resolve(self._pinned)
            except UsageError:
                self.notes.append(f"The reference {self._pinned[:10]} has left the repository.")
                return None
        return self._pinned

    def _last_measured(self) -> str | None:
        """Return the newest first parent that has been measured, if any has."""
        return next(
            (commit for commit in reversed(self._first_parents) if commit in self._measured), None
        )

    def _pin(self, commit: str | None) -> None:
        """Store `commit` as the pinned reference, or with None the one that is in use."""
        commit = commit or self.reference
        if commit and commit != self._pinned:
            testbed, self._pinned = self._runner.testbed.name, commit
            pin = Annotation(1, planning.PINNED, datetime.now(UTC), commit, testbed=testbed)
            self._store.add([pack(pin)])
            self.notes.append(f"Pinned {commit[:10]} as the reference.")

    def _measure(self, commit: str, budget: float) -> bool:
        """Measure and store a commit, paired if possible. Return whether any case ran."""
        try:
            while self.reference not in (None, commit):
                try:
                    return self._measure_paired(commit, self.reference or "", budget)
                except CommitBuildError as error:
                    if error.role == "head":
                        raise MeasurementError(error.reason) from None
                    self.notes.append(f"The reference does not build: {error.reason}")
                    nearer = self._last_measured()
                    self.reference = None if nearer == self.reference else nearer
            return self._measure_alone(commit, budget)
        except MeasurementError as error:
            failures = self._failures_for_last_cases(summarise_error(error))
            if not failures:
                raise
            self._store_run(
                commit, RunPart(RunContents(failures=failures), self._runner.testbed.environment)
            )
            return False

    def _measure_alone(self, commit: str, budget: float) -> bool:
        """Measure and store a commit without a reference. Return whether any case ran."""
        runner, settings = (
            self._runner,
            SamplingSettings(self._selection, budget, self._config.samples),
        )
        with open_workspace() as workspace:
            tree = commit_tree_with_suite(runner.project, commit, runner.suite, workspace)
            work = functools.partial(sample_part, settings)
            return self._store_side(
                commit, runner.engine.run_on_each(SidesToBuild([tree], workspace), work)
            )

    def _measure_paired(self, commit: str, reference: str, budget: float) -> bool:
        """Measure a commit against the reference, and store it, with the reference if that is new.

        Return whether any case ran.
        """
        config = structs.replace(self._config, budget=budget)
        work = functools.partial(
            _measure_part_in_pairs,
            ComparisonSettings(config, self._selection, ratios.PRECISE_RATIOS),
        )
        parts = self._runner.run_on_each(reference, commit, work)
        self._reference_lacks_cases |= any(part.has_new for part in parts)
        if unmeasured := sum(part.unmeasured for part in parts):
            self.notes.append(
                f"The budget ran out before {plural(unmeasured, 'case')}. Raise it with --budget."
            )
        if reference not in self._measured:
            self._store_side(reference, [part.reference for part in parts])
        return self._store_side(commit, [part.head for part in parts], reference)

    def _store_side(self, commit: str, parts: Sequence[RunPart], reference: str = "") -> bool:
        """Store the machines' parts as one run, and return whether it has any points."""
        whole = join_parts(parts)
        self._store_run(commit, whole, reference)
        self.notes += disturbance_notes(whole.disturbed, paired=self.reference is not None)
        self._measured |= {commit} if whole.found.points else set()
        return bool(whole.found.points)

    def _store_run(self, commit: str, whole: RunPart, reference: str = "") -> None:
        """Write one run of a commit to the store."""
        described = describe_commit(self._git, commit)
        where = self._runner.testbed.name, whole.environment
        run = make_run(whole.found, *where, described, False, whole.disturbed)
        run = structs.replace(run, source="nightly", reference=reference, selection=self._name)
        packed = pack(run)
        self.runs[packed.id] = run
        self._store.add([packed])

    def _failures_for_last_cases(self, reason: str) -> list[Miss]:
        """Return a broken commit's failure for each selected case that the last job measured."""
        done = self._done | planning.measured_commits(
            map(summarise_run, self.runs, self.runs.values())
        )
        last = next((commit for commit in reversed(self._first_parents) if commit in done), None)
        stored = RunsByCommit(self._store, self._store.list_or_waiting()).at({last} - {None})
        misses = {
            point.name: Miss(point.benchmark, reason, point.params, version=point.version)
            for each in stored
            if each.run.testbed == self._runner.testbed.name and each.run.selection
            for point in each.run.points
            # A case may have been selected by its program's name, which its point does not have.
            if not point.case
            and (each.run.selection == self._name or self._selection.names(point.name))
        }
        return list(misses.values())
