"""What a nightly job of PyTorch's size costs, scaled up from a part of one."""

import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from string import Template

import click

from paceline.store.files import RUNS

from .. import options
from ..driver import SCRIPT, Paceline
from ..environments import interpreter
from ..made_up_runs import write_runs
from ..noise import noise
from ..paths import template
from ..processes import execute
from ..record import Record, recording
from ..repository import Repository

SERIES = 16_000
NIGHTS = 1_826  # five years


@click.command()
@click.option("--cases", default=200, help="Quick benchmarks of a project's own.")
@click.option("--operators", default=40, help="PyTorch operators, drawn by the seed.")
@click.option("--series", default=1_600, help="In the made-up history that the site shows.")
@options.noise_and_seed(noisy=False)
def capacity(cases: int, operators: int, series: int, noisy: bool, seed: int) -> None:
    """Hours a night for 16,000 series, and the store and the site after five years."""
    with recording() as record:
        with noise(seed, enabled=noisy):
            own = Repository(record.folder / "own" / "project")
            suite = Template(template("bench_many.py")).substitute(cases=cases)
            own.commit({"benchmarks/bench_many.py": suite}, "Add the benchmarks")
            _night(record, "quick benchmarks", own)

            built_in = Repository(record.folder / "operators" / "project")
            chosen = ("--suite", "torch.ops", "--python", interpreter("torch"))
            listed = Paceline(built_in.root).call("list", *chosen)[1]["cases"]
            names = sorted({case["benchmark"] for case in listed})
            drawn = random.Random(seed).sample(names, operators)
            _night(record, "operators", built_in, *chosen, *(f"-k{name}[" for name in drawn))
        _site(record, series)


def _bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _night(record: Record, label: str, repository: Repository, *flags: str | Path) -> None:
    """Run a nightly job on one harmless commit, with a budget that cuts nothing short."""
    reference = repository.commit({"NOTES": "One.\n"}, "Add notes")
    head = repository.commit({"NOTES": "Two.\n"}, "Edit the notes")
    store = repository.root.with_name("store")
    terms = ("--store", store, "--reference", reference, "--budget", "10h")
    finished, night = Paceline(repository.root).call("nightly", *terms, *flags, accept=(0,))
    record.details[label] = night
    (run,) = [run for run in night["runs"] if run["commit"] == head]
    (file,) = (store / RUNS).rglob(f"{run['id']}*")
    series, size = run["points"], file.stat().st_size
    record.figure(label, f"{series} series in {finished.seconds:.0f} s")
    record.figure("  a night", f"{finished.seconds / series * SERIES / 3600:.1f} h")
    record.figure("  bytes a point", f"{size / series:.0f}")
    record.figure("  store", f"{size / series * SERIES * NIGHTS / 1e9:.1f} GB")


def _site(record: Record, series: int) -> None:
    store, site = record.folder / "store", record.folder / "site"
    with ProcessPoolExecutor(2) as pool:
        halves = [
            pool.submit(write_runs, store, range(n, NIGHTS, 2), series, steps=True, paired=True)
            for n in (0, 1)
        ]
        for half in halves:
            half.result()
    cache = record.folder / "cache"
    env = {"PACELINE_STORE": str(store), "PACELINE_CACHE": str(cache)}
    execute([SCRIPT, "site", "--out", site], cwd=record.folder, env=env)
    for label, folder in (("site", site), ("index", cache)):
        record.figure(label, f"{_bytes(folder) * SERIES / series / 1e6:.0f} MB")
