"""Measures a command benchmark, in whole processes."""

import math
import os
import random
import re
import shlex
import statistics
from collections.abc import Sequence
from typing import Any

from paceline.config.settings import fill
from paceline.measure.readings import Reading, logged_values
from paceline.model.cases import Case
from paceline.model.metrics import CPU_TIME, PEAK_MEMORY, TIME, Metric
from paceline.model.sides import Side
from paceline.stats.paired.rounds import own_time
from paceline.system.platform import WINDOWS, quote
from paceline.system.worker_process import (
    Worker,
    WorkerError,
    WorkerFailure,
    ask_in_turn,
    receive_all,
)
from paceline.worker.protocol import PATH_VARIABLE, RAISED, Slice

_PAIR_NS = 0.5e9  # short commands run several times in a pair
_NEEDS_SHELL = re.compile(r"[|&;<>()$`*?~#!\[\n]|^\w+=|^(cd|exit|exec|export|source|\.|:)(\s|$)")


def run_command(workers: Sequence[Worker], cases: Sequence[Case], seed: int) -> Reading:
    """One side after the other. `cases` has each side's definition."""
    order = random.Random(seed).sample(range(len(workers)), len(workers))
    runs: list[list[dict[Metric, float]]] = [[] for _ in workers]
    asks = [
        (worker, {"op": "command", **invocation(case, worker.side)}, case.timeout)
        for worker, case in zip(workers, cases, strict=True)
    ]
    spent, count = 0, 1
    while spent < _PAIR_NS:
        indices = []
        for _ in range(count):
            indices += order
            order.reverse()
        replies, _ = ask_in_turn([[asks[index] for index in indices]])
        for index, reply in zip(indices, replies, strict=True):
            spent += Slice(*reply["slice"]).elapsed
            runs[index].append(_values(reply))
        if workers[0].side.remote:  # the rest in one trip
            count = math.ceil((_PAIR_NS - spent) / spent * len(runs[0]))
    return Reading([_means(each) for each in runs])


def run_on_one_core(workers: Sequence[Worker], cases: Sequence[Case], seed: int) -> Reading:
    """Both sides at once; see `stats.core_sharing`."""
    host = workers[0].host
    if not host.can_share_a_core():  # a device may not, though this machine could
        raise WorkerError(workers[0].side.role, WorkerFailure(RAISED, "cannot share a core"))
    cpu = random.Random(seed).choice(host.cores())
    for worker, case in zip(workers, cases, strict=True):
        worker.send("command", cpu=cpu, **invocation(case, worker.side))
    sides = map(_values, receive_all(workers, sum(case.timeout for case in cases)))
    return Reading([{**values, TIME: values[CPU_TIME]} for values in sides])


def _values(reply: dict[str, Any]) -> dict[Metric, float]:
    piece = Slice(*reply["slice"])
    values = {TIME: own_time(piece) / 1e9, **logged_values(reply["logged"])}
    if reply["bytes"]:
        values[CPU_TIME] = (piece.processor + piece.others) / 1e9
        values[PEAK_MEMORY] = reply["bytes"]
    return values


def _means(runs: Sequence[dict[Metric, float]]) -> dict[Metric, float]:
    return {
        metric: statistics.fmean(run[metric] for run in runs if metric in run) for metric in runs[0]
    }


def invocation(case: Case, side: Side) -> dict[str, Any]:
    assert case.command is not None
    run = case.command.run
    names = {"python": side.python, **{key: str(value) for key, value in case.params.items()}}
    run = _on_side(run, side) if isinstance(run, str) else tuple(_on_side(w, side) for w in run)
    argv: str | list[str]
    if isinstance(run, str) and not _is_plain(run):
        argv = fill(run, {key: quote(value) for key, value in names.items()})
        # The import guard travels on PYTHONPATH, so a line that sets it has to keep that part.
        argv = argv if WINDOWS else re.sub(r"\bPYTHONPATH=", rf'\g<0>"${PATH_VARIABLE}":', argv)
    else:  # without a shell, the scheduler's account is the program's own
        argv = [fill(word, names) for word in (shlex.split(run) if isinstance(run, str) else run)]
        if argv[0] in ("python", "python3"):
            argv[0] = side.python
    return {
        "argv": argv,
        "cwd": os.path.normpath(side.there(side.root / case.command.cwd)),
        "env": {key: fill(value, names) for key, value in case.command.env.items()},
    }


def _on_side(text: str, side: Side) -> str:
    """An absolute path into the user's checkout would run one file on both sides."""

    def moved(found: re.Match[str]) -> str:
        copy = f"{side.snapshot}{found[1]}"
        return side.there(side.snapshot) + found[1] if os.path.exists(copy) else found[0]

    below = r"((?:[/\\][^\s'\";|&<>:]*)?)(?![^\s'\";|&<>:])"
    return re.sub(re.escape(str(side.checkout)) + below, moved, text)


def _is_plain(line: str) -> bool:
    try:
        shlex.split(line)
    except ValueError:  # the shell words the complaint
        return False
    return not WINDOWS and not _NEEDS_SHELL.search(re.sub(r"'[^']*'|\"[^\"$`\\]*\"", "", line))
