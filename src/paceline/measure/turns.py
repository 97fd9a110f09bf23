"""Has the workers of a pair take turns on one case, to calibrate it, warm it up and time it."""

import math
import random
import time
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from paceline.measure.readings import Cores, ReadingRequest
from paceline.stats.paired import calibration, rounds, stopping, thread_work
from paceline.stats.paired.calibration import TimingPlan, TracedSlice
from paceline.stats.paired.rounds import Round
from paceline.system.worker_process import Worker, ask_all, ask_for_turns, ask_in_turn
from paceline.worker.gpu_timing import GpuTime
from paceline.worker.protocol import Slice

_REQUEST_NS = 50e6  # of untimed calls in one request, which stays inside any timeout
_UNKNOWN_CALL_NS = 5e6  # assumed for a call that has not been calibrated
_STARVED = 0.3  # share of a slice spent waiting for cores, above which a pair waits for calm
_STARVED_ROUNDS = 4  # the latest, which show whether the threads had better share one core
_MOST_WAITING_SECONDS = 15.0
_SETTLE_NS = 1.5e6  # of untimed calls, to refill the caches after a move to another core
_ALL_CORES_ROUNDS, _ALL_CORES_NS = 6, 100e6  # at most, of a side whose threads have shared a core
_TRIP_NS = 1e9  # the most that a device measures before it reports
_FEWEST_GPU_ROUNDS = 5


def slices_in(reply: dict[str, Any]) -> list[Slice]:
    """Decode a worker's reply to a `slices` request."""
    return [Slice(*row) for row in reply["slices"]]


