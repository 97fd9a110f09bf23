"""The suite `torch.compile`: the user's own models, or else the built-in ones, compiled.

Compiling is measured as for any benchmark that compiles, by `measure/kinds/compilation.py`.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from paceline.suites.framework import Entry, Work
from paceline.suites.own_models.model import OwnModel
from paceline.suites.own_models.suite import own_models, reporting_wrong_usage
from paceline.suites.torch import models
from paceline.suites.torch.tensors import synchronised
from paceline.worker.compilers.session import INDUCTOR_CACHE, lasting_cache_folder

# On two cores, a convolutional network takes a minute to compile, and its training several.
_QUICK_TO_COMPILE = ("transformer",)
_SLOW_TO_TRAIN = ("resnet18", "resnet50", "mobilenet_v2")


def entries(settings: Mapping[str, Any], ctx: str) -> list[Entry]:
    """Return the suite's cases, each of which is compiled in its set-up."""
    if ctx == "cpu":
        # The pairs that only time a model need not compile it cold. On a GPU they do, since a
        # cache would give every pair of a side the same luck in tuning its kernels.
        os.environ[INDUCTOR_CACHE] = lasting_cache_folder()
    own = [each for each in own_models(settings) if each.spec["source"] != "onnx"]
    found = map(_own_entry, own) if own else _built_in_entries(ctx, settings["dtype"])
    return [each._replace(build=functools.partial(_compiled_now, each)) for each in found]


def _built_in_entries(ctx: str, dtype: str) -> Iterator[Entry]:
    """Yield the models of `torch.models`, most of them in a later tier than there."""
    for entry in models.entries(ctx, dtype, torch.compile):
        is_training = entry.params["mode"] == "training"
        if entry.tier == "pr" and entry.name in _QUICK_TO_COMPILE and not is_training:
            yield entry
        elif entry.tier == "pr" and not (is_training and entry.name in _SLOW_TO_TRAIN):
            yield entry._replace(tier="nightly")
        elif entry.tier != "weekly":
            yield entry._replace(tier="weekly")


def _own_entry(model: OwnModel) -> Entry:
    """Return the case of one forward pass of a user's model."""
    params = {**model.given_params(), "dtype": model.dtype}
    params.pop("new_tokens", None)  # it generates none
    build = functools.partial(_build_own, model)
    return Entry(model.name, params, build, model.spec["tier"], tolerance=model.tolerance)


def _build_own(model: OwnModel) -> Work:
    with reporting_wrong_usage():
        module, args, kwargs = model.load_torch()
    compiled = torch.compile(module)

    def infer() -> Any:
        with torch.inference_mode():
            outputs = compiled(*args, **kwargs)
        # The rest of a transformers model's outputs, such as its cache, varies by release.
        return outputs[0] if hasattr(outputs, "to_tuple") else outputs

    return Work(synchronised(infer, model.ctx))


def _compiled_now(entry: Entry) -> Work:
    """Set an entry up and call it once, after forgetting the shapes of the cases before it."""
    torch.compiler.reset()
    work = entry.build()
    work.call()
    return work
