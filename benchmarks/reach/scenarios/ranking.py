"""`paceline time` on statements whose ratios are known, beside timeit, pyperf and hyperfine."""

import json
import random
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from .. import options
from ..driver import SCRIPT, Paceline
from ..environments import PEER_NUMPY, pinned
from ..noise import noise
from ..outcomes import Share
from ..processes import execute
from ..record import Record, recording
from ..repository import Repository

STEP, POINTS, SECONDS, WATCH_SECONDS = 1.04, 0.015, 10, 3
_COMMAND_SECONDS = 0.3  # of calls in one run under hyperfine, to outweigh Python's start


class Work(NamedTuple):
    """A statement whose time is proportional to `{n}`, and roughly the seconds of a call."""

    setup: str
    statement: str
    n: int
    seconds: float

    def of_size(self, factor: float) -> str:
        return self.statement.format(n=round(self.n * factor))


WORKS = (
    Work("pass", "sum(range(1000, 1000 + {n}))", 10_000, 2e-4),
    Work("pass", "for i in range(1000, 1000 + {n}): y = i * i % 7", 2_500, 1e-4),
    Work("import hashlib; m = memoryview(bytes(600_000))", "hashlib.md5(m[:{n}])", 500_000, 1e-3),
    Work("import numpy as np; a = np.full(6000, 0.5)", "np.sin(a[:{n}])", 5_000, 4e-5),
)
Tool = Callable[[Path, Path, Work, Sequence[str]], list[float]]


def _paceline(python: Path, folder: Path, work: Work, statements: Sequence[str]) -> list[float]:
    seconds = {r["name"]: r["seconds"] for r in _time(python, folder, work, statements)}
    return [seconds[each] for each in statements]


def _time(python: Path, folder: Path, work: Work, statements: Sequence[str]) -> Any:
    arguments = ("time", "--python", str(python), "-s", work.setup, *statements)
    return Paceline(folder).call(*arguments, accept=(0,))[1]["results"]


def _timeit(python: Path, folder: Path, work: Work, statements: Sequence[str]) -> list[float]:
    """Run timeit as its manual does. It prints three digits, and gives the best of five."""
    program = [str(python), "-m", "timeit", "-u", "usec", "-s", work.setup]
    runs = ([*program, each] for each in statements)
    return [float(re.findall(r"(\S+) usec per loop", execute(argv).stdout)[0]) for argv in runs]


def _pyperf(python: Path, folder: Path, work: Work, statements: Sequence[str]) -> list[float]:
    means, file = [], folder / "pyperf.json"
    for each in statements:
        file.unlink(missing_ok=True)
        execute([python, "-m", "pyperf", "timeit", "-q", "-o", file, "-s", work.setup, each])
        runs = json.loads(file.read_text())["benchmarks"][0]["runs"]
        means.append(statistics.fmean(v for run in runs for v in run.get("values", ())))
    return means


def _hyperfine(python: Path, folder: Path, work: Work, statements: Sequence[str]) -> list[float]:
    """Time each statement as a program, and take off the time of one that only sets up."""
    calls, file = round(_COMMAND_SECONDS / work.seconds), folder / "hyperfine.json"
    programs = (
        f"import timeit; timeit.timeit({each!r}, {work.setup!r}, number={calls})"
        for each in ("pass", *statements)
    )
    commands = (shlex.join([str(python), "-c", each]) for each in programs)
    execute(["hyperfine", "--shell=none", "--export-json", file, *commands])
    start, *means = (each["mean"] for each in json.loads(file.read_text())["results"])
    return [each - start for each in means]


TOOLS: dict[str, Tool] = {
    "paceline": _paceline,
    "timeit": _timeit,
    "pyperf": _pyperf,
    "hyperfine": _hyperfine,
}


def _python() -> Path:
    return pinned(["pyperf==2.11.0", f"numpy=={PEER_NUMPY}"])


