"""Applies the differences between the sides to a plan, and sums up what its traces showed."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from paceline.measure.case_state import CaseState
from paceline.model import own_models
from paceline.model.differences import Differences
from paceline.model.results import ROLES, ChangedFunction
from paceline.model.units import first_few, plural

_MOST_NAMED = 3


def write_watches(differences: Differences, folder: Path) -> tuple[Path, Path]:
    """Write each side's probes to a file for its traced workers, and return those files."""
    base, head = (folder / f"watch-{role}.json" for role in ROLES)
    for path, watch in zip((base, head), differences.watches, strict=True):
        path.write_bytes(msgspec.json.encode(watch))
    return base, head


def plan_tracing(
    states: Iterable[CaseState], differences: Differences, has_probes: bool, is_full: bool
) -> None:
    """Decide for each case whether it is traced, and whether a clean trace would clear it."""
    is_all_in_doubt = bool(differences.untraceable) or not (has_probes or differences.is_empty)
    for state in (each for own in states for each in own.with_base_definition()):
        is_traceable = state.plan.main_kind.is_traceable
        # A `setup_cache` runs once, in a process of its own.
        may_be_unseen = not differences.is_empty and (bool(state.case.cache) or not is_traceable)
        state.plan = dataclasses.replace(
            state.plan,
            is_traced=has_probes and is_traceable,
            is_in_doubt=is_all_in_doubt or may_be_unseen,
            # Whoever names a model wants all its metrics, even after one has blocked.
            is_full=is_full or state.case.suite == own_models.SUITE,
        )


def changed_functions(
    differences: Differences, states: Sequence[CaseState]
) -> list[ChangedFunction]:
    """Return the changed functions, each with the number of cases that enter it.

    One that only ran at import counts for the cases of that process.
    """
    entered, inherited = collections.Counter[int](), collections.Counter[int]()
    for state in states:
        traces = [each.observed.trace for each in state.with_base_definition()]
        entered.update({probe for trace in traces for probe in trace.entered})
        inherited.update({probe for trace in traces for probe in trace.inherited})
    return [
        ChangedFunction(item.name, item.file, entered[probe] or inherited[probe])
        for probe, item in enumerate(differences.items)
        if item.is_function
    ]


def count_untraced(states: Sequence[CaseState]) -> int:
    """Count the cases that may enter a changed function without any trace having shown it."""
    return sum(
        not (state.observed.traced_pairs or state.failures or state.case.imports)
        or bool(state.observed.trace.doubt)
        for state in states
    )


def doubt_notes(differences: Differences, states: Sequence[CaseState]) -> list[str]:
    """Return sentences on why cases count as affected although they enter no changed function."""
    if differences.untraceable:
        reasons = first_few(differences.untraceable, _MOST_NAMED)
        return [f"Every case counts as affected, since {reasons}."]
    traces = [state.observed.trace for state in states if not state.case.imports]
    indirect = [trace for trace in traces if not trace.entered]
    notes = [
        f"{plural(count, 'case')} counted as affected, since {doubt}."
        for doubt, count in collections.Counter(t.doubt for t in indirect if t.doubt).items()
    ]
    if inherited := sorted({probe for trace in indirect for probe in trace.inherited}):
        count = plural(sum(bool(trace.inherited) for trace in indirect), "case")
        names = list(dict.fromkeys(differences.items[probe].name for probe in inherited))
        notes.append(
            f"{count} counted as affected by changed code that ran at import or only once: "
            f"{first_few(names, _MOST_NAMED)}."
        )
    read = (differences.items[probe] for probe in sorted({p for t in traces for p in t.entered}))
    if others := list(dict.fromkeys(item.name for item in read if not item.is_function)):
        notes.append(
            f"Cases also run or read these, which differ: {first_few(others, _MOST_NAMED)}."
        )
    return notes
