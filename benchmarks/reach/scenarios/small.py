"""The smallest slowdown that the gate is meant to catch."""

import random

import click

from .. import options, outcomes
from ..driver import Paceline
from ..noise import noise
from ..processes import ONE_THREAD
from ..projects import make_library
from ..record import recording


@click.command()
@options.rounds(5, "Comparisons, each with 1% planted in three workloads.")
@options.noise_and_seed()
def small(rounds: int, noisy: bool, seed: int) -> None:
    """A planted 1%, with --threshold 0.6% --budget 2m."""
    rng = random.Random(seed)
    with recording() as record, noise(seed, enabled=noisy):
        project = make_library(record.folder / "project")
        paceline = Paceline(project.root, ("--threshold", "0.6%", "--budget", "2m"), ONE_THREAD)
        for turn in range(rounds):
            extra = project.rotation(seed + turn, (1, 1, 1))
            record.add(extra, paceline.judge(project.change(rng, extra)))
        record.at_least("planted 1% caught", outcomes.caught(record.trials, 1), 80)
        record.at_most("innocent cases blamed", outcomes.innocents_blamed(record.trials), 0)
        record.figure("median seconds", f"{outcomes.median_seconds(record.trials):.1f}")
