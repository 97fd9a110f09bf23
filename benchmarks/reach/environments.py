"""Virtual environments, made on first use and kept."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from .paths import STATE
from .processes import execute

PEER_NUMPY = "2.3.5"
REQUIREMENTS = {
    "peers": (
        "asv==0.6.6",
        "pyperf==2.11.0",
        "pytest-benchmark==5.3.1",
        "virtualenv",
        f"numpy=={PEER_NUMPY}",
    ),
    "engines": ("duckdb", "pyarrow", f"numpy=={PEER_NUMPY}"),
    "torch": ("torch==2.13.0",),
    "onnxruntime": ("onnx", "onnxruntime"),
    "transformers-4": ("torch==2.13.0", "transformers==4.57.6"),
    "transformers-5": ("torch==2.13.0", "transformers==5.27.1"),
    "numpy-2.2.6": ("numpy==2.2.6", "packaging"),
    "numpy-2.3.5": ("numpy==2.3.5", "packaging"),
}


def create(folder: Path, *requirements: str) -> Path:
    """Make a fresh environment in `folder` and return its interpreter."""
    python = folder / "bin" / "python"
    execute([sys.executable, "-m", "venv", "--clear", folder])
    execute([python, "-m", "pip", "install", "--quiet", *requirements])
    return python


def interpreter(name: str) -> Path:
    """The interpreter of one of the environments in `REQUIREMENTS`."""
    return _kept(name, REQUIREMENTS[name])


def pinned(requirements: Sequence[str], copy: str = "a") -> Path:
    """The interpreter of an environment with these requirements. Each `copy` has its own files."""
    return _kept(re.sub(r"[^\w.]+", "-", " ".join([*requirements, copy])), requirements)


def _kept(name: str, requirements: Sequence[str]) -> Path:
    folder = STATE / "envs" / name
    # Written last, so that an interrupted installation is done again.
    stamp = folder / "installed.txt"
    wanted = "\n".join(requirements)
    if not stamp.exists() or stamp.read_text() != wanted:
        click.echo(f"Making the {name} environment", err=True)
        create(folder, *requirements)
        stamp.write_text(wanted)
    return folder / "bin" / "python"
