"""Works out how to time a case, from the times of its first calls.

A trace is one side's first slices in a fresh process, where a slice is a batch of calls timed
together. The sides take turns of several slices. A trace shows how long the work takes to warm up,
what a switch of sides costs it, whether rare calls are slow, and whether it is threaded.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from paceline.stats.paired.rounds import Round, any_on_device, own_time, runs_alone, typical_seconds
from paceline.worker.protocol import Slice

# Machines change speed within milliseconds, so the shorter the slice, the more noise cancels.
SLICE_NS = 0.5e6
STEADY_SLICE_NS = 0.2e6
_SHORT_SLICE_NS, _CALLS_IN_SHORT_SLICE = 0.12e6, 20  # at least
_TURN_NS = 6e6
_TURNS_FOR_SWITCH_COST = 5
_MOST_SLICES = 40
_MOST_STEADY_DISCARD = 8
_LONG_CALL_NS = 25e6  # a switch costs such a call next to nothing
_SWITCH_COST = 1.05  # slices after a switch are discarded while they are this much slower
# A trace is long enough at any of these (calls, seconds); the seconds shrink with the budget.
_ENOUGH = ((2000, 0.005), (110, 0.02), (60, 0.3), (3, 3.0))
_ENOUGH_WHEN_UNLIKE = ((1000, 0.2), (60, 1.5), (5, 3.0))
_UNLIKE_RATIO = 1.25  # sides whose speeds differ by more are traced for longer
_MOST_SECONDS = 20.0
# A call this many times slower than usual starts a warm-up, and keeps one in later pairs.
_COLD_RATIO, _STILL_COLD_RATIO = 1.5, 1.15
_SPIKE_RATIO = 2.3  # a busy neighbour on the same physical core can make a slice twice as slow
_STALLED_SHARE = 0.1  # a threaded slice that waited longer for a core is not a rare slow call
_SPIKE_SHARE = 0.005  # rare slow calls that add less than this to the time are ignored


class TracedSlice(Struct, frozen=True):
    """One slice of a trace."""

    calls: int
    position: int  # slices since the switch
    slice: Slice
    together: bool = False  # both sides ran at once, so there was no switch

    @property
    def per_call(self) -> float:
        """The nanoseconds of one call in this slice."""
        return own_time(self.slice) / self.calls


Trace = Sequence[TracedSlice]


class TraceRequest(NamedTuple):
    """The next turn of each side: so many slices of so many calls, perhaps both at once."""

    calls: int
    slices: int
    together: bool


class TimingPlan(Struct, frozen=True):
    """How to time one case: its warm-up, its calls per slice, and whether to pin it."""

    call_ns: float  # on the slower side, with any per-call set-up
    warmup: int  # calls before a fresh process is steady
    discard: int  # calls after a switch, while caches refill
    period: int  # calls between rare slow ones; 0 where there are none
    alone: bool  # one thread and no waiting, so it can be pinned
    threaded: bool
    slice_ns: float = SLICE_NS
    fresh: bool = False  # an asv benchmark that is set up again before each call
    on_device: bool = False  # it gives an accelerator work, on some side
    has_gpu_time: bool | None = None  # a GPU's own clock can time it; None until that is tried

    @property
    def calls(self) -> int:
        """The number of calls to time in one slice."""
        return max(1, round(self.slice_ns / self.call_ns), self.discard // 2)

    @property
    def turn_ns(self) -> float:
        """The nanoseconds of one side's turn: its discarded calls, and then one slice."""
        return (self.calls + self.discard) * self.call_ns


