"""Builds one side of a comparison, or reuses an identical build from the cache."""

import contextlib
import email
import functools
import os
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from paceline.builds import cache_keys
from paceline.builds.build_isolation import BuildIsolation
from paceline.builds.cache_keys import BuildRequest, Conditions
from paceline.builds.durations import timed_step
from paceline.builds.environments import VirtualEnv, unchanged_pins
from paceline.builds.step_runner import BuildError, StepRunner
from paceline.builds.variables import build_environment
from paceline.builds.wrappers import WRAPPERS_FOLDER, wrapped_compilers
from paceline.config.commands import fill_placeholders
from paceline.model.progress import Progress
from paceline.sources import git
from paceline.sources.checkouts import attach_history
from paceline.system.folders import (
    Contents,
    copy_over,
    digest,
    file_digest,
    files_below,
    remove_path,
    synchronise,
)
from paceline.system.platform import quote
from paceline.system.workspace import Workspace

# Without -v, pip keeps the output of the build to itself until that has failed.
_WHEEL_ARGUMENTS = "wheel -v --no-deps --no-input --wheel-dir {wheel_dir} ."
_DEFAULT_COMMAND = "{python} -m pip " + _WHEEL_ARGUMENTS
_COMMAND_IN_KEPT_ENVIRONMENT = (
    "{python} -m pip --python {build_python} " + _WHEEL_ARGUMENTS + " --no-build-isolation"
)
_BUILD_DIRS = "workshops"  # the cache's folder for build directories


class FinishedBuild(Struct, frozen=True):
    """The result of building a side: its virtual environment and, usually, its wheel."""

    environment: VirtualEnv
    requires: tuple[str, ...]  # the project's own requirements
    wheel: Path | None = None  # None for a build in place
    fetched: bool = False  # whether build.fetch supplied the wheel


