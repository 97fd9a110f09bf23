"""The built-in decoder, as every framework measures it: its sizes, its weights and its tokens.

It is a small GPT-2: pre-norm layers with a cache of keys and values, and tied embeddings. Every
framework gets the same weights and tokens, so their outputs agree.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from paceline.suites import shapes
from paceline.suites.framework import Entry, LeftOut, Work
from paceline.suites.generation import seeded_tokens

VOCABULARY, POSITIONS, WIDTH, HEADS, LAYERS, HIDDEN = 8000, 1024, 256, 4, 4, 1024
HEAD_WIDTH = WIDTH // HEADS
EPSILON = 1e-5
_BLOCK = 65_521  # a prime, so that no two rows of a weight are alike


class Decoder(NamedTuple):
    """One size of the decoder's case."""

    batch: int
    length: int  # of the prompt
    new_tokens: int
    dtype: str
    tier: str

    def sequence(self) -> list[list[int]]:
        """Return each row's prompt, followed by the tokens that it is made to generate."""
        return seeded_tokens(self.batch, self.length + self.new_tokens, VOCABULARY, 0)


def entries(dtype: str, build: Callable[[Decoder], Work]) -> Iterator[Entry]:
    """Yield a case for each size of the decoder, which `build` sets up."""
    for size in (
        Decoder(1, 32, 16, dtype, "pr"),
        Decoder(8, 128, 64, dtype, "nightly"),
        Decoder(1, 768, 256, dtype, "weekly"),
    ):
        params = {"mode": "generation", **size._asdict()}
        del params["tier"]
        work, set_up = (
            {"tokens": size.batch * size.new_tokens},
            functools.partial(_of_floats, build, size),
        )
        yield Entry(
            "decoder", params, set_up, size.tier, work, shapes.tolerance(dtype), size.new_tokens
        )


def _of_floats(build: Callable[[Decoder], Work], size: Decoder) -> Work:
    if size.dtype not in shapes.ITEM_BYTES:
        raise LeftOut(f"it does not run in {size.dtype}")
    return build(size)


class Weight(NamedTuple):
    """A weight's values: `block` from `offset` on, repeated to fill the shape, and then scaled."""

    shape: tuple[int, ...]
    offset: int
    scale: float
    centre: float = 0.0


@functools.lru_cache(maxsize=None)
def block() -> list[float]:
    """Return the seeded numbers that all weights are cut from. Their variance is 1."""
    draw = random.Random(0).random
    return [(2 * draw() - 1) * 3**0.5 for _ in range(_BLOCK)]


def weights() -> dict[str, Weight]:
    """Return every weight by its name. A matrix has a row for each of its inputs."""
    found: dict[str, Weight] = {}

    def add(name: str, shape: tuple[int, ...], scale: float, centre: float = 0.0) -> None:
        found[name] = Weight(shape, 997 * len(found) % _BLOCK, scale, centre)

    def add_norm(name: str) -> None:
        add(f"{name}.weight", (WIDTH,), 0.05, 1.0)
        add(f"{name}.bias", (WIDTH,), 0.05)

    add("tokens", (VOCABULARY, WIDTH), WIDTH**-0.5)
    add("positions", (POSITIONS, WIDTH), WIDTH**-0.5)
    for layer in range(LAYERS):
        add_norm(f"{layer}.attention_norm")
        add_norm(f"{layer}.hidden_norm")
        for name, rows, columns in (
            ("attention_in", WIDTH, 3 * WIDTH),
            ("attention_out", WIDTH, WIDTH),
            ("hidden_in", WIDTH, HIDDEN),
            ("hidden_out", HIDDEN, WIDTH),
        ):
            add(f"{layer}.{name}.weight", (rows, columns), rows**-0.5)
            add(f"{layer}.{name}.bias", (columns,), 0.05)
    add_norm("norm")
    return found


def numpy_weights(dtype: str) -> dict[str, Any]:
    """Return every weight as an array, for the frameworks that have NumPy."""
    import numpy as np

    from paceline.suites.numpy_tensors import numpy_dtype

    numbers = np.array(block())
    return {
        name: np.resize(
            (np.roll(numbers, -each.offset) * each.scale + each.centre).astype(numpy_dtype(dtype)),
            each.shape,
        )
        for name, each in weights().items()
    }
