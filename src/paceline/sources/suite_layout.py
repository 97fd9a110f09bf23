"""Finds where a project keeps its benchmarks, whether written for Paceline, asv or pytest."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from msgspec import Struct, structs

from paceline.config.asv import find_asv_config
from paceline.config.asv_builds import build_from_asv
from paceline.config.build import Build
from paceline.config.settings import Config
from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.suite_folders import SuiteFolder, folder_key
from paceline.sources import suite_files
from paceline.system.folders import files_below
from paceline.system.platform import TEST_FOLDERS, is_benchmark_file
from paceline.worker.protocol import ASV, OWN, PYTEST

_TEST_FOLDERS_IN_PACKAGES = ("tests", "test")


class SuiteLayout(Struct, frozen=True):
    """The folders and files that make up a project's benchmark suite.

    Paths are relative to the project, so that the same layout can be applied to another commit.
    """

    folders: dict[str, SuiteFolder] = {}  # by style
    suite_paths: tuple[str, ...] = ()  # the files and folders that both sides take from head
    build: Build = Build()  # what asv.conf.json asks for

    @property
    def has_files(self) -> bool:
        """Return whether any folder has a benchmark file."""
        return any(each.files for each in self.folders.values())

    def contains(self, name: str) -> bool:
        """Return whether a file is part of the suite, so that both sides take it from head."""
        return _is_within(name, self.suite_paths)

    def folders_at(
        self, root: Path, packages: Collection[str], prefix: str = ""
    ) -> dict[str, SuiteFolder]:
        """Return the suite's folders with absolute paths below `root`, by their keys.

        `packages` are the project's own, whose names a folder must not be imported under. `prefix`
        is given for a suite from another repository.
        """
        return {
            folder_key(prefix, style): structs.replace(
                folder,
                path=root / folder.path,
                package=_import_name(folder.path.name, packages, style),
                prefix=prefix,
                root=root if prefix else None,
            )
            for style, folder in self.folders.items()
        }


def _import_name(folder: str, packages: Collection[str], style: str) -> str:
    """Return the package name to import a benchmark folder under, avoiding the project's own."""
    if style == PYTEST:  # pytest imports its files itself
        return "_benchmarks"
    return "_benchmarks" if folder in packages else re.sub(r"\W", "_", folder) or "benchmarks"


def read_layout(root: Path, config: Config, suite_only: bool = False) -> SuiteLayout:
    """Find the benchmark files below `root`, and the style in which each is written.

    `suite_only` says that the folder holds nothing but a suite, and no code to be measured.
    """
    main = config.benchmarks
    if not config.own_benchmarks:
        return SuiteLayout({OWN: SuiteFolder(Path(main), {})}, (main,))
    folders, suite_paths, other_styles = {}, [main], []
    if tests := _pytest_benchmark_files(root, config.pytest):
        configured = config.pytest is not None
        folders[PYTEST] = SuiteFolder(Path(), dict.fromkeys(tests, PYTEST), configured=configured)
        suite_paths += [path for test in tests for path in _paths_needed_by_test(root, test)]
        other_styles += [
            test for test in tests if not suite_files.is_written_for_paceline(root / test)
        ]
    asv = find_asv_config(root, config.asv)
    if asv is not None:
        if asv.folder == "." == asv.project_folder and not suite_only:
            raise UsageError(
                f"{asv.file}: benchmarks need a folder of their own, since both sides run head's "
                "copy; move them, or set asv = false in Paceline's config"
            )
        modules = dict.fromkeys(suite_files.asv_modules(root / asv.folder), ASV)
        folders[ASV] = SuiteFolder(Path(asv.folder), modules, timeout=asv.timeout)
        suite_paths.append(asv.folder)
    files = dict.fromkeys(filter(is_benchmark_file, sorted(files_below(root / main))), OWN)
    if config.asv is not False and not (asv and _is_within(asv.folder, [main])):
        files |= dict.fromkeys(suite_files.find_asv_files_without_config(root / main), ASV)
    if asv is not None and asv.folder == main:
        # Files that were written for Paceline are loaded its way, with plain imports of helpers.
        ours = {n: OWN for n in files if suite_files.is_written_for_paceline(root / main / n)}
        both = folders.pop(ASV)
        own = structs.replace(both, files={**files, **both.files, **ours})
    else:
        other_styles += [asv.folder] if asv and _is_within(asv.folder, [main]) else []
        own = SuiteFolder(Path(main), files)
    kept = {
        n: style
        for n, style in own.files.items()
        if not _is_within(str(PurePosixPath(main, n)), other_styles)
    }
    folders[OWN] = structs.replace(own, files=kept)
    build = build_from_asv(asv) if asv and config.build.is_unset and not suite_only else Build()
    return SuiteLayout(folders, tuple(dict.fromkeys(suite_paths)), build)


def has_benchmarks(root: Path, config: Config) -> bool:
    """Return whether the project has benchmark files, or its config declares any benchmarks."""
    declared = config.commands or config.suites or config.repositories
    return bool(declared) or read_layout(root, config).has_files


def _is_within(name: str, paths: Iterable[str]) -> bool:
    """Return whether a relative path is one of `paths`, or lies below one."""
    return any(path in (name, ".") or name.startswith(f"{path}/") for path in paths)


def _pytest_benchmark_files(root: Path, named: tuple[str, ...] | None) -> list[str]:
    """Return the pytest-benchmark files in the config's `pytest` paths, or anywhere if unset."""
    for name in named or ():
        if not (root / name).exists():
            advice = suggest_nearest(
                name, os.listdir(root), "name a test file, or a folder of them"
            )
            raise UsageError(f"pytest: the project has no {name!r}; {advice}")
    return [] if named == () else suite_files.pytest_files(root, named)


def _paths_needed_by_test(root: Path, test: str) -> list[str]:
    """Return the paths that base must take from head to run a test file.

    These are the test, and the `conftest.py` and settings files above it. Its whole folder is
    included only if that is a test folder, which cannot hold the code that is to be measured.
    """
    downwards = PurePosixPath(test).parents[::-1]
    beside = (
        above / name
        for above in downwards
        for name in ("conftest.py", *suite_files.PYTEST_SETTINGS)
    )
    paths = [str(path) for path in beside if (root / path).is_file()]
    for folder in downwards[1:]:
        in_package = (root / folder.parent / "__init__.py").exists()
        if folder.name in (_TEST_FOLDERS_IN_PACKAGES if in_package else TEST_FOLDERS):
            return [*paths, str(folder)]
    return [*paths, test]
