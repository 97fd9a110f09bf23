"""Parses dates in their usual spellings, and refuses ambiguous ones."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from paceline.model.errors import UsageError

_MAX_LENGTH = 60
_ADVICE = "write it as 2024-03-01 or 2024-03-01T12:00:00Z"
# A date is parsed with each of these, and has a part missing if the results differ.
_DEFAULTS = datetime(2000, 1, 1), datetime(2001, 3, 2)
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SERIAL_DAYS = range(25_569, 73_051)  # 1970 to 2099; any other number is hardly a date


@functools.lru_cache(maxsize=4096)
def parse_date(written: str, day_first: bool | None = None) -> datetime:
    """Parse a date or a Unix time into UTC, which is also assumed where no zone is given.

    `day_first` says how to read 01/03/2024. With None, such a date raises `UsageError`.
    """
    text = " ".join(written.split())
    try:
        moment = _parse_any_spelling(text, day_first) if len(text) <= _MAX_LENGTH else None
        if moment is not None and 1900 < moment.year < 9999:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError, Warning):
        pass
    raise UsageError(f"{written[:_MAX_LENGTH]!r} is not a date; {_ADVICE}")


def parse_date_cell(written: str, day_first: bool | None = None) -> datetime:
    """Read a table's date, which a spreadsheet may have saved as a count of days: 45352.5."""
    serial = re.fullmatch(r"(\d{5})(?:[.,](\d{1,20}))?", written.strip())
    if serial and int(serial[1]) in _SERIAL_DAYS:
        seconds = round(float(f"0.{serial[2] or 0}") * 24 * 3600)
        return _SERIAL_EPOCH + timedelta(days=int(serial[1]), seconds=seconds)
    return parse_date(written, day_first)


def is_day_first(dates: Iterable[str]) -> bool | None:
    """Return whether a column's dates put the day before the month.

    The answer is None unless some have a day past the 12th, and those agree.
    """
    starts = (re.match(r"(\d\d?)[-/](\d\d?)[-/]\d\d", date) for date in dates)
    answers = {int(s[1]) > 12 for s in starts if s and max(int(s[1]), int(s[2])) > 12}
    return answers.pop() if len(answers) == 1 else None


def _parse_any_spelling(text: str, day_first: bool | None) -> datetime | None:
    """Parse a Unix time, an ISO date or a date in free form. Return None if it is incomplete."""
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{12,13}", text):  # Unix seconds or milliseconds
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if re.fullmatch(r"\d{6}", text):  # any of its pairs of digits could be the year
        return None
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil import parser

    # With dots the day comes first, and after a leading year it comes last. Slashes allow both.
    orders = [True, False] if day_first is None else [day_first]
    orders = [False] if re.match(r"\d{4}", text) else orders
    orders = [True] if re.match(r"\d\d?\.\d\d?\.", text) else orders
    with warnings.catch_warnings(action="error"):  # an unknown zone would be dropped
        by_default = [
            {parser.parse(text, default=default, dayfirst=order) for order in orders}
            for default in _DEFAULTS
        ]
    if by_default[0] != by_default[1]:  # a part is missing
        return None
    if len(by_default[0]) > 1:
        raise UsageError(f"{text!r} may have its day or its month first; {_ADVICE}")
    return by_default[0].pop()
