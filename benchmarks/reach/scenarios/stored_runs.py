"""Records the runs that `check`'s statistics are tested on."""

import json

import click

from paceline.model.runs import Run
from paceline.store.files import unpack

from ..driver import SCRIPT
from ..paths import CHECKOUT
from ..processes import ONE_THREAD, execute
from ..projects import make_library
from ..record import recording


@click.command("stored-runs")
@click.option("--count", default=70)
def stored_runs(count: int) -> None:
    """Run the ten workloads again and again, and rewrite tests/data/runs.json."""
    with recording() as record:
        root, store = make_library(record.folder / "project").root, record.folder / "store"
        for _ in range(count):
            execute([SCRIPT, "run", "--store", store], cwd=root, env=ONE_THREAD)
        runs = [unpack("", file.read_bytes(), Run)[1] for file in store.glob("runs/*/*")]
        tables = [
            {
                p.benchmark.split(".")[1]: (p.samples, p.pace)
                for p in run.points
                if p.metric == "time"
            }
            for run in sorted(runs, key=lambda run: run.measured)
        ]
        lines = ",\n".join(
            json.dumps(each, separators=(",", ":"), sort_keys=True) for each in tables
        )
        about = f"{count} runs of unchanged code, in a row. By workload: samples, and pace."
        text = f'{{"about": "{about}",\n"runs": [\n{lines}\n]}}\n'
        (CHECKOUT / "tests/data/runs.json").write_text(text)
        record.figure("runs", len(runs))
