"""What a side has to measure, or why it has nothing."""

import msgspec

from paceline.config.settings import Config
from paceline.model.cases import Case, Selection
from paceline.model.errors import MeasurementError, UnknownCase, suggestion
from paceline.model.listing import LeftOut
from paceline.model.suite_folders import split_file
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol


class Listing(msgspec.Struct):
    cases: dict[str, Case] = {}  # by name
    unloaded: dict[str, WorkerFailure] = {}  # by file
    left_out: list[LeftOut] = []
    known: set[str] = set()  # the benchmarks of built-in suites, selected or not

    def add_commands(self, config: Config) -> None:
        self.cases.update({case.name: case for case in config.commands})


def while_importing(trouble: WorkerFailure) -> WorkerFailure:
    if trouble.kind != protocol.RAISED:
        return trouble
    way_out = "; raise import_timeout in the config" * trouble.timed_out
    cause = f"failed to import: {trouble.cause}{way_out}"
    return msgspec.structs.replace(trouble, cause=cause, in_import=True)


def nothing_selected(listing: Listing, selection: Selection, config: Config) -> MeasurementError:
    cases = list(listing.cases.values())
    named = [case for case in cases if selection.names(case.name)]
    for reason in listing.left_out[:1] if not cases else ():
        return MeasurementError(
            f"found no benchmark: {reason.benchmark} is left out, since {reason.reason}"
        )
    if config.suites and not (listing.known or cases or listing.unloaded):
        return MeasurementError(f"{config.suites[0]} has no benchmark in the tier {selection.tier}")
    if listing.known and not (cases or selection.keywords):
        return MeasurementError(
            f"{config.suites[0]} has no benchmark of the level {selection.level}"
        )
    if not (cases or listing.unloaded or listing.known):
        return MeasurementError(
            f"found no benchmark; put a function marked @paceline.benchmark in "
            f"{config.benchmarks}/bench_NAME.py, or a [commands.NAME] table in paceline.toml, "
            "or pass --suite. asv and pytest-benchmark suites are found as they are"
        )
    if not named:
        benchmarks = listing.known | {case.benchmark for case in cases}
        names = benchmarks | {benchmark.split(".")[-1] for benchmark in benchmarks}
        keyword = selection.keywords[0]
        way_out = suggestion(keyword, names, "`paceline list` shows the names")
        for file, trouble in list(listing.unloaded.items())[:1]:
            way_out = f"it may be in {split_file(file)[1]} ({trouble.cause})"
        kind = MeasurementError if listing.unloaded else UnknownCase
        return kind(f"found no benchmark with {keyword!r} in its name; {way_out}")
    kinds = sorted({f"--tier {case.tier} --level {case.level}" for case in named})
    return MeasurementError(f"found no benchmark of this tier and level; try {kinds[0]}")