def next_turn(traces: Sequence[Trace], allowance: float, cores: int) -> TraceRequest | None:
    """Return what to trace next, or None when the sides' traces are long enough for a plan.

    `allowance` is about how many seconds a side should take.
    """
    if not traces[0]:
        return TraceRequest(1, 1, False)
    calls = sum(step.calls for step in traces[0])
    seconds = max(sum(step.slice.elapsed for step in trace) for trace in traces) / 1e9
    levels = [_recent_call_time(trace) for trace in traces]
    # One side may be waiting for a JIT compiler that has already reached the other.
    enough = _ENOUGH_WHEN_UNLIKE if max(levels) > _UNLIKE_RATIO * min(levels) else _ENOUGH
    long_enough = any(calls >= least and seconds >= min(time, allowance) for least, time in enough)
    if long_enough and all(_warm_up_length(trace) <= len(trace) / 2 for trace in traces):
        return None
    if seconds >= min(_MOST_SECONDS, 4 * allowance):
        return None
    last = traces[0][-1].calls
    call_ns = max(1.0, *(min(s.slice.elapsed / s.calls for s in trace[-4:]) for trace in traces))
    count = max(1, round(SLICE_NS / call_ns))
    if count > 8 * last or call_ns >= _LONG_CALL_NS:
        return TraceRequest(min(count, 8 * last), 1, False)
    # Once the cost of a switch is known, single-threaded sides can have a core each.
    together = cores > 1 and all(
        len(_turns_after_switch(trace)) >= _TURNS_FOR_SWITCH_COST
        and all(runs_alone(step.slice) and not step.slice.on_device for step in trace[-4:])
        for trace in traces
    )
    refill = 2 * max(map(_calls_to_settle, traces)) // count
    slices = int(_TURN_NS * (1 + together) / (count * call_ns))
    return TraceRequest(count, max(4, slices, min(refill, _MOST_SLICES)), together)


