"""The `compare` command: measure head against base, and decide whether head may pass."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from paceline.builds.requested_sides import (
    requested_trees,
    require_two_sides,
    summarise_side,
    summarise_source,
)
from paceline.builds.side_notes import side_notes
from paceline.builds.sides import SideSource
from paceline.cases.sharding import AssignedCases
from paceline.execution.engine_choice import open_engine
from paceline.execution.engines import SidesToBuild, TaskContext
from paceline.gate import blind_spot, shards
from paceline.gate.rules import (
    collect_acceptances,
    exclusion_notes,
    ignored_trailer_notes,
    limit_discovery_time,
)
from paceline.impact.sides import find_differences, trees_are_equivalent
from paceline.measure import impact, outcomes
from paceline.measure.comparison import (
    ComparisonSettings,
    find_cases,
    make_scheduler,
    unmatched_acceptances,
)
from paceline.measure.plan import ComparisonPlan, config_edits, dropped_case_edits
from paceline.measure.verdict import overall_verdict, worst_first
from paceline.model.causes import Digest, digests_in_order
from paceline.model.errors import EXIT_OK, UsageError
from paceline.model.findings import SearchResult
from paceline.model.options import CompareOptions
from paceline.model.patterns import Acceptance, unmatched_pattern_notes
from paceline.model.placement import Shard, parse_shard
from paceline.model.progress import Progress
from paceline.model.results import (
    ChangedFunction,
    Comparison,
    Result,
    ShardIdentity,
    SideSummary,
    Verdict,
)
from paceline.model.units import plural
from paceline.record.stores import connect_store
from paceline.report.reproduction import add_reproduce_command, comparison_command
from paceline.sources.projects import Project, open_project
from paceline.sources.trees import Tree
from paceline.system.disturbance import disturbance_notes
from paceline.system.folders import digest
from paceline.system.workspace import Workspace, open_workspace
from paceline.worker import compile_caches


class _Setup(Struct, frozen=True):
    """What is settled before anything is built or measured."""

    options: CompareOptions
    project: Project
    trees: Sequence[Tree]  # base's and head's
    terms: ComparisonSettings
    shard: Shard | None
    trailers: Sequence[str]  # the Paceline-Accept lines of the commits between the sides
    acceptances: Sequence[Acceptance]


class _Part(Struct, frozen=True):
    """What one machine measured."""

    plan: ComparisonPlan
    taken: AssignedCases
    summaries: tuple[SideSummary, SideSummary]
    notes: list[str]
    sides_digest: str  # only for a shard
    explanations: list[Digest]
    seconds_short: float  # how much more time a pass would have needed
    interruption: BaseException | None
    changed: list[ChangedFunction]
    search: SearchResult


class _NothingDiffers(Struct, frozen=True):
    """What is known of two sides in which nothing differs that can run or be read."""

    summaries: Sequence[SideSummary]


def compare(options: CompareOptions) -> Comparison:
    """Copy the two sides, measure the selected cases on both, and return the verdict."""
    began, progress = time.monotonic(), options.progress or Progress()
    with open_workspace(progress) as workspace:
        setup = _set_up(options, workspace, progress)
        progress.step("Comparing the sources")
        same = _compare_sources(setup)
        found = [same] if same else _measure(setup, workspace, progress, began)
    parts = [each for each in found if isinstance(each, _Part)]
    if not parts:
        return _pass_at_once(setup, found[0].summaries, began)
    comparison = _judge(setup, parts, began)
    if interruption := next((part.interruption for part in parts if part.interruption), None):
        if options.on_interrupt is not None:
            options.on_interrupt(comparison)
        raise interruption
    return comparison


def _set_up(options: CompareOptions, workspace: Workspace, progress: Progress) -> _Setup:
    """Check the options, copy the sides' trees, and combine the options with base's config."""
    require_two_sides(options, "compare")
    overrides = options.config_overrides()
    shard, placement = parse_shard(options.shard), options.placement()
    if options.testbed and not placement.on_ray:
        raise UsageError("in `compare`, --testbed chooses a cluster's nodes; add --engine ray")
    needs_git = options.base is not None
    project = open_project(Path(options.path), needs_git, options.suite_request(), placement)
    trees, trailers = requested_trees(options, project, workspace, progress)
    # Base's config decides, so that a change cannot loosen its own gate.
    config = structs.replace(trees[0].config, **overrides)
    selection = options.selection(config.tier)
    terms = ComparisonSettings(config, selection, is_gate=True, is_full=options.full)
    acceptances = collect_acceptances(options, trailers)
    return _Setup(options, project, trees, terms, shard, trailers, acceptances)


def _may_pass_at_once(terms: ComparisonSettings, head: Tree) -> bool:
    """Return whether equal sides need no measuring. A project without benchmarks is told so."""
    config = head.config
    has_files = any(folder.files for folder in head.layout.folders.values())
    has_benchmarks = has_files or config.commands or config.suites or config.repositories
    return bool(has_benchmarks) and not terms.is_full


def _compare_sources(setup: _Setup) -> _NothingDiffers | None:
    """Find out before any build whether the sides differ only in docs, comments and the like."""
    options, (base, head) = setup.options, setup.trees
    if len(set(options.pythons)) > 1 or options.envs[0] != options.envs[1]:
        return None
    if not (_may_pass_at_once(setup.terms, head) and trees_are_equivalent(base, head)):
        return None
    python = setup.project.interpreter(options.pythons[1] or options.python, head.config.python)
    sources = (SideSource(tree, python, options.envs[1]) for tree in setup.trees)
    return _NothingDiffers([summarise_source(each, each.env) for each in sources])


def _pass_at_once(setup: _Setup, summaries: Sequence[SideSummary], began: float) -> Comparison:
    """Return the comparison of two sides in which nothing differs that can run or be read."""
    config, shard = setup.terms.config, setup.shard
    commits = digest([each.commit for each in summaries])
    return Comparison(
        verdict=Verdict.UNCHANGED,
        exit_code=EXIT_OK,
        results=(),
        base=summaries[0],
        head=summaries[1],
        threshold=config.threshold,
        budget=config.budget,
        seconds=time.monotonic() - began,
        strict=setup.options.strict,
        shard=ShardIdentity(shard.index, shard.count, commits, "", "") if shard else None,
        bound=config.bound,
        nothing_differs=True,
    )


def _measure(
    setup: _Setup, workspace: Workspace, progress: Progress, began: float
) -> Sequence[_Part | _NothingDiffers]:
    """Run `_measure_part` on this machine, or on each node of a cluster."""
    options, project, config = setup.options, setup.project, setup.trees[1].config
    sides = SidesToBuild(
        setup.trees, workspace, options.pythons, options.envs, same_tree=options.base is None
    )
    # Nodes are sent a pickled copy. Callbacks may not pickle, a store's URL may hold a password,
    # and the variables travel with the sides.
    portable = dataclasses.replace(
        options,
        progress=None,
        on_interrupt=None,
        on_verdict=None,
        store=None,
        base_env=None,
        head_env=None,
    )

    def announce(part: _Part) -> None:
        if options.on_verdict is not None:
            options.on_verdict(_judge(setup, [part], began))

    judged = None if project.placement.on_ray else announce  # a node has only a part of the verdict
    work = functools.partial(_measure_part, portable, setup.terms, bool(setup.acceptances), judged)
    store = functools.partial(connect_store, project, config, options.store, progress)
    with open_engine(project, config, store, options.testbed, options.python, progress) as engine:
        return engine.run_on_each(sides, work, setup.shard)


def _measure_part(
    options: CompareOptions,
    terms: ComparisonSettings,
    has_acceptances: bool,
    announce: Callable[[_Part], None] | None,
    context: TaskContext,
) -> _Part | _NothingDiffers:
    """Build the sides on one machine, and measure its share of the cases.

    A signal ends the measuring early. Its exception is returned with the results so far.
    `announce` is given the results before any regression is profiled.
    """
    (base, head), workspace, budget = context.sides, context.workspace, terms.config.budget
    interruption = None
    summaries = summarise_side(base), summarise_side(head)
    with workspace.time_limit(budget):
        context.progress.step("Comparing the sides' code")
        differences = find_differences(base, head, workspace.cache)
        if differences.is_empty and _may_pass_at_once(terms, head.source.tree):
            return _NothingDiffers(summaries)
        notes = side_notes(base, head)
        sides_digest = shards.digest_sides(base, head) if options.shard else ""
        with limit_discovery_time(workspace, budget):
            plan, sides = find_cases(base, head, terms, workspace, context.progress, differences)
        scheduler = make_scheduler(
            plan, sides, context.take, budget, workspace, context.progress, has_acceptances
        )
        try:
            scheduler.run()
        except (KeyboardInterrupt, SystemExit) as signalled:
            interruption = signalled
        seconds_left = workspace.seconds_left() or 0.0
    notes += [] if terms.is_full else impact.doubt_notes(differences, plan.states)
    notes += disturbance_notes(workspace.disturbance(), paired=True)
    assert context.taken is not None
    changed = impact.changed_functions(differences, plan.states)
    search, hunt = SearchResult(), terms.config.hunt
    # Whoever selects cases asks about those alone.
    is_whole = context.taken.is_first and not (terms.selection.is_partial or options.models)
    try:
        if hunt.compare and is_whole and interruption is None:
            search, problems = blind_spot.search_unreached(
                context, differences, changed, hunt.threshold, budget, seconds_left
            )
            notes += problems
    except (KeyboardInterrupt, SystemExit) as signalled:
        interruption = signalled
    part = _Part(
        plan=plan,
        taken=context.taken,
        summaries=summaries,
        notes=notes,
        sides_digest=sides_digest,
        explanations=[],
        seconds_short=scheduler.seconds_short,
        interruption=interruption,
        changed=changed,
        search=search,
    )
    if not options.explain or interruption:
        return part
    from paceline.profiling.explainer import Explainer  # slow to import

    explainer = Explainer(context, plan, sides, differences)
    try:
        if regressed := explainer.regressed_cases():
            context.progress.stage(
                f"Explaining the regressions of {plural(len(regressed), 'case')}"
            )
            if announce:
                announce(part)
        return structs.replace(part, explanations=explainer.explain_all(regressed, budget))
    except (KeyboardInterrupt, SystemExit) as signalled:
        return structs.replace(part, interruption=signalled)


def _judge(setup: _Setup, parts: Sequence[_Part], began: float) -> Comparison:
    """Combine the machines' measurements into results, a verdict and an exit code."""
    options, config, first = setup.options, setup.terms.config, parts[0]
    states = [state for part in parts for state in part.plan.states]
    results = worst_first([r for s in states for r in outcomes.results_of(s, setup.acceptances)])
    edits = config_edits(setup.trees[0].config, setup.trees[1].config)
    edits += first.plan.edits + dropped_case_edits(states)
    is_one_of_several = bool(setup.shard and setup.shard.count > 1)
    found = [each for part in parts for each in part.search.findings]
    findings = blind_spot.judged_findings(found, config.hunt, setup.acceptances, setup.project.root)
    verdict, exit_code = overall_verdict(
        results, edits, options.strict, is_one_of_several, findings
    )
    shard = _describe_shard(setup, first, results)
    command = comparison_command(options, config, setup.trees, first.summaries)
    interrupted = any(part.interruption for part in parts)
    short = max(part.seconds_short for part in parts)
    return Comparison(
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(add_reproduce_command(result, command) for result in results),
        base=first.summaries[0],
        head=first.summaries[1],
        threshold=config.threshold,
        budget=config.budget,
        seconds=time.monotonic() - began,
        strict=options.strict,
        edits=tuple(edits),
        skipped=tuple(filter(None, map(outcomes.skip_of, states))),
        notes=tuple(_collect_notes(setup, parts, results, shard)),
        shard=shard,
        explanations=digests_in_order(
            (each for part in parts for each in part.explanations), (r.case for r in results)
        ),
        bound=config.bound,
        # The slowest cases come last, so the rest takes longer than the estimate says.
        needed_budget=config.budget + 2 * short if short and not interrupted else None,
        interrupted=interrupted,
        changed=shards.sum_cases(part.changed for part in parts),
        untraced=impact.count_untraced(states),
        findings=findings,
        searched=tuple(name for part in parts for name in part.search.searched),
    )


