"""Years of asv results, imported with one command and then again."""

import json
import math
import random
from pathlib import Path
from typing import Any

import click

from ..driver import Paceline
from ..record import recording
from ..repository import Repository

COLUMNS = [
    *("result", "params", "version", "started_at", "duration", "stats_ci_99_a", "stats_ci_99_b"),
    *("stats_q_25", "stats_q_75", "stats_number", "stats_repeat", "samples", "profile"),
]
AXES = {
    "dtype": ["'int32'", "'float32'", "'float64'", "'complex128'"],
    "size": ["10", "1000", "100000"],
    "contiguous": ["True", "False"],
    "shape": ["(64, 64)", "(1024, 16)"],
}
MACHINES = ("builder-a", "builder-b")
FIRST_DATE = 1_600_000_000_000
DAY = 86_400_000


def declare(number: int, draw: random.Random) -> dict[str, Any]:
    """Make up benchmarks like NumPy's: a third have no params, and the rest have up to three."""
    names = draw.sample(sorted(AXES), draw.choice([0, 0, 1, 2, 2, 3]))
    kind = "peakmem" if number % 20 == 0 else "time"
    return {
        "name": f"bench_area{number // 40}.Operations{number // 5}.{kind}_function_{number}",
        "param_names": names,
        "params": [AXES[name] for name in names],
        "type": "time" if kind == "time" else "peakmemory",
        "unit": "seconds" if kind == "time" else "bytes",
        "version": draw.randbytes(32).hex(),
    }


def measure(declared: dict[str, Any], date: int, samples: int, draw: random.Random) -> list[Any]:
    cases = math.prod(map(len, declared["params"]))
    start = [declared["params"], declared["version"], date + DAY // 2, round(draw.random(), 5)]
    if declared["type"] != "time":
        return [[draw.randrange(2**25, 2**26) for _ in range(cases)], *start]
    values = [draw.lognormvariate(-10, 2) for _ in range(cases)]
    stats = [[float(f"{v * scale:.5g}") for v in values] for scale in (0.95, 1.06, 0.99, 1.02)]
    row = [values, *start, *stats, [draw.randrange(1, 5000) for _ in values], [10] * cases]
    if samples:
        row.append([[v * draw.gauss(1, 0.02) for _ in range(samples)] for v in values])
    return row


def write_results(folder: Path, files: int, size: float, samples: int) -> int:
    """Write asv result files of the given size, and return the number of values in them."""
    draw = random.Random(1)
    suite: list[dict[str, Any]] = []
    filled = 0
    while filled < size:
        suite.append(declare(len(suite), draw))
        filled += len(
            json.dumps([suite[-1]["name"], measure(suite[-1], FIRST_DATE, samples, draw)])
        )
    commits = [draw.randbytes(20).hex() for _ in range(files)]
    for number in range(files):
        day, place = divmod(number, len(MACHINES))
        machine = {"machine": MACHINES[place], "arch": "x86_64", "cpu": "Xeon", "os": "Linux"}
        date = FIRST_DATE + day * DAY
        document = {
            "commit_hash": commits[day],
            "env_name": "virtualenv-py3.11",
            "date": date,
            "params": {**machine, "python": "3.11"},
            "python": "3.11",
            "requirements": {},
            "result_columns": COLUMNS,
            "results": {each["name"]: measure(each, date, samples, draw) for each in suite},
            "version": 2,
        }
        own = folder / MACHINES[place]
        own.mkdir(parents=True, exist_ok=True)
        (own / "machine.json").write_text(json.dumps({**machine, "version": 1}))
        (own / f"{commits[day][:8]}-virtualenv-py3.11.json").write_text(json.dumps(document))
    described = {each["name"]: each for each in suite}
    (folder / "benchmarks.json").write_text(json.dumps({**described, "version": 2}, indent=4))
    return files * sum(math.prod(map(len, each["params"])) for each in suite)


@click.command()
@click.option("--files", default=800)
@click.option("--megabytes", default=160)
@click.option("--samples", default=0, help="Of each case, as with asv's --record-samples.")
def imports(files: int, megabytes: int, samples: int) -> None:
    """Import an asv results folder, and then import it again."""
    with recording() as record:
        results, root = record.folder / "results", record.folder / "project"
        values = write_results(results, files, megabytes * 1e6 / files, samples)
        size = sum(file.stat().st_size for file in results.glob("*/*.json"))
        record.figure("files", f"{files}, {size / 1e6:.0f} MB")
        Repository(root).commit({}, "Start")
        paceline = Paceline(root)
        first, counts = paceline.call("import", results)
        record.figure("points", f"{counts['points']:,}", f"{values:,}", counts["points"] == values)
        record.figure("import", f"{first.seconds:.1f} s", "under 20 s", first.seconds < 20)
        second, counts = paceline.call("import", results)
        record.figure("import again", f"{second.seconds:.1f} s")
        record.figure("runs that it added", counts["runs"], "none", counts["runs"] == 0)
        peak = max(first.peak_rss, second.peak_rss) / 1e6
        record.figure("peak memory", f"{peak:.0f} MB", "under 500 MB", peak < 500)
