"""Finds each side's cases, by importing its benchmark files in a worker."""

import contextlib
from collections.abc import Sequence

import msgspec

from paceline.measure.derivation import derive
from paceline.measure.listing import Listing, while_importing
from paceline.measure.workers import Trouble, Worker, WorkerTrouble
from paceline.model.cases import Case, Selection
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.model.units import parse_threshold
from paceline.project.contents import files_below
from paceline.project.workspace import Workspace
from paceline.worker import protocol
from paceline.worker.roots import is_benchmark_file


def benchmark_files(side: Side) -> list[str]:
    names = files_below(side.suite_folder) if side.own_benchmarks else ()
    return sorted(filter(is_benchmark_file, names))


def module_name(file: str) -> str:
    return file.removeprefix(protocol.SUITE_MARK).removesuffix(".py").replace("/", ".")


def discover(
    sides: Sequence[Side],
    selection: Selection,
    workspace: Workspace,
    progress: Progress,
    probe: bool = True,
) -> list[Listing]:
    """Of built-in suites, only what may be selected. Without `probe`, no model or kernel is run."""
    listings = _from_files(sides, workspace)
    for suite in dict.fromkeys(name for side in sides for name in side.suites):
        progress.stage(f"Finding the cases of {suite}")
        having = [
            (side, listing)
            for side, listing in zip(sides, listings, strict=True)
            if suite in side.suites
        ]
        derive(suite, having, selection, probe, workspace)
    return listings


def _from_files(sides: Sequence[Side], workspace: Workspace) -> list[Listing]:
    files = [benchmark_files(side) for side in sides]
    sources = (
        side.suite_folder / n for side, names in zip(sides, files, strict=True) for n in names
    )
    # Importing such a file may already load a model of which only one copy fits.
    if len(sides) > 1 and any(
        path.is_file() and b"exclusive" in path.read_bytes() for path in sources
    ):
        return [_from_files([side], workspace)[0] for side in sides]
    listings = [Listing() for _ in sides]
    workers: dict[int, Worker] = {}
    with contextlib.ExitStack() as running:
        for file in sorted(set().union(*files)):
            having = [index for index, names in enumerate(files) if file in names]
            for index in having:
                if index not in workers or not workers[index].alive:
                    workers[index] = Worker(sides[index], 0, workspace)
                    running.callback(workers[index].close)
                workers[index].send_load(file)
            busy = [workers[index] for index in having]
            for index in having:
                _collect(busy.pop(0), busy, file, listings[index])
    return listings


def _collect(worker: Worker, busy: Sequence[Worker], file: str, listing: Listing) -> None:
    try:
        for fields in worker.receive(worker.side.import_timeout, busy)["cases"]:
            thresholds = {key: parse_threshold(text) for key, text in fields["thresholds"].items()}
            case = msgspec.convert({**fields, "thresholds": thresholds}, Case)
            listing.cases[case.name] = case
    except WorkerTrouble as failure:
        listing.unloaded[file] = while_importing(failure.trouble)
    except UsageError as error:
        listing.unloaded[file] = while_importing(Trouble(protocol.RAISED, str(error)))