class Turns:
    """Calls a case that is set up, on one side after the other.

    The sides alternate strictly, because one that ran twice in a row would find its caches warm.
    """

    def __init__(
        self, workers: Sequence[Worker], request: ReadingRequest, rng: random.Random
    ) -> None:
        self._workers, self._request, self._case, self._rng = workers, request, request.case, rng
        self._order = rng.sample(range(len(workers)), len(workers))
        self._timeout = max(request.case.timeout, 1.0)  # one request makes many short calls
        # With many cases, waiting for calm must not take the budget.
        self._waiting_left = min(_MOST_WAITING_SECONDS, request.calibration_seconds)
        self._host, self._is_remote = workers[0].host, workers[0].side.remote is not None
        self._cores = self._host.cores()
        self.paces: list[float] = []  # the speed probe's seconds, for an unpaired reading
        self._is_starved: bool | None = None  # None until the machine has been asked
        self._own_core: int | None = None
        self._on_one_core: list[Round] = []  # as measured, where all threads share that core

    def __enter__(self) -> "Turns":
        if self._request.cores is Cores.OWN:
            self._stay_on(self._request.core)
        else:
            self._host.pin(self._request.core)
        return self

    def _stay_on(self, core: int | None) -> None:
        """Take all further turns on one core. The work has no threads that need to be stopped."""
        self._host.pin(core)
        self._own_core = core
        for worker in self._workers:
            worker.successor = worker

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        """Unpin this process, and stop the workers that were left running between turns."""
        self._host.pin(None)
        for worker in self._workers:
            worker.pause()

    def calibrate(self) -> TimingPlan:
        """Trace the case's first calls, and work out from them how to time it."""
        if self._case.warmup:
            first_ns = max(1, *(each.elapsed for each in self._rounds([1])[0].slices))
            self._repeat(self._case.warmup - 1, first_ns)
        traces: list[list[TracedSlice]] = [[] for _ in self._workers]
        seconds = self._request.calibration_seconds
        cores = len(self._cores) if self._request.core is None else 1
        while turn := calibration.next_turn(traces, seconds, cores):
            calls, repeats, together = turn
            if together:
                arguments = {"calls": calls, "repeats": repeats}
                replies = ask_all(self._workers, "slices", self._timeout, **arguments)
                sides = [slices_in(reply) for reply in replies]
            else:
                sides = self._turn(calls, repeats)
            for trace, slices in zip(traces, sides, strict=True):
                trace.extend(TracedSlice(calls, n, each, together) for n, each in enumerate(slices))
        return calibration.plan_from_traces(traces)

    def warm_up(self) -> list[Round]:
        """Make the calls that an earlier calibration found to be cold, and return their rounds.

        A reading that calibrates the case itself has made them already.
        """
        plan = self._request.calibration
        if plan is None:
            return []
        self._repeat(self._case.warmup, plan.call_ns)
        warming = self._repeat(plan.warmup, plan.call_ns)
        # A random start keeps the rare slow calls from always falling just outside the rounds.
        self._repeat(self._rng.randrange(plan.period + 1), plan.call_ns)
        return warming

    def measure(self, plan: TimingPlan) -> list[Round]:
        """Time rounds until they are precise enough and the request's seconds are used."""
        request, quota = self._request, self._quota(plan)
        core = request.core
        if core is None:
            core = self._rng.choice(self._cores) if plan.alone and self._cores else None
            core = self._take_cores(plan, core)
        arguments = {"discard": plan.discard, "cpu": core, "threads": plan.threaded}
        settling = []
        if plan.turn_ns < stopping.ALWAYS_DISTURBED_NS:
            nanoseconds = self._settling_ns(plan) if request.core is None else plan.slice_ns / 2
            settling = [math.ceil(nanoseconds / plan.call_ns)]
        # Moving to that core leaves the caches cold, as does each wait for a device's network.
        untimed = settling if self._is_remote or self._is_relayed else []
        if not untimed:
            self._rounds(settling, cpu=core)
        timed: list[Round] = []
        self._on_one_core = []
        until = time.monotonic() + request.seconds
        while owed := self._rounds_owed(timed, plan, quota) or int(time.monotonic() < until):
            at_once = self._rounds_per_trip(plan, owed, until)
            counts = [*untimed, *(self._calls_in_round(plan) for _ in range(at_once))]
            timed += self._rounds(counts, request.unpaired, **arguments)[len(untimed) :]
            if plan.threaded and rounds.disturbance(timed[-1]) > _STARVED:
                if self.are_threads_starved(timed):
                    break
                self._await_calm()
            if time.monotonic() > request.deadline:
                break
        if request.cores is not Cores.SHARED:
            return timed
        idle = thread_work.idle_time(self._on_one_core)
        return [thread_work.on_free_cores(t, len(self._cores), idle) for t in self._on_one_core]

    def measure_on_gpu(self, plan: TimingPlan, cache: str) -> list[list[GpuTime]]:
        """Time rounds on the GPU's clock, if every side has one, and return their times by side."""
        message = {"op": "gpu_time", "calls": plan.calls, "cache": cache}
        turn = [(self._workers[side], message, self._timeout) for side in self._order]
        replies, _ = ask_in_turn([turn] * max(_FEWEST_GPU_ROUNDS, self._quota(plan).rounds))
        if not all(reply["time"] for reply in replies):
            return []
        sides = range(len(self._workers))
        return [
            [GpuTime(*replies[start + self._order.index(side)]["time"]) for side in sides]
            for start in range(0, len(replies), len(sides))
        ]

    def are_threads_starved(self, timed: Sequence[Round]) -> bool:
        """Return whether other programs keep the case's threads from their cores.

        The answer is no if the threads could not be measured on one core instead.
        """
        if self._is_starved is None and self._request.may_move_threads:
            if not thread_work.needs_one_core(timed[-_STARVED_ROUNDS:]):
                return False
            successors = [worker.successor for worker in self._workers]
            for worker, successor in zip(self._workers, successors, strict=True):
                worker.pause()  # its spinning threads would pass for another program
                worker.successor = successor
            self._is_starved = self._host.has_busy_cores()
        return bool(self._is_starved)

    def _rounds_owed(
        self, timed: Sequence[Round], plan: TimingPlan, quota: stopping.RoundLimits
    ) -> int:
        """Return how many more rounds to take before looking at them again."""
        if self._request.is_check and stopping.is_enough_for_check(timed):
            return 0
        if self._request.is_check and len(timed) < quota.rounds:
            return 1 if plan.turn_ns > stopping.ALWAYS_DISTURBED_NS else 2
        return stopping.rounds_owed(timed, plan, quota, self._request.precision)

    def measure_on_all_cores(self, plan: TimingPlan) -> list[float] | None:
        """Give the threads their cores back, and return each side's fastest seconds per call.

        Return None if that shows them to have been spinning on their one core.
        """
        count = max(2, min(_ALL_CORES_ROUNDS, int(_ALL_CORES_NS / plan.turn_ns)))
        self._host.pin(None)
        self._request = structs.replace(self._request, cores=Cores.ALL, core=None)
        timed = self._rounds([plan.calls] * count, discard=plan.discard)
        is_spoiled = thread_work.spins(self._on_one_core, timed)
        return None if is_spoiled else thread_work.fastest_seconds(timed)

    def measure_coarsely(self, first: Round | None, until: float, is_rough: bool) -> list[Round]:
        """Time as few rounds as show a gross change. `first` is one that is timed already."""
        self._repeat(self._case.warmup, None)
        timed = [first] if first and not self._case.warmup else []
        while step := stopping.next_coarse_rounds(timed, time.monotonic() >= until, is_rough):
            is_alone = bool(timed) and all(map(rounds.runs_alone, timed[-1].slices))
            if is_alone and self._cores and self._own_core is None:
                self._stay_on(self._rng.choice(self._cores))
            counts, discard = step
            timed += self._rounds(counts, discard=discard, threads=not is_alone, renew=False)
        return stopping.full_size_rounds(timed)

    def round_at_once(self, calls: int, core: int | None = None) -> Round:
        """Time so many calls on both sides at once, on any cores or on the same one."""
        arguments = {"calls": calls, "repeats": 1, "renew": False, "cpu": core}
        replies = ask_all(self._workers, "slices", len(self._workers) * self._timeout, **arguments)
        return Round(calls, tuple(slices_in(reply)[0] for reply in replies))

    def _take_cores(self, plan: TimingPlan, core: int | None) -> int | None:
        """Pin this process for the timed rounds, and return the core to pin the workers to.

        On the workers' core, the parent passes the turn on without waking another core.
        """
        self._host.pin(core)
        return core

    def _quota(self, plan: TimingPlan) -> stopping.RoundLimits:
        """Return how many rounds the reading takes, at least and at most."""
        return stopping.round_limits(plan, steady=False)

    def _settling_ns(self, plan: TimingPlan) -> float:
        """Return how long to call the case untimed when its caches have gone cold."""
        return _SETTLE_NS

    def _calls_in_round(self, plan: TimingPlan) -> int:
        """Return how many calls the next round times.

        An occasional extra call keeps a rare slow one from always being among the discarded.
        """
        return plan.calls + self._rng.randrange(2 if plan.discard else 1)

    def _await_calm(self) -> None:
        """Wait for other programs to leave the cores, without which threads only spin."""
        until_deadline = self._request.deadline - time.monotonic()
        self._waiting_left -= self._host.wait_for_idle_cores(
            min(self._waiting_left, until_deadline)
        )

    def _rounds_per_trip(self, plan: TimingPlan, owed: int, until: float) -> int:
        """Return how many rounds to ask for at once.

        On a device that is many, to keep waits for the network from falling between the rounds.
        """
        if plan.threaded and not self._is_remote:  # each round may show that it has to wait
            return 1
        round_ns, most_ns = (
            plan.turn_ns * len(self._workers),
            _TRIP_NS if self._is_remote else _REQUEST_NS,
        )
        wanted = max(owed, (until - time.monotonic()) * 1e9 / round_ns)
        return max(1, math.ceil(min(wanted, most_ns / round_ns)))

    def _repeat(self, calls: int, call_ns: float | None) -> list[Round]:
        """Make so many calls on each side, in rounds short enough to stay inside any timeout."""
        step = math.ceil(_REQUEST_NS / (call_ns or _UNKNOWN_CALL_NS))
        return self._rounds([min(step, calls - done) for done in range(0, calls, step)])

    def _rounds(
        self, counts: Sequence[int], probe_speed: bool = False, **arguments: object
    ) -> list[Round]:
        """Take one round for each count of calls."""
        turns = zip(counts, self._turns(counts, 1, probe_speed, **arguments), strict=True)
        return [Round(calls, tuple(slices[0] for slices in sides)) for calls, sides in turns]

    def _turn(self, calls: int, repeats: int) -> list[list[Slice]]:
        """Give each side one turn of `repeats` slices, and return the slices by side."""
        return self._turns([calls], repeats)[0]

    def _turns(
        self, counts: Sequence[int], repeats: int, probe_speed: bool = False, **arguments: object
    ) -> list[list[list[Slice]]]:
        """Give each side a turn for each count of calls. Return the slices by count and side."""
        request = self._request
        if self._own_core is not None:
            arguments["cpu"] = self._own_core
        elif request.core is not None:
            arguments |= {"cpu": request.core, "pin_all": True}
        if self._is_relayed and counts:
            in_order = [self._workers[side] for side in self._order]
            arguments |= {"counts": counts, "repeats": repeats}
            by_worker = zip(
                self._order, ask_for_turns(in_order, self._timeout, **arguments), strict=True
            )
            by_side = [reply["turns"] for _, reply in sorted(by_worker, key=lambda each: each[0])]
            return [
                [[Slice(*row) for row in rows] for rows in turn]
                for turn in zip(*by_side, strict=True)
            ]
        messages = ({"op": "slices", "calls": n, "repeats": repeats, **arguments} for n in counts)
        replies, paces = ask_in_turn(
            [[(self._workers[i], each, self._timeout) for i in self._order] for each in messages],
            probe_speed,
        )
        self.paces += paces
        sides = range(len(self._workers))
        turns = [
            [slices_in(replies[start + self._order.index(side)]) for side in sides]
            for start in range(0, len(replies), len(sides))
        ]
        if request.cores is Cores.SHARED:
            return [self._as_on_free_cores(*each) for each in zip(counts, turns, strict=True)]
        return turns

    @property
    def _is_relayed(self) -> bool:
        """Whether the workers pass the turn straight to each other."""
        return self._own_core is not None and len(self._workers) == 2 and not self._is_remote

    def _as_on_free_cores(self, calls: int, by_side: list[list[Slice]]) -> list[list[Slice]]:
        """Keep a turn whose threads shared one core, and return it as if they had not."""
        measured = [Round(calls, slices) for slices in zip(*by_side, strict=True)]
        self._on_one_core += measured
        converted = (thread_work.on_free_cores(each, len(self._cores)) for each in measured)
        return [list(side) for side in zip(*(each.slices for each in converted), strict=True)]
