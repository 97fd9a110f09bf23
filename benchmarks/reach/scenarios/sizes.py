"""A check on the harness itself: the planted slowdowns are as large as they claim."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from ..processes import ONE_THREAD
from ..projects import make_library
from ..record import recording
from ..sizing import real_size

PLANTED = (1, 3, 5, 10)


@click.command()
@click.option("--seconds", default=1.0, help="Spent on each workload and size.")
def sizes(seconds: float) -> None:
    """The time that 1%, 3%, 5% and 10% more work adds, measured without Paceline."""
    with recording() as record:
        project = make_library(record.folder / "project")
        for workload in project.workloads:
            found = [
                real_size(project, Path(sys.executable), workload, units, seconds, ONE_THREAD)
                for units in PLANTED
            ]
            record.details[workload] = [asdict(size) for size in found]
            shares = " ".join(f"{size.percent:+5.1f}%" for size in found)
            click.echo(f"{workload:16} {found[0].seconds * 1e3:.2f} ms  {shares}")
            error = max(abs(size.percent - n) for size, n in zip(found, PLANTED, strict=True))
            record.figure(workload, f"within {error:.1f} points of the planted sizes")
