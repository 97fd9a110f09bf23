"""The index of a store: a cache of its runs as columns, brought up to date when it is opened."""

import contextlib
import os
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from paceline.model.errors import UsageError
from paceline.model.progress import STEADY
from paceline.model.runs import Annotation
from paceline.model.stored import RunSummary
from paceline.model.units import plural
from paceline.store import files, index_columns
from paceline.store.backend import Listing, StoreError
from paceline.store.files import BadFileError
from paceline.store.index_catalog import (
    INDEX_VERSION,
    Catalog,
    Entry,
    Label,
    RawParamsRun,
    RunEncoder,
    SegmentFile,
)
from paceline.store.index_columns import Columns
from paceline.store.store import Store
from paceline.store.withdrawn_runs import imported_copies, retraction_reasons
from paceline.system.cache import cache_entry, open_cache
from paceline.system.platform import write_atomically

_CATALOG = "catalog"
_SEGMENT_NUMBERS = 6_000_000  # rows and samples; it bounds the memory of a first index
_SMALL_SEGMENT = _SEGMENT_NUMBERS // 8
_MAX_SMALL_SEGMENTS = 8
_FILES_TO_ANNOUNCE = 200
_MAX_WARNINGS = 20


class Index(Struct, frozen=True):
    """Every point in a store as columns, with the runs and labels that their numbers refer to."""

    runs: dict[int, RunSummary]  # by the number in the `run` column; other numbers are stale
    numbers: int  # an upper bound on the runs' numbers
    labels: list[Label]
    texts: list[str]
    segments: list[Columns]
    annotations: dict[str, Annotation]
    environments: list[bytes]  # JSON, by run

    def commits(self) -> set[str]:
        """Return the commits that have runs."""
        return {run.commit for run in self.runs.values() if run.commit}


def open_index(store: Store) -> Index:
    """Return the store's index, after adding the files that are new since it was last opened.

    If the cache cannot be written, as on a full disk, the index is made in memory. If the store
    cannot be reached, what this machine already has is returned, with a warning.
    """
    with contextlib.ExitStack() as stack:
        folder = None
        with contextlib.suppress(OSError, UsageError):
            folder = stack.enter_context(
                cache_entry(open_cache(), "indexes", store.backend.identity, store.progress)
            )
        builder = _IndexBuilder(folder)
        try:
            listing = store.list()
        except StoreError as error:
            listing = {name: entry.stamp for name, entry in builder.catalog.files.items()}
            listing = {**store.waiting(), **listing}
            if not listing:
                raise
            store.progress.warn(
                f"{error}. Showing what this machine has seen of it, which may be out of date."
            )
        builder.update(store, listing)
    entries = sorted(builder.catalog.files.items())
    problems = [(name, entry.problem) for name, entry in entries if entry.problem]
    for name, problem in problems[:_MAX_WARNINGS]:
        store.warn_skipped(name, problem)
    if more := problems[_MAX_WARNINGS:]:
        store.progress.warn(f"skipped {len(more):,} more files; `paceline store verify` names them")
    return _make_index(builder.catalog, builder.segments)


def _make_index(catalog: Catalog, segments: list[Columns]) -> Index:
    """Return the index for a catalog, with retracted runs marked and duplicate runs left out."""
    entries = catalog.files.values()
    annotations = dict(entry.annotation for entry in entries if entry.annotation)
    reasons = retraction_reasons(annotations)
    # One run may lie in the store under two names.
    numbers = {catalog.runs[e.run].id: e.run for e in entries if e.run is not None}
    runs = {number: catalog.runs[number] for number in numbers.values()}
    for run_id in reasons.keys() & numbers.keys():
        number = numbers[run_id]
        runs[number] = structs.replace(runs[number], retracted=reasons[run_id])
    copies = imported_copies(runs.values())
    runs = {number: run for number, run in runs.items() if run.id not in copies}
    environments = [catalog.environments[number] for number in catalog.environment_of]
    return Index(
        runs, len(catalog.runs), catalog.labels, catalog.texts, segments, annotations, environments
    )


