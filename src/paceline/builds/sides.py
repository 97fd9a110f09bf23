"""Turns trees into sides: built where they need it, with the rules for their imports."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from paceline.builds.builder import Builder, Built
from paceline.builds.cache_keys import Recipe
from paceline.builds.device_builds import build_for_device
from paceline.builds.installed_copies import installed_copy_digest, own_names
from paceline.builds.variables import relevant_variables
from paceline.config.settings import Build, Config
from paceline.model.errors import UsageError, suggestion
from paceline.model.progress import Progress
from paceline.model.sides import Side
from paceline.sources import git
from paceline.sources.packaging import satisfied
from paceline.sources.suite_repositories import place_repositories
from paceline.sources.trees import Tree
from paceline.system.folders import remove
from paceline.system.interpreter import Interpreter
from paceline.system.platform import write_launcher
from paceline.system.workspace import Workspace
from paceline.worker.protocol import PATH_VARIABLE

_MEMORY_SHARE = 0.9


class Source(Struct, frozen=True):
    """What a side is made from."""

    tree: Tree
    interpreter: Interpreter
    env: dict[str, str] = {}


class PreparedSide(Struct, frozen=True):
    source: Source
    side: Side
    built: Built | None
    installed: bool  # it runs the interpreter's copy of the project, not the tree's


def prepare_sides(
    sources: Sequence[Source], same_tree: bool, workspace: Workspace, progress: Progress
) -> list[PreparedSide]:
    """The last source is head. Waits until other jobs have left the machine."""
    sources = _informed(sources)
    head, target = sources[-1].tree, sources[-1].interpreter.target
    workspace.job.take_turn(target, progress)  # before any build, which would disturb them
    installed = _uses_installed(sources, same_tree)
    compares_environments = sources[0].interpreter != sources[-1].interpreter
    builds: list[Built | None] = []
    wanted = not installed and _needs_build(sources, compares_environments)
    for source in sources:
        build = _build_table(source.tree, head)
        can_build = build.command or build.fetch or source.tree.facts.installable
        if wanted and build.fetch and (unmet := _unknown_to_fetch(sources, build)):
            progress.stage(f"Not fetching {source.tree.title}: build.fetch does not use {unmet[0]}")
            build = structs.replace(build, fetch=None)
        if wanted and can_build:
            env = {**head.config.env, **source.env}
            recipe = Recipe(source.tree, build, source.interpreter, env, not compares_environments)
            builds.append(_build(recipe, builds[0] if builds else None, workspace, progress))
        else:
            builds.append(None)
    if target is not None:
        _warn_of_lacks(sources[-1], builds[-1], progress)
    homes = [
        {} if installed else _homes(s.tree, built) for s, built in zip(sources, builds, strict=True)
    ]
    # A package that only the other side has must not come from an installed copy instead.
    absent: dict[str, Path | None] = dict.fromkeys(name for home in homes for name in home)
    if not installed:
        absent |= dict.fromkeys(head.installed)
    # Base's entries go over head's, so that a change cannot swap the suite that judges it.
    repositories = head.config.repositories | sources[0].tree.config.repositories
    prepared = []
    for source, built, home in zip(sources, builds, homes, strict=True):
        side = _side(source, built, {**absent, **home}, installed, head.config, workspace)
        others = place_repositories(repositories, source.tree, absent, workspace, progress)
        side = structs.replace(side, folders=side.folders | others)
        if side.remote:
            progress.stage(f"Sending {source.tree.title} to {side.remote.target.host}")
            workspace.deliver(side.remote, side.snapshot.parent)
        prepared.append(PreparedSide(source, side, built, installed))
    workspace.begin_measuring(target, progress)
    return prepared


def _build_table(tree: Tree, head: Tree) -> Build:
    # A base from before the project had a recipe borrows head's.
    build = head.config.build if tree.config.build.is_unset else tree.config.build
    # Which variables are noise depends on where the job runs, so an old commit cannot know them.
    return structs.replace(build, ignore_variables=head.config.build.ignore_variables)


def _unknown_to_fetch(sources: Sequence[Source], build: Build) -> list[str]:
    """Return the settings in which the sides differ, and which no fetched wheel would reflect."""
    base, head = (relevant_variables(s.env, s.env, build) for s in (sources[0], sources[-1]))
    differing = {name for name, _ in base.items() ^ head.items()}
    return sorted(differing - set(re.findall(r"\w+", build.fetch or "")))


def _build(recipe: Recipe, base: Built | None, workspace: Workspace, progress: Progress) -> Built:
    if recipe.interpreter.device:
        return build_for_device(recipe, workspace, progress)
    return Builder(recipe, workspace, progress).build(base)


def _warn_of_lacks(source: Source, built: Built | None, progress: Progress) -> None:
    wanted = built.requires if built else source.tree.facts.requirements or ()
    if lacking := [line for line in wanted if not satisfied((line,), source.interpreter)]:
        progress.warn(f"the device lacks {', '.join(lacking)}, and nothing is installed there")


def _informed(sources: Sequence[Source]) -> list[Source]:
    """Tell each tree what is installed of the project, and lend base head's `source`."""
    head = sources[-1].tree
    for folder in head.config.source:
        if not (head.root / folder).is_dir():
            way_out = suggestion(folder, os.listdir(head.root), "name one that holds packages")
            raise UsageError(f"source: the project has no folder {folder!r}; {way_out}")
    names = own_names([source.interpreter for source in sources], head.facts.name, head.checkout)
    informed = []
    for source in sources:
        config = source.tree.config
        if not config.source and all((source.tree.root / f).is_dir() for f in head.config.source):
            config = structs.replace(config, source=head.config.source)
        layout = source.tree.layout
        if config.build.is_unset:
            build = structs.replace(layout.build, ignore_variables=config.build.ignore_variables)
            config = structs.replace(config, build=build)
        tree = dataclasses.replace(source.tree, config=config, installed=names, given_layout=layout)
        informed.append(structs.replace(source, tree=tree))
    return informed


