"""Reads and updates the baseline file of PyTorch's CI, with a mean and a sigma for each test."""

import json
import math
import re
from typing import Any

from paceline.formats.quantities import parse_quantity
from paceline.model.command_results import MeanAndSigma
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.texts import decode_text, is_deeper_than

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 32
COMMIT_KEY = "commit"

_EXAMPLE = '{"mean": 6.75, "sigma": 0.62}'


def parse_json_object(text: str, shown_as: str) -> dict[str, Any]:
    """Parse a JSON object, or raise a `UsageError` that calls the text `shown_as`."""
    too_deep = UsageError(f"{shown_as} is nested more than {MAX_DEPTH} deep; is it the right one?")
    try:
        value = json.loads(text.strip(" \t\r\n\x1a\0"), object_pairs_hook=_reject_duplicate_keys)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UsageError(f"{shown_as} is not valid JSON: {error}; an entry is {_EXAMPLE}") from None
    if is_deeper_than(value, MAX_DEPTH):
        raise too_deep
    if not isinstance(value, dict):
        raise UsageError(f"{shown_as} must be a JSON object; an entry is {_EXAMPLE}")
    return value


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict of a JSON object's pairs, and raise if a key has two different values."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise ValueError(f"the key {key[:80]!r} is there twice")
        table[key] = value
    return table


def _find_key(entry: dict[str, Any], name: str) -> str:
    """Return the entry's own spelling of the key `name`, or `name` if it has no such key."""
    return next((key for key in entry if key.strip().casefold() == name), name)


def parse_mean_and_sigma(entry: Any, shown_as: str, needs_sigma: bool = True) -> MeanAndSigma:
    """Return the mean and the sigma in a test's entry, or raise `UsageError`."""
    if not isinstance(entry, dict):
        raise UsageError(f"{shown_as} is not a test's entry, such as {_EXAMPLE}")
    mean, sigma = (entry.get(_find_key(entry, name)) for name in ("mean", "sigma"))
    if mean is None or (sigma is None and needs_sigma):
        raise UsageError(
            f"{shown_as} has no {'mean' if mean is None else 'sigma'}; write {_EXAMPLE}"
        )
    spread = MeanAndSigma(
        _parse_number(mean, shown_as), None if sigma is None else _parse_number(sigma, shown_as)
    )
    if (spread.sigma or 0) < 0:
        raise UsageError(f"{shown_as} has a negative sigma; it is a standard deviation")
    return spread


def direction_of_test(test: str, entry: dict[str, Any], unit: str = "") -> Direction:
    """Return the entry's own `better`, or what its name implies. Most entries are times."""
    stated = entry.get(_find_key(entry, "better"))
    if stated is None:
        return implied_direction("value", unit, test) or "lower"
    word = str(stated).strip().casefold()
    if word not in ("lower", "higher"):
        raise UsageError(
            f'`better` of {test[:80]!r} must be "lower" or "higher", not {word[:40]!r}'
        )
    return "higher" if word == "higher" else "lower"


def _parse_number(value: Any, shown_as: str) -> float:
    """Return a finite number that is given as a number or as text, or raise `UsageError`."""
    try:
        number, unit = parse_quantity(str(value))
    except UsageError:
        number, unit = math.nan, ""
    if unit or math.isnan(number):
        raise UsageError(f"{shown_as} has {str(value)[:40]!r} for a number; write {_EXAMPLE}")
    return number


class BaselineFile:
    """A parsed baseline file, which can be written back in the style that it came in."""

    def __init__(self, raw: bytes, shown_as: str) -> None:
        if len(raw) > MAX_BYTES:
            raise UsageError(f"{shown_as} is larger than 16 MiB; is it the right file?")
        self._text = decode_text(raw)
        self.table = parse_json_object(self._text, shown_as)

    def tests(self) -> list[str]:
        """Return the names of the tests that have an entry."""
        return [name for name, entry in self.table.items() if isinstance(entry, dict)]

    def updated(
        self, test: str, sample: MeanAndSigma, commit: str | None, better: Direction | None
    ) -> bytes:
        """Return the file's content with one test's entry, and the commit, replaced.

        The indent and the line ends are kept, and so is a habit of writing numbers as strings.
        """
        entry = dict(self.table.get(test, {}))
        template = entry or next((self.table[name] for name in self.tests()), {})
        for name, number in (("mean", sample.mean), ("sigma", sample.sigma)):
            as_text = isinstance(template.get(_find_key(template, name)), str)
            entry[_find_key(entry, name)] = repr(number) if as_text else number
        if better:
            entry[_find_key(entry, "better")] = better
        stamp = {_find_key(self.table, COMMIT_KEY): commit} if commit else {}
        first = {} if stamp.keys() <= self.table.keys() else stamp
        table = {**first, **self.table, **stamp, test: entry}
        indented = re.search(r"[\r\n]([ \t]+)\S", self._text)
        indent = indented[1] if indented else None if self.table else "    "
        text = json.dumps(table, indent=indent, ensure_ascii=self._text.isascii()) + "\n"
        text = text.replace("\n", "\r\n") if "\r\n" in self._text else text
        return text.encode(errors="backslashreplace")
