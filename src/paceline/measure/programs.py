"""Commands that time themselves. Each benchmark that one reports is a case of its own."""

import base64
import os
import statistics
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from paceline.cases.listing import Listing
from paceline.formats.reading import read_results
from paceline.formats.records import Result
from paceline.formats.registry import registry
from paceline.measure.commands import invocation
from paceline.measure.readings import Reading
from paceline.model.cases import ANY_FORMAT, Case, Program, Selection
from paceline.model.errors import UsageError
from paceline.model.metrics import Metric
from paceline.model.naming import case_name
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace
from paceline.worker import protocol

_UNREPORTED = WorkerFailure(protocol.MISSING, "is not reported on this side")


class _Report(Struct):
    """What one run of a program said."""

    cases: dict[str, list[Result]] = {}  # by name
    trouble: WorkerFailure | None = None  # of the cases that it does not mention

    def values(self, name: str) -> dict[Metric, float] | WorkerFailure:
        results = self.cases.get(name)
        if results is None:
            return self.trouble or _UNREPORTED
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


class Reports:
    """Serves all of a program's cases from one run on each side of a pair."""

    def __init__(self, head_first: bool = False) -> None:
        self._head_first = head_first
        self._reports: dict[tuple[str, bytes], _Report] = {}

    @property
    def have_run(self) -> bool:
        return bool(self._reports)

    def read(self, workers: Sequence[Worker], cases: Sequence[Case]) -> Reading:
        """`cases` has each side's definition."""
        sides = list(zip(workers, cases, strict=True))
        found = {}
        for worker, case in sides[:: -1 if self._head_first else 1]:
            values = self._report(worker, case).values(case.name)
            if isinstance(values, WorkerFailure):
                raise WorkerError(worker.side.role, values)
            found[worker] = values
        return Reading([found[worker] for worker in workers])

    def _report(self, worker: Worker, case: Case) -> _Report:
        key = worker.side.role, msgspec.json.encode(case.command)
        if key not in self._reports:
            try:
                self._reports[key] = _run(worker, case)
            except WorkerError as failure:
                self._reports[key] = _Report(trouble=failure.trouble)
                raise
        return self._reports[key]


def _run(worker: Worker, case: Case) -> _Report:
    program = case.program
    assert program is not None
    terms = invocation(structs.replace(case, params=program.params), worker.side)
    output = program.output and os.path.join(terms["cwd"], program.output)
    reply = worker.ask("report", case.timeout, **terms, output=output)
    private = f"{worker.side.there(worker.side.root)}{os.sep}"
    ended, detail = reply["ended"], reply["tail"].replace(private, "")
    try:
        results = _results(reply["content"], program, Path(output) if output else None)
    except UsageError as error:
        return _Report(trouble=WorkerFailure(protocol.RAISED, ended or str(error), detail))
    report = _Report(trouble=WorkerFailure(protocol.RAISED, ended, detail) if ended else None)
    # `go test` exits with 1 for one failed benchmark. With none to blame, all are in doubt.
    if not ended or any(result.failure and not result.skipped for result in results):
        for result in results:
            own = structs.replace(result, params={**result.params, **program.params})
            report.cases.setdefault(case_name(own.benchmark, own.params), []).append(own)
    return report


def _results(content: bytes | None, program: Program, path: Path | None) -> list[Result]:
    if content is None:
        raise UsageError(f"the command did not write {program.output or '{output}'}")
    forced = None if program.format == ANY_FORMAT else program.format
    what = f"cannot read {program.output or 'its output'}"
    results = read_results(base64.b64decode(content), path, forced, what).results
    if not results:
        raise UsageError(f"{what}: it has no values")
    return results


def expand_programs(
    listings: Sequence[Listing],
    sides: Sequence[Side],
    selection: Selection,
    workspace: Workspace,
    progress: Progress,
    only: Collection[str] | None = None,
    on_base: Callable[[Case], Case] | None = None,
) -> None:
    """Runs each program that may be selected once, and lists what it reports in its place.

    With `only`, no more are run once those cases are found. `on_base` adapts base's command.
    """
    declared = [{n: case for n, case in each.cases.items() if case.program} for each in listings]
    others = {name for each in listings for name, case in each.cases.items() if not case.program}
    is_elsewhere = bool(selection.keywords) and others.issuperset(selection.keywords)
    any_name = structs.replace(selection, keywords=())
    for name in dict.fromkeys(name for each in declared for name in each):
        found = only is not None and all(any(n in e.cases for e in listings) for n in only)
        if (found or is_elsewhere) and not selection.names(name):
            continue
        if not any(name in each and any_name.includes(each[name]) for each in declared):
            continue
        progress.stage(f"Running {name}, to find its benchmarks")
        for listing, side, own in zip(listings, sides, declared, strict=True):
            if name in own:
                adapted = on_base(own[name]) if on_base and side.role == "base" else own[name]
                _replace(own[name], _first_report(adapted, side, workspace), listing)


def _first_report(case: Case, side: Side, workspace: Workspace) -> _Report:
    assert case.program is not None
    if case.program.format != ANY_FORMAT:
        try:
            registry().named(case.program.format)
        except UsageError as error:
            raise UsageError(f"the config: commands.{case.benchmark}.format: {error}") from None
    worker = Worker(side, 0, workspace)
    try:
        return _run(worker, case)
    except WorkerError as failure:
        return _Report(trouble=failure.trouble)
    finally:
        worker.close()


def _replace(declared: Case, report: _Report, listing: Listing) -> None:
    """The program stands to its cases as a benchmark file does."""
    del listing.cases[declared.name]
    if report.trouble:
        listing.unloaded[declared.name] = report.trouble
    for name, (first, *_) in report.cases.items():
        if name in listing.cases:
            raise UsageError(
                f"the command {declared.name} reports {name}, which another benchmark is named "
                f'too; tell them apart with params, such as {{ variant = "{declared.benchmark}" }}'
            )
        listing.cases[name] = structs.replace(
            declared, benchmark=first.benchmark, params=first.params, file=declared.name
        )
