"""What a report says about the changed functions, and about those that no case looked at."""

import re
from collections.abc import Callable, Sequence

from paceline.model.metrics import IMPORT_TIME
from paceline.model.results import Comparison
from paceline.model.units import first_few, plural
from paceline.report.wording import own_model_cases, sanitize

_MOST_NAMED = 8
_BRACKETED = re.compile(r"<[^<>()]*>|\([^<>()]*\)( const)?")


def _short_name(name: str) -> str:
    """Return a C++ function's name without its types. Any other name stays as it is."""
    if not name.endswith((")", ") const")) or "operator" in name:
        return name
    while (shorter := _BRACKETED.sub("", name)) != name:
        name = shorter
    return name.split()[-1].lstrip(":") if name.strip() else name


def change_lines(comparison: Comparison, quote: Callable[[str], str] = str) -> list[str]:
    """Return a sentence on how many cases are affected, and one on the functions not reached.

    `quote` turns a function's name into the report's markup.
    """
    if comparison.nothing_differs:
        return ["Nothing was measured. To measure the two sides anyway, add --full."]
    written = [r for r in comparison.results if r.logged or r.metric != IMPORT_TIME.name]
    known = {result.case for result in written if result.affected is not None}
    affected = {result.case for result in written if result.affected}
    changed, lines = comparison.changed, []
    if changed or len(affected) < len(known):
        functions = f"{plural(len(changed), 'function')} changed. " * bool(changed)
        lines.append(f"{functions}Affected: {len(affected):,} of {plural(len(known), 'case')}.")
    if searched := [_short_name(name) for name in comparison.searched]:
        lines.append(
            f"Searched for slower inputs, since no measured case runs {_them(searched)}: "
            f"{_first_few(searched, quote)}."
        )
    left = (each for each in changed if not each.cases and each.name not in comparison.searched)
    unreached = list(dict.fromkeys(_short_name(each.name) for each in left))
    # A model of the user's own is measured in full, and is never traced.
    if unreached and not (known and known <= own_model_cases(comparison.results)):
        if untraced := comparison.untraced:
            start = f"Not seen to run, though {plural(untraced, 'case')} could not be traced"
        else:
            start = f"Not looked at, since no measured case runs {_them(unreached)}"
        lines.append(f"{start}: {_first_few(unreached, quote)}.")
    return lines


def _them(names: Sequence[str]) -> str:
    return "it" if len(names) == 1 else "them"


def _first_few(names: Sequence[str], quote: Callable[[str], str]) -> str:
    return first_few([quote(sanitize(name)) for name in names], _MOST_NAMED)
