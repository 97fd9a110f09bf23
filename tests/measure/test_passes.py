"""Whole comparisons on recorded noise, with the real schedule and a budget. `-s` prints figures.

data/operator-noise.json has each operator's pairs between equal environments, as log ratios in
thousandths; the `equal` scenario in benchmarks/reach records it.
"""

import itertools
import json
import math
import random
import statistics
from pathlib import Path

import pytest
from stats.simulation import WORKLOADS

from paceline.measure import priorities
from paceline.measure.case_state import CaseState
from paceline.measure.outcomes import results_of
from paceline.measure.readings import Reading
from paceline.measure.verdict import overall, worst_first
from paceline.model.cases import Case
from paceline.model.metrics import TIME

OPERATORS = json.loads((Path(__file__).parents[1] / "data/operator-noise.json").read_text())
TEN = [[[shift / 1e6 for shift in pair] for pair in pairs] for pairs in WORKLOADS]
ERROR = 0.056  # the least that a pair claims, which makes a pass no easier than it is


def suite(name):
    """A case has too few pairs to draw from, so it shares those of 24 that are about as noisy."""
    cases = sorted(OPERATORS[name], key=lambda shifts: statistics.fmean(map(abs, shifts)))
    pools = (itertools.chain(*cases[n - n % 25 : n - n % 25 + 25]) for n in range(len(cases)))
    return [[[sign * shift / 1e3] for shift in pool for sign in (1, -1)] for pool in pools]


def compare(draw, noise, budget, factors=None, start=0.3, visit=0.1):
    """`noise` has each case's recorded pairs, and `factors` the slowdowns by a case's index."""
    cases = [Case(f"c{n}", memory=False, steady=len(each[0]) == 1) for n, each in enumerate(noise)]
    contests = [CaseState(case, case, {"*": 0.02}, lent=False) for case in cases]
    left, costs = budget, priorities.Costs(start=start)
    while left > 0:
        demands = [c.demand("time", n, "") for n, c in enumerate(contests) if c.tasks()]
        if not (batch := priorities.next_batch(demands, costs, left, budget, True)):
            break
        left, family = left - start, sum(each.open_trials() for each in contests)
        for demand in (*batch.first, *batch.rest):
            if (left := left - visit) < 0:
                break
            factor = (factors or {}).get(demand.index, 1)
            typical, *total = (factor * math.exp(s) for s in draw.choice(noise[demand.index]))
            sides = [{TIME: 1.0}, {TIME: typical}]
            reading = Reading(sides, totals=total and [1.0, *total], error=ERROR)
            contests[demand.index].record("time", reading, family, visit)
    for contest in contests:
        contest.conclude(len(contests))
    results = worst_first([result for each in contests for result in results_of(each, ())])
    return overall(results, (), strict=False)[1], results


@pytest.mark.parametrize("budget", [600, 20])
def test_harmless_changes_to_ten_workloads_pass(budget):
    draw = random.Random(budget)
    passed = sum(compare(draw, TEN, budget)[0] == 0 for _ in range(200))
    print(f"budget {budget} s: {passed} of 200 passed")
    assert passed >= 198


@pytest.mark.parametrize("count", [1, pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.parametrize(("name", "start", "visit"), [("numpy", 0.5, 0.02), ("torch", 3.0, 0.035)])
def test_harmless_changes_to_operators_pass(name, start, visit, count):
    draw = random.Random(0)
    codes = [compare(draw, suite(name), 500, None, start, visit)[0] for _ in range(count)]
    print(f"{name}: {codes.count(0)} of {count} passed, and {codes.count(1)} were blocked")
    assert codes.count(0) >= 0.99 * count


@pytest.mark.parametrize("budget", [0.2, 0.8, 1.4, 2, 3, 5])
@pytest.mark.parametrize("factor", [1.4, 3])
def test_a_gross_slowdown_never_passes_whatever_the_budget(factor, budget):
    draw = random.Random(0)
    assert all(compare(draw, TEN, budget, {n % 10: factor})[0] for n in range(50))


def test_a_pass_bounds_every_case():
    draw = random.Random(0)
    for budget in (1.4, 2, 3) * 20:
        code, results = compare(draw, TEN, budget)
        assert code or all(r.interval[1] < 1.25 and r.bound < 0.25 for r in results)


def test_a_huge_slowdown_among_many_cases_takes_two_fresh_pairs_and_comes_first():
    code, [first, *rest] = compare(random.Random(0), TEN * 50, 56, {321: 3})
    assert (code, first.case, first.pairs, first.confirming) == (1, "c321", 3, 2)
    assert all(each.pairs for each in rest)
