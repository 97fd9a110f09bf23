"""Catch2's benchmarks, from its XML and console reporters."""

import re
from collections.abc import Iterator
from xml.parsers import expat

from msgspec import structs

from paceline.formats.format import Format
from paceline.formats.records import FormatError, Result
from paceline.formats.source import Source

_ROOT = r"<(Catch2TestRun|Catch)[\s>]"
_HEADER = r"^[ \t]*benchmark name +samples +iterations +(mean$)?"
_TIME = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?) (ns|us|ms|s|m)\b"
_COUNTS = re.compile(rf"(?<!\s)\s+\d+ +\d+ +{_TIME}$")
_FAILED = re.compile(r"(?<!\s)\s+Benchmark failed \((.*)")
_MAX_DEPTH = 100


class _XmlHandler:
    """Collects results from the XML parser's events."""

    def __init__(self) -> None:
        self.results: list[Result] = []
        self._open: list[tuple[str, str]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """Enter an element, and record a result if it is a benchmark's mean or failure."""
        if len(self._open) == _MAX_DEPTH:
            raise FormatError(f"it is nested more than {_MAX_DEPTH} deep")
        if self._open and self._open[-1][0] == "BenchmarkResults":
            named = ("TestCase", "Section", "BenchmarkResults")
            name = "/".join(name for above, name in self._open if above in named)
            if tag == "failed":
                self.results.append(Result(name, failure=attributes.get("message") or "it failed"))
            elif tag == "mean":
                try:
                    mean = float(attributes["value"])
                except (KeyError, ValueError):
                    raise FormatError(f"the mean of {name[:80]} is not a number") from None
                self.results.append(Result(name, "time", (mean,), "ns"))
        self._open.append((tag, attributes.get("name", "").strip()))

    def end(self, tag: str) -> None:
        """Leave the innermost open element."""
        self._open.pop()


def _read_xml(source: Source) -> Iterator[Result]:
    """Yield the mean of each benchmark in Catch2's XML reports.

    Only the root element is parsed, so no entity can be declared, let alone expanded.
    """
    text, place, process = source.text, 0, 0
    while root := re.compile(_ROOT).search(text, place):
        closing = f"</{root[1]}>"
        end = text.find(closing, root.end())
        place = len(text) if end < 0 else end + len(closing)
        handler, parser = _XmlHandler(), expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = handler.start, handler.end
        try:
            parser.Parse(text[root.start() : place].rstrip(), True)
        except (expat.ExpatError, FormatError) as error:
            line = text.count("\n", 0, root.start()) + parser.CurrentLineNumber
            if isinstance(error, FormatError):
                raise FormatError(error, line) from None
            if expat.ErrorString(error.code) == expat.errors.XML_ERROR_NO_MEMORY:
                raise MemoryError from None
            cause = f"not valid XML, or cut short ({expat.ErrorString(error.code)})"
            raise FormatError(cause, line) from None
        for result in handler.results:
            yield structs.replace(result, processes=(process,) * len(result.samples))
        process += 1


def _read_console(source: Source) -> Iterator[Result]:
    """Yield the mean of each benchmark in Catch2's console tables, named with its test case."""
    titles: list[str] = []  # the test case and its sections
    above: list[str] = []  # the lines since the last rule, or since the last benchmark
    name, in_table, header_line, unanalysed = "", False, 0, False
    for number, line in source.lines():
        if header := re.match(_HEADER, line):
            in_table, header_line, unanalysed = True, number, bool(header[1])
        elif re.fullmatch(r"\s*[-=.]{20,}", line):
            # Titles stand between two rules of dashes, and their place in the source below them.
            if above and "-" in line and not in_table:
                titles = above
            in_table, above = in_table and number <= header_line + 3, []
        elif name and (mean := re.match(rf"\s+{_TIME}", line)):
            yield _make_time_result(name, mean)
            name = ""
        elif in_table and (found := _COUNTS.search(line) or _FAILED.search(line)):
            own = " ".join([*above, line[: found.start()].strip()]).strip()
            name, above = "/".join([*titles, own]), []
            if found.re is _FAILED:
                yield Result(name, failure=found[1].removesuffix(")") or "it failed")
            elif unanalysed:
                yield _make_time_result(name, found)
            if found.re is _FAILED or unanalysed:
                name = ""
        elif line and not (in_table and line.startswith(" " * 20)):
            above.append(line.strip())
        elif not line and in_table:
            above = []
    if name:
        raise FormatError("the file is cut short, in the middle of a result", number)


def _make_time_result(name: str, time: re.Match[str]) -> Result:
    """Return the result for a matched number and unit. Catch2 writes minutes as `m`."""
    return Result(name, "time", (float(time[1]),), "min" if time[2] == "m" else time[2])


FORMATS = (
    Format("catch2", lambda source: source.has(rf"(?:^|\?>)[ \t]*{_ROOT}"), _read_xml),
    Format("catch2", lambda source: source.has(_HEADER), _read_console, log=True),
)
