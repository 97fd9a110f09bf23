"""The index of a store: a cache of its runs as columns, brought up to date as it is opened."""

import contextlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from paceline.model.errors import UsageError
from paceline.model.runs import Annotation
from paceline.model.stored import RunSummary
from paceline.model.units import plural
from paceline.store import columns, files
from paceline.store.backend import Listing, StoreError
from paceline.store.catalog import LAYOUT, Catalog, Cataloguer, Entry, Label, LeanRun, SegmentFile
from paceline.store.columns import Columns
from paceline.store.files import BadFile
from paceline.store.retractions import replaced, retracted
from paceline.store.store import Store
from paceline.system.cache import cache_entry, open_cache
from paceline.system.platform import write_whole

_CATALOG = "catalog"
_SEGMENT_NUMBERS = 6_000_000  # rows and samples; it bounds the memory of a first index
_SMALL = _SEGMENT_NUMBERS // 8
_MOST_SMALL = 8
_WORTH_SAYING = 200
_MOST_NAMED = 20


class Index(Struct, frozen=True):
    runs: dict[int, RunSummary]  # by the number in the `run` column; other numbers are stale
    numbers: int  # all of them are below this
    labels: list[Label]
    texts: list[str]
    segments: list[Columns]
    annotations: dict[str, Annotation]
    environments: list[bytes]  # JSON, by run

    def commits(self) -> set[str]:
        return {run.commit for run in self.runs.values() if run.commit}


def open_index(log: Store) -> Index:
    """Where the cache cannot be written, as on a full disk, the index is made in memory."""
    with contextlib.ExitStack() as held:
        folder = None
        with contextlib.suppress(OSError, UsageError):
            folder = held.enter_context(cache_entry(open_cache(), "indexes", log.backend.identity))
        builder = _Builder(folder)
        try:
            listing = log.list()
        except StoreError as error:
            listing = {name: entry.stamp for name, entry in builder.catalog.files.items()}
            listing = {**log.waiting(), **listing}
            if not listing:
                raise
            log.progress.warn(f"{error}. Showing what this machine has seen of it.")
        builder.update(log, listing)
    entries = sorted(builder.catalog.files.items())
    problems = [(name, entry.problem) for name, entry in entries if entry.problem]
    for name, problem in problems[:_MOST_NAMED]:
        log.warn_skipped(name, problem)
    if more := problems[_MOST_NAMED:]:
        log.progress.warn(f"skipped {len(more):,} more files; `paceline store verify` names them")
    return _view(builder.catalog, builder.segments)


def _view(catalog: Catalog, segments: list[Columns]) -> Index:
    entries = catalog.files.values()
    annotations = dict(entry.annotation for entry in entries if entry.annotation)
    reasons = retracted(annotations)
    # One run may lie in the store under two names.
    numbers = {catalog.runs[e.run].id: e.run for e in entries if e.run is not None}
    runs = {number: catalog.runs[number] for number in numbers.values()}
    for identity in reasons.keys() & numbers.keys():
        number = numbers[identity]
        runs[number] = structs.replace(runs[number], retracted=reasons[identity])
    copies = replaced(runs.values())
    runs = {number: run for number, run in runs.items() if run.id not in copies}
    environments = [catalog.environments[number] for number in catalog.environment_of]
    return Index(
        runs, len(catalog.runs), catalog.labels, catalog.texts, segments, annotations, environments
    )


class _Builder:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.catalog, self.segments = (folder and _load(folder)) or (Catalog(), [])

    def update(self, log: Store, listing: Listing) -> None:
        known = self.catalog.files
        kept = {name: entry for name, entry in known.items() if listing.get(name) == entry.stamp}
        if len(kept) == len(known) == len(listing):
            return
        self.catalog.files = kept
        live = sum(entry.run is not None for entry in kept.values())
        if len(kept) < len(known) and 2 * live < len(self.catalog.runs):  # mostly stale
            self.catalog, self.segments = Catalog(), []
        new = sorted(listing.keys() - self.catalog.files.keys())
        if len(new) >= _WORTH_SAYING:
            log.progress.stage(f"Indexing {plural(len(new), 'file')} of {log.address}")
        cataloguer = Cataloguer(self.catalog)
        parts: list[Columns] = []
        size = 0
        for name, content in log.read(new):
            entry, part = self._read(cataloguer, name, listing[name], content)
            self.catalog.files[name] = entry
            if part is not None:
                parts.append(part)
                size += _size(part)
            if size >= _SEGMENT_NUMBERS:  # saved as it goes, so that an interruption loses little
                self._append(parts)
                self._save()
                parts, size = [], 0
        self._append(parts)
        self._merge_small()
        self._save()

    def _read(
        self, cataloguer: Cataloguer, name: str, stamp: str, content: bytes | BadFile
    ) -> tuple[Entry, Columns | None]:
        try:
            if not files.is_run(name):
                return Entry(stamp, annotation=files.unpack(name, content, Annotation)), None
            part = cataloguer.add(*files.unpack(name, content, LeanRun))
        except BadFile as problem:
            # A file that could not be fetched, unlike a damaged one, is tried again.
            return Entry("" if problem is content else stamp, problem=str(problem)), None
        return Entry(stamp, run=len(self.catalog.runs) - 1), part

    def _append(self, parts: list[Columns]) -> None:
        segment = columns.as_segment(parts)
        if not segment.rows:
            return
        file = SegmentFile(os.urandom(8).hex(), segment.rows, len(segment.samples))
        if self._write(file.name, columns.segment_bytes(segment)) and self._folder:
            segment = columns.map_segment(self._folder / file.name, file.rows, file.samples)
        self.catalog.segments.append(file)
        self.segments.append(segment)

    def _merge_small(self) -> None:
        small = [place for place, segment in enumerate(self.segments) if _size(segment) < _SMALL]
        if len(small) > _MOST_SMALL:
            parts = [self.segments[place] for place in small]
            for place in reversed(small):
                del self.segments[place], self.catalog.segments[place]
            self._append(parts)

    def _save(self) -> None:
        if self._write(_CATALOG, msgspec.msgpack.encode(self.catalog)) and self._folder:
            wanted = {_CATALOG, *(file.name for file in self.catalog.segments)}
            for name in set(os.listdir(self._folder)) - wanted:
                with contextlib.suppress(OSError):  # Windows keeps a file that a reader has open
                    (self._folder / name).unlink()

    def _write(self, name: str, content: bytes) -> bool:
        try:
            if self._folder:
                write_whole(self._folder / name, content)
        except OSError:
            self._folder = None
        return self._folder is not None


def _size(part: Columns) -> int:
    return part.rows + len(part.samples)


def _load(folder: Path) -> tuple[Catalog, list[Columns]] | None:
    try:
        catalog = msgspec.msgpack.decode((folder / _CATALOG).read_bytes(), type=Catalog)
        if catalog.layout != LAYOUT:
            return None
        return catalog, [
            columns.map_segment(folder / file.name, file.rows, file.samples)
            for file in catalog.segments
        ]
    except (OSError, ValueError, msgspec.DecodeError):
        return None
