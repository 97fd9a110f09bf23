"""Decides which cases a comparison judges and by which rules, and lists what head does to them.

A pull request cannot loosen its own gate, so base decides the selection and the thresholds.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from paceline.cases.listing import Listing
from paceline.cases.selection import Selected, placeholder_for
from paceline.config.settings import Config
from paceline.measure.case_plan import CasePlan
from paceline.measure.case_state import CaseState
from paceline.model.cases import Case, Selection
from paceline.model.metrics import IMPORT_TIME_FLOOR
from paceline.model.results import Edit
from paceline.system.worker_process import NOT_DEFINED
from paceline.worker import protocol

IMPORT_CASE = "import"
_GATE_SETTINGS = (
    "threshold",
    "thresholds",
    "bound",
    "hunt",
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
    """The cases of a comparison. Their states fill up as the scheduler runs."""

    states: list[CaseState] = []
    edits: list[Edit] = []
    known: set[str] = set()  # the names of all cases, selected or not
    left_out: int = 0  # operators of built-in suites
    cases_by_program: dict[str, int] = {}  # how many cases each of head's programs reports


class SuiteChanges(Struct, frozen=True):
    """How head's benchmarks differ from base's."""

    files_differ: bool  # so head's files have been copied to base, and base's own moved aside
    affect_every_case: bool  # through `[env]`, or through what importing a file does
    is_edited: Callable[[Case, Case], bool]  # given base's definition and head's
    moved_aside: Callable[[Case], Case]  # points base's command at where its files are now


def plan_comparison(
    base: Listing,
    head: Listing,
    selected: Selected,
    config: Config,
    changes: SuiteChanges,
    is_gate: bool,
) -> ComparisonPlan:
    """Make a state for each selected case, under the settings of base's `config`.

    Only the gate compares outputs, and also runs base's definition of what head has changed.
    """
    plan = ComparisonPlan(
        known={IMPORT_CASE, *base.cases, *head.cases, *base.known, *head.known},
        left_out=sum(not each.part for each in head.left_out),
        cases_by_program=head.count_cases_by_program(),
    )
    for name in selected.names:
        before, after = base.cases.get(name), head.cases.get(name)
        if after is None and before and before.recipe and before.benchmark in head.known:
            # Head still has the operator, but it fails there on the inputs that base takes.
            after = structs.replace(before, outputs=None, implementation="")
        state = CaseState(_plan_case(after or base.cases[name], base, config, changes, is_gate))
        is_edited = bool(before and after and changes.is_edited(before, after))
        if after is None:
            state.failures = {"base": None, "head": head.unloaded.get(state.case.file, NOT_DEFINED)}
        elif before and before.tier != after.tier:
            plan.edits.append(Edit(name, "retiered", f"{before.tier} → {after.tier}"))
        elif is_edited:
            plan.edits.append(Edit(name, "edited"))
        if is_gate:
            state.by_base = _state_by_base(state, before, is_edited, changes)
        plan.states.append(state)
    for file, failure in selected.unloaded.items():
        placeholder = CasePlan(placeholder_for(file), None, {"*": config.threshold})
        on_base = base.unloaded.get(file, NOT_DEFINED)
        plan.states.append(CaseState(placeholder, failures={"base": on_base, "head": failure}))
    return plan


def _plan_case(
    case: Case, base: Listing, config: Config, changes: SuiteChanges, is_gate: bool
) -> CasePlan:
    """Plan the measuring of head's `case`, under the settings of base's version if there is one."""
    before = base.cases.get(case.name)
    governing = before or case
    case = structs.replace(case, memory=config.memory and (case.memory or governing.memory))
    # A file that does not import on base still has its cases there.
    on_base = before or (case if case.file in base.unloaded else None)
    if before and type(before.command) is not type(case.command):
        on_base = None
    has_other_command = before is not None and before.command != case.command
    return CasePlan(
        case,
        on_base and changes.moved_aside(on_base),
        thresholds={"*": config.threshold, **config.thresholds_of(governing)},
        bound=config.bound,
        check_outputs=config.outputs_of(governing) if is_gate else False,
        base_runs_heads=(changes.files_differ and not case.recipe) or has_other_command,
    )


def _state_by_base(
    state: CaseState, before: Case | None, is_edited: bool, changes: SuiteChanges
) -> CaseState | None:
    """Return a second state that runs base's definition on both sides, if that may be needed.

    It is dormant if head seems to have left the case alone, in case head then skips it.
    """
    plan, on_head = state.plan, state.failures.get("head")
    if changes.affect_every_case and plan.on_base and not on_head:
        case, is_dormant = plan.on_base, False
    elif before and (plan.base_runs_heads or is_edited or on_head):
        is_dropped = on_head is not None and on_head.kind != protocol.RAISED
        case, is_dormant = changes.moved_aside(before), not (is_edited or is_dropped)
    else:
        return None
    case = structs.replace(case, memory=case.memory and plan.case.memory, outputs=None)
    by_base = CasePlan(
        case,
        case,
        plan.thresholds,
        plan.bound,
        check_outputs=plan.check_outputs,
        is_base_definition=True,
    )
    return CaseState(by_base, is_dormant=is_dormant)


def plan_import(
    base: Listing, head: Listing, selection: Selection, config: Config
) -> CaseState | None:
    """Return the case that times the import of the project's modules which the benchmarks use.

    There is none if it is not selected or, unless it is named, if all imports were too quick to
    matter.
    """
    # A submodule that only head loads is what head's import costs more, so base must not load it.
    in_both = set(head.modules) & set(base.modules)
    loaded = dict.fromkeys([*head.modules, *base.modules])
    wanted = [name for name in loaded if "." not in name or name in in_both]
    modules = tuple(sorted(wanted, key=lambda name: name.count(".")))
    case = Case(IMPORT_CASE, imports=modules, memory=False, timeout=config.import_timeout)
    is_quick = max(base.import_seconds, head.import_seconds) < IMPORT_TIME_FLOOR
    if not modules or IMPORT_CASE in head.cases or not selection.includes(case):
        return None
    if is_quick and IMPORT_CASE not in selection.keywords:
        return None
    thresholds = {"*": config.threshold, **config.thresholds_of(case)}
    return CaseState(CasePlan(case, case, thresholds, config.bound))


def config_edits(base: Config, head: Config) -> list[Edit]:
    """Return an edit that names the gate's settings which head has changed, if there are any."""
    changed = [key for key in _GATE_SETTINGS if getattr(base, key) != getattr(head, key)]
    return [Edit("the config", "edited", ", ".join(changed))] if changed else []


def dropped_case_edits(states: Iterable[CaseState]) -> list[Edit]:
    """Return an edit for each case and logged metric that base has and head no longer offers."""
    edits = []
    for state in states:
        name, failure = state.case.name, state.failures.get("head")
        if failure and state.failures.get("base") is None:
            if failure.kind == protocol.MISSING:
                edits.append(Edit(name, "removed"))
            elif failure.kind == protocol.SKIPPED:
                edits.append(Edit(name, "skipped", failure.cause))
        for metric, (role, _) in state.observed.one_sided.items():
            if role == "base" and metric not in state.trials:
                edits.append(Edit(name, "removed", f"its metric {metric.name}"))
    return edits
