"""Identifies the Python packages that a build can use: those installed, and those it downloads."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from paceline.builds.environments import VirtualEnv
from paceline.builds.step_runner import BuildError, StepRunner
from paceline.config.build import Build
from paceline.config.toml_file import read_toml
from paceline.model.errors import UsageError
from paceline.system.folders import digest, files_below, remove_path, sampled_digest
from paceline.system.installed_packages import distributions, installed_versions
from paceline.system.interpreter import Interpreter
from paceline.system.workspace import Workspace

_FRONT_END = re.compile(
    r"\bpip3?\s+(wheel|install)\b|-m\s*build\b|\bpyproject-build\b|\buv\s+build\b"
)
_NOT_ISOLATED = re.compile(r"--no-(build-)?isolation")
_NOT_PACKAGES = (".dist-info", ".egg-info", "__pycache__")


def identify_installed(interpreter: Interpreter) -> dict[str, str]:
    """Return a digest of each installed package and loose module.

    It covers the package's files, because one version may have many builds.
    """
    packages, recorded = {}, set()
    folders = [*interpreter.site_packages, *_sites_added_by_pth_files(interpreter)]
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
                packages[f"the module {name}"] = digest(sorted(_file_digests(Path(site, name))))
    return packages


def _sites_added_by_pth_files(interpreter: Interpreter) -> Iterator[str]:
    """Yield the site-packages folders that the interpreter's `.pth` files add."""
    for site in map(Path, interpreter.site_packages):
        for file in sorted(site.glob("*.pth")):
            with contextlib.suppress(OSError):
                lines = os.fsdecode(file.read_bytes()).splitlines()
                folders = (os.path.join(site, line.strip()) for line in lines if line.strip())
                # An editable project's own metadata changes with its commit.
                yield from (each for each in folders if each.endswith("-packages"))


def _file_digests(top: Path) -> Iterator[tuple[str, str]]:
    """Yield the name and digest of each file in the folder `top`, or of `top` if it is a file."""
    for name in files_below(top) if top.is_dir() else [""]:
        with contextlib.suppress(OSError):
            if (top / name).is_file():
                yield name, sampled_digest(top / name)


def isolated_requirements(root: Path, build: Build) -> tuple[str, ...]:
    """Return the requirements that the build downloads into its own environment, such as Cython."""
    command = build.command
    if command is not None and (not _FRONT_END.search(command) or _NOT_ISOLATED.search(command)):
        return ()
    system = None
    with contextlib.suppress(UsageError):  # it is missing, or the build will report it
        system = read_toml(root / "pyproject.toml", "pyproject.toml").get("build-system")
    requires = system.get("requires") if isinstance(system, dict) else None
    return tuple(map(str, requires)) if isinstance(requires, list) else ()


def identify_downloads(
    requirements: tuple[str, ...],
    isolated: bool,
    interpreter: Interpreter,
    runner: StepRunner,
    workspace: Workspace,
) -> dict[str, str]:
    """Return the versions that pip would install today for these requirements of a build.

    They are part of the cache key, or a base built with last month's Cython would be compared with
    a head built with today's. If pip cannot tell, as without a network, its last answer is used.
    """
    if not requirements:
        return {}
    with workspace.entry(
        "resolvers", digest(interpreter, "pip" in interpreter.versions())
    ) as entry:
        environment, log_file = VirtualEnv(entry / "env"), entry / "resolve.log"
        if not (entry / "done").exists():
            remove_path(environment.folder)
            environment.create(interpreter, runner, log_file)
            (entry / "done").touch()
        query_key = digest(requirements, isolated, runner.pip_settings())
        last_answer, run_answer = (
            entry / f"{query_key}.json",
            workspace.scratch / f"{entry.name}-{query_key}",
        )
        if not run_answer.exists():  # both sides of a comparison get one answer
            run_answer.touch()
            options = ["--dry-run", "--retries", "1", "--report", str(run_answer)]
            options += ["--ignore-installed"] * isolated
            with contextlib.suppress(BuildError):
                environment.pip_install([*options, *requirements], runner, log_file)
                found = (
                    each["metadata"] for each in json.loads(run_answer.read_bytes())["install"]
                )
                run_answer.write_text(json.dumps({each["name"]: each["version"] for each in found}))
                last_answer.write_bytes(run_answer.read_bytes())
        with contextlib.suppress(OSError, ValueError):
            versions = json.loads(last_answer.read_bytes())
            return {f"the build requirement {name}": each for name, each in versions.items()}
    return {}
