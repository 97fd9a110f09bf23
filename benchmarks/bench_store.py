"""Benchmarks of packing a run into a store's file, and of reading it again."""

from reach.made_up_runs import made_up_run

import paceline
from paceline.model.runs import Run
from paceline.store import files

_POINTS = 400


@paceline.benchmark(items=_POINTS)
def pack() -> object:
    run = made_up_run(0, _POINTS)
    paceline.log_data("pack", "size", len(files.pack(run).content), unit="B")
    return lambda: files.pack(run)


@paceline.benchmark(items=_POINTS)
def unpack() -> object:
    packed = files.pack(made_up_run(0, _POINTS))
    return lambda: files.unpack(packed.name, packed.content, Run)
