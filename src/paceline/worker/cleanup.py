"""The clean-up process, which outlives the parent to clean up however the parent ended.

It is started by path as `python cleanup.py FOLDER`, in a session of its own. The parent writes
`+PID` and `-PID` as process groups start and end. When the pipe closes, it kills the groups still
listed and any process whose `MARK_VARIABLE` names the folder, and removes the folder.
"""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable

MARK_VARIABLE = "PACELINE_RUN"


def remove_tree(folder: str | os.PathLike[str]) -> None:
    """Remove a folder, read-only parts included."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in [".", *folders, *files]):
            if not os.path.islink(path):
                os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _clean_up(lines: Iterable[str], folder: str) -> None:
    """Track process groups until `lines` ends, then kill what is left and remove `folder`."""
    from paceline.worker.platforms import processes

    processes.ignore_interrupts()
    groups = set()
    for line in lines:
        if line.startswith("+"):
            groups.add(int(line[1:]))
        else:
            groups.discard(int(line[1:]))
    for group in groups:
        processes.kill_group(group)
    for _ in range(100):  # a dying process may still fork, or write into the folder
        if not processes.kill_marked(f"{MARK_VARIABLE}={folder}"):
            break
        time.sleep(0.02)
    remove_tree(folder)


if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    _clean_up(sys.stdin, sys.argv[1])
