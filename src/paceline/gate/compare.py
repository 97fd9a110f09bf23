"""`compare`: judge head against base."""

import functools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, structs

from paceline.builds.requested_sides import Request, requested_trees, summarise
from paceline.builds.side_notes import side_notes
from paceline.cases.sharding import Taken
from paceline.execution.engine_choice import open_engine
from paceline.execution.engines import SidesToBuild, TaskContext
from paceline.gate import shards
from paceline.gate.terms import (
    acceptances_from,
    config_overrides,
    finding_cases,
    ignored_trailer_notes,
)
from paceline.measure import outcomes
from paceline.measure.comparison import Terms, find_cases, make_scheduler, unmatched_acceptances
from paceline.measure.plan import ComparisonPlan, config_edits, dropped
from paceline.measure.verdict import overall, worst_first
from paceline.model.cases import Selection, as_tuple
from paceline.model.causes import Digest, in_order
from paceline.model.errors import UsageError
from paceline.model.patterns import unmatched
from paceline.model.placement import Placement, parse_shard
from paceline.model.progress import Progress
from paceline.model.results import Comparison, ShardFacts, SideSummary
from paceline.model.suites import request_suites
from paceline.model.units import format_threshold, plural
from paceline.record.stores import Location, open_log
from paceline.report.reproduction import comparison_command, suite_flags, with_command
from paceline.sources.projects import open_project
from paceline.system.disturbance import disturbance_notes
from paceline.system.folders import digest
from paceline.system.workspace import open_workspace
from paceline.worker import compile_caches


class _Part(Struct, frozen=True):
    """What one machine found."""

    lineup: ComparisonPlan
    taken: Taken
    summaries: tuple[SideSummary, SideSummary]
    notes: list[str]
    sides: str  # a digest, for a shard
    explanations: list[Digest]
    seconds_short: float  # of what a pass would have needed
    interruption: BaseException | None


