"""Parses the dates, commits and params that tools write beside their results.

A date or a commit that cannot be read is left out, and never costs a result.
"""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from paceline.formats.dates import parse_date
from paceline.formats.source import Source
from paceline.model.errors import UsageError

_COMMIT_KEY = re.compile(r"(git|vcs)?(commit|sha|hash|rev|revision)(hash|id|sha)?")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{0,14}[1-9])?")

Settings = dict[str, Any]


def parse_optional_date(written: object, source: Source) -> datetime | None:
    """Parse a date. Return None if it is missing, or unreadable, which also adds a warning."""
    if written in (None, "", 0):
        return None
    try:
        return parse_date(re.sub(r"^(\d{4}/\d\d/\d\d)-", r"\1 ", str(written)))
    except UsageError as error:
        source.warn(f"left out a date: {error}")
        return None


def date_from_milliseconds(count: object) -> datetime | None:
    """Return the date of a Unix time in milliseconds, or None if the value is not one."""
    valid = isinstance(count, int | float) and 0 < count < 2e14
    return datetime.fromtimestamp(count / 1000, UTC) if valid else None  # type: ignore[operator]


def parse_commit_hash(written: object) -> str:
    """Return a commit's hash in lower case, or "" for anything else, such as `unversioned`."""
    text = written.strip() if isinstance(written, str) else ""
    return text.lower() if re.fullmatch(r"[0-9a-fA-F]{7,64}", text) else ""


def find_commit_hash(fields: Mapping[str, Any]) -> str:
    """Return the hash under a key such as `commit` or `git_sha`, or "" if there is none."""
    named = (v for k, v in fields.items() if _COMMIT_KEY.fullmatch(re.sub(r"[-_ ]", "", k.lower())))
    return next(filter(None, map(parse_commit_hash, named)), "")


def parse_param(value: Any) -> Any:
    """Turn text into a number, so that it sorts as one, if that number prints as the same text."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        number = float(value) if "." in value else int(value)
        return number if str(number) == value else value
    return value


def parse_count(value: object) -> int | None:
    """Return the value as a whole number that is not negative, or None if it is not one."""
    return int(str(value)) if re.fullmatch(r"[0-9]{1,18}", str(value)) else None


def split_name_and_params(name: str, pattern: re.Pattern[str]) -> tuple[str, dict[str, Any]]:
    """Split a name such as `copy/size:8` into a name and params.

    A part between slashes is a param if `pattern` matches it, with a key and a value as its groups.
    """
    first, *parts = name.split("/")
    kept, params = [first], {}
    for part in parts:
        found = pattern.fullmatch(part)
        if found and found[1] not in params:
            params[found[1]] = parse_param(found[2])
        else:
            kept.append(part)
    return "/".join(kept), params


def add_distinguishing_params(rows: Sequence[tuple[str, Settings, Settings]]) -> list[Settings]:
    """Return each row's params, plus the settings that differ among rows of the same case.

    A row is a name, params and other settings, from a tool that prints every setting. Taking them
    all would start a new series whenever the tool gains one, and taking none would mix the rows of
    a sweep.
    """
    groups: dict[str, list[Settings]] = {}
    keys = [_canonical_json([name, params]) for name, params, _ in rows]
    for key, (_, _, others) in zip(keys, rows, strict=True):
        groups.setdefault(key, []).append(others)
    varied = {
        key: {
            name
            for name in set().union(*group)
            if len({_canonical_json(others[name]) for others in group if name in others}) > 1
        }
        for key, group in groups.items()
    }
    return [
        {**params, **{name: value for name, value in others.items() if name in varied[key]}}
        for key, (_, params, others) in zip(keys, rows, strict=True)
    ]


def _canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
