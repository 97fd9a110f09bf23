"""The `check` command: measure the working tree, and judge it against stored runs."""

import time
from collections.abc import Sequence

from msgspec import Struct, structs

from paceline.builds.requested_sides import summarise_side
from paceline.builds.side_notes import environment_notes
from paceline.builds.sides import SideSource, prepare_sides
from paceline.builds.testbeds import Testbed, choose_testbed
from paceline.config.settings import Config
from paceline.gate.check_measurement import BaselineCheck
from paceline.gate.rules import (
    collect_acceptances,
    exclusion_notes,
    ignored_trailer_notes,
    limit_discovery_time,
)
from paceline.gate.stored_baselines import StoredBaselines
from paceline.measure.comparison import unmatched_acceptances
from paceline.measure.plan import config_edits
from paceline.measure.points import RunContents
from paceline.measure.single_side import SingleSideRun, make_run
from paceline.measure.verdict import overall_verdict, with_base_definition, worst_first
from paceline.model.cases import Selection
from paceline.model.errors import EXIT_NOT_MEASURED, UsageError
from paceline.model.options import CheckOptions
from paceline.model.patterns import Acceptance
from paceline.model.progress import Progress
from paceline.model.results import Comparison, Edit, Gap, Result, SideSummary, Skip
from paceline.model.runs import Commit, Environment, Run
from paceline.record.recording import DIRTY_NOTE
from paceline.record.stores import open_store
from paceline.report.reproduction import add_reproduce_command, suite_flags
from paceline.sources.commits import describe_commit
from paceline.sources.projects import Project
from paceline.sources.revisions import Revisions
from paceline.sources.trees import commit_tree, working_tree
from paceline.store.files import pack
from paceline.system.disturbance import disturbance_notes
from paceline.system.workspace import open_workspace

_MAX_TESTBEDS_NAMED = 3


class _Measured(Struct, frozen=True):
    """What measuring the working tree gave."""

    results: list[Result]
    edits: list[Edit]  # to benchmarks, since the baseline
    findings: RunContents  # what --update would store
    environment: Environment
    summary: SideSummary
    dirty: bool
    disturbed: tuple[str, ...]
    known_cases: list[str]
    notes: list[str]


def check(options: CheckOptions) -> Comparison:
    """Judge the working tree against its nearest measured ancestors on the same testbed."""
    began, strict = time.monotonic(), options.strict
    overrides, request = options.config_overrides(), options.suite_request()
    project_store = open_store(options.path, options.store, options.progress, True, request)
    project, store, git = project_store.project, project_store.store, project_store.project.git
    head = git and git.commit_of("HEAD")
    if not (git and head):
        raise UsageError("this repository has no commit yet, so there is no baseline; commit first")
    testbed = choose_testbed(options.testbed, options.python, project, project_store.config)
    revisions = Revisions(git, store.progress)
    baselines = StoredBaselines(project_store, revisions, head, testbed)
    base_config = baselines.config()
    config = structs.replace(base_config, **overrides)
    trailers = revisions.accept_trailers(baselines.nearest, head) if baselines.nearest else []
    acceptances = collect_acceptances(options, trailers)
    selection = options.selection(config.tier)

    measured = _measure(
        project, head, testbed, baselines, config, selection, acceptances, store.progress
    )
    results = measured.results
    if options.update:  # without a baseline, the job is to store the first one
        results = _clear_gap(Gap.NO_BASELINE, results)
    edits = config_edits(base_config, project_store.config) + measured.edits
    verdict, exit_code = overall_verdict(results, edits, strict)
    notes = _baseline_notes(baselines, testbed, measured.environment, str(store.address))
    notes += measured.notes + ignored_trailer_notes(options, trailers)
    notes += exclusion_notes(selection)
    if not selection.is_partial:
        notes += unmatched_acceptances(acceptances, measured.known_cases, results)

    delivery = None
    # Undecided runs are stored too: from them the history learns its noise, and a new speed.
    if options.update and not overall_verdict(_clear_gap(Gap.SUSPECT, results), edits, strict)[1]:
        delivery = store.add([pack(_as_run(measured, testbed, describe_commit(git, head)))])
        exit_code = EXIT_NOT_MEASURED if delivery.waiting else exit_code
        notes += [DIRTY_NOTE] * measured.dirty
    elif options.update:
        notes.append("Nothing was stored, since the check did not pass.")

    if baselines.nearest:
        command = ["paceline", "compare", baselines.nearest[:12], *suite_flags(request)]
        command += [word for flag in selection.excluding_flags() for word in flag]
        results = [add_reproduce_command(result, command) for result in results]
    python = measured.summary.python, measured.summary.python_version
    return Comparison(
        verdict=verdict,
        exit_code=exit_code,
        results=tuple(worst_first(results)),
        base=SideSummary(f"stored runs on {testbed.name}", baselines.nearest, *python),
        head=measured.summary,
        threshold=config.threshold,
        budget=config.budget,
        seconds=time.monotonic() - began,
        strict=strict,
        edits=tuple(edits),
        skipped=tuple(Skip(miss.name, miss.reason) for miss in measured.findings.skipped),
        notes=tuple(notes),
        testbed=testbed.name,
        delivery=delivery,
        bound=config.bound,
    )


