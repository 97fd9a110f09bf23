"""What the commands that judge make of the terms that a user typed."""

import contextlib
from collections.abc import Iterator, Sequence

from paceline.model.cases import as_tuple
from paceline.model.errors import BudgetEnded
from paceline.model.patterns import Acceptance, parse_acceptance
from paceline.model.units import format_duration, parse_duration, parse_threshold
from paceline.sources.revisions import ACCEPT_TRAILER
from paceline.system.workspace import Workspace

_LEAST_TO_FIND_CASES = 5.0  # seconds


def config_overrides(
    threshold: str | float | None, budget: str | float | None, bound: str | float | None = None
) -> dict[str, float]:
    return {
        **({} if threshold is None else {"threshold": parse_threshold(threshold)}),
        **({} if budget is None else {"budget": parse_duration(budget)}),
        **({} if bound is None else {"bound": parse_threshold(bound)}),
    }


def acceptances_from(accept: Sequence[str], trailers: Sequence[str]) -> list[Acceptance]:
    typed = [Acceptance(pattern, "--accept") for pattern in as_tuple(accept)]
    return typed + [each for text in trailers for each in parse_acceptance(text, ACCEPT_TRAILER)]


def ignored_trailer_notes(trailers: Sequence[str]) -> list[str]:
    return [
        f"Not honoured until a maintainer has approved this change: {ACCEPT_TRAILER}: {text}"
        for text in dict.fromkeys(trailers)
    ]


@contextlib.contextmanager
def finding_cases(workspace: Workspace, budget: float) -> Iterator[None]:
    """Within the budget, though even the shortest one leaves time to say what was not measured."""
    try:
        with workspace.within(max(budget, _LEAST_TO_FIND_CASES)):
            yield
    except BudgetEnded as error:
        raise BudgetEnded(
            f"{error}, so nothing was measured; raise --budget from {format_duration(budget)}, "
            "or select fewer cases with -k"
        ) from None
