"""A slowdown in a minority of processes, and threaded work on one core."""

import random

import pytest
from simulated import RECORDED_NOISE, Workload, play

from paceline.model.cases import Case
from paceline.stats.paired import layouts, thread_work
from paceline.stats.paired.rounds import Round, typical_seconds
from paceline.worker.protocol import Slice


def with_minority(noise, shift, others=0.0):
    """A quarter of the pairs are slower by `shift`, and another quarter by `others`."""
    extras = (shift, others, 0.0, 0.0)
    return [[each + extra for each in pair] for pair in noise for extra in extras]


def verdicts(shift, others=0.0, runs=60):
    rng = random.Random(0)
    noises = (with_minority(RECORDED_NOISE[n % 10], shift, others) for n in range(runs))
    played = (play([Workload(Case("c", memory=False), noise)], 600, rng) for noise in noises)
    return [each.result("c").verdict for each in played]


def test_a_slowdown_under_one_seed_in_four_is_nearly_always_caught():
    assert verdicts(1.1).count("regressed") >= 51


@pytest.mark.long
def test_two_speeds_that_favour_neither_side_do_not_block():
    assert verdicts(0.3, -0.3, runs=20).count("regressed") == 0


@pytest.mark.parametrize(
    ("far", "is_minority", "needed"),
    [([], False, 10), ([1.0], False, 22), ([1.0, 1.1], True, 22), ([1.0, -1.0], False, 10)],
)
def test_far_pairs_count_only_if_they_lean_one_way(far, is_minority, needed):
    shifts = [0.0, 0.01, -0.01, 0.005, -0.005, 0.0, *far]
    assert layouts.has_slow_minority(shifts) == is_minority
    assert layouts.layouts_needed(shifts) == needed


def on_one_core(main, others, foreign=0, asleep=0):
    elapsed = (main + others + foreign + asleep) * 10**6
    return Slice(elapsed, elapsed, main * 10**6, others * 10**6, foreign * 10**6, 0, 1, 0)


def ratio_on_free_cores(pairs):
    measured = [Round(1, pair) for pair in pairs]
    idle = thread_work.idle_time(measured)
    base, head = typical_seconds([thread_work.on_free_cores(each, 2, idle) for each in measured])
    return head / base


@pytest.mark.parametrize(
    ("head", "ratio"),
    [
        ({"main": 100, "others": 100}, 1.0),
        ({"main": 105, "others": 105}, 1.05),  # more work on every thread
        ({"main": 105, "others": 100}, 1.05),  # more serial work
        ({"main": 200, "others": 0}, 2.0),  # no longer parallel
        ({"main": 100, "others": 100, "asleep": 5}, 1.05),
    ],
)
def test_other_programs_do_not_change_what_free_cores_would_take(head, ratio):
    foreign = [(0, 0), (0, 0), (180, 90), (40, 200), (0, 70), (210, 190)]
    pairs = [(on_one_core(100, 100, a), on_one_core(**head, foreign=b)) for a, b in foreign]
    assert ratio_on_free_cores(pairs) == pytest.approx(ratio)


def test_only_starved_work_that_computes_on_threads_on_both_sides_moves_to_one_core():
    starved = Slice(300, 300, 100, 100, 200, 100, 0, 0)
    calm = Slice(100, 100, 100, 100, 0, 0, 0, 0)
    alone = Slice(300, 300, 100, 0, 200, 0, 0, 0)
    waiting = Slice(900, 900, 100, 100, 200, 100, 9, 0)
    moves = [
        thread_work.needs_one_core([Round(1, (each, starved))] * 4)
        for each in (starved, alone, waiting)
    ]
    assert moves == [True, False, False]
    assert not thread_work.needs_one_core([Round(1, (calm, calm))] * 4)


def test_threads_that_spin_on_one_core_are_noticed():
    on_all_cores = [Round(1, (on_one_core(10, 10),) * 2)]
    assert thread_work.spins([Round(1, (on_one_core(30, 30),) * 2)], on_all_cores)
    assert not thread_work.spins([Round(1, (on_one_core(11, 10),) * 2)], on_all_cores)
