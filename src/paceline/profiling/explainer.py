"""Explains why a case got worse, once both sides are built and its plan is made."""

import time
from collections.abc import Container, Sequence

from msgspec import structs

from paceline.builds.requested_sides import summarise_side
from paceline.execution.commit_pairs import summarise_error
from paceline.execution.engines import TaskContext
from paceline.measure import outcomes
from paceline.measure.case_state import CaseState
from paceline.measure.hosts import Sides
from paceline.measure.plan import ComparisonPlan
from paceline.measure.verdict import worst_first
from paceline.model.causes import Cause, Digest
from paceline.model.devices import DeviceError
from paceline.model.differences import Differences
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.explanations import Explanation
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.model.results import Result, Verdict
from paceline.model.units import first_few
from paceline.profiling import ranking
from paceline.profiling.attribution import without_system
from paceline.profiling.causes import CauseDescriber
from paceline.profiling.disassembly import Disassembler, scale_listing
from paceline.profiling.edits import environment_differences
from paceline.profiling.flames import build_flame_graph
from paceline.profiling.memory import memory_causes
from paceline.profiling.profiles import system_seconds
from paceline.profiling.session import ProfilingSession
from paceline.profiling.summary import accounting_notes, digest_of, memory_notes, summary_of
from paceline.profiling.tools import PERF, ToolUnavailable
from paceline.system.worker_process import WorkerError

BUDGET = 40.0
_MOST_FOR_ALL = 600.0  # seconds, for all the explanations that follow a comparison
EXPLAINED_METRICS = (TIME.name, PEAK_MEMORY.name)
_MOST_CAUSES, _MOST_SAVINGS, _MOST_NAMED = 10, 5, 3


