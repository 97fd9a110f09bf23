import random

from paceline.stats.estimate import estimate
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.paired.sampling import (
    MOST_TO_PLACE,
    is_placed,
    is_precise,
    paired_ratio,
    placed_share,
)
from paceline.stats.paired.sequential import SequentialTest


def two_speeds(draw, centre, gap, noise):
    """A pair whose processes are each, one time in four, slower by `gap`."""
    return centre + gap * ((draw.random() < 0.25) - (draw.random() < 0.25)) + draw.gauss(0, noise)


def place(draw, truth):
    shares = []
    while len(shares) < MOST_TO_PLACE and not is_placed(shares, 1.0):
        shares.append(two_speeds(draw, truth, 4, 0.25))
    return placed_share(shares, 1.0), len(shares)


def test_votes_place_a_step_that_is_a_quarter_of_the_gap_between_two_speeds():
    draw = random.Random(0)
    tries = [(truth, *place(draw, truth)) for truth in (0, 1) * 500]
    assert sum((share > 0.5) == truth for truth, share, _ in tries) >= 975
    assert sum(pairs for _, _, pairs in tries) / len(tries) < 7


def test_a_level_between_the_ends_is_told_from_both():
    assert placed_share([0.38, 0.4, 0.43], 1.0) == 0.4
    assert placed_share([-0.1, 0.3, 0.4], 1.0) == 0


def test_two_speeds_cost_an_estimate_neither_its_precision_nor_its_honesty():
    draw = random.Random(1)
    found = [
        estimate([two_speeds(draw, 0, 0.2, 0.01) for _ in range(24)], True) for _ in range(1000)
    ]
    intervals = [each.interval(0.025) for each in found]
    assert sum(low < 0 < high for low, high in intervals) >= 930
    assert sum(high - low < 0.04 for low, high in intervals) >= 600


def test_slow_processes_on_one_side_only_are_not_trimmed_away():
    assert estimate([n / 1000 for n in range(15)] + [0.5] * 5, True).centre > 0.08


def trial_of(pairs):
    return SequentialTest(ChangeRule(0.02), tuple(pairs), totals=tuple(pairs))


def test_a_noisy_ratio_gets_more_pairs_and_a_value_at_zero_no_ratio():
    assert is_precise(trial_of((1, 1.05 + n / 1000) for n in range(5)))
    assert not is_precise(trial_of((1, 1.05 + n / 50) for n in range(5)))
    assert paired_ratio(trial_of([(0, 1)] * 5)) is None
