"""ResNet-18 and ResNet-50 for inference, as symbols. Gluon's ResNet-50 is another variant."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import mxnet as mx
import numpy as np

from paceline.suites import shapes
from paceline.suites.framework import Entry, Framework, LeftOut, Work
from paceline.suites.mxnet.waiting import blocking
from paceline.suites.tensors import Tensor

# The mean of each weight, by the end of its name. A branch's last scale is small, or the sums would
# grow with depth.
_CENTRES = {"last_gamma": 0.25, "gamma": 1.0, "var": 1.0}


def entries(framework: Framework, dtype: str) -> Iterator[Entry]:
    """Yield a case for each size of the ResNets."""
    for model in shapes.models(dtype, ()):
        if model.name in shapes.RESNET_BLOCKS:
            yield model.entry(functools.partial(_build, framework, model))


def _conv_and_norm(x: Any, name: str, width: int, window: int, stride: int) -> Any:
    """Apply a convolution and its batch normalisation."""
    sizes = {"kernel": (window,) * 2, "stride": (stride,) * 2, "pad": (window // 2,) * 2}
    x = mx.sym.Convolution(x, num_filter=width, no_bias=True, name=f"{name}_conv", **sizes)
    return mx.sym.BatchNorm(x, eps=1e-5, fix_gamma=False, name=name)


def _relu(x: Any) -> Any:
    return mx.sym.Activation(x, act_type="relu")


def _residual_block(
    x: Any, name: str, width: int, stride: int, bottleneck: bool, widens: bool
) -> Any:
    """Apply one block of a ResNet: two or three convolutions, and the shortcut."""
    if bottleneck:
        y = _relu(_conv_and_norm(x, f"{name}_first", width, 1, 1))
        y = _relu(_conv_and_norm(y, f"{name}_middle", width, 3, stride))
        y = _conv_and_norm(y, f"{name}_last", 4 * width, 1, 1)
    else:
        y = _relu(_conv_and_norm(x, f"{name}_first", width, 3, stride))
        y = _conv_and_norm(y, f"{name}_last", width, 3, 1)
    if widens:
        x = _conv_and_norm(x, f"{name}_shortcut", 4 * width if bottleneck else width, 1, stride)
    return _relu(x + y)


def resnet(name: str) -> Any:
    """Return the symbolic graph of `resnet18` or `resnet50`."""
    bottleneck = name == "resnet50"
    x = _relu(_conv_and_norm(mx.sym.var("data"), "stem", 64, 7, 2))
    x = mx.sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, count in enumerate(shapes.RESNET_BLOCKS[name]):
        for block in range(count):
            stride = 2 if stage and not block else 1
            widens = not block and (bottleneck or stage > 0)
            x = _residual_block(x, f"block{stage}{block}", 64 << stage, stride, bottleneck, widens)
    x = mx.sym.Pooling(x, global_pool=True, pool_type="avg")
    return mx.sym.FullyConnected(x, num_hidden=shapes.CLASSES, name="head")


def _draw_weight(name: str, shape: tuple[int, ...], random: Any) -> Any:
    """Return random values for a weight, at a scale that suits its name and shape."""
    if len(shape) > 1:
        spread = math.sqrt((6 if len(shape) == 4 else 1) / math.prod(shape[1:]))
        return random.uniform(-spread, spread, shape)
    centre = next((centre for end, centre in _CENTRES.items() if name.endswith(end)), 0.0)
    return centre + (centre or 1.0) * random.uniform(-0.1, 0.1, shape)


def _build(framework: Framework, model: shapes.Model) -> Work:
    """Create a model with seeded weights and inputs, and return its call."""
    if model.dtype not in ("float32", "float64"):
        raise LeftOut(f"the model is for float32 and float64, not {model.dtype}")
    network, random = resnet(model.name), np.random.RandomState(0)
    size = (model.batch, 3, model.size, model.size)
    learnt, _, state = network.infer_shape(data=size)
    sizes = dict(zip(network.list_arguments() + network.list_auxiliary_states(), learnt + state))
    tensors = [
        framework.tensor(Tensor(size, model.dtype), 0)
        if name == "data"
        else framework.from_numpy(_draw_weight(name, sizes[name], random).astype(model.dtype))
        for name in network.list_inputs()
    ]
    graph = mx.nd.CachedOp(network)  # what `hybridize` makes
    return Work(blocking(functools.partial(graph, *tensors)))
