"""What a worker starts with: its files, its environment and its memory layout."""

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


def command_line(side: Side, seed: int, workspace: Workspace) -> tuple[list[str], dict[str, str]]:
    """One seed gives two sides the same layout; another seed gives them another."""
    runtime, rules = _runtime(workspace), _import_rules(side)
    if side.remote:  # since it was prepared, the side has got these rules, and perhaps lent files
        workspace.deliver(side.remote, runtime)
        workspace.deliver(side.remote, side.snapshot.parent, (rules, repr(side.folders)))
    draw = random.Random(seed)
    argv = [side.python, side.there(runtime / "paceline/worker/main.py"), f"{seed:010d}"]
    path = os.pathsep.join(map(side.there, [runtime, *side.paths]))
    env = {
        "PYTHONHASHSEED": str(draw.randrange(10**9, 2**32)),
        **side.env,
        "PWD": side.there(side.root),
        "PYTHONPATH": path,
        protocol.PATH_VARIABLE: path,
        "PYTHONFAULTHANDLER": "1",
        protocol.IMPORTS_VARIABLE: side.there(rules),
    }
    # Bytecode goes into the private copy, once, so that no later pair spends its time compiling.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    env.pop("PYTHONPYCACHEPREFIX", None)
    # These sit on the stack. Sides whose settings differ in length still start it at one offset.
    used = sum(len(os.fsencode(text)) + 9 for text in (*argv, *map("=".join, env.items())))
    env[_PADDING_VARIABLE] = "." * ((draw.randrange(_PAGE) - used) % _PAGE)
    return argv, workspace.child_environment(env)


def scratch_of(side: Side) -> Path:
    """For the files that a suite makes on this side."""
    return side.snapshot.with_name(f"files-{digest(str(side.folders[side.served].path))}")


def load_terms(side: Side, name: str) -> dict[str, Any]:
    """What a worker must know to load a file of the folder that it serves."""
    folder = side.folders[side.served]
    return {
        "style": folder.files.get(name, protocol.OWN),
        "folder": side.there(folder.path),
        "prefix": folder.prefix,
        "timeout": folder.timeout,
        "configured": folder.configured or bool(folder.prefix),
        "scratch": side.there(scratch_of(side)),
        "packages": [] if folder.prefix else list(side.packages),
    }


def _runtime(workspace: Workspace) -> Path:
    """A folder that gives any interpreter `import paceline`, and no other package of ours."""
    runtime, package = workspace.scratch / "runtime", Path(protocol.__file__).parents[1]
    if not runtime.exists():
        unwanted = shutil.ignore_patterns("__pycache__")
        for part in ("worker", "suites"):
            shutil.copytree(package / part, runtime / "paceline" / part, ignore=unwanted)
        for file in ("__init__.py", "adapter.py"):
            shutil.copy(package / file, runtime / "paceline")
        shutil.copy(package / "worker/startup.py", runtime / "sitecustomize.py")
    return runtime


def _import_rules(side: Side) -> Path:
    rules = json.dumps(
        {
            "checkout": str(side.checkout),
            "snapshot": side.snapshot,
            "allowed": side.allowed,
            "packages": side.packages,
            "suite_folder": side.folders[side.served].path,
            "suite_package": side.folders[side.served].package,
        },
        default=side.there,
    )
    path = side.snapshot.with_name(f"imports-{digest(rules)}.json")
    if not path.exists():
        path.write_text(rules, encoding="utf-8")
    return path
