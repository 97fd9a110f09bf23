"""What `log_data` costs a training loop."""

import json
import sys
from statistics import median

import click

from ..processes import execute
from ..record import recording
from ..repository import Repository

REPEATS = 11
SCRIPT = """
from time import perf_counter as clock
began = clock()
from paceline import log_data
imported = clock()
log_data("net", "loss", 0.5)
opened = clock()
for step in range(100_000):
    log_data("net", "loss", step / 7)
print([imported - began, opened - imported, (clock() - opened) / 100_000])
"""


@click.command("log-cost")
def log_cost() -> None:
    """The import, the first call, and each later one, in fresh processes."""
    with recording() as record:
        Repository(record.folder).commit({}, "Start")
        env = {"PACELINE_STORE": str(record.folder / ".store")}
        runs = [
            execute([sys.executable, "-c", SCRIPT], cwd=record.folder, env=env)
            for _ in range(REPEATS)
        ]
        imported, first, call = map(median, zip(*(json.loads(r.stdout) for r in runs), strict=True))
        record.figure("import", f"{imported * 1e3:.0f} ms", "under 30 ms", imported < 0.03)
        record.figure("first call", f"{first * 1e3:.0f} ms")
        record.figure("each later call", f"{call * 1e6:.1f} µs", "under 20 µs", call < 20e-6)
