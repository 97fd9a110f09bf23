"""Other tools' results, kept on disk until every file has been read, since years may not fit."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from paceline.formats.records import Origin, Result
from paceline.model.runs import Miss, Point

Measured = tuple[tuple[Point, ...], tuple[Miss, ...], tuple[Miss, ...]]  # and failed, and skipped


class Spooled(NamedTuple):
    origin: Origin
    start: int
    size: int


class Spool:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decoder = msgspec.json.Decoder(Measured)

    def add(self, results: Iterable[Result]) -> Iterator[Spooled]:
        by_origin: dict[Origin, list[Result]] = {}
        for result in results:
            by_origin.setdefault(result.origin, []).append(result)
        for origin, own in by_origin.items():
            start = self._file.seek(0, 2)
            yield Spooled(origin, start, self._file.write(large_json(_measured(own))))

    def read(self, spooled: Spooled) -> Measured:
        self._file.seek(spooled.start)
        return self._decoder.decode(self._file.read(spooled.size))


def large_json(value: object) -> bytes:
    """Encode as `msgspec.json.encode` does, which crashes the process if memory runs out."""
    buffer = bytearray()
    msgspec.json.Encoder().encode_into(value, buffer)
    return bytes(buffer)


def _measured(results: list[Result]) -> Measured:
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