class Builder:
    """Builds one side as a wheel or in place, and caches each product by what went into it."""

    def __init__(self, request: BuildRequest, workspace: Workspace, progress: Progress) -> None:
        self._request, self._tree, self._build = request, request.tree, request.build
        self._workspace = workspace
        self._progress = progress
        env = build_environment(git.environment_without_repository(), request.env, request.build)
        path = (os.path.dirname(request.interpreter.executable), env.get("PATH"))
        env["PATH"] = os.pathsep.join(filter(None, path))
        env["GIT_CEILING_DIRECTORIES"] = str(workspace.cache)
        self._env, self._path = env, env["PATH"]
        self._runner = StepRunner(workspace, self._tree.title, env, self._build.timeout)
        progress.step(f"Looking for a cached build of {self._tree.title}")
        self._base_environment = (request.interpreter, request.interpreter.versions())
        self._sources_key = cache_keys.sources_key(request)
        self._local_conditions = cache_keys.read_conditions(request, env, workspace)

    @functools.cached_property
    def _conditions(self) -> Conditions:
        """Return everything besides the sources that the build depends on.

        This is computed on demand, because a fetched wheel needs no build tools.
        """
        downloads = cache_keys.read_downloads(self._request, self._runner, self._workspace)
        return self._local_conditions | downloads

    def build(self, base: FinishedBuild | None) -> FinishedBuild:
        """Build the side and install it into a virtual environment of its own.

        `base` is the other side's build. This one keeps its dependency versions where it can.
        """
        if self._build.in_place:
            return self._build_in_place(base)
        wheel, fetched = self._fetch_or_build_wheel()
        requires = _wheel_requirements(wheel)
        pins = _versions_to_keep(base, requires)
        settings = (
            self._build.requirements,
            self._request.with_dependencies,
            self._base_environment,
        )
        key = digest(wheel.parent.parent.name, settings)
        if base is not None and base.environment.folder.parent.name == key:
            return base
        key = digest(key, pins) if pins else key
        with self._workspace.entry("environments", key) as entry:
            environment, log_file = VirtualEnv(entry / "env"), entry / "build.log"
            if not (entry / "done").exists():
                self._progress.stage(f"Installing {self._tree.title}")
                with timed_step("Installing", self._tree, self._workspace):
                    self._recreate_environment(environment, log_file)
                    alone = ["--no-deps", "--ignore-installed", str(wheel)]
                    environment.pip_install(alone, self._runner, log_file)
                    self._install_requirements(environment, requires, pins, log_file)
                (entry / "done").touch()
        return FinishedBuild(environment, requires, wheel, fetched)

    def build_without_installing(self, environment: VirtualEnv) -> FinishedBuild:
        """Fetch or build the wheel, and leave it to the caller to put it into `environment`."""
        wheel, fetched = self._fetch_or_build_wheel()
        return FinishedBuild(environment, _wheel_requirements(wheel), wheel, fetched)

    def _fetch_or_build_wheel(self) -> tuple[Path, bool]:
        """Return the side's wheel, and whether it was fetched rather than built."""
        fetched = self._fetch_wheel()
        return fetched or self._build_wheel(), fetched is not None

    def _announced_build(self) -> contextlib.AbstractContextManager[None]:
        """Report a build's progress and, if these sources were built before, what changed."""
        changed = cache_keys.record_conditions(self._sources_key, self._conditions, self._workspace)
        self._progress.stage(f"Building {self._tree.title}{cache_keys.reason_to_rebuild(changed)}")
        return timed_step("Building", self._tree, self._workspace)

    def _recreate_environment(self, environment: VirtualEnv, log_file: Path) -> None:
        remove_path(environment.folder)
        environment.create(self._request.interpreter, self._runner, log_file)

    def _install_requirements(
        self,
        environment: VirtualEnv,
        requires: tuple[str, ...],
        pins: dict[str, str],
        log_file: Path,
    ) -> None:
        """Install the project's and the config's requirements, unless environments are compared."""
        if self._request.with_dependencies:
            environment.install_pinned(
                [*requires, *self._build.requirements], pins, self._runner, log_file
            )

    def _fetch_wheel(self) -> Path | None:
        """Return the wheel that `build.fetch` gives for this commit, from the cache if possible.

        Return None if there is no such command, the sources have uncommitted edits, or it fails.
        """
        fetch, commit = self._build.fetch, self._tree.commit
        edits = (cache_keys.affects_build(name, self._request) for name in self._tree.uncommitted)
        if fetch is None or commit is None or any(edits):
            return None
        key = digest(fetch, commit, self._tree.prefix, self._local_conditions)
        with self._workspace.entry("wheels", key) as entry:
            if not (entry / "done").exists():
                self._progress.stage(f"Fetching the wheel of {self._tree.title}")
                try:
                    python = self._request.interpreter.executable
                    with timed_step("Fetching the wheel of", self._tree, self._workspace):
                        self._run_wheel_command(fetch, self._tree.root, entry, {}, python=python)
                except BuildError:
                    self._progress.stage(
                        f"build.fetch gave no wheel, so it is built here. See {entry / 'build.log'}"
                    )
                    return None
            return next(entry.glob("wheel/*.whl"))

    def _build_wheel(self) -> Path:
        """Return the wheel of these sources from the cache, building it first if it is missing."""
        with self._workspace.entry("wheels", digest(self._sources_key, self._conditions)) as entry:
            if (entry / "done").exists():
                self._progress.stage(f"Using the cached build of {self._tree.title}")
            else:
                with self._announced_build(), self._wheel_build_dir() as build_dir:
                    tools, log_file = VirtualEnv(build_dir / "env"), entry / "build.log"
                    if not (build_dir / "done").exists():
                        self._recreate_environment(tools, log_file)
                        if self._build.command:
                            self._install_requirements(tools, (), {}, log_file)
                        (build_dir / "done").touch()
                    with self._updated_sources(build_dir) as root:
                        self._make_wheel(build_dir, root, entry, tools)
            return next(entry.glob("wheel/*.whl"))

    def _make_wheel(self, build_dir: Path, root: Path, entry: Path, tools: VirtualEnv) -> None:
        """Build the project in `root`, and leave its wheel in the cache entry."""
        command, names, isolated = self._wheel_command(), {"python": tools.python}, None
        with contextlib.ExitStack() as held:
            if not self._build.command:
                isolation = BuildIsolation(
                    self._request, self._conditions, root, tools, self._runner, self._workspace
                )
                isolated = held.enter_context(
                    isolation.environment(self._path, entry / "build.log")
                )
                if isolated:
                    command = _COMMAND_IN_KEPT_ENVIRONMENT + isolation.fixed_build_folder()
                    names["build_python"] = isolated.python
            env = held.enter_context(self._build_variables(build_dir, tools, isolated))
            self._run_wheel_command(command, root, entry, env, **names)

    @contextlib.contextmanager
    def _build_variables(
        self, build_dir: Path, tools: VirtualEnv, isolated: VirtualEnv | None = None
    ) -> Iterator[dict[str, str]]:
        """Yield the variables that activate the build's environment and its compiler wrappers."""
        active = tools.activation_variables(self._path)
        if isolated:
            active = isolated.activation_variables(active["PATH"])
        env = self._env | active
        with wrapped_compilers(
            self._request, self._conditions, env, build_dir, isolated, self._workspace
        ) as wrapping:
            yield active | wrapping

    def _wheel_command(self) -> str:
        """Return the config's build command, or else the default `pip wheel` command."""
        # Before 23.1, pip runs a lone setup.py even where `wheel` is missing, and fails.
        has_tools = {"setuptools", "wheel"} <= self._base_environment[1].keys()
        return self._build.command or _DEFAULT_COMMAND + " --use-pep517" * (not has_tools)

    @contextlib.contextmanager
    def _wheel_build_dir(self) -> Iterator[Path]:
        """Yield the directory to build a wheel in, whose files only incremental builds keep.

        All commits build at the same path, so that equal sources give equal binaries.
        """
        if self._build.incremental:
            key = digest(
                str(self._tree.checkout),
                self._tree.prefix,
                self._conditions,
                self._base_environment,
            )
            with self._workspace.entry(_BUILD_DIRS, key) as build_dir:
                yield build_dir
        else:
            key = digest(self._tree.packaging.name, self._tree.prefix)
            with self._workspace.entry(_BUILD_DIRS, key) as build_dir:
                _clear_build_dir(build_dir)  # a build that was killed leaves its files
                try:
                    yield build_dir
                finally:
                    _clear_build_dir(build_dir)

    def _run_wheel_command(
        self, template: str, cwd: Path, entry: Path, env: dict[str, str], **names: str
    ) -> None:
        """Run a command that must leave exactly one wheel in the cache entry, and mark it done."""
        folder, log_file = entry / "wheel", entry / "build.log"
        remove_path(folder)
        folder.mkdir()
        self._run_command(template, cwd, log_file, env, wheel_dir=str(folder), **names)
        wheels = list(folder.glob("*.whl"))
        if len(wheels) != 1 or not zipfile.is_zipfile(wheels[0]):
            raise self._runner.error(
                f"`{template}` must leave one wheel in {{wheel_dir}}", log_file
            )
        (entry / "done").touch()

    def _build_in_place(self, base: FinishedBuild | None) -> FinishedBuild:
        """Run a build command that leaves its products in the tree, or installs them itself."""
        requires = self._tree.packaging.requirements or ()
        pins = _versions_to_keep(base, requires)
        setup = digest(requires, pins, self._request.with_dependencies, self._base_environment)
        stamp = digest(self._sources_key, self._conditions, setup)
        if self._build.incremental:
            # Built files may refer to the build directory, so each side keeps its own until the
            # run ends. So does each device, as jobs for different devices can run at once.
            place = (str(self._tree.checkout), self._tree.prefix, self._request.target)
            key = digest(place, self._conditions, self._tree.role, setup)
            build_dir = self._workspace.hold_entry(_BUILD_DIRS, key)
            return self._build_in_directory(build_dir, stamp, requires, pins)
        with self._workspace.entry(_BUILD_DIRS, stamp) as build_dir:
            return self._build_in_directory(build_dir, stamp, requires, pins)

    def _build_in_directory(
        self, build_dir: Path, stamp: str, requires: tuple[str, ...], pins: dict[str, str]
    ) -> FinishedBuild:
        """Build in `build_dir`, and copy the files that this made into the side's tree.

        The command is skipped if the directory's last build had the same `stamp`.
        """
        environment, log_file, done = (
            VirtualEnv(build_dir / "env"),
            build_dir / "build.log",
            build_dir / "done",
        )
        if done.exists() and done.read_text() == stamp:
            self._progress.stage(f"Using the cached build of {self._tree.title}")
        else:
            with self._announced_build():
                if not done.exists():
                    self._recreate_environment(environment, log_file)
                    self._install_requirements(environment, requires, pins, log_file)
                done.write_text("")
                with (
                    self._updated_sources(build_dir) as root,
                    self._build_variables(build_dir, environment) as env,
                ):
                    command = self._build.command or ""
                    self._run_command(command, root, log_file, env, python=environment.python)
            done.write_text(stamp)
        copy_over(build_dir / "tree", _built_files(build_dir), self._tree.snapshot)
        return FinishedBuild(environment, requires)

    @contextlib.contextmanager
    def _updated_sources(self, build_dir: Path) -> Iterator[Path]:
        """Bring the sources in `build_dir` up to date, and yield the project's root there."""
        tree, record = build_dir / "tree", build_dir / "sources.json"
        previous = _recorded_sources(build_dir)
        if previous:
            # Some build tools compare whole seconds, and would miss an edit in the same second.
            time.sleep(min(1.1, max(0.0, record.stat().st_mtime + 1.1 - time.time())))
        record.write_bytes(msgspec.json.encode({**previous, **self._tree.contents}))
        synchronise(self._tree.snapshot, self._tree.contents, tree, previous)
        if self._tree.commit is not None:
            attach_history(git.Git(self._tree.checkout), self._tree.commit, tree)
        try:
            yield tree / self._tree.prefix
        finally:
            record.write_bytes(msgspec.json.encode(self._tree.contents))

    def _run_command(
        self, template: str, cwd: Path, log_file: Path, env: dict[str, str], **names: str
    ) -> None:
        """Fill in the placeholders of a command, and run it with the further variables `env`."""
        names["commit"] = self._tree.commit or ""
        command = fill_placeholders(template, {name: quote(value) for name, value in names.items()})
        self._runner.run(command, cwd, log_file, env)


