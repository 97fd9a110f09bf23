"""The part of a comparison that follows once both sides are ready."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec import Struct, structs

from paceline.builds.sides import PreparedSide
from paceline.cases.definitions import definitions_on
from paceline.cases.discovery import discover
from paceline.cases.listing import nothing_selected
from paceline.cases.sharding import Portion, Taken
from paceline.cases.shared_suite import (
    copy_suite_to_base,
    edits_every_benchmark,
    restore_env,
    restore_suite,
)
from paceline.config.settings import Config
from paceline.measure.case_state import Focus
from paceline.measure.plan import ComparisonPlan, judge_by_base_too, plan_comparison
from paceline.measure.programs import expand_programs
from paceline.measure.scheduler import Scheduler, Sides
from paceline.model.cases import Case, Selection
from paceline.model.metrics import TIME
from paceline.model.patterns import Acceptance, unmatched
from paceline.model.progress import Progress
from paceline.model.results import Result
from paceline.model.units import plural
from paceline.system.worker_process import Worker
from paceline.system.workspace import Workspace

_WHOLE = Portion()


class Terms(Struct, frozen=True):
    config: Config  # base's, with the command line's threshold and budget
    selection: Selection
    focus: Focus = Focus()
    most_cases: int | None = None  # an even sample, where there are more
    only: Mapping[str, Focus] | None = None  # these very cases, each with a focus of its own
    highest_threshold: float = math.inf
    is_gate: bool = False  # as in `plan_comparison`


def fixed_pairs(count: int) -> Focus:
    """Time so many pairs and decide nothing, to study noise."""
    return Focus([TIME.name], count, lambda metric, trial: True)


def judge(
    base: PreparedSide,
    head: PreparedSide,
    terms: Terms,
    workspace: Workspace,
    progress: Progress,
    take: Callable[[Collection[Case]], Taken] = _WHOLE.take,
) -> ComparisonPlan:
    """Find the cases and run the experiment on those taken. The contests come back finished."""
    lineup, sides = find_cases(base, head, terms, workspace, progress)
    make_scheduler(lineup, sides, take, terms.config.budget, workspace, progress).run()
    return lineup


def make_scheduler(
    lineup: ComparisonPlan,
    sides: Sides,
    take: Callable[[Collection[Case]], Taken],
    budget: float,
    workspace: Workspace,
    progress: Progress,
) -> Scheduler:
    """Leaves only the cases taken in the lineup."""
    taken = take([contest.case for contest in lineup.states])
    lineup.states = [each for each in lineup.states if each.case.name in taken.names]
    progress.stage(f"Measuring {plural(len(lineup.states), 'case')}")
    return Scheduler(lineup.states, sides, budget, workspace, progress, taken.share)


def find_cases(
    base: PreparedSide, head: PreparedSide, terms: Terms, workspace: Workspace, progress: Progress
) -> tuple[ComparisonPlan, Sides]:
    lent, trees = _suite_of(base) != _suite_of(head), (base.source.tree, head.source.tree)
    edits_all = terms.is_gate and edits_every_benchmark(*trees)
    with_heads, with_own = copy_suite_to_base(head, base) if lent else (base.side,) * 2
    restoring = lent and terms.is_gate
    with_bases = restore_suite(with_own.folders, trees[0], head) if restoring else head.side
    restored = (
        restore_env(with_own, base.source.env, *trees),
        restore_env(with_bases, head.source.env, *trees),
    )
    progress.stage("Finding benchmarks")
    started: dict[str, list[Worker]] = {}
    kept = started if terms.is_gate and not lent else None
    listings = discover([with_own, head.side], terms.selection, workspace, progress, started=kept)
    for listing, side in zip(listings, (base, head), strict=True):
        listing.add_commands(side.source.tree.config)
    expand_programs(
        listings,
        [with_own, head.side],
        terms.selection,
        workspace,
        progress,
        terms.only,
        (lambda case: _moved(case, base, with_own.suite_folder.name)) if lent else None,
    )
    definitions = definitions_on(with_own), definitions_on(head.side)

    def is_edited(before: Case, after: Case) -> bool:
        if before.command is not None and before != after:
            return True
        return (
            lent
            and not before.recipe
            and definitions[0].fingerprint(before) != definitions[1].fingerprint(after)
        )

    selection, config = terms.selection, terms.config
    lineup = plan_comparison(
        listings[0], listings[1], selection, config, is_edited, lent, terms.is_gate
    )
    for contest in lineup.states if edits_all else ():
        judge_by_base_too(contest)
    if terms.only is not None:
        lineup.states = [each for each in lineup.states if each.case.name in terms.only]
    if not lineup.states:
        raise nothing_selected(listings[1], terms.selection, head.source.tree.config)
    if terms.most_cases:
        lineup.states = lineup.states[:: math.ceil(len(lineup.states) / terms.most_cases)]
    for contest in lineup.states:
        contest.focus = terms.only[contest.case.name] if terms.only else terms.focus
        contest.thresholds = {
            name: min(threshold, terms.highest_threshold)
            for name, threshold in contest.thresholds.items()
        }
        if lent and contest.on_base:
            contest.on_base = _moved(contest.on_base, base, with_own.suite_folder.name)
        if lent and (own := contest.by_base):
            own.case = own.on_base = _moved(own.case, base, with_own.suite_folder.name)
    return lineup, Sides(with_own, with_heads, head.side, restored, started)


def unmatched_acceptances(
    acceptances: Iterable[Acceptance], known: Iterable[str], results: Iterable[Result]
) -> list[str]:
    """For a run with no filter, since a logged name is known only once its case has run."""
    names = {*known, *(result.name for result in results)}
    return unmatched("what is accepted", [each.parts[0] for each in acceptances], names)


def _suite_of(side: PreparedSide) -> object:
    return side.source.tree.suite_files, side.source.tree.layout.folders


def _moved(case: Case, base: PreparedSide, folder: str) -> Case:
    """Point base's own command at the folder to which base's own benchmark files have moved."""
    if case.command is None:
        return case
    old, new, run = f"{base.side.suite_folder.name}/", f"{folder}/", case.command.run
    moved = (
        run.replace(old, new) if isinstance(run, str) else tuple(w.replace(old, new) for w in run)
    )
    return structs.replace(case, command=structs.replace(case.command, run=moved))
