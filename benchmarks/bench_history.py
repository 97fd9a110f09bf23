"""Benchmarks of what is computed from a whole store: the index, a query, the alerts and the
dashboard.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from reach.made_up_runs import write_runs

import paceline
from paceline.nightly.detect import analyse
from paceline.nightly.site import write_site
from paceline.record.stores import open_store
from paceline.store.index import open_index
from paceline.store.store import ProjectStore

_NIGHTS, _SERIES = 40, 64


@contextlib.contextmanager
def _store() -> Iterator[tuple[ProjectStore, Path]]:
    """Fill a new store, which has a folder and a cache of its own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_runs(folder / "store", range(_NIGHTS), _SERIES, steps=True)
        with mock.patch.dict(os.environ, PACELINE_CACHE=str(folder / "cache")):
            yield open_store(folder, folder / "store", None), folder


@paceline.benchmark(tier="nightly", items=_NIGHTS * _SERIES, threshold="5%")
def index() -> Iterator[object]:
    with _store() as (opened, folder):
        yield paceline.fresh(
            lambda: shutil.rmtree(folder / "cache", ignore_errors=True),
            lambda _: open_index(opened.store),
        )


@paceline.benchmark(items=_NIGHTS * _SERIES)
def query() -> Iterator[object]:
    with _store() as (opened, folder):
        open_index(opened.store)
        yield lambda: paceline.query(folder / "store", path=folder)


@paceline.benchmark(level="model", items=_SERIES)
def detect() -> Iterator[object]:
    with _store() as (opened, _):
        open_index(opened.store)
        yield lambda: analyse(opened)


@paceline.benchmark(level="model", tier="nightly", items=_SERIES, threshold="5%")
def site() -> Iterator[object]:
    with _store() as (opened, folder):
        analysis = analyse(opened)
        yield lambda: write_site(opened, analysis, folder / "site")
