"""Finds and reads a project's asv.conf.json."""

import json
import posixpath
import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from paceline.config import tables as read
from paceline.model.errors import UsageError
from paceline.model.naming import DEFAULT_TIMEOUT
from paceline.model.texts import decode_text
from paceline.model.units import parse_duration
from paceline.system.platform import ASV_FILES

_MAX_BYTES = 2**20
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'  # an unclosed one too, or it would be scanned over and over
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
# json5, which asv reads the file with, also takes single quotes and keys without any.
_LOOSE = re.compile(
    rf"""({_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z))|'((?:[^'\\\n]|\\.)*+)'?|\b([A-Za-z_]\w*)(?=\s*:)""",
    re.DOTALL,
)
_REMOTE = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:")
_OF_PIP = ("virtualenv", "uv", "existing", None)  # other types' matrices name conda's packages


class AsvConfig(Struct, frozen=True):
    """Paths are relative to the project."""

    file: str
    folder: str  # of the benchmarks
    timeout: float
    project_folder: str | None  # None where the code that asv would build is not here
    project: str
    build: tuple[str, ...] | None
    install: tuple[str, ...] | None
    requirements: tuple[str, ...]


def find_asv_config(root: Path, named: str | bool) -> AsvConfig | None:
    """At the root or in a folder of it; one level further down, only if it is about the root."""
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
    def quoted(found: re.Match[str]) -> str:
        single = (found[2] or "").replace("\\'", "'").replace('"', '\\"')
        return found[1] or f'"{found[3] or single}"'

    text = _LOOSE.sub(quoted, text)
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n") or " ", text)
    return json.loads(_LAST_COMMA.sub(lambda found: found[1] or " ", text), strict=False)


def read_asv_config(root: Path, file: str) -> AsvConfig:
    way_out = "mend it, or set asv = false in Paceline's config"
    try:
        if (root / file).stat().st_size > _MAX_BYTES:
            raise UsageError("it is larger than 1 MiB")
        table = read.table(parse_commented_json(decode_text((root / file).read_bytes())))
        return _config(root, file, {key: v for key, v in table.items() if v is not None})
    except json.JSONDecodeError as error:
        raise UsageError(f"{file}, line {error.lineno}: {error.msg}; {way_out}") from None
    except RecursionError:
        raise UsageError(f"{file} is nested too deeply; {way_out}") from None
    except (UsageError, ValueError) as error:
        raise UsageError(f"{file}: {error}; {way_out}") from None


def _config(root: Path, file: str, table: dict[str, Any]) -> AsvConfig:
    def get(key: str, reader: read.Reader, default: Any) -> Any:
        return read.each(reader)({key: table[key]})[key] if table.get(key, "") != "" else default

    here, repo = posixpath.dirname(file), get("repo", read.text, ".")
    folder = _inside(here, get("benchmark_dir", read.text, "benchmarks"))
    if folder is None:
        raise UsageError("benchmark_dir lies outside the project")
    top = "." if _REMOTE.match(repo) else _inside(here, repo)
    built = top and _inside(top, get("repo_subdir", read.text, "."))
    if _REMOTE.match(repo) and not _is_packaged(root / (built or "")):
        built = None
    return AsvConfig(
        file=file,
        folder=folder,
        timeout=get("default_benchmark_timeout", read.quantity(parse_duration), DEFAULT_TIMEOUT),
        project_folder=built,
        project=get("project", read.text, "project"),
        build=get("build_command", read.several(read.text), None),
        install=get("install_command", read.several(read.text), None),
        requirements=_requirements(get("matrix", read.table, {}), table.get("environment_type")),
    )


def _is_packaged(folder: Path) -> bool:
    """A repository of nothing but benchmarks may have a pyproject.toml for its linter."""
    pyproject = folder / "pyproject.toml"
    return (folder / "setup.py").is_file() or (
        pyproject.is_file() and b"[build-system]" in pyproject.read_bytes()
    )


def _inside(start: str, path: str) -> str | None:
    joined = posixpath.normpath(posixpath.join(start, path.replace("\\", "/")))
    return None if joined.partition("/")[0] in ("", "..") else joined


def _requirements(matrix: dict[str, Any], environment_type: object) -> tuple[str, ...]:
    """Names only: the interpreter is the user's choice, and so are the versions in it."""
    nested = {"req", "env", "env_nobuild"}
    listed = {key: value for key, value in matrix.items() if key not in nested}
    listed |= read.table(matrix.get("req") or {})
    return tuple(
        name.removeprefix("pip+")
        for name, versions in listed.items()
        if (name.startswith("pip+") or environment_type in _OF_PIP)
        and None not in (versions if isinstance(versions, list) else [versions])
        and name != "python"
    )
