import random

import pytest
from scipy import stats

from paceline.stats.estimate import estimate, upper_quantile


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 50, 300])
@pytest.mark.parametrize("alpha", [0.05, 0.025, 1e-4, 1e-7])
def test_quantiles_agree_with_scipy(freedom, alpha):
    assert upper_quantile(freedom, alpha) == pytest.approx(stats.t.isf(alpha, freedom), rel=1e-6)


def test_many_pairs_get_a_quantile_that_errs_wide():
    assert 1 < upper_quantile(10_000, 1e-7) / stats.t.isf(1e-7, 10_000) < 1.03


@pytest.mark.parametrize("count", [4, 8, 30])
@pytest.mark.parametrize("outliers", [0, 0.1])
def test_the_interval_covers_the_truth(count, outliers):
    draw, misses = random.Random(count), 0
    for _ in range(2000):
        values = [draw.gauss(0, 10 if draw.random() < outliers else 1) for _ in range(count)]
        low, high = estimate(values).interval(0.025)
        misses += not low < 0 < high
    assert 0.02 < misses / 2000 < 0.065


def test_one_wild_pair_does_not_move_the_centre():
    assert estimate([1, 2, 3, 4, 5, 6, 7, 1000]).centre == 4.5


def test_ties_are_not_certainty():
    assert estimate([0, 1, 1, 1, 1, 1, 1, 1]).error > 0
