"""A Python callable that the two workers time in turns. A case is of this kind by default.

Cold calls and the built-in suites' cases are timed by subclasses of `CallTimer`.
"""

import contextlib
import random
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import Struct, structs

from paceline.measure import first_calls, parts
from paceline.measure.kinds import Kind
from paceline.measure.readings import (
    Cores,
    Reading,
    ReadingRequest,
    RoughCalibration,
    compilers_in,
    counter_values,
    logged_values,
)
from paceline.measure.turns import Turns
from paceline.model.cases import Case
from paceline.model.metrics import (
    COMPILE_TIME,
    FIRST_CALL,
    GPU_TIMES,
    THREADED_TIME,
    TIME,
    Metric,
    counter_metrics,
)
from paceline.stats.paired import calibration, rounds
from paceline.stats.paired.calibration import TimingPlan
from paceline.stats.paired.rounds import Round
from paceline.stats.paired.sequential import SequentialTest
from paceline.system.worker_process import Worker, WorkerError, ask_all
from paceline.worker.gpu_timing import LONGEST_CALL_NS
from paceline.worker.protocol import Slice

_SHARING_NS = 50e6  # a call that spans many of the kernel's turns
_TRIAL_CALLS = 3  # that the worker may make to see whether a call uses up its input
# In a large suite, an unaffected case makes only two calls that are not quick, or one long one.
_QUICK_CALL_NS, _LONG_CALL_NS = 5e6, 100e6
_GLANCE_SHARE = 0.1  # of its time in the sweep, that a case gets if it is not affected
_TRACED_CALLS = 110  # as many as calibration watches for rare slow ones


class TimedCall(Kind):
    precedence = 0
    is_traceable = True
    profiled_as = "call"

    def takes(self, case: Case) -> bool:
        return True

    def expected_metrics(self, case: Case) -> Sequence[Metric]:
        return [TIME]

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        return CallTimer(workers, request).read()

    def can_be_coarse(self, case: Case) -> bool:
        # Sides that are measured one at a time might not agree on whether to be coarse.
        return not self.runs_one_side_at_a_time(case)

    def is_redundant(
        self, case: Case, metric: Metric, trials: Mapping[Metric, SequentialTest]
    ) -> bool:
        return metric == FIRST_CALL and first_calls.follows_time(trials)

    def is_worth_storing(
        self, case: Case, metric: Metric, samples: Mapping[Metric, Sequence[float]]
    ) -> bool:
        return metric != FIRST_CALL or first_calls.stands_out(samples)


class SetUp(Struct, frozen=True):
    """What setting a case up and making its first call showed."""

    replies: list[dict[str, Any]]  # to `prepare`, by side
    first: Round
    seconds: float  # that both sides took
    fresh: bool | None  # it has to be set up again before each call; None if not tested
    second: Round | None = None  # if the sides have made a second call already
    shared_core: int | None = None  # on which the sides make their second calls, both at once