def _measure(
    project: Project,
    head: str,
    testbed: Testbed,
    baselines: StoredBaselines,
    config: Config,
    selection: Selection,
    acceptances: Sequence[Acceptance],
    progress: Progress,
) -> _Measured:
    """Build the working tree, measure its cases, and compare each with its stored baseline.

    A case that was edited or removed is also measured as the baseline's commit defined it.
    """
    with open_workspace(progress) as workspace:
        source = SideSource(working_tree(project, "head", workspace), testbed.interpreter)
        [side] = prepare_sides([source], True, workspace, progress)
        with workspace.time_limit(config.budget):
            with limit_discovery_time(workspace, config.budget):
                run = SingleSideRun(side, testbed, selection, workspace, progress, config.memory)
            checking = BaselineCheck(run, baselines, config, selection, acceptances)
            checking.measure()
            environment, findings = run.environment(), checking.to_store(head)
            results, edits = checking.results(), checking.edits()
            if edits and baselines.nearest:
                base = commit_tree(project, "base", "the baseline", baselines.nearest, workspace)
                by_base = checking.by_base_definition(base, {each.name for each in edits})
                results = with_base_definition(results, by_base)
        disturbed = workspace.disturbance()
    return _Measured(
        results=results,
        edits=edits,
        findings=findings,
        environment=environment,
        summary=summarise_side(run.prepared),
        dirty=run.tree.has_tracked_edits,
        disturbed=disturbed,
        known_cases=[*run.listing.cases, *run.listing.known],
        notes=[*run.notes, *disturbance_notes(disturbed, paired=False)],
    )


def _as_run(measured: _Measured, testbed: Testbed, commit: Commit | None) -> Run:
    """Return the run that `--update` stores."""
    environment, dirty = measured.environment, measured.dirty
    run = make_run(measured.findings, testbed.name, environment, commit, dirty, measured.disturbed)
    return structs.replace(run, source="check")


def _clear_gap(gap: Gap, results: Sequence[Result]) -> list[Result]:
    """Return the results with this kind of gap removed, so that it does not prevent a pass."""
    return [structs.replace(each, gap=None) if each.gap is gap else each for each in results]


def _baseline_notes(
    baselines: StoredBaselines, testbed: Testbed, now: Environment, store: str
) -> list[str]:
    """Return notes on how the baseline's environment differs, or on why there is no baseline."""
    if baselines.runs:
        then = baselines.runs[-1].environment
        return environment_notes(then, now) if then.python else []
    if baselines.other_threads is not None:
        before, after = (_format_threads(each) for each in (baselines.other_threads, now.threads))
        return [f"No baseline with these thread settings: the runs had {before}, not {after}."]
    advice = "`paceline check --update` or `paceline run` on the main branch makes one."
    if baselines.is_empty:
        return [
            f"No baseline for the testbed {testbed.name}: {store} is empty or absent. In a "
            f"fork, name the original's store with --store git:URL#BRANCH. Otherwise {advice}"
        ]
    problem = f"No baseline: {store} has no run of an ancestor on the testbed {testbed.name}."
    notes = [f"{problem} {advice}"]
    others = [name for name, _ in baselines.elsewhere.most_common()]
    if others:
        notes.append(
            f"It has runs on {', '.join(others[:_MAX_TESTBEDS_NAMED])}, but different kinds of "
            "machine are not compared. `paceline compare` needs no baseline."
        )
    return notes


def _format_threads(settings: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items()) or "none"
