"""Errors that a user can act on. Each has one message and an exit code."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TypeVar

EXIT_OK = 0
EXIT_REGRESSION = 1
EXIT_USAGE = 2
EXIT_NOT_MEASURED = 3

T = TypeVar("T")


class PacelineError(Exception):
    """An error that is shown as a message, with no traceback, and sets the exit code."""

    exit_code = EXIT_NOT_MEASURED


class UsageError(PacelineError):
    """A command was used wrongly, or its input is invalid."""

    exit_code = EXIT_USAGE


class MeasurementError(PacelineError):
    """Nothing could be measured."""


class UnknownCase(MeasurementError):
    """No benchmark has the name that was asked for."""


class BudgetEnded(PacelineError):
    """The budget ran out while a worker was busy. The code that it ran is not at fault."""


class ClusterError(PacelineError):
    """The cluster's machines failed. No commit is at fault, so this is never stored."""


def suggest_nearest(typed: str, choices: Iterable[str], otherwise: str) -> str:
    """Return "did you mean ...?" with the choice nearest to `typed`, or else `otherwise`."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(typed.casefold()[:200], by_folded, n=1, cutoff=0.6)
    return f"did you mean {by_folded[nearest[0]]!r}?" if nearest else otherwise


def only_match(found: Sequence[T], kind: str, typed: str, command: str) -> T:
    """Return the one item in `found`, or raise a `UsageError` if there are none or several.

    `found` has the items of this `kind` whose ids start with `typed`, and `command` lists all ids.
    """
    if len(found) != 1:
        problem = (
            f"several {kind}s have ids that start" if found else f"no {kind} has an id that starts"
        )
        raise UsageError(f"{problem} with {typed!r}; `paceline {command}` shows the ids")
    return found[0]
