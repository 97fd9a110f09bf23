"""Where a project keeps its benchmarks, of whatever style."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from msgspec import Struct, structs

from paceline.config.asv import find_asv_config
from paceline.config.asv_builds import build_of
from paceline.config.settings import Build, Config
from paceline.model.errors import UsageError, suggestion
from paceline.model.suite_folders import SuiteFolder, folder_key
from paceline.sources import styles
from paceline.system.folders import files_below
from paceline.system.platform import TEST_FOLDERS, is_benchmark_file
from paceline.worker.protocol import ASV, OWN, PYTEST

_IN_PACKAGES = ("tests", "test")


class Layout(Struct, frozen=True):
    """Paths are relative to the project, so that a layout can be lent to another commit."""

    folders: dict[str, SuiteFolder] = {}  # by style
    lent: tuple[str, ...] = ()  # the files and folders that both sides take from head
    build: Build = Build()  # what asv.conf.json asks for

    @property
    def has_files(self) -> bool:
        return any(each.files for each in self.folders.values())

    def holds(self, name: str) -> bool:
        return _is_within(name, self.lent)

    def placed(
        self, root: Path, taken: Collection[str], prefix: str = ""
    ) -> dict[str, SuiteFolder]:
        """By key. `taken` are the project's packages. A prefix is another repository's."""
        return {
            folder_key(prefix, style): structs.replace(
                folder,
                path=root / folder.path,
                package=_package(folder.path.name, taken, style),
                prefix=prefix,
                root=root if prefix else None,
            )
            for style, folder in self.folders.items()
        }


def _package(folder: str, taken: Collection[str], style: str) -> str:
    if style == PYTEST:  # which imports its files in ways of its own
        return "_benchmarks"
    return "_benchmarks" if folder in taken else re.sub(r"\W", "_", folder) or "benchmarks"


def read_layout(root: Path, config: Config, whole: bool = False) -> Layout:
    """`whole` says that the folder holds a suite only, and no code to be measured."""
    main = config.benchmarks
    if not config.own_benchmarks:
        return Layout({OWN: SuiteFolder(Path(main), {})}, (main,))
    folders, lent, taken = {}, [main], []
    if tests := _tests(root, config.pytest):
        configured = config.pytest is not None
        folders[PYTEST] = SuiteFolder(Path(), dict.fromkeys(tests, PYTEST), configured=configured)
        lent += [path for test in tests for path in _lent_with(root, test)]
        taken += [test for test in tests if not styles.is_written_for_paceline(root / test)]
    asv = find_asv_config(root, config.asv)
    if asv is not None:
        if asv.folder == "." == asv.project_folder and not whole:
            raise UsageError(
                f"{asv.file}: benchmarks need a folder of their own, since both sides run head's "
                "copy; move them, or set asv = false in Paceline's config"
            )
        modules = dict.fromkeys(styles.asv_modules(root / asv.folder), ASV)
        folders[ASV] = SuiteFolder(Path(asv.folder), modules, timeout=asv.timeout)
        lent.append(asv.folder)
    files = dict.fromkeys(filter(is_benchmark_file, sorted(files_below(root / main))), OWN)
    if config.asv is not False and not (asv and _is_within(asv.folder, [main])):
        files |= dict.fromkeys(styles.bare_asv_files(root / main), ASV)
    if asv is not None and asv.folder == main:
        # Files that were written for Paceline keep their ways, such as plain imports of helpers.
        ours = {n: OWN for n in files if styles.is_written_for_paceline(root / main / n)}
        both = folders.pop(ASV)
        own = structs.replace(both, files={**files, **both.files, **ours})
    else:
        taken += [asv.folder] if asv and _is_within(asv.folder, [main]) else []
        own = SuiteFolder(Path(main), files)
    kept = {
        n: style
        for n, style in own.files.items()
        if not _is_within(str(PurePosixPath(main, n)), taken)
    }
    folders[OWN] = structs.replace(own, files=kept)
    build = build_of(asv) if asv and config.build.is_unset and not whole else Build()
    return Layout(folders, tuple(dict.fromkeys(lent)), build)


def has_benchmarks(root: Path, config: Config) -> bool:
    declared = config.commands or config.suites or config.repositories
    return bool(declared) or read_layout(root, config).has_files


def _is_within(name: str, paths: Iterable[str]) -> bool:
    return any(path in (name, ".") or name.startswith(f"{path}/") for path in paths)


def _tests(root: Path, named: tuple[str, ...] | None) -> list[str]:
    for name in named or ():
        if not (root / name).exists():
            way_out = suggestion(name, os.listdir(root), "name a test file, or a folder of them")
            raise UsageError(f"pytest: the project has no {name!r}; {way_out}")
    return [] if named == () else styles.pytest_files(root, named)


def _lent_with(root: Path, test: str) -> list[str]:
    """A test's folder goes with it only if that cannot hold the code that is to be measured."""
    downwards = PurePosixPath(test).parents[::-1]
    beside = (
        above / name for above in downwards for name in ("conftest.py", *styles.PYTEST_SETTINGS)
    )
    paths = [str(path) for path in beside if (root / path).is_file()]
    for folder in downwards[1:]:
        in_package = (root / folder.parent / "__init__.py").exists()
        if folder.name in (_IN_PACKAGES if in_package else TEST_FOLDERS):
            return [*paths, str(folder)]
    return [*paths, test]
