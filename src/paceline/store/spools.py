"""Turns the values that `log_data` wrote to spool files into runs.

The process that writes a spool may have ended, or may still be logging.
"""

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

from paceline.model.directions import implied_direction
from paceline.model.metrics import Direction
from paceline.model.runs import Miss, Point
from paceline.model.units import in_base_unit
from paceline.system.platform import OWN_FOLDER, lock, locked, write_atomically
from paceline.worker import spool

_RUN_BYTES = 32 * 2**20  # a longer spool becomes several runs
_DAY = 24 * 3600
_TICK = timedelta(microseconds=1)

_Line = tuple[str, str, str, Direction | None, float | None]


class Header(Struct, frozen=True):
    """The first line of a spool: where its process ran, and which store its values are for."""

    format: Literal[1]
    folder: str
    store: str | None
    testbed: str | None
    commit: str | None
    dirty: bool
    python: str
    env: dict[str, str]


class LoggedValues(Struct, frozen=True):
    """The points and failures from one part of a spool, which become one run."""

    header: Header
    measured: datetime
    points: tuple[Point, ...]
    failures: tuple[Miss, ...]


class _Bookmark(Struct, frozen=True):
    """The range of a spool's bytes that is being stored; everything before it has been.

    It is saved before the range is stored, so that after a crash the same range makes the same run.
    """

    start: int
    end: int
    measured: datetime


def find_spools(root: Path) -> list[Path]:
    """Return the project's spool files, oldest first."""
    return sorted((root / OWN_FOLDER / spool.FOLDER).glob(f"*{spool.SUFFIX}"))


def drain(path: Path, save: Callable[[LoggedValues], None]) -> None:
    """Call `save` once for each part of a spool that has not been stored yet.

    The spool is removed if its process has ended, so that nothing more can be added.
    """
    bookmark_file = path.with_suffix(".bookmark")
    with locked(path.with_name("drain.lock")), contextlib.suppress(FileNotFoundError):
        with path.open("rb") as file:
            first = file.readline()
            if first.endswith(b"\n"):
                # Its writer locked it before the header, so a free lock means that it has ended.
                ended = lock(file.fileno(), wait=False)
                header = msgspec.convert(json.loads(first), Header)  # a path may not be Unicode
                _drain_lines(file, len(first), header, bookmark_file, save)
            else:
                ended = path.stat().st_mtime < time.time() - _DAY
        if ended:
            path.unlink()
            bookmark_file.unlink(missing_ok=True)


def _drain_lines(
    file: BinaryIO,
    start: int,
    header: Header,
    bookmark_file: Path,
    save: Callable[[LoggedValues], None],
) -> None:
    """Call `save` for the whole lines after the bookmark, and move the bookmark past them."""
    status = os.fstat(file.fileno())
    written = datetime.fromtimestamp(status.st_mtime, UTC)
    # File times are coarse, and two processes that log the same value must still make two runs.
    opened = datetime.fromtimestamp(int(bookmark_file.name.partition("-")[0]) / 1e9, UTC)
    bookmark = _Bookmark(start, start, opened)
    with contextlib.suppress(FileNotFoundError):
        bookmark = msgspec.json.decode(bookmark_file.read_bytes(), type=_Bookmark)
    while True:
        if bookmark.start == bookmark.end:
            file.seek(bookmark.end)
            length = (
                file.read(min(_RUN_BYTES, max(0, status.st_size - bookmark.end))).rfind(b"\n") + 1
            )
            if not length:
                return
            measured = (
                bookmark.measured
                if bookmark.end == start
                else max(written, bookmark.measured + _TICK)
            )
            bookmark = _Bookmark(bookmark.end, bookmark.end + length, measured)
            write_atomically(bookmark_file, msgspec.json.encode(bookmark))
        file.seek(bookmark.start)
        points, failures = parse_logged_values(
            file.read(bookmark.end - bookmark.start).split(b"\n")
        )
        if points or failures:
            save(LoggedValues(header, bookmark.measured, points, failures))
        bookmark = _Bookmark(bookmark.end, bookmark.end, bookmark.measured)
        write_atomically(bookmark_file, msgspec.json.encode(bookmark))


def parse_logged_values(lines: Iterable[bytes]) -> tuple[tuple[Point, ...], tuple[Miss, ...]]:
    """Parse a spool's lines into points, one for all the values of each benchmark and metric.

    Values that are NaN or infinite are counted in a failure instead.
    """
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
