"""Go's benchmark format, as `go test -bench` prints it, with or without `-json`."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec import structs

from paceline.formats.format import Format, detect_in_documents, has_keys
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.formats.tool_fields import (
    parse_commit_hash,
    parse_optional_date,
    split_name_and_params,
)
from paceline.formats.tool_units import parse_tool_unit
from paceline.model.metrics import Direction
from paceline.model.runs import Environment

_NAME = r"Benchmark(?![a-z])\S*"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|NaN|Inf)"
_SIGNATURE = (
    rf"^[ \t]*(?:{_NAME}[ \t]+\d+[ \t]+{_NUMBER} \S+/\S|\d+\t *{_NUMBER} ns/op|--- FAIL: {_NAME})"
)
_FIGURES = re.compile(rf"\d+((?:\s+{_NUMBER}\s+[^\s\d]\S*)+)")
_SETTING = re.compile(r"(pkg|goos|goarch|cpu|commit|commit-time):\s+(.*)")
_END = re.compile(r"(?:ok|FAIL)\s+(\S+)\s+(?:[\d.]+s|\(cached\))(?:\s.*)?|PASS|FAIL")
_PARAM = re.compile(r"([^=,]+)=([^=]*)")
_SUFFIX = re.compile(r"(.+)-([2-9]|[1-9]\d{1,3})")
_MAX_PROCESSORS = 512
_METRICS: dict[str, tuple[str, str]] = {
    "ns/op": ("time", "ns"),
    "sec/op": ("time", "s"),
    "MB/s": ("bandwidth", "MB/s"),
    "B/op": ("allocated_bytes", "B"),
    "allocs/op": ("allocations", "count"),
}


class _LogReader:
    """Reads `go test` output, keeping track of the current package, machine and process."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._settings: dict[str, str] = {}
        self._origins: dict[tuple[str, ...], Origin] = {}
        self._directions: dict[str, Direction] = {}
        self._process = 0
        self._started = ""  # what a benchmark prints comes between its name and its figures
        self._pending: list[Result] = []  # Go before 1.9 names the package only at the end

    def read(self, lines: Iterable[tuple[int, str]]) -> Iterator[Result]:
        """Yield the results in numbered lines, with the package in each benchmark's name."""
        found = list(self._read_with_packages(lines))
        # A parent that fails is named with no suffix, so failures are no evidence.
        measured = {result.benchmark for _, result in found if not result.failure}
        counts = _processor_counts(measured or {result.benchmark for _, result in found})
        for package, result in found:
            name, params = _parse_case_name(result.benchmark, counts)
            yield structs.replace(result, benchmark=f"{package}.{name}".lstrip("."), params=params)

    def _read_with_packages(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, Result]]:
        """Yield each result in the lines along with its package."""
        for number, line in lines:
            if end := _END.fullmatch(line.strip()):
                self._process += 1
                if end[1]:
                    yield from self._flush_pending(end[1])
                    self._settings.pop("pkg", None)
            elif setting := _SETTING.fullmatch(line.strip()):
                yield from self._flush_pending("")
                self._settings[setting[1]] = setting[2]
            elif unit := re.match(r"Unit (\S+) .*\bbetter=(higher|lower)", line):
                self._directions[unit[1]] = "higher" if unit[2] == "higher" else "lower"
            else:
                self._pending += self._parse_line(number, line.strip())
        yield from self._flush_pending("")

    def _flush_pending(self, named_last: str) -> Iterator[tuple[str, Result]]:
        """Yield the pending results with the package from `pkg:`, or else with `named_last`."""
        package = self._settings.get("pkg") or ("" if named_last.startswith("_/") else named_last)
        yield from ((package, result) for result in self._pending)
        self._pending = []

    def _parse_line(self, number: int, line: str) -> Iterator[Result]:
        """Yield a result for each measurement on a line, or one for a failure or a skip."""
        if missed := re.fullmatch(rf"--- (FAIL|SKIP): ({_NAME})", line):
            skipped = missed[1] == "SKIP"
            reason = "it was skipped" if skipped else "it failed"
            yield Result(missed[2], origin=self._current_origin(), failure=reason, skipped=skipped)
            return
        if named := re.match(_NAME, line):
            self._started, line = named[0], line[named.end() :].strip()
        figures = _FIGURES.fullmatch(line)
        if not (figures and self._started and (named or "/op" in line)):
            if named:
                self._source.refuse_if_cut(number)
            return
        name, self._started = self._started, ""
        words = figures[1].split()
        if any(known != words[-1] and known.startswith(words[-1]) for known in _METRICS):
            self._source.refuse_if_cut(number)
        for value, printed in zip(words[::2], words[1::2], strict=True):
            metric, unit = _METRICS.get(printed) or (printed, _custom_unit(printed))
            yield Result(
                name,
                metric,
                (float(value),),
                unit,
                {},
                self._directions.get(printed),
                self._current_origin(),
                (self._process,),
            )

    def _current_origin(self) -> Origin:
        """Return the origin for the latest `commit:`, `goos:` and similar lines."""
        keys = ("commit", "commit-time", "goos", "goarch", "cpu")
        facts = commit, date, goos, goarch, cpu = tuple(self._settings.get(k, "") for k in keys)
        if facts not in self._origins:
            self._origins[facts] = Origin(
                commit=parse_commit_hash(commit),
                date=parse_optional_date(date, self._source),
                platform=f"{goos} {goarch}",
                environment=Environment(system=f"{goos} {goarch}".strip(), processor=cpu),
            )
        return self._origins[facts]


