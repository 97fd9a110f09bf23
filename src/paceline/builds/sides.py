"""Turns source trees into sides that can be measured: builds them, and sets what they import."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from paceline.builds.builder import Builder, FinishedBuild
from paceline.builds.cache_keys import BuildRequest
from paceline.builds.device_builds import build_for_device
from paceline.builds.installed_copies import installed_copy_digest, installed_project_modules
from paceline.builds.own_models import with_models_located
from paceline.builds.variables import relevant_variables
from paceline.config.build import Build
from paceline.config.settings import Config
from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.own_models import paths_to_share
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.sources import git
from paceline.sources.packaging import meets_requirements, unsupported_python_notes
from paceline.sources.suite_repositories import export_suite_repositories
from paceline.sources.trees import Tree
from paceline.system.folders import remove_path
from paceline.system.interpreter import Interpreter
from paceline.system.links import link_to
from paceline.system.platform import write_launcher
from paceline.system.workspace import Workspace
from paceline.worker.protocol import PATH_VARIABLE

_DEFAULT_MEMORY_SHARE = 0.9  # of the free memory, where the config sets no memory_limit


class SideSource(Struct, frozen=True):
    """The tree, interpreter and environment variables from which a side is made."""

    tree: Tree
    interpreter: Interpreter
    env: dict[str, str] = {}


class PreparedSide(Struct, frozen=True):
    """A side that is ready to measure, with what it was made from and its build, if any."""

    source: SideSource
    side: Side
    built: FinishedBuild | None
    installed: bool  # whether it runs the interpreter's copy of the project, not the tree's


def prepare_sides(
    sources: Sequence[SideSource], same_tree: bool, workspace: Workspace, progress: Progress
) -> list[PreparedSide]:
    """Build the sources that need it, and return a side for each. The last source is head.

    This first waits for other jobs to leave the machine. `same_tree` says that all the sources have
    the same files, so that only their environments differ.
    """
    sources = _complete_trees(sources)
    head, target = sources[-1].tree, sources[-1].interpreter.target
    workspace.job.lock_machine(target, progress)  # first, as a build would disturb other jobs
    progress.step("Preparing to measure")
    installed = _uses_installed_copies(sources, same_tree)
    for note in [] if installed else python_notes(sources):
        progress.warn(note)
    builds = [None] * len(sources) if installed else _build_all(sources, workspace, progress)
    progress.step("Preparing to measure")
    if target is not None:
        _warn_of_missing_requirements(sources[-1], builds[-1], progress)
    package_folders = [
        {} if installed else _package_folders(s.tree, built)
        for s, built in zip(sources, builds, strict=True)
    ]
    # A package that only the other side has must not come from an installed copy instead.
    hidden: dict[str, Path | None] = dict.fromkeys(
        name for own_folders in package_folders for name in own_folders
    )
    if not installed:
        hidden |= dict.fromkeys(head.installed)
    # Base's entries go over head's, so that a change cannot swap the suite that judges it.
    repositories = head.config.repositories | sources[0].tree.config.repositories
    prepared = []
    for source, built, own_folders in zip(sources, builds, package_folders, strict=True):
        side = _make_side(
            source, built, {**hidden, **own_folders}, installed, head.config, workspace
        )
        others = export_suite_repositories(repositories, source.tree, hidden, workspace, progress)
        side = structs.replace(side, folders=side.folders | others)
        if side.remote:
            progress.stage(f"Sending {source.tree.title} to {side.remote.target.host}")
            workspace.deliver(side.remote, side.snapshot.parent)
        prepared.append(PreparedSide(source, side, built, installed))
    sides = with_models_located([each.side for each in prepared], head, workspace, progress)
    workspace.begin_measuring(target, progress)
    return [structs.replace(each, side=side) for each, side in zip(prepared, sides, strict=True)]


def python_notes(sources: Sequence[SideSource]) -> list[str]:
    """Return a note for each interpreter that its side's project does not support."""
    notes = (unsupported_python_notes(each.tree.packaging, each.interpreter) for each in sources)
    return list(dict.fromkeys(note for of_side in notes for note in of_side))


def _build_all(
    sources: Sequence[SideSource], workspace: Workspace, progress: Progress
) -> list[FinishedBuild | None]:
    """Build each source in order, or return None in its place where it needs no build."""
    head = sources[-1].tree
    compares_environments = sources[0].interpreter != sources[-1].interpreter
    if not _needs_build(sources, compares_environments):
        return [None] * len(sources)
    builds: list[FinishedBuild | None] = []
    for source in sources:
        build = _build_settings(source.tree, head)
        if not (build.command or build.fetch or source.tree.packaging.installable):
            builds.append(None)
            continue
        if build.fetch and (unused := _variables_fetch_ignores(sources, build)):
            title = source.tree.title
            progress.stage(f"Not fetching {title}: build.fetch does not use {unused[0]}")
            build = structs.replace(build, fetch=None)
        env = {**head.config.env, **source.env}
        request = BuildRequest(
            source.tree, build, source.interpreter, env, not compares_environments
        )
        builds.append(_build(request, builds[0] if builds else None, workspace, progress))
    return builds


