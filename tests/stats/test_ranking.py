"""Rankings of seeded times, from a machine whose speed differs between repeats."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.model.rankings import Ratio
from paceline.stats import ranking


def rank_until_enough(truth, rng, scatter, most=30):
    times = [[] for _ in truth]
    while True:
        speed = rng.choice([1.0, 1.3, 1.9])
        for each, true in zip(times, truth, strict=True):
            each.append(true * speed * math.exp(rng.gauss(0, scatter)))
        repeats = len(times[0])
        ratios = ranking.ratios_to_fastest(times)
        if ranking.has_enough_repeats(ratios, repeats, repeats >= most, may_run_over=False):
            return times


@pytest.mark.parametrize("scatter", [0.002, 0.01, 0.05])
def test_equal_times_tie_although_the_ranking_stops_when_it_is_precise(scatter):
    rng = random.Random(1)
    found = [ranking.places(rank_until_enough([1, 1], rng, scatter)) for _ in range(200)]
    assert found.count([1, 1]) >= 195


def test_times_four_percent_apart_get_their_order_and_ratios():
    rng = random.Random(2)
    for _ in range(50):
        times = rank_until_enough([1.04, 1.0816, 1.0], rng, 0.01)
        assert ranking.places(times) == [2, 3, 1]
        ratios = [each.ratio for each in ranking.ratios_to_fastest(times)]
        assert ratios == pytest.approx([1.04, 1.0816, 1.0], abs=0.015)


def test_a_tie_behind_the_fastest_shares_a_place():
    times = rank_until_enough([2, 1, 2, 3], random.Random(3), 0.005)
    assert ranking.places(times) == [2, 1, 2, 4]


@given(st.lists(st.lists(st.floats(1e-9, 1e3), min_size=4, max_size=4), min_size=1, max_size=6))
def test_any_times_give_ratios_from_one_inside_their_intervals(times):
    ratios = ranking.ratios_to_fastest(times)
    assert min(each.ratio for each in ratios) == 1 == min(ranking.places(times))
    assert all(each.interval[0] <= each.ratio <= each.interval[1] for each in ratios)


def test_slow_work_runs_over_the_default_budget_only_while_its_order_is_open():
    undecided, clear = Ratio(1.05, (0.95, 1.16)), Ratio(3, (2, 4.5))
    assert not ranking.has_enough_repeats([Ratio(3, (0.9, 10))], 3, True, may_run_over=False)
    assert not ranking.has_enough_repeats([clear], 2, True, may_run_over=False)
    assert ranking.has_enough_repeats([clear], 3, True, may_run_over=True)
    assert not ranking.has_enough_repeats([undecided], 3, True, may_run_over=True)
    assert ranking.has_enough_repeats([undecided], 3, True, may_run_over=False)
    assert ranking.has_enough_repeats([undecided], 6, True, may_run_over=True)


def test_the_exponent_of_quadratic_work_is_two():
    sizes = [100, 300, 1000]
    times = rank_until_enough([n**2 for n in sizes], random.Random(4), 0.02)
    exponent, (low, high) = ranking.growth_exponent(sizes, times)
    assert low < 2 < high and exponent == pytest.approx(2, abs=0.02)
