"""ResNet-18 and ResNet-50 for inference, channels last as is usual in JAX."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

import jax
import numpy as np

from paceline.suites import decoder, shapes
from paceline.suites.framework import Entry, Framework, LeftOut, Work
from paceline.suites.jax import decoder as jax_decoder
from paceline.suites.jax.compiling import Program
from paceline.suites.numpy_tensors import numpy_dtype
from paceline.suites.tensors import Tensor

_BRANCH_GAIN = 0.25  # or the residual sums would grow with depth


class Weight(NamedTuple):
    """A weight's shape, and the uniform range that its values are drawn from."""

    shape: tuple[int, ...]
    centre: float
    spread: float
    trainable: bool = True


GetWeight = Callable[[Weight], Any]


def entries(framework: Framework, dtype: str) -> Iterator[Entry]:
    """Yield a case for each size of the ResNets and of the decoder."""
    for model in shapes.models(dtype, ("bfloat16",)):
        if model.name in shapes.RESNET_BLOCKS:
            yield model.entry(functools.partial(_build, framework, model))
    yield from decoder.entries(dtype, functools.partial(jax_decoder.build, framework))


def _conv_and_norm(
    get_weight: GetWeight, x: Any, width: int, window: int, stride: int, gain: float = 1.0
) -> Any:
    """Apply a convolution and its batch normalisation."""
    shape = (window, window, x.shape[-1], width)
    kernel = get_weight(Weight(shape, 0.0, math.sqrt(6 / math.prod(shape[:3]))))
    padding, layout = [(window // 2, window // 2)] * 2, ("NHWC", "HWIO", "NHWC")
    x = jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout)
    scale, shift = (
        get_weight(Weight((width,), gain, gain / 10)),
        get_weight(Weight((width,), 0.0, 0.1)),
    )
    mean, variance = (get_weight(Weight((width,), centre, 0.1, False)) for centre in (0.0, 1.0))
    return (x - mean) * (scale * jax.lax.rsqrt(variance + 1e-5)) + shift


def _residual_block(
    get_weight: GetWeight, x: Any, width: int, stride: int, bottleneck: bool
) -> Any:
    """Apply one block of a ResNet: two or three convolutions, and the shortcut."""
    if bottleneck:
        y = jax.nn.relu(_conv_and_norm(get_weight, x, width, 1, 1))
        y = jax.nn.relu(_conv_and_norm(get_weight, y, width, 3, stride))
        y = _conv_and_norm(get_weight, y, 4 * width, 1, 1, _BRANCH_GAIN)
    else:
        y = jax.nn.relu(_conv_and_norm(get_weight, x, width, 3, stride))
        y = _conv_and_norm(get_weight, y, width, 3, 1, _BRANCH_GAIN)
    if stride != 1 or x.shape != y.shape:
        x = _conv_and_norm(get_weight, x, y.shape[-1], 1, stride)
    return jax.nn.relu(x + y)


def _resnet(name: str, get_weight: GetWeight, x: Any) -> Any:
    """Apply the ResNet called `name` to images, asking `get_weight` for each weight in turn."""
    x = jax.nn.relu(_conv_and_norm(get_weight, x, 64, 7, 2))
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    x = jax.lax.reduce_window(x, -math.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    for stage, count in enumerate(shapes.RESNET_BLOCKS[name]):
        for block in range(count):
            x = _residual_block(
                get_weight, x, 64 << stage, 2 if stage and not block else 1, name == "resnet50"
            )
    width = x.shape[-1]
    head = get_weight(Weight((width, shapes.CLASSES), 0.0, math.sqrt(1 / width)))
    return x.mean((1, 2)) @ head + get_weight(Weight((shapes.CLASSES,), 0.0, 0.1))


def weights_of(name: str) -> list[Weight]:
    """Return a ResNet's weights in the order that it uses them, found by tracing it."""
    found = []

    def get_weight(weight: Weight) -> Any:
        found.append(weight)
        return jax.numpy.zeros(weight.shape, "float32")

    image = jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32)
    jax.eval_shape(functools.partial(_resnet, name, get_weight), image)
    return found


def _build(framework: Framework, model: shapes.Model) -> Work:
    """Create a model with seeded weights and inputs, and return its call."""
    if "float" not in model.dtype:
        raise LeftOut(f"the models are for floats, not {model.dtype}")
    random, dtype = np.random.RandomState(0), numpy_dtype(model.dtype)
    drawn = (
        random.uniform(each.centre - each.spread, each.centre + each.spread, each.shape)
        for each in weights_of(model.name)
    )
    weights = [framework.from_numpy(array.astype(dtype)) for array in drawn]
    images = framework.tensor(Tensor((model.batch, model.size, model.size, 3), model.dtype), 0)

    def network(x: Any, *given: Any) -> Any:
        remaining = iter(given)
        return _resnet(model.name, lambda _: next(remaining), x)

    return Program(network, [images, *weights]).work()._replace(implementation=None)
