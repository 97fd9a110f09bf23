"""Finds and reads a project's asv.conf.json."""

import posixpath
import re
from pathlib import Path
from typing import Any

import pyjson5
from msgspec import Struct

from paceline.config.schema import Duration, Table, Text, convert, convert_table
from paceline.model.errors import UsageError
from paceline.model.naming import DEFAULT_TIMEOUT
from paceline.model.texts import decode_text
from paceline.system.platform import ASV_FILES

_MAX_BYTES = 2**20
_REMOTE = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:")
# The matrix of any other type of environment names conda's packages.
_PIP_ENVIRONMENTS = ("virtualenv", "uv", "existing", None)


class _AsvFile(Table, frozen=True):
    """The keys of asv.conf.json that Paceline reads."""

    repo: Text = "."
    repo_subdir: Text = "."
    benchmark_dir: Text = "benchmarks"
    project: Text = "project"
    default_benchmark_timeout: Duration = DEFAULT_TIMEOUT
    build_command: tuple[Text, ...] | None = None
    install_command: tuple[Text, ...] | None = None
    matrix: dict[str, Any] = {}
    environment_type: Any = None


class AsvConfig(Struct, frozen=True):
    """What Paceline uses of an asv.conf.json, with paths relative to the project."""

    file: str
    folder: str  # of the benchmarks
    timeout: float
    project_folder: str | None  # None where the code that asv would build is not here
    project: str
    build: tuple[str, ...] | None
    install: tuple[str, ...] | None
    requirements: tuple[str, ...]


def find_asv_config(root: Path, named: str | bool) -> AsvConfig | None:
    """Find and read the project's asv.conf.json. `named` is the config's `asv` key.

    With `True`, the root and its folders are searched. A file one level further down counts only if
    its `repo` is the root.
    """
    if isinstance(named, str):
        names = [named, *(posixpath.join(named, file) for file in ASV_FILES)]
        file = next((name for name in names if (root / name).is_file()), None)
        if file is None:
            raise UsageError(f"asv: the project has no {named!r}; name its asv.conf.json")
        return read_asv_config(root, file)
    for depth in range(3 if named else 0):
        found = (path for file in ASV_FILES for path in root.glob("[!.]*/" * depth + file))
        for path in sorted(found):
            name, repo = path.relative_to(root).as_posix(), rb"""["']\.\./\.\./?["']"""
            if path.is_file() and (depth < 2 or re.search(repo, path.read_bytes())):
                return read_asv_config(root, name)
    return None


def parse_commented_json(text: str) -> Any:
    """Parse JSON5 as asv does: with comments, trailing commas, single quotes and bare keys."""
    return pyjson5.decode(text)


def read_asv_config(root: Path, file: str) -> AsvConfig:
    """Read the asv.conf.json at the path `file` below `root`, or raise `UsageError`."""
    advice = "fix it, or set asv = false in Paceline's config"
    if (root / file).stat().st_size > _MAX_BYTES:
        raise UsageError(f"{file}: it is larger than 1 MiB; {advice}")
    text = decode_text((root / file).read_bytes())
    try:
        document = convert(parse_commented_json(text), dict[str, Any])
        keys = (key for key in _AsvFile.__struct_fields__ if document.get(key) not in (None, ""))
        return _resolve_paths(root, file, convert_table({k: document[k] for k in keys}, _AsvFile))
    except pyjson5.Json5NestingTooDeep:
        raise UsageError(f"{file} is nested too deeply; {advice}") from None
    except pyjson5.Json5DecoderException as error:
        # The parser gives the place only in its message, as a count of characters.
        message = error.message or ""
        place = re.search(r" near (\d+)", message)
        line = text.count("\n", 0, max(int(place[1]) - 1, 0) if place else None) + 1
        problem = re.sub(r"b'(.*?)'", r"\1", re.split(r"( starting)? near ", message)[0])
        raise UsageError(f"{file}, line {line}: not valid JSON ({problem}); {advice}") from None
    except (UsageError, ValueError) as error:
        raise UsageError(f"{file}: {error}; {advice}") from None


def _resolve_paths(root: Path, file: str, asv: _AsvFile) -> AsvConfig:
    """Return the file's settings with their paths relative to the project, not to the file."""
    here, is_remote = posixpath.dirname(file), _REMOTE.match(asv.repo)
    folder = _join_inside_project(here, asv.benchmark_dir)
    if folder is None:
        raise UsageError("benchmark_dir lies outside the project")
    repository = "." if is_remote else _join_inside_project(here, asv.repo)
    project_folder = repository and _join_inside_project(repository, asv.repo_subdir)
    if is_remote and not _is_packaged(root / (project_folder or "")):
        project_folder = None
    return AsvConfig(
        file=file,
        folder=folder,
        timeout=asv.default_benchmark_timeout,
        project_folder=project_folder,
        project=asv.project,
        build=asv.build_command,
        install=asv.install_command,
        requirements=_list_requirements(asv.matrix, asv.environment_type),
    )


def _is_packaged(folder: Path) -> bool:
    """Return whether the folder holds a buildable Python project.

    A pyproject.toml alone is not enough: a repository of benchmarks may have one for its linter.
    """
    pyproject = folder / "pyproject.toml"
    return (folder / "setup.py").is_file() or (
        pyproject.is_file() and b"[build-system]" in pyproject.read_bytes()
    )


def _join_inside_project(start: str, path: str) -> str | None:
    """Return `path`, which is relative to the folder `start`, or None if it leaves the project."""
    joined = posixpath.normpath(posixpath.join(start, path.replace("\\", "/")))
    return None if joined.partition("/")[0] in ("", "..") else joined


def _list_requirements(matrix: dict[str, Any], environment_type: object) -> tuple[str, ...]:
    """Return the names of the pip packages in asv's matrix.

    Versions are left out, because the user chooses the interpreter and the versions in it.
    """
    nested = {"req", "env", "env_nobuild"}
    listed = {key: value for key, value in matrix.items() if key not in nested}
    listed |= convert(matrix.get("req") or {}, dict[str, Any])
    return tuple(
        name.removeprefix("pip+")
        for name, versions in listed.items()
        if (name.startswith("pip+") or environment_type in _PIP_ENVIRONMENTS)
        and None not in (versions if isinstance(versions, list) else [versions])
        and name != "python"
    )
