"""Describes the interpreter that runs it, as JSON. It is started by its path, with `-I`."""

from __future__ import annotations

import os
import sys
from typing import Any


def description() -> dict[str, Any]:
    """Return this interpreter's path, version, build and folders of installed packages."""
    import platform
    import site
    import sysconfig

    in_venv = sys.prefix != sys.base_prefix
    folders = site.getsitepackages()
    # -I turns the user's own folder off, though a measuring process sees it.
    if not in_venv:
        folders.insert(0, site.getusersitepackages())
    return {
        "executable": sys.executable,
        "version": platform.python_version(),
        "build": f"{sys.version} {sysconfig.get_platform()}",
        "site_packages": [folder for folder in folders if os.path.isdir(folder)],
    }


if __name__ == "__main__":
    import json

    print("\n" + json.dumps(description()))
