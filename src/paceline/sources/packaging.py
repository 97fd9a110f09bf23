"""Reads a project's packaging files: what it offers to import, and whether it must be built."""

import contextlib
import re
import sys
from pathlib import Path
from typing import Any

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from paceline.config.toml_file import read_toml
from paceline.model.errors import UsageError
from paceline.system.folders import files_below
from paceline.system.installed_packages import MODULE_SUFFIXES
from paceline.system.interpreter import Interpreter

COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f", ".f90", ".zig")
_SOURCE_FOLDERS = ("src", "python", "lib")
_NEVER_PACKAGES = {"setup", "conftest", "noxfile", "sitecustomize", "paceline"}
# Builds that make something, and code that works only once it is installed.
_BUILD_GENERATES_FILES = re.compile(
    r"setuptools[-_]scm|hatch-vcs|versioneer|mesonpy|maturin|scikit[-_]build|mypyc|cffi_modules"
    r"|ext[-_]modules|cmdclass"
)
_NEEDS_METADATA = re.compile(r"importlib[._]metadata|import metadata|pkg_resources")
# A literal in setup.py, or a line of setup.cfg.
_PYTHON_REQUIRES = re.compile(
    r"""^[^#\n]*\bpython_requires[ \t]*=[ \t]*["']?([<>=!~][\d<>=!~.,* ]+)""", re.MULTILINE
)


class PackagingInfo(Struct, frozen=True):
    """A project's name, packages and requirements, and whether it has to be installed to run."""

    name: str
    sources: tuple[Path, ...]  # the folders to put on the import path
    packages: dict[str, Path]  # importable name -> the source folder that has it
    installable: bool  # whether pip can install it
    needs_install: bool  # whether it would not work straight from its sources
    requirements: tuple[str, ...] | None  # None where only a build can tell
    requires_python: str = ""  # the versions that it declares, if it does


def _read_text_if_present(path: Path) -> str:
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _get_nested(table: Any, *keys: str) -> Any:
    """Return the value at a path of keys in nested tables, or None if any is missing."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def read_packaging_info(
    root: Path, source: tuple[str, ...], benchmarks: str, installed: frozenset[str]
) -> PackagingInfo:
    """Read a project's packaging from its files, without running any of them.

    `source` and `benchmarks` are the config's folders. `installed` holds the importable names of
    any installed copy of the project.
    """
    pyproject: dict[str, Any] = {}
    with contextlib.suppress(UsageError):  # it is missing, or the build will report it
        pyproject = read_toml(root / "pyproject.toml", "pyproject.toml")
    setup_text = _read_text_if_present(root / "setup.py") + _read_text_if_present(
        root / "setup.cfg"
    )
    installable = (root / "setup.py").is_file() or bool({"project", "build-system"} & {*pyproject})
    declared = _get_nested(pyproject, "project", "name") or _get_nested(
        pyproject, "tool", "poetry", "name"
    )
    name_in_setup = re.search(r"""\bname\s*=\s*["']?([\w.-]+)""", setup_text)
    project = canonicalize_name(str(declared or (name_in_setup[1] if name_in_setup else "")))
    sources = tuple(root / name for name in source) or _guess_sources(root, pyproject)
    packages = {
        name: folder
        for folder in reversed(sources)
        for name in _top_level_modules(folder)
        if name != benchmarks
    }
    # In any other layout, the project's packages are found by their names.
    wanted = {*installed, project.replace("-", "_")} - {"", benchmarks, *packages, *_NEVER_PACKAGES}
    located = _find_packages(root, wanted, installed)
    packages |= located
    sources = tuple(dict.fromkeys([*sources, *located.values()]))
    listed = _get_nested(pyproject, "project", "dependencies")
    unlisted = (
        "install_requires" in setup_text
        or "dependencies" in (_get_nested(pyproject, "project", "dynamic") or ())
        or set(_get_nested(pyproject, "tool", "poetry", "dependencies") or ()) - {"python"}
    )
    needs_install = installable and bool(
        (wanted & installed) - located.keys()
        or _BUILD_GENERATES_FILES.search(setup_text + str(pyproject.get("build-system")))
        or _get_nested(pyproject, "tool", "setuptools", "ext-modules")
        or any(
            _NEEDS_METADATA.search(_read_text_if_present(at / name / "__init__.py"))
            for name, at in packages.items()
        )
        or any(name.endswith(COMPILED_SUFFIXES) for name in files_below(root))
    )
    in_setup = _PYTHON_REQUIRES.search(setup_text)
    pythons = _get_nested(pyproject, "project", "requires-python") or (in_setup and in_setup[1])
    return PackagingInfo(
        name=project,
        sources=sources,
        packages=packages,
        installable=installable,
        needs_install=needs_install,
        requirements=None if unlisted else tuple(map(str, listed or ())),
        requires_python=str(pythons or "").strip(),
    )


