"""A store on a git branch. The user's checkout is never touched."""

import contextlib
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from paceline.model.units import plural
from paceline.sources.git import GitError
from paceline.store.backend import Listing, StoreError
from paceline.store.files import FOLDERS, BadFile, identity_of, is_record
from paceline.store.git_mirror import Mirror
from paceline.store.git_remote import Remote
from paceline.system.cache import cache_entry, open_cache
from paceline.system.secrets import without_credentials

_AT_ONCE = 100
_PATIENCE_SECONDS = 600  # for as long as others keep pushing first
_MOST_REFUSALS = 4  # with the branch standing still, so not for want of a turn
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0

T = TypeVar("T")


class GitBranch:
    def __init__(self, remote: Remote, branch: str) -> None:
        self._remote, self._branch = remote, branch
        self.identity = identity_of(without_credentials(remote.url), branch)
        self._blobs: Listing = {}

    def list(self) -> Listing:
        files = self._at_tip(lambda mirror, tip: mirror.files(tip, FOLDERS) if tip else {})
        self._blobs = {name: blob for name, blob in files.items() if is_record(name)}
        return self._blobs

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFile]]:
        wanted = [*names]
        if wanted:
            self._at_tip(lambda mirror, _: mirror.fetch_blobs({self._blobs[n] for n in wanted}))
        for start in range(0, len(wanted), _AT_ONCE):
            batch = wanted[start : start + _AT_ONCE]
            with self._mirror() as mirror:
                try:
                    contents = [*mirror.blobs([self._blobs[name] for name in batch])]
                except GitError:
                    contents = [None]
                if None in contents:
                    mirror.discard()
                    raise StoreError("its copy in the cache was damaged; try again")
            yield from zip(batch, (content or b"" for content in contents), strict=True)

    def write(self, files: Mapping[str, bytes]) -> None:
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, _FIRST_PAUSE
        refused_at: list[str | None] = []
        while True:
            tip, refusal = self._at_tip(lambda mirror, tip: (tip, self._offer(mirror, tip, files)))
            if refusal is None:
                return
            refused_at.append(tip)
            if refused_at.count(tip) >= _MOST_REFUSALS or time.monotonic() > deadline:
                with self._mirror() as mirror:  # in case the fault was here
                    mirror.discard()
                raise StoreError(refusal)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _offer(self, mirror: Mirror, tip: str | None, files: Mapping[str, bytes]) -> str | None:
        """Why the push was refused, or None once the files are on the branch."""
        present = mirror.files(tip, FOLDERS) if tip else {}
        new = {name: content for name, content in files.items() if name not in present}
        if new:
            mirror.commit(tip, new, f"Add {plural(len(new), 'file')} to the log [skip ci]\n")
            try:
                mirror.push()
            except GitError as error:
                return str(error)
        return None

    def _at_tip(self, work: Callable[[Mirror, str | None], T]) -> T:
        def attempt(mirror: Mirror) -> T:
            tip = mirror.remote_tip()
            return work(mirror, tip and mirror.catch_up(tip))

        with self._mirror() as mirror:
            try:
                return attempt(mirror)
            except GitError:
                # The remote answered, so suspect what a killed process left in the mirror.
                mirror.discard()
                return attempt(mirror)

    @contextlib.contextmanager
    def _mirror(self) -> Iterator[Mirror]:
        try:
            with cache_entry(open_cache(), "mirrors", self.identity) as folder:
                yield Mirror(folder, self._remote, self._branch)
        except GitError as error:
            raise StoreError(str(error)) from None
        except OSError as error:
            raise StoreError(f"{error.filename}: {error.strerror}") from None
