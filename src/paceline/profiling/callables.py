"""Profiles a case whose calls a worker makes itself."""

import bisect
import contextlib
import math
import random
import time
from collections.abc import Sequence
from typing import Any

from paceline.measure.readings import Reading
from paceline.model.metrics import TIME
from paceline.profiling import perf, py_spy, sampling
from paceline.profiling.call_traces import CallTrace, TracedTurn
from paceline.profiling.operators import TRACERS
from paceline.profiling.profiler import Profiler, profiling_effort, side_of
from paceline.profiling.profiles import Profile, SystemUse, median_profile
from paceline.profiling.tools import PERF, PY_SPY
from paceline.stats.paired import rounds
from paceline.stats.paired.calibration import TimingPlan
from paceline.system.platform import WINDOWS, scheduling
from paceline.system.worker_process import Worker
from paceline.worker.protocol import Slice

_TURN_NS = 2e6
_TRACED_SECONDS, _SAMPLED_SECONDS = 0.5, 0.8  # for each side of a pair
_STEP_SECONDS = 0.05
_COUNTED_SECONDS = 0.1  # for system time, which the kernel counts in ticks
_FEWEST_ROUNDS, _LONGEST_SECONDS = 10, 1.5
_MOST_EVENTS = 10_000  # reading them out of the profiler takes longer than making them
_MODEL_SHARE = 0.3  # a case that spends more of its time in operators counts as a model
_CALL_HEAVY = 2.0  # a case that tracing slows by more than this factor makes many small calls
_SLOWER_WHEN_TRACED = 30  # a case's timeout is multiplied by this while it is profiled
_PARTS = 15  # a model's profile is the median over this many groups of turns
_TRIM = 0.15  # of the rounds, dropped at each end of their head / base ratios
_GPU_NOTE = (
    "On a GPU, operators only launch their kernels, and the time shows where the code waits. "
    "Set CUDA_LAUNCH_BLOCKING=1 to see it in the operators."
)


