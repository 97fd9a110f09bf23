"""A file as readers see it: decompressed, decoded, and without what a terminal or CI adds."""

import contextlib
import copy
import functools
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from paceline.formats.input_files import read_at_most
from paceline.formats.records import FormatError
from paceline.model.texts import detect_encoding

MAX_BYTES = 256 * 2**20
GZIP_MAGIC = b"\x1f\x8b"

_DOCUMENTS_FOR_DETECTION = 20
_DETECTION_WINDOW = 2 * 2**20
_TERMINAL_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z])"
)
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d[T ]", r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_TIMESTAMP = re.compile(
    # `gh run view --log` puts the job and the step first; GitLab adds the stream's number.
    rf"^(?:(?:[^\t\n]{{1,200}}\t){{2}}\ufeff?(?={_DAY}{_CLOCK} ))?"
    rf"(?:(?:{_DAY})?{_CLOCK}(?: \d\d[OE][ +]| |$)|\[(?:{_DAY})?{_CLOCK}\](?: |$))",
    re.MULTILINE,
)
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*(?:["}]|\Z)|\[\s*(?:\{|\Z|\[{9}))', re.MULTILINE)
_NEXT_OBJECT = re.compile(r'(?<=\})(?=\{\s*")')
_DECODER = json.JSONDecoder(strict=False)


class Source:
    """The content of one file, as text, as lines or as JSON. Each view is computed on first use.

    `path` is None for a program's output.
    """

    def __init__(self, data: bytes, path: Path | None = None, folder: Path | None = None) -> None:
        self.data, self.path = decompress(data), path
        self.folder = folder  # the folder that the user named, if the file was found in one
        self.warnings: list[str] = []

    def warn(self, text: str) -> None:
        """Add a warning for the user, unless it is there already."""
        if text not in self.warnings:
            self.warnings.append(text)

    @functools.cached_property
    def text(self) -> str:
        """The decoded text without colours or CI timestamps. Lines keep their numbers."""
        encoding = detect_encoding(io.BytesIO(self.data))
        # A log holds the output of many programs. One stray byte must not garble the UTF-8 in it.
        if encoding == "cp1252" and not self.data.decode(errors="ignore").isascii():
            encoding = "utf-8"
        text = self.data.decode(encoding, errors="replace")
        if "\r" in text:
            text = re.sub(r"\r+\n?", "\n", text)
        if "\x1b" in text:
            text = _TERMINAL_ESCAPE.sub("", text)
        if not text.isascii():
            text = text.replace("\ufeff", "").replace("\xa0", " ")
        if not text.startswith("{") and _TIMESTAMP.search(_head_and_tail(text)):
            text = _TIMESTAMP.sub("", text)
        return text.rstrip("\0\x1a")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line's number, from 1, and its text without trailing space."""
        return enumerate(map(str.rstrip, io.StringIO(self.text)), start=1)

    def ends_within(self, line: int) -> bool:
        """Return whether this is the number of the last line, and that line has no newline."""
        return line == self._last_line

    def refuse_if_cut(self, line: int) -> None:
        """Raise `FormatError` if the file ends within this line, which holds part of a result."""
        if self.ends_within(line):
            raise FormatError("the file is cut short, in the middle of a result", line)

    @functools.cached_property
    def _last_line(self) -> int:
        """The number of the line after the last newline."""
        return self.text.count("\n") + 1

    def has(self, pattern: str) -> bool:
        """Return whether a regular expression matches anywhere. `^` and `$` match at each line."""
        return re.search(pattern, self.text, re.MULTILINE) is not None

    def abridged(self) -> "Source":
        """Return a copy for detection, with the same JSON, but only the ends of a huge text."""
        short = copy.copy(self)
        vars(short).update(text=_head_and_tail(self.text), _leading_json=self._leading_json)
        return short

    def with_appended(self, more: str) -> "Source":
        """Return a copy whose text goes on with `more`, and which has its own list of warnings."""
        longer = copy.copy(self)
        vars(longer).update(text=self.text + more, warnings=[])
        return longer

    def beside(self, name: str) -> "Source | None":
        """Read another file by its path from this one's folder. Return None if there is none."""
        path = self.path.resolve().parent / name if self.path else None
        if path is None or not path.is_file():
            return None
        try:
            with path.open("rb") as file:
                return Source(read_at_most(file, MAX_BYTES + 1), path)
        except OSError as error:
            raise FormatError(f"cannot read {name}: {error.strerror}") from None

    @property
    def json(self) -> Any:
        """The first JSON object or list of objects in it, or None. It never raises."""
        return self.first_documents[0][1] if self.first_documents else None

    @property
    def first_documents(self) -> list[tuple[int, Any]]:
        """The first few JSON documents with their line numbers, for detecting the format."""
        return self._leading_json[0]

    @property
    def broken_json(self) -> FormatError | None:
        """The syntax error among the first few JSON documents, if there is one."""
        return self._leading_json[1]

    @functools.cached_property
    def _leading_json(self) -> tuple[list[tuple[int, Any]], FormatError | None]:
        """The first few JSON documents, and the error that stopped the search for them, if any."""
        found: list[tuple[int, Any]] = []
        try:
            if _JSON_START.search(_head_and_tail(self.text)):
                found.extend(itertools.islice(self._scan_documents(), _DOCUMENTS_FOR_DETECTION))
        except FormatError as error:
            return found, error
        return found, None

    def documents(self) -> Iterator[tuple[int, Any]]:
        """Yield the line number and value of each JSON document that starts a line."""
        found, error = self._leading_json
        return (
            iter(found)
            if 0 < len(found) < _DOCUMENTS_FOR_DETECTION and not error
            else self._scan_documents()
        )

    def _scan_documents(self) -> Iterator[tuple[int, Any]]:
        """Parse the text for `documents`, skipping any other output between them."""
        text, position, line, counted = self.text, 0, 1, 0
        # Joining files that have no final newline puts one document right behind another.
        while start := _NEXT_OBJECT.match(text, position) or _JSON_START.search(text, position):
            line += text.count("\n", counted, start.end())
            counted = start.end()
            value, position = parse_json_at(text, start.end())
            yield line, value


def _head_and_tail(text: str) -> str:
    """Return the start and the end of a huge text, so that detection refuses it quickly."""
    return (
        text
        if len(text) <= 2 * _DETECTION_WINDOW
        else f"{text[:_DETECTION_WINDOW]}\n{text[-_DETECTION_WINDOW:]}"
    )


def parse_json_at(text: str, position: int) -> tuple[Any, int]:
    """Parse the JSON value that starts at `position`, and return it with its end position."""
    if position == 0:  # msgspec is quicker, but reads only a whole document without NaN
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(text), len(text)
    try:
        return _DECODER.raw_decode(text, position)
    except json.JSONDecodeError as error:
        line = text.count("\n", 0, min(error.pos, len(text.rstrip()) - 1)) + 1
        raise FormatError(f"not valid JSON, or cut short ({error.msg})", line) from None
    except (RecursionError, ValueError):
        line = text.count("\n", 0, position) + 1
        raise FormatError("the JSON is nested too deep, or has a huge number", line) from None


def decompress(data: bytes) -> bytes:
    """Return the data, decompressed if it is gzip. Raise `FormatError` if it is over the limit."""
    if data.startswith(GZIP_MAGIC):
        try:
            data = read_at_most(gzip.GzipFile(fileobj=io.BytesIO(data)), MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise FormatError("the gzip data is cut short or corrupt") from None
        if len(data) > MAX_BYTES:
            raise FormatError("it unpacks to more than 256 MiB; split it")
    if len(data) > MAX_BYTES:
        raise FormatError("it is larger than 256 MiB; split it")
    return data
