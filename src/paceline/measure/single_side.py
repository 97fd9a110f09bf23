"""One side on its way to a run: its cases found, then sampled."""

import dataclasses
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.builds.testbeds import Testbed
from paceline.cases.definitions import definitions_on
from paceline.cases.discovery import discover
from paceline.cases.listing import Listing, nothing_selected
from paceline.cases.shared_suite import restore_env, restore_suite
from paceline.measure.case_state import MISSING
from paceline.measure.plan import may_hold_selected
from paceline.measure.points import Findings, findings_of
from paceline.measure.programs import expand_programs
from paceline.measure.sampler import Sampled, Sampler
from paceline.model.cases import Case, Selection
from paceline.model.progress import Progress
from paceline.model.runs import Commit, Environment, Run
from paceline.model.suite_folders import module_name
from paceline.model.units import plural
from paceline.sources.trees import Tree
from paceline.system.workspace import Workspace


class SingleSideRun:
    def __init__(
        self,
        prepared: PreparedSide,
        testbed: Testbed,
        selection: Selection,
        workspace: Workspace,
        progress: Progress,
        memory: bool | None = None,
    ) -> None:
        """`memory` takes the place of that setting in the side's own config."""
        self._workspace, self._progress = workspace, progress
        self.prepared, self._testbed, self._selection = prepared, testbed, selection
        self.tree = tree = prepared.source.tree
        [self.listing] = discover([self.prepared.side], selection, workspace, progress)
        self.listing.add_commands(tree.config)
        expand_programs([self.listing], [self.prepared.side], selection, workspace, progress)
        if not (tree.config.memory if memory is None else memory):
            cases = self.listing.cases
            cases |= {name: structs.replace(case, memory=False) for name, case in cases.items()}
        self._definitions = definitions_on(self.prepared.side)
        self.notes: list[str] = []

    def with_suite_of(self, base: Tree, selection: Selection) -> "SingleSideRun":
        """The same build, with another tree's benchmark files, commands and `[env]`."""
        own, side = self.prepared, self.prepared.side
        side = restore_suite(base.layout.placed(base.root, side.packages), base, own)
        side = restore_env(side, own.source.env, base, self.tree)
        config = structs.replace(self.tree.config, commands=base.config.commands)
        source = structs.replace(own.source, tree=dataclasses.replace(self.tree, config=config))
        prepared = structs.replace(own, source=source, side=side)
        terms = self._testbed, selection, self._workspace, self._progress, base.config.memory
        return SingleSideRun(prepared, *terms)

    def seconds_left(self) -> float:
        return max(self._workspace.seconds_left() or 0.0, 0.0)

    def selected(self) -> list[Sampled]:
        found = chosen(self.listing, self._selection, ())
        if not found:
            raise nothing_selected(self.listing, self._selection, self.tree.config)
        return found

    def survey(self, budget: float) -> Sampler:
        return Sampler(self.prepared.side, budget, self._workspace, self._progress)

    def sample(self, survey: Sampler, cases: Sequence[Sampled], count: int, why: str = "") -> None:
        self._progress.stage(f"Measuring {plural(len(cases), 'case')} {why}".strip())
        taken = survey.sample(cases, count)
        if taken < count and not self.notes:
            self.notes.append(f"The budget ended after {taken} of {count} samples; raise --budget.")

    def findings(self, cases: Sequence[Sampled]) -> Findings:
        return findings_of(cases, self._definitions.fingerprint)

    def environment(self) -> Environment:
        return environment_of(self.prepared, self._testbed)


def environment_of(prepared: PreparedSide, testbed: Testbed) -> Environment:
    outer = testbed.environment
    added = prepared.built.environment.dependencies() if prepared.built else {}
    return structs.replace(outer, libraries=dict(sorted({**outer.libraries, **added}.items())))


def chosen(listing: Listing, selection: Selection, expected: Collection[Case]) -> list[Sampled]:
    """A file that does not import fails the cases expected of it, or else stands for them."""
    found = {name: Sampled(c) for name, c in listing.cases.items() if selection.includes(c)}
    for case in expected:
        if case.name not in found:
            found[case.name] = Sampled(case, trouble=listing.unloaded.get(case.file, MISSING))
    explained = {case.file for case in expected}
    for file, trouble in listing.unloaded.items():
        if file not in explained and may_hold_selected(file, selection):
            found[module_name(file)] = Sampled(Case(module_name(file), file=file), trouble=trouble)
    return list(found.values())


def run_of(
    found: Findings,
    testbed: str,
    environment: Environment,
    commit: Commit | None,
    dirty: bool,
    disturbed: Sequence[str],
) -> Run:
    return Run(
        format=1,
        measured=datetime.now(UTC),
        testbed=testbed,
        commit=commit,
        dirty=dirty,
        source="run",
        environment=environment,
        disturbed=tuple(disturbed),
        points=tuple(found.points),
        failures=tuple(found.failures),
        skipped=tuple(found.skipped),
    )