def _clear_build_dir(build_dir: Path) -> None:
    """Empty a build directory, apart from the wrappers, to which a built project may refer."""
    for path in build_dir.iterdir():
        if path.name != WRAPPERS_FOLDER:
            remove_path(path)


def _versions_to_keep(base: FinishedBuild | None, requires: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of base's dependencies that this side should install too."""
    return unchanged_pins(base.environment.dependencies(), base.requires, requires) if base else {}


def _wheel_requirements(wheel: Path) -> tuple[str, ...]:
    """Return the requirements in a wheel's metadata, without those of its extras."""
    with zipfile.ZipFile(wheel) as archive:
        names = [
            n for n in archive.namelist() if n.endswith(".dist-info/METADATA") and n.count("/") == 1
        ]
        metadata = email.message_from_bytes(archive.read(names[0]) if names else b"")
    return tuple(line for line in metadata.get_all("Requires-Dist", []) if "extra ==" not in line)


def _recorded_sources(build_dir: Path) -> Contents:
    """Return the source files that were last copied into a build directory."""
    record = build_dir / "sources.json"
    return msgspec.json.decode(record.read_bytes(), type=Contents) if record.exists() else {}


def _built_files(build_dir: Path) -> list[str]:
    """Return the files that the build made or changed in a build directory."""
    tree, sources = build_dir / "tree", _recorded_sources(build_dir)
    return [
        name
        for name in files_below(tree)
        if name not in sources or sources[name] != file_digest(tree / name)
    ]
