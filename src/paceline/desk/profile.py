"""The `profile` command: show where the time of one case goes, on one side."""

import dataclasses
import functools
import random
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from paceline.builds.requested_sides import summarise_side
from paceline.execution.engines import Engine, SidesToBuild, TaskContext
from paceline.measure.hosts import PairReader
from paceline.measure.kinds import main_kind
from paceline.measure.pairs import Pair
from paceline.measure.readings import ReadingRequest
from paceline.measure.sampler import CaseSamples
from paceline.model.cases import Case, Selection
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.hot_spots import CaseProfile
from paceline.model.metrics import TIME
from paceline.model.naming import TIERS, normalize_name
from paceline.model.options import ProfileOptions
from paceline.model.progress import Progress
from paceline.model.units import first_few, plural
from paceline.profiling.callables import CallableProfiler
from paceline.profiling.commands import CommandProfiler
from paceline.profiling.hot_spots import flame_boxes, hot_functions, hot_operators
from paceline.profiling.origins import Origins
from paceline.profiling.profiler import Profiler
from paceline.profiling.profiles import Frame, mean_by_key, system_seconds
from paceline.profiling.tools import Tools
from paceline.record.run_parts import single_side_run_for
from paceline.sources.projects import open_project
from paceline.sources.revisions import Revisions
from paceline.sources.trees import commit_tree_with_suite, working_tree
from paceline.system.worker_process import WorkerError
from paceline.system.workspace import open_workspace
from paceline.worker import protocol

_HEAD = 1  # the one side takes head's place
_TIMED_SECONDS, _CALIBRATING_SECONDS = 0.2, 1.0
_MOST_NAMED = 3
_DISTORTING = 1.5  # the factor by which tracing has to slow a call to be worth a note


def profile(options: ProfileOptions) -> CaseProfile:
    """Profile one case of the working tree or of a revision, and return where its time goes.

    Raises `PacelineError` for wrong input, or when the case does not run or cannot be profiled.
    """
    began, progress, revision = time.monotonic(), options.progress or Progress(), options.revision
    if options.samples < 1:
        raise UsageError("--samples takes a whole number above zero")
    project = open_project(
        Path(options.path), revision is not None, options.suite_request(), options.placement()
    )
    with open_workspace(progress) as workspace:
        if revision is None or project.git is None:
            tree = working_tree(project, "head", workspace)
        else:
            commit = Revisions(project.git, progress).resolve(revision)
            suite = working_tree(project, "base", workspace)
            tree = commit_tree_with_suite(project, commit, suite, workspace)
            tree = dataclasses.replace(tree, label=revision)
        selection = options.selection(
            TIERS[-1] if options.keywords or options.regex else tree.config.tier
        )
        engine = Engine(project, tree.config, None, options.python, progress)
        work = functools.partial(_profile_case, selection, options.samples)
        found = engine.run_on_one(SidesToBuild([tree], workspace), work)
    return structs.replace(found, took=time.monotonic() - began)


def _profile_case(selection: Selection, count: int, context: TaskContext) -> CaseProfile:
    """Build the side, and profile the selected case in `count` processes."""
    run, [prepared] = single_side_run_for(context, selection), context.sides
    sampled, notes = _choose_case(run.selected(), selection)
    origins = Origins([prepared] * 2, [prepared.side] * 2)
    tools = Tools(prepared.side.remote is not None)
    terms = (lambda role: sampled.case), origins, tools, context.workspace
    profiler: Profiler = CallableProfiler(*terms)
    if main_kind(sampled.case).profiled_as == "command":
        profiler = command = CommandProfiler(*terms)
        siblings = (each for each in run.listing.cases.values() if each.file == sampled.case.file)
        command.reports_one_case = len(list(siblings)) == 1
    profiler.is_alone = True
    context.progress.stage(f"Profiling {sampled.case.name}")
    for done in range(count):
        context.progress.measuring(done, count, sampled.case.name)
        _sample(sampled, profiler, context)
        if profiler.has_given_up:
            break
    notes += [*profiler.notes, *tools.notes(), *_distortion_notes(sampled.case, profiler)]
    if not profiler.profiles[_HEAD]:
        why = " ".join([*profiler.notes, *tools.notes()]) or "The profiler recorded nothing."
        raise MeasurementError(f"{sampled.case.name} could not be profiled. {why}")
    return structs.replace(
        _summarise(sampled, profiler, origins, context), notes=tuple(dict.fromkeys(notes))
    )


