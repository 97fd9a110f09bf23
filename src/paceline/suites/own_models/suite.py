"""The suite `model`, which has one case for each of the user's own models."""

from __future__ import annotations

import collections
import contextlib
import importlib
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any

from paceline.suites.framework import LeftOut, Unavailable, Work
from paceline.suites.own_models.functions import FunctionModel
from paceline.suites.own_models.hugging_face import HuggingFaceModel
from paceline.suites.own_models.model import Loaded, OwnModel
from paceline.suites.own_models.onnx_files import OnnxModel
from paceline.worker import protocol
from paceline.worker.definition import TIERS, Skipped
from paceline.worker.params import stable_value
from paceline.worker.platforms import memory, scheduling

OWN_MODELS = "model"
_TIMEOUT = 1800.0  # for loading a model, or for one call
_CLASSES = {
    "hub": HuggingFaceModel,
    "folder": HuggingFaceModel,
    "onnx": OnnxModel,
    "function": FunctionModel,
}


def own_models(settings: Mapping[str, Any]) -> list[OwnModel]:
    """Return the models that the settings name, without importing or loading anything.

    Each goes by the last part of its name, unless another model's has the same.
    """
    specs = settings["models"]
    names = collections.Counter(map(_short_name, {spec["name"] for spec in specs}))
    models = []
    for spec in specs:
        short = _short_name(spec["name"])
        name = short if names[short] == 1 else spec["name"]
        models.append(_CLASSES[spec["source"]](spec, name, settings["ctx"], settings["dtype"]))
    return models


def _short_name(name: str) -> str:
    """Return a name without its owner or folders, its revision and its file's ending."""
    last = os.path.basename(os.path.normpath(name.partition("@")[0] or name))
    return (
        re.sub(r"(?i)\.onnx$", "", last.replace(".py:", ":")).replace(":", ".").strip(".") or "here"
    )


@contextlib.contextmanager
def reporting_wrong_usage() -> Iterator[None]:
    """Turn `Unavailable` into the error that ends the command with its message."""
    try:
        yield
    except Unavailable as error:
        raise protocol.RequestError(protocol.WRONG_USAGE, str(error)) from None


class OwnModelSuite:
    """Lists and sets up the user's models. It has the methods of `catalog.BuiltInSuite`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        warnings.simplefilter("ignore")
        self._ctx, self._load_seconds = settings["ctx"], 0.0
        self._models = {str(number): each for number, each in enumerate(own_models(settings))}
        for module in settings["imports"]:
            importlib.import_module(re.sub(r"^\./|\.py$", "", module).replace("/", "."))
        # Both sides open a suite at the same time, which halves the wait for these imports. With
        # several models, each process is to hold only what its own needs.
        if len(self._models) == 1:
            with contextlib.suppress(Exception):  # it fails again for the case that needs it
                self._models["0"].import_framework()

    def subjects(self, tier: str) -> dict[str, Any]:
        """Return the suite's level, and the name of each model in `tier` or an earlier one."""
        tiers = TIERS[: TIERS.index(tier) + 1]
        named = {key: each.name for key, each in self._models.items() if each.spec["tier"] in tiers}
        return {"subjects": named, "level": "model"}

    def derive(self, subject: str, tier: str, probe: bool) -> list[dict[str, Any]]:
        """Load a model to learn the sizes of its inputs, and return its case."""
        model = self._models[subject]
        case = {"tier": model.spec["tier"], "timeout": _TIMEOUT, "memory": False}
        device = {} if self._ctx == "cpu" else {"ctx": self._ctx}
        try:
            loaded = self._load(model)
        except LeftOut as reason:
            return [{"left_out": str(reason)}]
        except protocol.RequestError:
            raise
        except Exception:  # it fails again when it is measured, and is reported then
            params = {**model.given_params(), **device}
            return [{**case, "params": params, "recipe": {"again": subject}}]
        revision = {key: value for key, value in model.given_params().items() if key == "revision"}
        batch, generation = loaded.params.get("batch", 1), loaded.generation
        tokens = generation.tokens if generation else 0
        return [
            {
                **case,
                "params": stable_value({**loaded.params, **device, **revision}),
                "work": {"tokens": batch * tokens} if generation else {"items": batch},
                "new_tokens": tokens,
                "check_outputs": model.tolerance,
                "recipe": {"model": subject, "waits": loaded.waits, "tokens": tokens},
            }
        ]

    def pin_threads(self) -> None:
        """Do nothing, since which threads a model has shows only once it is loaded."""

    def build(self, recipe: Mapping[str, Any]) -> Work:
        """Load the model that `recipe` names, and return its call."""
        model = self._models[recipe.get("again") or recipe["model"]]
        model.known_tokens = recipe.get("tokens")
        try:
            loaded = self._load(model)
        except LeftOut as reason:
            raise Skipped(str(reason)) from None
        if loaded.is_torch and self._ctx == "cpu":
            sys.modules["torch"].ones(2**18).exp()  # starts the pool
            scheduling.split_two_cores()
        return Work(loaded.call, generation=loaded.generation)

    def _load(self, model: OwnModel) -> Loaded:
        """Load a model, and note how long that took without its imports and its download."""
        with reporting_wrong_usage():
            model.import_framework()
            model.download()
            began = perf_counter()
            loaded = model.load()
        self._load_seconds = perf_counter() - began
        return loaded

    def footprint(self) -> dict[str, float | None]:
        """Return the latest model's load time, and the most memory that this process has held."""
        torch = sys.modules.get("torch")
        is_on_gpu = torch is not None and torch.cuda.is_initialized()
        return {
            "load": self._load_seconds,
            "memory": None if sys.platform == "win32" else memory.process_peak(),
            "device_memory": torch.cuda.max_memory_allocated() if torch and is_on_gpu else None,
        }

    def peak_memory(self, call: Any) -> int | None:
        """Return None, since no framework's account is known to cover a user's model."""
        return None
