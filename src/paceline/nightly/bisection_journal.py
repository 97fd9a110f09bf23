"""Saves what a bisection has measured in the cache, so that it can resume after an interruption."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from paceline.model.alerts import Probe
from paceline.system.cache import cache_entry, open_cache
from paceline.system.platform import write_atomically


class BisectionJournal:
    """The measurements of one bisection, by key, which are saved to a file as they are added."""

    def __init__(self, file: Path, known: Iterable[Probe]) -> None:
        self._file = file
        self.probes = {probe.key: probe for probe in known}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self.probes |= msgspec.json.decode(file.read_bytes(), type=dict[str, Probe])

    def add(self, probe: Probe) -> None:
        """Remember a measurement, and save it if the cache can be written."""
        self.probes[probe.key] = probe
        with contextlib.suppress(OSError):  # it only saves time
            write_atomically(self._file, msgspec.json.encode(self.probes))

    def discard(self) -> None:
        """Forget all the measurements, and delete their file."""
        self.probes.clear()
        self._file.unlink(missing_ok=True)


@contextlib.contextmanager
def open_journal(key: str, known: Iterable[Probe] = ()) -> Iterator[BisectionJournal]:
    """Yield the journal of the bisection `key`, locked, with the `known` measurements added."""
    with cache_entry(open_cache(), "bisections", key) as folder:
        yield BisectionJournal(folder / "probes.json", known)
