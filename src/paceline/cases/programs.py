"""Runs programs that time themselves, and lists each benchmark that one reports as a case."""

import base64
import os
import statistics
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec import Struct, structs

from paceline.cases.commands import invocation
from paceline.cases.listing import Listing
from paceline.formats.reading import read_results
from paceline.formats.records import Result
from paceline.formats.registry import registry
from paceline.model.cases import ANY_FORMAT, Case, Program, Selection
from paceline.model.errors import UsageError
from paceline.model.metrics import Metric
from paceline.model.naming import case_name
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace
from paceline.worker import protocol

_NOT_REPORTED = WorkerFailure(protocol.MISSING, "is not reported on this side")


class ProgramReport(Struct):
    """The results that one run of a program reported."""

    cases: dict[str, list[Result]] = {}  # by name
    failure: WorkerFailure | None = None  # of any case that it does not mention

    def values_of(self, name: str) -> dict[Metric, float] | WorkerFailure:
        """Return a case's median value for each metric, or the reason why it has none."""
        results = self.cases.get(name)
        if results is None:
            return self.failure or _NOT_REPORTED
        for result in results:
            if result.failure:
                kind = protocol.SKIPPED if result.skipped else protocol.RAISED
                return WorkerFailure(kind, result.failure)
        samples: dict[Metric, list[float]] = {}
        for result in results:
            metric = Metric(result.metric, result.unit, result.better)
            samples.setdefault(metric, []).extend(result.samples)
        # However many repetitions a process makes, it is one piece of evidence.
        return {metric: statistics.median(each) for metric, each in samples.items()}


def run_program(worker: Worker, case: Case) -> ProgramReport:
    """Have the worker run a case's program once, and parse what it reports.

    Raises `WorkerError` if the program cannot be run or times out. Other failures are in the
    report.
    """
    program = case.program
    assert program is not None
    arguments = invocation(structs.replace(case, params=program.params), worker.side)
    output = program.output and os.path.join(arguments["cwd"], program.output)
    reply = worker.ask("report", case.timeout, **arguments, output=output)
    private = f"{worker.side.to_remote(worker.side.root)}{os.sep}"
    ended, detail = reply["ended"], reply["tail"].replace(private, "")
    try:
        results = _parse_results(reply["content"], program, Path(output) if output else None)
    except UsageError as error:
        return ProgramReport(failure=WorkerFailure(protocol.RAISED, ended or str(error), detail))
    report = ProgramReport(failure=WorkerFailure(protocol.RAISED, ended, detail) if ended else None)
    # `go test` exits with 1 for one failed benchmark. With none to blame, all are in doubt.
    if not ended or any(result.failure and not result.skipped for result in results):
        for result in results:
            params = {**result.params, **program.params}
            name = case_name(result.benchmark, params)
            report.cases.setdefault(name, []).append(structs.replace(result, params=params))
    return report


def _parse_results(content: bytes | None, program: Program, path: Path | None) -> list[Result]:
    """Parse a program's output, given in base64. Raises `UsageError` if it has no results."""
    if content is None:
        raise UsageError(f"the command did not write {program.output or '{output}'}")
    forced = None if program.format == ANY_FORMAT else program.format
    error_prefix = f"cannot read {program.output or 'its output'}"
    results = read_results(base64.b64decode(content), path, forced, error_prefix).results
    if not results:
        raise UsageError(f"{error_prefix}: it has no values")
    return results


def expand_programs(
    listings: Sequence[Listing],
    sides: Sequence[Side],
    selection: Selection,
    workspace: Workspace,
    progress: Progress,
    only: Collection[str] | None,
    adapt_base_command: Callable[[Case], Case] | None,
) -> None:
    """Run each program that may be selected once, and list the cases that it reports instead.

    A program that is not asked for by name is skipped once the wanted cases are found elsewhere.
    """
    programs = [{n: case for n, case in each.cases.items() if case.program} for each in listings]
    others = {name for each in listings for name, case in each.cases.items() if not case.program}
    keywords_name_others = (
        bool(selection.keywords) and others.issuperset(selection.keywords) and not selection.regexes
    )
    under_any_name = structs.replace(selection, keywords=(), regexes=())
    for name in dict.fromkeys(name for each in programs for name in each):
        has_all = only is not None and all(any(n in e.cases for e in listings) for n in only)
        if (has_all or keywords_name_others) and not selection.names(name):
            continue
        if not any(name in each and under_any_name.includes(each[name]) for each in programs):
            continue
        progress.stage(f"Running {name}, to find its benchmarks")
        for listing, side, declared in zip(listings, sides, programs, strict=True):
            if case := declared.get(name):
                if adapt_base_command and side.role == "base":
                    case = adapt_base_command(case)
                report = _run_in_new_worker(case, side, workspace)
                _list_reported_cases(declared[name], report, listing)


def _run_in_new_worker(case: Case, side: Side, workspace: Workspace) -> ProgramReport:
    """Run a program in a worker of its own, after checking the format that the config names."""
    assert case.program is not None
    if case.program.format != ANY_FORMAT:
        try:
            registry().named(case.program.format)
        except UsageError as error:
            raise UsageError(f"the config: commands.{case.benchmark}.format: {error}") from None
    worker = Worker(side, 0, workspace)
    try:
        return run_program(worker, case)
    except WorkerError as error:
        return ProgramReport(failure=error.failure)
    finally:
        worker.close()


def _list_reported_cases(declared: Case, report: ProgramReport, listing: Listing) -> None:
    """Replace a program in the listing by the cases that it reported.

    Those have the program's name as their `file`, and a failure is listed like that of an import.
    """
    del listing.cases[declared.name]
    if report.failure:
        listing.unloaded[declared.name] = report.failure
    for name, (first, *_) in report.cases.items():
        if name in listing.cases:
            raise UsageError(
                f"the command {declared.name} reports {name}, which another benchmark is named "
                f'too; tell them apart with params, such as {{ variant = "{declared.benchmark}" }}'
            )
        listing.cases[name] = structs.replace(
            declared, benchmark=first.benchmark, params=first.params, file=declared.name
        )
