"""Turns the values that `log_data` wrote to spool files into runs.

The process that writes a spool may have ended, or may still be logging.
"""

import contextlib
import itertools
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO, Literal, TypeVar

import msgspec
from msgspec import Struct

from paceline.model.directions import implied_direction
from paceline.model.metrics import Direction
from paceline.model.runs import Miss, Point
from paceline.model.units import in_base_unit
from paceline.system.platform import OWN_FOLDER, lock, locked, write_atomically
from paceline.worker import spool
from paceline.worker.curves import Curve, summary_name

T = TypeVar("T")

_RUN_BYTES = 32 * 2**20  # a longer spool becomes several runs
_DAY = 24 * 3600
_TICK = timedelta(microseconds=1)

_Line = tuple[str, str, str, Direction | None, float | None]
_CurveLine = tuple[str, str, str, Direction | None, str, float | None, float | None]
_Results = tuple[tuple[Point, ...], tuple[Miss, ...]]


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
    curves: bool = False  # its values have a summary, so they are stored all at once


class _Logged(Struct, frozen=True):
    """What was logged under one name, in the unit in which it was logged."""

    benchmark: str
    metric: str
    unit: str
    summary: str | None
    better: Direction | None
    samples: list[float]  # the finite ones
    count: int  # of all the values
    not_finite: int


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
                if header.curves:
                    _drain_curves(file, header, ended, bookmark_file, save)
                else:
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
    bookmark = _read_bookmark(bookmark_file, start)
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


def _drain_curves(
    file: BinaryIO,
    header: Header,
    has_ended: bool,
    bookmark_file: Path,
    save: Callable[[LoggedValues], None],
) -> None:
    """Call `save` with the summaries of a spool's curves, if its process has finished them.

    A summary of the first steps would be taken for the result of the whole training.
    """
    bookmark = _read_bookmark(bookmark_file, file.tell())
    file.seek(bookmark.end)
    if not (has_ended or spool.END in file):
        return
    file.seek(bookmark.end)
    # What other threads and children log after the exit has begun waits for the lock to be free.
    points, failures = _parse_curves(
        file if has_ended else itertools.takewhile(spool.END.__ne__, file)
    )
    if points or failures:
        save(LoggedValues(header, bookmark.measured, points, failures))
    done = _Bookmark(file.tell(), file.tell(), bookmark.measured + _TICK)
    write_atomically(bookmark_file, msgspec.json.encode(done))


def _read_bookmark(path: Path, start: int) -> _Bookmark:
    """Read a spool's bookmark, or return one at `start` if nothing has been stored yet."""
    with contextlib.suppress(FileNotFoundError):
        return msgspec.json.decode(path.read_bytes(), type=_Bookmark)
    # File times are coarse, and two processes that log the same value must still make two runs.
    opened = datetime.fromtimestamp(int(path.name.partition("-")[0]) / 1e9, UTC)
    return _Bookmark(start, start, opened)


def _parse_curves(lines: Iterable[bytes]) -> _Results:
    """Parse the lines of a spool of curves into a point for each summary."""
    curves: dict[tuple[str, str, str, str], Curve] = {}
    stated: dict[tuple[str, str, str], Direction] = {}
    for row in _decode_lines(lines, msgspec.json.Decoder(_CurveLine).decode):
        benchmark, metric, unit, better, summary, step, value = row
        if (key := (benchmark, metric, unit, summary)) not in curves:
            curves[key] = Curve(summary)
        curves[key].add(math.nan if value is None else value, step)
        if better:
            stated[key[:3]] = better
    return _points_and_failures(
        _Logged(*key, stated.get(key[:3]), curve.samples(), curve.count, curve.not_finite)
        for key, curve in curves.items()
    )


def parse_logged_values(lines: Iterable[bytes]) -> _Results:
    """Parse a spool's lines into points, one for all the values of each benchmark and metric.

    Values that are NaN or infinite are counted in a failure instead.
    """
    by_name: dict[tuple[str, str, str], list[float | None]] = {}
    stated: dict[tuple[str, str, str], Direction] = {}
    for row in _decode_lines(lines, msgspec.json.Decoder(_Line).decode):
        by_name.setdefault(row[:3], []).append(row[4])
        if row[3]:
            stated[row[:3]] = row[3]
    logged = []
    for key, values in by_name.items():
        finite = [value for value in values if value is not None]
        lost = len(values) - len(finite)
        logged.append(_Logged(*key, None, stated.get(key), finite, len(values), lost))
    return _points_and_failures(logged)


def _decode_lines(lines: Iterable[bytes], decode: Callable[[bytes], T]) -> Iterator[T]:
    """Decode the lines that hold a value."""
    for line in filter(bytes.strip, lines):
        try:
            yield decode(line)
        except msgspec.DecodeError:  # half written, and reported to its writer as lost
            continue


def _points_and_failures(logged: Iterable[_Logged]) -> _Results:
    """Make a point in base units of each name's samples, and a failure of its other values."""
    points, failures = [], []
    for each in logged:
        benchmark, metric = (name.strip() or name for name in (each.benchmark, each.metric))
        reported = summary_name(metric, each.summary)
        converted, unit = in_base_unit(each.samples, each.unit)
        samples = tuple(filter(math.isfinite, converted))
        if samples:
            better = each.better or implied_direction(metric, unit, benchmark)
            points.append(Point(benchmark, reported, samples, unit=unit, better=better))
        if lost := each.not_finite + len(converted) - len(samples):
            reason = f"{lost:,} of {each.count:,} logged values were NaN or infinite"
            failures.append(Miss(benchmark, reason, metric=reported))
    return tuple(points), tuple(failures)