class Explainer:
    """Profiles cases of one comparison, and names the causes of their slowdowns."""

    def __init__(
        self, context: TaskContext, plan: ComparisonPlan, sides: Sides, differences: Differences
    ) -> None:
        self._prepared, self._plan, self._sides = context.sides, plan, sides
        self._workspace, self._progress = context.workspace, context.progress
        self._differences = differences

    def regressed_cases(self) -> list[str]:
        """Return a finished comparison's cases whose time or memory regressed, worst first."""
        results = [r for each in self._plan.states for r in outcomes.results_of(each, ())]
        worse = (r for r in worst_first(results) if r.verdict is Verdict.REGRESSED and not r.logged)
        return list(dict.fromkeys(r.case for r in worse if r.metric in EXPLAINED_METRICS))

    def explain_all(self, cases: Sequence[str], budget: float) -> list[Digest]:
        """Explain these cases of a finished comparison in order, within the budget."""
        states = {each.case.name: each for each in self._plan.states}
        deadline, found = time.monotonic() + min(budget, _MOST_FOR_ALL), []
        for case in cases:
            if (left := deadline - time.monotonic()) > 0:
                definitions = states[case].with_base_definition()
                state = max(definitions, key=lambda each: each.is_regressed)
                found.append(self.digest(state, left, with_flames=False))
            else:
                found.append(unexplained(case, "the budget ran out; raise it with --budget"))
        return found

    def digest(self, state: CaseState, most: float, with_flames: bool) -> Digest:
        """Explain a case in at most `most` seconds, and return the digest that goes beside a
        verdict.

        It measures a copy of the state and reports a profiler's failure as text, so the verdict
        stays.
        """
        copy = state.copy()
        try:
            return digest_of(self.explain(copy, min(BUDGET, most), most, False), with_flames)
        except DeviceError:
            raise
        except Exception as error:  # profilers' output varies with the system and its releases
            return unexplained(state.case.name, summarise_error(error) or repr(error))

    def explain(self, state: CaseState, budget: float, most: float, deep: bool) -> Explanation:
        """Time and profile a case, and return its full explanation. `deep` adds the assembler.

        `budget` and `most` are as in `ProfilingSession.run`.
        """
        began, case = time.monotonic(), state.case
        kind = state.plan.main_kind
        names = [metric.name for metric in kind.expected_metrics(case)]
        if kind.profiled_as is None and PEAK_MEMORY.name not in names:
            raise UsageError(f"{case.name} reports {names[0]} and is not timed; pick another")
        self._progress.stage(f"Profiling {case.name}")
        reports_one_case = self._plan.cases_by_program.get(case.file) == 1
        sides = self._prepared, self._sides, self._differences
        session = ProfilingSession(state, *sides, reports_one_case, self._workspace, self._progress)
        # A report shows the verdict's figures beside the causes, so more pairs must not move them.
        decided = {m: t for m, t in state.trials.items() if t.verdict is Verdict.REGRESSED}
        session.run(budget, most, deep)
        state.trials.update(decided)
        results = _explainable_results(state)
        found = Explanation(case.name, results[0].verdict, "", (), tuple(results))
        slowdown = session.slowdown()
        if slowdown and len(session.profiler.pairs) >= ranking.FEWEST_PAIRS:
            found = self._with_time_causes(found, session, slowdown, deep)
        elif slowdown and not session.profiler.has_given_up:
            session.profiler.notes.append("The budget ran out while profiling; raise --budget.")
        found = _with_system_use(found, session)
        causes = (*found.causes, *self._memory_causes(session, results))
        summaries = [summarise_side(each) for each in self._prepared]
        settings = [
            {**summary.threads, **summary.env, **reported}
            for summary, reported in zip(summaries, session.profiler.settings, strict=True)
        ]
        is_worse = any(result.verdict is Verdict.REGRESSED for result in results)
        notes = [*session.profiler.notes, *session.tools.notes()] if slowdown or is_worse else []
        return structs.replace(
            found,
            verdict=Verdict.REGRESSED if is_worse else found.verdict,
            summary=summary_of(results, causes, bool(found.flames) or not slowdown),
            causes=causes,
            environment=tuple(environment_differences(self._prepared, settings)),
            profilers=tuple(session.profiler.names),
            pairs=len(session.profiler.pairs),
            notes=tuple(dict.fromkeys(notes)),
            base=summaries[0],
            head=summaries[1],
            seconds=time.monotonic() - began,
        )

    def _with_time_causes(
        self,
        found: Explanation,
        session: ProfilingSession,
        slowdown: ranking.TimedSlowdown,
        deep: bool,
    ) -> Explanation:
        """Add the functions that got slower or faster, the operators and the flame graphs."""
        comparison = session.compare_profiles(slowdown)
        moves = comparison.changes
        if not slowdown.is_sure and sum(move.added.centre for move in moves) < slowdown.least:
            moves = []  # work has only moved about
        slower = [move for move in moves if move.added.centre > 0][:_MOST_CAUSES]
        faster = [move for move in reversed(moves) if move.added.centre < 0][:_MOST_SAVINGS]
        times, profiler = comparison.reconcile(moves), session.profiler
        describer = CauseDescriber(
            comparison, times, profiler.counted, session.origins, session.edits
        )
        causes, savings = (tuple(map(describer.cause, each)) for each in (slower, faster))
        found = structs.replace(
            found,
            causes=causes,
            savings=savings,
            operators=tuple(describer.operators()),
            flames=tuple(build_flame_graph(found.case, times)),
            unexplained=slowdown.added - sum(each.seconds for each in (*causes, *savings)),
        )
        uses = profiler.system_use(0), profiler.system_use(1)
        faults = (uses[0].faults, uses[1].faults) if uses[0] and uses[1] else (0.0, 0.0)
        profiler.notes[:0] = accounting_notes(
            found, slowdown, times, faults, session.state.case.cold
        )
        if slowdown.is_sure and comparison.changed and not slower:
            names = first_few(sorted(each.name for each in comparison.changed), _MOST_NAMED)
            profiler.notes.insert(0, f"The case runs these changed functions: {names}.")
        if deep and slower:
            found = self._with_assembler(found, session, slower, times)
        base, head = (
            system_seconds({stack: each[side] for stack, each in times.items()}) for side in (0, 1)
        )
        return structs.replace(found, system_time=(base, head) if profiler.sees_system else None)

    def _with_assembler(
        self,
        found: Explanation,
        session: ProfilingSession,
        moves: Sequence[ranking.TimeChange],
        times: ranking.Times,
    ) -> Explanation:
        """Add the instructions of the hottest compiled functions, if they can be sampled."""
        profiler, blamed = session.profiler, None
        names = [{frame.name for stack in move.stacks for frame in stack} for move in moves]
        if profiler.with_instructions:
            blamed = set[str]().union(*names)
        elif session.lacks_instructions(moves[0]) and session.tools.want(PERF):
            self._progress.stage("Sampling instructions")
            session.sample_instructions()
        if not profiler.with_instructions:
            return found
        added = sum(head - base for base, head in times.values())
        try:
            listings = Disassembler(self._workspace).hottest(
                profiler.with_instructions, added, blamed
            )
        except ToolUnavailable as error:
            profiler.notes.append(f"There is no assembler view: {error}.")
            return found
        inlined = profiler.debug_info.inlined
        listings = [
            scale_listing(each, _own_seconds(each.function, times, inlined) or each.seconds)
            for each in listings
        ]
        causes = (
            structs.replace(
                cause,
                details=(
                    *[each.remark for each in listings if each.remark and each.function in own][:1],
                    *cause.details,
                ),
            )
            for cause, own in zip(found.causes, names, strict=True)
        )
        return structs.replace(found, causes=tuple(causes), assembler=tuple(listings))

    def _memory_causes(self, session: ProfilingSession, results: Sequence[Result]) -> list[Cause]:
        """Return the places that hold more memory on head, if the peak has regressed."""
        result = results[-1]
        if result.metric != PEAK_MEMORY.name or result.verdict is not Verdict.REGRESSED:
            return []
        if session.is_command:
            session.profiler.notes.append("Where a command allocates its memory is not traced.")
            return []
        try:
            places = session.allocations()
        except WorkerError as error:
            session.profiler.notes.append(f"Tracing the memory failed: {error}")
            return []
        floor = session.state.trials[session.memory_metric].rule.floor / 2
        added = (result.head or 0) - (result.base or 0)
        causes = memory_causes(places, added, floor, session.origins, session.edits)[:_MOST_CAUSES]
        session.profiler.notes += memory_notes(causes)
        return causes


