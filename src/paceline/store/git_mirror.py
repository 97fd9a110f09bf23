"""A private, partial copy of one branch: its newest commit, and only the files asked for."""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from paceline.sources.git import Git, GitError
from paceline.store.backend import StoreError
from paceline.store.git_remote import Remote
from paceline.system.platform import remove_tree

_TIP, _NEXT = "refs/paceline/tip", "refs/paceline/next"
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none")
_ANSWER_SECONDS = 120
_TRANSFER_SECONDS = 3600
_MOST_PACKS = 50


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
