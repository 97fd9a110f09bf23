"""Measures one side alone for `run` and `check`: finds its cases, samples them, and makes a run."""

import dataclasses
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.builds.testbeds import Testbed
from paceline.cases.definitions import definitions_on
from paceline.cases.discovery import discover
from paceline.cases.listing import Listing
from paceline.cases.selection import (
    nothing_selected,
    placeholder_for,
    require_each_request_met,
    select,
)
from paceline.cases.shared_suite import restore_env, restore_suite
from paceline.measure.points import RunContents, run_contents_of
from paceline.measure.sampler import CaseSamples, Sampler
from paceline.model.cases import Case, Selection
from paceline.model.progress import Progress
from paceline.model.runs import Commit, Environment, Run
from paceline.model.units import plural
from paceline.sources.trees import Tree
from paceline.system.worker_process import NOT_DEFINED
from paceline.system.workspace import Workspace


class SingleSideRun:
    """Finds the cases of one built side when it is made, and samples them on request."""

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
        [self.listing] = discover([prepared.side], [tree.config], selection, workspace, progress)
        if not (tree.config.memory if memory is None else memory):
            cases = self.listing.cases
            cases |= {name: structs.replace(case, memory=False) for name, case in cases.items()}
        self._definitions = definitions_on(self.prepared.side)
        self.notes: list[str] = []

    def with_suite_of(self, base: Tree, selection: Selection) -> "SingleSideRun":
        """Return a run of this build with another tree's benchmark files, commands and `[env]`."""
        own, side = self.prepared, self.prepared.side
        side = restore_suite(base.layout.folders_at(base.root, side.packages), base, own)
        side = restore_env(side, own.source.env, base, self.tree)
        config = structs.replace(self.tree.config, commands=base.config.commands)
        source = structs.replace(own.source, tree=dataclasses.replace(self.tree, config=config))
        prepared = structs.replace(own, source=source, side=side)
        return SingleSideRun(
            prepared, self._testbed, selection, self._workspace, self._progress, base.config.memory
        )

    def seconds_left(self) -> float:
        """Return the time until the workspace's deadline, or zero if it has passed or there is
        none.
        """
        return max(self._workspace.seconds_left() or 0.0, 0.0)

    def selected(self, is_strict: bool = False) -> list[CaseSamples]:
        """Return an empty record for each selected case.

        Raises `MeasurementError` if there is none or, if it `is_strict`, if any `-k` matches none.
        """
        found = cases_to_sample(self.listing, self._selection)
        if not found:
            raise nothing_selected(self.listing, self._selection, self.tree.config)
        if is_strict:
            require_each_request_met([self.listing], self._selection, self.tree.config)
        return found

    def make_sampler(self, budget: float) -> Sampler:
        return Sampler(self.prepared.side, budget, self._workspace, self._progress)

    def sample(
        self, sampler: Sampler, cases: Sequence[CaseSamples], count: int, why: str = ""
    ) -> None:
        """Take `count` samples of each case, and leave a note if the budget allows fewer.

        `why` is added to the line of progress.
        """
        self._progress.stage(f"Measuring {plural(len(cases), 'case')} {why}".strip())
        done = sampler.sample(cases, count)
        if done < count and not self.notes:
            self.notes.append(f"The budget ended after {done} of {count} samples; raise --budget.")

    def findings(self, cases: Sequence[CaseSamples]) -> RunContents:
        """Turn the cases' samples into points, failures and skips."""
        return run_contents_of(cases, self._definitions.fingerprint)

    def environment(self) -> Environment:
        return environment_of(self.prepared, self._testbed)


def environment_of(prepared: PreparedSide, testbed: Testbed) -> Environment:
    """Return the testbed's environment, with the libraries that the side's build added."""
    of_testbed = testbed.environment
    added = prepared.built.environment.dependencies() if prepared.built else {}
    return structs.replace(
        of_testbed, libraries=dict(sorted({**of_testbed.libraries, **added}.items()))
    )


def cases_to_sample(
    listing: Listing, selection: Selection, expected: Collection[Case] = ()
) -> list[CaseSamples]:
    """Return an empty record for each selected case, and a failed one for each that is missing.

    A file that does not import fails the `expected` cases that are in it. If there are none, the
    file is reported as one failed case.
    """
    selected = select([listing], selection)
    cases = {name: CaseSamples(listing.cases[name]) for name in selected.names}
    for case in expected:
        if case.name not in cases:
            failure = listing.unloaded.get(case.file, NOT_DEFINED)
            cases[case.name] = CaseSamples(case, failure=failure)
    expected_files = {case.file for case in expected}
    for file, failure in selected.unloaded.items():
        if file not in expected_files:
            placeholder = placeholder_for(file)
            cases[placeholder.name] = CaseSamples(placeholder, failure=failure)
    return list(cases.values())


def make_run(
    found: RunContents,
    testbed: str,
    environment: Environment,
    commit: Commit | None,
    dirty: bool,
    disturbed: Sequence[str],
) -> Run:
    """Make the record of a run that was measured just now."""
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
