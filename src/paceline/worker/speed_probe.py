"""A fixed piece of work whose time shows how fast the machine is just now.

A shared machine can run at half speed for minutes. Pairing cancels that; a run measured alone can
only record it. Stored paces are compared with new ones, so this work must never change.
"""

import time

_WORDS = tuple(f"word{number}" for number in range(128))


def _work() -> int:
    lengths = {word: len(word) * number for number, word in enumerate(_WORDS)}
    return sum(lengths[word] % 7 for word in sorted(_WORDS))


def pace() -> float:
    """Seconds, on the calling thread's core. The first call only fills the caches."""
    _work()
    start = time.perf_counter()
    _work()
    _work()
    return time.perf_counter() - start
