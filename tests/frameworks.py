"""The environments that hold the measured frameworks. `make test` and `make test-frameworks` make them."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ENVIRONMENTS = Path(os.environ.get("PACELINE_TEST_ENVS", ROOT / ".venv/frameworks"))


def python_of(framework):
    if framework == "numpy":
        return sys.executable
    python = ENVIRONMENTS / framework / "bin/python"
    if not python.exists():
        pytest.skip(f"needs the {framework} environment; see CONTRIBUTING.md")
    return str(python)


def inside(framework, code):
    """Runs `code` there, and returns the JSON of the last line that it prints."""
    done = subprocess.run(
        [python_of(framework), "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": str(ROOT / "src")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])