def _guess_sources(root: Path, pyproject: dict[str, Any]) -> tuple[Path, ...]:
    """Return the folders that probably hold the project's packages, such as `src`, then `root`."""
    setuptools = _get_nested(pyproject, "tool", "setuptools")
    declared = [
        _get_nested(setuptools, "package-dir", ""),
        *(_get_nested(setuptools, "packages", "find", "where") or ()),
    ]
    folders = (root / name for name in (*filter(None, declared), *_SOURCE_FOLDERS))
    holding = (f for f in folders if f.is_dir() and not (f / "__init__.py").exists())
    return tuple(dict.fromkeys([*holding, root]))


def _find_packages(root: Path, names: set[str], modules: frozenset[str]) -> dict[str, Path]:
    """Map each name to the shallowest folder that holds it as a top-level package.

    A name in `modules` may also be a single file.
    """
    files = [Path(name) for name in files_below(root) if name.endswith(".py")] if names else []
    found: dict[str, Path] = {}
    for file in sorted(files, key=lambda file: ("build" in file.parts, len(file.parts))):
        path = file.parent if file.stem == "__init__" else file.with_suffix("")
        is_wanted = path.name in names and (file.stem == "__init__" or path.name in modules)
        if is_wanted and not (root / path.parent / "__init__.py").exists():
            found.setdefault(path.name, root / path.parent)
    return found


def _top_level_modules(folder: Path) -> list[str]:
    """Return the modules and packages in a folder, except `setup.py` and the like."""
    names = (
        path.name.partition(".")[0]
        for path in (folder.iterdir() if folder.is_dir() else ())
        if path.suffix in MODULE_SUFFIXES or (path / "__init__.py").is_file()
    )
    reserved = _NEVER_PACKAGES | sys.stdlib_module_names
    return [name for name in names if name.isidentifier() and name not in reserved]


def parse_requirements(lines: tuple[str, ...]) -> dict[str, list[Requirement]]:
    """Group requirement lines by the canonical name of their package, skipping invalid lines."""
    parsed: dict[str, list[Requirement]] = {}
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            parsed.setdefault(canonicalize_name(requirement.name), []).append(requirement)
    return parsed


def unsupported_python_notes(info: PackagingInfo, interpreter: Interpreter) -> list[str]:
    """Return a note if the interpreter's version is not one that the project declares."""
    try:
        supported = SpecifierSet(info.requires_python)
    except InvalidSpecifier:  # a build would report it
        return []
    # As for pip, a release candidate counts as its release.
    if supported.contains(".".join(re.findall(r"\d+", interpreter.version)[:3])):
        return []
    return [
        f"Python {interpreter.version} is outside the project's requires-python, "
        f"{info.requires_python}, so cases may fail or run other code. Name another interpreter "
        "with --python, or with python in the config."
    ]


def meets_requirements(lines: tuple[str, ...], interpreter: Interpreter) -> bool:
    """Return whether the interpreter already has every package that these lines require."""
    versions = interpreter.versions() if lines else {}
    markers = {
        "python_full_version": interpreter.version,
        "python_version": ".".join(interpreter.version.split(".")[:2]),
    }
    if interpreter.device:
        system, _, machine = interpreter.device.machine.kind.partition(" ")
        markers |= {"platform_system": system, "sys_platform": system.lower()}
        markers |= {"platform_machine": machine}
    return all(
        name in versions and wanted.specifier.contains(versions[name], prereleases=True)
        for name, requirements in parse_requirements(lines).items()
        for wanted in requirements
        if wanted.marker is None or wanted.marker.evaluate(markers)
    )
