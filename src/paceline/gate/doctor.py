"""`paceline doctor` compares the project with itself, to learn what this machine can resolve."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from paceline.builds.code_padding import PADDINGS, padded_link_flags
from paceline.builds.side_notes import binary_checksums
from paceline.builds.sides import PreparedSide, SideSource, prepare_sides
from paceline.config.settings import load_config
from paceline.measure.case_state import CaseState
from paceline.measure.comparison import ComparisonSettings, compare_sides, fixed_pairs
from paceline.model.command_results import CaseNoise, Diagnosis, SystemFeature
from paceline.model.errors import MeasurementError
from paceline.model.metrics import TIME
from paceline.model.options import DoctorOptions
from paceline.model.progress import Progress
from paceline.model.results import ROLES
from paceline.model.units import parse_duration
from paceline.scaffold.sample_files import write_sample
from paceline.sources.projects import Project, open_project
from paceline.sources.suite_layout import has_benchmarks
from paceline.sources.trees import working_tree
from paceline.stats.paired import noise
from paceline.stats.paired.head_vs_base import ValuePair
from paceline.system.interpreter import Interpreter
from paceline.system.platform import memory, scheduling
from paceline.system.workspace import Workspace, open_workspace

_NOISE_PAIRS = 20
_NOISE_CASES = 10
_ALIGNMENT_PAIRS = 12
_FEWEST_PAIRS = 3


def doctor(options: DoctorOptions) -> Diagnosis:
    """Measure this machine's noise, and how much the placement of compiled code moves each case.

    The budget limits each measurement: one for the noise, and one for each placement.
    """
    progress = options.progress or Progress()
    project = open_project(Path(options.path), False, options.suite_request())
    config = load_config(project.root).with_request(project.request)
    interpreter = project.interpreter(options.python, config.python)
    selection = options.selection(config.tier)
    settings = ComparisonSettings(
        structs.replace(config, budget=parse_duration(options.budget)),
        selection,
        fixed_pairs(_NOISE_PAIRS),
        _NOISE_CASES,
    )
    notes = []
    with tempfile.TemporaryDirectory() as folder, open_workspace(progress) as workspace:
        if not has_benchmarks(project.root, config):
            notes.append("This folder has no benchmarks, so built-in ones were measured.")
            write_sample("noise", Path(folder))
            project = Project(Path(folder).resolve(), None)
        base, head = _prepare_equal_sides(project, interpreter, {}, workspace, progress)
        began = time.monotonic()
        plan = compare_sides(base, head, settings, workspace, progress)
        seconds_for_suite = (time.monotonic() - began) * max(1, len(plan.known) / len(plan.states))
    cases = [
        _case_noise(name, pairs, config.budget / seconds_for_suite)
        for name, pairs in _timed_pairs(plan.states).items()
    ]
    notes += [
        f"{state.case.name} did not run: {failure.cause}"
        for state in plan.states
        if (failure := state.failures.get("head"))
    ]
    if not cases:
        raise MeasurementError(notes[-1] if notes else "too few pairs to tell; raise --budget")
    diagnosis = Diagnosis(
        facilities=_facilities(),
        cases=tuple(cases),
        resolves=statistics.median_high(case.resolves for case in cases),
        threshold=config.threshold,
        budget=config.budget,
        notes=tuple(notes),
    )
    if (
        options.alignment
        and head.built
        and (head.built.wheel is None or binary_checksums(head.built.wheel))
    ):
        settings = structs.replace(settings, goal=fixed_pairs(_ALIGNMENT_PAIRS), most_cases=None)
        return _with_alignment(diagnosis, project, interpreter, settings, progress)
    return diagnosis


def _prepare_equal_sides(
    project: Project,
    interpreter: Interpreter,
    head_env: dict[str, str],
    workspace: Workspace,
    progress: Progress,
) -> list[PreparedSide]:
    """Prepare the working tree as both base and head, the latter with `head_env`."""
    trees = [working_tree(project, role, workspace) for role in ROLES]
    if head_env:  # a fetched wheel was linked elsewhere
        trees = [tree.without_fetch() for tree in trees]
    sources = [SideSource(trees[0], interpreter), SideSource(trees[1], interpreter, head_env)]
    return prepare_sides(sources, True, workspace, progress)


def _timed_pairs(states: Sequence[CaseState]) -> dict[str, Sequence[ValuePair]]:
    """Return the pairs of times of each case that has enough of them, by its name."""
    return {
        state.case.name: state.trials[TIME].pairs
        for state in states
        if TIME in state.trials and len(state.trials[TIME].pairs) >= _FEWEST_PAIRS
    }


def _case_noise(name: str, pairs: Sequence[ValuePair], repeats_in_budget: float) -> CaseNoise:
    """Summarise a case's noise, and the threshold that so many times its pairs would resolve."""
    paired = noise.paired_scatter(pairs)
    return CaseNoise(
        case=name,
        seconds=statistics.median(base for base, _ in pairs),
        pairs=len(pairs),
        unpaired=noise.unpaired_scatter(pairs),
        paired=paired,
        resolves=noise.smallest_threshold(paired, len(pairs) * repeats_in_budget),
    )


def _with_alignment(
    diagnosis: Diagnosis,
    project: Project,
    interpreter: Interpreter,
    settings: ComparisonSettings,
    progress: Progress,
) -> Diagnosis:
    """Rebuild head with its code moved by several offsets, and add how far the times spread."""
    placements: dict[str, list[Sequence[ValuePair]]] = {}
    current: dict[str, float] = {}
    for size in PADDINGS:
        progress.stage(f"Moving the compiled code by {size} bytes")
        with open_workspace(progress) as workspace:
            flags = padded_link_flags(size, workspace)
            if flags is None:
                return _with_note(
                    diagnosis, "Code alignment was not tried: `cc` makes no ELF objects."
                )
            base, head = _prepare_equal_sides(project, interpreter, flags, workspace, progress)
            wheels = [side.built.wheel for side in (base, head) if side.built and side.built.wheel]
            if wheels and binary_checksums(wheels[0]) == binary_checksums(wheels[1]):
                return _with_note(
                    diagnosis, "Code alignment was not tried: the build ignores LDFLAGS."
                )
            states = compare_sides(base, head, settings, workspace, progress).states
        for name, pairs in _timed_pairs(states).items():
            placements.setdefault(name, []).append(pairs)
        current |= {state.case.name: state.plan.threshold_of(TIME) for state in states}
    spreads = {name: noise.alignment_spread(each) for name, each in placements.items()}
    suggested = {
        name: noise.threshold_above(spread, current[name]) for name, spread in spreads.items()
    }
    return structs.replace(
        diagnosis,
        alignment=spreads,
        suggested_thresholds={name: size for name, size in suggested.items() if size},
    )


def _with_note(diagnosis: Diagnosis, note: str) -> Diagnosis:
    return structs.replace(diagnosis, notes=(*diagnosis.notes, note))


def _facilities() -> tuple[SystemFeature, ...]:
    """Check which of the system's aids to measuring are available here."""
    with memory.fixed_addresses() as fixed:
        return (
            SystemFeature("Pinning to a core", bool(scheduling.cores()), "more pairs are needed"),
            SystemFeature("Matched addresses", fixed, "more pairs are needed"),
            SystemFeature(
                "Scheduler accounting", scheduling.reports_waits(), "disturbed rounds are kept"
            ),
            SystemFeature(
                "Native peak memory", memory.reset_peak(), "only traced allocations are seen"
            ),
        )
