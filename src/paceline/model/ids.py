"""Finding a run, a note or an alert by the start of its id."""

from collections.abc import Sequence
from typing import TypeVar

from paceline.model.errors import UsageError

T = TypeVar("T")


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
