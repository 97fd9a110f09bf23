"""Finds each side's cases. Every command that needs cases gets them from `discover`."""

import functools
import time
from collections.abc import Callable, Collection, Sequence

import msgspec

from paceline.cases.built_in import find_built_in_cases
from paceline.cases.definitions import Definitions, definitions_of
from paceline.cases.file_filter import files_to_import
from paceline.cases.listing import Listing, as_import_failure
from paceline.cases.programs import expand_programs
from paceline.config.settings import Config
from paceline.formats.tool_units import parse_tool_unit
from paceline.model.cases import Case, Selection
from paceline.model.directions import implied_direction
from paceline.model.errors import BudgetEnded, MeasurementError, UsageError
from paceline.model.metrics import Metric
from paceline.model.naming import normalize_name
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.model.suite_folders import SuiteFolder, file_in
from paceline.model.units import parse_threshold
from paceline.system.worker_process import Worker, WorkerError, WorkerFailure
from paceline.system.workspace import Workspace
from paceline.worker import protocol


def discover(
    sides: Sequence[Side],
    configs: Sequence[Config],
    selection: Selection,
    workspace: Workspace,
    progress: Progress,
    *,
    probe: bool = True,
    only: Collection[str] | None = None,
    adapt_base_command: Callable[[Case], Case] | None = None,
    keep_workers: dict[str, list[Worker]] | None = None,
) -> list[Listing]:
    """List each side's cases: of its files, its built-in suites, its commands and its programs.

    `configs` has each side's own config. `selection` and `only`, the names that the caller wants,
    serve to skip costly work, so the listings may have other cases too; `select` leaves those out.

    Without `probe`, no built-in model or kernel is run. `adapt_base_command` rewrites a program's
    command before base runs it. `keep_workers` is given the workers of the first folder, by
    that folder's key, so that a pair can take them over.
    """
    listings, wanted = [Listing() for _ in sides], _wanted_files(sides, selection, progress)
    both = list(zip(sides, listings, strict=True))
    for key in sorted({key for side in sides for key in side.folders}):
        serving = [(side.serving(key), listing) for side, listing in both if key in side.folders]
        workers = _load_folder(serving, wanted, workspace)
        if keep_workers == {} and len(workers) == len(sides):
            keep_workers[key] = workers
        else:
            for worker in workers:
                worker.close()
    for suite in dict.fromkeys(name for side in sides for name in side.suites):
        progress.stage(f"Finding the cases of {suite}")
        with_suite = [(side, listing) for side, listing in both if suite in side.suites]
        find_built_in_cases(suite, with_suite, selection, probe, workspace)
    for (side, listing), config in zip(both, configs, strict=True):
        if side.case_timeout:
            listing.cases = {n: _given_time(c, side.case_timeout) for n, c in listing.cases.items()}
        listing.cases |= {case.name: case for case in config.commands}
    expand_programs(listings, sides, selection, workspace, progress, only, adapt_base_command)
    return listings


def _given_time(case: Case, seconds: float) -> Case:
    """Return the case with time limits of at least `seconds`."""
    return msgspec.structs.replace(
        case, timeout=max(case.timeout, seconds), cache_timeout=max(case.cache_timeout, seconds)
    )


def _wanted_files(sides: Sequence[Side], selection: Selection, progress: Progress) -> set[str]:
    """Return the benchmark files that may have a selected case on any side.

    A repository that could not be fetched is an error if it may have one, and else a warning.
    """
    for folder in sides[-1].folders.values():
        if folder.problem:
            if _may_select_from(folder, selection):
                raise MeasurementError(folder.problem)
            progress.warn(folder.problem)
    return set().union(*(files_to_import(side.folders, selection) for side in sides))


def _may_select_from(folder: SuiteFolder, selection: Selection) -> bool:
    """Return whether cases of another repository may be selected, judging by its prefix."""
    prefix = normalize_name(folder.prefix)
    return not selection.excludes_all_from(prefix) and (
        selection.asks_for(prefix)
        or selection.regex_may_match_from(prefix)
        or any(normalize_name(keyword).startswith(prefix) for keyword in selection.keywords)
    )


