"""PyTorch with its default thread pool."""

import random
from pathlib import Path

import click

from .. import options
from ..driver import Paceline
from ..environments import interpreter
from ..noise import noise
from ..projects import Project, make_library
from ..record import Record, recording
from ..sizing import real_size

PERCENT = 5
PROBE_UNITS = 16


@click.command("torch")
@options.rounds(3, "Each has one harmless and one planted comparison.")
@click.option("--budget", default="10m", help="Passed to Paceline.")
@options.noise_and_seed()
def threaded(rounds: int, budget: str, noisy: bool, seed: int) -> None:
    """A planted 5% in a threaded matmul and in ResNet-18."""
    rng = random.Random(seed)
    python = interpreter("torch")
    with recording() as record:
        project = make_library(record.folder / "project", "networks.py")
        units = _calibrate(record, project, python)
        paceline = Paceline(project.root, ("--python", python, "--budget", budget))
        with noise(seed, enabled=noisy):
            for _ in range(rounds):
                for extra in ({}, units):
                    outcome = paceline.judge(project.change(rng, extra))
                    record.add(dict.fromkeys(extra, PERCENT), outcome)
        record.accuracy(record.trials, {PERCENT: 100})


def _calibrate(record: Record, project: Project, python: Path) -> dict[str, int]:
    """Choose the units to plant, then measure afresh what they add, before the noise starts."""
    count = PROBE_UNITS
    # Twice, because the first few units cost more than the rest.
    for _ in range(2):
        probe = real_size(project, python, "resnet18", count, seconds=10)
        if probe.percent <= 0:
            raise click.ClickException("the machine is too busy to size the planted work")
        count = max(1, round(count * PERCENT / probe.percent))
    units = {"matmul": PERCENT, "resnet18": count}
    record.details["units"] = units
    for workload, count in units.items():
        size = real_size(project, python, workload, count, seconds=10)
        value = f"{size.percent:.1f}% of {size.seconds * 1e3:.1f} ms"
        click.echo(f"{workload}: {count} units add {value}")
        close = abs(size.percent - PERCENT) <= 1.5
        record.figure(f"planted in {workload}", value, f"{PERCENT}% ± 1.5", close)
    return units
