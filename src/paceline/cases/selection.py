"""Selects the cases to measure from those that the sides have, and says why if there are none."""

import math
import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from paceline.cases.listing import Listing
from paceline.config.settings import Config
from paceline.model import own_models
from paceline.model.cases import Case, Selection
from paceline.model.errors import MeasurementError, UnknownCase, suggest_nearest
from paceline.model.naming import normalize_name
from paceline.model.suite_folders import module_name, name_start, split_file
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol

# A keyword that may match the params of a built-in case.
_LIKE_PARAMS = re.compile(
    r"[=,\]]|^(forward|backward|tiny|medium|large|huge|broadcast|strided|training|inference"
    r"|token|batched|leading|integer|generation|b?float\d+|u?int\d+|\d+x[\dx+]+)$"
)


class Selected(Struct, frozen=True):
    """The selected cases, and the files that may have had more if they could be imported."""

    names: list[str]
    unloaded: dict[str, WorkerFailure]  # by file

    def __bool__(self) -> bool:
        return bool(self.names or self.unloaded)


def select(
    listings: Sequence[Listing],
    selection: Selection,
    only: Collection[str] | None = None,
    most: int | None = None,
) -> Selected:
    """Select from one side's listing, or from base's and head's, in the order of the last.

    A case is selected if its definition on either side is. `only` narrows the result to these
    names, and `most` to an evenly spaced sample of that size. A file that head cannot import is
    listed only if base does not tell which cases it has.
    """
    *earlier, last = listings
    included = {n for each in listings for n, c in each.cases.items() if selection.includes(c)}
    ordered = dict.fromkeys(name for each in reversed(listings) for name in each.cases)
    files_with_cases = {case.file for each in earlier for case in each.cases.values()}
    files = [f for f in last.unloaded if f not in files_with_cases and _may_have(f, selection)]

    # Each entry is a name, and the file if it stands for one that cannot be imported.
    entries = [(name, "") for name in ordered if name in included]
    entries += [(placeholder_for(file).name, file) for file in files]
    if only is not None:
        entries = [(name, file) for name, file in entries if name in only]
    if most and entries:
        entries = entries[:: math.ceil(len(entries) / most)]
    return Selected(
        [name for name, file in entries if not file],
        {file: last.unloaded[file] for _, file in entries if file},
    )


def placeholder_for(file: str) -> Case:
    """Return the case under which a file that cannot be imported is reported."""
    return Case(module_name(file), file=file)


def _may_have(file: str, selection: Selection) -> bool:
    """Guess from its name alone whether a file has a selected case."""
    if file.startswith(protocol.SUITE_MARK):  # a built-in suite, which was asked for by name
        return True
    module = normalize_name(module_name(file))
    if selection.excludes(module) or selection.excludes_all_from(name_start(file)):
        return False
    unescaped = (each.removeprefix("^").replace("\\", "") for each in selection.regexes)
    return selection.asks_for(module) or any(
        normalize_name(word).startswith((f"{module}.", f"{module}::"))
        for word in (*selection.keywords, *unescaped)
    )


def may_be_selected(benchmark: str, selection: Selection, has_own_params: bool = False) -> bool:
    """Return whether a built-in benchmark, whose params are not known yet, may be selected.

    `has_own_params` says that the user chose their values, so that any keyword may match them.
    """
    benchmark = normalize_name(benchmark)
    if selection.excludes_all_from(f"{benchmark}["):
        return False
    if has_own_params or selection.regex_may_match_from(f"{benchmark}["):
        return True
    return not selection.asks_for_names or any(
        benchmark.endswith(word.partition("[")[0])
        if "[" in word
        else word in benchmark or _LIKE_PARAMS.search(word)
        for word in map(normalize_name, selection.keywords)
    )


