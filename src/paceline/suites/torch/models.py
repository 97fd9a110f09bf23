"""A training step and inference for each model, and generation for the decoder."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Callable

import torch

from paceline.suites import decoder, shapes
from paceline.suites.framework import Call, Entry, LeftOut, Work
from paceline.suites.tensors import Tensor
from paceline.suites.torch import decoder as torch_decoder
from paceline.suites.torch import networks, private_api
from paceline.suites.torch.tensors import make_tensor, synchronised, torch_dtype

# So small that every step does the same work, and that no gradient overflows or vanishes.
_LEARNING_RATE = 1e-7
# A multiple of inference's tolerance, since batch statistics magnify rounding.
_TRAINING_TOLERANCE = 10


def entries(ctx: str, dtype: str, wrap: Callable[[Any], Any] = lambda f: f) -> Iterator[Entry]:
    """Yield an inference case and a training case for each size of each model, and the decoder."""
    precisions = ("float32", "bfloat16", *["float16"] * (ctx != "cpu"))
    for model in shapes.models(dtype, precisions):
        yield model.entry(functools.partial(_build, ctx, model, "inference", wrap))
        training = model.entry(functools.partial(_build, ctx, model, "training", wrap), "training")
        yield training._replace(tolerance=training.tolerance * _TRAINING_TOLERANCE)
    yield from decoder.entries(dtype, functools.partial(torch_decoder.build, ctx, wrap))


def _build(ctx: str, model: shapes.Model, mode: str, wrap: Callable[[Any], Any]) -> Work:
    """Create a model with seeded weights and inputs, and return its call. `wrap` may compile it."""
    if model.dtype not in shapes.ITEM_BYTES:
        raise LeftOut(f"it does not run in {model.dtype}")
    network = wrap(networks.seeded_network(model.name).to(ctx, torch_dtype(model.dtype)))
    if model.name in ("lstm", "transformer"):
        spec = Tensor([model.batch, model.size], "int64", "index", [shapes.VOCABULARY])
    else:
        spec = Tensor([model.batch, 3, model.size, model.size], model.dtype)
    inputs = make_tensor(spec, 0, ctx)
    if mode == "inference":
        infer = functools.partial(torch.inference_mode()(network.eval()), inputs)
        return Work(synchronised(infer, ctx))
    rows = model.batch * (model.size if model.name == "lstm" else 1)
    classes = {"lstm": shapes.VOCABULARY, "transformer": shapes.LABELS}.get(
        model.name, shapes.CLASSES
    )
    labels = make_tensor(Tensor([rows], "int64", "index", [classes]), 1, ctx)
    return Work(synchronised(_training_step(network, inputs, labels), ctx))


def _training_step(network: Any, inputs: Any, labels: Any) -> Call:
    """Return a call that runs the forward and backward pass and one step of plain SGD."""
    weights, add_to_each = list(network.parameters()), private_api.add_to_each_function()

    def step() -> Any:
        loss = torch.nn.functional.cross_entropy(network(inputs), labels)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            add_to_each(weights, gradients, alpha=-_LEARNING_RATE)
        return loss, gradients[-2], gradients[len(gradients) // 2]

    return step
