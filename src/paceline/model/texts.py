"""Turns bytes into text, and checks that text and parsed documents are safe to store."""

import io
import itertools
from typing import IO, Any

# What editors, spreadsheets and shells save. Among more encodings, short files are misread.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK = 2**16  # a multiple of 4, so that leaving out a block keeps UTF-16 and UTF-32 aligned
# Colour codes and the end-of-file mark of DOS would make short text look like binary data.
_CONTROLS_AS_SPACES = bytes.maketrans(b"\x1b\x1a", b"  ")


def detect_encoding(file: IO[bytes]) -> str:
    """Return the encoding of a seekable file, and rewind it.

    The detector is given the first block and the next two that are not ASCII, so that a huge file
    needs little memory, and an accent near its end still counts.
    """
    import chardet  # here, so that commands which read no file start sooner

    blocks = iter(lambda: file.read(_BLOCK), b"")
    first = next(blocks, b"")
    sample = first + b"".join(itertools.islice((each for each in blocks if not each.isascii()), 2))
    file.seek(0)
    found = chardet.detect(
        sample.translate(_CONTROLS_AS_SPACES),
        max_bytes=len(sample.rstrip(b"\0")) or 1,  # padding with zeros would look like UTF-16
        include_encodings=_ENCODINGS,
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
