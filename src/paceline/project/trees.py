"""The project's files on one side: a private copy, with what they say about themselves."""

import dataclasses
import functools
from pathlib import Path

from msgspec import structs

from paceline.model.errors import UsageError
from paceline.model.results import Role
from paceline.project import checkouts
from paceline.project.config import Config, find_root, load_config
from paceline.project.contents import Contents, read_contents
from paceline.project.git import Git, find_repository
from paceline.project.packaging_facts import Facts, read_facts
from paceline.project.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Project:
    """The user's own files, which are only ever read."""

    root: Path
    git: Git | None

    @property
    def checkout(self) -> Path:
        return self.git.folder if self.git else self.root

    @property
    def prefix(self) -> str:
        """From the checkout to the project, as git writes it: empty, or ending in a slash."""
        return "".join(f"{part}/" for part in self.root.relative_to(self.checkout).parts)


def open_project(start: Path, needs_git: bool) -> Project:
    if not start.is_dir():
        raise UsageError(f"{start} is not a folder")
    root = find_root(start.resolve())
    git = find_repository(root, needs_git)
    # A folder that its repository ignores has no files in that repository.
    if git and not needs_git and git.attempt("check-ignore", f"{root}/") is not None:
        git = None
    return Project(root, git)


@dataclasses.dataclass(frozen=True)
class Tree:
    role: Role
    label: str
    checkout: Path
    prefix: str
    snapshot: Path
    config: Config
    commit: str | None
    uncommitted: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()
    config_problem: str | None = None  # base's config is not head's to break on
    installed: frozenset[str] = frozenset()  # names that an installed copy of the project offers

    @property
    def root(self) -> Path:
        return self.snapshot / self.prefix

    @property
    def title(self) -> str:
        return f"{self.role} ({self.label})"

    def without_fetch(self) -> "Tree":
        build = structs.replace(self.config.build, fetch=None, mode="always")
        return dataclasses.replace(self, config=structs.replace(self.config, build=build))

    @functools.cached_property
    def contents(self) -> Contents:
        return read_contents(self.snapshot)

    @functools.cached_property
    def facts(self) -> Facts:
        return read_facts(self.root, self.config.source, self.config.benchmarks, self.installed)


def commit_tree(
    project: Project, role: Role, label: str, commit: str, workspace: Workspace
) -> Tree:
    assert project.git is not None
    snapshot = workspace.scratch / role / "tree"
    checkouts.export_commit(project.git, commit, snapshot, workspace)
    (snapshot / project.prefix).mkdir(parents=True, exist_ok=True)
    config, problem = Config(), None
    try:
        config = load_config(snapshot / project.prefix)
    except UsageError as error:
        if role == "head":
            raise UsageError(f"at {label}, {error}") from None
        problem = str(error)
    return Tree(
        role,
        label,
        project.checkout,
        project.prefix,
        snapshot,
        config,
        commit,
        config_problem=problem,
    )


def working_tree(project: Project, role: Role, workspace: Workspace) -> Tree:
    config = load_config(project.root)
    snapshot = workspace.scratch / role / "tree"
    skip = {workspace.cache, *(project.root / name for name in config.share)}
    place = (role, "working tree", project.checkout, project.prefix, snapshot, config)
    if project.git is None:
        checkouts.snapshot_folder(project.root, snapshot, skip)
        return Tree(*place, commit=None)
    checkouts.snapshot_working_tree(project.git, snapshot, workspace, skip)
    (snapshot / project.prefix).mkdir(parents=True, exist_ok=True)
    status = project.git.records("status", "--porcelain", "-z", "--no-renames", "-uall")
    present = [line for line in status if line[:2] != "??" or (snapshot / line[3:]).exists()]
    return Tree(
        *place,
        commit=project.git.commit_of("HEAD"),
        uncommitted=frozenset(line[3:] for line in present),
        untracked=frozenset(line[3:] for line in present if line[:2] == "??"),
    )
