"""Describes the interpreter that runs it, as JSON. Started by path: `python -I probe.py`."""

import sys

if __name__ == "__main__":
    import json
    import os
    import platform
    import site
    import sysconfig

    in_venv = sys.prefix != sys.base_prefix
    folders = site.getsitepackages()
    # -I turns the user's own folder off, though a measuring process sees it.
    if not in_venv:
        folders.insert(0, site.getusersitepackages())
    description = {
        "executable": sys.executable,
        "version": platform.python_version(),
        "build": "%s %s" % (sys.version, sysconfig.get_platform()),  # noqa: UP031
        "site_packages": [folder for folder in folders if os.path.isdir(folder)],
    }
    print("\n" + json.dumps(description))
