"""Identifies the Python packages that a build can use: those installed, and those it downloads."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from paceline.builds.environments import Environment
from paceline.builds.step_runner import BuildError, Steps
from paceline.config.settings import Build
from paceline.config.toml_file import read_toml
from paceline.model.errors import UsageError
from paceline.system.folders import digest, files_below, remove, sampled_digest
from paceline.system.installed_packages import distributions, installed_versions
from paceline.system.interpreter import Interpreter
from paceline.system.workspace import Workspace

_FRONT_END = re.compile(
    r"\bpip3?\s+(wheel|install)\b|-m\s*build\b|\bpyproject-build\b|\buv\s+build\b"
)
_NOT_ISOLATED = re.compile(r"--no-(build-)?isolation")
_NOT_PACKAGES = (".dist-info", ".egg-info", "__pycache__")


def identify_installed(interpreter: Interpreter) -> dict[str, str]:
    """Return a digest for each package, by its files, since one version may have many builds."""
    packages, recorded = {}, set()
    folders = [*interpreter.site_packages, *_added_environments(interpreter)]
    versions = installed_versions(folders)
    for name, found in distributions(folders).items():
        rows = (found.read_text("RECORD") or "").splitlines()
        # Scripts, byte code and the installer's own notes differ between equal installations.
        rows = [r for r in rows if not (r.startswith("..") or ".pyc," in r or ".dist-info/" in r)]
        recorded |= {row.partition(",")[0].partition("/")[0] for row in rows}
        packages[f"the package {name}"] = digest(versions[name], "\n".join(sorted(rows)))
    for site in reversed(interpreter.site_packages):
        for name in os.listdir(site):
            if name not in recorded and not name.endswith(_NOT_PACKAGES):
                packages[f"the module {name}"] = digest(sorted(_files_of(Path(site, name))))
    return packages


def _added_environments(interpreter: Interpreter) -> Iterator[str]:
    """Yield the folders that path files add, in which more packages may be installed."""
    for site in map(Path, interpreter.site_packages):
        for file in sorted(site.glob("*.pth")):
            with contextlib.suppress(OSError):
                lines = os.fsdecode(file.read_bytes()).splitlines()
                folders = (os.path.join(site, line.strip()) for line in lines if line.strip())
                # An editable project's own metadata changes with its commit.
                yield from (each for each in folders if each.endswith("-packages"))


def _files_of(top: Path) -> Iterator[tuple[str, str]]:
    for name in files_below(top) if top.is_dir() else [""]:
        with contextlib.suppress(OSError):
            if (top / name).is_file():
                yield name, sampled_digest(top / name)


def isolated_requirements(root: Path, build: Build) -> tuple[str, ...]:
    """Return what the build downloads into an environment of its own, such as Cython."""
    command = build.command
    if command is not None and (not _FRONT_END.search(command) or _NOT_ISOLATED.search(command)):
        return ()
    system = None
    with contextlib.suppress(UsageError):  # absent, or the build's to complain about
        system = read_toml(root / "pyproject.toml", "pyproject.toml").get("build-system")
    requires = system.get("requires") if isinstance(system, dict) else None
    return tuple(map(str, requires)) if isinstance(requires, list) else ()


def identify_downloads(
    requirements: tuple[str, ...],
    isolated: bool,
    interpreter: Interpreter,
    steps: Steps,
    workspace: Workspace,
) -> dict[str, str]:
    """Return the versions that pip would install today for these requirements of a build.

    Otherwise a cached base from last month's Cython would be compared with a head from today's.
    Where pip cannot tell, as without a network, its last answer stands.
    """
    if not requirements:
        return {}
    with workspace.entry(
        "resolvers", digest(interpreter, "pip" in interpreter.versions())
    ) as entry:
        environment, log = Environment(entry / "env"), entry / "resolve.log"
        if not (entry / "done").exists():
            remove(environment.folder)
            environment.create(interpreter, steps, log)
            (entry / "done").touch()
        question = digest(requirements, isolated, steps.pip_settings())
        answer, asked = entry / f"{question}.json", workspace.scratch / f"{entry.name}-{question}"
        if not asked.exists():  # both sides of a comparison get one answer
            asked.touch()
            options = ["--dry-run", "--retries", "1", "--report", str(asked)]
            options += ["--ignore-installed"] * isolated
            with contextlib.suppress(BuildError):
                environment.pip_install([*options, *requirements], steps, log)
                found = (each["metadata"] for each in json.loads(asked.read_bytes())["install"])
                asked.write_text(json.dumps({each["name"]: each["version"] for each in found}))
                answer.write_bytes(asked.read_bytes())
        with contextlib.suppress(OSError, ValueError):
            versions = json.loads(answer.read_bytes())
            return {f"the build requirement {name}": each for name, each in versions.items()}
    return {}
