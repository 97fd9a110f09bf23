"""The user's project: its folder, and the repository that it lies in."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from paceline.config.settings import load_config
from paceline.model.devices import parse_target
from paceline.model.errors import UsageError
from paceline.model.own_models import locate
from paceline.model.placement import Placement
from paceline.model.suites import SuiteRequest
from paceline.sources.git import Git, find_repository
from paceline.system.platform import find_root

if TYPE_CHECKING:
    from paceline.system.interpreter import Interpreter


class Project(Struct, frozen=True):
    """The user's own files and repository. Paceline writes there only inside `.paceline`."""

    root: Path
    git: Git | None
    request: SuiteRequest = SuiteRequest()  # overrides the config of each of its trees
    placement: Placement = Placement()

    @property
    def checkout(self) -> Path:
        """Return the top folder of the repository, or the project's root if there is none."""
        return self.git.folder if self.git else self.root

    @property
    def prefix(self) -> str:
        """Return the path from the checkout to the project: empty, or ending in a slash."""
        return "".join(f"{part}/" for part in self.root.relative_to(self.checkout).parts)

    def interpreter(self, typed: str | None, configured: str | None) -> "Interpreter":
        """Return the interpreter to measure with, on the `--target` device if there is one.

        The config names an interpreter on this machine, so for a device only `typed` counts.
        """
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
    """Return the project that contains the folder `start`, with its repository if it has one."""
    if not start.is_dir():
        raise UsageError(f"{start} is not a folder; name the project's folder")
    root = find_root(start.resolve())
    git = find_repository(root, needs_git)
    # A folder that its repository ignores has no files in that repository.
    if git and not needs_git and git.try_run("check-ignore", f"{root}/") is not None:
        git = None
    request = request or SuiteRequest()
    models = tuple(locate(spec, start.resolve(), root) for spec in request.models)
    if request.model_settings and not (models or load_config(root).suite_settings.models):
        raise UsageError(f"{request.model_flags()[0]} is for a model; name one with --model")
    return Project(root, git, structs.replace(request, models=models), placement or Placement())
