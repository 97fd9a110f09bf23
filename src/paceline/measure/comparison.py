"""Compares two sides that are built and ready: finds their cases, and has them measured."""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec import Struct, structs

from paceline.builds.sides import PreparedSide
from paceline.cases.definitions import definitions_on
from paceline.cases.discovery import discover
from paceline.cases.selection import nothing_selected, require_each_request_met, select
from paceline.cases.sharding import AssignedCases, SuitePart
from paceline.cases.shared_suite import (
    copy_suite_to_base,
    edits_every_benchmark,
    restore_env,
    restore_suite,
)
from paceline.config.settings import Config
from paceline.measure import impact
from paceline.measure.case_plan import MeasurementGoal
from paceline.measure.hosts import ProcessHost, Sides
from paceline.measure.plan import ComparisonPlan, SuiteChanges, plan_comparison, plan_import
from paceline.measure.scheduler import Scheduler
from paceline.model.cases import Case, Selection
from paceline.model.differences import Differences
from paceline.model.metrics import TIME
from paceline.model.patterns import Acceptance, unmatched_pattern_notes
from paceline.model.progress import Progress
from paceline.model.results import Result
from paceline.model.units import plural
from paceline.system.workspace import Workspace

_WHOLE_SUITE = SuitePart()


class ComparisonSettings(Struct, frozen=True):
    """Which cases a comparison measures, and what it is to find out about them."""

    config: Config  # base's, with the command line's threshold and budget
    selection: Selection
    goal: MeasurementGoal = MeasurementGoal()
    most_cases: int | None = None  # if more are selected, an evenly spaced sample is taken
    # If this is set, exactly these cases are measured, each with a goal of its own.
    only: Mapping[str, MeasurementGoal] | None = None
    highest_threshold: float = math.inf
    is_gate: bool = False  # as in `plan_comparison`
    is_full: bool = False  # even the cases that the differences do not affect


def fixed_pairs(count: int) -> MeasurementGoal:
    """Return the goal of timing so many pairs and deciding nothing, which serves to study noise."""
    return MeasurementGoal([TIME.name], count, lambda metric, trial: True)


def compare_sides(
    base: PreparedSide,
    head: PreparedSide,
    settings: ComparisonSettings,
    workspace: Workspace,
    progress: Progress,
    take: Callable[[Collection[Case]], AssignedCases] = _WHOLE_SUITE.take,
    differences: Differences | None = None,
) -> ComparisonPlan:
    """Find the cases, measure those that `take` assigns to this machine, and return their plan."""
    plan, sides = find_cases(base, head, settings, workspace, progress, differences)
    make_scheduler(plan, sides, take, settings.config.budget, workspace, progress).run()
    return plan


def make_scheduler(
    plan: ComparisonPlan,
    sides: Sides,
    take: Callable[[Collection[Case]], AssignedCases],
    budget: float,
    workspace: Workspace,
    progress: Progress,
    may_be_accepted: bool = False,
) -> Scheduler:
    """Cut the plan down to the cases that `take` assigns to this machine, and schedule those."""
    assigned = take([state.case for state in plan.states if not state.case.imports])
    plan.states = [
        state
        for state in plan.states
        if (assigned.is_first if state.case.imports else state.case.name in assigned.names)
    ]
    progress.stage(f"Measuring {plural(len(assigned.names) or len(plan.states), 'case')}")
    host = ProcessHost(sides, workspace)
    return Scheduler(
        plan.states, host, budget, progress, assigned.share, may_be_accepted=may_be_accepted
    )


