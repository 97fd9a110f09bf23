"""Slowdowns planted in real libraries, and whether `explain` gives them to the edited function."""

import re
import shutil
import statistics
import sys
import tarfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import click

from ..driver import Paceline
from ..outcomes import Share
from ..paths import RESULTS, STATE, template
from ..processes import ONE_THREAD, execute
from ..record import recording
from ..repository import Repository, write_files

_LEAST_SHARE = 0.7
_BENCHMARK = "import paceline\n\n\n@paceline.benchmark(memory=False)\ndef planted():\n"


@dataclass(frozen=True)
class Plant:
    name: str
    library: str  # a pinned requirement
    benchmark: str  # the body of a benchmark function
    file: str
    old: str
    new: str
    function: str  # the one that is edited
    config: str = ""
    is_tuning: bool = False  # the ranking was tuned on it, so it does not count


def _sources(library: str) -> Path:
    """Download and unpack a library's source distribution, once."""
    folder = STATE / "sdists" / library
    if not folder.exists():
        name, partial = library.partition("==")[0], folder.with_name("partial")
        shutil.rmtree(partial, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name]
        execute([*pip, "--dest", partial, library])
        [archive] = partial.iterdir()
        with tarfile.open(archive) as files:
            files.extractall(partial, filter="data")
        next(path for path in partial.iterdir() if path.is_dir()).rename(folder)
    return folder


def _project(plant: Plant) -> Paceline:
    """Commit the library with one benchmark, and leave the plant as an edit in the working tree.

    Its folder is kept, so that the next run finds its builds in the cache.
    """
    root = STATE / "libraries" / plant.library.partition("==")[0]
    shutil.rmtree(root, ignore_errors=True)
    ignored = shutil.ignore_patterns(".gitignore", "*.egg-info", "benchmarks", "asv*")
    shutil.copytree(_sources(plant.library), root, ignore=ignored)
    body = "".join(f"    {line}\n" for line in plant.benchmark.splitlines())
    files = {"benchmarks/bench_plant.py": _BENCHMARK + body, "paceline.toml": plant.config}
    Repository(root).commit(files, "Base")
    text = (root / plant.file).read_text()
    assert text.count(plant.old) == 1, plant
    write_files(root, {plant.file: text.replace(plant.old, plant.new)})
    return Paceline(root, env=ONE_THREAD)


@click.command("explain-libraries")
@click.option("-k", "keyword", default="", help="Only the plants with this in their name.")
@click.option("--tuning", is_flag=True, help="Take the plants that the ranking was tuned on.")
@click.option("--sizes", is_flag=True, help="Only build, and measure how large each plant is.")
def explain_libraries(keyword: str, tuning: bool, sizes: bool) -> None:
    """How often the edited function is the first cause, with most of the slowdown."""
    every = [Plant(**each) for each in tomllib.loads(template("library_plants.toml"))["plant"]]
    plants = [each for each in every if each.is_tuning == tuning and re.search(keyword, each.name)]
    with recording() as record:
        named, with_diff, shares = [], [], []
        for plant in plants:
            paceline, terms = _project(plant), ("HEAD", "-k", "planted")
            if sizes:
                _, found = paceline.call("compare", *terms, "--budget", "20s", accept=(0, 1, 3))
                [time] = (each for each in found["results"] if each["metric"] == "time")
                click.echo(f"{plant.name}: {time['base']:.3g} s, {time['ratio']:.2f}×")
                continue
            page = RESULTS / f"explain-{re.sub(r'[^a-zA-Z]+', '-', plant.name)}.html"
            finished, found = paceline.call("explain", *terms, "--html", page)
            click.echo(f"\n== {plant.name}: {finished.seconds:.0f} s\n{finished.stdout}")
            record.details[plant.name] = {key: found[key] for key in ("summary", "causes", "notes")}
            first = (found["causes"] or [{"name": "", "share": 0.0, "hunks": []}])[0]
            # It does not count if the function is only mentioned as where the time is spent.
            is_named = first["name"].partition(" ")[0].endswith(plant.function)
            named.append(is_named and first["share"] >= _LEAST_SHARE)
            with_diff.append(any(plant.file.endswith(hunk["file"]) for hunk in first["hunks"]))
            shares.append(first["share"] * is_named)
        record.at_least("first, with 70% of the slowdown", Share(sum(named), len(named)), 91)
        if shares:
            record.figure("with the edit's diff", Share(sum(with_diff), len(with_diff)))
            record.figure(
                "median and least share", f"{statistics.median(shares):.0%}, {min(shares):.0%}"
            )
