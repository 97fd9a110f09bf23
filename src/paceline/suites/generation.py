"""Times each token that a model generates."""

from __future__ import annotations

import collections
import random
from typing import Any, Callable

from paceline.worker.clocks import clock, process_clock

_MOST_CALLS = 500  # whose times are kept

# Generates so many tokens, calls its second argument as each is ready, and returns the outputs.
Generate = Callable[[int, Callable[[], None]], Any]


def seeded_tokens(rows: int, count: int, below: int, seed: int, least: int = 0) -> list[list[int]]:
    """Return rows of tokens that are the same whatever the Python and the framework."""
    draw = random.Random(seed).random
    return [[least + int(draw() * (below - least)) for _ in range(count)] for _ in range(rows)]


class Generation:
    """A model's call that generates `tokens` tokens, and notes when each was ready."""

    def __init__(self, generate: Generate, tokens: int) -> None:
        self._generate, self.tokens = generate, tokens
        self._stamps: collections.deque[list[tuple[int, int]]]
        self._stamps = collections.deque(maxlen=_MOST_CALLS)

    def __call__(self) -> Any:
        return self.run(self.tokens)

    def run(self, tokens: int) -> Any:
        """Generate so many tokens, and return the outputs."""
        stamps = [(clock(), process_clock())]
        outputs = self._generate(tokens, lambda: stamps.append((clock(), process_clock())))
        if len(stamps) != tokens + 1:
            raise RuntimeError(f"the model generated {len(stamps) - 1} tokens, and not {tokens}")
        self._stamps.append(stamps)
        return outputs

    def take_times(self) -> list[list[tuple[int, int]]]:
        """Return and forget, for each call, each token's wall and processor nanoseconds."""
        calls, self._stamps = self._stamps, collections.deque(maxlen=_MOST_CALLS)
        return [[(b[0] - a[0], b[1] - a[1]) for a, b in zip(each, each[1:])] for each in calls]
