"""Times each token that a model generates."""

from __future__ import annotations

import collections
import random
from typing import Any, Callable, NamedTuple

from paceline.worker.clocks import clock, process_clock, thread_clock

_MOST_CALLS = 500  # whose times are kept

# Generates so many tokens, calls its second argument as each is ready, and returns the outputs.
Generate = Callable[[int, Callable[[], None]], Any]


def seeded_tokens(rows: int, count: int, below: int, seed: int, least: int = 0) -> list[list[int]]:
    """Return rows of tokens that are the same whatever the Python and the framework."""
    draw = random.Random(seed).random
    return [[least + int(draw() * (below - least)) for _ in range(count)] for _ in range(rows)]


class Times(NamedTuple):
    """Nanoseconds by three clocks."""

    wall: int
    thread: int  # the processor time of the calling thread
    process: int  # and of all threads


def _now() -> Times:
    return Times(clock(), thread_clock(), process_clock())


def _between(earlier: Times, later: Times) -> Times:
    return Times(*(after - before for before, after in zip(earlier, later)))


class Generation:
    """A model's call that generates `tokens` tokens, and notes when each was ready."""

    def __init__(self, generate: Generate, tokens: int) -> None:
        self._generate, self.tokens = generate, tokens
        self._stamps: collections.deque[list[Times]]
        self._stamps = collections.deque(maxlen=_MOST_CALLS)

    def __call__(self) -> Any:
        return self.run(self.tokens)

    def run(self, tokens: int) -> Any:
        """Generate so many tokens, and return the outputs."""
        stamps = [_now()]
        outputs = self._generate(tokens, lambda: stamps.append(_now()))
        if len(stamps) != tokens + 1:
            raise RuntimeError(f"the model generated {len(stamps) - 1} tokens, and not {tokens}")
        self._stamps.append(stamps)
        return outputs

    def take_times(self) -> list[list[Times]]:
        """Return and forget the times that each token of each call took."""
        calls, self._stamps = self._stamps, collections.deque(maxlen=_MOST_CALLS)
        return [list(map(_between, each, each[1:])) for each in calls]
