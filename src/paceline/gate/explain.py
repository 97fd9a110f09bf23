"""The `explain` command: profile a case on both sides, and name what got slower."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from paceline.builds.requested_sides import requested_trees, require_two_sides
from paceline.builds.side_notes import side_notes
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.impact.sides import find_differences
from paceline.measure import outcomes
from paceline.measure.case_plan import MeasurementGoal
from paceline.measure.case_state import CaseState
from paceline.measure.comparison import ComparisonSettings, find_cases
from paceline.measure.hosts import ProcessHost
from paceline.measure.scheduler import Scheduler
from paceline.model.explanations import Explanation
from paceline.model.naming import TIERS, normalize_name
from paceline.model.options import ExplainOptions
from paceline.model.progress import Progress
from paceline.model.units import plural
from paceline.profiling.explainer import BUDGET, EXPLAINED_METRICS, Explainer
from paceline.sources.projects import Project, open_project
from paceline.sources.trees import Tree
from paceline.system.workspace import Workspace, open_workspace

_MAX_FAILURE_NOTES = 5
_CHOOSING_SHARE = 0.4  # of the budget goes to finding the worst case, if several are selected


def explain(options: ExplainOptions) -> Explanation:
    """Profile a case on both sides, and return the causes of its slowdown.

    Of several selected cases, it takes the one that slowed down most. Raises `PacelineError` for
    wrong input, or when the case does not run on both sides.
    """
    began, progress = time.monotonic(), options.progress or Progress()
    require_two_sides(options, "explain")
    project = open_project(
        Path(options.path), options.base is not None, options.suite_request(), options.placement()
    )
    with open_workspace(progress) as workspace:
        trees, _ = requested_trees(options, project, workspace, progress)
        explanation = explain_trees(options, project, trees, workspace)
    return structs.replace(explanation, seconds=time.monotonic() - began)


def explain_trees(
    options: ExplainOptions, project: Project, trees: Sequence[Tree], workspace: Workspace
) -> Explanation:
    """Do as `explain` for the trees of base and head, which have been copied into `workspace`."""
    overrides, progress = options.config_overrides(), options.progress or Progress()
    config = structs.replace(trees[0].config, **overrides)
    selection = options.selection(TIERS[-1] if options.keywords or options.regex else config.tier)
    terms = ComparisonSettings(config, selection, MeasurementGoal(EXPLAINED_METRICS))
    sides = SidesToBuild(trees, workspace, options.pythons, options.envs, options.base is None)
    work = functools.partial(_explain_worst_case, terms, overrides.get("budget", BUDGET))
    return Engine(project, trees[1].config, None, options.python, progress).run_on_one(sides, work)


def _explain_worst_case(
    terms: ComparisonSettings, budget: float, context: TaskContext
) -> Explanation:
    """Build the sides, and profile the case that `-k` names exactly, or else the worst one."""
    base, head = context.sides
    notes = [note for note in side_notes(base, head) if not note.startswith("Versions differ")]
    began = time.monotonic()
    context.progress.step("Comparing the sides' code")
    differences = find_differences(base, head, context.workspace.cache)
    plan, sides = find_cases(base, head, terms, context.workspace, context.progress, differences)
    keywords = set(map(normalize_name, terms.selection.keywords))
    states = [
        each for each in plan.states if normalize_name(each.case.name) in keywords
    ] or plan.states
    worst = states[0]
    if len(states) > 1:
        context.progress.stage(f"Finding the slowest of {plural(len(states), 'case')}")
        seconds = _CHOOSING_SHARE * budget
        Scheduler(states, ProcessHost(sides, context.workspace), seconds, context.progress).run()
        worst = max(states, key=_rank_slowdown)
        notes.append(f"Of {plural(len(states), 'selected case')}, this one looked worst.")
        notes += _failure_notes(states)[:_MAX_FAILURE_NOTES]
    spent = time.monotonic() - began
    explainer = Explainer(context, plan, sides, differences)
    limit = max(terms.config.budget - spent, (1 - _CHOOSING_SHARE) * terms.config.budget)
    explanation = explainer.explain(worst, min(budget - spent, limit), limit, deep=True)
    return structs.replace(explanation, notes=(*notes, *explanation.notes))


def _rank_slowdown(state: CaseState) -> tuple[bool, bool, float]:
    """Return a sort key that ranks confirmed regressions highest, then affected cases by ratio."""
    results = [r for r in outcomes.results_of(state, ()) if r.metric in EXPLAINED_METRICS]
    relevant = [r for r in results if r.metric == EXPLAINED_METRICS[0] or r.blocks]
    ranks = ((r.blocks and bool(r.ratio), bool(r.affected), r.ratio or 0.0) for r in relevant)
    return max(ranks, default=(False, False, 0))


def _failure_notes(states: Sequence[CaseState]) -> list[str]:
    """Return a sentence for each case that failed, with the side and the cause."""
    results = (result for state in states for result in outcomes.results_of(state, ()))
    failures = {result.case: result.failure for result in results if result.failure}
    return [f"{case} fails on {each.side}: {each.cause}" for case, each in failures.items()]
