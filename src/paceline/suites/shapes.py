"""The kernels and models that every framework measures, so that their results line up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from paceline.suites.framework import Entry, Work

ITEM_BYTES = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}
_LOW_PRECISION_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1}


def tolerance(dtype: str) -> float:
    """Return how far two sides' outputs in `dtype` may differ, relative to their size."""
    return _LOW_PRECISION_TOLERANCES.get(dtype, 1e-3)


class Kernel(NamedTuple):
    """One size of a kernel, with the work that a call does."""

    name: str
    params: dict[str, Any]
    tier: str
    flops: float
    elements: float  # read and written

    def entry(self, dtype: str, build: Callable[[], Work]) -> Entry:
        """Return this kernel as a case in `dtype`, which `build` sets up."""
        params = {**self.params, "dtype": dtype}
        work = {"flops": self.flops, "bytes": self.elements * ITEM_BYTES.get(dtype, 4)}
        return Entry(self.name, params, build, self.tier, work, tolerance(dtype))


def kernels() -> Iterator[Kernel]:
    """Yield every size of every kernel.

    Convolutions are NCHW with stride 1, and their output has the shape of their input.
    """
    for m, n, k, tier in (
        (256, 256, 256, "pr"),
        (16, 1024, 1024, "pr"),
        (1024, 1024, 1024, "nightly"),
        (4096, 4096, 4096, "weekly"),
    ):
        yield Kernel("gemm", {"m": m, "n": n, "k": k}, tier, 2 * m * n * k, m * k + k * n + m * n)
    for size, tier in ((1024, "pr"), (8192, "nightly")):
        yield Kernel("gemv", {"m": size, "k": size}, tier, 2 * size**2, size**2 + 2 * size)
    for batch, channels, size, window, tier in (
        (1, 64, 28, 3, "pr"),
        (1, 256, 14, 1, "pr"),
        (8, 64, 56, 3, "nightly"),
        (32, 256, 56, 3, "weekly"),
    ):
        params = {"batch": batch, "channels": channels, "size": size, "window": window}
        image, weights = batch * channels * size**2, (channels * window) ** 2
        yield Kernel("conv2d", params, tier, 2 * batch * size**2 * weights, 2 * image + weights)
    for batch, heads, length, tier in (
        (1, 4, 128, "pr"),
        (4, 12, 512, "nightly"),
        (4, 16, 2048, "weekly"),
    ):
        params, rows = (
            {"batch": batch, "heads": heads, "length": length, "width": 64},
            batch * heads * length,
        )
        yield Kernel("attention", params, tier, 4 * rows * length * 64, 4 * rows * 64)
    for rows, tier in ((256, "pr"), (8192, "nightly")):
        count = rows * 1024
        yield Kernel("softmax", {"rows": rows, "columns": 1024}, tier, 5 * count, 2 * count)


class Model(NamedTuple):
    """One size and precision of a model."""

    name: str
    batch: int
    size: int  # an image's side, or a sequence's length
    dtype: str
    tier: str

    def entry(self, build: Callable[[], Work], mode: str = "inference") -> Entry:
        """Return this model as a case that `build` sets up. `mode` is `inference` or `training`."""
        params = {"mode": mode, "batch": self.batch, "size": self.size, "dtype": self.dtype}
        work = {"items": self.batch}
        return Entry(self.name, params, build, self.tier, work, tolerance(self.dtype))


CLASSES = 1000
RESNET_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}  # in each stage
# Expansion, channels, blocks and first stride of each stage of MobileNetV2.
MOBILE_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
# The language model: an embedding, two LSTM layers and a linear decoder.
VOCABULARY, LSTM_WIDTH, LSTM_LAYERS = 10_000, 200, 2
# The transformer: token and position embeddings, post-norm encoder layers with GELU, and a linear
# head on the first token.
WIDTH, HEADS, LAYERS, HIDDEN, POSITIONS, LABELS = 128, 2, 2, 512, 512, 2
# The number of trainable parameters. The first three are those published for these architectures.
PARAMETERS = {
    "resnet18": 11_689_512,
    "resnet50": 25_557_032,
    "mobilenet_v2": 3_504_872,
    "lstm": 4_653_200,
    "transformer": 1_742_338,
}
_PR_BATCH_AND_SIZE = {
    "resnet18": (2, 64),
    "mobilenet_v2": (2, 64),
    "lstm": (4, 16),
    "transformer": (4, 64),
}
_FULL_SIZE = {"resnet18": 224, "resnet50": 224, "mobilenet_v2": 224, "lstm": 35, "transformer": 128}
_NIGHTLY_BATCH = 8


def models(dtype: str, precisions: tuple[str, ...]) -> Iterator[Model]:
    """Yield every size of every model in `dtype`, and weekly cases in the other `precisions`."""
    for name, (batch, size) in _PR_BATCH_AND_SIZE.items():
        yield Model(name, batch, size, dtype, "pr")
    for name, size in _FULL_SIZE.items():
        yield Model(name, _NIGHTLY_BATCH, size, dtype, "nightly")
        for batch in (1, 32):
            yield Model(name, batch, size, dtype, "weekly")
        for other in precisions:
            if other != dtype:
                yield Model(name, _NIGHTLY_BATCH, size, other, "weekly")
