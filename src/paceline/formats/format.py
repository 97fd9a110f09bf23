"""How a reader declares its format, and helpers for the formats that are JSON."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from paceline.formats.records import CompanionFile, FormatError, Result
from paceline.formats.source import Source

T = TypeVar("T")


class Format(NamedTuple):
    """One layout of a tool's output, with the functions that recognise and read it.

    `detect` must be cheap, and true only of this tool's output. `read` may raise `FormatError`.
    Several formats may have one name, as a tool's JSON and its console output do.
    """

    name: str
    detect: Callable[[Source], bool]
    read: Callable[[Source], Iterable[Result]]
    log: bool = False  # it picks its lines out of a console log, which other tools may share
    document: bool = False  # it detects by `Source.json`, which is more reliable than by text


def json_format(
    name: str,
    detect: Callable[[Any], bool],
    read: Callable[[Any, Source], Iterable[Result]],
) -> Format:
    """Make the format of a tool that writes JSON, from functions that take one parsed document."""

    def read_all(source: Source) -> Iterator[Result]:
        documents = list(source.documents())
        # If none is recognised, --format chose this reader, so it reads them all.
        for line, document in [each for each in documents if detect(each[1])] or documents:
            try:
                yield from read(document, source)
            except CompanionFile:
                raise
            except FormatError as error:
                raise error if error.line else FormatError(error, line) from None

    return Format(name, detect_in_documents(detect), read_all, document=True)


def detect_in_documents(detect: Callable[[Any], bool]) -> Callable[[Source], bool]:
    """Turn a test of one JSON document into a test of a file's first few documents."""
    return lambda source: any(detect(document) for _, document in source.first_documents)


def has_keys(value: Any, *keys: str) -> bool:
    """Return whether the value is a dict with all of these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)


def first_item(value: Any) -> Any:
    """Return the first item of a list, or None if the value is empty or not a list."""
    return value[0] if isinstance(value, list) and value else None


def convert_json(value: Any, shape: type[T], where: str = "") -> T:
    """Convert parsed JSON to the type `shape`, or raise a `FormatError` that starts with `where`.

    Numbers may be given as text.
    """
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise FormatError(f"{where[:200]}: {error}" if where else error) from None
