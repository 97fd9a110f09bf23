"""`explain`: say where the time went."""

import functools
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from paceline.builds.requested_sides import Request, requested_trees
from paceline.builds.side_notes import side_notes
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.gate.terms import config_overrides
from paceline.measure import outcomes
from paceline.measure.case_state import CaseState, Focus
from paceline.measure.comparison import Terms, find_cases
from paceline.measure.scheduler import Scheduler, Sides
from paceline.model.cases import Selection, as_tuple
from paceline.model.explanations import Explanation
from paceline.model.naming import TIERS
from paceline.model.placement import Placement
from paceline.model.progress import Progress
from paceline.model.spelling import composed
from paceline.model.suites import request_suites
from paceline.model.units import plural
from paceline.profiling.explainer import BUDGET, EXPLAINED, Explainer
from paceline.sources.projects import open_project
from paceline.system.workspace import open_workspace

_MOST_FAILURES = 5
_TO_CHOOSE = 0.4  # of the budget, where several cases are selected


def explain(
    base: str | None = None,
    head: str | None = None,
    *,
    path: str | os.PathLike[str] = ".",
    python: str | None = None,
    base_python: str | None = None,
    head_python: str | None = None,
    base_env: Mapping[str, str] | None = None,
    head_env: Mapping[str, str] | None = None,
    keywords: Sequence[str] = (),
    level: str | None = None,
    tier: str | None = None,
    suites: Sequence[str] = (),
    dtype: str | None = None,
    ctx: str | None = None,
    imports: Sequence[str] = (),
    threshold: str | float | None = None,
    budget: str | float | None = None,
    target: str | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """Of several selected cases, the one that got slowest. The sides are as in `compare`.

    Raises `PacelineError` for wrong input, or when the case does not run on both sides.
    """
    began, progress = time.monotonic(), progress or Progress()
    envs = dict(base_env or {}), dict(head_env or {})
    request = Request(base, head, (base_python, head_python), envs, "explain")
    overrides = config_overrides(threshold, budget)
    selection = Selection(as_tuple(keywords), level, tier or TIERS[-1])
    suite_request = request_suites(suites, dtype, ctx, imports=as_tuple(imports))
    project = open_project(Path(path), base is not None, suite_request, Placement(target=target))
    with open_workspace() as workspace:
        trees, _ = requested_trees(request, project, workspace, progress)
        config = structs.replace(trees[0].config, **overrides)
        selection = selection if keywords or tier else structs.replace(selection, tier=config.tier)
        terms = Terms(config, selection, Focus(EXPLAINED))
        order = SidesToBuild(trees, workspace, request.pythons, envs, same_tree=base is None)
        work = functools.partial(_explain, terms, overrides.get("budget", BUDGET))
        found = Engine(project, trees[1].config, None, python, progress).once(order, work)
    return structs.replace(found, seconds=time.monotonic() - began)


def _explain(terms: Terms, budget: float, scene: TaskContext) -> Explanation:
    base, head = scene.sides
    notes = [note for note in side_notes(base, head) if not note.startswith("Versions differ")]
    began = time.monotonic()
    lineup, sides = find_cases(base, head, terms, scene.workspace, scene.progress)
    words = set(map(composed, terms.selection.keywords))
    contests = [c for c in lineup.states if composed(c.case.name) in words] or lineup.states
    contest = contests[0]
    if len(contests) > 1:
        contest = _slowest(contests, sides, _TO_CHOOSE * budget, scene)
        notes.append(f"Of {plural(len(contests), 'selected case')}, this one looked worst.")
        results = (r for each in contests for r in outcomes.results_of(each, ()))
        failures = {r.case: r.failure for r in results if r.failure}
        notes += [f"{case} fails on {f.side}: {f.cause}" for case, f in failures.items()][
            :_MOST_FAILURES
        ]
    spent = time.monotonic() - began
    explainer = Explainer(scene, lineup, sides)
    most = max(terms.config.budget - spent, (1 - _TO_CHOOSE) * terms.config.budget)
    found = explainer.explain(contest, min(budget - spent, most), most, deep=True)
    return structs.replace(found, notes=(*notes, *found.notes))


def _slowest(
    contests: list[CaseState], sides: Sides, budget: float, scene: TaskContext
) -> CaseState:
    scene.progress.stage(f"Finding the slowest of {plural(len(contests), 'case')}")
    Scheduler(contests, sides, budget, scene.workspace, scene.progress).run()

    def worsening(contest: CaseState) -> tuple[bool, float]:
        results = [r for r in outcomes.results_of(contest, ()) if r.metric in EXPLAINED]
        moved = [r for r in results if r.metric == EXPLAINED[0] or r.blocks]
        return max(
            ((r.blocks and bool(r.ratio), r.ratio or 0.0) for r in moved), default=(False, 0)
        )

    return max(contests, key=worsening)
