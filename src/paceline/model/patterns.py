"""Patterns for case names, as in `[thresholds]`, `--accept` and commit trailers."""

import fnmatch
import re
from collections.abc import Collection, Iterable

from msgspec import Struct

from paceline.model.errors import suggest_nearest
from paceline.model.metrics import OUTPUTS, is_measured
from paceline.model.naming import normalize_name


def matches(pattern: str, name: str) -> bool:
    """Return whether a pattern from the config, a trailer or `--accept` matches a case's name.

    It has to match the whole case, benchmark, function or module name, so that `add` does not match
    `addmm`. `*` stands for any text; brackets are literal.
    """
    return _glob_matches(pattern.replace("[", "[[]"), name)


def _glob_matches(glob: str, name: str) -> bool:
    """Return whether `glob` matches the case's name, or its benchmark, module or function."""
    glob, name = normalize_name(glob), normalize_name(name)
    benchmark = name.partition("[")[0]
    module, _, function = benchmark.rpartition(".")
    forms = (name, benchmark, module, function, function + name[len(benchmark) :])
    return any(fnmatch.fnmatchcase(form, glob) for form in forms if form)


class Acceptance(Struct, frozen=True):
    """A statement that slowdowns of some cases are intended."""

    pattern: str
    why: str

    @property
    def parts(self) -> tuple[str, str | None]:
        """The pattern for names, and the metric that follows a colon, if any does."""
        names, colon, metric = self.pattern.rpartition(":")
        return (names, metric) if colon and "]" not in metric else (self.pattern, None)

    def covers(self, names: Collection[str], metric: str, logged: bool, unit: str) -> bool:
        """Return whether this accepts a regression in `metric` of a case with one of these names.

        Wildcards accept only costs, such as time and memory. Accepting a slowdown must not also
        accept a worse result, so other metrics need the case's name in full.
        """
        pattern, named = self.parts
        named, metric = named and normalize_name(named), normalize_name(metric)
        if not logged and is_cost(metric, unit):
            return named in (None, metric, "*") and any(matches(pattern, each) for each in names)
        is_named = named == metric or (named is None and not logged and metric != OUTPUTS.name)
        literal = re.sub(r"[*?]", r"[\g<0>]", pattern.replace("[", "[[]"))
        return is_named and any(_glob_matches(literal, each) for each in names)


def is_cost(metric: str, unit: str) -> bool:
    """Return whether a metric is a time, a size or a rate, and not a result such as accuracy."""
    return is_measured(metric) or unit in ("s", "B") or unit.endswith("/s")


def why_accepted(
    acceptances: Iterable[Acceptance],
    names: Collection[str],
    metric: str,
    logged: bool,
    unit: str = "s",
) -> str | None:
    """Return the reason of the first acceptance that covers this metric, or None."""
    covering = (each for each in acceptances if each.covers(names, metric, logged, unit))
    return next((each.why for each in covering), None)


def parse_acceptance(text: str, source: str) -> list[Acceptance]:
    """Parse `PATTERN[, PATTERN...] [reason]`. `source` says where it was written."""
    patterns, depth = [""], 0
    for index, letter in enumerate(text):
        depth += (letter == "[") - (letter == "]")
        if depth or not (letter == "," or letter.isspace()):
            patterns[-1] += letter
        elif letter == ",":
            patterns.append("")
        elif patterns[-1]:
            reason = text[index:].strip(" \t-:#")
            source = f"{source}: {reason}" if reason else source
            break
    return [Acceptance(pattern.strip("`'\":"), source) for pattern in patterns if pattern]


def unmatched_pattern_notes(
    place: str, patterns: Collection[str], names: Collection[str]
) -> list[str]:
    """Return a warning for each pattern that matches no case. `place` says where they stand."""
    benchmarks = {name.partition("[")[0] for name in names}
    return [
        f"In {place}, {pattern!r} matches no case; "
        + suggest_nearest(pattern, benchmarks, "`paceline list` shows the names.")
        for pattern in patterns
        if not any(matches(pattern, name) for name in names)
    ]
