"""A store of PyTorch's size."""

from concurrent.futures import ProcessPoolExecutor
from statistics import median

import click

from ..driver import SCRIPT
from ..made_up_runs import write_runs
from ..processes import Finished, execute
from ..record import recording

CASE = "ops.operator_7[shape=(64,64),dtype=float32,pass=forward]"
ADDED_RUNS = 20  # enough for the index to merge its small segments twice
REPEATS = 11


@click.command()
@click.option("--series", default=16_000)
@click.option("--commits", default=1_000)
def history(series: int, commits: int) -> None:
    """The first index, one more run, one series, and the bytes of a point."""
    with recording() as record:
        store, cache = record.folder / "store", record.folder / "cache"
        with ProcessPoolExecutor(2) as pool:
            halves = [pool.submit(write_runs, store, range(n, commits, 2), series) for n in (0, 1)]
            size = sum(half.result() for half in halves) / (series * commits)
        record.figure("bytes a point", f"{size:.1f}", "under 40", size < 40)

        def paceline(*arguments: str) -> Finished:
            env = {"PACELINE_STORE": str(store), "PACELINE_CACHE": str(cache)}
            return execute([SCRIPT, *arguments], cwd=record.folder, env=env)

        first = paceline("show", CASE)
        record.figure("first index", f"{first.seconds:.0f} s", "under 120 s", first.seconds < 120)
        record.figure(
            "its memory", f"{first.peak_rss / 1e6:.0f} MB", "under 2 GB", first.peak_rss < 2e9
        )
        kept = sum(file.stat().st_size for file in cache.glob("indexes/*/*"))
        record.figure("index bytes a point", f"{kept / (series * commits):.0f}")

        updates = []
        for number in range(commits, commits + ADDED_RUNS):
            write_runs(store, [number], series)
            updates.append(paceline("show", CASE).seconds)
        shown = f"{median(updates):.2f} s, at worst {max(updates):.2f} s"
        record.figure("after one more run", shown, "under 2 s", max(updates) < 2)

        if len(paceline("export", "-k", CASE).stdout.splitlines()) != commits + ADDED_RUNS:
            raise click.ClickException("the series is not whole")
        for arguments in (("show", CASE), ("export", "-k", CASE)):
            seconds = median(paceline(*arguments).seconds for _ in range(REPEATS))
            record.figure(
                f"{arguments[0]} one series", f"{seconds:.2f} s", "under 0.5 s", seconds < 0.5
            )
