"""Which cases a comparison judges, and what head does to them.

A pull request cannot loosen its own gate, so base decides selection and thresholds.
"""

import collections
from collections.abc import Callable

from msgspec import Struct, structs

from paceline.cases.listing import Listing
from paceline.config.settings import Config
from paceline.measure.case_state import MISSING, CaseState
from paceline.model.cases import Case, Selection
from paceline.model.results import Edit
from paceline.model.spelling import composed
from paceline.model.suite_folders import module_name
from paceline.system.worker_process import WorkerFailure
from paceline.worker import protocol

_GATE_SETTINGS = (
    "threshold",
    "thresholds",
    "bound",
    "budget",
    "memory",
    "outputs",
    "tier",
    "benchmarks",
    "asv",
    "pytest",
    "repositories",
    "env",
    "suites",
    "suite_settings",
)


class ComparisonPlan(Struct):
    states: list[CaseState] = []
    edits: list[Edit] = []
    known: set[str] = set()  # the names of all cases, selected or not
    left_out: int = 0  # operators of built-in suites
    reported: dict[str, int] = {}  # how many cases each of head's programs reports


def plan_comparison(
    base: Listing,
    head: Listing,
    selection: Selection,
    config: Config,
    is_edited: Callable[[Case, Case], bool],
    lent: bool,
    is_gate: bool,
) -> ComparisonPlan:
    """`config` is base's. `lent` says that the two sides' benchmark files differ.

    Only the gate compares outputs, and also runs base's definition of what head has changed.
    """
    lineup = ComparisonPlan(known={*base.cases, *head.cases, *base.known, *head.known})
    lineup.left_out = sum(not each.part for each in head.left_out)
    lineup.reported = collections.Counter(c.file for c in head.cases.values() if c.program)
    for name in dict.fromkeys([*head.cases, *base.cases]):
        before, after = base.cases.get(name), head.cases.get(name)
        # Head still has the operator, but it fails there on the inputs that base takes.
        if after is None and before and before.recipe and before.benchmark in head.known:
            after = structs.replace(before, outputs=None, implementation="")
        if not any(case and selection.includes(case) for case in (before, after)):
            continue
        case = after or base.cases[name]
        governing = before or case
        memory = config.memory and (case.memory or governing.memory)
        case = structs.replace(case, memory=memory)
        thresholds = {"*": config.threshold, **config.thresholds_of(governing)}
        # A file that does not import on base still has its cases there.
        on_base = before or (case if case.file in base.unloaded else None)
        if before and type(before.command) is not type(case.command):
            on_base = None
        differs = (lent and not case.recipe) or bool(before and before.command != case.command)
        contest = CaseState(case, on_base, thresholds, lent=differs, bound=config.bound)
        contest.check_outputs = config.outputs_of(governing) if is_gate else False
        edited = bool(before and after and is_edited(before, after))
        if after is None:
            contest.troubles = {"base": None, "head": head.unloaded.get(case.file, MISSING)}
        elif before and before.tier != after.tier:
            lineup.edits.append(Edit(name, "retiered", f"{before.tier} → {after.tier}"))
        elif edited:
            lineup.edits.append(Edit(name, "edited"))
        if is_gate and before and (differs or edited or after is None):
            missing = contest.troubles.get("head")
            is_dropped = missing is not None and missing.kind != protocol.RAISED
            contest.by_base = _by_base(contest, before, is_dormant=not (edited or is_dropped))
        lineup.states.append(contest)
    known = {case.file for case in base.cases.values()}
    for file, trouble in head.unloaded.items():
        if file not in known and may_hold_selected(file, selection):
            lineup.states.append(_unloaded(file, base.unloaded.get(file, MISSING), trouble))
    return lineup


def judge_by_base_too(contest: CaseState) -> None:
    """For an edit that reaches every benchmark, where base has this one and head has loaded it."""
    if contest.on_base and not contest.troubles:
        contest.by_base = _by_base(contest, contest.on_base, is_dormant=False)


def _by_base(contest: CaseState, before: Case, is_dormant: bool) -> CaseState:
    case = structs.replace(before, memory=before.memory and contest.case.memory, outputs=None)
    return CaseState(
        case,
        case,
        contest.thresholds,
        lent=False,
        bound=contest.bound,
        check_outputs=contest.check_outputs,
        is_base_definition=True,
        is_dormant=is_dormant,
    )


def may_hold_selected(file: str, selection: Selection) -> bool:
    module = composed(module_name(file))
    if file.startswith(protocol.SUITE_MARK):  # it was asked for by name
        return True
    return selection.names(module) or any(
        composed(word).startswith((f"{module}.", f"{module}::")) for word in selection.keywords
    )


def _unloaded(file: str, on_base: WorkerFailure, on_head: WorkerFailure) -> CaseState:
    case = Case(module_name(file), file=file)
    return CaseState(
        case,
        None,
        {"*": Config().threshold},
        lent=False,
        troubles={"base": on_base, "head": on_head},
    )


def config_edits(base: Config, head: Config) -> list[Edit]:
    changed = [key for key in _GATE_SETTINGS if getattr(base, key) != getattr(head, key)]
    return [Edit("the config", "edited", ", ".join(changed))] if changed else []


def dropped(contests: list[CaseState]) -> list[Edit]:
    """Cases and logged metrics that base judges and head no longer offers."""
    edits = []
    for contest in contests:
        name, trouble = contest.case.name, contest.troubles.get("head")
        if trouble and contest.troubles.get("base") is None:
            if trouble.kind == protocol.MISSING:
                edits.append(Edit(name, "removed"))
            elif trouble.kind == protocol.SKIPPED:
                edits.append(Edit(name, "skipped", trouble.cause))
        for metric, (role, _) in contest.one_sided.items():
            if role == "base" and metric not in contest.trials:
                edits.append(Edit(name, "removed", f"its metric {metric.name}"))
    return edits
