"""Learns from a case's first calls how to measure it.

A trace is one side's first slices in a fresh process. It shows how long the work takes to become
steady, whether rare calls are slow, and whether the work is threaded.
"""

import itertools
import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from paceline.stats.rounds import own_time, runs_alone
from paceline.worker.protocol import Slice

Trace = Sequence[tuple[int, Slice]]  # calls, and their slice

SLICE_NS = 2e6
_TRACE_SLICE_NS = 0.5e6
_TURN_NS = 20e6
_DISCARD_BELOW_NS = 100e6
# A trace is long enough at any of these (calls, seconds); the seconds shrink with the budget.
_ENOUGH = ((110, 0.02), (60, 0.3), (3, 3.0))
_ENOUGH_WHEN_UNLIKE = ((1000, 0.2), (60, 1.5), (5, 3.0))
_UNLIKE = 1.25
_MOST_SECONDS = 20.0
_COLD = 1.5
_SPIKE, _LONE_SPIKE, _SPIKE_SHARE = 2.0, 5.0, 0.005


class Plan(Struct, frozen=True):
    call_ns: float  # on the slower side, with any per-call set-up
    warmup: int  # calls before a fresh process is steady
    period: int  # calls between rare slow ones; 0 where there are none
    alone: bool  # one thread and no waiting, so it can be pinned
    threaded: bool

    @property
    def discard(self) -> int:
        """A switch leaves caches cold. A long call does not notice, and a rare one must count."""
        return int(self.call_ns < _DISCARD_BELOW_NS and not self.period)


def next_slices(traces: Sequence[Trace], allowance: float) -> tuple[int, int] | None:
    """Calls and repeats to trace next, or None when the traces are long enough."""
    if not traces[0]:
        return 1, 1
    calls = sum(count for count, _ in traces[0])
    seconds = max(sum(piece.elapsed for _, piece in trace) for trace in traces) / 1e9
    levels = [_level(_per_call(trace)) for trace in traces]
    # One side may be waiting for a JIT compiler that has already reached the other.
    enough = _ENOUGH_WHEN_UNLIKE if max(levels) > _UNLIKE * min(levels) else _ENOUGH
    long_enough = any(calls >= least and seconds >= min(time, allowance) for least, time in enough)
    steady = all(_cold_slices(trace) <= len(trace) / 2 for trace in traces)
    if (long_enough and steady) or seconds >= min(_MOST_SECONDS, 4 * allowance):
        return None
    last = traces[0][-1][0]
    call_ns = max(max(trace[-1][1].elapsed for trace in traces) / last, 1)
    count = min(math.ceil(_TRACE_SLICE_NS / call_ns), 8 * last)
    return count, max(1, min(int(_TURN_NS / (count * call_ns)), len(traces[0]) // 2, 40))


def plan_from(traces: Sequence[Trace], warmup: int) -> Plan:
    cold = [min(_cold_slices(trace), len(trace) - 1) for trace in traces]
    steady = [trace[skip:] for trace, skip in zip(traces, cold, strict=True)]
    cold_calls = max(
        sum(n for n, _ in trace[:skip]) for trace, skip in zip(traces, cold, strict=True)
    )
    # Late slices only: a thread pool that the set-up woke spins for a while.
    late = [[piece for _, piece in trace[len(trace) * 2 // 3 :]] for trace in steady]
    return Plan(
        call_ns=max(
            statistics.median(
                own_time(piece) * piece.elapsed / max(piece.timed, 1) / n for n, piece in trace
            )
            for trace in steady
        ),
        warmup=warmup + math.ceil(1.25 * cold_calls),
        period=max(map(_period, steady)),
        alone=all(statistics.median(map(runs_alone, pieces)) == 1 for pieces in late),
        threaded=any(
            sum(piece.others for piece in pieces) > 0.1 * sum(piece.processor for piece in pieces)
            for pieces in late
        ),
    )


def _per_call(trace: Trace) -> list[float]:
    return [own_time(piece) / calls for calls, piece in trace]


def _level(times: Sequence[float]) -> float:
    return statistics.median_low(times[-max(2, len(times) // 8) :])


def _cold_slices(trace: Trace) -> int:
    """The length of the opening stretch in which most slices are far slower than the last ones."""
    times = _per_call(trace)
    limit = _COLD * _level(times)
    scores = [0, *itertools.accumulate(1 if time > limit else -1 for time in times)]
    return scores.index(max(scores))


def _period(trace: Trace) -> int:
    times = _per_call(trace)
    usual = statistics.median(times)
    full = max(calls for calls, _ in trace) / 4
    spikes = [
        (time / usual, (time / usual - 1) * calls)
        for time, (calls, _) in zip(times, trace, strict=True)
        if time > _SPIKE * usual and calls >= full
    ]
    calls = sum(count for count, _ in trace)
    if not spikes or sum(extra for _, extra in spikes) < _SPIKE_SHARE * calls:
        return 0
    return calls // len(spikes) if len(spikes) > 1 or spikes[0][0] >= _LONE_SPIKE else 0
