"""Prepares what a worker starts with: its files, its environment and its memory layout."""

import json
import os
import random
import shutil
from pathlib import Path
from typing import Any

from paceline.model.sides import Side
from paceline.system.folders import digest
from paceline.system.workspace import Workspace
from paceline.worker import protocol

_PAGE = 4096
_PADDING_VARIABLE = "PACELINE_PADDING"
# JAX and TensorFlow would each take most of a GPU's memory at once, leaving the other side none.
_SHARING_A_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}


def command_line(side: Side, seed: int, workspace: Workspace) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment that start a worker, after writing its files.

    One seed gives two sides the same memory layout, and another seed gives them another.
    """
    runtime, rules = _runtime_folder(workspace), _write_import_rules(side)
    if side.remote:  # the rules, and perhaps head's benchmark files, are new since it was sent
        workspace.deliver(side.remote, runtime)
        workspace.deliver(side.remote, side.snapshot.parent, (rules, repr(side.folders)))
    rng = random.Random(seed)
    argv = [side.python, side.to_remote(runtime / "paceline/worker/main.py"), f"{seed:010d}"]
    path = os.pathsep.join(map(side.to_remote, [runtime, *side.paths]))
    env = {
        "PYTHONHASHSEED": str(rng.randrange(10**9, 2**32)),
        **_SHARING_A_GPU,
        **side.env,
        "PWD": side.to_remote(side.root),
        "PYTHONPATH": path,
        protocol.PATH_VARIABLE: path,
        "PYTHONFAULTHANDLER": "1",
        protocol.IMPORTS_VARIABLE: side.to_remote(rules),
    }
    if side.watch:
        env[protocol.WATCH_VARIABLE] = str(side.watch)
    # Bytecode goes into the private copy, once, so that no later pair spends its time compiling.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env.pop("PYTHONPYCACHEPREFIX", None)
    # These sit on the stack. Sides whose settings differ in length still start it at one offset.
    used = sum(len(os.fsencode(text)) + 9 for text in (*argv, *map("=".join, env.items())))
    env[_PADDING_VARIABLE] = "." * ((rng.randrange(_PAGE) - used) % _PAGE)
    return argv, workspace.child_environment(env)


def suite_scratch_folder(side: Side) -> Path:
    """Return the folder for the files that the side's current suite makes, such as its caches."""
    return side.snapshot.with_name(f"files-{digest(str(side.folders[side.served].path))}")


def load_arguments(side: Side, name: str) -> dict[str, Any]:
    """Return what a worker needs to know to load the file `name` of the folder that it serves."""
    folder = side.folders[side.served]
    return {
        "style": folder.files.get(name, protocol.OWN),
        "folder": side.to_remote(folder.path),
        "prefix": folder.prefix,
        "timeout": folder.timeout,
        "configured": folder.configured or bool(folder.prefix),
        "scratch": side.to_remote(suite_scratch_folder(side)),
        "packages": [] if folder.prefix else list(side.packages),
    }


def _runtime_folder(workspace: Workspace) -> Path:
    """Return a folder that gives any interpreter `import paceline`, making it if need be.

    It has only the parts that run in a worker, and none of their neighbours in site-packages.
    """
    runtime, package = workspace.scratch / "runtime", Path(protocol.__file__).parents[1]
    if not runtime.exists():
        unwanted = shutil.ignore_patterns("__pycache__")
        for part in ("worker", "suites"):
            shutil.copytree(package / part, runtime / "paceline" / part, ignore=unwanted)
        for file in ("__init__.py", "adapter.py"):
            shutil.copy(package / file, runtime / "paceline")
        shutil.copy(package / "worker/startup.py", runtime / "sitecustomize.py")
    return runtime


def _write_import_rules(side: Side) -> Path:
    """Write the file that tells a worker where it may import from, and return its path."""
    rules = json.dumps(
        {
            "checkout": str(side.checkout),
            "snapshot": side.snapshot,
            "allowed": side.allowed,
            "packages": side.packages,
            "suite_folder": side.folders[side.served].path,
            "suite_package": side.folders[side.served].package,
        },
        default=side.to_remote,
    )
    path = side.snapshot.with_name(f"imports-{digest(rules)}.json")
    if not path.exists():
        path.write_text(rules, encoding="utf-8")
    return path
