"""One noise process, started by path: `burner.py SEED LIFETIME`."""

import os
import random
import signal
import sys
import threading
import time

BURST_SECONDS = (0.2, 4.0)
BUFFER_BYTES = 64 << 20  # Two of these overflow the processor's caches.


def exit_with_parent() -> None:
    # The parent holds the other end of this pipe, which closes however the parent ends.
    os.read(0, 1)
    os._exit(0)


def burn(seed: str, lifetime: float) -> None:
    rng = random.Random(seed)
    source, target = bytearray(b"x") * BUFFER_BYTES, bytearray(BUFFER_BYTES)
    end = time.monotonic() + lifetime
    busy = rng.random() < 0.5
    while (now := time.monotonic()) < end:
        until = min(now + rng.uniform(*BURST_SECONDS), end)
        if not busy:
            time.sleep(until - now)
        while time.monotonic() < until:
            target[:] = source
            sum(number * number for number in range(100_000))
        busy = not busy


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    burn(sys.argv[1], float(sys.argv[2]))
