"""Builds a side, or finds that the same build was made before."""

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
from paceline.builds.cache_keys import Conditions, Recipe
from paceline.builds.environments import Environment, unmoved
from paceline.builds.step_runner import BuildError, Steps
from paceline.builds.variables import build_environment
from paceline.config.settings import fill
from paceline.model.progress import Progress
from paceline.sources import git
from paceline.sources.checkouts import attach_history
from paceline.system.folders import (
    Contents,
    copy_over,
    digest,
    file_digest,
    files_below,
    remove,
    synchronise,
)
from paceline.system.platform import quote
from paceline.system.workspace import Workspace

_DEFAULT_COMMAND = "{python} -m pip wheel --no-deps --no-input --wheel-dir {wheel_dir} ."


class Built(Struct, frozen=True):
    environment: Environment
    requires: tuple[str, ...]
    wheel: Path | None = None
    fetched: bool = False


class Builder:
    def __init__(self, recipe: Recipe, workspace: Workspace, progress: Progress) -> None:
        self._recipe, self._tree, self._build = recipe, recipe.tree, recipe.build
        self._workspace = workspace
        self._progress = progress
        env = build_environment(git.environment(), recipe.env, recipe.build)
        path = (os.path.dirname(recipe.interpreter.executable), env.get("PATH"))
        env["PATH"] = os.pathsep.join(filter(None, path))
        env["GIT_CEILING_DIRECTORIES"] = str(workspace.cache)
        self._path = env["PATH"]
        self._steps = Steps(workspace, self._tree.title, env, self._build.timeout)
        self._outer = (recipe.interpreter, recipe.interpreter.versions())
        self._sources = cache_keys.sources_key(recipe)
        self._local_conditions = cache_keys.read_conditions(recipe, env, workspace)

    @functools.cached_property
    def _conditions(self) -> Conditions:
        """Worked out on demand, since a fetched wheel needs no build tools."""
        downloads = cache_keys.read_downloads(self._recipe, self._steps, self._workspace)
        return self._local_conditions | downloads

    def build(self, base: Built | None) -> Built:
        """`base` is the other side's build, whose dependency versions this one keeps."""
        if self._build.in_place:
            return self._build_in_place(base)
        wheel, fetched = self._wheel()
        requires = _requirements_of(wheel)
        pins = _pins(base, requires)
        settings = (self._build.requirements, self._recipe.with_dependencies, self._outer)
        key = digest(wheel.parent.parent.name, settings)
        if base is not None and base.environment.folder.parent.name == key:
            return base
        key = digest(key, pins) if pins else key
        with self._workspace.entry("environments", key) as entry:
            environment, log = Environment(entry / "env"), entry / "build.log"
            if not (entry / "done").exists():
                self._progress.stage(f"Installing {self._tree.title}")
                self._create(environment, log)
                alone = ["--no-deps", "--ignore-installed", str(wheel)]
                environment.pip_install(alone, self._steps, log)
                self._add_requirements(environment, requires, pins, log)
                (entry / "done").touch()
        return Built(environment, requires, wheel, fetched)

    def wheel_for(self, environment: Environment) -> Built:
        """Not installed there, which is for the caller to do."""
        wheel, fetched = self._wheel()
        return Built(environment, _requirements_of(wheel), wheel, fetched)

    def _wheel(self) -> tuple[Path, bool]:
        fetched = self._fetched_wheel()
        return fetched or self._built_wheel(), fetched is not None

    def _announce_build(self) -> None:
        changed = cache_keys.record_conditions(self._sources, self._conditions, self._workspace)
        self._progress.stage(f"Building {self._tree.title}{cache_keys.reason_to_rebuild(changed)}")

    def _create(self, environment: Environment, log: Path) -> None:
        remove(environment.folder)
        environment.create(self._recipe.interpreter, self._steps, log)

    def _add_requirements(
        self, environment: Environment, requires: tuple[str, ...], pins: dict[str, str], log: Path
    ) -> None:
        if self._recipe.with_dependencies:
            environment.add([*requires, *self._build.requirements], pins, self._steps, log)

    def _fetched_wheel(self) -> Path | None:
        fetch, commit = self._build.fetch, self._tree.commit
        edits = (cache_keys.is_source(name, self._recipe) for name in self._tree.uncommitted)
        if fetch is None or commit is None or any(edits):
            return None
        key = digest(fetch, commit, self._tree.prefix, self._local_conditions)
        with self._workspace.entry("wheels", key) as entry:
            if not (entry / "done").exists():
                self._progress.stage(f"Fetching the wheel of {self._tree.title}")
                try:
                    self._make_wheel(fetch, self._tree.root, entry, None)
                except BuildError:
                    self._progress.stage(f"No wheel came; the output is in {entry / 'build.log'}")
                    return None
            return next(entry.glob("wheel/*.whl"))

    def _built_wheel(self) -> Path:
        with self._workspace.entry("wheels", digest(self._sources, self._conditions)) as entry:
            if (entry / "done").exists():
                self._progress.stage(f"Using the cached build of {self._tree.title}")
            else:
                self._announce_build()
                with self._wheel_workshop() as workshop:
                    tools, log = Environment(workshop / "env"), entry / "build.log"
                    if not (workshop / "done").exists():
                        self._create(tools, log)
                        if self._build.command:
                            self._add_requirements(tools, (), {}, log)
                        (workshop / "done").touch()
                    with self._laid_out(workshop) as root:
                        self._make_wheel(self._wheel_command(), root, entry, tools)
            return next(entry.glob("wheel/*.whl"))

    def _wheel_command(self) -> str:
        # Before 23.1, pip runs a lone setup.py even where `wheel` is missing, and fails.
        has_tools = {"setuptools", "wheel"} <= self._outer[1].keys()
        return self._build.command or _DEFAULT_COMMAND + " --use-pep517" * (not has_tools)

    @contextlib.contextmanager
    def _wheel_workshop(self) -> Iterator[Path]:
        """Both sides build at one path, so equal sources give equal binaries."""
        if self._build.incremental:
            key = digest(str(self._tree.checkout), self._tree.prefix, self._conditions, self._outer)
            with self._workspace.entry("workshops", key) as workshop:
                yield workshop
        else:
            workshop = self._workspace.scratch / "workshop"
            remove(workshop)  # a build that failed leaves its objects
            workshop.mkdir()
            yield workshop
            remove(workshop)

    def _make_wheel(self, template: str, cwd: Path, entry: Path, tools: Environment | None) -> None:
        folder, log = entry / "wheel", entry / "build.log"
        remove(folder)
        folder.mkdir()
        self._run(template, cwd, log, tools, wheel_dir=str(folder))
        wheels = list(folder.glob("*.whl"))
        if len(wheels) != 1 or not zipfile.is_zipfile(wheels[0]):
            raise self._steps.error(f"`{template}` must leave one wheel in {{wheel_dir}}", log)
        (entry / "done").touch()

    def _build_in_place(self, base: Built | None) -> Built:
        """Run a command that leaves its products in the tree, or installs them itself."""
        requires = self._tree.facts.requirements or ()
        pins = _pins(base, requires)
        setup = digest(requires, pins, self._recipe.with_dependencies, self._outer)
        stamp = digest(self._sources, self._conditions, setup)
        if self._build.incremental:
            # Products may point back into the workshop, so each side keeps one, for the whole run.
            # Each device has its own, since jobs for different ones do not take turns.
            place = (str(self._tree.checkout), self._tree.prefix, self._recipe.target)
            key = digest(place, self._conditions, self._tree.role, setup)
            workshop = self._workspace.hold("workshops", key)
            return self._build_in(workshop, stamp, requires, pins)
        with self._workspace.entry("workshops", stamp) as workshop:
            return self._build_in(workshop, stamp, requires, pins)

    def _build_in(
        self, workshop: Path, stamp: str, requires: tuple[str, ...], pins: dict[str, str]
    ) -> Built:
        environment, log, done = (
            Environment(workshop / "env"),
            workshop / "build.log",
            workshop / "done",
        )
        if done.exists() and done.read_text() == stamp:
            self._progress.stage(f"Using the cached build of {self._tree.title}")
        else:
            self._announce_build()
            if not done.exists():
                self._create(environment, log)
                self._add_requirements(environment, requires, pins, log)
            done.write_text("")
            with self._laid_out(workshop) as root:
                self._run(self._build.command or "", root, log, environment)
            done.write_text(stamp)
        copy_over(workshop / "tree", _products(workshop), self._tree.snapshot)
        return Built(environment, requires)

    @contextlib.contextmanager
    def _laid_out(self, workshop: Path) -> Iterator[Path]:
        """Bring the workshop's sources up to date, for one build."""
        tree, record = workshop / "tree", workshop / "sources.json"
        previous = _recorded_sources(workshop)
        if previous:
            # Some build tools compare whole seconds, and would take a new source for an old one.
            time.sleep(min(1.1, max(0.0, record.stat().st_mtime + 1.1 - time.time())))
        record.write_bytes(msgspec.json.encode({**previous, **self._tree.contents}))
        synchronise(self._tree.snapshot, self._tree.contents, tree, previous)
        if self._tree.commit is not None:
            attach_history(git.Git(self._tree.checkout), self._tree.commit, tree)
        try:
            yield tree / self._tree.prefix
        finally:
            record.write_bytes(msgspec.json.encode(self._tree.contents))

    def _run(
        self, template: str, cwd: Path, log: Path, tools: Environment | None, **names: str
    ) -> None:
        interpreter = self._recipe.interpreter
        names["python"] = tools.python if tools else interpreter.executable
        names["commit"] = self._tree.commit or ""
        command = fill(template, {name: quote(value) for name, value in names.items()})
        self._steps.run(command, cwd, log, tools.activation(self._path) if tools else None)


def _pins(base: Built | None, requires: tuple[str, ...]) -> dict[str, str]:
    return unmoved(base.environment.dependencies(), base.requires, requires) if base else {}


def _requirements_of(wheel: Path) -> tuple[str, ...]:
    with zipfile.ZipFile(wheel) as archive:
        names = [
            n for n in archive.namelist() if n.endswith(".dist-info/METADATA") and n.count("/") == 1
        ]
        metadata = email.message_from_bytes(archive.read(names[0]) if names else b"")
    return tuple(line for line in metadata.get_all("Requires-Dist", []) if "extra ==" not in line)


def _recorded_sources(workshop: Path) -> Contents:
    record = workshop / "sources.json"
    return msgspec.json.decode(record.read_bytes(), type=Contents) if record.exists() else {}


def _products(workshop: Path) -> list[str]:
    """The files that the build made or changed."""
    tree, sources = workshop / "tree", _recorded_sources(workshop)
    return [
        name
        for name in files_below(tree)
        if name not in sources or sources[name] != file_digest(tree / name)
    ]
