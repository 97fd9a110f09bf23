"""What a bisection has measured so far, in the cache, so that it resumes after any interruption."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from paceline.model.alerts import Probe
from paceline.system.cache import cache_entry, open_cache
from paceline.system.platform import write_whole


class Journal:
    def __init__(self, file: Path, known: Iterable[Probe]) -> None:
        self._file = file
        self.probes = {probe.key: probe for probe in known}
        with contextlib.suppress(OSError, msgspec.DecodeError):
            self.probes |= msgspec.json.decode(file.read_bytes(), type=dict[str, Probe])

    def add(self, probe: Probe) -> None:
        self.probes[probe.key] = probe
        with contextlib.suppress(OSError):  # it only saves time
            write_whole(self._file, msgspec.json.encode(self.probes))

    def discard(self) -> None:
        self.probes.clear()
        self._file.unlink(missing_ok=True)


@contextlib.contextmanager
def open_journal(key: str, known: Iterable[Probe] = ()) -> Iterator[Journal]:
    with cache_entry(open_cache(), "bisections", key) as folder:
        yield Journal(folder / "probes.json", known)
