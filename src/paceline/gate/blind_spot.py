"""Searches the changed functions that no case of a comparison reaches."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from paceline.config.hunt import HuntSettings
from paceline.execution.engines import TaskContext
from paceline.model.differences import Differences
from paceline.model.errors import PacelineError
from paceline.model.findings import Finding, SearchResult
from paceline.model.metrics import PEAK_MEMORY
from paceline.model.patterns import Acceptance, why_accepted
from paceline.model.results import ChangedFunction
from paceline.model.units import first_few

_BUDGET_SHARE = 0.1
_LEAST_SECONDS = 3.0  # in less, no suspect could be confirmed


def search_unreached(
    context: TaskContext,
    differences: Differences,
    changed: Sequence[ChangedFunction],
    threshold: float,
    budget: float,
    seconds_left: float,
) -> tuple[SearchResult, list[str]]:
    """Return what a short search finds, and a note if it failed, which must not fail the gate."""
    unreached = {(each.name, each.file) for each in changed if not each.cases}
    probes = [n for n, item in enumerate(differences.items) if (item.name, item.file) in unreached]
    seconds = min(_BUDGET_SHARE * budget, seconds_left)
    if not probes or seconds < _LEAST_SECONDS or context.sides[1].side.remote:
        return SearchResult(), []
    from paceline.search.hunt import search_changed_functions  # slow to import

    try:
        with context.workspace.time_limit(seconds):
            found = search_changed_functions(context, differences, probes, threshold)
    except PacelineError as error:
        return SearchResult(), [f"The changed functions could not be searched: {error}"]
    unfinished = (*found.undecided, *(found.unreached if found.is_cut_short else ()))
    note = (
        f"The search had too little time for {first_few(unfinished, 3)}; `paceline hunt` has more."
    )
    return found, [note] * bool(unfinished)


def judged_findings(
    findings: Sequence[Finding],
    settings: HuntSettings,
    acceptances: Sequence[Acceptance],
    root: Path,
) -> tuple[Finding, ...]:
    """Write the findings' scripts into the project at `root`, and mark those that block."""
    if not findings:
        return ()
    from paceline.search.scripts import save_scripts

    def blocks(each: Finding) -> bool:
        unit = "B" if each.metric == PEAK_MEMORY.name else "s"
        return settings.block and not why_accepted(
            acceptances, [each.function], each.metric, False, unit
        )

    return tuple(
        structs.replace(each, blocks=blocks(each)) for each in save_scripts(findings, root)
    )
