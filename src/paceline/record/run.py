"""The `run` command: measure the working tree, a commit or a range, and store the results."""

import functools
import time
from collections.abc import Sequence

from msgspec import structs

from paceline.execution.commit_pairs import summarise_error
from paceline.execution.engine_choice import open_engine_for
from paceline.execution.engines import Engine, SidesToBuild
from paceline.history.planning import every_nth, measured_cases
from paceline.measure.points import RunContents
from paceline.measure.single_side import make_run
from paceline.model.cases import Case
from paceline.model.errors import EXIT_OK, MeasurementError, UsageError
from paceline.model.listing import LeftOut
from paceline.model.options import RunOptions, SamplingOptions
from paceline.model.placement import Shard, parse_shard
from paceline.model.runs import Miss, Run
from paceline.model.stored import Delivery, Recording
from paceline.model.units import format_estimate, parse_duration
from paceline.record.recording import recording_of
from paceline.record.run_parts import (
    RunPart,
    SamplingSettings,
    join_parts,
    sample_part,
    selected_cases,
)
from paceline.record.stores import open_store_for
from paceline.sources.commits import describe_commit
from paceline.sources.revisions import Revisions
from paceline.sources.trees import Tree, commit_tree_with_suite, working_tree
from paceline.store.by_commit import RunsByCommit
from paceline.store.files import pack
from paceline.store.store import ProjectStore
from paceline.system.workspace import open_workspace

_COMMITS_FOR_ESTIMATE = 2  # that have been measured, before a range's time left is given


def run(options: RunOptions) -> Recording:
    """Measure the working tree, one revision, or the commits of `A..B`, and store each as a run."""
    if min(options.every, 1 if options.samples is None else options.samples) < 1:
        raise UsageError("--every and --samples take a whole number above zero")
    if options.every > 1 and ".." not in (options.revisions or ""):
        raise UsageError("--every picks from a range; name one, as in `paceline run v1.0..main`")
    project_store = open_store_for(options, needs_git=options.revisions is not None)
    revisions, every, force = options.revisions, options.every, options.force
    return measure_and_store(options, project_store, revisions, every, force)[0]


def measure_and_store(
    options: SamplingOptions,
    project_store: ProjectStore,
    revisions: str | None = None,
    every: int = 1,
    force: bool = False,
) -> tuple[Recording, list[Case]]:
    """Measure `revisions`, or else the working tree, and return what was stored.

    The cases of the last run are returned as well.
    """
    config, shard = project_store.config, parse_shard(options.shard)
    seconds = config.budget if options.budget is None else parse_duration(options.budget)
    sampling = SamplingSettings(
        options.selection(config.tier), seconds, options.samples or config.samples
    )
    with open_engine_for(options, project_store) as engine:
        recorder = _Recorder(project_store, engine, sampling, shard)
        recorder.run(revisions, every, force)
    return recorder.result(), recorder.cases