def _uses_installed(sources: Sequence[Source], same_tree: bool) -> bool:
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
    # Two releases of this very project: its sources would shadow both.
    copies = {installed_copy_digest(source.interpreter, tree) for source in sources}
    return None not in copies and len(copies) > 1


def _needs_build(sources: Sequence[Source], compares_environments: bool) -> bool:
    build = sources[-1].tree.config.build
    if build.mode == "never":
        return False
    facts = [source.tree.facts for source in sources]
    if build.mode == "always" or build.command or build.fetch:
        return True
    if any(fact.needs_install for fact in facts):
        return True
    if compares_environments or sources[-1].interpreter.device:  # no dependency is installed
        return False
    requirements = facts[-1].requirements
    return (
        requirements is None
        or requirements != facts[0].requirements
        or not satisfied(requirements + build.requirements, sources[-1].interpreter)
    )


def _is_installed(built: Built | None) -> bool:
    return built is not None and built.environment.has_project()


def _homes(tree: Tree, built: Built | None) -> dict[str, Path]:
    if built is not None and _is_installed(built):
        return built.environment.project_packages()
    return tree.facts.packages


def _side(
    source: Source,
    built: Built | None,
    packages: dict[str, Path | None],
    installed: bool,
    config: Config,
    workspace: Workspace,
) -> Side:
    tree, interpreter = source.tree, source.interpreter
    shared = _link_shared(tree, config)
    device = interpreter.device
    remote = workspace.place_on(device.target, shared) if device else None
    python = built.environment.python if built and not device else interpreter.executable
    # `python` in a command is this side's, whatever its program is called.
    launchers = tree.snapshot.with_name("bin")
    launchers.mkdir(exist_ok=True)
    for name in ("python", "python3"):
        write_launcher(str(launchers / name), [python], first_on_path=PATH_VARIABLE)
    env = {**(device.env if device else git.environment()), **config.env, **source.env}
    scripts = built.environment.scripts if built else Path(python).parent
    programs = [launchers, scripts, Path(interpreter.executable).parent]
    programs += _own_paths(env.get("PATH", ""), tree)
    env["PATH"] = os.pathsep.join(str(remote.there(p) if remote else p) for p in programs)
    extra = _own_paths(env.pop("PYTHONPATH", ""), tree)
    own = () if installed or _is_installed(built) else tree.facts.sources
    if device and built and _is_installed(built):
        own = (built.environment.site,)
    free = workspace.host(interpreter.target).free_memory()
    private = workspace.scratch if device else workspace.cache
    return Side(
        role=tree.role,
        python=python,
        snapshot=tree.snapshot,
        root=tree.root,
        checkout=tree.checkout,
        allowed=(private, *shared, *(p for p in extra if _is_ignored_part(p, tree))),
        paths=(*own, *extra),
        packages=packages,
        folders=tree.layout.placed(tree.root, packages),
        env=env,
        import_timeout=config.import_timeout,
        memory_limit=config.memory_limit or (free and int(free * _MEMORY_SHARE)),
        suites=tree.config.suites,
        suite_settings=config.suite_settings,
        remote=remote,
    )


def _own_paths(search_path: str, tree: Tree) -> list[Path]:
    """Entries that point into the user's checkout, moved to this side's copy."""
    moved = []
    for entry in filter(None, search_path.split(os.pathsep)):
        path, real = Path(entry).absolute(), Path(entry).resolve()
        if real.is_relative_to(tree.checkout):
            copy = tree.snapshot / real.relative_to(tree.checkout)
            path = copy if copy.exists() else real
        moved.append(path)
    return moved


def _is_ignored_part(path: Path, tree: Tree) -> bool:
    return path.is_relative_to(tree.checkout) and not path.is_relative_to(tree.snapshot)


def _absent(tree: Tree, names: Sequence[str]) -> list[str]:
    in_checkout = (name for name in names if (tree.checkout / tree.prefix / name).exists())
    return [name for name in in_checkout if not (tree.root / name).exists()]


def _link_shared(tree: Tree, config: Config) -> list[Path]:
    originals = []
    # A model file is seldom in git.
    for name in dict.fromkeys([*config.share, *_absent(tree, config.suite_settings.onnx)]):
        original = tree.checkout / tree.prefix / name
        if name == "." or not original.exists():
            raise UsageError(f"share: {name!r} is not a file or folder inside the project")
        remove(tree.root / name)
        (tree.root / name).parent.mkdir(parents=True, exist_ok=True)
        (tree.root / name).symlink_to(original, original.is_dir())
        originals.append(original.resolve())
    return originals
