import random

import pytest

from paceline.stats.paired import noise


def pairs(ratio, scatter, seed=0):
    draw = random.Random(seed)
    levels = [draw.lognormvariate(0, 0.3) for _ in range(200)]
    return [(level, level * ratio * draw.lognormvariate(0, scatter)) for level in levels]


def test_pairing_cancels_the_machines_drift():
    assert noise.paired_scatter(pairs(1, 0.02)) == pytest.approx(0.02, rel=0.2)
    assert noise.unpaired_scatter(pairs(1, 0.02)) == pytest.approx(0.3 * 2**0.5, rel=0.2)


def test_more_pairs_resolve_less_down_to_a_limit():
    assert [noise.smallest_threshold(0.02, n) for n in (16, 64, 10**6)] == [0.02, 0.01, 0.003]


def test_a_threshold_is_suggested_above_the_whole_spread_of_placements():
    spread = noise.alignment_spread([pairs(1.04, 0.002), pairs(0.98, 0.002), pairs(1.02, 0.5)[:5]])
    assert spread == pytest.approx(1.04 / 0.98 - 1, abs=0.001)
    assert noise.threshold_above(spread, 0.02) == 0.1
    assert noise.threshold_above(spread, 0.1) is None
