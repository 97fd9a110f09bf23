"""The search, against a prober that reads from a list of levels."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.history.bisection import OutOfTime, search_commits
from paceline.model.alerts import Outcome, Probe, Slowdown


class Levels:
    threshold = 0.02

    def __init__(self, count, steps, broken=(), wrong=0.0, seed=0, calls=math.inf):
        """`steps` are (case, commit, ratio)."""
        self.count, self.steps, self.broken = count, steps, set(broken)
        self.wrong, self.draw, self.calls = wrong, random.Random(seed), calls
        self.placed = 0

    def ratio(self, case, good, bad):
        return math.prod(r for name, at, r in self.steps if name == case and good < at <= bad)

    def gate(self, good, bad, cases, threshold=math.inf):
        ratios = {case: self.ratio(case, good, bad) for case in cases}
        worse = tuple(
            Slowdown(case, "time", ratio, (ratio, ratio), 1.0, ratio)
            for case, ratio in ratios.items()
            if ratio >= 1 + min(self.threshold, threshold)
        )
        return Probe("", "worse" if worse else "same", slowdowns=worse)

    def confirm(self, good, bad, among, threshold):
        assert not {good, bad} & self.broken
        return self.gate(good, bad, [each.case for each in among], threshold)

    def place(self, good, middle, step, whole):
        self.placed += 1
        if self.placed > self.calls:
            raise OutOfTime
        if middle in self.broken:
            return Probe("", "skipped", reason="it does not build")
        share = math.log(self.ratio(step.case, good, middle)) / math.log(step.ratio)
        return Probe("", "same", whole - share if self.draw.random() < self.wrong else share)

    def search(self):
        cases = sorted({case for case, _, _ in self.steps})
        return search_commits(self.count, self.gate(0, self.count, cases), self)


def ranges(result):
    return sorted((each.good, each.bad) for each in result.found)


@pytest.mark.parametrize("guilty", [1, 2, 31, 32, 33, 63, 64])
def test_one_step_takes_six_probes(guilty):
    levels = Levels(64, [("a", guilty, 1.05)])
    assert ranges(levels.search()) == [(guilty - 1, guilty)]
    assert levels.placed == 6


@given(st.dictionaries(st.integers(1, 100), st.floats(1.03, 5), min_size=1, max_size=4))
def test_every_separate_step_is_found_with_its_own_size(steps):
    result = Levels(100, [("a", at, ratio) for at, ratio in steps.items()]).search()
    found = {each.bad: each.slowdowns[0].ratio for each in result.found}
    assert found == pytest.approx(steps)
    assert [*found.values()] == sorted(found.values(), reverse=True)


@given(st.integers(1, 64), st.integers(0, 10_000))
def test_wrong_turns_blame_no_innocent_commit(guilty, seed):
    result = Levels(64, [("a", guilty, 1.05)], wrong=0.3, seed=seed).search()
    assert ranges(result) == [(guilty - 1, guilty)]


@given(st.integers(1, 40), st.sets(st.integers(1, 39)))
def test_broken_commits_widen_the_range_only_beside_the_step(guilty, broken):
    [found] = Levels(40, [("a", guilty, 1.1)], broken).search().found
    good = max(n for n in range(guilty) if n not in broken)
    bad = min(n for n in range(guilty, 41) if n not in broken)
    assert (found.good, found.bad) == (good, bad)
    assert ("does not build" in found.reason) == (bad - good > 1)


def test_many_cases_of_one_commit_take_one_search_and_another_commit_its_own():
    levels = Levels(64, [*((f"op{n}", 20, 1.1 + n / 100) for n in range(30)), ("b", 50, 1.04)])
    first, second = levels.search().found
    assert (first.bad, len(first.slowdowns), second.bad, levels.placed) == (20, 30, 50, 12)


def test_a_creep_is_a_range():
    [found] = Levels(64, [("a", n, 1.001) for n in range(1, 65)]).search().found
    assert (found.good, found.bad) == (0, 64)
    assert "adds up" in found.reason


def test_a_step_that_does_not_reproduce_is_not_searched():
    levels = Levels(64, [("a", 5, 1.001)])
    assert (levels.search().outcome, levels.placed) == (Outcome.NOT_REPRODUCED, 0)


def test_the_end_of_the_budget_keeps_what_was_found():
    result = Levels(64, [("a", 10, 1.5), ("b", 40, 1.1)], calls=8).search()
    assert not result.finished
    assert ranges(result) == [(0, 64), (9, 10)]
