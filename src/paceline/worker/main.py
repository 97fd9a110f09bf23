"""The worker's entry point, started by path: `python main.py LAYOUT_SEED`."""

import os
import sys
from importlib import import_module

if __name__ == "__main__":
    if sys.version_info < (3, 8):  # noqa: UP036
        sys.exit("Paceline measures with Python 3.8 or later")
    # Python put this folder first on the path, where its modules would shadow the project's.
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [os.path.dirname(os.path.dirname(here)), *(p for p in sys.path if p != here)]

    ours = "_paceline" if "_paceline" in sys.modules else "paceline"  # see name_clash.py
    import_module(f"{ours}.worker.server").serve(int(sys.argv.pop()))
