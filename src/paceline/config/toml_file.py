"""Reads a TOML file, also one that was saved by Notepad or pasted from a web page."""

import re
import tomllib
from pathlib import Path
from typing import Any

from paceline.model.errors import UsageError
from paceline.model.texts import decode_text, is_deeper_than

# No real config comes near these limits.
MAX_BYTES = 2**20
MAX_DEPTH = 32

# What a word processor or a web page puts in place of quotes and spaces.
_STRAIGHT_QUOTES = str.maketrans({"“": '"', "”": '"', "‘": "'", "’": "'"})
_PLAIN_SPACES = str.maketrans({"\xa0": " ", "\u202f": " ", "\u200b": None})
# The parser takes quadratic time over a key with very many dots.
_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?m)(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}){{{MAX_DEPTH}}}")


def read_toml(path: Path, shown_as: str) -> dict[str, Any]:
    """Parse the TOML file at `path`, or raise a `UsageError` that calls the file `shown_as`."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {shown_as}: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise UsageError(f"{shown_as} is larger than 1 MiB; is it the right file?")
    text = re.sub(r"\r+\n?", "\n", decode_text(raw)).rstrip("\x1a\0").translate(_PLAIN_SPACES)
    too_deep = UsageError(f"{shown_as} is nested more than {MAX_DEPTH} deep; flatten it")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        try:
            table = tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            table = tomllib.loads(text.translate(_STRAIGHT_QUOTES))
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UsageError(
            f"{shown_as} is not valid TOML: {error}{_suggest_fix(text, error)}"
        ) from None
    if is_deeper_than(table, MAX_DEPTH):
        raise too_deep
    return table


def _suggest_fix(text: str, error: Exception) -> str:
    """Return advice to append to a TOML syntax error, or "" if it is none of the usual mistakes."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
    if line.startswith("```"):
        return "; remove the Markdown fence"
    if "\\" in line:
        return "; put a path with backslashes in single quotes"
    unquoted = re.fullmatch(r"([\w-]{1,40})\s*[=:]\s*([^\s\"'\[{#][^#\"]{0,60}?)\s*(#.*)?", line)
    if unquoted and "overwrite" not in str(error):
        return f'; write {unquoted[1]} = "{unquoted[2]}"'
    return ""
