"""Every use of NumPy's and JAX's private API, each with the reason why no public one serves.

These serve any benchmark. The other frameworks have a module like this in their folder of `suites`.
"""

from __future__ import annotations

import random
import sys
from typing import Any


def seed_numpy_entropy(numpy_random: Any, seed: int) -> None:
    """Make `default_rng()` and its like repeatable even where they are given no seed.

    The public `numpy.random.seed` reaches only the global generator. Any other draws its entropy
    from the system, through a function that NumPy offers no way to replace.
    """
    if hasattr(getattr(numpy_random, "bit_generator", None), "randbits"):
        numpy_random.bit_generator.randbits = random.Random(seed).getrandbits


def has_jax_started() -> bool:
    """Return whether JAX has started a back end.

    Each public function that lists back ends or devices starts them to find out.
    """
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))
