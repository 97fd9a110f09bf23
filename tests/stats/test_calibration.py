import itertools
import random

import pytest

from paceline.stats.paired.calibration import TracedSlice, next_turn, plan_from_traces, revise_plan
from paceline.stats.paired.rounds import Round
from paceline.worker.protocol import Slice

MS = 1_000_000


def piece(nanoseconds, threads=1):
    time = int(nanoseconds)
    return Slice(time, time, time, time * (threads - 1), 0, 0, 0, 0)


def calibrate(*costs, threads=1, allowance=30):
    """Each side's cost is a function of the call's number, and of its number since the switch."""
    draw, traces = random.Random(0), [[] for _ in costs]
    counters = [itertools.count(1) for _ in costs]
    while turn := next_turn(traces, allowance, cores=1):
        for trace, cost, counter in zip(traces, costs, counters, strict=True):
            since = itertools.count()
            for position in range(turn.slices):
                time = sum(cost(next(counter), next(since)) for _ in range(turn.calls))
                trace.append(
                    TracedSlice(
                        turn.calls, position, piece(time * draw.uniform(0.98, 1.02), threads)
                    )
                )
    return plan_from_traces(traces), next(counters[0]) - 1


def steady(number, since):
    return MS


def test_steady_work_needs_no_special_care():
    plan, calls = calibrate(steady, steady)
    assert (plan.warmup, plan.discard, plan.period, plan.calls) == (0, 0, 0, 1)
    assert plan.alone and not plan.threaded and 100 < calls < 130


def test_short_calls_are_gathered_into_slices():
    plan, _ = calibrate(lambda *_: 1000)
    assert plan.calls == pytest.approx(500, rel=0.05) and plan.discard == 1


@pytest.mark.parametrize(("base", "head"), [(30, 30), (5, 90), (400, 10)])
def test_the_warm_up_covers_the_slower_compiler(base, head):
    plan, _ = calibrate(
        *(lambda n, _, cold=cold: MS * (3 if n <= cold else 1) for cold in (base, head))
    )
    assert max(base, head) <= plan.warmup <= 1.5 * max(base, head)


def test_a_rare_slow_call_is_found_with_its_period():
    plan, _ = calibrate(steady, lambda n, _: MS * (4 if n % 50 == 0 else 1))
    assert 45 <= plan.period <= 65


def test_calls_are_discarded_until_the_caches_have_refilled():
    plan, _ = calibrate(lambda _, since: MS / 5 * (2 if since < 4 else 1))
    assert plan.discard >= 4 and plan.calls >= plan.discard / 2 and plan.period == 0


def test_threaded_work_is_not_pinned():
    plan, _ = calibrate(steady, threads=2)
    assert plan.threaded and not plan.alone


def test_calibration_is_bounded_by_time():
    assert calibrate(lambda *_: 2000 * MS)[1] == 3
    assert calibrate(lambda n, _: 1000 * MS / n, allowance=0.5)[1] < 10


def test_a_warm_up_and_a_period_last_only_while_later_pairs_show_them():
    plan, _ = calibrate(lambda n, _: MS * (9 if n % 50 == 0 else 2 if n < 30 else 1))
    even, spike = [Round(1, (piece(MS),))] * 50, [Round(1, (piece(9 * MS),))]
    assert revise_plan(plan, [Round(30, (piece(60 * MS),))], even + spike + even) == plan
    revised = revise_plan(plan, [Round(30, (piece(30 * MS),))], even)
    assert plan.warmup and plan.period and (revised.warmup, revised.period) == (0, 0)
