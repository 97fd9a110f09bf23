"""Builds a side on this machine for a device, and unpacks it so that the device needs no pip."""

import importlib.metadata
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from paceline.builds.builder import Builder, FinishedBuild
from paceline.builds.cache_keys import BuildRequest
from paceline.builds.environments import VirtualEnv
from paceline.builds.step_runner import BuildError
from paceline.model.progress import Progress
from paceline.system.folders import copy_over, files_below, remove_path
from paceline.system.hardware import binary_format
from paceline.system.interpreter import choose_interpreter
from paceline.system.platform import write_launcher
from paceline.system.workspace import Workspace

_FOR_PYTHON = re.compile(r"\.cpython-(\d)(\d+)[^/]*\.so$")
_IN_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
_SCRIPT = re.compile(r"^[^/]+\.data/scripts/([^/]+)$")


def build_for_device(
    request: BuildRequest, workspace: Workspace, progress: Progress
) -> FinishedBuild:
    """Build a side here, and check that its binaries suit the device.

    Its environment holds only the project, because the device supplies the dependencies.
    """
    tree = request.tree
    local_python = choose_interpreter(None, tree.config.python, tree.checkout / tree.prefix)
    local_request = BuildRequest(
        tree, request.build, local_python, request.env, True, request.interpreter.target
    )
    builder, sources = Builder(local_request, workspace, progress), set(tree.contents)
    environment = VirtualEnv(tree.snapshot.with_name("env"))
    remove_path(environment.folder)
    for folder in (environment.folder / "lib/site-packages", environment.scripts):
        folder.mkdir(parents=True)
    with workspace.job.local_machine_locked(progress):
        if request.build.in_place:
            built = builder.build(None)
            copy_over(built.environment.site, built.environment.project_files(), environment.site)
            built = structs.replace(built, environment=environment)
        else:
            built = builder.build_without_installing(environment)
            assert built.wheel is not None
            _unpack_wheel(built.wheel, environment)
    _write_scripts(environment, request.interpreter.executable)
    products = [tree.snapshot / name for name in files_below(tree.snapshot) if name not in sources]
    products += [environment.folder / name for name in files_below(environment.folder)]
    _check_binaries_suit_device(products, request)
    return built


def _unpack_wheel(wheel: Path, environment: VirtualEnv) -> None:
    """Unpack a wheel's modules and scripts into the environment, as an installer would."""
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.infolist():
            script = _SCRIPT.match(entry.filename)
            entry.filename = script[1] if script else _IN_DATA.sub("", entry.filename)
            if entry.filename and not entry.is_dir():
                path = archive.extract(entry, environment.scripts if script else environment.site)
                Path(path).chmod(0o755 if script or entry.external_attr >> 16 & 0o100 else 0o644)
    # Write the records that an installer would, since the project's packages are found by them.
    record = "".join(f'"{name}",,\n' for name in files_below(environment.site))
    for info in environment.site.glob("*.dist-info"):
        (info / "RECORD").write_text(record, encoding="utf-8")
        (info / "direct_url.json").write_text('{"url": "file:///", "archive_info": {}}')


def _write_scripts(environment: VirtualEnv, python: str) -> None:
    """Make the project's scripts and console entry points start the device's `python`."""
    for script in environment.scripts.iterdir():
        if (content := script.read_bytes()).startswith(b"#!python"):
            script.write_bytes(f"#!{python}\n".encode() + content.partition(b"\n")[2])
    for found in importlib.metadata.distributions(path=[str(environment.site)]):
        for entry in found.entry_points.select(group="console_scripts"):
            code = f"import sys, {entry.module}; sys.exit({entry.module}.{entry.attr}())"
            write_launcher(str(environment.scripts / Path(entry.name).name), [python, "-c", code])


def _check_binaries_suit_device(products: Iterable[Path], request: BuildRequest) -> None:
    """Raise `BuildError` if the binaries are for another processor or Python than the device's.

    The binaries are read, because a cross-compiled wheel is often named for the machine that made
    it. One suitable binary is enough, because a cross build also makes tools for its own use.
    """
    device, title = request.interpreter.device, request.tree.title
    assert device is not None
    formats = {path: found for path in products if (found := binary_format(path))}
    if formats and device.binary_format and device.binary_format not in formats.values():
        raise BuildError(
            f"{title} was built for {min(formats.values())}, but the device is "
            f"{device.binary_format}; cross-compile it with build.command, get its wheel with "
            'build.fetch, or install it there and set build.mode = "installed"'
        )
    pythons = {".".join(m.groups()) for path in formats if (m := _FOR_PYTHON.search(path.name))}
    wanted = ".".join(request.interpreter.version.split(".")[:2])
    if pythons and wanted not in pythons:
        raise BuildError(
            f"{title} was built for Python {min(pythons)}, but the device has {wanted}; set "
            f"`python` in the config to a Python {wanted} on this machine, which then builds it"
        )
