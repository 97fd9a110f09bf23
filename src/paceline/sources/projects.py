"""The user's project: its folder, and the repository that it lies in."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from paceline.model.devices import parse_target
from paceline.model.errors import UsageError
from paceline.model.placement import Placement
from paceline.model.suites import SuiteRequest
from paceline.sources.git import Git, find_repository
from paceline.system.platform import find_root

if TYPE_CHECKING:
    from paceline.system.interpreter import Interpreter


class Project(Struct, frozen=True):
    """The user's own files. Nothing is written there, outside `.paceline`."""

    root: Path
    git: Git | None
    request: SuiteRequest = SuiteRequest()  # goes over the config of each of its trees
    placement: Placement = Placement()

    @property
    def checkout(self) -> Path:
        return self.git.folder if self.git else self.root

    @property
    def prefix(self) -> str:
        """From the checkout to the project, as git writes it: empty, or ending in a slash."""
        return "".join(f"{part}/" for part in self.root.relative_to(self.checkout).parts)

    def interpreter(self, typed: str | None, configured: str | None) -> "Interpreter":
        """The config names one on this machine, so on a device only `typed` counts."""
        # Slow to import, and the commands that only read a store need no interpreter.
        from paceline.system.interpreter import choose_interpreter, describe_remote

        if self.placement.target is not None:
            return describe_remote(parse_target(self.placement.target, typed))
        return choose_interpreter(typed, configured, self.root)


def open_project(
    start: Path,
    needs_git: bool,
    request: SuiteRequest | None = None,
    placement: Placement | None = None,
) -> Project:
    if not start.is_dir():
        raise UsageError(f"{start} is not a folder")
    root = find_root(start.resolve())
    git = find_repository(root, needs_git)
    # A folder that its repository ignores has no files in that repository.
    if git and not needs_git and git.attempt("check-ignore", f"{root}/") is not None:
        git = None
    return Project(root, git, request or SuiteRequest(), placement or Placement())
