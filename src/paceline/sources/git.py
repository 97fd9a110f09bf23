"""Runs the `git` program. Nothing here writes to a user's files, index or stash."""

import functools
import io
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from paceline.model.errors import MeasurementError, UsageError
from paceline.model.links import web_address
from paceline.model.units import format_duration
from paceline.system.secrets import without_credentials

_OLDEST_VERSION = (2, 31)  # earlier ones ignore the variables that carry a store's credentials
# Git sets these when it runs Paceline from a hook. They would send every call to that repository.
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
_FIND_TOP = ("rev-parse", "--show-toplevel")


class GitError(MeasurementError):
    """A git command failed, timed out or could not be started."""


def environment_without_repository() -> dict[str, str]:
    """Return this process's variables, without those that tie git to one repository."""
    return {key: value for key, value in os.environ.items() if key not in _REPOSITORY_VARIABLES}


@functools.cache
def git_version() -> tuple[int, int] | None:
    """Return git's major and minor version, or None if git is missing or does not say."""
    try:
        done = subprocess.run(["git", "--version"], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return None
    found = re.search(rb"git version (\d+)\.(\d+)", done.stdout)
    return (int(found[1]), int(found[2])) if found else None


def _require_recent_git() -> None:
    """Refuse an old git. That is no `GitError`, which callers would take for a plain "no"."""
    if (version := git_version()) and version < _OLDEST_VERSION:
        raise UsageError(
            "Paceline needs git {}.{} or later, and the one on PATH is {}.{}; install a newer "
            "one".format(*_OLDEST_VERSION, *version)
        )


class Git:
    """Runs git commands in one folder, with no hooks, prompts or background maintenance."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(self, *arguments: str, env: dict[str, str] | None = None) -> str:
        """Run git and return its output as text. Raise `GitError` if it fails."""
        return os.fsdecode(self.call(*arguments, env=env)).removesuffix("\n")

    def call(
        self, *arguments: str, env: dict[str, str] | None = None, feed: bytes = b"", **options: Any
    ) -> bytes:
        """Run git and return its output as bytes. Raise `GitError` if it fails.

        `feed` goes to its standard input, and `options` to `subprocess.run`.
        """
        if arguments != _FIND_TOP:  # outside a repository, any git will do
            _require_recent_git()
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.folder,
                env={**environment_without_repository(), **quiet, **(env or {})},
                input=feed,
                capture_output=True,
                **options,
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or not on PATH; install it") from None
        except subprocess.TimeoutExpired as error:
            raise GitError(
                f"git {arguments[0]} timed out after {format_duration(error.timeout)}; check the "
                "network and the server, since no setting raises this limit"
            ) from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()
            message = " ".join(" ".join(n for n in lines if not n.startswith("hint:")).split())
            raise GitError("git: " + without_credentials(message)[-400:].rstrip("."))
        output: bytes = done.stdout
        return output

    def try_run(self, *arguments: str) -> str | None:
        """Run git and return its output as text, or None if it fails."""
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def records(self, *arguments: str) -> list[str]:
        """Run a git command that was given `-z`, and return its NUL-separated records."""
        return [record for record in self.run(*arguments).split("\0") if record]

    def objects(
        self, hashes: Collection[str], env: dict[str, str] | None = None
    ) -> Iterator[tuple[str, bytes | None]]:
        """Yield each object's hash with its content, which is None if the object is missing."""
        feed = "".join(f"{name}\n" for name in hashes).encode()
        stream = io.BytesIO(self.call("cat-file", "--batch", feed=feed, env=env))
        for name in hashes:
            size = stream.readline().split()[-1]
            yield name, stream.read(int(size) + 1)[:-1] if size.isdigit() else None

    def commit_of(self, revision: str) -> str | None:
        """Return the full hash of the commit that a revision names, or None if it names none."""
        found = self.try_run("rev-parse", "--verify", "-q", "--end-of-options", revision)
        return found and self.try_run("rev-parse", "--verify", "-q", f"{found}^{{commit}}")

    def path_of(self, name: str) -> Path:
        """Return the path of a file or folder in the git directory, such as `objects`."""
        return (self.folder / self.run("rev-parse", "--git-path", name)).resolve()


def find_repository(start: Path, required: bool) -> Git | None:
    """Return the repository that contains `start`.

    If there is none, raise `UsageError` if it is `required`, and otherwise return None.
    """
    try:
        return Git(Path(Git(start).run(*_FIND_TOP)).resolve())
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
    """Return the web address of the remote `origin`, if it has one."""
    remote = git and git.try_run("config", "--get", "remote.origin.url")
    return web_address(remote.strip()) if remote else None
