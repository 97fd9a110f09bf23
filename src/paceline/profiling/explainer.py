"""The part of an explanation that follows once both sides are ready and a case is chosen."""

import time
from collections.abc import Sequence

from msgspec import structs

from paceline.builds.requested_sides import summarise
from paceline.execution.commit_pairs import first_line
from paceline.execution.engines import TaskContext
from paceline.measure import outcomes
from paceline.measure.case_state import CaseState
from paceline.measure.plan import ComparisonPlan
from paceline.measure.scheduler import Sides
from paceline.measure.verdict import worst_first
from paceline.model.causes import Cause, Digest
from paceline.model.devices import DeviceError
from paceline.model.errors import MeasurementError, UsageError
from paceline.model.explanations import Explanation
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.model.results import Result, Verdict
from paceline.profiling import ranking
from paceline.profiling.assembler import scaled
from paceline.profiling.causes import Describer
from paceline.profiling.disassembly import Disassembler
from paceline.profiling.edits import Edits
from paceline.profiling.environment import differences
from paceline.profiling.flames import flames_of
from paceline.profiling.memory import memory_causes
from paceline.profiling.programs import Unavailable
from paceline.profiling.session import ProfilingSession
from paceline.profiling.summary import digest_of, summary_of
from paceline.profiling.tools import PERF
from paceline.system.worker_process import WorkerError

BUDGET = 40.0
_MOST_FOR_ALL = 600.0  # seconds, beside a comparison
EXPLAINED = (TIME.name, PEAK_MEMORY.name)
_FAULT_SECONDS, _FAULT_SHARE = 0.5e-6, 0.2  # what one costs at least, and the part worth a note
_UNEXPLAINED = 0.25  # of the slowdown, for a note
_MOST_CAUSES, _MOST_SAVINGS = 10, 5


