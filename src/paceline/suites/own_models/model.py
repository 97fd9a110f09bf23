"""What all of a user's own models have in common, wherever they come from."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from paceline.suites import shapes
from paceline.suites.framework import Call, Unavailable
from paceline.suites.generation import Generation

DEFAULT_LENGTH, DEFAULT_SAMPLES, DEFAULT_NEW_TOKENS = 64, 16_000, 16
SIZES = ("batch", "length", "new_tokens")


class TorchModel(NamedTuple):
    """A PyTorch module on its device, with the inputs of one forward pass."""

    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Loaded(NamedTuple):
    """A model that is ready to be called."""

    call: Call
    params: dict[str, Any]  # the sizes and the type of its inputs, as the case's name shows them
    is_torch: bool = False
    waits: bool = True  # the call returns only when the device has finished

    @property
    def generation(self) -> Generation | None:
        return self.call if isinstance(self.call, Generation) else None


class OwnModel:
    """One model. `spec` has the fields of `paceline.model.own_models.ModelSpec`."""

    def __init__(self, spec: Mapping[str, Any], name: str, ctx: str, dtype: str) -> None:
        self.spec, self.name, self.ctx, self.dtype = spec, name, ctx, dtype
        self.tolerance = shapes.tolerance(dtype)
        # What an earlier load found. To find it again would add a call to the load time.
        self.known_tokens: int | None = None

    def import_framework(self) -> None:
        """Import what loading needs, so that the load time is that of the model alone."""

    def download(self) -> None:
        """Fetch the weights, if they are not on this machine yet."""

    def load(self) -> Loaded:
        """Load the weights and make the inputs. Raises `Unavailable` for the user to fix."""
        raise NotImplementedError

    def load_torch(self) -> TorchModel:
        """Load the model as a PyTorch module for one forward pass, or raise `Unavailable`."""
        raise Unavailable(f"{self.spec['name']} is no PyTorch module")

    def given_params(self) -> dict[str, Any]:
        """Return the params that are known without loading anything: those that the user set."""
        sizes = {key: self.spec[key] for key in SIZES if self.spec[key] is not None}
        revision = {"revision": self.spec["revision"][:7]} if self.spec["revision"] else {}
        return {**sizes, **shape_params(self.spec["shapes"]), **revision}

    def refuse(self, keys: Iterable[str], why: str) -> None:
        """Raise `Unavailable` if the user set any of these sizes, which would have no effect."""
        for key in keys:
            if self.spec[key]:
                flag = "--shape" if key == "shapes" else f"--{key.replace('_', '-')}"
                raise Unavailable(f"{flag} does not apply to {self.spec['name']}, {why}")

    def check_shape_names(self, inputs: Sequence[str]) -> None:
        """Raise `Unavailable` if the user gave a shape for an input that the model lacks."""
        for name in self.spec["shapes"]:
            if name not in inputs:
                known = ", ".join(inputs[:8])
                raise Unavailable(f"{self.spec['name']} has no input {name!r}; it has {known}")


def shape_params(by_input: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """Return shapes as `--shape` takes them."""
    return {name: "x".join(map(str, shape)) for name, shape in by_input.items()}


def require(module: str, purpose: str) -> Any:
    """Import a module that a model needs, or raise `Unavailable` if it is not installed."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"{sys.executable} has no {error.name}, which {purpose} needs; install it there, "
            "or name another --python"
        ) from None
