"""Finds a project's root folder, and creates the folder that Paceline keeps in it."""

from __future__ import annotations

from pathlib import Path

CONFIG_FILE = "paceline.toml"
BENCHMARKS_FOLDER = "benchmarks"
OWN_FOLDER = ".paceline"
TEST_FOLDERS = ("tests", "test", "benchmarks", "benchmark", "benches", "bench")
ASV_FILES = ("asv.conf.json", "asv.conf.jsonc")


def has_benchmark_files(folder: Path) -> bool:
    """Return whether there is a `bench_*.py` anywhere below `folder`."""
    return any(folder.glob("**/bench_*.py"))


def is_benchmark_file(name: str) -> bool:
    """Return whether the path `name` is that of a `bench_*.py` file."""
    return name.rpartition("/")[2].startswith("bench_") and name.endswith(".py")


def find_root(start: Path) -> Path:
    """Return the nearest folder at or above `start` that is set up for Paceline.

    The search stays inside the repository, and falls back on its top folder, or else on `start`.
    """
    folders = [start, *start.parents]
    top = next((i for i, folder in enumerate(folders) if (folder / ".git").exists()), None)
    for folder in folders[: 2 if top is None else top + 1]:
        # An asv suite's folder, as in benchmarks/asv.conf.json, is only a part of its repository.
        if _is_set_up(folder) and (top is None or not _has_only_asv(folder)):
            return folder
    return folders[top or 0]


def is_in_project(folder: Path) -> bool:
    """Return whether `folder` is in a git repository or a folder set up for Paceline."""
    root = find_root(folder)
    return (root / ".git").exists() or _is_set_up(root)


def _has_any_file(folder: Path, names: tuple[str, ...]) -> bool:
    return any((folder / name).is_file() for name in names)


def _has_only_asv(folder: Path) -> bool:
    """Return whether `folder` has an asv config, but none of the files that mark a project."""
    project_files = (CONFIG_FILE, "pyproject.toml", "setup.py")
    return _has_any_file(folder, ASV_FILES) and not _has_any_file(folder, project_files)


def _is_set_up(folder: Path) -> bool:
    """Return whether `folder` has a Paceline config, benchmark files or an asv config."""
    pyproject = folder / "pyproject.toml"
    return (
        (folder / CONFIG_FILE).is_file()
        or has_benchmark_files(folder / BENCHMARKS_FOLDER)
        or _has_any_file(folder, ASV_FILES)
        or (pyproject.is_file() and b"tool.paceline" in pyproject.read_bytes())
    )


def make_own_folder(root: Path) -> Path:
    """Create and return the project's `.paceline` folder.

    It tells git to ignore it, so that nothing in it is committed or counts as an edit.
    """
    folder = root / OWN_FOLDER
    folder.mkdir(exist_ok=True)
    ignore = folder / ".gitignore"
    if not (ignore.exists() and ignore.stat().st_size):
        ignore.write_text("*\n")
    return folder
