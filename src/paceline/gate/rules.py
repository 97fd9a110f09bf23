"""The rules that `compare` and `check` share: accepted regressions, and the time to find cases."""

import contextlib
from collections.abc import Iterator, Sequence

from paceline.model.cases import as_tuple
from paceline.model.errors import BudgetEnded
from paceline.model.name_filter import NameFilter
from paceline.model.patterns import Acceptance, parse_acceptance
from paceline.model.shared_options import GateOptions
from paceline.model.units import format_duration
from paceline.sources.revisions import ACCEPT_TRAILER
from paceline.system.workspace import Workspace

_MIN_DISCOVERY_SECONDS = 5.0


def parse_accept_flags(patterns: Sequence[str]) -> list[Acceptance]:
    return [Acceptance(pattern, "--accept") for pattern in as_tuple(patterns)]


def collect_acceptances(options: GateOptions, trailers: Sequence[str]) -> list[Acceptance]:
    """Return the patterns of `--accept` and, unless they are turned off, of commit trailers."""
    honoured = trailers if options.trailers else ()
    parsed = [each for text in honoured for each in parse_acceptance(text, ACCEPT_TRAILER)]
    return parse_accept_flags(options.accept) + parsed


def ignored_trailer_notes(options: GateOptions, trailers: Sequence[str]) -> list[str]:
    """Return a note for each commit trailer that `--no-trailers` kept from taking effect."""
    return [
        f"Not honoured until a maintainer has approved this change: {ACCEPT_TRAILER}: {text}"
        for text in dict.fromkeys(() if options.trailers else trailers)
    ]


@contextlib.contextmanager
def limit_discovery_time(workspace: Workspace, budget: float) -> Iterator[None]:
    """Limit the search for cases to the budget, and say what to do if that runs out.

    Even the shortest budget allows a few seconds, so that the report can name the cases that were
    not measured.
    """
    try:
        with workspace.time_limit(max(budget, _MIN_DISCOVERY_SECONDS)):
            yield
    except BudgetEnded as error:
        raise BudgetEnded(
            f"{error}, so nothing was measured; raise --budget from {format_duration(budget)}, "
            "or select fewer cases with -k"
        ) from None


def exclusion_notes(names: NameFilter) -> list[str]:
    """Return a note that tells a report's reader which cases the verdict does not cover."""
    flags = names.describe_exclusions()
    return [f"The cases that match {flags} were left out."] if flags else []