class _IndexBuilder:
    """Loads the cached index from a folder, if there is one, and brings it up to date."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self.catalog, self.segments = (folder and _load_cached(folder)) or (Catalog(), [])

    def update(self, store: Store, listing: Listing) -> None:
        """Index the new and changed files in `listing`, forget those that left, and save."""
        known = self.catalog.files
        kept = {name: entry for name, entry in known.items() if listing.get(name) == entry.stamp}
        if len(kept) == len(known) == len(listing):
            return
        self.catalog.files = kept
        live = sum(entry.run is not None for entry in kept.values())
        if len(kept) < len(known) and 2 * live < len(self.catalog.runs):  # mostly stale
            self.catalog, self.segments = Catalog(), []
        new = sorted(listing.keys() - self.catalog.files.keys())
        if len(new) >= _FILES_TO_ANNOUNCE:
            store.progress.stage(f"Indexing {plural(len(new), 'file')} of {store.address}")
        store.progress.step("Indexing the store", STEADY)
        encoder = RunEncoder(self.catalog)
        parts: list[Columns] = []
        size = 0
        for name, content in store.progress.count(store.read(new), len(new)):
            entry, part = self._index_file(encoder, name, listing[name], content)
            self.catalog.files[name] = entry
            if part is not None:
                parts.append(part)
                size += _size(part)
            if size >= _SEGMENT_NUMBERS:  # saved as it goes, so that an interruption loses little
                self._add_segment(parts)
                self._save()
                parts, size = [], 0
        self._add_segment(parts)
        self._merge_small_segments()
        self._save()

    def _index_file(
        self, encoder: RunEncoder, name: str, stamp: str, content: bytes | BadFileError
    ) -> tuple[Entry, Columns | None]:
        """Return a file's entry for the catalog and, if it is a valid run, its rows."""
        try:
            if not files.is_run(name):
                return Entry(stamp, annotation=files.unpack(name, content, Annotation)), None
            part = encoder.add(*files.unpack(name, content, RawParamsRun))
        except BadFileError as problem:
            # A file that could not be fetched, unlike a damaged one, is tried again.
            return Entry("" if problem is content else stamp, problem=str(problem)), None
        return Entry(stamp, run=len(self.catalog.runs) - 1), part

    def _add_segment(self, parts: list[Columns]) -> None:
        """Join the parts into a new segment, and write it to the cache if that is possible."""
        segment = index_columns.as_segment(parts)
        if not segment.rows:
            return
        file = SegmentFile(os.urandom(8).hex(), segment.rows, len(segment.samples))
        if self._write(file.name, index_columns.segment_bytes(segment)) and self._folder:
            segment = index_columns.map_segment(self._folder / file.name, file.rows, file.samples)
        self.catalog.segments.append(file)
        self.segments.append(segment)

    def _merge_small_segments(self) -> None:
        """Join the small segments into one, once there are too many of them."""
        small = [
            position
            for position, segment in enumerate(self.segments)
            if _size(segment) < _SMALL_SEGMENT
        ]
        if len(small) > _MAX_SMALL_SEGMENTS:
            parts = [self.segments[position] for position in small]
            for position in reversed(small):
                del self.segments[position], self.catalog.segments[position]
            self._add_segment(parts)

    def _save(self) -> None:
        """Write the catalog, and delete the segment files that it no longer lists."""
        if self._write(_CATALOG, msgspec.msgpack.encode(self.catalog)) and self._folder:
            wanted = {_CATALOG, *(file.name for file in self.catalog.segments)}
            for name in set(os.listdir(self._folder)) - wanted:
                with contextlib.suppress(OSError):  # Windows keeps a file that a reader has open
                    (self._folder / name).unlink()

    def _write(self, name: str, content: bytes) -> bool:
        """Write a file to the cache, and return whether that worked. Stop using it if not."""
        try:
            if self._folder:
                write_atomically(self._folder / name, content)
        except OSError:
            self._folder = None
        return self._folder is not None


def _size(part: Columns) -> int:
    """Return the number of rows plus the number of samples."""
    return part.rows + len(part.samples)


def _load_cached(folder: Path) -> tuple[Catalog, list[Columns]] | None:
    """Return the cached catalog and segments, or None if they are missing, damaged or outdated."""
    try:
        catalog = msgspec.msgpack.decode((folder / _CATALOG).read_bytes(), type=Catalog)
        if catalog.layout != INDEX_VERSION:
            return None
        return catalog, [
            index_columns.map_segment(folder / file.name, file.rows, file.samples)
            for file in catalog.segments
        ]
    except (OSError, ValueError, msgspec.DecodeError):
        return None
