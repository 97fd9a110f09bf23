"""Times and then profiles one case in pair after pair, until its slowdown is accounted for."""

import math
import time
from collections.abc import Sequence

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.measure.case_plan import MAIN_TASK, Task
from paceline.measure.case_state import CaseState
from paceline.measure.hosts import Observer, ProcessHost, Sides
from paceline.measure.pairs import Pair
from paceline.measure.scheduler import Scheduler, files_run_by
from paceline.model.differences import Differences
from paceline.model.metrics import PEAK_MEMORY, TIME, Metric
from paceline.model.progress import Progress
from paceline.model.results import Verdict
from paceline.profiling import ranking
from paceline.profiling.callables import CallableProfiler
from paceline.profiling.changed_functions import ChangedFunctions
from paceline.profiling.commands import CommandProfiler
from paceline.profiling.edits import SourceDiff
from paceline.profiling.origins import Origins
from paceline.profiling.profiler import Profiler
from paceline.profiling.profiles import called_more
from paceline.profiling.tools import PERF, Tools
from paceline.stats.paired.head_vs_base import SHOWN_ALPHA, compare_pairs
from paceline.system.workspace import Workspace

_FEWEST_PAIRS, _MOST_PAIRS = 4, 16
_EARLY_ALPHA = 0.005  # strict, since the data is looked at after every pair
_CALIBRATING_BUDGET = 20.0  # of which the scheduler gives each side a twentieth
_FIRST_SECONDS, _TIMED_SECONDS, _TIMED_CALLS = 4.0, 1.5, 12  # of timing, in a pair
_EXPLAINED_SHARE = 0.85  # of the slowdown, at which profiling stops


