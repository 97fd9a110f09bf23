"""A private copy of the project's files for one side, with its config, suite and packaging."""

import dataclasses
import functools
import os
from pathlib import Path

from msgspec import structs

from paceline.config.settings import Config, load_config
from paceline.model.errors import UsageError
from paceline.model.own_models import paths_in_project
from paceline.model.results import Role
from paceline.sources import checkouts
from paceline.sources.packaging import PackagingInfo, read_packaging_info
from paceline.sources.projects import Project
from paceline.sources.suite_layout import SuiteLayout, read_layout
from paceline.system.folders import Contents, copy_over, read_contents
from paceline.system.platform import CONFIG_FILE
from paceline.system.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Tree:
    """A private copy of the project's files, at a commit or as they are in the working tree."""

    role: Role
    label: str
    checkout: Path  # the user's own
    prefix: str  # from the top of the checkout, or of the copy, to the project
    snapshot: Path  # the copy of the whole checkout
    config: Config
    commit: str | None
    uncommitted: frozenset[str] = frozenset()
    untracked: frozenset[str] = frozenset()
    config_problem: str | None = None  # why its config is unreadable; in base that is no error
    installed: frozenset[str] = frozenset()  # names that an installed copy of the project offers
    layout_override: SuiteLayout | None = (
        None  # used in place of the layout that its own files give
    )

    @property
    def root(self) -> Path:
        """Return the project's folder inside the copy."""
        return self.snapshot / self.prefix

    @property
    def title(self) -> str:
        """Return the side's name for messages, such as "base (main)"."""
        return f"{self.role} ({self.label})"

    @property
    def has_tracked_edits(self) -> bool:
        return self.commit is not None and bool(self.uncommitted - self.untracked)

    def without_fetch(self) -> "Tree":
        """Return this tree, set up to be built here even if `build.fetch` has its wheel."""
        build = structs.replace(self.config.build, fetch=None, mode="always")
        return dataclasses.replace(self, config=structs.replace(self.config, build=build))

    @functools.cached_property
    def contents(self) -> Contents:
        """Return the digest of each file in the copy."""
        return read_contents(self.snapshot)

    @functools.cached_property
    def layout(self) -> SuiteLayout:
        """Return where the benchmarks are. In base, invalid asv or pytest settings are ignored."""
        try:
            return self.layout_override or read_layout(self.root, self.config)
        except UsageError:
            if self.role == "head":
                raise
            return read_layout(self.root, structs.replace(self.config, asv=False, pytest=None))

    @property
    def suite_files(self) -> Contents:
        """Return the digest of each file of the suite, by its path relative to the project."""
        inside = (item for item in self.contents.items() if item[0].startswith(self.prefix))
        below = ((name.removeprefix(self.prefix), content) for name, content in inside)
        return {name: content for name, content in below if self.layout.contains(name)}

    @functools.cached_property
    def packaging(self) -> PackagingInfo:
        """Return what the project's packaging files say."""
        return read_packaging_info(
            self.root, self.config.source, self.config.benchmarks, self.installed
        )


def changed_files(base: Tree, head: Tree) -> list[str]:
    """Return the names of the files that were added, removed or edited between two trees."""
    return sorted({name for name, _ in base.contents.items() ^ head.contents.items()})


def commit_tree(
    project: Project, role: Role, label: str, commit: str, workspace: Workspace
) -> Tree:
    """Copy the project at a commit. An unreadable config is an error only for head."""
    tree = _export_tree(project, role, label, commit, workspace)
    if tree.config_problem and role == "head":
        raise UsageError(f"at {label}, {tree.config_problem}")
    return tree


def _export_tree(
    project: Project, role: Role, label: str, commit: str, workspace: Workspace
) -> Tree:
    """Copy the project at a commit, with the default config if its own is unreadable."""
    assert project.git is not None
    snapshot = workspace.scratch / role / "tree"
    workspace.progress.step(f"Checking out {role} ({label})")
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
    """Copy the project at a commit, with the benchmarks and settings of the tree `suite`.

    Old commits are then measured by today's benchmarks, so that their results join the same series.
    """
    tree = _export_tree(project, role, commit[:10], commit, workspace)
    own_config, suite_config = tree.config, suite.config
    source = (
        suite_config.source if all((tree.root / f).is_dir() for f in suite_config.source) else ()
    )
    build = suite_config.build if own_config.build.is_unset else own_config.build
    for target in (tree.root / path for path in suite.layout.suite_paths):
        if target.is_symlink() or target.is_file():
            target.unlink()
    copy_over(suite.root, suite.suite_files, tree.root)
    config = structs.replace(suite_config, source=own_config.source or source, build=build)
    return dataclasses.replace(
        tree, config=config, config_problem=None, layout_override=suite.layout
    )


def _may_hold_code(root: Path) -> bool:
    """Return whether a folder has a config or packaging file, or is on PYTHONPATH."""
    on_path = (
        Path(entry).resolve()
        for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if entry
    )
    settings = (root / name for name in (CONFIG_FILE, "pyproject.toml", "setup.py"))
    return root in on_path or any(map(Path.exists, settings))


def working_tree(project: Project, role: Role, workspace: Workspace) -> Tree:
    """Copy the project as it is on disk, uncommitted changes included."""
    config = load_config(project.root).with_request(project.request)
    snapshot = workspace.scratch / role / "tree"
    workspace.progress.step("Copying the working tree")
    settings = config.suite_settings
    shared = [*config.share, *paths_in_project(settings.models, project.root)]
    skip = {workspace.cache, *(project.root / name for name in shared)}
    place = (role, "working tree", project.checkout, project.prefix, snapshot, config)
    if project.git is None:
        snapshot.mkdir(parents=True, exist_ok=True)
        # A built-in suite can be run from any folder, such as a home full of data.
        imports = settings.imports or any(spec.module_file for spec in settings.models)
        if config.own_benchmarks or imports or _may_hold_code(project.root):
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
