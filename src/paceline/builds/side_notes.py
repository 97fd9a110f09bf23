"""Notes for the report on how the two sides differ, or that they do not."""

import itertools
import zipfile
from pathlib import Path

from paceline.builds.sides import PreparedSide, python_notes
from paceline.model.errors import MeasurementError
from paceline.model.runs import Environment
from paceline.sources.packaging import COMPILED_SUFFIXES
from paceline.system.folders import file_digest, files_below

_MAX_LISTED = 8
_MAX_SHARED_FILES = 10_000
_NOT_DEPENDENCIES = {"pip", "setuptools", "wheel"}
_NATIVE_SOURCES = (*COMPILED_SUFFIXES, ".h", ".hpp", ".cuh", ".pxd")


def side_notes(base: PreparedSide, head: PreparedSide) -> list[str]:
    """Return notes on the sides' files, package versions and builds that bear on the verdict."""
    trees = base.source.tree, head.source.tree
    changed = {name for name, _ in trees[0].contents.items() ^ trees[1].contents.items()}
    notes = []
    if not changed and (base.source.interpreter, base.source.env) == (
        head.source.interpreter,
        head.source.env,
    ):
        notes.append("Base and head are the same files in the same environment.")
    if trees[0].config_problem:
        notes.append(f"Base's config is unreadable, so defaults apply: {trees[0].config_problem}")
    if head.installed:
        notes.append("Each side runs the copy of the project installed in its environment.")
    else:
        notes += python_notes([base.source, head.source])
    return [*notes, *_side_version_notes(base, head), *_build_notes(base, head, changed)]


def _side_version_notes(base: PreparedSide, head: PreparedSide) -> list[str]:
    """Return a note on differing package versions, if the sides' environments can differ."""
    if base.source.interpreter == head.source.interpreter and not (base.built or head.built):
        return []
    return _version_notes(package_versions(base), package_versions(head))


def package_versions(side: PreparedSide) -> dict[str, str]:
    """Return the version of Python and of each package that a side can import."""
    return {
        **side.source.interpreter.versions(),
        **(side.built.environment.dependencies() if side.built else {}),
        "Python": side.source.interpreter.version,
    }


def differing_versions(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Return the names of the packages whose versions differ, first those that both sides have."""
    return sorted(
        {name for name, _ in before.items() ^ after.items()} - _NOT_DEPENDENCIES,
        key=lambda name: (name not in before or name not in after, name),
    )


def environment_notes(before: Environment, after: Environment) -> list[str]:
    """Return a note on the versions that differ between two runs' environments, if any do."""
    return _version_notes(*({**each.libraries, "Python": each.python} for each in (before, after)))


def _version_notes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Return a note that lists the differing versions, or no note if none differs."""
    names = differing_versions(before, after)
    changes = [f"{n} {before.get(n, 'absent')} → {after.get(n, 'absent')}" for n in names]
    if len(changes) > _MAX_LISTED:
        changes[_MAX_LISTED:] = [f"and {len(changes) - _MAX_LISTED} more"]
    return [f"Versions differ: {', '.join(changes)}."] if changes else []


def _build_notes(base: PreparedSide, head: PreparedSide, changed: set[str]) -> list[str]:
    """Return notes on builds that may not reflect the `changed` files, or may differ otherwise."""
    native = any(name.endswith(_NATIVE_SOURCES) for name in changed)
    if native and not head.built:
        _check_no_shared_binaries(head)
        return [
            "Compiled sources changed, but nothing was built, so those changes were not measured. "
            "Set build.command to build them."
        ]
    if not (base.built and head.built):
        return []
    wheels = base.built.wheel, head.built.wheel
    if wheels[0] is None or wheels[1] is None:
        return []
    if base.built.fetched != head.built.fetched:
        return ["One wheel was fetched and one built here, so compilers and flags may differ too."]
    if base.built.fetched and file_digest(wheels[0]) == file_digest(wheels[1]):
        if base.source.env != head.source.env:
            return ["build.fetch gave both sides the same wheel, so no build setting is compared."]
        if changed:
            return ["build.fetch gave the same wheel for both commits, so nothing could differ."]
    if native and binary_checksums(wheels[0]) == binary_checksums(wheels[1]):
        return ["Compiled sources changed, but both builds have the same binaries."]
    return []


def _is_binary(name: str) -> bool:
    return bool({".so", ".pyd", ".dylib", ".dll"} & {*Path(name).suffixes})


def _check_no_shared_binaries(head: PreparedSide) -> None:
    """Raise `MeasurementError` if both sides would load one binary from a `share` folder."""
    tree = head.source.tree
    for name in tree.config.share if tree.config.build.mode == "auto" else ():
        inside = itertools.islice(files_below(tree.root / name), _MAX_SHARED_FILES)
        if any(map(_is_binary, (name, *inside))):
            raise MeasurementError(
                f"compiled sources changed, but both sides would load the one binary in {name}; "
                "set build.command to build it for each side, or "
                'build.mode = "never" if it is not made from those sources'
            )


def binary_checksums(wheel: Path) -> dict[str, int]:
    """Return the checksum of each shared library in a wheel, by its name."""
    with zipfile.ZipFile(wheel) as archive:
        return {
            entry.filename: entry.CRC for entry in archive.infolist() if _is_binary(entry.filename)
        }