class ProfilingSession:
    """The pairs and the profiles of one case that is being explained."""

    def __init__(
        self,
        state: CaseState,
        prepared: Sequence[PreparedSide],
        sides: Sides,
        differences: Differences,
        reports_one_case: bool,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        """The case may have been judged already. `reports_one_case` is as in `CommandProfiler`."""
        self.state, self._sides = state, sides
        self._workspace, self._progress = workspace, progress
        self.origins = Origins(prepared, sides.using("head's"))
        self.tools = Tools(sides.head.remote is not None)
        self.is_command = state.plan.main_kind.profiled_as == "command"
        self.edits = SourceDiff(*(each.source.tree for each in prepared))
        self.changed = ChangedFunctions(differences, self.origins, self.edits)
        terms = state.definition, self.origins, self.tools, workspace
        self.profiler: Profiler = CallableProfiler(*terms)
        if self.is_command:
            self.profiler = command = CommandProfiler(*terms)
            command.reports_one_case = reports_one_case
        # The task that gives the peak memory by itself. A command gives it along with its time.
        self._memory_task: Task | None = None
        self.memory_metric = PEAK_MEMORY
        for task, kind in state.plan.kinds.items():
            for metric in kind.expected_metrics(state.case):
                if metric.name == PEAK_MEMORY.name:
                    self._memory_task, self.memory_metric = task, metric
        self._host = ProcessHost(sides, workspace)
        self._scheduler = Scheduler([state], self._host, _CALIBRATING_BUDGET, Progress())
        for metric, trial in state.trials.items():
            if trial.verdict is Verdict.INCONCLUSIVE:
                state.trials[metric] = structs.replace(trial, verdict=None)

    def run(self, budget: float, most: float, deep: bool) -> None:
        """Take pairs until the slowdown is explained or `budget` seconds have passed.

        It goes on up to `most` seconds only to reach the fewest pairs that tell anything. With
        `deep`, it leaves time for `sample_instructions` where that is likely to follow.
        """
        began, case = time.monotonic(), self.state.case
        while (
            self._memory_task and self._memory_needs_pair() and time.monotonic() < began + most / 2
        ):
            self._run_pair(self._memory_task, None)
        is_timed = self.state.plan.main_kind.profiled_as is not None
        last = 0.0
        while is_timed and not (self.state.failures or self._is_settled()):
            now, pairs = time.monotonic(), len(self.profiler.pairs)
            has_fewest = pairs >= ranking.FEWEST_PAIRS or self.profiler.has_given_up
            needed = last * (2 if deep and self._will_sample_instructions() else 1)
            if now + needed > began + (budget if has_fewest else most):
                break
            self._progress.measuring(pairs, max(pairs + 1, _FEWEST_PAIRS), case.name)
            self._run_pair(MAIN_TASK, self.profiler.look)
            last = (time.monotonic() - now) * bool(pairs)  # the first also calibrates
        while self.state.failures and (tasks := self.state.tasks()):  # try the other side too
            self._run_pair(tasks[0], None)
        for metric, trial in self.state.trials.items():
            self.state.trials[metric] = structs.replace(trial, verdict=self.verdict(metric))

    def lacks_instructions(self, top: ranking.TimeChange) -> bool:
        """Return whether the top cause is slower compiled code whose instructions are unsampled.

        More calls of an operator, or a new operator, say nothing about its code.
        """
        more, frame = called_more(*self.profiler.counted), top.whole._replace(shapes="")
        slower_kernel = frame.kind == "operator" and not top.is_new and frame not in more
        return (slower_kernel or frame.kind == "native") and not self.profiler.with_instructions

    def _will_sample_instructions(self) -> bool:
        """Return whether the profiles so far suggest that `sample_instructions` will be needed."""
        slowdown = self.slowdown()
        if not slowdown or len(self.profiler.pairs) < ranking.FEWEST_PAIRS:
            return False
        top = self.compare_profiles(slowdown).changes[:1]
        return self.tools.has(PERF) and any(map(self.lacks_instructions, top))

    def sample_instructions(self) -> None:
        """Take one more pair, to sample its instructions with perf."""
        self._run_pair(MAIN_TASK, self.profiler.sample_instructions)

    def _run_pair(self, task: Task, observer: Observer | None) -> None:
        """Take one reading, after which `observer` may profile the workers."""
        plan = self.state.observed.method.calibration
        seconds = max(_TIMED_SECONDS, _TIMED_CALLS * plan.turn_ns / 1e9) if plan else _FIRST_SECONDS
        self._host.observer = observer
        self._scheduler.run_one_pair(self.state, task, seconds)

    def verdict(self, metric: Metric, alpha: float = SHOWN_ALPHA) -> Verdict:
        """Return a metric's verdict so far. Nothing blocks on it, so a suspect is not confirmed."""
        trial = self.state.trials.get(metric)
        if trial is None or not (trial.verdict or trial.pairs[1:]):
            return Verdict.INCONCLUSIVE
        return trial.verdict or compare_pairs(trial.pairs, trial.rule).verdict(alpha)

    def _memory_needs_pair(self) -> bool:
        """Return whether the peak is unmeasured, or may have grown and has had too few pairs."""
        trial = self.state.trials.get(self.memory_metric)
        if trial is None or self.state.failures:
            return not self.state.failures
        evidence = compare_pairs(trial.pairs, trial.rule)
        may_have_grown = evidence.shift.centre >= evidence.threshold
        return may_have_grown and not trial.verdict and len(trial.pairs) < ranking.FEWEST_PAIRS

    def slowdown(self, alpha: float = SHOWN_ALPHA) -> ranking.TimedSlowdown | None:
        """Return how much time a call has gained on head, as far as the pairs show.

        Return None if it is known not to be slower, or has no pairs, as when a noisy command
        restarts.
        """
        trial, verdict = self.state.trials.get(TIME), self.verdict(TIME, alpha)
        if trial is None or not trial.pairs or verdict in (Verdict.UNCHANGED, Verdict.IMPROVED):
            return None
        evidence = trial.evidence()
        low, _ = evidence.interval or (-math.inf, math.inf)
        added, least = evidence.head - evidence.base, trial.rule.threshold * evidence.base
        is_sure = verdict is Verdict.REGRESSED or (low > 1 and added >= least)
        return ranking.TimedSlowdown(evidence.base, added, is_sure, least)

    def compare_profiles(self, slowdown: ranking.TimedSlowdown) -> ranking.ProfileComparison:
        """Return the ranking of the functions whose time differs between the sides' profiles."""
        profiler = self.profiler
        more, changed = called_more(*profiler.counted), self.changed.in_profiles()
        return ranking.ProfileComparison(
            profiler.pairs, self.origins.own, more, slowdown, profiler.distortion, changed
        )

    def _is_settled(self) -> bool:
        """Return whether more pairs would add nothing: there is no slowdown, or it is explained."""
        trial, pairs = self.state.trials.get(TIME), len(self.profiler.pairs)
        if trial is None:
            return not self.state.is_unread
        if trial.verdict in (Verdict.UNCHANGED, Verdict.IMPROVED):
            return True
        if len(trial.pairs) < _FEWEST_PAIRS and not trial.verdict:
            return False
        verdict, slowdown = self.verdict(TIME, _EARLY_ALPHA), self.slowdown(_EARLY_ALPHA)
        if verdict is not Verdict.REGRESSED or slowdown is None:
            return slowdown is None
        if self.profiler.has_given_up or pairs >= _MOST_PAIRS:
            return True
        if pairs < _FEWEST_PAIRS:
            return False
        comparison = self.compare_profiles(slowdown)
        found = sum(max(0, move.added.centre) for move in comparison.changes)
        # What the profiles themselves do not show, further ones will not account for.
        return found > 0 and found >= _EXPLAINED_SHARE * min(slowdown.added, comparison.added)

    def allocations(self) -> list[list[object]]:
        """Return, for each side, the places in the code that hold memory at the peak.

        Each side gets a fresh process, since a first call may keep what it allocates.
        """
        case, found = self.state.case, []
        for side in self._sides.using(files_run_by(self.state)):
            with Pair([side], 0, self._workspace) as alone:
                [worker] = alone.workers_ready_for(case, [case.file])
                arguments = {"case": case.name, "seed": 0, "recipe": case.recipe}
                found.append(worker.ask("allocations", 30 * case.timeout, **arguments)["places"])
        return found
