"""A side's own virtual environment, layered on top of the user's.

The user's packages are visible in it, so both sides get the same versions and nothing large is
downloaded again. What a side installs goes into its own layer, and never into the user's.
"""

import importlib.metadata
import os
from pathlib import Path

from paceline.builds.step_runner import BuildError, StepRunner
from paceline.sources.packaging import parse_requirements
from paceline.system.installed_packages import distributions, importable_names, installed_versions
from paceline.system.interpreter import Interpreter
from paceline.system.platform import PYTHON_PROGRAM, SCRIPTS_FOLDER, write_launcher

# Adds one of the user's site folders to the import path, except in pip's isolated builds. Older
# pip would leave the folder in place there, where it would hide the build's own tools.
_PTH_LINE = (
    "import os, site; "
    "'pip-build-env-' in os.environ.get('PYTHONPATH', '') or site.addsitedir({folder!a})\n"
)


class VirtualEnv:
    """A virtual environment in `folder`, which need not exist yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scripts = folder / SCRIPTS_FOLDER
        self.python = str(self.scripts / PYTHON_PROGRAM)

    @property
    def site(self) -> Path:
        """Return the environment's site-packages folder."""
        return next(self.folder.glob("[Ll]ib/**/site-packages"))

    def create(self, user_python: Interpreter, runner: StepRunner, log_file: Path) -> None:
        """Create the environment, with pip and with access to the packages of `user_python`."""
        runner.run(
            [user_python.executable, "-I", "-m", "venv", "--without-pip", str(self.folder)],
            log_file.parent,
            log_file,
        )
        # The name sorts last, so that the side's own path files come first.
        lines = (_PTH_LINE.format(folder=folder) for folder in user_python.site_packages)
        (self.site / "zz-paceline.pth").write_text("".join(lines))
        if "pip" not in user_python.versions():
            runner.run([self.python, "-I", "-m", "ensurepip"], log_file.parent, log_file)
        # Otherwise `pip` in a build command would install into the user's environment.
        for name in ("pip", "pip3"):
            write_launcher(str(self.scripts / name), [self.python, "-m", "pip"])

    def activation_variables(self, path: str) -> dict[str, str]:
        """Return the variables that activate the environment, given the current PATH."""
        return {"VIRTUAL_ENV": str(self.folder), "PATH": f"{self.scripts}{os.pathsep}{path}"}

    def pip_install(self, arguments: list[str], runner: StepRunner, log_file: Path) -> None:
        """Run `pip install` in this environment with these arguments."""
        quiet = ["--disable-pip-version-check", "--no-input"]
        runner.run(
            [self.python, "-m", "pip", "install", *quiet, *arguments], log_file.parent, log_file
        )

    def install_pinned(
        self, wanted: list[str], pins: dict[str, str], runner: StepRunner, log_file: Path
    ) -> None:
        """Install `wanted` at the pinned versions, or without the pins if they cannot be met."""
        if not wanted:
            return
        constraints = log_file.with_name("pins.txt")
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
        try:
            self.pip_install(["--constraint", str(constraints), *wanted], runner, log_file)
        except BuildError:
            if not pins:
                raise
            self.pip_install(wanted, runner, log_file)

    def project_packages(self) -> dict[str, Path]:
        """Map each importable name of the project itself to the site-packages folder."""
        names = (
            name
            for found in self._project_distributions().values()
            for name in importable_names(found)
        )
        return dict.fromkeys(names, self.site)

    def project_files(self) -> list[str]:
        """Return the project's installed files, relative to the site-packages folder."""
        files = (
            file for found in self._project_distributions().values() for file in found.files or ()
        )
        return [str(f) for f in files if f.parts[0] != ".." and (self.site / f).is_file()]

    def has_project(self) -> bool:
        """Return whether the project itself is installed here."""
        return bool(self._project_distributions())

    def dependencies(self) -> dict[str, str]:
        """Return the version of each package installed in this layer, other than the project."""
        local = self._project_distributions()
        return {n: v for n, v in installed_versions([str(self.site)]).items() if n not in local}

    def _project_distributions(self) -> dict[str, importlib.metadata.Distribution]:
        """Return the distributions that were installed from local files, and not as editable."""
        return {
            name: found
            for name, found in distributions([str(self.site)]).items()
            if '"file:' in (origin := found.read_text("direct_url.json") or "")
            and '"editable": true' not in origin
        }


def unchanged_pins(
    pins: dict[str, str], base_requires: tuple[str, ...], head_requires: tuple[str, ...]
) -> dict[str, str]:
    """Return the pins of those dependencies whose requirement is the same on both sides."""
    before, after = parse_requirements(base_requires), parse_requirements(head_requires)
    return {name: version for name, version in pins.items() if before.get(name) == after.get(name)}
