"""Turns what `log_data` spooled into runs, whether its process has ended or is still logging."""

import contextlib
import json
import math
import os
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from paceline.model.base_units import in_base_unit
from paceline.model.directions import implied_direction
from paceline.model.metrics import Direction
from paceline.model.runs import Miss, Point
from paceline.system.platform import OWN_FOLDER, lock, locked, write_whole
from paceline.worker import spool

_RUN_BYTES = 32 * 2**20  # of spool; a longer one becomes several runs
_DAY = 24 * 3600
_TICK = timedelta(microseconds=1)

_Line = tuple[str, str, str, Direction | None, float | None]


class Header(Struct, frozen=True):
    format: Literal[1]
    folder: str
    store: str | None
    testbed: str | None
    commit: str | None
    dirty: bool
    python: str
    env: dict[str, str]


class Logged(Struct, frozen=True):
    header: Header
    measured: datetime
    points: tuple[Point, ...]
    failures: tuple[Miss, ...]


class _Bookmark(Struct, frozen=True):
    """Saved before a stretch is stored. After a crash, the same stretch makes the same run."""

    start: int
    end: int
    measured: datetime


def spooled(root: Path) -> list[Path]:
    return sorted((root / OWN_FOLDER / spool.FOLDER).glob(f"*{spool.SUFFIX}"))


def drain(path: Path, keep: Callable[[Logged], None]) -> None:
    """Hand over each stretch once, and remove the spool when nothing more can come."""
    marker = path.with_suffix(".bookmark")
    with locked(path.with_name("drain.lock")), contextlib.suppress(FileNotFoundError):
        with path.open("rb") as file:
            first = file.readline()
            if first.endswith(b"\n"):
                # Its writer locked it before the header, so a free lock means that it has ended.
                ended = lock(file.fileno(), wait=False)
                header = msgspec.convert(json.loads(first), Header)  # a path may not be Unicode
                _drain_lines(file, len(first), header, marker, keep)
            else:
                ended = path.stat().st_mtime < time.time() - _DAY
        if ended:
            path.unlink()
            marker.unlink(missing_ok=True)


def _drain_lines(
    file: BinaryIO, start: int, header: Header, marker: Path, keep: Callable[[Logged], None]
) -> None:
    facts = os.fstat(file.fileno())
    written = datetime.fromtimestamp(facts.st_mtime, UTC)
    # File times are coarse, and two processes that log the same value must still make two runs.
    opened = datetime.fromtimestamp(int(marker.name.partition("-")[0]) / 1e9, UTC)
    mark = _Bookmark(start, start, opened)
    with contextlib.suppress(FileNotFoundError):
        mark = msgspec.json.decode(marker.read_bytes(), type=_Bookmark)
    while True:
        if mark.start == mark.end:
            file.seek(mark.end)
            length = file.read(min(_RUN_BYTES, max(0, facts.st_size - mark.end))).rfind(b"\n") + 1
            if not length:
                return
            measured = mark.measured if mark.end == start else max(written, mark.measured + _TICK)
            mark = _Bookmark(mark.end, mark.end + length, measured)
            write_whole(marker, msgspec.json.encode(mark))
        file.seek(mark.start)
        points, failures = gather(file.read(mark.end - mark.start).split(b"\n"))
        if points or failures:
            keep(Logged(header, mark.measured, points, failures))
        mark = _Bookmark(mark.end, mark.end, mark.measured)
        write_whole(marker, msgspec.json.encode(mark))


def gather(lines: Iterable[bytes]) -> tuple[tuple[Point, ...], tuple[Miss, ...]]:
    """All the values of one name are the samples of one point."""
    by_name: dict[tuple[str, str, str], list[float | None]] = {}
    stated: dict[tuple[str, str, str], Direction] = {}
    decode = msgspec.json.Decoder(_Line).decode
    for line in filter(None, lines):
        try:
            row = decode(line)
        except msgspec.DecodeError:  # half written, and reported to its writer as lost
            continue
        by_name.setdefault(row[:3], []).append(row[4])
        if row[3]:
            stated[row[:3]] = row[3]
    points, failures = [], []
    for (benchmark, metric, unit), values in by_name.items():
        better = stated.get((benchmark, metric, unit))
        benchmark, metric = benchmark.strip() or benchmark, metric.strip() or metric
        samples, unit = in_base_unit((value for value in values if value is not None), unit)
        samples = tuple(filter(math.isfinite, samples))
        if samples:
            better = better or implied_direction(metric, unit, benchmark)
            points.append(Point(benchmark, metric, samples, unit=unit, better=better))
        if lost := len(values) - len(samples):
            reason = f"{lost:,} of {len(values):,} logged values were NaN or infinite"
            failures.append(Miss(benchmark, reason, metric=metric))
    return tuple(points), tuple(failures)
