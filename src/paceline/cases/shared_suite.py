"""Has base run head's benchmark files, and keeps base's own in reach of both sides."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from msgspec import structs

from paceline.builds.sides import PreparedSide
from paceline.cases.definitions import import_effects
from paceline.model.sides import Side
from paceline.model.suite_folders import SuiteFolder
from paceline.sources.trees import Tree
from paceline.system.folders import copy_over, remove
from paceline.worker.protocol import PYTEST


def copy_suite_to_base(head: PreparedSide, base: PreparedSide) -> tuple[Side, Side]:
    """Base with head's benchmark files, and base with its own.

    Head's go to their usual place in base's tree, so that paths relative to them stay on base.
    """
    tree, side = head.source.tree, base.side
    own, packages = dict(side.folders), dict(side.packages)
    for key, folder in side.folders.items():
        if key == PYTEST:
            lent = {*tree.layout.lent, *base.source.tree.layout.lent}
            aside = side.snapshot.with_name("_own")
            _mirror(side.root, aside, lent)
            packages |= {n: aside for n in lent if packages.get(n) == side.root}
        elif not folder.prefix:
            aside = folder.path.with_name("_" + folder.path.name)
            remove(aside)
            _copy(folder.path, aside)
        else:
            continue
        own[key] = structs.replace(folder, path=aside)
    # Only head's sources: what its build left there is head's code.
    copy_over(tree.root, tree.suite_files, side.root)
    heads = side.folders | tree.layout.placed(side.root, side.packages)
    return structs.replace(side, folders=heads), structs.replace(
        side, folders=own, packages=packages
    )


def restore_suite(folders: Mapping[str, SuiteFolder], base: Tree, head: PreparedSide) -> Side:
    """Head with base's benchmark files, which `folders` has in base's tree or beside it."""
    side = head.side
    restored, packages = dict(side.folders), dict(side.packages)
    for key, folder in folders.items():
        if key == PYTEST:
            lent = {*head.source.tree.layout.lent, *base.layout.lent}
            aside = side.snapshot.with_name("_own")
            _mirror(side.root, aside, lent)
            for name in lent:
                remove(aside / name)
                _copy(folder.path / name, aside / name)
            packages |= {n: aside for n in lent if packages.get(n) == side.root}
        elif not folder.prefix:
            aside = side.root / os.path.relpath(folder.path, base.root)
            remove(aside)
            _copy(folder.path, aside)
        else:
            continue
        restored[key] = structs.replace(folder, path=aside)
    return structs.replace(side, folders=restored, packages=packages)


def restore_env(side: Side, own: Mapping[str, str], base: Tree, head: Tree) -> Side:
    """With base's `[env]` in place of head's. `own` are the side's flags, which go over both."""
    env = dict(side.env)
    for name in (base.config.env.keys() | head.config.env.keys()) - own.keys():
        value = base.config.env.get(name, None if side.remote else os.environ.get(name))
        if value is None:
            env.pop(name, None)
        elif value != head.config.env.get(name):
            env[name] = value
    return structs.replace(side, env=env)


def edits_every_benchmark(base: Tree, head: Tree) -> bool:
    """By `[env]`, or by what importing a benchmark file does. Ask before any file is lent."""
    before, after = base.suite_files, head.suite_files
    changed = (n for n in after if n.endswith(".py") and before.get(n) != after[n])
    return base.config.env != head.config.env or any(
        _effects(head.root / name) - _effects(base.root / name) for name in changed
    )


def _effects(file: Path) -> set[str]:
    return import_effects(file.read_bytes()) if file.is_file() else set()


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    elif source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)


def _mirror(source: Path, target: Path, copied: set[str], below: str = ".") -> None:
    """pytest wants a test in its place, so this is the whole project: `copied`, and links."""
    target.mkdir(exist_ok=True)
    for entry in os.listdir(source):
        name = str(PurePosixPath(below, entry))
        remove(target / entry)
        if name in copied:
            _copy(source / entry, target / entry)
        elif any(path.startswith(f"{name}/") for path in copied) and (source / entry).is_dir():
            _mirror(source / entry, target / entry, copied, name)
        else:
            (target / entry).symlink_to(source / entry, (source / entry).is_dir())
