"""The project's files on one side: a private copy, with what they say about themselves."""

import dataclasses
import functools
import os
from pathlib import Path

from msgspec import structs

from paceline.config.settings import Config, load_config
from paceline.model.errors import UsageError
from paceline.model.results import Role
from paceline.sources import checkouts
from paceline.sources.layouts import Layout, read_layout
from paceline.sources.packaging import Facts, read_facts
from paceline.sources.projects import Project
from paceline.system.folders import Contents, copy_over, read_contents
from paceline.system.platform import CONFIG_FILE
from paceline.system.workspace import Workspace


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
    given_layout: Layout | None = None  # where its own files are not to be asked

    @property
    def root(self) -> Path:
        return self.snapshot / self.prefix

    @property
    def title(self) -> str:
        return f"{self.role} ({self.label})"

    @property
    def has_tracked_edits(self) -> bool:
        return self.commit is not None and bool(self.uncommitted - self.untracked)

    def without_fetch(self) -> "Tree":
        build = structs.replace(self.config.build, fetch=None, mode="always")
        return dataclasses.replace(self, config=structs.replace(self.config, build=build))

    @functools.cached_property
    def contents(self) -> Contents:
        return read_contents(self.snapshot)

    @functools.cached_property
    def layout(self) -> Layout:
        try:
            return self.given_layout or read_layout(self.root, self.config)
        except UsageError:
            if self.role == "head":
                raise
            return read_layout(self.root, structs.replace(self.config, asv=False, pytest=None))

    @property
    def suite_files(self) -> Contents:
        """The sources that both sides take from head, by their path below the project."""
        inside = (item for item in self.contents.items() if item[0].startswith(self.prefix))
        below = ((name.removeprefix(self.prefix), content) for name, content in inside)
        return {name: content for name, content in below if self.layout.holds(name)}

    @functools.cached_property
    def facts(self) -> Facts:
        return read_facts(self.root, self.config.source, self.config.benchmarks, self.installed)


def commit_tree(
    project: Project, role: Role, label: str, commit: str, workspace: Workspace
) -> Tree:
    tree = _exported(project, role, label, commit, workspace)
    if tree.config_problem and role == "head":
        raise UsageError(f"at {label}, {tree.config_problem}")
    return tree


def _exported(project: Project, role: Role, label: str, commit: str, workspace: Workspace) -> Tree:
    assert project.git is not None
    snapshot = workspace.scratch / role / "tree"
    checkouts.export_commit(project.git, commit, snapshot, workspace)
    (snapshot / project.prefix).mkdir(parents=True, exist_ok=True)
    config, problem = Config(), None
    try:
        config = load_config(snapshot / project.prefix)
    except UsageError as error:
        problem = str(error)
    return Tree(
        role,
        label,
        project.checkout,
        project.prefix,
        snapshot,
        config.with_request(project.request),
        commit,
        config_problem=problem,
    )


def commit_tree_with_suite(
    project: Project, commit: str, suite: Tree, workspace: Workspace, role: Role = "head"
) -> Tree:
    """A commit's code with another tree's benchmarks and settings, so that its series carry on."""
    tree = _exported(project, role, commit[:10], commit, workspace)
    own, lent = tree.config, suite.config
    source = lent.source if all((tree.root / f).is_dir() for f in lent.source) else ()
    build = lent.build if own.build.is_unset else own.build
    for target in (tree.root / path for path in suite.layout.lent):
        if target.is_symlink() or target.is_file():
            target.unlink()
    copy_over(suite.root, suite.suite_files, tree.root)
    config = structs.replace(lent, source=own.source or source, build=build)
    return dataclasses.replace(tree, config=config, config_problem=None, given_layout=suite.layout)


def _is_needed(root: Path) -> bool:
    on_path = (
        Path(entry).resolve()
        for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if entry
    )
    settings = (root / name for name in (CONFIG_FILE, "pyproject.toml", "setup.py"))
    return root in on_path or any(map(Path.exists, settings))


def working_tree(project: Project, role: Role, workspace: Workspace) -> Tree:
    config = load_config(project.root).with_request(project.request)
    snapshot = workspace.scratch / role / "tree"
    skip = {workspace.cache, *(project.root / name for name in config.share)}
    place = (role, "working tree", project.checkout, project.prefix, snapshot, config)
    if project.git is None:
        snapshot.mkdir(parents=True, exist_ok=True)
        # A built-in suite can be run from any folder, such as a home full of data.
        if config.own_benchmarks or config.suite_settings.imports or _is_needed(project.root):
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
