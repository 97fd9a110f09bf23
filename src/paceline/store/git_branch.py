"""A store on a git branch. The user's checkout is never touched."""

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
from paceline.store.files import FOLDERS, BadFile, identity_of, is_record
from paceline.store.git_remote import Remote
from paceline.system.cache import cache_entry, open_cache
from paceline.system.platform import remove_tree
from paceline.system.secrets import without_credentials

_AT_ONCE = 100
_PATIENCE_SECONDS = 600  # for as long as others keep pushing first
_MOST_REFUSALS = 4  # with the branch standing still, so not for want of a turn
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0

T = TypeVar("T")

_TIP, _NEXT = "refs/paceline/tip", "refs/paceline/next"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none")
_ANSWER_SECONDS = 120
_TRANSFER_SECONDS = 3600
_MOST_PACKS = 50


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


class Mirror:
    def __init__(self, folder: Path, remote: Remote, branch: str) -> None:
        self._path, self._remote, self._ref = folder / "git", remote, f"refs/heads/{branch}"
        self._git = Git(folder)
        # Left to itself, git fetches whatever it finds missing, one object at a time.
        self._env = {"GIT_DIR": str(self._path), "GIT_NO_LAZY_FETCH": "1"}

    def remote_tip(self) -> str | None:
        """None while the branch does not exist."""
        # Outside any repository, so that a failure can only be the remote's.
        env = {
            "GIT_DIR": f"{self._path}-absent",
            **self._remote.environment("store", self._remote.url),
        }
        try:
            listed = self._git.call(
                "ls-remote", "store", self._ref, "HEAD", env=env, timeout=_ANSWER_SECONDS
            ).decode(errors="surrogateescape")
        except GitError as error:
            raise StoreError(str(error)) from None
        refs = {ref: name for name, ref in map(str.split, listed.splitlines())}
        if not (self._path / "HEAD").exists():
            hashing = "sha256" if any(len(name) == 64 for name in refs.values()) else "sha1"
            self._run("init", "--quiet", "--bare", "--template=", f"--object-format={hashing}")
        return refs.get(self._ref)

    def catch_up(self, tip: str) -> str:
        """Returns the commit that arrived, which may be newer still."""
        if self._run("for-each-ref", "--format=%(objectname)", _TIP) != tip:
            self._online(*_FETCH, "--depth=1", "store", f"+{self._ref}:{_TIP}")
            if len([*self._path.glob("objects/pack/*.pack")]) > _MOST_PACKS:
                self._run("repack", "-a", "-d", "-q", "--no-write-bitmap-index")
        return self._run("rev-parse", _TIP)

    def discard(self) -> None:
        remove_tree(self._path)

    def files(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        """The blob of each file at or below these paths."""
        listed = self._run("ls-tree", "-r", "-z", commit, "--", *paths).split("\0")
        rows = (row.partition("\t") for row in listed if row.startswith("100"))
        return {name: fields.split()[2] for fields, _, name in rows}

    def fetch_blobs(self, blobs: Collection[str]) -> None:
        objects = self._run("rev-list", "--objects", "--missing=print", "-n1", _TIP, "--")
        present = {line.partition(" ")[0] for line in objects.splitlines()}
        if missing := "".join(f"{blob}\n" for blob in blobs if blob not in present):
            unhaggled = ("-c", "fetch.negotiationAlgorithm=noop")
            self._online(*unhaggled, *_FETCH, "--stdin", "store", feed=missing.encode())

    def blobs(self, blobs: Collection[str]) -> Iterator[bytes | None]:
        return (content for _, content in self._git.objects(blobs, self._env))

    def commit(self, parent: str | None, files: Mapping[str, bytes], message: str) -> None:
        """`fast-import` needs no work tree, no identity, and none of the other files."""
        head = f"commit {_NEXT}\ncommitter Paceline <paceline@invalid> {int(time.time())} +0000\n"
        parts = [head.encode(), _data(message.encode())]
        parts += [f"from {parent}\n".encode()] if parent else []
        for name, content in files.items():
            path = "".join(f"\\{byte:03o}" for byte in os.fsencode(name))
            parts += [f'M 100644 inline "{path}"\n'.encode(), _data(content)]
        stream = b"".join([*parts, b"done\n"])
        self._git.call("fast-import", "--quiet", "--force", "--done", feed=stream, env=self._env)

    def push(self) -> None:
        """Never forced. Under another name than `store`, so that nothing can be fetched lazily."""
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
        return self._git.run(*arguments, env=self._env)

    def _online(self, *arguments: str, feed: bytes = b"") -> None:
        env = {**self._env, **self._remote.environment("store", self._remote.url)}
        self._git.call(*arguments, env=env, feed=feed, timeout=_TRANSFER_SECONDS)


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)
