"""Keeps imported results in a temporary file, since years of them may not fit in memory."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from paceline.formats.records import Origin, Result
from paceline.model.runs import Miss, Point

RunResults = tuple[tuple[Point, ...], tuple[Miss, ...], tuple[Miss, ...]]  # points, failures, skips


class SpoolEntry(NamedTuple):
    """Where the results of one origin are in the spool's file."""

    origin: Origin
    start: int
    size: int


class Spool:
    """A temporary file of results, which are written and read back one origin at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decoder = msgspec.json.Decoder(RunResults)

    def add(self, results: Iterable[Result]) -> Iterator[SpoolEntry]:
        """Write the results grouped by origin, and yield an entry for each group."""
        by_origin: dict[Origin, list[Result]] = {}
        for result in results:
            by_origin.setdefault(result.origin, []).append(result)
        for origin, own in by_origin.items():
            start = self._file.seek(0, 2)
            yield SpoolEntry(
                origin, start, self._file.write(encode_large_json(_split_results(own)))
            )

    def read(self, spooled: SpoolEntry) -> RunResults:
        """Return the points, failures and skipped cases of an entry."""
        self._file.seek(spooled.start)
        return self._decoder.decode(self._file.read(spooled.size))


def encode_large_json(value: object) -> bytes:
    """Encode JSON in a way that raises `MemoryError` where `msgspec.json.encode` would crash."""
    buffer = bytearray()
    msgspec.json.Encoder().encode_into(value, buffer)
    return bytes(buffer)


def _split_results(results: list[Result]) -> RunResults:
    """Convert a reader's results to a run's points, failures and skipped cases."""
    points = tuple(
        Point(
            r.benchmark,
            r.metric,
            r.samples,
            r.params,
            r.unit,
            r.better,
            "",
            r.version,
            r.definition,
        )
        for r in results
        if r.samples
    )
    missed = [result for result in results if not result.samples]
    failures, skipped = (
        tuple(
            Miss(r.benchmark, r.failure, r.params, r.metric, r.version)
            for r in missed
            if r.skipped == wanted
        )
        for wanted in (False, True)
    )
    return points, failures, skipped