def _build_settings(tree: Tree, head: Tree) -> Build:
    """Return the `[build]` settings for a tree, taking from head's what its own cannot supply."""
    # A base from before the project had a [build] table uses head's.
    build = head.config.build if tree.config.build.is_unset else tree.config.build
    # Which variables to ignore depends on where the job runs, which an old commit cannot know.
    return structs.replace(build, ignore_variables=head.config.build.ignore_variables)


def _variables_fetch_ignores(sources: Sequence[SideSource], build: Build) -> list[str]:
    """Return the variables that differ between the sides and that `build.fetch` does not use."""
    base, head = (relevant_variables(s.env, s.env, build) for s in (sources[0], sources[-1]))
    differing = {name for name, _ in base.items() ^ head.items()}
    return sorted(differing - set(re.findall(r"\w+", build.fetch or "")))


def _build(
    request: BuildRequest, base: FinishedBuild | None, workspace: Workspace, progress: Progress
) -> FinishedBuild:
    """Build a side for the device that its interpreter is on, or else for this machine."""
    if request.interpreter.device:
        return build_for_device(request, workspace, progress)
    return Builder(request, workspace, progress).build(base)


def _warn_of_missing_requirements(
    source: SideSource, built: FinishedBuild | None, progress: Progress
) -> None:
    """Warn of the project's requirements that the device does not have installed."""
    wanted = built.requires if built else source.tree.packaging.requirements or ()
    if missing := [line for line in wanted if not meets_requirements((line,), source.interpreter)]:
        progress.warn(
            f"the device lacks {', '.join(missing)}; install that there, as Paceline does not"
        )


def _complete_trees(sources: Sequence[SideSource]) -> list[SideSource]:
    """Fill in what each tree needs to know before it is built.

    That is the names of the project's installed copies, head's `source` folders where the tree
    names none, and the build settings of `asv.conf.json` where it has no `[build]` table.
    """
    head = sources[-1].tree
    for folder in head.config.source:
        if not (head.root / folder).is_dir():
            advice = suggest_nearest(folder, os.listdir(head.root), "name one that holds packages")
            raise UsageError(f"source: the project has no folder {folder!r}; {advice}")
    names = installed_project_modules(
        [source.interpreter for source in sources], head.packaging.name, head.checkout
    )
    completed = []
    for source in sources:
        config = source.tree.config
        if not config.source and all((source.tree.root / f).is_dir() for f in head.config.source):
            config = structs.replace(config, source=head.config.source)
        layout = source.tree.layout
        if config.build.is_unset:
            build = structs.replace(layout.build, ignore_variables=config.build.ignore_variables)
            config = structs.replace(config, build=build)
        tree = dataclasses.replace(
            source.tree, config=config, installed=names, layout_override=layout
        )
        completed.append(structs.replace(source, tree=tree))
    return completed


def _uses_installed_copies(sources: Sequence[SideSource], same_tree: bool) -> bool:
    """Return whether each side runs its interpreter's copy of the project in place of the tree."""
    tree = sources[-1].tree
    two_interpreters = sources[0].interpreter != sources[-1].interpreter
    if tree.config.build.mode == "installed":
        if not same_tree and not two_interpreters:
            raise UsageError(
                'build.mode = "installed" would measure one copy on both sides; '
                "pass --base-python and --head-python, or choose another mode"
            )
        return True
    if not (same_tree and two_interpreters and tree.config.build.mode == "auto"):
        return False
    # If the interpreters hold different releases of this project, its sources would hide both.
    copies = {installed_copy_digest(source.interpreter, tree) for source in sources}
    return None not in copies and len(copies) > 1


def _needs_build(sources: Sequence[SideSource], compares_environments: bool) -> bool:
    """Return whether the sides must be built, rather than run straight from their sources."""
    build = sources[-1].tree.config.build
    if build.mode == "never":
        return False
    facts = [source.tree.packaging for source in sources]
    if build.mode == "always" or build.command or build.fetch:
        return True
    if any(fact.needs_install for fact in facts):
        return True
    if compares_environments or sources[-1].interpreter.device:  # nothing would be installed
        return False
    requirements = facts[-1].requirements
    return (
        requirements is None
        or requirements != facts[0].requirements
        or not meets_requirements(requirements + build.requirements, sources[-1].interpreter)
    )