def require_each_request_met(
    listings: Sequence[Listing], selection: Selection, config: Config, others: Sequence[str] = ()
) -> None:
    """Raise if one of several `-k` and `--regex` matches no name, or a named model is missing.

    A mistyped one would otherwise leave its cases unmeasured, and the gate would pass. `others` are
    the names of cases that no listing has.
    """
    for missing in listings[-1].left_out:
        if missing.benchmark.startswith(f"{own_models.SUITE}."):
            raise MeasurementError(
                f"cannot load {missing.benchmark}, since {missing.reason}; correct its name in "
                "--model or the config"
            )
    if any(each.unloaded for each in listings):  # its case may be in one of those files
        return
    names = [*others, *(name for each in listings for name in (*each.cases, *each.known))]
    names += (case.file for each in listings for case in each.cases.values() if case.program)
    names += (left.benchmark for each in listings for left in each.left_out)
    requests = [Selection(keywords=(each,)) for each in selection.keywords]
    for request in requests + [Selection(regexes=(each,)) for each in selection.regexes]:
        if not any(map(request.asks_for, names)):
            raise nothing_selected(listings[-1], request, config)


def nothing_selected(listing: Listing, selection: Selection, config: Config) -> MeasurementError:
    """Return the error that says why a listing has no selected case, and what to try."""
    cases = list(listing.cases.values())
    asked = [case for case in cases if selection.asks_for(case.name)]
    named = [case for case in cases if selection.names(case.name)]
    # What is excluded may not even have been listed.
    if selection.excluding_flags() and not named and (asked or not selection.asks_for_names):
        return MeasurementError(
            f"found no benchmark, since {selection.describe_exclusions()} leaves out every "
            "selected one; exclude less"
        )
    if listing.left_out and not cases:
        first = listing.left_out[0]
        return MeasurementError(
            f"found no benchmark: {first.benchmark} is left out, since {first.reason}"
        )
    if config.suites and not (listing.known or cases or listing.unloaded):
        return MeasurementError(f"{config.suites[0]} has no benchmark in the tier {selection.tier}")
    if listing.known and not (cases or selection.asks_for_names):
        return MeasurementError(
            f"{config.suites[0]} has no benchmark of the level {selection.level}"
        )
    may_have_skipped_files = selection.regexes or selection.excluding_flags()
    if not (cases or listing.unloaded or listing.known or may_have_skipped_files):
        return MeasurementError(
            f"found no benchmark; put a function marked @paceline.benchmark in "
            f"{config.benchmarks}/bench_NAME.py, or a [commands.NAME] table in paceline.toml, "
            "or pass --suite. asv and pytest-benchmark suites are found as they are, and "
            "`paceline hunt` needs no benchmark"
        )
    if not named:
        benchmarks = listing.known | {case.benchmark for case in cases}
        names = benchmarks | {benchmark.split(".")[-1] for benchmark in benchmarks}
        hint = "`paceline list` shows the names"
        if selection.keywords:
            hint = _keyword_hint(selection.keywords[0], names | listing.cases.keys()) or (
                suggest_nearest(selection.keywords[0], names, hint)
            )
        elif any(selection.regexes[0] in case.name for case in cases):
            hint = "brackets have a meaning in a regular expression, so use -k for plain text"
        if selection.excluding_flags():
            hint = f"{selection.describe_exclusions()} may have left it out; otherwise {hint}"
        for file, failure in list(listing.unloaded.items())[:1]:
            hint = f"it may be in {split_file(file)[1]} ({failure.cause})"
        error_type = MeasurementError if listing.unloaded else UnknownCase
        return error_type(f"found no benchmark {selection.describe_request()}; {hint}")
    flags = sorted({f"--tier {case.tier} --level {case.level}" for case in named})
    return MeasurementError(f"found no benchmark of this tier and level; try {flags[0]}")


def _keyword_hint(keyword: str, names: Collection[str]) -> str:
    """Say how to correct a `-k` that was written as for pytest, or return an empty string."""
    if re.search(r"\s(or|and)\s|^not\s", keyword):
        return "-k takes plain text, so repeat it for `or`, and use --exclude for `not`"
    matches = (re.search(re.escape(keyword), name, re.IGNORECASE) for name in sorted(names))
    found = next((each[0] for each in matches if each and each[0] != keyword), "")
    return found and f"capital letters matter, so did you mean {found!r}?"
