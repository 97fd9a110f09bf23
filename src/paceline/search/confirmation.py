"""Confirms suspects by the gate's own experiment, on fresh pairs that are confined too.

All suspects are judged in one experiment, so its chance of a false block is that of a false finding
in the whole search, however many calls were screened.
"""

from collections.abc import Sequence

from msgspec import structs

from paceline.measure import outcomes
from paceline.measure.case_plan import CasePlan, MeasurementGoal
from paceline.measure.case_state import CaseState
from paceline.measure.hosts import ProcessHost, Sides
from paceline.measure.scheduler import Scheduler
from paceline.model.cases import Case
from paceline.model.findings import CRASH, HANG, Finding
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.model.progress import UNKNOWN, Forecast, Progress
from paceline.model.results import Result, Verdict
from paceline.model.sides import Side
from paceline.model.suite_folders import SuiteFolder
from paceline.search import scripts
from paceline.search.programs import Program, write_program
from paceline.search.samples import Suspect
from paceline.system.workspace import Workspace
from paceline.worker import protocol

HANG_SECONDS = 10.0
_LONGEST_INPUT = 160  # characters


def host_for(sides: Sequence[Side], workspace: Workspace) -> ProcessHost:
    base, head = sides
    return ProcessHost(Sides(base, base, head, (base, head)), workspace)


class _Counting(Progress):
    """Passes on the count of decided cases, but not their generated names."""

    def __init__(self, progress: Progress, functions: dict[str, str]) -> None:
        self._progress, self._functions = progress, functions

    def step(self, text: str, forecast: Forecast = UNKNOWN) -> None:
        self._progress.step("Confirming the suspects", forecast)

    def detail(self, text: str) -> None:
        self._progress.detail(text)

    def measuring(self, decided: int, total: int, case: str) -> None:
        self._progress.measuring(decided, total, self._functions[case])


def confirm(
    suspects: Sequence[Suspect],
    sides: Sequence[Side],
    threshold: float,
    workspace: Workspace,
    progress: Progress,
) -> tuple[list[Finding], list[Suspect]]:
    """Return the findings, and the suspects that were still undecided when the time ran out."""
    folder = workspace.scratch / "suspects"
    folder.mkdir()
    states = []
    for number, suspect in enumerate(suspects):
        call, file = suspect.sample.call, f"suspect{number}.py"
        code = write_program(call).source
        function = scripts.benchmark_function("measured", code, call.is_fresh, "benchmark")
        source = scripts.benchmark_file([code], [function], "A suspect.")
        (folder / file).write_text(source, encoding="utf-8", errors="backslashreplace")
        is_memory = suspect.metric == PEAK_MEMORY.name
        case = Case(f"suspect{number}.measured", file=file, timeout=HANG_SECONDS, memory=is_memory)
        goal = MeasurementGoal([PEAK_MEMORY.name if is_memory else TIME.name])
        thresholds = {"*": threshold, PEAK_MEMORY.name: threshold}
        states.append(CaseState(CasePlan(case, case, thresholds, threshold, goal)))
    files = dict.fromkeys((state.case.file for state in states), protocol.OWN)
    folders = {"": SuiteFolder(folder, files, "paceline_suspects")}
    host = host_for(
        [structs.replace(side, folders=folders, served="") for side in sides], workspace
    )
    both = list(zip(suspects, states, strict=True))
    names = {state.case.name: suspect.sample.call.function for suspect, state in both}
    seconds = workspace.seconds_left() or 0.0
    Scheduler(states, host, seconds, _Counting(progress, names), may_be_accepted=True).run()
    findings, undecided = [], []
    for suspect, state in both:
        results = outcomes.results_of(state, ())
        timed_out = any(each and each.timed_out for each in state.failures.values())
        if finding := next(filter(None, (_finding(suspect, r, timed_out) for r in results)), None):
            findings.append(finding)
        elif any(r.gap and (r.ratio is None or r.ratio > 1 + threshold) for r in results):
            undecided.append(suspect)
    return findings, undecided


def _finding(suspect: Suspect, result: Result, timed_out: bool) -> Finding | None:
    """Return the finding that the gate's result confirms, if it confirms one."""
    call, failure = suspect.sample.call, result.failure
    metric, cause = suspect.metric, suspect.cause
    if failure is not None and failure.side == "head":
        # The same has to have happened in the search, since cases share a process here.
        if not (suspect.sample.head.is_too_slow if timed_out else suspect.metric == CRASH):
            return None
        metric = HANG if timed_out else CRASH
        cause = f"no result within {HANG_SECONDS:.0f} s" if timed_out else failure.cause
    elif result.verdict is not Verdict.REGRESSED or result.metric != metric:
        return None
    program = write_program(call)
    return Finding(
        function=call.function,
        metric=metric,
        ratio=result.ratio,
        interval=result.interval,
        script="",
        call=program.summary,
        input=scripts.describe_input(call) or _short_set_up(program),
        code=program.source,
        base=result.base,
        head=result.head,
        pairs=result.pairs,
        needs=suspect.needs,
        growth=suspect.growth,
        cause=cause,
        fresh_input=call.is_fresh,
    )


def _short_set_up(program: Program) -> str:
    """Return the statements that make an input without data, if they fit on a line."""
    text = "; ".join(program.statements)
    return text if len(text) < _LONGEST_INPUT and "\n" not in text else ""


def grouped(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Sort findings worst first, number their causes, and keep one for each function and cause."""
    groups: dict[object, int] = {}
    seen: set[object] = set()
    kept: list[Finding] = []
    for each in sorted(findings, key=lambda each: -(each.ratio or float("inf"))):
        has_cause = each.cause and each.metric == TIME.name
        cause = each.cause if has_cause else (each.function, each.metric)
        group = groups.get(cause, len(groups) + 1)
        # A second input for one function is news only if it needs something else.
        needs = tuple(need for need in each.needs if not need.startswith("from "))
        keys = (each.function, group), (each.function, each.metric, needs)
        if not seen.intersection(keys):
            groups[cause] = group
            seen.update(keys)
            kept.append(structs.replace(each, group=group))
    return tuple(kept)
