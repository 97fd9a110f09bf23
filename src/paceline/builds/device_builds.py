"""Builds for a device: made here, checked against it, and laid out so that it needs no pip."""

import importlib.metadata
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from paceline.builds.builder import Builder, Built
from paceline.builds.cache_keys import Recipe
from paceline.builds.environments import Environment
from paceline.builds.step_runner import BuildError
from paceline.model.progress import Progress
from paceline.system.folders import copy_over, files_below, remove
from paceline.system.hardware import binary_format
from paceline.system.interpreter import choose_interpreter
from paceline.system.platform import write_launcher
from paceline.system.workspace import Workspace

_FOR_PYTHON = re.compile(r"\.cpython-(\d)(\d+)[^/]*\.so$")
_IN_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
_SCRIPT = re.compile(r"^[^/]+\.data/scripts/([^/]+)$")


def build_for_device(recipe: Recipe, workspace: Workspace, progress: Progress) -> Built:
    """Its environment holds the project alone, since the dependencies are the device's."""
    tree = recipe.tree
    here = choose_interpreter(None, tree.config.python, tree.checkout / tree.prefix)
    ours = Recipe(tree, recipe.build, here, recipe.env, True, recipe.interpreter.target)
    builder, sources = Builder(ours, workspace, progress), set(tree.contents)
    environment = Environment(tree.snapshot.with_name("env"))
    remove(environment.folder)
    for folder in (environment.folder / "lib/site-packages", environment.scripts):
        folder.mkdir(parents=True)
    with workspace.job.turn_here(progress):
        if recipe.build.in_place:
            built = builder.build(None)
            copy_over(built.environment.site, built.environment.project_files(), environment.site)
            built = structs.replace(built, environment=environment)
        else:
            built = builder.wheel_for(environment)
            assert built.wheel is not None
            _unpack(built.wheel, environment)
    _write_scripts(environment, recipe.interpreter.executable)
    products = [tree.snapshot / name for name in files_below(tree.snapshot) if name not in sources]
    products += [environment.folder / name for name in files_below(environment.folder)]
    _refuse_foreign(products, recipe)
    return built


def _unpack(wheel: Path, environment: Environment) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            script = _SCRIPT.match(entry.filename)
            entry.filename = script[1] if script else _IN_DATA.sub("", entry.filename)
            if entry.filename and not entry.is_dir():
                path = archive.extract(entry, environment.scripts if script else environment.site)
                Path(path).chmod(0o755 if script or entry.external_attr >> 16 & 0o100 else 0o644)
    # What an installer would record, by which the project's packages are known.
    record = "".join(f'"{name}",,\n' for name in files_below(environment.site))
    for info in environment.site.glob("*.dist-info"):
        (info / "RECORD").write_text(record, encoding="utf-8")
        (info / "direct_url.json").write_text('{"url": "file:///", "archive_info": {}}')


def _write_scripts(environment: Environment, python: str) -> None:
    for script in environment.scripts.iterdir():
        if (content := script.read_bytes()).startswith(b"#!python"):
            script.write_bytes(f"#!{python}\n".encode() + content.partition(b"\n")[2])
    for found in importlib.metadata.distributions(path=[str(environment.site)]):
        for entry in found.entry_points.select(group="console_scripts"):
            code = f"import sys, {entry.module}; sys.exit({entry.module}.{entry.attr}())"
            write_launcher(str(environment.scripts / Path(entry.name).name), [python, "-c", code])


def _refuse_foreign(products: Iterable[Path], recipe: Recipe) -> None:
    """By the binaries, since a cross-compiled wheel is often named for the machine that made it.

    One that fits is enough: a cross build also makes tools for its own use.
    """
    device, title = recipe.interpreter.device, recipe.tree.title
    assert device is not None
    formats = {path: found for path in products if (found := binary_format(path))}
    if formats and device.binary_format and device.binary_format not in formats.values():
        raise BuildError(
            f"{title} was built for {min(formats.values())}, but the device is "
            f"{device.binary_format}; cross-compile it with build.command, get its wheel with "
            'build.fetch, or install it there and set build.mode = "installed"'
        )
    pythons = {".".join(m.groups()) for path in formats if (m := _FOR_PYTHON.search(path.name))}
    wanted = ".".join(recipe.interpreter.version.split(".")[:2])
    if pythons and wanted not in pythons:
        raise BuildError(
            f"{title} was built for Python {min(pythons)}, but the device has {wanted}; set "
            f"`python` in the config to a Python {wanted} on this machine, which then builds it"
        )
