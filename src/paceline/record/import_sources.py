"""The files that `import` is given or finds in folders, and what each holds."""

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

from paceline.formats.input_files import naming_if_out_of_memory
from paceline.formats.point_rows import Gathered, read_rows
from paceline.formats.reading import Reading, formats_of, read_source, read_table_in
from paceline.formats.records import Companion, UnknownFormat
from paceline.formats.registry import TABLE, registry
from paceline.formats.source import GZIP_MAGIC, MAX_BYTES, Source
from paceline.model.errors import UsageError
from paceline.model.progress import Progress
from paceline.model.runs import Run
from paceline.model.units import plural
from paceline.store import files
from paceline.store.files import BadFile

NOTHING_STORED = "Nothing was stored."

_STREAMED_FROM = 8 * 2**20
_EXPORTED = re.compile(rb'\{(?=.*"metric": ?").*"benchmark": ?"|benchmark,params,metric,')
_DATA = (".json", ".jsonl", ".csv", ".tsv", ".xml", ".js")
_MAYBE_DATA = ("", ".txt", ".log", ".out", ".md", ".ndjson", ".bench", ".stdout")
_NAMED_IN_A_WARNING = 5


class RunFile(NamedTuple):
    document: bytes
    run: Run


Content = Gathered | Reading | RunFile


def read_files(
    names: Sequence[str], format: str | None, progress: Progress
) -> Iterator[tuple[str, Content]]:
    """A file that is named must hold results. In a folder, unrelated files are passed over."""
    if format:
        registry().named(format)
        format = format.strip().casefold()
    for problem in registry().broken.values():
        progress.warn(problem)
    companion, any_read = None, False
    for name in names:
        try:
            if name != "-" and os.path.isdir(name):
                yield from _in_folder(name, format, progress)
            else:
                yield name, _read(name, format)
            any_read = True
        except Companion as error:  # a shell's `*` brings these along
            companion = companion or error
    if companion and not any_read:
        raise companion


def _in_folder(
    folder: str, format: str | None, progress: Progress
) -> Iterator[tuple[str, Content]]:
    unknown, any_read = [], False
    for name in _below(folder):
        try:
            yield name, _read(name, format, Path(folder))
            any_read = True
        except UnknownFormat:
            unknown.append(os.path.relpath(name, folder))
        except Companion:
            pass
    if unknown:
        listed = ", ".join(unknown[:_NAMED_IN_A_WARNING])
        more = ", ..." * (len(unknown) > _NAMED_IN_A_WARNING)
        what = f"not in the format {format}" if format else "in no known format"
        progress.warn(
            f"{folder}: passed over {plural(len(unknown), 'file')} {what}: {listed}{more}"
        )
    if not any_read:
        raise UsageError(f"{folder}: found no results in it. {NOTHING_STORED}")


def _below(folder: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = os.path.join(parent, name)
            hidden = name.casefold().startswith((".", "readme"))  # a README may quote results
            if not hidden and _suffix(name) in (*_DATA, *_MAYBE_DATA) and os.path.isfile(path):
                yield path


def _suffix(name: str) -> str:
    return os.path.splitext(name.casefold().removesuffix(".gz"))[1]


def _read(name: str, format: str | None, folder: Path | None = None) -> Content:
    try:
        with _open(name) as file, naming_if_out_of_memory(name, NOTHING_STORED):
            return _read_opened(file, name, format, folder)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except (UsageError, BadFile) as error:
        kind = type(error) if isinstance(error, UnknownFormat | Companion) else UsageError
        raise kind(f"{name}: {error}. {NOTHING_STORED}") from None


def _read_opened(file: BinaryIO, name: str, format: str | None, folder: Path | None) -> Content:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    streamed = size > (_STREAMED_FROM if _EXPORTED.match(start) else MAX_BYTES)
    if streamed and format in (None, TABLE) and not start.startswith(GZIP_MAGIC):
        return _streamed(file, size)
    path = None if name == "-" else Path(name)
    return _content(Source(file.read(min(size, MAX_BYTES) + 1), path, folder), format)


def _streamed(file: BinaryIO, size: int) -> Gathered:
    try:
        return read_rows(file)
    except UsageError as error:
        if size <= MAX_BYTES:
            raise
        raise UsageError(f"only a table may be larger than 256 MiB; as one, {error}") from None


def _content(source: Source, format: str | None) -> Content:
    if format is None and b'"format"' in source.data and files.names_its_format(source.data):
        return RunFile(source.data, files.parse(source.data, Run))
    if source.folder:
        return _found_content(source, format)
    formats = formats_of(source, format)
    return read_source(source, formats) if formats else read_table_in(source)


def _found_content(source: Source, format: str | None) -> Content:
    """Raises `UnknownFormat` for a file that is unrelated, as against a damaged one."""
    is_data = _suffix(str(source.path)) in _DATA
    formats = formats_of(source) if is_data or source.text.strip() else []
    if wanted := [each for each in formats if format in (None, each.name)]:
        return read_source(source, wanted)
    is_settings = source.broken_json and source.has(r"^[ \t]*(//|/\*)")  # as asv.conf.json
    is_bare = _suffix(str(source.path)) == ".json" and not (source.json or source.broken_json)
    if formats or is_settings or is_bare or not is_data:
        raise UnknownFormat("it is unrelated")
    rows = read_table_in(source)
    if format not in (None, TABLE):
        raise UnknownFormat("it is a table")
    return rows


@contextlib.contextmanager
def _open(name: str) -> Iterator[BinaryIO]:
    with contextlib.ExitStack() as held:
        file = sys.stdin.buffer if name == "-" else held.enter_context(open(name, "rb"))
        if not file.seekable():
            copy = held.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        yield file
