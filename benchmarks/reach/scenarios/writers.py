"""Writers under strain: a long branch, many at once, and kills."""

import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import click

from ..driver import SCRIPT
from ..made_up_runs import write_runs
from ..processes import Finished, execute
from ..record import recording


def _branch_in(folder: Path) -> str:
    execute(["git", "init", "--bare", folder / "log.git"])
    return f"git:{folder / 'log.git'}#log"


def _settings(job: Path, store: str) -> dict[str, str]:
    """Return the settings of one writer, which like a CI job has its own folder and cache."""
    job.mkdir(exist_ok=True)
    (job / "paceline.toml").touch()
    return {"PACELINE_STORE": store, "PACELINE_CACHE": str(job / "cache")}


def _paceline(job: Path, store: str, *arguments: object) -> Finished:
    return execute([SCRIPT, *map(str, arguments)], env=_settings(job, store), cwd=job)


def _values(job: Path, store: str) -> list[float]:
    _paceline(job, store, "store", "verify")
    lines = _paceline(job, store, "export", "--dirty").stdout.splitlines()
    return sorted(json.loads(line)["value"] for line in lines)


def _megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


@click.command()
@click.option("--runs", default=10_000)
def branch(runs: int) -> None:
    """Add a run to a git store of many, from machines that have never seen it."""
    with recording() as record:
        store = _branch_in(record.folder)
        write_runs(record.folder / "runs", range(runs), series=200)
        _paceline(record.folder / "seed", store, "store", "copy", record.folder / "runs", store)
        jobs = [record.folder / f"job{number}" for number in range(5)]
        seconds = [_paceline(job, store, "log", "net", "loss", 1).seconds for job in jobs]
        shown = f"{median(seconds):.2f} s, at worst {max(seconds):.2f} s"
        record.figure("adding a run", shown, "under 5 s", max(seconds) < 5)
        whole, fetched = _megabytes(record.folder / "log.git"), _megabytes(jobs[-1] / "cache")
        record.figure(
            "fetched", f"{fetched:.1f} of {whole:.0f} MB", "a fraction", fetched < whole / 10
        )


@click.command()
@click.option("--count", default=16)
@click.option("--rounds", default=3)
def writers(count: int, rounds: int) -> None:
    """Writers that push to one new branch at once, each several times."""
    with recording() as record, ThreadPoolExecutor(count) as pool:
        store = _branch_in(record.folder)

        def write(number: int) -> float:
            job = record.folder / f"job{number % count}"
            return _paceline(job, store, "log", "net", "loss", number).seconds

        waves = [range(start, start + count) for start in range(0, count * rounds, count)]
        slowest = max(max(pool.map(write, wave)) for wave in waves)
        found = _values(record.folder / "reader", store)
        whole = found == list(range(count * rounds))
        record.figure("arrived", f"{len(found)} of {count * rounds}", "all", whole)
        record.figure("slowest writer", f"{slowest:.0f} s")


@click.command()
@click.option("--count", default=200)
@click.option("--seed", default=0)
def kills(count: int, seed: int) -> None:
    """`paceline log` killed with its process group at a random moment, on two kinds of store."""
    draw = random.Random(seed)
    with recording() as record:
        for kind, store in (
            ("directory", str(record.folder / "log")),
            ("git", _branch_in(record.folder)),
        ):
            job = record.folder / kind
            usual = median(
                _paceline(job, store, "log", "net", "loss", -n).seconds for n in (1, 2, 3)
            )
            acknowledged, killed, number = {-1, -2, -3}, 0, 0
            while killed < count:
                number += 1
                with subprocess.Popen(
                    [SCRIPT, "log", "net", "loss", str(number)],
                    cwd=job,
                    env={**os.environ, **_settings(job, store)},
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                ) as writer:
                    # The first half of its life goes on imports, where a kill proves little.
                    time.sleep(usual * draw.uniform(0.5, 1.2))
                    if writer.poll() is None:
                        os.killpg(writer.pid, signal.SIGKILL)
                if writer.returncode not in (0, -signal.SIGKILL):
                    raise click.ClickException(f"a writer exited with {writer.returncode}")
                acknowledged |= {number} if writer.returncode == 0 else set()
                killed += writer.returncode != 0
            found = _values(record.folder / f"{kind}-reader", store)
            whole = acknowledged <= set(found) and len(found) == len(set(found))
            kept = f"{len(acknowledged & set(found))} of {len(acknowledged)}"
            record.figure(f"{kind}: acknowledged runs there", kept, "all, once each", whole)
            record.figure(f"{kind}: killed after the run arrived", len(set(found) - acknowledged))
