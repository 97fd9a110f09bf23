"""Turns bytes into text, and keeps text and parsed documents safe and small enough to store."""

import io
import itertools
import json
from typing import IO, Any

_BLOCK = 2**16
# Colour codes, padding and other control characters would make short text look like binary data.
_CONTROLS_AS_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)


def detect_encoding(file: IO[bytes]) -> str:
    """Return the encoding of a seekable file, and rewind it.

    The standard library recognises the forms of Unicode by a file's first bytes, and chardet tells
    UTF-8 from Windows-1252. It is given the first block and the next two that are not ASCII, so
    that a huge file needs little memory, and an accent near its end still counts.
    """
    blocks = iter(lambda: file.read(_BLOCK), b"")
    first = next(blocks, b"")
    sample = first + b"".join(itertools.islice((each for each in blocks if not each.isascii()), 2))
    file.seek(0)
    if (encoding := json.detect_encoding(first)) != "utf-8" or sample.isascii():
        return encoding
    import chardet  # it takes 0.1 s to load

    found = chardet.detect(
        sample.translate(_CONTROLS_AS_SPACES),
        include_encodings=("utf-8", "cp1252"),  # among more encodings, short files are misread
        compat_names=False,
    )
    return found["encoding"] or "cp1252"  # it names none for what looks like binary data


def decode_text(raw: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252. Invalid bytes become U+FFFD."""
    return raw.decode(detect_encoding(io.BytesIO(raw)), errors="replace")


def escape_surrogates(text: str) -> str:
    """Escape lone surrogates, which JSON cannot hold. They stand for bytes that were not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def is_deeper_than(value: Any, limit: int) -> bool:
    """Return whether the value has lists or dicts nested more than `limit` levels deep."""
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(is_deeper_than(item, limit - 1) for item in items)


def truncate(text: str, most: int = 200) -> str:
    """Shorten a text to at most `most` characters, ending it with an ellipsis if it is cut."""
    return text if len(text) <= most else f"{text[: most - 1]}…"
