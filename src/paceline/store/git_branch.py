"""A store on a git branch, read and written through a partial clone in the cache.

The user's checkout is never touched.
"""

import contextlib
import os
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from paceline.model.units import plural
from paceline.sources.git import Git, GitError
from paceline.store.backend import Listing, StoreError
from paceline.store.files import FOLDERS, BadFileError, is_record, stable_hash
from paceline.store.git_remote import Remote
from paceline.system.cache import cache_entry, open_cache
from paceline.system.platform import remove_tree
from paceline.system.secrets import without_credentials

_BLOBS_PER_READ = 100
_PUSH_RETRY_SECONDS = 600  # how long to retry while other jobs keep pushing first
_MAX_REFUSALS = 4  # of pushes onto the same tip, which no other job's push explains
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0

T = TypeVar("T")

_TIP, _NEXT = "refs/paceline/tip", "refs/paceline/next"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none")
_LISTING_SECONDS = 120
_TRANSFER_SECONDS = 3600
_MAX_PACKS = 50


class Mirror:
    """A private, partial clone of one branch: its newest commit, and only the files asked for."""

    def __init__(self, folder: Path, remote: Remote, branch: str) -> None:
        self._path, self._remote, self._ref = folder / "git", remote, f"refs/heads/{branch}"
        self._git = Git(folder)
        # Left to itself, git fetches whatever it finds missing, one object at a time.
        self._env = {"GIT_DIR": str(self._path), "GIT_NO_LAZY_FETCH": "1"}

    def remote_tip(self) -> str | None:
        """Return the branch's commit on the remote, or None if the branch does not exist yet.

        This also creates the local repository if it is missing, with the remote's kind of hash.
        """
        # Outside any repository, so that a failure can only be the remote's.
        env = {
            "GIT_DIR": f"{self._path}-absent",
            **self._remote.environment("store", self._remote.url),
        }
        try:
            listed = self._git.call(
                "ls-remote", "store", self._ref, "HEAD", env=env, timeout=_LISTING_SECONDS
            ).decode(errors="surrogateescape")
        except GitError as error:
            raise StoreError(str(error)) from None
        refs = {ref: name for name, ref in map(str.split, listed.splitlines())}
        if not (self._path / "HEAD").exists():
            hashing = "sha256" if any(len(name) == 64 for name in refs.values()) else "sha1"
            self._run("init", "--quiet", "--bare", "--template=", f"--object-format={hashing}")
        return refs.get(self._ref)

    def fetch_tip(self, tip: str) -> str:
        """Fetch the branch unless `tip` is here, and return its commit, which may be newer."""
        if self._run("for-each-ref", "--format=%(objectname)", _TIP) != tip:
            self._run_with_remote(*_FETCH, "--depth=1", "store", f"+{self._ref}:{_TIP}")
            if len([*self._path.glob("objects/pack/*.pack")]) > _MAX_PACKS:
                self._run("repack", "-a", "-d", "-q", "--no-write-bitmap-index")
        return self._run("rev-parse", _TIP)

    def discard(self) -> None:
        """Delete the clone, so that its next use starts afresh."""
        remove_tree(self._path)

    def files(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        """Map each file of a commit at or below these paths to its blob's hash."""
        listed = self._run("ls-tree", "-r", "-z", commit, "--", *paths).split("\0")
        rows = (row.partition("\t") for row in listed if row.startswith("100"))
        return {name: fields.split()[2] for fields, _, name in rows}

    def fetch_blobs(self, blobs: Collection[str]) -> None:
        """Fetch those of the blobs that the clone does not have yet."""
        objects = self._run("rev-list", "--objects", "--missing=print", "-n1", _TIP, "--")
        present = {line.partition(" ")[0] for line in objects.splitlines()}
        if missing := "".join(f"{blob}\n" for blob in blobs if blob not in present):
            no_negotiation = ("-c", "fetch.negotiationAlgorithm=noop")
            self._run_with_remote(
                *no_negotiation, *_FETCH, "--stdin", "store", feed=missing.encode()
            )

    def read_blobs(self, blobs: Collection[str]) -> Iterator[bytes | None]:
        """Yield the content of each blob, or None for one that the clone lacks."""
        return (content for _, content in self._git.objects(blobs, self._env))

    def commit(self, parent: str | None, files: Mapping[str, bytes], message: str) -> None:
        """Make a commit that adds `files` to `parent`, for `push` to send.

        It uses `fast-import`, which needs no work tree, no identity and none of the other files.
        """
        head = f"commit {_NEXT}\ncommitter Paceline <paceline@invalid> {int(time.time())} +0000\n"
        parts = [head.encode(), _fast_import_data(message.encode())]
        parts += [f"from {parent}\n".encode()] if parent else []
        for name, content in files.items():
            path = "".join(f"\\{byte:03o}" for byte in os.fsencode(name))
            parts += [f'M 100644 inline "{path}"\n'.encode(), _fast_import_data(content)]
        stream = b"".join([*parts, b"done\n"])
        self._git.call("fast-import", "--quiet", "--force", "--done", feed=stream, env=self._env)

    def push(self) -> None:
        """Push the last commit to the branch, without force.

        The remote is not called `store` here, so that git cannot fetch missing files from it
        lazily.
        """
        self._git.call(
            *("push", "--quiet", "--no-thin", "--no-signed", "--no-follow-tags"),
            *("target", f"{_NEXT}:{self._ref}"),
            env={**self._env, **self._remote.environment("target", self._remote.push_url)},
            timeout=_TRANSFER_SECONDS,
            # A local remote's end of the push is our child. Killed with us, it would leave the
            # branch locked for everyone.
            start_new_session=self._remote.is_local,
        )

    def _run(self, *arguments: str) -> str:
        """Run git in the clone, without access to the remote."""
        return self._git.run(*arguments, env=self._env)

    def _run_with_remote(self, *arguments: str, feed: bytes = b"") -> None:
        """Run git in the clone, with the remote defined under the name `store`."""
        env = {**self._env, **self._remote.environment("store", self._remote.url)}
        self._git.call(*arguments, env=env, feed=feed, timeout=_TRANSFER_SECONDS)


def _fast_import_data(content: bytes) -> bytes:
    """Wrap content in a `data` command of `git fast-import`."""
    return b"data %d\n%b\n" % (len(content), content)


class GitBranch:
    """The back end for `git:BRANCH` and `git:URL#BRANCH`. See `Backend` for its methods."""

    def __init__(self, remote: Remote, branch: str) -> None:
        self._remote, self._branch = remote, branch
        self.identity = stable_hash(without_credentials(remote.url), branch)
        self._blobs: Listing = {}

    def list(self) -> Listing:
        files = self._with_current_mirror(
            lambda mirror, tip: mirror.files(tip, FOLDERS) if tip else {}
        )
        self._blobs = {name: blob for name, blob in files.items() if is_record(name)}
        return self._blobs

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes | BadFileError]]:
        wanted = [*names]
        if wanted:
            self._with_current_mirror(
                lambda mirror, _: mirror.fetch_blobs({self._blobs[n] for n in wanted})
            )
        for start in range(0, len(wanted), _BLOBS_PER_READ):
            batch = wanted[start : start + _BLOBS_PER_READ]
            with self._open_mirror() as mirror:
                try:
                    contents = [*mirror.read_blobs([self._blobs[name] for name in batch])]
                except GitError:
                    contents = [None]
                if None in contents:
                    mirror.discard()
                    raise StoreError("its copy in the cache was damaged; try again")
            yield from zip(batch, (content or b"" for content in contents), strict=True)

    def write(self, files: Mapping[str, bytes]) -> None:
        """Push a commit that adds the files, retrying while other jobs push first."""
        deadline, pause = time.monotonic() + _PUSH_RETRY_SECONDS, _FIRST_PAUSE
        refused_at: list[str | None] = []
        while True:
            tip, refusal = self._with_current_mirror(
                lambda mirror, tip: (tip, self._try_push(mirror, tip, files))
            )
            if refusal is None:
                return
            refused_at.append(tip)
            if refused_at.count(tip) >= _MAX_REFUSALS or time.monotonic() > deadline:
                with self._open_mirror() as mirror:  # in case the mirror was at fault
                    mirror.discard()
                raise StoreError(refusal)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _try_push(self, mirror: Mirror, tip: str | None, files: Mapping[str, bytes]) -> str | None:
        """Push the files that `tip` lacks. Return why the push was refused, or None on success."""
        present = mirror.files(tip, FOLDERS) if tip else {}
        new = {name: content for name, content in files.items() if name not in present}
        if new:
            mirror.commit(tip, new, f"Add {plural(len(new), 'file')} to the log [skip ci]\n")
            try:
                mirror.push()
            except GitError as error:
                return str(error)
        return None

    def _with_current_mirror(self, work: Callable[[Mirror, str | None], T]) -> T:
        """Update the mirror, and call `work` with it and the branch's tip, if it has one.

        If git fails, try once more with a fresh mirror.
        """

        def attempt(mirror: Mirror) -> T:
            tip = mirror.remote_tip()
            return work(mirror, tip and mirror.fetch_tip(tip))

        with self._open_mirror() as mirror:
            try:
                return attempt(mirror)
            except GitError:
                # The remote answered, so suspect what a killed process left in the mirror.
                mirror.discard()
                return attempt(mirror)

    @contextlib.contextmanager
    def _open_mirror(self) -> Iterator[Mirror]:
        """Yield the mirror, locked, and turn errors of git or the disk into `StoreError`."""
        try:
            with cache_entry(open_cache(), "mirrors", self.identity) as folder:
                yield Mirror(folder, self._remote, self._branch)
        except GitError as error:
            raise StoreError(str(error)) from None
        except OSError as error:
            raise StoreError(f"{error.filename}: {error.strerror}") from None
