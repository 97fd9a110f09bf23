"""Runs the `git` program. Nothing here writes to a user's files, index or stash."""

import os
import subprocess
from pathlib import Path

from paceline.model.errors import MeasurementError, UsageError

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
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        quiet = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        try:
            done = subprocess.run(
                ["git", *settings, *arguments],
                cwd=self.folder,
                env={**environment(), **quiet, **(env or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except FileNotFoundError:
            raise GitError("git is not installed, or not on PATH") from None
        if done.returncode:
            raise GitError("git: " + " ".join(done.stderr.decode(errors="replace").split())[-400:])
        return os.fsdecode(done.stdout).removesuffix("\n")

    def attempt(self, *arguments: str) -> str | None:
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def records(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return [record for record in self.run(*arguments).split("\0") if record]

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
            f"{start} is not in a git repository; run from the project's checkout, or compare "
            "two environments with --base-python and --head-python"
        ) from None
