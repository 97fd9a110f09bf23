"""Whole comparisons, played out on recorded noise.

data/noise.json holds real pairs of harmless changes under the benchmark's noise; the `samples`
scenario in benchmarks/reach records it. A simulated case draws from one workload's pairs.
"""

import json
import math
from pathlib import Path

from paceline.stats.paired import sequential
from paceline.stats.paired.head_vs_base import ChangeRule
from paceline.stats.paired.sequential import SequentialTest

_RECORDED = json.loads((Path(__file__).parents[1] / "data/noise.json").read_text())
WORKLOADS = [[pair for change in changes for pair in change] for changes in _RECORDED.values()]


def simulate(draw, slowdowns, threshold=0.02, most_pairs=300, hidden=0.0, share=1.0):
    """`slowdowns` has a share for each case; `hidden` is one that only the totals show."""
    first = draw.randrange(len(WORKLOADS))
    trials = [SequentialTest(ChangeRule(threshold)) for _ in slowdowns]
    undecided = range(len(trials))
    for _ in range(most_pairs):
        family = sequential.scaled_family_size(sequential.family_size(trials), share)
        for index in undecided:
            noise = draw.choice(WORKLOADS[(first + index) % len(WORKLOADS)])
            typical, total = (math.exp(shift / 1e6) * (1 + slowdowns[index]) for shift in noise)
            trials[index] = sequential.add_pair(
                trials[index], (1, typical), family, (1, total * (1 + hidden))
            )
        undecided = [index for index in undecided if trials[index].verdict is None]
        if not undecided:
            break
    family = sequential.scaled_family_size(sequential.family_size(trials), share)
    return [sequential.conclude(trial, family) for trial in trials]
