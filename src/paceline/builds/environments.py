"""A side's own virtual environment, laid over the user's.

What the user's environment has is shared, so both sides get the same version of it and nothing
large is downloaded again. What a side installs goes on top, and never into the user's.
"""

import importlib.metadata
import os
from pathlib import Path

from paceline.builds.step_runner import BuildError, Steps
from paceline.sources.packaging import parse_requirements
from paceline.system.installed_packages import distributions, importable_names, installed_versions
from paceline.system.interpreter import Interpreter
from paceline.system.platform import PYTHON_PROGRAM, SCRIPTS_FOLDER, write_launcher

# Older pip would not take these out of an isolated build, where they would hide the build's tools.
_LAYER = (
    "import os, site; "
    "'pip-build-env-' in os.environ.get('PYTHONPATH', '') or site.addsitedir({folder!a})\n"
)


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scripts = folder / SCRIPTS_FOLDER
        self.python = str(self.scripts / PYTHON_PROGRAM)

    @property
    def site(self) -> Path:
        return next(self.folder.glob("[Ll]ib/**/site-packages"))

    def create(self, under: Interpreter, steps: Steps, log: Path) -> None:
        steps.run(
            [under.executable, "-I", "-m", "venv", "--without-pip", str(self.folder)],
            log.parent,
            log,
        )
        # The name sorts last, so that the side's own path files come first.
        lines = (_LAYER.format(folder=folder) for folder in under.site_packages)
        (self.site / "zz-paceline.pth").write_text("".join(lines))
        if "pip" not in under.versions():
            steps.run([self.python, "-I", "-m", "ensurepip"], log.parent, log)
        # Or `pip` in a build command would be the user's, and install into their environment.
        for name in ("pip", "pip3"):
            write_launcher(str(self.scripts / name), [self.python, "-m", "pip"])

    def activation(self, path: str) -> dict[str, str]:
        return {"VIRTUAL_ENV": str(self.folder), "PATH": f"{self.scripts}{os.pathsep}{path}"}

    def pip_install(self, arguments: list[str], steps: Steps, log: Path) -> None:
        quiet = ["--disable-pip-version-check", "--no-input"]
        steps.run([self.python, "-m", "pip", "install", *quiet, *arguments], log.parent, log)

    def add(self, wanted: list[str], pins: dict[str, str], steps: Steps, log: Path) -> None:
        """Install at the pinned versions, letting go of the pins only if they cannot be met."""
        if not wanted:
            return
        constraints = log.with_name("pins.txt")
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
        try:
            self.pip_install(["--constraint", str(constraints), *wanted], steps, log)
        except BuildError:
            if not pins:
                raise
            self.pip_install(wanted, steps, log)

    def project_packages(self) -> dict[str, Path]:
        """Importable names of what was installed from local files: the project itself."""
        names = (name for found in self._local().values() for name in importable_names(found))
        return dict.fromkeys(names, self.site)

    def project_files(self) -> list[str]:
        """Below `site`."""
        files = (file for found in self._local().values() for file in found.files or ())
        return [str(f) for f in files if f.parts[0] != ".." and (self.site / f).is_file()]

    def has_project(self) -> bool:
        return bool(self._local())

    def dependencies(self) -> dict[str, str]:
        """The versions installed on top of the user's environment, the project's own apart."""
        local = self._local()
        return {n: v for n, v in installed_versions([str(self.site)]).items() if n not in local}

    def _local(self) -> dict[str, importlib.metadata.Distribution]:
        return {
            name: found
            for name, found in distributions([str(self.site)]).items()
            if '"file:' in (origin := found.read_text("direct_url.json") or "")
            and '"editable": true' not in origin
        }


def unmoved(
    pins: dict[str, str], base_requires: tuple[str, ...], head_requires: tuple[str, ...]
) -> dict[str, str]:
    """Base's versions, but for the dependencies whose requirement the change edits."""
    before, after = parse_requirements(base_requires), parse_requirements(head_requires)
    return {name: version for name, version in pins.items() if before.get(name) == after.get(name)}
