"""Pair after pair on one case, timed and then profiled, until its slowdown is accounted for."""

import math
import time
from collections.abc import Sequence

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.measure.case_state import CaseState, Task
from paceline.measure.pairs import Pair
from paceline.measure.scheduler import Scheduler, Sides
from paceline.measure.visits import Look
from paceline.model.metrics import PEAK_MEMORY, TIME, Metric
from paceline.model.progress import Progress
from paceline.model.results import Verdict
from paceline.profiling import ranking
from paceline.profiling.callables import CallableProfiler
from paceline.profiling.commands import CommandProfiler
from paceline.profiling.origins import Origins
from paceline.profiling.profiler import Profiler
from paceline.profiling.profiles import called_more
from paceline.profiling.tools import PERF, Tools
from paceline.stats.paired.decision import SHOWN_ALPHA, weigh
from paceline.system.workspace import Workspace

_FEWEST_PAIRS, _MOST_PAIRS = 4, 16
_EARLY_ALPHA = 0.005  # there is a look after every pair
_CALIBRATING_BUDGET = 20.0  # of which an experiment gives each side a twentieth
_FIRST_SECONDS, _TIMED_SECONDS, _TIMED_CALLS = 4.0, 1.5, 12  # of timing, in a pair
_ACCOUNTED = 0.75


