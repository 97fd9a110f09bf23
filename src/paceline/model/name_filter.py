"""Selects names by text and by regular expression, and leaves names out in the same two ways."""

import functools
import re
import warnings

from msgspec import Struct

from paceline.model.errors import UsageError
from paceline.model.naming import name_contains, normalize_name

# With these, a match in the start of a name may be undone by the rest of the name.
_LOOKS_AHEAD = re.compile(r"\$|\\[bBzZ]|\(\?[!>(]|[*+?}]\+")
_LITERAL_START = re.compile(r"\^((?:(?:[\w:=,/-]|\\[.\[\]-])(?![?*{]))*)")
_ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]")
_INNER_GROUP = re.compile(r"\([^()]*\)")


class NameFilter(Struct, frozen=True, kw_only=True):
    """The names that a user asks for, with `-k`, `--regex`, `--exclude` and `--exclude-regex`.

    A name passes if any keyword or regular expression matches it, or if there is none, unless an
    exclusion matches it too.
    """

    keywords: tuple[str, ...] = ()
    regexes: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    excluded_regexes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for flag, patterns in ("--regex", self.regexes), ("--exclude-regex", self.excluded_regexes):
            for pattern in patterns:
                _require_valid(flag, pattern)
        for flag, texts in ("--exclude", self.excluded), ("--exclude-regex", self.excluded_regexes):
            if "" in texts:
                raise UsageError(f"{flag} is empty, and would leave everything out; give it a text")

    @property
    def asks_for_names(self) -> bool:
        """Whether the user has said which names to take, and not only which to leave out."""
        return bool(self.keywords or self.regexes)

    @property
    def is_partial(self) -> bool:
        """Whether the user has asked for less than everything."""
        return self.asks_for_names or bool(self.excluded or self.excluded_regexes)

    def names(self, *names: str) -> bool:
        """Return whether the thing with this name passes. It may go by several."""
        return any(map(self.asks_for, names)) and not any(map(self.excludes, names))

    def asks_for(self, name: str) -> bool:
        """Return whether the name would pass if nothing were excluded."""
        return not self.asks_for_names or _any_matches(self.keywords, self.regexes, name)

    def excludes(self, name: str) -> bool:
        return _any_matches(self.excluded, self.excluded_regexes, name)

    def excludes_all_from(self, start: str) -> bool:
        """Return whether every name with this start is excluded. In doubt, that is not so."""
        certain = tuple(each for each in self.excluded_regexes if not _LOOKS_AHEAD.search(each))
        return _any_matches(self.excluded, certain, start)

    def regex_may_match_from(self, start: str) -> bool:
        """Return whether a regular expression may select a name with this start. In doubt, it may.

        Only one that begins with `^` and plain text rules any out.
        """
        start = normalize_name(start)
        required = map(_required_start, self.regexes)
        return any(start.startswith(each) or each.startswith(start) for each in required)

    def asking_flags(self) -> list[tuple[str, str]]:
        """Return each flag that asks for names, with its value."""
        keywords = [("-k", each) for each in self.keywords]
        return keywords + [("--regex", each) for each in self.regexes]

    def excluding_flags(self) -> list[tuple[str, str]]:
        """Return each flag that leaves names out, with its value."""
        texts = [("--exclude", each) for each in self.excluded]
        return texts + [("--exclude-regex", each) for each in self.excluded_regexes]

    def describe_request(self) -> str:
        """Return the words that follow a noun to say how its name was asked for."""
        if self.keywords:
            return f"with {self.keywords[0]!r} in its name"
        return f"whose name matches '{self.regexes[0]}'"

    def describe_exclusions(self) -> str:
        """Return the flags that leave names out, to be shown in a sentence."""
        return " ".join(f"{flag} '{value}'" for flag, value in self.excluding_flags())


def _any_matches(texts: tuple[str, ...], patterns: tuple[str, ...], name: str) -> bool:
    return any(name_contains(name, text) for text in texts) or any(
        _compiled(pattern).search(normalize_name(name)) for pattern in patterns
    )


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore"):  # of what later Pythons may read differently
        return re.compile(normalize_name(pattern))


def _require_valid(flag: str, pattern: str) -> None:
    """Raise `UsageError` unless the value of `flag` is a regular expression."""
    try:
        _compiled(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        plain = "-k" if flag == "--regex" else "--exclude"
        advice = "write .* for any text" if pattern.startswith("*") else "correct it"
        raise UsageError(
            f"{flag} '{pattern}' is not a regular expression ({error}); "
            f"{advice}, or use {plain} for plain text"
        ) from None


@functools.cache
def _required_start(pattern: str) -> str:
    """Return a text with which every name that matches the pattern starts, which may be empty."""
    literal = _LITERAL_START.match(normalize_name(pattern))
    outside, groups = _ESCAPE_OR_SET.sub("", pattern), 1
    while groups:
        outside, groups = _INNER_GROUP.subn("", outside)
    # An alternative outside all groups is not bound by the `^` of the first.
    return literal[1].replace("\\", "") if literal and "|" not in outside else ""
