"""Times a fixed piece of work, to show how fast the machine is just now.

A shared machine can run at half speed for minutes. Pairing cancels that, but a run measured alone
can only record it. Stored times are compared with new ones, so this work must never change.
"""

import time

_WORDS = tuple(f"word{number}" for number in range(128))


def _work() -> int:
    """Do the fixed work, a mix of dict building and sorting."""
    lengths = {word: len(word) * number for number, word in enumerate(_WORDS)}
    return sum(lengths[word] % 7 for word in sorted(_WORDS))


def time_fixed_work() -> float:
    """Return the seconds that the fixed work takes twice, after one run to fill the caches."""
    _work()
    start = time.perf_counter()
    _work()
    _work()
    return time.perf_counter() - start