def _installs_project(built: FinishedBuild | None) -> bool:
    """Return whether the build installed the project into its environment."""
    return built is not None and built.environment.has_project()


def _package_folders(tree: Tree, built: FinishedBuild | None) -> dict[str, Path]:
    """Map each of the project's packages to the folder that this side must import it from."""
    if built is not None and _installs_project(built):
        return built.environment.project_packages()
    return tree.packaging.packages


def _make_side(
    source: SideSource,
    built: FinishedBuild | None,
    packages: dict[str, Path | None],
    installed: bool,
    config: Config,
    workspace: Workspace,
) -> Side:
    """Assemble a side: its interpreter, variables, import path and the files that it may load.

    `packages` gives each package's folder, or None for one that this side must not import.
    """
    tree, interpreter = source.tree, source.interpreter
    shared = _link_shared(tree, config)
    device = interpreter.device
    remote = workspace.map_to_device(device.target, shared) if device else None
    python = built.environment.python if built and not device else interpreter.executable
    # In a benchmark's command, `python` must start this side's interpreter, whatever its name.
    launchers = tree.snapshot.with_name("bin")
    launchers.mkdir(exist_ok=True)
    for name in ("python", "python3"):
        write_launcher(str(launchers / name), [python], first_on_path=PATH_VARIABLE)
    env = {
        **(device.env if device else git.environment_without_repository()),
        **config.env,
        **source.env,
    }
    scripts = built.environment.scripts if built else Path(python).parent
    programs = [launchers, scripts, Path(interpreter.executable).parent]
    programs += _redirect_search_path(env.get("PATH", ""), tree)
    env["PATH"] = os.pathsep.join(str(remote.to_remote(p) if remote else p) for p in programs)
    extra = _redirect_search_path(env.pop("PYTHONPATH", ""), tree)
    own = () if installed or _installs_project(built) else tree.packaging.sources
    if device and built and _installs_project(built):
        own = (built.environment.site,)
    free = workspace.host(interpreter.target).free_memory()
    private = workspace.scratch if device else workspace.cache
    return Side(
        role=tree.role,
        python=python,
        snapshot=tree.snapshot,
        root=tree.root,
        checkout=tree.checkout,
        allowed=(private, *shared, *(p for p in extra if _is_only_in_checkout(p, tree))),
        paths=(*own, *extra),
        packages=packages,
        folders=tree.layout.folders_at(tree.root, packages),
        env=env,
        import_timeout=config.import_timeout,
        case_timeout=config.case_timeout or 0.0,
        memory_limit=config.memory_limit or (free and int(free * _DEFAULT_MEMORY_SHARE)),
        suites=tree.config.suites,
        suite_settings=config.suite_settings,
        remote=remote,
    )


def _redirect_search_path(search_path: str, tree: Tree) -> list[Path]:
    """Split a search path, and point its entries inside the user's checkout at this side's copy."""
    moved = []
    for entry in filter(None, search_path.split(os.pathsep)):
        path, real = Path(entry).absolute(), Path(entry).resolve()
        if real.is_relative_to(tree.checkout):
            copy = tree.snapshot / real.relative_to(tree.checkout)
            path = copy if copy.exists() else real
        moved.append(path)
    return moved


def _is_only_in_checkout(path: Path, tree: Tree) -> bool:
    """Return whether a path is in the user's checkout rather than in this side's copy of it."""
    return path.is_relative_to(tree.checkout) and not path.is_relative_to(tree.snapshot)


def _missing_from_copy(tree: Tree, names: Sequence[str]) -> list[str]:
    """Return those of the files that the user's checkout has and this side's copy lacks."""
    in_checkout = (name for name in names if (tree.checkout / tree.prefix / name).exists())
    return [name for name in in_checkout if not (tree.root / name).exists()]


def _link_shared(tree: Tree, config: Config) -> list[Path]:
    """Link the config's `share` paths into the side's copy, and return the originals' paths."""
    originals = []
    # A model file is seldom in git.
    models = _missing_from_copy(tree, config.suite_settings.onnx)
    models += paths_to_share(config.suite_settings.models, tree.checkout / tree.prefix, tree.root)
    for name in dict.fromkeys([*config.share, *models]):
        original = tree.checkout / tree.prefix / name
        if name == "." or not original.exists():
            raise UsageError(
                f"share: {name!r} is not a file or folder inside the project; correct the config"
            )
        remove_path(tree.root / name)
        (tree.root / name).parent.mkdir(parents=True, exist_ok=True)
        link_to(original, tree.root / name)
        originals.append(original.resolve())
    return originals
