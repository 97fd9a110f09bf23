"""Compares the storage engines that the index could be kept in."""

from statistics import median

import click

from ..environments import interpreter
from ..paths import template
from ..processes import execute
from ..record import recording

ENGINES = ("numpy", "arrow", "duckdb")
REPEATS = 11


@click.command()
def engines() -> None:
    """NumPy, Parquet through Arrow, and DuckDB on 16 million points, each step a fresh process."""
    python = interpreter("engines")
    with recording() as record:
        script = record.folder / "engines.py"
        script.write_text(template("engines.py"))

        def seconds(engine: str, task: str) -> float:
            return execute([python, script, engine, task, record.folder / engine]).seconds

        for engine in ENGINES:
            (record.folder / engine).mkdir()
            for task in ("build", "add"):
                record.figure(f"{engine}: {task}", f"{seconds(engine, task):.2f} s")
            files = (file for file in (record.folder / engine).rglob("*") if file.is_file())
            record.figure(f"{engine}: size", f"{sum(f.stat().st_size for f in files) / 1e6:.0f} MB")
        turns = [[seconds(engine, "series") for engine in ENGINES] for _ in range(REPEATS)]
        for engine, times in zip(ENGINES, zip(*turns, strict=True), strict=True):
            record.figure(f"{engine}: one series", f"{median(times):.2f} s")