def _load_folder(
    sides: Sequence[tuple[Side, Listing]], wanted: Collection[str], workspace: Workspace
) -> list[Worker]:
    """Import a folder's wanted files in one worker for each side, and list their cases.

    Return the workers, which are still running.
    """
    folders = [side.folders[side.served] for side, _ in sides]
    key = sides[0][0].served
    files = [{name for name in each.files if file_in(key, name) in wanted} for each in folders]
    sources = (each.path / n for each, names in zip(folders, files, strict=True) for n in names)
    # Importing such a file may already load a model of which only one copy fits.
    if len(sides) > 1 and any(
        path.is_file() and b"exclusive" in path.read_bytes() for path in sources
    ):
        for side in sides:
            for worker in _load_folder([side], wanted, workspace):
                worker.close()
        return []
    definitions = [functools.cache(functools.partial(definitions_of, each)) for each in folders]
    workers: dict[int, Worker] = {}
    workspace.progress.step("Importing the benchmark files")
    every_file = sorted(set().union(*files))
    for name in workspace.progress.count(every_file, len(every_file)):
        with_file = [index for index, names in enumerate(files) if name in names]
        began = time.monotonic()
        for index in with_file:
            if index not in workers or not workers[index].alive:
                workers[index] = Worker(sides[index][0], 0, workspace)
                workspace.exit_stack.callback(workers[index].close)
            workers[index].send_load(file_in(key, name))
        busy = [workers[index] for index in with_file]
        try:
            for index in with_file:
                _receive_cases(busy.pop(0), busy, name, sides[index][1], definitions[index])
        except BudgetEnded:
            raise BudgetEnded(f"the budget ran out while {name} was being imported") from None
        for index in with_file:
            if file_in(key, name) not in sides[index][1].unloaded:
                workers[index].loaded[file_in(key, name)] = time.monotonic() - began
    return list(workers.values())


def _tracked_metric(benchmark: str, name: str, unit: str) -> Metric:
    """Return the metric of an asv benchmark that gives a value, as importing its results would.

    Lower is better, unless the names say otherwise.
    """
    base, scale = parse_tool_unit(unit)
    better = implied_direction(name, base, benchmark) or "lower"
    return Metric(name, base if scale == 1 else unit, better)


def _receive_cases(
    worker: Worker,
    busy: Sequence[Worker],
    name: str,
    listing: Listing,
    definitions: Callable[[], Definitions],
) -> None:
    """Wait for the worker to import the file `name`, and list its cases or its failure."""
    file = file_in(worker.side.served, name)
    try:
        reply = worker.receive(worker.side.import_timeout, busy)
        listing.modules = list(dict.fromkeys([*listing.modules, *reply["modules"]]))
        listing.import_seconds = max(listing.import_seconds, reply["seconds"])
        for fields in reply["cases"]:
            thresholds = {k: parse_threshold(v) for k, v in fields.get("thresholds", {}).items()}
            if worker.side.served or "source_names" in fields:
                names = fields.get("source_names") or [fields["benchmark"].rpartition(".")[2]]
                fields["definition"] = definitions().fingerprint_of_names(name, tuple(names))
            if not isinstance(fields.get("check_outputs"), bool | None):
                fields["check_outputs"] = parse_threshold(fields["check_outputs"])
            if "metric" in fields:
                fields["metric"] = _tracked_metric(fields["benchmark"], *fields["metric"])
            case = msgspec.convert({**fields, "file": file, "thresholds": thresholds}, Case)
            listing.cases[case.name] = case
    except WorkerError as error:
        listing.unloaded[file] = as_import_failure(error.failure)
    except UsageError as error:
        listing.unloaded[file] = as_import_failure(WorkerFailure(protocol.RAISED, str(error)))
