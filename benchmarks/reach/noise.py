"""Noisy neighbours, as on a shared CI machine."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .paths import PACKAGE

BURNERS = 2


@contextmanager
def noise(seed: int = 0, *, enabled: bool = True, lifetime: float = 3 * 3600) -> Iterator[None]:
    """Burn processor and memory bandwidth in seeded bursts, for at most `lifetime` seconds."""
    with ExitStack() as stack:
        burners = []
        for index in range(BURNERS if enabled else 0):
            argv = [sys.executable, "-I", str(PACKAGE / "burner.py"), f"{seed}/{index}"]
            burner = subprocess.Popen([*argv, str(lifetime)], stdin=subprocess.PIPE)
            stack.enter_context(burner)
            stack.callback(burner.kill)
            burners.append(burner)
        yield
        if any(burner.poll() is not None for burner in burners):
            raise RuntimeError("the noise ended early, so part of the run had a quiet machine")