def compare(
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
    bound: str | float | None = None,
    accept: Sequence[str] = (),
    trailers: bool = True,
    strict: bool = False,
    explain: bool = False,
    shard: str | None = None,
    store: Location | None = None,
    testbed: str | None = None,
    engine: str | None = None,
    address: str | None = None,
    target: str | None = None,
    progress: Progress | None = None,
    on_interrupt: Callable[[Comparison], None] | None = None,
) -> Comparison:
    """Judge `head` (default: the working tree) against `base`, for the project at `path`.

    Without `base`, both sides are the working tree, and differ in interpreter or settings.
    Raises `PacelineError` for wrong input, or when nothing can be measured. If a signal ends the
    measuring, `on_interrupt` gets what is known so far, before the signal takes its course.
    """
    began, progress = time.monotonic(), progress or Progress()
    request = Request(
        base, head, (base_python, head_python), (dict(base_env or {}), dict(head_env or {}))
    )
    overrides = config_overrides(threshold, budget, bound)
    selection = Selection(as_tuple(keywords), level, tier or "pr")
    cut, placement = parse_shard(shard), Placement(engine, address, target)
    if testbed and not placement.on_ray:
        raise UsageError("in `compare`, --testbed chooses a cluster's nodes; add --engine ray")
    suite_request = request_suites(suites, dtype, ctx, imports=as_tuple(imports))
    project = open_project(Path(path), base is not None, suite_request, placement)
    with open_workspace() as workspace:
        trees, stated = requested_trees(request, project, workspace, progress)
        config = structs.replace(trees[0].config, **overrides)
        terms = Terms(config, structs.replace(selection, tier=tier or config.tier), is_gate=True)
        order = SidesToBuild(
            trees, workspace, request.pythons, request.envs, same_tree=base is None
        )
        log = functools.partial(open_log, project, trees[1].config, store, progress)
        with open_engine(project, trees[1].config, log, testbed, python, progress) as chosen:
            parts = chosen.spread(
                order, functools.partial(_judge_part, terms, bool(cut), explain), cut
            )

    first, acceptances = parts[0], acceptances_from(accept, stated if trailers else ())
    contests = [contest for part in parts for contest in part.lineup.states]
    results = worst_first([r for c in contests for r in outcomes.results_of(c, acceptances)])
    edits = config_edits(trees[0].config, trees[1].config) + first.lineup.edits + dropped(contests)
    verdict, exit_code = overall(results, edits, strict, bool(cut and cut.count > 1))
    notes, idle = list(dict.fromkeys(note for part in parts for note in part.notes)), []
    if not (selection.keywords or level):
        notes += unmatched("[thresholds]", config.thresholds, first.lineup.known)
        idle = unmatched_acceptances(acceptances, first.lineup.known, results)
    notes += [] if trailers else ignored_trailer_notes(stated)
    notes += _cache_notes(config.env, *request.envs)
    facts = None
    if cut:
        envs = [each.env for each in first.summaries]
        limits = config.threshold, config.bound
        asked = terms.selection, suite_request, limits, acceptances, strict, envs
        digests = digest(first.sides, asked), first.taken.suite, first.taken.partition
        facts = ShardFacts(cut.index, cut.count, *digests, tuple(idle))
    notes += [shards.shard_note(facts, len(contests), first.taken.total)] if facts else idle
    if left_out := first.lineup.left_out:
        notes.append(f"{plural(left_out, 'operator')} left out; `paceline list` says why.")

    flags = {
        "--python": python,
        "--base-python": base_python,
        "--head-python": head_python,
        "--threshold": format_threshold(config.threshold) if threshold else None,
        "--bound": format_threshold(config.bound) if bound else None,
        "--tier": tier,
        "--target": target,
    }
    command = comparison_command([] if base is None else trees, first.summaries, flags)
    command += suite_flags(project.request)
    interruption = next(filter(None, (part.interruption for part in parts)), None)
    short = max(part.seconds_short for part in parts)
    comparison = Comparison(
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(with_command(result, command) for result in results),
        base=first.summaries[0],
        head=first.summaries[1],
        threshold=config.threshold,
        budget=config.budget,
        seconds=time.monotonic() - began,
        strict=strict,
        edits=tuple(edits),
        skipped=tuple(filter(None, map(outcomes.skip_of, contests))),
        notes=tuple(notes),
        shard=facts,
        explanations=in_order(
            (d for part in parts for d in part.explanations), (r.case for r in results)
        ),
        bound=config.bound,
        # The slowest cases come last, so what is left takes longer than what was seen.
        needed_budget=config.budget + 2 * short if short and not interruption else None,
        interrupted=interruption is not None,
    )
    if interruption is not None:
        if on_interrupt is not None:
            on_interrupt(comparison)
        raise interruption
    return comparison


def _cache_notes(*envs: Mapping[str, str]) -> list[str]:
    named = sorted({name for env in envs for name in env if name in compile_caches.VARIABLES})
    return [f"{name} has no effect: each process gets empty compile caches." for name in named]


def _judge_part(terms: Terms, is_shard: bool, explain: bool, scene: TaskContext) -> _Part:
    (before, after), workspace, budget = scene.sides, scene.workspace, terms.config.budget
    digests: list[Digest] = []
    interruption = None
    with workspace.within(budget):
        notes = side_notes(before, after)
        sides = shards.sides_digest(before, after) if is_shard else ""
        with finding_cases(workspace, budget):
            lineup, both = find_cases(before, after, terms, workspace, scene.progress)
        experiment = make_scheduler(lineup, both, scene.take, budget, workspace, scene.progress)
        try:
            experiment.run()
        except (KeyboardInterrupt, SystemExit) as signalled:
            interruption = signalled
    notes += disturbance_notes(workspace.disturbance(), paired=True)
    if explain and interruption is None:
        from paceline.profiling.explainer import Explainer  # slow to import

        try:
            digests = Explainer(scene, lineup, both).regressions(budget)
        except (KeyboardInterrupt, SystemExit) as signalled:
            interruption = signalled
    assert scene.taken is not None
    summaries, short = (summarise(before), summarise(after)), experiment.seconds_short
    return _Part(lineup, scene.taken, summaries, notes, sides, digests, short, interruption)
