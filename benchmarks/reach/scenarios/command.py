"""A whole program as the benchmark."""

import random

import click

from .. import options
from ..driver import Paceline, time_results
from ..noise import noise
from ..projects import Project
from ..record import recording

CONFIG = '[commands.train]\nrun = "python main.py"\n'


@click.command()
@options.rounds(2, "Comparisons with 10% planted.")
@options.comparisons("harmless", 0)
@options.noise_and_seed()
def command(rounds: int, harmless: int, noisy: bool, seed: int) -> None:
    """A planted 10% in a program that runs for 2 s, with --budget 5m."""
    rng = random.Random(seed)
    with recording() as record, noise(seed, enabled=noisy):
        project = Project(record.folder / "project", "main.py")
        project.extend_base({"paceline.toml": CONFIG})
        paceline = Paceline(project.root, ("--budget", "5m"))
        for extra in [{"train": 10}] * rounds + [{}] * harmless:
            record.add(extra, paceline.judge(project.change(rng, extra)))
        first = time_results(record.trials[0].outcome)["train"]
        record.figure("seconds a run", f"{first['base']:.2f}")
        record.accuracy(record.trials, {10: 100})
        slowest = max(trial.outcome.seconds for trial in record.trials if trial.planted)
        record.figure("longest planted comparison", f"{slowest:.0f} s", "300 s", slowest <= 300)