def _processor_counts(names: Collection[str]) -> set[str]:
    """Return the `-N` endings of the names that stand for GOMAXPROCS, and are not part of a name.

    Go adds that ending to every name, except where it is 1.
    """
    split = [found for found in map(_SUFFIX.fullmatch, names) if found]
    endings = {found[2] for found in split}
    beside_one = {found[2] for found in split if found[1] in names}  # as from `-cpu 1,2`
    of_functions = {found[2] for found in split if "/" not in found[1]}  # which have no hyphen
    if beside_one or len(split) < len(names):
        return beside_one | of_functions
    stems = {found[1] for found in split}
    is_grid = len(stems) * len(endings) == len(names)
    is_added = len(endings) == 1 or all(stem[-1].isdigit() for stem in stems)
    is_likely = is_grid and is_added and all(int(each) <= _MAX_PROCESSORS for each in endings)
    return endings if of_functions or is_likely else set()


def _parse_case_name(full_name: str, counts: Collection[str]) -> tuple[str, dict[str, Any]]:
    """Split `BenchmarkSort/n=10-8` into a name and params, with `gomaxprocs` among them."""
    found = _SUFFIX.fullmatch(full_name)
    if found and (found[2] in counts or "/" not in full_name):
        name, params = split_name_and_params(found[1], _PARAM)
        return name, {**params, "gomaxprocs": int(found[2])}
    return split_name_and_params(full_name, _PARAM)


def _custom_unit(printed: str) -> str:
    """Return the unit within a custom metric's label, or "" if it has none.

    `p99-ns` and `ns/row` are times, `peak-RSS-bytes` is a size, and `rows/s` is a rate.
    """
    if parse_tool_unit(printed)[0].endswith("/s"):
        return printed
    last = printed.partition("/")[0].rpartition("-")[2]
    return last if parse_tool_unit(last)[0] in ("s", "B") and last not in ("min", "h") else ""


def _is_event(document: Any) -> bool:
    """Return whether the JSON is an event of `go test -json`."""
    return has_keys(document, "Action", "Package")


def _read_events(source: Source) -> Iterator[Result]:
    """Rebuild each package's output from the events of `go test -json`, and read that.

    An event may hold part of a line, and the events of different packages may alternate.
    """
    outputs: dict[str, list[str]] = {}
    for line, event in source.documents():
        if _is_event(event) and "Output" in event:
            if not isinstance(event["Output"], str):
                raise FormatError("Output must be text", line)
            outputs.setdefault(str(event["Package"]), []).append(event["Output"])
    text = "\n".join("".join(parts) for parts in outputs.values())
    return _LogReader(source).read((0, line) for line in text.split("\n"))


FORMATS = (
    Format("go", lambda s: s.has(_SIGNATURE), lambda s: _LogReader(s).read(s.lines()), log=True),
    Format("go", detect_in_documents(_is_event), _read_events),
)