@click.command()
@options.rounds(20, "Rankings by each tool.")
@options.noise_and_seed()
@click.option("--tool", "tools", multiple=True, type=click.Choice(TOOLS), default=["paceline"])
def ranking(rounds: int, noisy: bool, seed: int, tools: Sequence[str]) -> None:
    """Rank three statements that are 4% apart, with each tool at its defaults."""
    if "hyperfine" in tools and not shutil.which("hyperfine"):
        raise click.ClickException("put hyperfine on PATH")
    python, rng = _python(), random.Random(seed)
    with recording() as record, noise(seed, enabled=noisy):
        for index in range(rounds):
            work, factors = WORKS[index % len(WORKS)], rng.sample([1, STEP, STEP**2], 3)
            for tool in tools:
                began = time.monotonic()
                times = TOOLS[tool](python, _folder(record), work, [*map(work.of_size, factors)])
                by_size = [each for _, each in sorted(zip(factors, times, strict=True))]
                ratios = [each / by_size[0] for each in by_size[1:]]
                trial = {"ratios": ratios, "seconds": time.monotonic() - began}
                record.details.setdefault(tool, []).append(trial)
                click.echo(f"{tool:10} {ratios[0]:.3f} {ratios[1]:.3f} {trial['seconds']:.1f} s")
        for tool in tools:
            _summarise(record, tool)


def _folder(record: Record) -> Path:
    (folder := record.folder / "desk").mkdir(exist_ok=True)
    return folder


def _summarise(record: Record, tool: str) -> None:
    trials = record.details[tool]
    ratios, seconds = [t["ratios"] for t in trials], [t["seconds"] for t in trials]
    errors = [max(abs(second - STEP), abs(third - STEP**2)) for second, third in ratios]
    record.figure(f"{tool}: right order", Share.of([1 < a < b for a, b in ratios]))
    record.figure(f"{tool}: within 1.5 points", Share.of([each <= POINTS for each in errors]))
    record.figure(f"{tool}: median error", f"{100 * statistics.median(errors):.1f} points")
    record.figure(
        f"{tool}: seconds", f"{statistics.median(seconds):.1f}, at most {max(seconds):.1f}"
    )
    if tool == "paceline":
        met = [e <= POINTS and s <= SECONDS for e, s in zip(errors, seconds, strict=True)]
        record.at_least("right, and in 10 s", Share.of(met), 95)


@click.command()
@options.rounds(20, "Rankings.")
@options.noise_and_seed()
def ties(rounds: int, noisy: bool, seed: int) -> None:
    """Rank two identical statements."""
    python, margins, tied = _python(), [], []
    with recording() as record, noise(seed, enabled=noisy):
        for index in range(rounds):
            work = WORKS[index % len(WORKS)]
            _, second = _time(python, _folder(record), work, [work.of_size(1)] * 2)
            click.echo(f"place {second['place']}, {second['ratio']:.4f} {second['interval']}")
            tied.append(second["place"] == 1)
            margins.append(second["interval"][1] - 1)
        record.at_least("ties", Share.of(tied), 95)
        record.figure("median upper end", f"{100 * statistics.median(margins):.1f}%")


_LIBRARY = "def work():\n    return sum(range(1000, 1000 + {n}))\n"
_BENCHMARK = "import paceline, lib\n\n@paceline.benchmark\ndef work():\n    return lib.work\n"


@click.command()
@options.rounds(8, "Saves.")
@options.noise_and_seed()
def watch(rounds: int, noisy: bool, seed: int) -> None:
    """Save a file under `time --watch`, alternately 10% slower and as fast as at the start."""
    with recording() as record, noise(seed, enabled=noisy):
        root, report = record.folder / "project", record.folder / "time.json"
        files = {"lib.py": _LIBRARY.format(n=10_000), "benchmarks/bench_lib.py": _BENCHMARK}
        Repository(root).commit(files, "Add the library")
        argv = [str(SCRIPT), "time", "-k", "work", "--watch", "--json", str(report)]
        waits, right = [], []
        with subprocess.Popen(argv, cwd=root) as process:
            try:
                _await_answer(report, process)
                for index in range(rounds):
                    is_slower = index % 2 == 0
                    (root / "lib.py").write_text(_LIBRARY.format(n=11_000 if is_slower else 10_000))
                    began = time.monotonic()
                    low, high = _await_answer(report, process)["since_start"]["interval"]
                    waits.append(time.monotonic() - began)
                    right.append(low > 1 if is_slower else low <= 1 <= high)
            finally:
                process.send_signal(signal.SIGINT)
        record.figure("right answers", Share.of(right))
        value = f"{statistics.median(waits):.1f}, at most {max(waits):.1f}"
        record.figure("seconds", value, f"at most {WATCH_SECONDS}", max(waits) <= WATCH_SECONDS)


def _await_answer(report: Path, process: subprocess.Popen[bytes]) -> Any:
    """Wait for the report to be written, and return its one result."""
    while not report.exists():
        if process.poll() is not None:
            raise click.ClickException("Paceline stopped watching")
        time.sleep(0.02)
    [result] = json.loads(report.read_text())["results"]
    report.unlink()
    return result
