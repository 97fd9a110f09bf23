"""Traces a Python command's calls: `python -m THIS OUTPUT SCRIPT|-m MODULE|-c CODE ...`."""

from __future__ import annotations

import json
import os
import runpy
import sys

from paceline.worker.inspection.calls import CallTree


def _run_command() -> object:
    """Run the script, module or code that `sys.argv` names, and return its exit status.

    The parent recognises this file, and keeps only the calls that are made below it.
    """
    first = sys.argv[0]
    try:
        if first == "-m":
            del sys.argv[0]
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        elif first == "-c":
            exec(sys.argv.pop(1), {"__name__": "__main__"})
        else:
            sys.path[0] = os.path.dirname(os.path.abspath(first))
            runpy.run_path(os.path.abspath(first), run_name="__main__")
    except SystemExit as exit_request:
        return exit_request.code
    return None


if __name__ == "__main__":
    output, sys.argv[:], tree = sys.argv[1], sys.argv[2:], CallTree(False)
    status, usage = tree.follow(_run_command)
    with open(output, "w", encoding="utf-8") as file:
        json.dump({**tree.summary(), **usage}, file)
    sys.exit(status)  # type: ignore[arg-type]