class _Recorder:
    """Measures commits one at a time, and stores each one's run as soon as it is complete."""

    def __init__(
        self,
        project_store: ProjectStore,
        engine: Engine,
        sampling: SamplingSettings,
        shard: Shard | None,
    ) -> None:
        self._sampling = sampling
        self._project, self._store = project_store.project, project_store.store
        self._progress = self._store.progress
        self._engine, self._shard, self.testbed = engine, shard, engine.testbed
        self.cases: list[Case] = []  # of the last run
        self._left_out: list[LeftOut] = []
        self._runs: dict[str, Run] = {}
        self._delivery: Delivery | None = None
        self._already_measured = 0
        self._notes: list[str] = []

    def run(self, revisions: str | None, every: int, force: bool) -> None:
        """Measure and store the working tree, one revision, or every Nth commit of a range."""
        git, progress = self._project.git, self._progress
        with open_workspace(progress) as workspace:
            tree = working_tree(self._project, "head", workspace)
            if revisions:
                self._warn_of_edited_benchmarks(tree)
            if revisions is None or git is None:
                found = self._measure(SidesToBuild([tree], workspace), self._sampling, self._shard)
                self._store_run(found, tree.commit, tree.has_tracked_edits)
            elif ".." not in revisions:
                commit = Revisions(git, progress).resolve(revisions)
                found = self._measure_commit(commit, tree, self._sampling, self._shard)
                self._store_run(found, commit)
            else:
                commits = every_nth(Revisions(git, progress).commits_in_range(revisions), every)
                if not commits:
                    raise UsageError(
                        f"{revisions} has no commits; write OLDER..NEWER, which leaves out OLDER"
                    )
                if cases := self._cases_of_shard(SidesToBuild([tree], workspace)):
                    self._measure_range(commits, tree, cases, force)
        if self._shard and not (self._runs or self._already_measured):
            self._notes.append(f"Shard {self._shard} has no case, so nothing was stored.")

    def _warn_of_edited_benchmarks(self, tree: Tree) -> None:
        for path in tree.layout.suite_paths:
            prefix = f"{tree.prefix}{path}" + "/" * (tree.root / path).is_dir()
            if any(name.startswith(prefix) for name in tree.uncommitted - tree.untracked):
                self._progress.warn(
                    f"{prefix} has uncommitted edits, and commits are measured with those"
                )

    def _measure(
        self, sides: SidesToBuild, sampling: SamplingSettings, shard: Shard | None
    ) -> RunPart:
        """Sample one side's cases on all the engine's machines, and join their results."""
        return join_parts(
            self._engine.run_on_each(sides, functools.partial(sample_part, sampling), shard)
        )

    def _measure_commit(
        self, commit: str, suite: Tree, sampling: SamplingSettings, shard: Shard | None = None
    ) -> RunPart:
        """Check out a commit with the benchmarks of `suite`, and measure it."""
        with open_workspace() as workspace:
            tree = commit_tree_with_suite(self._project, commit, suite, workspace)
            return self._measure(SidesToBuild([tree], workspace), sampling, shard)

    def _cases_of_shard(self, sides: SidesToBuild) -> list[Case]:
        """Return the working tree's selected cases, or only this shard's.

        A range is divided once, by these cases, so that each shard can resume.
        """
        cases = self._engine.run_on_one(
            sides, functools.partial(selected_cases, self._sampling.selection)
        )
        if self._shard is None:
            return cases
        own = self._engine.portion(self._shard).take(cases).names
        return [case for case in cases if case.name in own]

    def _measure_range(
        self, commits: Sequence[str], suite: Tree, cases: Sequence[Case], force: bool
    ) -> None:
        """Measure the commits that lack a result for any of `cases`, or with `force`, all."""
        stored = RunsByCommit(self._store, {} if force else self._store.list_or_waiting())
        wanted = {(case.name, case.version) for case in cases}
        done: dict[str | None, set[tuple[str, str]]] = {}
        for each in stored.at(set(commits)):
            if each.run.testbed == self.testbed.name and not each.run.dirty:
                known = done.setdefault(each.run.commit_hash, set())
                known |= measured_cases(each.run)
                # Most commits are complete, and a set for each would fill the memory.
                done[each.run.commit_hash] = wanted if wanted <= known else known
        unfinished = [commit for commit in commits if not wanted <= done.get(commit, set())]
        self._already_measured = len(commits) - len(unfinished)
        began = time.monotonic()
        for count, commit in enumerate(unfinished):
            line = f"Commit {count + 1:,} of {len(unfinished):,}: {commit[:10]}"
            if count >= _COMMITS_FOR_ESTIMATE:
                left = (time.monotonic() - began) / count * (len(unfinished) - count)
                line += f", with about {format_estimate(left)} left for the range"
            self._progress.stage(line)
            self._measure_missing_cases(commit, suite, cases, done.get(commit, set()))

    def _measure_missing_cases(
        self, commit: str, suite: Tree, cases: Sequence[Case], done: set[tuple[str, str]]
    ) -> None:
        """Measure and store a commit's cases that are not in `done`. If it fails to build, all
        fail.
        """
        sampling = structs.replace(
            self._sampling, expected=cases, done=done, only_expected=self._shard is not None
        )
        try:
            found = self._measure_commit(commit, suite, sampling)
        except (MeasurementError, UsageError) as error:  # the other commits may still build
            misses = [
                Miss(case.benchmark, summarise_error(error), case.params, version=case.version)
                for case in cases
                if (case.name, case.version) not in done
            ]
            found = RunPart(RunContents(failures=misses), self.testbed.environment, list(cases))
        self._store_run(found, commit)

    def _store_run(self, measured: RunPart, commit: str | None, dirty: bool = False) -> None:
        """Store the measurements of one commit as a run, unless there was no case."""
        self.cases, self._left_out = measured.cases, measured.left_out
        self._notes += measured.notes
        if not measured.cases:
            return
        described = describe_commit(self._project.git, commit)
        where = self.testbed.name, measured.environment
        run = make_run(measured.found, *where, described, dirty, measured.disturbed)
        run = structs.replace(run, shard=str(self._shard or ""))
        packed = pack(run)
        self._runs[packed.id] = run
        self._delivery = self._store.add([packed])

    def result(self) -> Recording:
        """Return the summary of all the runs that were stored."""
        delivery = self._delivery or self._store.send_waiting()
        recording = recording_of(
            self.testbed.name, self._runs, delivery, self._already_measured, self._notes
        )
        # A shard whose cases were all skipped has not failed: other shards may have measured.
        if self._shard and self._shard.count > 1 and not (recording.failures or delivery.waiting):
            recording = structs.replace(recording, exit_code=EXIT_OK)
        return structs.replace(recording, left_out=tuple(self._left_out))