def _describe_shard(setup: _Setup, part: _Part, results: Sequence[Result]) -> ShardIdentity | None:
    """Return what `paceline report` needs to check that shards belong together and merge them."""
    if setup.shard is None:
        return None
    config = setup.terms.config
    settings = (
        setup.terms.selection,
        setup.project.request,
        (config.threshold, config.bound),
        setup.acceptances,
        setup.options.strict,
        [summary.env for summary in part.summaries],
    )
    digests = digest(part.sides_digest, settings), part.taken.suite, part.taken.partition
    unused = tuple(_unused_acceptance_notes(setup, part, results))
    return ShardIdentity(setup.shard.index, setup.shard.count, *digests, unused)


def _collect_notes(
    setup: _Setup, parts: Sequence[_Part], results: Sequence[Result], shard: ShardIdentity | None
) -> list[str]:
    """Return the sentences for a report's reader, such as which settings had no effect."""
    options, config, first = setup.options, setup.terms.config, parts[0]
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    notes += exclusion_notes(setup.terms.selection)
    if not setup.terms.selection.is_partial:
        notes += unmatched_pattern_notes("[thresholds]", config.thresholds, first.plan.known)
    notes += ignored_trailer_notes(options, setup.trailers)
    variables = {name for env in (config.env, *options.envs) for name in env}
    notes += [
        f"{name} has no effect: each process gets empty compile caches."
        for name in sorted(variables.intersection(compile_caches.VARIABLES))
    ]
    if shard:
        measured = sum(len(part.taken.names) for part in parts)
        notes.append(shards.shard_note(shard, measured, first.taken.total))
    else:  # a pattern that matches nothing in one shard may match in another
        notes += _unused_acceptance_notes(setup, first, results)
    if left_out := first.plan.left_out:
        notes.append(f"{plural(left_out, 'operator')} left out; `paceline list` says why.")
    return notes


def _unused_acceptance_notes(setup: _Setup, part: _Part, results: Sequence[Result]) -> list[str]:
    """Return notes on accepted patterns that match no case, unless a filter may have hidden it."""
    if setup.terms.selection.is_partial:
        return []
    return unmatched_acceptances(setup.acceptances, part.plan.known, results)