class CallableProfiler(Profiler):
    """Profiles a Python callable with its framework's profiler, call tracing or py-spy."""

    _is_model = _has_threads = False
    _tracing_slowdown = 1.0  # the factor by which tracing slows a call
    _events = 0.0  # that the framework's profiler records in one call

    def _measure_system_use(self, workers: Sequence[Worker], reading: Reading) -> list[SystemUse]:
        plan, uses = _plan_of(reading), []
        for worker, seconds in zip(workers, _call_seconds(reading), strict=True):
            # The plan's call includes any set-up that each one needs.
            calls = math.ceil(_COUNTED_SECONDS / max(seconds, plan.call_ns / 1e9))
            counters = self._inspect(worker, "system_use", calls=max(calls, plan.period))
            uses.append(SystemUse.from_counters(counters, counters["seconds"]))
        return [] if WINDOWS else uses

    def _profile(self, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """Choose the profiler that suits the case, and return a profile for each worker."""
        tools, plan = self._tools, _plan_of(reading)
        if not all(self.counted[side_of(worker)].seconds for worker in workers):
            self._probe(workers, reading, plan)
        if self._is_model:
            self._current_tool, program = PERF, tools.want(PERF) if self.is_alone else None
            self.names = ["the framework's profiler", *[PERF] * bool(program)]
            return self._trace(workers, reading, plan, TRACERS, program)
        if self._prefers_py_spy(plan) and (program := tools.want(PY_SPY)):
            self._current_tool, self.names, self.distortion = PY_SPY, [PY_SPY], 1.0
            return self._sample_with_py_spy(program, workers, reading, plan)
        self._current_tool, program = PERF, tools.want(PERF)
        self.names = ["following calls", *[PERF] * bool(program)]
        self.distortion = self._tracing_slowdown
        return self._trace(workers, reading, plan, {}, program)

    def _prefers_py_spy(self, plan: TimingPlan) -> bool:
        """Return whether to sample with py-spy, and not trace calls.

        Tracing tells far more in the same time. But it misses other Python threads, is slow on many
        small calls, and needs perf to see into native code.
        """
        if self._has_threads and not plan.alone:
            return True
        longest = max(side.total for side in self.counted)
        if self._tracing_slowdown > _CALL_HEAVY and (self.is_alone or longest > _LONGEST_SECONDS):
            return True
        return self._wants_native_frames and not self._tools.has(PERF)

    def _inspect(self, worker: Worker, action: str, **terms: Any) -> dict[str, Any]:
        """Send one profiling request to a worker, and return its reply."""
        timeout = _SLOWER_WHEN_TRACED * max(1.0, self._case.timeout)
        return worker.ask("inspect", timeout, action=action, **terms)

    def _probe(self, workers: Sequence[Worker], reading: Reading, plan: TimingPlan) -> None:
        """Trace one turn a side, to count calls and to learn which profiler suits the case."""
        for worker, values in zip(workers, reading.values, strict=True):
            side, calls = side_of(worker), _calls_per_turn(plan)
            found = self._inspect(worker, "settings")
            self.notes += self._inspect(worker, "begin", timeline=False, tracers=TRACERS)[
                "problems"
            ]
            self.notes += [_GPU_NOTE] * found["gpu"]
            turn = self._inspect(worker, "traced", calls=calls, discard=1, cpu=None, threads=False)
            ending = self._inspect(worker, "end", kernels=True)
            profile = CallTrace(side, ending, self._origins).profile([turn], calls)
            self.counted[side], self.settings[side] = profile, found["settings"]
            stacks = profile.seconds.items()
            inside = sum(s for stack, s in stacks if any(f.kind == "operator" for f in stack))
            followed = rounds.own_time(Slice(*turn["slice"])) / 1e9 / calls
            self._events = max(self._events, len(ending["operators"]) / (calls + 2))
            self._is_model |= inside > _MODEL_SHARE * profile.total
            self._tracing_slowdown = max(self._tracing_slowdown, followed / values[TIME])
            self._has_threads |= found["python_threads"] > 1

    def _trace(
        self,
        workers: Sequence[Worker],
        reading: Reading,
        plan: TimingPlan,
        tracers: dict[str, str],
        program: str | None = None,
    ) -> list[Profile]:
        """Profile the workers by tracing calls, with any framework `tracers` or perf `program`."""
        terms = {"timeline": bool(program), "tracers": tracers, "steady": bool(tracers)}
        overhead = min(self._inspect(each, "begin", **terms)["overhead"] for each in workers)
        seconds = _TRACED_SECONDS * profiling_effort(reading)
        with contextlib.ExitStack() as running:
            recording = self._recording(program, workers, plan) if program else None
            samples = recording and running.enter_context(recording)
            taken = _steady_rounds(self._traced_rounds(workers, plan, seconds, bool(tracers)), plan)
        faults = [None if tracers else self._count_faults(each, plan) for each in workers]
        endings = [self._inspect(worker, "end", kernels=False) for worker in workers]
        profiles = []
        for number, turns in enumerate(zip(*taken, strict=True)):
            worker, calls = workers[number], _calls_per_turn(plan)
            followed = CallTrace(side_of(worker), endings[number], self._origins, overhead)
            can_place = bool(endings[number]["timeline"])  # it is left out if it overflows
            own = self._samples_during(samples, turns, worker) if samples and can_place else None
            # A delayed thread stalls an operator, and no counter shows that, so take medians.
            count = min(_PARTS, len(turns)) if tracers and not (plan.period or own) else 1
            parts = (turns[first::count] for first in range(count))
            each = [followed.profile(p, calls, own, worker.pid, faults[number]) for p in parts]
            profiles.append(median_profile(each))
        if len(workers) == 1 and profiles[0].total:  # no other side is there to cancel the noise
            return [profiles[0].scaled(reading.values[0][TIME] / profiles[0].total)]
        return profiles

    def _count_faults(self, worker: Worker, plan: TimingPlan) -> dict[str, Any] | None:
        """Return in which of the traced functions a worker's page faults are, if it has any."""
        uses = self._system_uses[side_of(worker)]
        if not uses or uses[-1].faults < 1:
            return None
        return self._inspect(worker, "faults", calls=_calls_per_turn(plan))

    def _samples_during(
        self, recording: perf.Recording, turns: Sequence[TracedTurn], worker: Worker
    ) -> perf.Recording:
        """Return the samples that were taken in a worker's turns, with their source lines."""
        edges = sorted(turn[edge] for turn in turns for edge in ("began", "ended"))
        own = [each for each in recording.samples if bisect.bisect(edges, each.time) % 2]
        self.sees_system |= any(each.system for each in own)
        return recording._replace(samples=self.debug_info.with_sources(side_of(worker), own))

    def _traced_rounds(
        self, workers: Sequence[Worker], plan: TimingPlan, seconds: float, of_model: bool
    ) -> list[list[TracedTurn]]:
        """Have the workers take traced turns for about `seconds` each, and return the rounds."""
        cores, order = scheduling.cores(), random.sample(workers, len(workers))
        cpu = random.choice(cores) if plan.alone and cores and workers[0].pid else None
        terms = {
            "calls": _calls_per_turn(plan),
            "discard": _calls_to_discard(plan),
            "threads": plan.threaded,
        }
        events = self._events * (_calls_per_turn(plan) + _calls_to_discard(plan)) * of_model
        taken: list[list[TracedTurn]] = []
        began = time.monotonic()
        while True:
            turns = {each: self._inspect(each, "traced", cpu=cpu, **terms) for each in order}
            taken.append([turns[worker] for worker in workers])
            spent = (time.monotonic() - began) / len(workers)
            is_enough = spent > seconds or events * len(taken) > _MOST_EVENTS
            if spent > _LONGEST_SECONDS or (is_enough and len(taken) >= _FEWEST_ROUNDS):
                return taken

    def _recording(
        self, program: str, workers: Sequence[Worker], plan: TimingPlan
    ) -> contextlib.AbstractContextManager[perf.Recording]:
        """Return a context in which perf samples the workers."""
        busy = len(workers) * max(_TRACED_SECONDS, plan.call_ns / 1e9)
        busy *= len(scheduling.cores()) if plan.threaded else 1
        return perf.recording(program, [w.pid or 0 for w in workers], busy, self._workspace)

    def _run_for(self, worker: Worker, plan: TimingPlan, call: float, seconds: float) -> None:
        """Keep a worker calling the case for `seconds`, where one call takes `call` seconds.

        This goes by the clock and not by a count, since a profiler may slow the worker down.
        """
        calls, until = max(math.ceil(_STEP_SECONDS / call), plan.period), time.monotonic() + seconds
        timeout = _SLOWER_WHEN_TRACED * max(1.0, self._case.timeout)
        while time.monotonic() < until:
            worker.ask("slices", timeout, calls=calls, repeats=1)

    def _sample_with_py_spy(
        self, program: str, workers: Sequence[Worker], reading: Reading, plan: TimingPlan
    ) -> list[Profile]:
        """Profile each worker in turn with the py-spy `program`."""
        native = self._wants_native_frames
        stacks, calls = {}, dict(zip(workers, _call_seconds(reading), strict=True))
        for worker in random.sample(workers, len(workers)):
            with py_spy.attach(program, worker.pid or 0, native, self._workspace) as found:
                stacks[worker] = found
                self._run_for(worker, plan, calls[worker], _SAMPLED_SECONDS)
        return [
            sampling.profile_from_py_spy(side_of(worker), stacks[worker], seconds, self._origins)
            for worker, seconds in calls.items()
        ]

    def _native(self, perf: str, workers: Sequence[Worker], reading: Reading) -> list[Profile]:
        """Sample each worker's main thread with perf, while the workers take turns."""
        plan = _plan_of(reading)
        with self._recording(perf, workers, plan) as found:
            for worker, call in [*zip(workers, _call_seconds(reading), strict=True)] * 4:
                self._run_for(worker, plan, call, _TRACED_SECONDS / 4)
        return [
            sampling.profile_from_perf(
                side_of(worker),
                [each for each in found.samples if each.thread == worker.pid],
                seconds,
                0.0,
                self._origins,
            )
            for worker, seconds in zip(workers, _call_seconds(reading), strict=True)
        ]


def _plan_of(reading: Reading) -> TimingPlan:
    assert reading.calibration is not None
    return reading.calibration


def _calls_per_turn(plan: TimingPlan) -> int:
    """Return the calls in a traced turn: enough to include a rare slow call, if there is one."""
    return max(1, round(_TURN_NS / plan.call_ns), plan.period)


def _calls_to_discard(plan: TimingPlan) -> int:
    """Return how many calls to leave untraced at the start of a turn.

    The plan's number is capped, since it may be large for the sake of a far quicker side.
    """
    return min(plan.discard, math.ceil(_TURN_NS / plan.call_ns))


def _call_seconds(reading: Reading) -> Sequence[float]:
    """Return the measured seconds of one call on each side."""
    return [values[TIME] for values in reading.values]


def _steady_rounds(taken: list[list[TracedTurn]], plan: TimingPlan) -> list[list[TracedTurn]]:
    """Drop the rounds that the system disturbed, or in which the machine changed its speed."""
    by_round = {
        rounds.Round(number + 1, tuple(Slice(*turn["slice"]) for turn in turns)): turns
        for number, turns in enumerate(taken)
    }
    kept = rounds.undisturbed_rounds(list(by_round))
    kept.sort(key=lambda each: each.slices[-1].timed / max(1, each.slices[0].timed))
    cut = 0 if plan.period else int(_TRIM * len(kept))
    return [by_round[each] for each in kept[cut : len(kept) - cut]]
