"""What Paceline adds to a call, and how fast it starts."""

import sys
import timeit
from pathlib import Path
from statistics import median

import click

from paceline.worker.loops import Loop

from .. import options
from ..driver import SCRIPT
from ..noise import noise
from ..processes import execute
from ..record import recording

CALLS = 20_000
UNROLLED = 100
ALTERNATIONS = 501
REPEATS = 21


@click.command()
@options.noise_and_seed()
def overhead(noisy: bool, seed: int) -> None:
    """The harness's cost per call, and the time of `paceline --help`."""
    with recording() as record, noise(seed, enabled=noisy):
        harness = median(_harness_nanoseconds() for _ in range(ALTERNATIONS))
        record.figure("harness per call", f"{harness:.1f} ns", "under 50 ns", harness < 50)

        starts = [
            (_milliseconds(SCRIPT, "--help"), _milliseconds(sys.executable, "-c", "pass"))
            for _ in range(REPEATS)
        ]
        record.details["help_and_bare_ms"] = starts
        ours, bare = (median(column) for column in zip(*starts, strict=True))
        record.figure("python -c pass", f"{bare:.0f} ms")
        record.figure("paceline --help", f"{ours:.0f} ms", "under 150 ms", ours < 150)


def _harness_nanoseconds() -> float:
    """Return what the timed loop adds to a call, against calls written out with no loop."""

    def call() -> None:
        pass

    written_out = timeit.Timer(";".join(["f()"] * UNROLLED), "f = call", globals={"call": call})
    loop = Loop(call, None, lambda value: value)
    loop.first_call(())
    return (loop.run(CALLS) - 1e9 * written_out.timeit(CALLS // UNROLLED)) / CALLS


def _milliseconds(*argv: str | Path) -> float:
    return 1e3 * execute(argv).seconds
