"""Measures one machine's part of a run, and joins the parts of several machines."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from paceline.builds.sides import PreparedSide
from paceline.cases.definitions import definitions_on
from paceline.execution.engines import TaskContext
from paceline.measure.points import RunContents, run_contents_of, with_throughputs
from paceline.measure.sampler import CaseSamples
from paceline.measure.single_side import SingleSideRun, cases_to_sample, environment_of
from paceline.model.cases import Case, Selection
from paceline.model.listing import LeftOut
from paceline.model.runs import Environment


class RunPart(Struct, frozen=True):
    """What one machine measured for a run, or what all of them did together."""

    found: RunContents
    environment: Environment
    cases: list[Case] = []
    left_out: list[LeftOut] = []
    notes: list[str] = []
    disturbed: tuple[str, ...] = ()


class SamplingSettings(Struct, frozen=True):
    """Which cases of a commit to sample, and how much."""

    selection: Selection
    budget: float
    samples: int
    expected: Sequence[Case] | None = None  # for a commit of a range: the working tree's cases
    done: Collection[
        tuple[str, str]
    ] = ()  # the names and versions of cases that are stored already
    only_expected: bool = False


def single_side_run_for(context: TaskContext, selection: Selection) -> SingleSideRun:
    """Find the cases of the task's last side, and return the means to sample them."""
    return SingleSideRun(
        context.sides[-1], context.testbed, selection, context.workspace, context.progress
    )


def selected_cases(selection: Selection, context: TaskContext) -> list[Case]:
    """Return the selected cases of the task's last side, without measuring them."""
    return [each.case for each in single_side_run_for(context, selection).selected()]


def sample_part(settings: SamplingSettings, context: TaskContext) -> RunPart:
    """Sample the selected cases that fall to this machine and are not stored yet."""
    run = single_side_run_for(context, settings.selection)
    if settings.expected is None:
        cases = run.selected()
    else:
        names = {case.name for case in settings.expected}
        cases = [
            each
            for each in cases_to_sample(run.listing, settings.selection, settings.expected)
            if (each.case.name, each.case.version) not in settings.done
            and (each.case.name in names or not settings.only_expected)
        ]
    assigned = context.take([each.case for each in cases]).names
    cases = [each for each in cases if each.case.name in assigned]
    if cases:
        run.sample(run.make_sampler(settings.budget), cases, settings.samples)
    return make_part(context, context.sides[-1], cases, run.listing.left_out, run.notes)


def make_part(
    context: TaskContext,
    side: PreparedSide,
    cases: Sequence[CaseSamples],
    left_out: Sequence[LeftOut] = (),
    notes: Sequence[str] = (),
) -> RunPart:
    """Turn the samples of one side into this machine's part of a run."""
    found = run_contents_of(cases, definitions_on(side.side).fingerprint)
    return RunPart(
        with_throughputs(found, cases),
        environment_of(side, context.testbed),
        [each.case for each in cases],
        list(left_out),
        list(notes),
        context.workspace.disturbance(),
    )


def join_parts(parts: Sequence[RunPart]) -> RunPart:
    """Combine the parts of all machines. The environment is that of the first."""
    found = RunContents(
        [point for part in parts for point in part.found.points],
        [miss for part in parts for miss in part.found.failures],
        [miss for part in parts for miss in part.found.skipped],
    )
    cases = [case for part in parts for case in part.cases]
    notes = [note for part in parts for note in part.notes]
    disturbed = tuple(dict.fromkeys(why for part in parts for why in part.disturbed))
    return RunPart(found, parts[0].environment, cases, parts[0].left_out, notes, disturbed)
