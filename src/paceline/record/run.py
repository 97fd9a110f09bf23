"""`run`: measure the working tree, a commit or a range, and store the results."""

import functools
from collections.abc import Sequence

from msgspec import structs

from paceline.execution.commit_pairs import first_line
from paceline.execution.engine_choice import engine_for
from paceline.execution.engines import Engine, SidesToBuild
from paceline.history.coverage import every_nth, measured_cases
from paceline.measure.points import Findings
from paceline.measure.single_side import run_of
from paceline.model.cases import Case, Selection, as_tuple
from paceline.model.errors import EXIT_FINE, MeasurementError, UsageError
from paceline.model.listing import LeftOut
from paceline.model.placement import Placement, Shard, parse_shard
from paceline.model.progress import Progress
from paceline.model.runs import Miss, Run
from paceline.model.stored import Delivery, Recording
from paceline.model.suites import request_suites
from paceline.model.units import parse_duration
from paceline.record.recording import recording_of
from paceline.record.run_parts import Sampling, Surveyed, joined, selected_cases, survey_part
from paceline.record.stores import Location, open_store
from paceline.sources.commits import describe_commit
from paceline.sources.revisions import Revisions
from paceline.sources.trees import Tree, commit_tree_with_suite, working_tree
from paceline.store.by_commit import ByCommit
from paceline.store.files import pack
from paceline.store.store import ProjectStore
from paceline.system.workspace import open_workspace