class CallTimer:
    """Takes one reading of a callable: sets it up, times it in turns, and tears it down."""

    turns_type: ClassVar[type[Turns]] = Turns

    def __init__(self, workers: Sequence[Worker], request: ReadingRequest) -> None:
        self._workers, self._request, self._case = workers, request, request.case
        self._rng = random.Random(request.seed)
        self._turns = self.turns_type(workers, request, self._rng)

    def read(self) -> Reading:
        """Take the reading. If one side fails, the other still runs its tear-down."""
        try:
            with self._turns:
                set_up = self._set_up()
                return self._finish(set_up, self._time(set_up))
        except WorkerError:
            for worker in self._workers:
                with contextlib.suppress(WorkerError):
                    if worker.alive:
                        worker.ask("finish", self._case.timeout)
            raise

    def _set_up(self) -> SetUp:
        """Have each side set the case up and make its first call, in a random order."""
        workers, request, case, began = self._workers, self._request, self._case, time.monotonic()
        fresh = self._needs_fresh_input()
        # The test for used-up input takes longer than all the rest of a reading that short.
        skips_test = fresh is None and request.may_be_unaffected and self._is_coarse
        arguments = {
            "case": case.name,
            "seed": request.seed if request.outputs_seed is None else request.outputs_seed,
            "recipe": case.recipe,
            "fresh": False if skips_test else fresh,
            "outputs": request.outputs_seed is not None,
            "cpu": request.core if request.cores is Cores.OWN else None,
            "warm": request.warm,
        }
        order = self._set_up_order()
        if request.at_once:
            replies = ask_all(workers, "prepare", case.timeout, **arguments)
        else:
            by_worker = {each: each.ask("prepare", case.timeout, **arguments) for each in order}
            replies = [by_worker[worker] for worker in workers]
        first = Round(1, tuple(Slice(*reply["first"]) for reply in replies))
        set_up = SetUp(replies, first, time.monotonic() - began, fresh)
        if self._is_coarse:
            set_up = structs.replace(set_up, shared_core=self._core_to_share(set_up))
        if fresh is None and not skips_test:
            return self._test_for_used_up_input(set_up, order)
        return set_up

    def _set_up_order(self) -> list[Worker]:
        return self._rng.sample(self._workers, len(self._workers))

    def _needs_fresh_input(self) -> bool | None:
        """Return whether each call needs a set-up of its own, or None if that has to be tested."""
        known = self._request.calibration or self._request.rough
        if known and known.fresh is not None:
            return known.fresh
        return None if self._case.may_use_up else False

    def _test_for_used_up_input(self, set_up: SetUp, order: Sequence[Worker]) -> SetUp:
        """Find out whether a call consumes its input. If so, set up before each call from now."""
        workers, timeout = self._workers, _TRIAL_CALLS * self._case.timeout
        if set_up.shared_core is not None:
            replies = ask_all(workers, "uses_up", len(workers) * timeout, cpu=set_up.shared_core)
        else:
            by_worker = {worker: worker.ask("uses_up", timeout) for worker in order}
            replies = [by_worker[worker] for worker in workers]
        if any(reply["fresh"] for reply in replies):  # both sides must be timed in the same way
            ask_all(workers, "make_fresh", self._case.timeout)
            return structs.replace(set_up, fresh=True)
        slices = [reply["second"] for reply in replies]
        second = Round(1, tuple(Slice(*each) for each in slices)) if all(slices) else None
        return structs.replace(set_up, fresh=False, second=second)

    def _core_to_share(self, set_up: SetUp) -> int | None:
        """Pick a core for both sides to use at once, if their calls are long and only compute.

        The kernel then alternates them, which cancels the noise.
        """
        host, slices = self._workers[0].host, set_up.first.slices
        can_share = (
            all(each.elapsed > _SHARING_NS and rounds.runs_alone(each) for each in slices)
            and not rounds.any_on_device(slices)
            and len(self._workers) > 1
            and host.can_share_a_core()
            and sum(reply["peak"] for reply in set_up.replies) < (host.free_memory() or 0)
        )
        return self._rng.choice(host.cores()) if can_share else None

    @property
    def _is_coarse(self) -> bool:
        return self._request.coarse_seconds is not None

    def _time(self, set_up: SetUp) -> Reading:
        """Time the case, which has been set up."""
        if any(reply.get("cold") for reply in set_up.replies):
            # The test allows one call only, and another case may have warmed this process.
            cold = structs.replace(self._case, cold=True)
            return Reading([{} for _ in self._workers], corrected_case=cold)
        request = self._request
        if self._is_coarse:
            if request.may_be_unaffected:
                return self._glance(set_up)
            return self._time_coarsely(set_up, request.coarse_seconds or 0.0)
        plan = request.calibration
        plan = plan or structs.replace(self._turns.calibrate(), fresh=bool(set_up.fresh))
        # The sweep may have been too short to show that it needs more than a core.
        if request.cores is Cores.OWN and (plan.on_device or not plan.alone):
            return Reading([{} for _ in self._workers], is_void=True)
        warming = self._turns.warm_up()
        is_short = request.cores is Cores.OWN
        timed = self._turns.measure(calibration.with_short_slices(plan) if is_short else plan)
        reading = self._summarise(plan, warming, timed)
        if plan.on_device and not request.is_check:
            reading = self._with_gpu_time(reading)
        if request.cores is not Cores.SHARED or request.is_check:
            return reading
        if (on_all_cores := self._turns.measure_on_all_cores(plan)) is None:
            return structs.replace(reading, is_void=True)
        for values, seconds in zip(reading.values, on_all_cores, strict=True):
            values[THREADED_TIME] = seconds
        return reading

    def _with_gpu_time(self, reading: Reading) -> Reading:
        """Add the time on the GPU's own clock, with its cache as the case or the config says.

        A case's first such reading settles whether it has one, which it has not if a call waits
        for the GPU by itself.
        """
        plan = reading.calibration
        assert plan is not None
        if plan.has_gpu_time is False or plan.call_ns > LONGEST_CALL_NS:
            return reading
        cache = self._case.gpu_cache or self._workers[0].side.suite_settings.gpu_cache
        timed = self._turns.measure_on_gpu(plan, cache)
        is_gapless = any(all(each.is_gapless for each in turn) for turn in timed)
        plan = structs.replace(plan, has_gpu_time=plan.has_gpu_time or is_gapless)
        values = reading.values
        if plan.has_gpu_time and timed:
            by_side = zip(values, rounds.typical_gpu_seconds(timed), strict=True)
            values = [side | {GPU_TIMES[cache]: seconds} for side, seconds in by_side]
        return structs.replace(reading, values=values, calibration=plan)

    def _glance(self, set_up: SetUp) -> Reading:
        """Time a case as briefly as will do if it is not affected, while its probes are armed."""
        request, timed = self._request, set_up.first
        seconds = _GLANCE_SHARE * (request.coarse_seconds or 0.0)
        call_ns = max(1, *(each.elapsed for each in timed.slices))
        is_long = request.at_once and call_ns > max(_QUICK_CALL_NS, seconds * 1e9)
        is_long &= not rounds.any_on_device(timed.slices)  # sides at once would share the device
        if any(reply["has_hits"] for reply in set_up.replies):  # it will be repeated anyway
            return _reading_of_one_round(timed, set_up)
        if is_long and call_ns < _LONG_CALL_NS:
            timed = self._turns.round_at_once(1)
        reading = (
            _reading_of_one_round(timed, set_up)
            if is_long
            else self._time_coarsely(set_up, seconds, is_rough=True)
        )
        # Most that read as slower are noise, which costs less to rule out here than in a new pair.
        if reading.values[-1][TIME] > (1 + min(1.5 * reading.error, 0.2)) * reading.values[0][TIME]:
            reading = self._time_coarsely(set_up, request.coarse_seconds or 0.0)
        # A changed function may be entered only now and then, as when a buffer is flushed.
        calls = int(min(_TRACED_CALLS, seconds / 2 / max(1e-9, reading.values[-1][TIME])))
        if calls and not request.is_check:
            self._turns.round_at_once(calls)
        return reading

    def _time_coarsely(self, set_up: SetUp, seconds: float, is_rough: bool = False) -> Reading:
        """Time a few rounds without calibration. A long first call counts if it is typical."""
        request, turns, first = self._request, self._turns, set_up.first
        began = time.monotonic() - set_up.seconds
        until = min(began + seconds, request.deadline)
        is_typical = bool(request.rough and request.rough.first_is_typical)
        if set_up.shared_core is not None and not (is_typical and request.first_call_suffices):
            timed = kept = [set_up.second or turns.round_at_once(1, set_up.shared_core)]
            is_typical, error = (
                calibration.is_first_call_typical(first, timed),
                rounds.SHARED_CORE_ERROR,
            )
        else:
            timed = turns.measure_coarsely(first if is_typical else set_up.second, until, is_rough)
            if request.rough is None and (
                is_typical := calibration.is_first_call_typical(first, timed)
            ):
                timed = [first, *timed]
            kept = rounds.undisturbed_rounds(timed) if len(timed) > 3 else timed
            error = rounds.pair_error(kept)
        round_seconds = (
            sum(each.elapsed - rounds.lost_time(each) for each in timed[-1].slices) / 1e9
        )
        return Reading(
            [{TIME: each} for each in rounds.typical_seconds(kept)],
            error=error,
            rough=RoughCalibration(set_up.fresh, is_typical, round_seconds),
            suits=self._suitable_cores(timed, all(map(rounds.runs_alone, timed[-1].slices))),
        )

    def _summarise(
        self, plan: TimingPlan, warming: Sequence[Round], timed: Sequence[Round]
    ) -> Reading:
        """Reduce the timed rounds to one time for each side."""
        kept = rounds.undisturbed_rounds(timed)
        # A slice with a rare slow call in it is the likeliest to be disturbed, so totals keep it.
        totals = rounds.total_seconds(kept if plan.threaded else timed)
        seconds = totals if self._is_judged_on_totals(plan) else rounds.typical_seconds(kept)
        paces = self._turns.paces
        return Reading(
            [{TIME: each} for each in seconds],
            self._next_calibration(plan, warming, timed),
            totals,
            statistics.median(paces) if paces and rounds.mostly_computes(kept) else None,
            error=rounds.pair_error(kept, strays_count=False),
            suits=self._suitable_cores(timed, plan.alone),
        )

    def _suitable_cores(self, timed: Sequence[Round], is_alone: bool) -> Cores:
        """Return the cores on which the work of these rounds is best measured."""
        if self._request.cores is Cores.SHARED:
            return Cores.SHARED
        if rounds.any_on_device(timed[-1].slices):  # pairs side by side would share the device
            return Cores.ALL
        if is_alone:
            return Cores.OWN
        return Cores.SHARED if self._turns.are_threads_starved(timed) else Cores.ALL

    def _is_judged_on_totals(self, plan: TimingPlan) -> bool:
        """Return whether the mean of all calls stands for the time, and not the typical call."""
        return bool(plan.period)

    def _next_calibration(
        self, plan: TimingPlan, warming: Sequence[Round], timed: Sequence[Round]
    ) -> TimingPlan:
        """Return the calibration for the next reading, less what this one did not show again."""
        is_new = self._request.calibration is None
        return plan if is_new else calibration.revise_plan(plan, warming, timed)

    def _finish(self, set_up: SetUp, reading: Reading) -> Reading:
        """Add the other metrics to the reading, check whose code ran, and tear the case down."""
        values = [
            times | self._other_metrics(worker, reply, reading)
            for worker, reply, times in zip(
                self._workers, set_up.replies, reading.values, strict=True
            )
        ]
        key, timeout = self._verification_key(reading), self._case.timeout
        for worker in self._workers:
            if self._request.calibration is None and key not in worker.verified:
                worker.ask("verify", timeout)
                worker.verified.add(key)
        if self._request.on_timed and reading.calibration and TIME in reading.values[0]:
            self._turns.end()
            self._request.on_timed(reading)  # a profiler, which a worker may not survive
        logged: list[Any] = [
            w.ask("finish", timeout)["logged"] if w.alive else [] for w in self._workers
        ]
        logged = parts.logged_within_calls(logged, [side.get(TIME) for side in values])
        for side, entries in zip(values, logged, strict=True):
            side |= logged_values(entries)
        # Pairs side by side would write to the same files.
        has_written = reading.suits is Cores.OWN and any(each["wrote"] for each in set_up.replies)
        return structs.replace(
            reading,
            values=values,
            suits=Cores.ALL if has_written else reading.suits,
            peak_bytes=sum(reply["peak"] for reply in set_up.replies),
            set_up_seconds=[reply["set_up"] / 1e9 for reply in set_up.replies],
            outputs=[reply["outputs"] for reply in set_up.replies],
            outputs_seed=self._request.outputs_seed,
            compilers=compilers_in([each.side.role for each in self._workers], set_up.replies),
        )

    def _verification_key(self, reading: Reading) -> str:
        """Return a key for which a worker checks only once that it loaded its own side's code.

        Looking through every loaded file takes longer than a coarse reading.
        """
        return self._case.benchmark if reading.is_coarse else self._case.name

    def _other_metrics(
        self, worker: Worker, reply: dict[str, Any], reading: Reading
    ) -> dict[Metric, float]:
        """Return what is measured on one side besides the time. `reply` is that to `prepare`."""
        values = {COMPILE_TIME: reply["compile"]} if reply["compile"] else {}
        first = Slice(*reply["first"])
        without_collections = first._replace(timed=first.timed - reply["collecting"])
        if not self._request.warm:
            values[FIRST_CALL] = rounds.own_time(without_collections) / 1e9
        if (counters := list(counter_metrics())) and reading.calibration:
            calls, timeout = reading.calibration.calls, self._case.timeout
            counts = worker.ask("count", timeout, calls=calls, counters=counters)["counts"]
            values |= counter_values(counts)
        return values


def _reading_of_one_round(timed: Round, set_up: SetUp) -> Reading:
    """Return the coarse reading that a single round gives."""
    seconds = rounds.total_seconds([timed])
    rough = RoughCalibration(set_up.fresh, False, sum(seconds))
    return Reading([{TIME: each} for each in seconds], rough=rough)


KIND = TimedCall()
