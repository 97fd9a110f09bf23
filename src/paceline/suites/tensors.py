"""Describes tensors without creating them, and generates the values that a description implies.

The table in `families.py` uses a notation in which `"a b; b:index<a"` is two tensors. A dimension
is a number, a letter from `SIZES`, or a product or quotient such as `4*c` or `h/2`. After the colon
comes a domain, which says what values the tensor holds, and for some domains an upper bound.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_LETTERS = "a b l s n c t h d".split()  # noqa: SIM905
# The letters stand for rows, columns, a vector's length, a square's side, batch, channels, a
# sequence's length, an image's side and a volume's side.
_TINY = (4, 4, 16, 4, 2, 4, 8, 8, 4)
_MEDIUM = (128, 128, 16_384, 32, 2, 8, 64, 16, 8)
_LARGE = (1024, 1024, 2**20, 512, 8, 64, 512, 56, 16)
_HUGE = (4096, 4096, 2**24, 2048, 16, 64, 1024, 112, 24)
SIZES = {
    variant: dict(zip(_LETTERS, sizes))
    for variant, sizes in {
        "tiny": _TINY,
        "medium": _MEDIUM,
        "large": _LARGE,
        "broadcast": _LARGE,
        "strided": _LARGE,
        "huge": _HUGE,
    }.items()
}
# No range comes near zero, where denormal numbers would be what is timed.
_RANGES = {"unit": (0.1, 0.9), "above": (1.1, 3.0), "one": (0.999, 1.001), "small": (1.0, 8.0)}
_DOMAIN_DTYPES = {
    **dict.fromkeys(("int", "wide", "index", "permutation", "offsets", "count", "list"), "int64"),
    "bool": "bool",
    "byte": "uint8",
    "complex": "complex64",
}


class Tensor(NamedTuple):
    """A description of a tensor, from which any framework can create it."""

    shape: Sequence[int]
    dtype: str
    domain: str = "signed"
    bound: Sequence[int] = ()
    strided: bool = False  # every second element of a tensor twice as wide
    strides: Sequence[int] = ()  # in elements; none for a dense tensor in row-major order

    @property
    def storage_size(self) -> int:
        """The number of elements that its strides span."""
        steps = zip(self.shape, self.strides)
        return 1 + sum(max(size - 1, 0) * stride for size, stride in steps)

    @property
    def distinct(self) -> tuple[slice, ...]:
        """An index that leaves out the elements which a stride of 0 repeats."""
        return tuple(slice(None if stride else 1) for stride in self.strides)


class Summary(NamedTuple):
    """What an operator's outputs are like, which shows whether its call is worth timing."""

    elements: int
    finite: bool
    views: bool  # they all share memory with inputs


def parse_dimensions(text: str, variant: str) -> list[int]:
    """Return the sizes that notation such as `"a 4*c"` stands for in `variant`."""
    found = []
    for word in text.split():
        size = 1
        for operator, term in re.findall(r"([*/+]?)(-?\w+)", word):
            number = SIZES[variant].get(term) or int(term)
            size = {"/": size // (number or 1), "+": size + number}.get(operator, size * number)
        found.append(size)
    return found


def parse_tensors(template: str, variant: str, dtype: str, domain: str) -> list[Tensor | None]:
    """Return the tensors that a template describes, with None for each `-`.

    `domain` is for the tensors that name none. A domain may end in a dtype of its own, as in
    `index.int32<a`.
    """
    tensors: list[Tensor | None] = []
    for text in template.split(";"):
        shape, _, rest = text.partition(":")
        kind, _, bound = rest.strip().partition("<")
        tensor_domain, _, named_dtype = (kind or domain).partition(".")
        if text.strip() == "-":
            tensors.append(None)
        else:
            tensor_dtype = named_dtype or _DOMAIN_DTYPES.get(tensor_domain, dtype)
            tensors.append(
                Tensor(
                    parse_dimensions(shape, variant),
                    tensor_dtype,
                    tensor_domain,
                    parse_dimensions(bound, variant),
                )
            )
    return tensors


def generate_values(spec: Tensor, library: Any) -> Any:
    """Return values from the domain of `spec`, which the caller casts to its dtype.

    `library` has NumPy's or PyTorch's version of the few functions that this needs.
    """
    shape, domain, bound = list(spec.shape), spec.domain, (*spec.bound, 1)[0]
    if domain == "list":  # literal numbers, for operators that take their settings as tensors
        return library.array(list(spec.bound)).reshape(shape)
    drawn = library.uniform(shape)
    count = math.prod(shape)
    if domain in _RANGES and "int" not in spec.dtype:
        low, high = _RANGES[domain]
        return low + (high - low) * drawn
    if domain in ("index", "wide", "byte"):
        return drawn * {"index": bound, "wide": 2**31, "byte": 256}[domain] // 1
    if domain == "count":
        return drawn * 0 + bound
    if domain == "offsets":
        return library.arange(count).reshape(shape) * (bound // max(count, 1))
    if domain == "permutation":
        return drawn.argsort(-1)
    if spec.dtype == "bool":
        return drawn < 0.5
    if "int" in spec.dtype:
        return 1 + drawn * 7 // 1
    signed = (0.1 + 0.8 * drawn) * (1 - 2 * (library.uniform(shape) < 0.5))
    if domain == "sorted":
        return library.sort(signed)
    if domain in ("probabilities", "logs"):
        shares = (drawn + 0.1) / (drawn + 0.1).sum(-1)[..., None]
        return shares if domain == "probabilities" else library.log(shares)
    if domain in ("definite", "lower"):
        # A heavy diagonal keeps it well conditioned, and its determinant within range.
        matrix = (signed + signed.swapaxes(-1, -2)) / (4 * shape[-1]) + library.eye(shape[-1])
        return library.tril(matrix) if domain == "lower" else matrix
    return signed + 1j * (drawn - 0.5) if "complex" in spec.dtype else signed
