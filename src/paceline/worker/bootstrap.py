"""The first code that a device runs. The parent sends it through ssh, with a call of `start`.

It must compile on any Python 3, so that it can report an interpreter that is too old.
"""

import os
import shutil
import sys
import tempfile

PREFIX = "paceline-run-"
NO_ROOM = 74  # the exit status when the agent's files cannot be written


def start(sources: "dict[str, str]", silence: float) -> None:
    """Install the agent and run it, or exit with the reason why this device cannot."""
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("its Python is " + sys.version.split()[0])
    try:
        _install_and_serve(sources, silence)
    except OSError as error:
        print(error, file=sys.stderr)
        sys.exit(NO_ROOM)


def _install_and_serve(sources: "dict[str, str]", silence: float) -> None:
    """Write `sources` to a temporary folder, run the agent from there, and remove the folder."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix=PREFIX))
    try:
        for name, text in sources.items():
            path = os.path.join(folder, "agent", name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
        sys.path.insert(0, os.path.join(folder, "agent"))
        # This can be imported only now that its files are on the device.
        from paceline.worker.agent import serve

        serve(folder, PREFIX, silence)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