class Explainer:
    def __init__(self, scene: TaskContext, lineup: ComparisonPlan, sides: Sides) -> None:
        self._prepared, self._lineup, self._sides = scene.sides, lineup, sides
        self._workspace, self._progress = scene.workspace, scene.progress
        self._edits = Edits(*(each.source.tree for each in scene.sides))

    def regressions(self, budget: float) -> list[Digest]:
        """Of a finished comparison, the worst first, for as long as the budget lasts."""
        contests = {each.case.name: each for each in self._lineup.states}
        results = (r for each in contests.values() for r in outcomes.results_of(each, ()))
        worse = (r for r in worst_first(list(results)) if r.verdict is Verdict.REGRESSED)
        cases = dict.fromkeys(r.case for r in worse if r.metric in EXPLAINED and not r.logged)
        deadline, found = time.monotonic() + min(budget, _MOST_FOR_ALL), []
        for case in cases:
            if (left := deadline - time.monotonic()) > 0:
                definitions = contests[case].with_base_definition()
                contest = max(definitions, key=lambda each: each.is_regressed)
                found.append(self.digest(contest, left, with_flames=False))
            else:
                found.append(unexplained(case, "the budget ended first"))
        return found

    def digest(self, contest: CaseState, most: float, with_flames: bool) -> Digest:
        """Beside a verdict, which a profiler's failure must not undo, nor its pairs change."""
        copy = contest.copy()
        try:
            return digest_of(self.explain(copy, min(BUDGET, most), most, False), with_flames)
        except DeviceError:
            raise
        except Exception as error:  # profilers' output varies with the system and its releases
            return unexplained(contest.case.name, first_line(error) or repr(error))

    def explain(self, contest: CaseState, budget: float, most: float, deep: bool) -> Explanation:
        """`deep` asks for the assembler too."""
        began, case = time.monotonic(), contest.case
        if case.metric and case.metric.name != PEAK_MEMORY.name:
            raise UsageError(
                f"{case.name} reports {case.metric.name} and is not timed; pick another"
            )
        self._progress.stage(f"Profiling {case.name}")
        is_alone = self._lineup.reported.get(case.file) == 1
        inquiry = ProfilingSession(
            contest, self._prepared, self._sides, is_alone, self._workspace, self._progress
        )
        inquiry.run(budget, most, deep)
        results = _measured(contest)
        found = Explanation(case.name, results[0].verdict, "", (), tuple(results))
        slowdown = inquiry.slowdown()
        if slowdown and len(inquiry.profiler.pairs) >= ranking.FEWEST_PAIRS:
            found = self._with_time(found, inquiry, slowdown, deep)
        elif slowdown and not inquiry.profiler.hopeless:
            inquiry.profiler.notes.append("Too few pairs were profiled; raise --budget.")
        causes = (*found.causes, *self._memory(inquiry, results))
        summaries = [summarise(each) for each in self._prepared]
        settings = [
            {**summary.threads, **summary.env, **reported}
            for summary, reported in zip(summaries, inquiry.profiler.settings, strict=True)
        ]
        is_worse = any(result.verdict is Verdict.REGRESSED for result in results)
        notes = [*inquiry.profiler.notes, *inquiry.tools.notes()] if slowdown or is_worse else []
        return structs.replace(
            found,
            verdict=Verdict.REGRESSED if is_worse else found.verdict,
            summary=summary_of(results, causes, bool(found.flames) or not slowdown),
            causes=causes,
            environment=tuple(differences(self._prepared, settings)),
            profilers=tuple(inquiry.profiler.names),
            pairs=len(inquiry.profiler.pairs),
            notes=tuple(dict.fromkeys(notes)),
            base=summaries[0],
            head=summaries[1],
            seconds=time.monotonic() - began,
        )

    def _with_time(
        self, found: Explanation, inquiry: ProfilingSession, slowdown: ranking.Slowdown, deep: bool
    ) -> Explanation:
        ledger = inquiry.ledger(slowdown)
        describer = Describer(ledger, inquiry.profiler.counted, inquiry.origins, self._edits)
        moves = ledger.moves()
        net = sum(move.added.centre for move in moves)
        if not slowdown.is_sure and net < slowdown.least:  # work has only moved about
            moves = []
        slower = [move for move in moves if move.added.centre > 0][:_MOST_CAUSES]
        faster = [move for move in reversed(moves) if move.added.centre < 0][:_MOST_SAVINGS]
        added, (before, after) = max(slowdown.added, net), inquiry.profiler.faults
        if slowdown.is_sure and (after - before) * _FAULT_SECONDS > _FAULT_SHARE * added:
            inquiry.profiler.notes.append(
                f"A call on head has {after:,.0f} page faults, up from {before:,.0f}: it hands "
                "memory back to the system and takes it anew, which slows whatever writes to it."
            )
        rest = 1 - sum(move.added.centre for move in slower) / added if added > 0 else 0
        if slowdown.is_sure and slower and rest > _UNEXPLAINED:
            inquiry.profiler.notes.append(
                f"The other {rest:.0%} is spread thinly, or does not show when it is profiled."
            )
        found = structs.replace(
            found,
            causes=tuple(describer.cause(move, added) for move in slower),
            savings=tuple(describer.cause(move, added) for move in faster),
            operators=tuple(describer.operators()),
            flames=tuple(flames_of(found.case, ledger.stretched())),
        )
        return self._with_assembler(found, inquiry, slower, added) if deep and slower else found

    def _with_assembler(
        self,
        found: Explanation,
        inquiry: ProfilingSession,
        moves: Sequence[ranking.Move],
        added: float,
    ) -> Explanation:
        profiler, blamed = inquiry.profiler, None
        if profiler.with_instructions:
            blamed = {stack[-1].name for move in moves for stack in move.stacks}
        elif inquiry.lacks_instructions(moves[0]) and inquiry.tools.want(PERF):
            self._progress.stage("Sampling instructions")
            inquiry.look_closer()
        if not profiler.with_instructions:
            return found
        try:
            listings = Disassembler(self._workspace).hottest(
                profiler.with_instructions, added, blamed
            )
        except Unavailable as error:
            profiler.notes.append(f"There is no assembler view: {error}.")
            return found
        times = {
            (m.part or m.whole).name: (c.base, c.head)
            for c, m in zip(found.causes, moves, strict=True)
        }
        listings = [scaled(each, times.get(each.function, each.seconds)) for each in listings]
        remarks = {each.function: (each.remark,) for each in listings if each.remark}
        causes = (
            structs.replace(c, details=(*remarks.get((m.part or m.whole).name, ()), *c.details))
            for c, m in zip(found.causes, moves, strict=True)
        )
        return structs.replace(found, causes=tuple(causes), assembler=tuple(listings))

    def _memory(self, inquiry: ProfilingSession, results: Sequence[Result]) -> list[Cause]:
        result = results[-1]
        if result.metric != PEAK_MEMORY.name or result.verdict is not Verdict.REGRESSED:
            return []
        if inquiry.contest.case.command:
            inquiry.profiler.notes.append("Where a command allocates its memory is not traced.")
            return []
        try:
            places = inquiry.allocations()
        except WorkerError as failure:
            inquiry.profiler.notes.append(f"Tracing the memory failed: {failure}")
            return []
        floor = inquiry.contest.trials[inquiry.memory_metric].rule.floor / 2
        added = (result.head or 0) - (result.base or 0)
        return memory_causes(places, added, floor, inquiry.origins, self._edits)[:_MOST_CAUSES]


def unexplained(case: str, why: str) -> Digest:
    return Digest(case, f"Not explained: {why[:300]}")


def _measured(contest: CaseState) -> list[Result]:
    """The time, then the memory."""
    name, results = contest.case.name, outcomes.results_of(contest, ())
    if skip := outcomes.skip_of(contest):
        raise MeasurementError(f"{name} is skipped: {skip.reason}")
    if contest.troubles:
        if failure := results[0].failure:
            where = "both sides" if failure.side == "both" else failure.side
            raise MeasurementError(f"{name} fails on {where}: {failure.cause}")
        lacking = "base" if results[0].verdict is Verdict.ADDED else "head"
        raise MeasurementError(f"{name} does not run on {lacking}, so there is nothing to compare")
    found = [r for metric in EXPLAINED for r in results if r.metric == metric and not r.logged]
    found = [structs.replace(result, blocks=False) for result in found if result.pairs]
    if not found:
        why = (
            "the budget ended first; raise --budget" if contest.is_unread else "it reports no time"
        )
        raise MeasurementError(f"{name} was not timed: {why}")
    return found
