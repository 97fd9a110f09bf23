"""Text as editors, spreadsheets and command lines really hand it over."""

import codecs
from typing import Any

WINDOWS_ENCODING = "cp1252"  # what a file is taken for when it is not Unicode
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def encoding_of(start: bytes) -> str:
    encoding = next((name for mark, name in _BOMS if start.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return encoding


def decode_text(raw: bytes) -> str:
    try:
        return raw.decode(encoding_of(raw))
    except UnicodeDecodeError:
        return raw.decode(WINDOWS_ENCODING, errors="replace")


def storable(text: str) -> str:
    """Bytes that were not UTF-8 arrive as lone surrogates, which JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def deeper_than(value: Any, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(deeper_than(item, limit - 1) for item in items)
