"""Runs the `git` program. Nothing here writes to a user's files, index or stash."""

import io
import os
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from paceline.model.errors import MeasurementError, UsageError
from paceline.model.links import web_address
from paceline.system.secrets import without_credentials

# Set when git itself starts us, as a hook; they would aim every call at that repository.
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "log.showSignature=false",
)


class GitError(MeasurementError):
    pass


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _REPOSITORY_VARIABLES}


class Git:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(self, *arguments: str, env: dict[str, str] | None = None) -> str:
        return os.fsdecode(self.call(*arguments, env=env)).removesuffix("\n")

    def call(
        self, *arguments: str, env: dict[str, str] | None = None, feed: bytes = b"", **options: Any
    ) -> bytes:
        """`options` are those of `subprocess.run`."""
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.folder,
                env={**environment(), **quiet, **(env or {})},
                input=feed,
                capture_output=True,
                **options,
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or not on PATH") from None
        except subprocess.TimeoutExpired as error:
            raise GitError(f"git: no answer within {error.timeout:.0f} s") from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()
            said = " ".join(" ".join(n for n in lines if not n.startswith("hint:")).split())
            raise GitError("git: " + without_credentials(said)[-400:].rstrip("."))
        output: bytes = done.stdout
        return output

    def attempt(self, *arguments: str) -> str | None:
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def records(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return [record for record in self.run(*arguments).split("\0") if record]

    def objects(
        self, hashes: Collection[str], env: dict[str, str] | None = None
    ) -> Iterator[tuple[str, bytes | None]]:
        """Each object's content; None for one that is missing."""
        feed = "".join(f"{name}\n" for name in hashes).encode()
        stream = io.BytesIO(self.call("cat-file", "--batch", feed=feed, env=env))
        for name in hashes:
            size = stream.readline().split()[-1]
            yield name, stream.read(int(size) + 1)[:-1] if size.isdigit() else None

    def commit_of(self, revision: str) -> str | None:
        found = self.attempt("rev-parse", "--verify", "-q", "--end-of-options", revision)
        return found and self.attempt("rev-parse", "--verify", "-q", f"{found}^{{commit}}")

    def path_of(self, name: str) -> Path:
        """A file or folder of the repository's own, such as `objects`."""
        return (self.folder / self.run("rev-parse", "--git-path", name)).resolve()


def find_repository(start: Path, required: bool) -> Git | None:
    try:
        return Git(Path(Git(start).run("rev-parse", "--show-toplevel")).resolve())
    except GitError as error:
        if not required:
            return None
        if "not a git repository" not in str(error):
            raise UsageError(str(error)) from None
        raise UsageError(
            f"{start} is not in a git repository; run from the project's checkout. Only "
            "`compare --base-python P --head-python P` compares without one"
        ) from None


def origin_address(git: Git | None) -> str | None:
    remote = git and git.attempt("config", "--get", "remote.origin.url")
    return web_address(remote.strip()) if remote else None