class ProfilingSession:
    def __init__(
        self,
        contest: CaseState,
        prepared: Sequence[PreparedSide],
        sides: Sides,
        is_alone: bool,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        """The contest may have been judged already. `is_alone` is as in `CommandProfiler`."""
        self.contest, self._sides = contest, sides
        self._workspace, self._progress = workspace, progress
        self.origins = Origins(prepared, (sides.lent, sides.head))
        self.tools = Tools(sides.head.remote is not None)
        terms = contest, self.origins, self.tools, workspace
        self.profiler: Profiler = CallableProfiler(*terms)
        if contest.case.command:
            self.profiler = command = CommandProfiler(*terms)
            command.is_alone = is_alone
        self._experiment = Scheduler([contest], sides, _CALIBRATING_BUDGET, workspace, Progress())
        for metric, trial in contest.trials.items():
            if trial.verdict is Verdict.INCONCLUSIVE:
                contest.trials[metric] = structs.replace(trial, verdict=None)

    @property
    def memory_metric(self) -> Metric:
        return self.contest.case.metric or PEAK_MEMORY

    def run(self, budget: float, most: float, deep: bool) -> None:
        """It goes past the `budget`, up to `most` seconds, only for the fewest pairs that tell.

        With `deep`, it leaves time for `look_closer` where that is likely to follow.
        """
        began, case = time.monotonic(), self.contest.case
        if (case.memory and not case.command) or case.metric:
            task: Task = "time" if case.metric else "memory"
            while self._memory_is_open() and time.monotonic() < began + most / 2:
                self._pair(task, None)
        last = 0.0
        while not (case.metric or self.contest.troubles or self._is_settled()):
            now, pairs = time.monotonic(), len(self.profiler.pairs)
            has_fewest = pairs >= ranking.FEWEST_PAIRS or self.profiler.hopeless
            needed = last * (2 if deep and self._will_look_closer() else 1)
            if now + needed > began + (budget if has_fewest else most):
                break
            self._progress.measuring(pairs, max(pairs + 1, _FEWEST_PAIRS), case.name)
            self._pair("time", self.profiler.look)
            last = (time.monotonic() - now) * bool(pairs)  # the first also calibrates
        while tasks := [task for task in self.contest.tasks() if self.contest.troubles]:
            self._pair(tasks[0], None)
        for metric, trial in self.contest.trials.items():
            self.contest.trials[metric] = structs.replace(trial, verdict=self.verdict(metric))

    def lacks_instructions(self, top: ranking.Move) -> bool:
        """More calls of an operator, or a new one, say nothing about its code."""
        more, frame = called_more(*self.profiler.counted), top.whole._replace(shapes="")
        slower_kernel = frame.kind == "operator" and not top.is_new and frame not in more
        return (slower_kernel or frame.kind == "native") and not self.profiler.with_instructions

    def _will_look_closer(self) -> bool:
        slowdown = self.slowdown()
        if not slowdown or len(self.profiler.pairs) < ranking.FEWEST_PAIRS:
            return False
        top = self.ledger(slowdown).moves()[:1]
        return self.tools.has(PERF) and any(map(self.lacks_instructions, top))

    def look_closer(self) -> None:
        self._pair("time", self.profiler.look_closer)

    def _pair(self, task: Task, look: Look | None) -> None:
        plan = self.contest.plan
        seconds = max(_TIMED_SECONDS, _TIMED_CALLS * plan.turn_ns / 1e9) if plan else _FIRST_SECONDS
        self._experiment.one_pair(self.contest, task, look, seconds)

    def verdict(self, metric: Metric, alpha: float = SHOWN_ALPHA) -> Verdict:
        """Nothing is blocked on it, so a suspect needs no confirming."""
        trial = self.contest.trials.get(metric)
        if trial is None or not (trial.verdict or trial.pairs[1:]):
            return Verdict.INCONCLUSIVE
        return trial.verdict or weigh(trial.pairs, trial.rule).verdict(alpha)

    def _memory_is_open(self) -> bool:
        trial = self.contest.trials.get(self.memory_metric)
        if trial is None or self.contest.troubles:
            return not self.contest.troubles
        evidence = weigh(trial.pairs, trial.rule)
        may_have_grown = evidence.shift.centre >= evidence.threshold
        return may_have_grown and not trial.verdict and len(trial.pairs) < ranking.FEWEST_PAIRS

    def slowdown(self, alpha: float = SHOWN_ALPHA) -> ranking.Slowdown | None:
        """None where the time is known not to be worse, or a noisy command has begun afresh."""
        trial, verdict = self.contest.trials.get(TIME), self.verdict(TIME, alpha)
        if trial is None or not trial.pairs or verdict in (Verdict.UNCHANGED, Verdict.IMPROVED):
            return None
        evidence = trial.evidence()
        low, high = evidence.interval or (-math.inf, math.inf)
        added, least = evidence.head - evidence.base, trial.rule.threshold * evidence.base
        is_sure = verdict is Verdict.REGRESSED or (low > 1 and added >= least)
        return ranking.Slowdown(evidence.base, added, is_sure, (high - 1) * evidence.base, least)

    def ledger(self, slowdown: ranking.Slowdown) -> ranking.Ledger:
        profiler = self.profiler
        more = called_more(*profiler.counted)
        return ranking.Ledger(profiler.pairs, self.origins.own, more, slowdown, profiler.distortion)

    def _is_settled(self) -> bool:
        trial, pairs = self.contest.trials.get(TIME), len(self.profiler.pairs)
        if trial is None:
            return not self.contest.is_unread
        if trial.verdict in (Verdict.UNCHANGED, Verdict.IMPROVED):
            return True
        if len(trial.pairs) < _FEWEST_PAIRS and not trial.verdict:
            return False
        verdict, slowdown = self.verdict(TIME, _EARLY_ALPHA), self.slowdown(_EARLY_ALPHA)
        if verdict is not Verdict.REGRESSED or slowdown is None:
            return slowdown is None
        if self.profiler.hopeless or pairs >= _MOST_PAIRS:
            return True
        if pairs < _FEWEST_PAIRS:
            return False
        ledger = self.ledger(slowdown)
        found = sum(max(0, move.added.centre) for move in ledger.moves())
        # What the profiles themselves do not show, further ones will not account for.
        return found > 0 and found >= _ACCOUNTED * min(slowdown.added, ledger.added)

    def allocations(self) -> list[list[object]]:
        """Each side's places, from a fresh process, since a first call may keep what it makes."""
        case, found = self.contest.case, []
        base = self._sides.lent if self.contest.lent else self._sides.base
        is_restored = self.contest.is_base_definition
        for side in self._sides.restored if is_restored else (base, self._sides.head):
            with Pair([side], 0, self._workspace) as alone:
                [worker] = alone.ready_for(case, [case.file])
                terms = {"case": case.name, "seed": 0, "recipe": case.recipe}
                found.append(worker.ask("allocations", 30 * case.timeout, **terms)["places"])
        return found
