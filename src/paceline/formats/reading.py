"""Reads the results in a file, whichever tool wrote it."""

import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from paceline.formats.format import Format
from paceline.formats.input_files import explain_out_of_memory
from paceline.formats.normalization import normalize_results
from paceline.formats.records import FormatError, Origin, Result, UnknownFormat
from paceline.formats.registry import TABLE, registry
from paceline.formats.source import Source
from paceline.formats.tables.runs import TableRuns, read_rows
from paceline.formats.truncation import (
    CUT_MESSAGE,
    DOUBTFUL_MESSAGE,
    classify_ending,
    find_last_column,
)
from paceline.model.errors import UsageError


class FileResults(NamedTuple):
    """What was read from one file, and the name of its format."""

    format: str
    results: list[Result]  # one for each series and origin, in base units
    warnings: list[str]


def read_results(
    data: bytes, path: Path | None = None, format: str | None = None, name: str | None = None
) -> FileResults:
    """Read the results in a file's bytes, in the named `format` or else the one that is detected.

    `path` lets a reader find the files beside this one. An error starts with `name`, or the path.
    """
    if format:
        registry().named(format)
    try:
        with explain_out_of_memory(name or path or "the results"):
            return _read_any(Source(data, path), format)
    except UsageError as error:
        kind = UnknownFormat if isinstance(error, UnknownFormat) else FormatError
        raise kind(f"{name or path}: {error}" if name or path else error) from None


def _read_any(source: Source, format: str | None) -> FileResults:
    """Read the source with the formats that recognise it, or else as a plain table."""
    if formats := detect_formats(source, format):
        return read_source(source, formats)
    rows = read_as_table(source)
    return FileResults(
        TABLE, normalize_results(_results_of_table(rows), source), list(rows.warnings())
    )


def detect_formats(source: Source, forced: str | None = None) -> list[Format]:
    """Return the formats to read the source with, among those named `forced` if that is given.

    There are none if it can only be a plain table, and several if it is a log of several tools.
    """
    if not source.text or source.text.isspace():
        raise FormatError("it is empty", 1)
    candidates = registry().named(forced) if forced else registry().formats
    abridged = source.abridged()
    # A document comes first, since it may quote a log, or be printed along with one.
    for document, log in ((True, False), (False, False), (False, True)):
        group = (each for each in candidates if (each.document, each.log) == (document, log))
        found = [each for each in group if _detects(each, abridged)]
        names = sorted({each.name for each in found})
        if len(names) > 1 and not log:
            raise FormatError(f"it could be {' or '.join(names)}; choose with --format", 1)
        if found:
            return found
    if not forced:
        return []
    # The forced format does not recognise the file, so try its most similar layout.
    nearest = [each for each in candidates if each.document == (source.json is not None)]
    return [*sorted(nearest, key=lambda each: not each.log), *candidates][:1]


def read_source(source: Source, formats: Sequence[Format]) -> FileResults:
    """Read the source with each of the formats, and normalize the results. There must be some."""
    name = ", ".join(dict.fromkeys(each.name for each in formats))
    try:
        results = [
            result
            for each in formats
            for result in normalize_results(_read_checking_truncation(each, source), source)
        ]
    except (UsageError, MemoryError):
        raise
    except Exception as error:  # a reader meets layouts that its author never saw
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise FormatError(f"it is not laid out as the {name} reader expects ({cause})", 1) from None
    if not results:
        last = source.text.rstrip().count("\n") + 1
        raise FormatError(f"it ends without a result in the format {name}, or is cut short", last)
    return FileResults(name, results, source.warnings)


def _read_checking_truncation(format: Format, source: Source) -> Iterable[Result]:
    """Read the source, and refuse, drop or warn of results whose last number may be cut short."""
    last, above = ("", []) if format.document else find_last_column(source.text)
    verdict = classify_ending(last, above, by_tool=True)
    if verdict == "whole":
        return format.read(source)
    results = list(format.read(source))
    try:  # the results that depend on that number are those that one more digit would change
        longer = list(format.read(source.with_appended("1")))
    except UsageError:
        return results
    if all(
        _fingerprint(one) == _fingerprint(other)
        for one, other in zip(results, longer, strict=False)
    ):
        return results
    pairs = zip(results, longer, strict=False)
    kept = [one for one, other in pairs if repr(one.samples) == repr(other.samples)]
    # Lost decimals change a value only a little, but each lost digit before the point tenfold.
    if last[-1].isdigit() and not last.isdigit():
        kept = results
    if verdict == "cut" or not kept:
        raise FormatError(CUT_MESSAGE, source.text.count("\n") + 1)
    source.warn(
        DOUBTFUL_MESSAGE if len(kept) == len(results) else f"{DOUBTFUL_MESSAGE}, and was left out"
    )
    return kept


def _fingerprint(result: Result) -> str:
    """Return a result's name, params and samples as text, in which NaN equals itself."""
    return repr((result.benchmark, result.params, result.samples))  # as text, NaN equals itself


def read_as_table(source: Source) -> TableRuns:
    """Read the source as a plain table.

    A tool's JSON that is too broken to be detected ends up here too, and gets its syntax error.
    """
    try:
        return read_rows(io.BytesIO(source.data))
    except UsageError as error:
        if source.broken_json and (isinstance(error, UnknownFormat) or source.json is None):
            raise source.broken_json from None
        if isinstance(error, UnknownFormat) and source.warnings:  # a plug-in might have known it
            raise UnknownFormat(f"{error}; {source.warnings[0]}") from None
        raise


def _detects(candidate: Format, source: Source) -> bool:
    """Return whether the format recognises the source. An exception becomes a warning."""
    try:
        return candidate.detect(source)
    except MemoryError:
        raise
    except Exception as error:  # one broken plug-in must not stop the other formats
        source.warn(f"the {candidate.name} reader failed to check the file ({error!r:.200})")
        return False


def _results_of_table(rows: TableRuns) -> Iterator[Result]:
    """Convert a plain table's points and failures to the results that other readers yield."""
    for row, group in rows.groups.items():
        origin = Origin(
            commit=row.commit,
            date=row.date,
            measured=row.measured,
            dirty=row.dirty,
            machine=row.testbed,
        )
        for p in group.points():
            yield Result(
                p.benchmark, p.metric, p.samples, p.unit, p.params, p.better, origin,
                version=p.version,
            )  # fmt: skip
        for m in group.failures:
            yield Result(
                m.benchmark, m.metric, params=m.params, origin=origin, failure=m.reason,
                version=m.version,
            )  # fmt: skip