def _choose_case(
    selected: Sequence[CaseSamples], selection: Selection
) -> tuple[CaseSamples, list[str]]:
    """Return the case that `-k` names exactly, or else the first timed one, with a note on that."""
    keywords = set(map(normalize_name, selection.keywords))
    selected = [each for each in selected if normalize_name(each.case.name) in keywords] or selected
    timed = [each for each in selected if main_kind(each.case).profiled_as and not each.failure]
    if not timed:
        name, failure = selected[0].case.name, selected[0].failure
        if failure:
            raise MeasurementError(f"{name} cannot be imported: {failure.cause}")
        raise UsageError(f"{name} is not timed, so it has no profile; pick another case with -k")
    others = [each.case.name for each in timed[1:]]
    note = (
        f"This is the first of {plural(len(timed), 'selected case')}. To profile another, name it "
        f"with -k: {first_few(others, _MOST_NAMED)}."
    )
    return timed[0], [note] * bool(others)


def _sample(sampled: CaseSamples, profiler: Profiler, context: TaskContext) -> None:
    """Time the case in a fresh process, and have the profiler look at it there."""
    case, side, workspace = sampled.case, context.sides[-1].side, context.workspace
    kind, seed = main_kind(case), random.getrandbits(32)
    request = ReadingRequest(
        case=case,
        seed=seed,
        seconds=_TIMED_SECONDS,
        calibration=sampled.calibration,
        calibration_seconds=_CALIBRATING_SECONDS,
        unpaired=True,
    )
    try:
        with Pair([side], seed, workspace) as process:
            reader = PairReader(process, [side], workspace, profiler.look)
            reading, seconds = reader.read(kind, case, [case.file], lambda: request)
    except WorkerError as error:
        happens = "is skipped" if error.failure.kind == protocol.SKIPPED else "fails"
        raise MeasurementError(f"{case.name} {happens}: {error.failure.cause}") from None
    if reading.corrected_case:
        sampled.case = reading.corrected_case
        _sample(sampled, profiler, context)
    else:
        sampled.add(kind, reading, seconds)


def _distortion_notes(case: Case, profiler: Profiler) -> list[str]:
    """Say in which ways the shares may differ from those of the calls that were timed."""
    notes = ["Only a first call is timed, and later calls are profiled."] * case.cold
    if profiler.distortion > _DISTORTING:
        notes.append(
            f"Following the calls made them {profiler.distortion:.1f} times as slow. That is "
            "subtracted, but very short functions may still look larger than they are."
        )
    return notes


def _summarise(
    sampled: CaseSamples, profiler: Profiler, origins: Origins, context: TaskContext
) -> CaseProfile:
    """Average the processes' profiles, and scale them to the time that a call takes without one."""
    name, profiles, counted = sampled.case.name, profiler.profiles[_HEAD], profiler.counted[_HEAD]
    call, tree = statistics.median(sampled.samples[TIME]), context.sides[-1].source.tree
    seconds = mean_by_key(each.scaled(call / each.total).seconds for each in profiles)
    outermost = {stack[0] for stack in seconds}

    def absorbs(frame: Frame) -> bool:
        # Otherwise a benchmark that only calls a library would be its own single hot function.
        is_own = frame in origins.own
        return is_own and not (
            frame in outermost and tree.layout.contains(origins.of[_HEAD][frame].shown)
        )

    use = profiler.system_use(_HEAD)
    system_time = call * use.share if use else None
    return CaseProfile(
        case=name,
        seconds=call,
        functions=tuple(hot_functions(seconds, counted, origins.of[_HEAD], absorbs)),
        operators=tuple(hot_operators(seconds, counted)),
        flames=tuple(flame_boxes(name, seconds)),
        side=summarise_side(context.sides[-1]),
        page_faults=use.faults if use else None,
        system_time=system_seconds(seconds) if profiler.sees_system else system_time,
        profilers=tuple(profiler.names),
        samples=len(profiles),
    )