def _own_seconds(
    function: str, times: ranking.Times, inlined: Container[str]
) -> tuple[float, float] | None:
    """Return base's and head's seconds in a native function and in what is inlined in it."""
    own = []
    for stack, seconds in times.items():
        names = (frame.name for frame in reversed(without_system(stack)))
        if next((n for n in names if n == function or n not in inlined), None) == function:
            own.append(seconds)
    return (sum(base for base, _ in own), sum(head for _, head in own)) if own else None


def _with_system_use(found: Explanation, session: ProfilingSession) -> Explanation:
    """Add the page faults of a call, and its system time unless the profiles have given that."""
    base, head, timed = (
        session.profiler.system_use(0),
        session.profiler.system_use(1),
        found.results[0],
    )
    if not (base and head and timed.metric == TIME.name):
        return found
    counted = base.share * (timed.base or 0.0), head.share * (timed.head or 0.0)
    return structs.replace(
        found, page_faults=(base.faults, head.faults), system_time=found.system_time or counted
    )


def unexplained(case: str, why: str) -> Digest:
    """Return a digest that only says why a case could not be explained."""
    return Digest(case, f"Not explained: {why[:300]}")


def _explainable_results(state: CaseState) -> list[Result]:
    """Return the results for the case's time and then its peak memory, as far as it has them.

    Raises `MeasurementError` if it has neither, or does not run on both sides.
    """
    name, results = state.case.name, outcomes.results_of(state, ())
    if skip := outcomes.skip_of(state):
        raise MeasurementError(f"{name} is skipped: {skip.reason}")
    if state.failures:
        if failure := results[0].failure:
            where = "both sides" if failure.side == "both" else failure.side
            raise MeasurementError(f"{name} fails on {where}: {failure.cause}")
        lacking = "base" if results[0].verdict is Verdict.ADDED else "head"
        raise MeasurementError(f"{name} does not run on {lacking}, so there is nothing to compare")
    found = [
        r for metric in EXPLAINED_METRICS for r in results if r.metric == metric and not r.logged
    ]
    found = [structs.replace(result, blocks=False) for result in found if result.pairs]
    if not found:
        why = (
            "the budget ran out; raise it with --budget"
            if state.is_unread
            else "it reports no time"
        )
        raise MeasurementError(f"{name} was not timed: {why}")
    return found
