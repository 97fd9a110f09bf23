"""What Paceline adds to a call, and how fast it starts."""

import sys
import timeit
from pathlib import Path
from statistics import median

import click

from .. import options
from ..driver import SCRIPT, Paceline, time_results
from ..noise import noise
from ..paths import template
from ..processes import execute
from ..record import recording
from ..repository import Repository

CALLS = 200_000
REPEATS = 21


@click.command()
@options.rounds(3, "Comparisons of the empty benchmark.")
@options.noise_and_seed()
def overhead(rounds: int, noisy: bool, seed: int) -> None:
    """The harness's cost per call, and the time of `paceline --help`."""
    with recording() as record, noise(seed, enabled=noisy):
        repository = Repository(record.folder / "project")
        suite = {"benchmarks/bench_empty.py": template("bench_empty.py")}
        base = repository.commit(suite, "Add the benchmark")
        head = repository.commit({"NOTES": "Nothing to measure.\n"}, "Add notes")
        reported, calls, loops = [], [], []
        for _ in range(rounds):
            outcome = Paceline(repository.root).compare(base, head)
            record.add({}, outcome)
            reported.append(1e9 * time_results(outcome)["empty"]["base"])
            calls.append(_nanoseconds(timeit.Timer(lambda: None)))
            loops.append(_nanoseconds(timeit.Timer("pass")))
        record.details.update(reported_ns=reported, timeit_ns=calls, empty_loop_ns=loops)
        record.figure("Paceline, lambda: None", f"{median(reported):.1f} ns")
        record.figure("timeit, lambda: None", f"{median(calls):.1f} ns")
        record.figure("timeit, empty loop", f"{median(loops):.1f} ns")
        # The call alone costs timeit's figure less its loop; whatever is left is the harness.
        harness = median(reported) - (median(calls) - median(loops))
        record.figure("harness per call", f"{harness:.1f} ns", "under 50 ns", harness < 50)

        starts = [
            (_milliseconds(SCRIPT, "--help"), _milliseconds(sys.executable, "-c", "pass"))
            for _ in range(REPEATS)
        ]
        record.details["help_and_bare_ms"] = starts
        ours, bare = (median(column) for column in zip(*starts, strict=True))
        record.figure("python -c pass", f"{bare:.0f} ms")
        record.figure("paceline --help", f"{ours:.0f} ms", "under 150 ms", ours < 150)


def _nanoseconds(timer: timeit.Timer) -> float:
    return 1e9 * median(timer.repeat(REPEATS, CALLS)) / CALLS


def _milliseconds(*argv: str | Path) -> float:
    return 1e3 * execute(argv).seconds
