"""Finds and reads the files that `paceline import` is given, directly or in folders."""

import contextlib
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from paceline.formats.input_files import explain_out_of_memory
from paceline.formats.reading import FileResults, detect_formats, read_as_table, read_source
from paceline.formats.records import CompanionFile, UnknownFormat
from paceline.formats.registry import TABLE, registry
from paceline.formats.source import GZIP_MAGIC, MAX_BYTES, Source
from paceline.formats.tables.runs import TableRuns, read_rows
from paceline.model.errors import UsageError
from paceline.model.progress import STEADY, Progress
from paceline.model.runs import Run
from paceline.model.units import plural
from paceline.store import files
from paceline.store.files import BadFileError

NOTHING_STORED = "Nothing was stored."

_STREAMED_FROM = 8 * 2**20  # a larger file of exported rows is read line by line
_EXPORTED = re.compile(rb'\{(?=.*"metric": ?").*"benchmark": ?"|benchmark,params,metric,')
_DATA_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".xml", ".js")
_MAYBE_DATA_SUFFIXES = ("", ".txt", ".log", ".out", ".md", ".ndjson", ".bench", ".stdout")
_MAX_FILES_NAMED = 5


class RunFile(NamedTuple):
    """A run in the store's own format, as its bytes and parsed."""

    document: bytes
    run: Run


Content = TableRuns | FileResults | RunFile


def read_files(
    names: Sequence[str], format: str | None, progress: Progress
) -> Iterator[tuple[str, Content]]:
    """Yield the name and content of each file, and of each file of results in a folder.

    A file that is named must hold results, whereas unrelated files in a folder are skipped.
    """
    if format:
        registry().named(format)
        format = format.strip().casefold()
    for problem in registry().broken.values():
        progress.warn(problem)
    companion, any_read = None, False
    progress.step("Reading the files", STEADY)
    for done, name in enumerate(names):
        progress.measuring(done, len(names), name)
        try:
            if name != "-" and os.path.isdir(name):
                yield from _read_folder(name, format, progress)
                progress.step("Reading the files", STEADY)
            else:
                yield name, _read_file(name, format)
            any_read = True
        except CompanionFile as error:  # a shell's `*` matches these too
            companion = companion or error
    if companion and not any_read:
        raise companion


def _read_folder(
    folder: str, format: str | None, progress: Progress
) -> Iterator[tuple[str, Content]]:
    """Yield the name and content of each file of results below a folder, and warn of the others."""
    unknown, any_read = [], False
    names = list(_list_candidate_files(folder))
    progress.step(f"Reading {folder}", STEADY)
    for name in progress.count(names, len(names)):
        try:
            yield name, _read_file(name, format, Path(folder))
            any_read = True
        except UnknownFormat:
            unknown.append(os.path.relpath(name, folder))
        except CompanionFile:
            pass
    if unknown:
        listed = ", ".join(unknown[:_MAX_FILES_NAMED])
        more = ", ..." * (len(unknown) > _MAX_FILES_NAMED)
        what = f"not in the format {format}" if format else "in no known format"
        progress.warn(
            f"{folder}: passed over {plural(len(unknown), 'file')} {what}: {listed}{more}"
        )
    if not any_read:
        raise UsageError(f"{folder}: found no results in it. {NOTHING_STORED}")


def _list_candidate_files(folder: str) -> Iterator[str]:
    """Yield the paths below a folder whose names suggest that they may hold results."""

    def raise_unreadable(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=raise_unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = os.path.join(parent, name)
            hidden = name.casefold().startswith((".", "readme"))  # a README may quote results
            if (
                not hidden
                and _suffix(name) in (*_DATA_SUFFIXES, *_MAYBE_DATA_SUFFIXES)
                and os.path.isfile(path)
            ):
                yield path


def _suffix(name: str) -> str:
    """Return a file name's extension in lower case, ignoring a final `.gz`."""
    return os.path.splitext(name.casefold().removesuffix(".gz"))[1]


def _read_file(name: str, format: str | None, folder: Path | None = None) -> Content:
    """Read one file, or standard input for `-`, and put its name in front of any error.

    `folder` is the folder that the user named, if the file was found in one.
    """
    try:
        with _open_seekable(name) as file, explain_out_of_memory(name, NOTHING_STORED):
            return _read_opened(file, name, format, folder)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except (UsageError, BadFileError) as error:
        kind = type(error) if isinstance(error, UnknownFormat | CompanionFile) else UsageError
        raise kind(f"{name}: {error}. {NOTHING_STORED}") from None


def _read_opened(file: BinaryIO, name: str, format: str | None, folder: Path | None) -> Content:
    """Read an open file: line by line if it is a large table, and otherwise all at once."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    streamed = size > (_STREAMED_FROM if _EXPORTED.match(start) else MAX_BYTES)
    if streamed and format in (None, TABLE) and not start.startswith(GZIP_MAGIC):
        return _stream_table(file, size)
    path = None if name == "-" else Path(name)
    return _read_source_content(Source(file.read(min(size, MAX_BYTES) + 1), path, folder), format)


def _stream_table(file: BinaryIO, size: int) -> TableRuns:
    """Read a large table line by line. An error says that no other format may be so large."""
    try:
        return read_rows(file)
    except UsageError as error:
        if size <= MAX_BYTES:
            raise
        raise UsageError(f"only a table may be larger than 256 MiB; as one, {error}") from None


def _read_source_content(source: Source, format: str | None) -> Content:
    """Read a file that is in memory as a stored run, as a tool's results or as a plain table."""
    if format is None and b'"format"' in source.data and files.has_format_field(source.data):
        return RunFile(source.data, files.parse(source.data, Run))
    if source.folder:
        return _read_found_file(source, format)
    formats = detect_formats(source, format)
    return read_source(source, formats) if formats else read_as_table(source)


def _read_found_file(source: Source, format: str | None) -> Content:
    """Read a file that was found in a folder.

    An unrelated file raises `UnknownFormat`, and a damaged one another `FormatError`.
    """
    is_data = _suffix(str(source.path)) in _DATA_SUFFIXES
    formats = detect_formats(source) if is_data or source.text.strip() else []
    if wanted := [each for each in formats if format in (None, each.name)]:
        return read_source(source, wanted)
    is_settings = source.broken_json and source.has(r"^[ \t]*(//|/\*)")  # as asv.conf.json
    is_bare = _suffix(str(source.path)) == ".json" and not (source.json or source.broken_json)
    if formats or is_settings or is_bare or not is_data:
        raise UnknownFormat("it is unrelated")
    rows = read_as_table(source)
    if format not in (None, TABLE):
        raise UnknownFormat("it is a table")
    return rows


@contextlib.contextmanager
def _open_seekable(name: str) -> Iterator[BinaryIO]:
    """Open a file, or standard input for `-`. A pipe is first copied to a temporary file."""
    with contextlib.ExitStack() as stack:
        file = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
        if not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        yield file