def find_cases(
    base: PreparedSide,
    head: PreparedSide,
    settings: ComparisonSettings,
    workspace: Workspace,
    progress: Progress,
    differences: Differences | None = None,
) -> tuple[ComparisonPlan, Sides]:
    """Give base head's benchmark files, find both sides' cases, and plan the selected ones.

    With the `differences` between the sides, the cases will be traced, and without them all count
    as affected. Raises `MeasurementError` if nothing is selected.
    """
    sides, changes = _share_benchmark_files(base, head, settings.is_gate)
    if differences and differences.items and not head.side.remote:
        sides = structs.replace(sides, watches=impact.write_watches(differences, workspace.scratch))
    keeps_workers = differences is not None and not changes.files_differ
    selection, configs = settings.selection, [side.source.tree.config for side in (base, head)]
    progress.stage("Finding benchmarks")
    listings = discover(
        sides.using("own", is_traced=keeps_workers),
        configs,
        selection,
        workspace,
        progress,
        only=settings.only,
        adapt_base_command=changes.moved_aside,
        keep_workers=sides.running if keeps_workers else None,
    )
    selected = select(listings, selection, settings.only, settings.most_cases)
    importing = (
        plan_import(listings[0], listings[1], selection, settings.config)
        if settings.is_gate
        else None
    )
    if not (selected or (importing and selection.asks_for_names)):
        raise nothing_selected(listings[1], selection, configs[1])
    if settings.is_gate:
        others = [importing.case.name] if importing else []
        require_each_request_met(listings, selection, configs[1], others)
    plan = plan_comparison(
        listings[0], listings[1], selected, settings.config, changes, settings.is_gate
    )
    plan.states += [importing] if importing else []
    if differences is not None:
        impact.plan_tracing(plan.states, differences, bool(sides.watches), settings.is_full)
    for state in plan.states:
        highest, thresholds = settings.highest_threshold, state.plan.thresholds
        state.plan = dataclasses.replace(
            state.plan,
            goal=settings.only[state.case.name] if settings.only else settings.goal,
            thresholds={name: min(threshold, highest) for name, threshold in thresholds.items()},
        )
    return plan, sides


def unmatched_acceptances(
    acceptances: Iterable[Acceptance], known: Iterable[str], results: Iterable[Result]
) -> list[str]:
    """Return a note for each acceptance that matches no known case and no result.

    Use it only after measuring the whole suite: a logged name is unknown until its case has run.
    """
    names = {*known, *(result.name for result in results)}
    return unmatched_pattern_notes(
        "what is accepted", [each.parts[0] for each in acceptances], names
    )


def _share_benchmark_files(
    base: PreparedSide, head: PreparedSide, is_gate: bool
) -> tuple[Sides, SuiteChanges]:
    """Copy head's benchmark files to base if they differ, and for the gate base's to head too."""
    trees = base.source.tree, head.source.tree
    base_suite, head_suite = ((tree.suite_files, tree.layout.folders) for tree in trees)
    files_differ = base_suite != head_suite
    affect_every_case = is_gate and edits_every_benchmark(*trees)  # before any file is copied
    with_heads, with_own, head_with_bases = base.side, base.side, head.side
    if files_differ:
        with_heads, with_own = copy_suite_to_base(head, base)
        if is_gate:
            head_with_bases = restore_suite(with_own.folders, trees[0], head)
    with_bases_files = (
        restore_env(with_own, base.source.env, *trees),
        restore_env(head_with_bases, head.source.env, *trees),
    )
    # These are read on first use, by when importing has made any data files that they name.
    on_base = functools.cache(lambda: definitions_on(with_own))
    on_head = functools.cache(lambda: definitions_on(head.side))

    def is_edited(before: Case, after: Case) -> bool:
        if before.command is not None and before != after:
            return True
        has_source = files_differ and not before.recipe
        return has_source and on_base().fingerprint(before) != on_head().fingerprint(after)

    def moved_aside(case: Case) -> Case:
        return _with_folder_renamed(case, base.side.suite_folder.name, with_own.suite_folder.name)

    return (
        Sides(with_own, with_heads, head.side, with_bases_files),
        SuiteChanges(files_differ, affect_every_case, is_edited, moved_aside),
    )


def _with_folder_renamed(case: Case, old: str, new: str) -> Case:
    """Return the case with the folder `old` replaced by `new` in its command, if it has one."""
    if case.command is None:
        return case
    old, new, run = f"{old}/", f"{new}/", case.command.run
    run = run.replace(old, new) if isinstance(run, str) else tuple(w.replace(old, new) for w in run)
    return structs.replace(case, command=structs.replace(case.command, run=run))