def run(
    revisions: str | None = None,
    *,
    path: Location = ".",
    store: Location | None = None,
    testbed: str | None = None,
    python: str | None = None,
    keywords: Sequence[str] = (),
    level: str | None = None,
    tier: str | None = None,
    suites: Sequence[str] = (),
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    samples: int | None = None,
    budget: str | float | None = None,
    every: int = 1,
    force: bool = False,
    shard: str | None = None,
    engine: str | None = None,
    address: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> Recording:
    """Measure the working tree, one revision, or the commits of `A..B`, and store each as a run.

    Raises `PacelineError` for wrong input, or when nothing can be measured.
    """
    is_range = ".." in (revisions or "")
    if min(every, 1 if samples is None else samples) < 1:
        raise UsageError("--every and --samples take a whole number above zero")
    if every > 1 and not is_range:
        raise UsageError("--every picks from a range; name one, as in `paceline run v1.0..main`")
    cut = parse_shard(shard)
    opened = open_store(
        path,
        store,
        progress,
        revisions is not None,
        request_suites(suites, dtype, ctx, imports=as_tuple(imports)),
        Placement(engine, address, target),
    )
    selection = Selection(as_tuple(keywords), level, tier or opened.config.tier)
    with engine_for(opened, testbed, python) as chosen:
        recorder = Recorder(opened, chosen, selection, samples, budget, cut)
        recorder.run(revisions, every, force)
    return recorder.result()


class Recorder:
    def __init__(
        self,
        opened: ProjectStore,
        engine: Engine,
        selection: Selection,
        samples: int | None,
        budget: str | float | None,
        shard: Shard | None,
    ) -> None:
        seconds = opened.config.budget if budget is None else parse_duration(budget)
        self._terms = Sampling(selection, seconds, samples or opened.config.samples)
        self._project, self._log, self._progress = opened.project, opened.log, opened.log.progress
        self._engine, self._shard, self.testbed = engine, shard, engine.testbed
        self.cases: list[Case] = []  # of the last run
        self._left_out: list[LeftOut] = []
        self._runs: dict[str, Run] = {}
        self._delivery: Delivery | None = None
        self._already = 0
        self._notes: list[str] = []

    def run(self, revisions: str | None, every: int = 1, force: bool = False) -> None:
        git, progress = self._project.git, self._progress
        with open_workspace() as workspace:
            tree = working_tree(self._project, "head", workspace)
            for lent in tree.layout.lent if revisions else ():
                below = f"{tree.prefix}{lent}" + "/" * (tree.root / lent).is_dir()
                if any(name.startswith(below) for name in tree.uncommitted - tree.untracked):
                    progress.warn(
                        f"{below} has uncommitted edits, and commits are measured with those"
                    )
            if revisions is None or git is None:
                found = self._survey(SidesToBuild([tree], workspace), self._terms, self._shard)
                self._store(found, tree.commit, tree.has_tracked_edits)
            elif ".." not in revisions:
                commit = Revisions(git, progress).resolve(revisions)
                self._store(self._survey_commit(commit, tree, self._terms, self._shard), commit)
            else:
                commits = every_nth(Revisions(git, progress).span(revisions), every)
                if not commits:
                    raise UsageError(
                        f"{revisions} has no commits; a range is OLDER..NEWER, without OLDER"
                    )
                if cases := self._own_cases(SidesToBuild([tree], workspace)):
                    self._measure_range(commits, tree, cases, force)
        if self._shard and not (self._runs or self._already):
            self._notes.append(f"Shard {self._shard} has no case, so nothing was stored.")

    def _survey(self, order: SidesToBuild, terms: Sampling, shard: Shard | None) -> Surveyed:
        return joined(self._engine.spread(order, functools.partial(survey_part, terms), shard))

    def _survey_commit(
        self, commit: str, suite: Tree, terms: Sampling, shard: Shard | None = None
    ) -> Surveyed:
        with open_workspace() as workspace:
            tree = commit_tree_with_suite(self._project, commit, suite, workspace)
            return self._survey(SidesToBuild([tree], workspace), terms, shard)

    def _own_cases(self, order: SidesToBuild) -> list[Case]:
        """A range is divided once, by the working tree's cases, so that each shard can resume."""
        cases = self._engine.once(order, functools.partial(selected_cases, self._terms.selection))
        if self._shard is None:
            return cases
        own = self._engine.portion(self._shard).take(cases).names
        return [case for case in cases if case.name in own]

    def _measure_range(
        self, commits: Sequence[str], suite: Tree, cases: Sequence[Case], force: bool
    ) -> None:
        """Each commit is stored as it is finished, which is all that resuming needs."""
        stored = ByCommit(self._log, {} if force else self._log.list_or_waiting())
        wanted = {(case.name, case.version) for case in cases}
        done: dict[str | None, set[tuple[str, str]]] = {}
        for each in stored.at(set(commits)):
            if each.run.testbed == self.testbed.name and not each.run.dirty:
                known = done.setdefault(each.run.commit_hash, set())
                known |= measured_cases(each.run)
                # Most commits are complete, and a set for each would fill the memory.
                done[each.run.commit_hash] = wanted if wanted <= known else known
        open_commits = [commit for commit in commits if not wanted <= done.get(commit, set())]
        self._already = len(commits) - len(open_commits)
        for number, commit in enumerate(open_commits, start=1):
            self._progress.stage(f"Commit {number:,} of {len(open_commits):,}: {commit[:10]}")
            self._measure_rest(commit, suite, cases, done.get(commit, set()))

    def _measure_rest(
        self, commit: str, suite: Tree, cases: Sequence[Case], done: set[tuple[str, str]]
    ) -> None:
        terms = structs.replace(
            self._terms, expected=cases, done=done, only_expected=self._shard is not None
        )
        try:
            found = self._survey_commit(commit, suite, terms)
        except (MeasurementError, UsageError) as error:  # the other commits may well build
            misses = [
                Miss(case.benchmark, first_line(error), case.params, version=case.version)
                for case in cases
                if (case.name, case.version) not in done
            ]
            found = Surveyed(Findings(failures=misses), self.testbed.environment, list(cases))
        self._store(found, commit)

    def _store(self, surveyed: Surveyed, commit: str | None, dirty: bool = False) -> None:
        self.cases, self._left_out = surveyed.cases, surveyed.left_out
        self._notes += surveyed.notes
        if not surveyed.cases:
            return
        described = describe_commit(self._project.git, commit)
        where = self.testbed.name, surveyed.environment
        run = run_of(surveyed.found, *where, described, dirty, surveyed.disturbed)
        run = structs.replace(run, shard=str(self._shard or ""))
        packed = pack(run)
        self._runs[packed.id] = run
        self._delivery = self._log.add([packed])

    def result(self) -> Recording:
        delivery = self._delivery or self._log.send_waiting()
        recording = recording_of(
            self.testbed.name, self._runs, delivery, self._already, self._notes
        )
        # That all of one shard's cases were skipped does not mean that nothing was measured.
        if self._shard and self._shard.count > 1 and not (recording.failures or delivery.waiting):
            recording = structs.replace(recording, exit_code=EXIT_FINE)
        return structs.replace(recording, left_out=tuple(self._left_out))
