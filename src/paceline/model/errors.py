"""Errors that a user can act on. Each has one message and an exit code."""

import difflib
from collections.abc import Iterable

EXIT_FINE = 0
EXIT_REGRESSION = 1
EXIT_USAGE = 2
EXIT_NOT_MEASURED = 3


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


def suggestion(typed: str, choices: Iterable[str], otherwise: str) -> str:
    """Return "did you mean ...?" with the choice nearest to `typed`, or else `otherwise`."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(typed.casefold()[:200], by_folded, n=1, cutoff=0.6)
    return f"did you mean {by_folded[nearest[0]]!r}?" if nearest else otherwise
