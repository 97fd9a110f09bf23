import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.unpaired.threshold import (
    Level,
    is_same_level,
    level_error,
    passes_threshold,
    scaled_threshold,
)

RULE = ChangeRule(0.02, floor=1.0)


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [(100, 102, True), (100, 101.9, False), (10, 11, False), (0, 2, True), (-100, -103, True)],
)
def test_a_change_must_pass_both_the_threshold_and_the_floor(before, after, passes):
    assert passes_threshold(RULE, before, after) is passes
    assert passes_threshold(RULE, after, before) is passes


@given(st.floats(2, 1e6), st.floats(0, 1))
def test_a_rise_passes_on_the_logarithmic_scale_just_when_it_does_in_values(level, shift):
    needed = scaled_threshold(RULE, level, logarithmic=True)
    assume(not math.isclose(shift, needed, rel_tol=1e-6))
    assert passes_threshold(RULE, level, level * math.exp(shift)) == (shift > needed)


@pytest.mark.parametrize(
    ("new", "step_size", "same"),
    [
        (Level(101), 100, True),
        (Level(108), 100, False),
        (Level(108, error=5), 100, True),
        (Level(101.8), 3, False),
    ],
)
def test_a_level_is_back_within_threshold_or_noise_if_most_of_the_step_is_gone(
    new, step_size, same
):
    assert is_same_level(RULE, Level(100), new, step_size) is same


def test_the_error_of_a_level_is_the_scatter_of_its_median():
    levels = np.random.default_rng(0).normal(5, 0.1, (500, 20))
    errors = [level_error(points) for points in levels]
    assert np.mean(errors) == pytest.approx(np.median(levels, axis=1).std(), rel=0.15)
