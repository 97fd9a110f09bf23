import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paceline.stats.change_points.detector import find_paired_steps

NIGHTS = np.arange(100)


def step_indices(ratios, error=0.004):
    errors = [0] + [error] * (len(ratios) - 1)
    return [step.index for step in find_paired_steps(ratios, errors, 0.02)]


def steps_in_noisy_nights(shape, understated=1.0, tries=200):
    """The steps in nights with heavy tails, whose errors come from few pairs."""
    chance = np.random.default_rng(5)
    for _ in range(tries):
        logs = shape + 0.004 * chance.standard_t(5, len(shape))
        errors = 0.005 * np.sqrt(chance.chisquare(6, len(shape)) / 6) / understated
        logs[0] = errors[0] = 0
        yield find_paired_steps(np.exp(logs), errors, 0.02)


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        ([], []),
        ([1], []),
        ([1, 1.05], [1]),
        ([1, 1, 1, 0.95], [3]),
        ([1, 1.05, 1.1], [1, 2]),
        ([1, 1, 1.015], []),
        ([1, 1.05, 1], []),
        ([1, 1, 1.05, 1, 1], []),
        ([1, 1, 1.05, 1, 1.05], [4]),
        ([1, 1, 1.1, 1.05, 1.05], [2]),
        ([1, 1, 1.05, 1.05, 1, 1], [2, 4]),
        ([1, np.nan, 0, 1.05], [3]),
    ],
)
def test_few_nights(ratios, expected):
    assert step_indices(ratios) == expected


def test_a_point_within_its_error_is_no_step():
    assert step_indices([1, 1.05], error=0.04) == []


@pytest.mark.parametrize("nights", [2, 6, 30])
@pytest.mark.parametrize("understated", [1, 2])
def test_flat_nights_are_quiet_and_a_slow_one_is_not(nights, understated):
    assert sum(map(bool, steps_in_noisy_nights(np.zeros(nights), understated))) <= 5
    found = steps_in_noisy_nights(0.05 * (np.arange(nights) == nights - 1), understated)
    assert sum([step.index for step in steps] == [nights - 1] for steps in found) >= 190


def test_a_drift_is_one_drift_and_hides_no_step():
    assert (
        sum([s.kind for s in steps] == ["drift"] for steps in steps_in_noisy_nights(0.001 * NIGHTS))
        >= 190
    )
    found = steps_in_noisy_nights(0.001 * NIGHTS + 0.05 * (NIGHTS == 99))
    assert sum((steps[-1].kind, steps[-1].index) == ("step", 99) for steps in found) >= 180


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.tuples(st.floats() | st.floats(0.9, 1.1), st.floats() | st.floats(0, 0.02))))
def test_any_numbers_give_well_formed_steps(points):
    ratios, errors = np.array(points).reshape(-1, 2).T
    for step in find_paired_steps(ratios, errors, 0.02):
        assert 0 < step.earliest <= step.index <= step.latest < len(points)
        assert step.before != step.after