def plan_from_traces(traces: Sequence[Trace]) -> TimingPlan:
    """Work out how to time a case from each side's finished trace."""
    cold = [min(_warm_up_length(trace), len(trace) - 1) for trace in traces]
    steady = [trace[skip:] for trace, skip in zip(traces, cold, strict=True)]
    # Late slices only: a thread pool that the set-up woke spins for a while.
    late = [[step.slice for step in trace[len(trace) * 2 // 3 :]] for trace in steady]
    call_ns = max(
        statistics.median(s.per_call * s.slice.elapsed / max(s.slice.timed, 1) for s in trace)
        for trace in steady
    )
    nearly_free = int(4 * call_ns <= SLICE_NS)
    return TimingPlan(
        call_ns=max(call_ns, 1.0),
        warmup=math.ceil(1.25 * sum(step.calls for step in traces[0][: max(cold)])),
        discard=max(nearly_free, *map(_calls_to_settle, steady)),
        period=max(map(_slow_call_period, steady)),
        alone=all(statistics.median(map(runs_alone, pieces)) == 1 for pieces in late),
        threaded=any(
            sum(piece.others for piece in pieces) > 0.1 * sum(piece.processor for piece in pieces)
            for pieces in late
        ),
        on_device=any(map(any_on_device, late)),
    )


def steady_plan(sides: Sequence[Sequence[Slice]], calls: int, busy: bool) -> TimingPlan:
    """Return a plan from a few slices a side, for work with no warm-up and no rare slow calls.

    Each slice made `calls` calls. `busy` says that other threads were running as they ended.
    """
    call_ns = max(min(map(own_time, pieces)) for pieces in sides) / calls
    threaded = busy or any(all(p.others > 0.1 * p.processor for p in each) for each in sides)
    return TimingPlan(
        call_ns=max(call_ns, 1.0),
        warmup=0,
        # A switch empties the caches that a framework's dispatch goes through.
        discard=min(calls // 4 + 1, _MOST_STEADY_DISCARD) if call_ns < _LONG_CALL_NS / 10 else 0,
        period=0,
        alone=not threaded and all(any(map(runs_alone, pieces)) for pieces in sides),
        threaded=threaded,
        slice_ns=STEADY_SLICE_NS,
        on_device=any(map(any_on_device, sides)),
    )


def with_short_slices(plan: TimingPlan) -> TimingPlan:
    """Return the plan with slices as short as its calls allow, for a pair that has its own core.

    Quick calls differ far more between processes than between rounds, so long slices gain nothing.
    """
    slice_ns = max(_SHORT_SLICE_NS, _CALLS_IN_SHORT_SLICE * plan.call_ns)
    if plan.period or slice_ns >= plan.slice_ns:
        return plan
    discard = max(plan.discard, round(slice_ns / plan.call_ns / 4))
    return structs.replace(plan, slice_ns=slice_ns, discard=discard)


def revise_plan(
    plan: TimingPlan, warming: Sequence[Round], measured: Sequence[Round]
) -> TimingPlan:
    """Drop the plan's warm-up or period if a later pair lacks it, as it was then only noise."""
    sides = range(len(measured[0].slices))
    traces = [
        [TracedSlice(turn.calls, 0, turn.slices[side]) for turn in measured] for side in sides
    ]
    if plan.period and not any(map(_slow_call_period, traces)):
        plan = structs.replace(plan, period=0)
    calls = sum(turn.calls for turn in warming)
    if plan.warmup and all(
        sum(own_time(turn.slices[side]) for turn in warming) / calls
        < _STILL_COLD_RATIO * statistics.median(step.per_call for step in traces[side])
        for side in sides
    ):
        plan = structs.replace(plan, warmup=0)
    return plan


def is_first_call_typical(first: Round, later: Sequence[Round]) -> bool:
    """Return whether calls are long, and each side's first took about as long as its later ones."""
    usual = [1e9 * seconds for seconds in typical_seconds(later)]
    return max(usual) >= _LONG_CALL_NS and all(
        1 / _COLD_RATIO < own_time(piece) / each < _COLD_RATIO
        for piece, each in zip(first.slices, usual, strict=True)
    )


def _recent_call_time(trace: Trace) -> float:
    """Return the median nanoseconds of a call in the last slices of a trace."""
    return statistics.median_low(step.per_call for step in trace[-max(2, len(trace) // 8) :])


def _warm_up_length(trace: Trace) -> int:
    """Count the opening slices of a trace, among which most are far slower than its last."""
    limit = _COLD_RATIO * _recent_call_time(trace)
    scores = [0, *itertools.accumulate(1 if step.per_call > limit else -1 for step in trace)]
    return scores.index(max(scores))


def _turns_after_switch(trace: Trace) -> list[Trace]:
    """Return the turns that began with a switch of sides and are long enough to show its cost."""
    starts = [index for index, step in enumerate(trace) if step.position == 0]
    turns = (trace[a:b] for a, b in itertools.pairwise([*starts, len(trace)]))
    return [turn for turn in turns if len(turn) >= 4 and not turn[0].together]


def _calls_to_settle(trace: Trace) -> int:
    """Return how many calls to discard after a switch of sides, while the caches refill."""
    turns = _turns_after_switch(trace)[-_TURNS_FOR_SWITCH_COST:]
    if not turns:
        return 0
    settled = [
        statistics.median(step.per_call for step in turn[-max(2, len(turn) // 3) :])
        for turn in turns
    ]
    by_position = (
        sorted(
            turn[position].per_call / level
            for turn, level in zip(turns, settled, strict=True)
            if position < len(turn)
        )
        for position in range(max(map(len, turns)) // 2)
    )
    # A real cost shows in nearly every turn.
    costs = [ratios[len(ratios) // 4] for ratios in by_position]
    slices = len(list(itertools.takewhile(lambda cost: cost > _SWITCH_COST, costs)))
    # The steep end of a long refill is the least repeatable stretch, so stay well clear of it.
    return slices * turns[-1][0].calls * (2 if costs[0] > _COLD_RATIO else 1)


def _slow_call_period(trace: Trace) -> int:
    """Return the mean number of calls between rare slow ones, or 0 if there are none."""
    first = statistics.median([step.per_call for step in trace if step.position == 0] or [0.0])
    # Work that is unsteady throughout, as when a neighbour empties the cache, must stand out more.
    times = sorted(step.per_call for step in trace)
    spike = max(_SPIKE_RATIO, 1.5 * times[len(times) * 4 // 5] / times[len(times) // 5])
    extra = []
    for index, step in enumerate(trace):
        usual = statistics.median(near.per_call for near in trace[max(0, index - 3) : index + 4])
        usual = max(usual, first) if step.position == 0 else usual
        # One thread without a core stalls them all, by far more than it waited.
        stalled = (
            not runs_alone(step.slice) and step.slice.waited > _STALLED_SHARE * step.slice.elapsed
        )
        if not stalled and step.per_call > spike * usual and 4 * step.calls >= trace[-1].calls:
            extra.append((step.per_call / usual - 1) * step.calls)
    calls = sum(step.calls for step in trace)
    return calls // len(extra) if sum(extra) >= _SPIKE_SHARE * calls else 0
