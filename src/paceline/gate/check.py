"""`check`: judge the working tree against stored runs."""

import time
from collections.abc import Sequence

from msgspec import structs

from paceline.builds.requested_sides import summarise
from paceline.builds.side_notes import environment_notes
from paceline.builds.sides import Source, prepare_sides
from paceline.builds.testbeds import Testbed, choose_testbed
from paceline.gate.check_sampling import Checking
from paceline.gate.stored_baselines import Baselines
from paceline.gate.terms import (
    acceptances_from,
    config_overrides,
    finding_cases,
    ignored_trailer_notes,
)
from paceline.measure.comparison import unmatched_acceptances
from paceline.measure.plan import config_edits
from paceline.measure.single_side import SingleSideRun, run_of
from paceline.measure.verdict import overall, with_base_definition, worst_first
from paceline.model.cases import Selection, as_tuple
from paceline.model.errors import EXIT_NOT_MEASURED, UsageError
from paceline.model.progress import Progress
from paceline.model.results import Comparison, Gap, Result, SideSummary, Skip
from paceline.model.runs import Environment
from paceline.model.suites import request_suites
from paceline.record.recording import DIRTY
from paceline.record.stores import Location, open_store
from paceline.report.reproduction import suite_flags, with_command
from paceline.sources.commits import describe_commit
from paceline.sources.revisions import Revisions
from paceline.sources.trees import commit_tree, working_tree
from paceline.store.files import pack
from paceline.system.disturbance import disturbance_notes
from paceline.system.workspace import open_workspace

_MOST_NAMED = 3


def check(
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
    threshold: str | float | None = None,
    budget: str | float | None = None,
    samples: int | None = None,
    bound: str | float | None = None,
    accept: Sequence[str] = (),
    trailers: bool = True,
    strict: bool = False,
    update: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Judge the working tree against its nearest measured ancestors on the same testbed.

    With `update`, a result that passes is stored. Raises `PacelineError` for wrong input, or when
    nothing can be measured.
    """
    began = time.monotonic()
    overrides = {
        **config_overrides(threshold, budget, bound),
        **({} if samples is None else {"samples": max(1, samples)}),
    }
    selection = Selection(as_tuple(keywords), level, tier or "pr")
    opened = open_store(
        path, store, progress, True, request_suites(suites, dtype, ctx, imports=as_tuple(imports))
    )
    project, progress, git = opened.project, opened.log.progress, opened.project.git
    head = git and git.commit_of("HEAD")
    if not (git and head):
        raise UsageError("this repository has no commit yet, so nothing can be its baseline")
    chosen = choose_testbed(testbed, python, project, opened.config)
    revisions = Revisions(git, progress)
    baselines = Baselines(opened, revisions, head, chosen)
    governing = baselines.config()
    config = structs.replace(governing, **overrides)
    stated = revisions.accept_trailers(baselines.nearest, head) if baselines.nearest else []
    acceptances = acceptances_from(accept, stated if trailers else ())

    with open_workspace() as workspace:
        selection = structs.replace(selection, tier=tier or config.tier)
        source = Source(working_tree(project, "head", workspace), chosen.interpreter)
        [side] = prepare_sides([source], True, workspace, progress)
        with workspace.within(config.budget):
            with finding_cases(workspace, config.budget):
                surveyor = SingleSideRun(
                    side, chosen, selection, workspace, progress, config.memory
                )
            checking = Checking(surveyor, baselines, config, selection, acceptances)
            checking.measure()
            environment, found = surveyor.environment(), checking.to_store(head)
            results, edited = checking.results(), checking.edits()
            if edited and baselines.nearest:
                base = commit_tree(project, "base", "the baseline", baselines.nearest, workspace)
                by_base = checking.by_base_definition(base, {each.name for each in edited})
                results = with_base_definition(results, by_base)
        disturbed = workspace.disturbance()
    if update:  # to store the first baseline is all that can be asked of it
        results = _without(Gap.NO_BASELINE, results)
    edits = config_edits(governing, opened.config) + edited
    verdict, exit_code = overall(results, edits, strict)
    notes = [*_notes(baselines, chosen, environment, str(opened.log.address)), *surveyor.notes]
    notes += disturbance_notes(disturbed, paired=False)
    notes += [] if trailers else ignored_trailer_notes(stated)
    if not (selection.keywords or level):
        known = [*surveyor.listing.cases, *surveyor.listing.known]
        notes += unmatched_acceptances(acceptances, known, results)

    delivery = None
    # A history learns its noise, and a machine's new speed, from the runs that it cannot judge.
    if update and not overall(_without(Gap.SUSPECT, results), edits, strict)[1]:
        dirty = surveyor.tree.has_tracked_edits
        run = run_of(found, chosen.name, environment, describe_commit(git, head), dirty, disturbed)
        delivery = opened.log.add([pack(structs.replace(run, source="check"))])
        exit_code = EXIT_NOT_MEASURED if delivery.waiting else exit_code
        notes += [DIRTY] * dirty
    elif update:
        notes.append("Nothing was stored, since the check did not pass.")

    command = (
        ["paceline", "compare", baselines.nearest[:12], *suite_flags(project.request)]
        if baselines.nearest
        else None
    )
    summary = summarise(surveyor.prepared)
    return Comparison(
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(with_command(r, command) if command else r for r in worst_first(results)),
        base=SideSummary(
            f"stored runs on {chosen.name}",
            baselines.nearest,
            summary.python,
            summary.python_version,
        ),
        head=summary,
        threshold=config.threshold,
        budget=config.budget,
        seconds=time.monotonic() - began,
        strict=strict,
        edits=tuple(edits),
        skipped=tuple(Skip(miss.name, miss.reason) for miss in found.skipped),
        notes=tuple(notes),
        testbed=chosen.name,
        delivery=delivery,
        bound=config.bound,
    )


def _without(gap: Gap, results: Sequence[Result]) -> list[Result]:
    return [structs.replace(each, gap=None) if each.gap is gap else each for each in results]


def _notes(baselines: Baselines, testbed: Testbed, now: Environment, store: str) -> list[str]:
    if baselines.runs:
        then = baselines.runs[-1].environment
        return environment_notes(then, now) if then.python else []
    if baselines.other_threads is not None:
        before, after = (_threads(each) for each in (baselines.other_threads, now.threads))
        return [f"No baseline with these thread settings: the runs had {before}, not {after}."]
    how = "`paceline check --update` or `paceline run` on the main branch makes one."
    if baselines.is_empty:
        return [
            f"No baseline for the testbed {testbed.name}: {store} is empty or absent. In a "
            f"fork, name the original's store with --store git:URL#BRANCH. Otherwise {how}"
        ]
    notes = [f"No baseline: {store} has no run of an ancestor on the testbed {testbed.name}. {how}"]
    others = [name for name, _ in baselines.elsewhere.most_common()]
    if others:
        notes.append(
            f"It has runs on {', '.join(others[:_MOST_NAMED])}, but unlike machines are not "
            "compared. `paceline compare` needs no baseline."
        )
    return notes


def _threads(settings: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items()) or "none"
