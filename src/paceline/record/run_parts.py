"""What one machine does for a run, and how the machines' parts are joined."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from paceline.builds.sides import PreparedSide
from paceline.cases.definitions import definitions_on
from paceline.execution.engines import TaskContext
from paceline.measure.points import Findings, findings_of, with_throughputs
from paceline.measure.sampler import Sampled
from paceline.measure.single_side import SingleSideRun, chosen, environment_of
from paceline.model.cases import Case, Selection
from paceline.model.listing import LeftOut
from paceline.model.runs import Environment


class Surveyed(Struct, frozen=True):
    found: Findings
    environment: Environment
    cases: list[Case] = []
    left_out: list[LeftOut] = []
    notes: list[str] = []
    disturbed: tuple[str, ...] = ()


class Sampling(Struct, frozen=True):
    selection: Selection
    budget: float
    samples: int
    expected: Sequence[Case] | None = None  # for a commit of a range, the working tree's
    done: Collection[tuple[str, str]] = ()  # names and versions
    only_expected: bool = False


def surveyor_in(scene: TaskContext, selection: Selection) -> SingleSideRun:
    return SingleSideRun(scene.sides[-1], scene.testbed, selection, scene.workspace, scene.progress)


def selected_cases(selection: Selection, scene: TaskContext) -> list[Case]:
    return [each.case for each in surveyor_in(scene, selection).selected()]


def survey_part(terms: Sampling, scene: TaskContext) -> Surveyed:
    surveyor = surveyor_in(scene, terms.selection)
    if terms.expected is None:
        cases = surveyor.selected()
    else:
        names = {case.name for case in terms.expected}
        cases = [
            each
            for each in chosen(surveyor.listing, terms.selection, terms.expected)
            if (each.case.name, each.case.version) not in terms.done
            and (each.case.name in names or not terms.only_expected)
        ]
    own = scene.take([each.case for each in cases]).names
    cases = [each for each in cases if each.case.name in own]
    if cases:
        surveyor.sample(surveyor.survey(terms.budget), cases, terms.samples)
    return surveyed(scene, scene.sides[-1], cases, surveyor.listing.left_out, surveyor.notes)


def surveyed(
    scene: TaskContext,
    side: PreparedSide,
    cases: Sequence[Sampled],
    left_out: Sequence[LeftOut] = (),
    notes: Sequence[str] = (),
) -> Surveyed:
    found = findings_of(cases, definitions_on(side.side).fingerprint)
    return Surveyed(
        with_throughputs(found, cases),
        environment_of(side, scene.testbed),
        [each.case for each in cases],
        list(left_out),
        list(notes),
        scene.workspace.disturbance(),
    )


def joined(parts: Sequence[Surveyed]) -> Surveyed:
    found = Findings(
        [point for part in parts for point in part.found.points],
        [miss for part in parts for miss in part.found.failures],
        [miss for part in parts for miss in part.found.skipped],
    )
    cases = [case for part in parts for case in part.cases]
    notes = [note for part in parts for note in part.notes]
    disturbed = tuple(dict.fromkeys(why for part in parts for why in part.disturbed))
    return Surveyed(found, parts[0].environment, cases, parts[0].left_out, notes, disturbed)
