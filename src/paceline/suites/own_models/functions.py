"""Gets a model from a function of the user's, which is named as `module:function`."""

from __future__ import annotations

import functools
import importlib
import inspect
import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Callable

from paceline.suites.framework import LeftOut, Unavailable, leaves
from paceline.suites.generation import Generation
from paceline.suites.own_models.model import (
    DEFAULT_LENGTH,
    DEFAULT_NEW_TOKENS,
    SIZES,
    Loaded,
    OwnModel,
    TorchModel,
    shape_params,
)

_DEFAULTS = {"batch": 1, "length": DEFAULT_LENGTH, "new_tokens": DEFAULT_NEW_TOKENS}
_MOST_SHOWN_SHAPES, _MOST_SHOWN_ITEMS = 3, 5


class FunctionModel(OwnModel):
    """A model that a function returns, alone or as `(model, inputs)`.

    The model is a PyTorch module or any other callable. One that yields generates tokens.
    """

    def import_framework(self) -> None:
        self._function()

    def load(self) -> Loaded:
        model, inputs, passed = self._call_function()
        params = {key: passed[key] for key in SIZES if key in passed}
        params.update(shape_params(passed.get("shapes", {})))
        if _is_transformers_model(model) and (inputs is None or isinstance(inputs, Mapping)):
            from paceline.suites.own_models import transformers_calls

            applied = {**passed, "new_tokens": None}
            given = None if inputs is None else self._with_inputs(model, inputs, applied)
            return transformers_calls.prepare(self._placed(model), self, given)
        if _is_instance(model, "torch.nn", "Module"):
            from paceline.suites.own_models.torch_modules import inference_call

            module = self._with_inputs(model, inputs, passed)
            params = {**_described([module.args, module.kwargs]), **params, "dtype": self.dtype}
            return Loaded(inference_call(module, self.ctx), params, is_torch=True)
        self._refuse_unused(passed)
        args, kwargs = _as_arguments(inputs)
        call = functools.partial(model, *args, **kwargs)
        params = {**_described([args, kwargs]), **params}
        params.update({"dtype": self.dtype} if "dtype" in passed else {})
        if not (_yields(model) or self._returns_generator(call)):
            self.refuse({"new_tokens"} - passed.keys(), "whose model does not yield tokens")
            return Loaded(call, params, waits=False)
        stream = _without_awaiting(call)
        tokens = self._tokens_to_take(stream, passed)
        generation = Generation(functools.partial(_take_tokens, stream), tokens)
        return Loaded(generation, {**params, "new_tokens": tokens}, waits=False)

    def load_torch(self) -> TorchModel:
        model, inputs, passed = self._call_function()
        if _is_transformers_model(model) and inputs is None:
            from paceline.suites.own_models import transformers_calls

            return transformers_calls.forward_pass(self._placed(model), self)
        if not _is_instance(model, "torch.nn", "Module"):
            return super().load_torch()
        return self._with_inputs(model, inputs, passed)

    def _function(self) -> Callable[..., Any]:
        """Import the function, or raise `LeftOut` if this side does not have it."""
        where, _, name = self.spec["name"].rpartition(":")
        folder = os.path.abspath(self.spec["path"])
        if where.endswith(".py"):
            folder, file = os.path.split(os.path.join(folder, os.path.expanduser(where)))
            where = file[: -len(".py")]
        if folder not in sys.path:
            sys.path.append(folder)
        try:
            module = importlib.import_module(where)
        except ModuleNotFoundError as error:
            if not f"{where}.".startswith(f"{error.name}."):
                raise
            raise LeftOut(f"there is no module {where}") from None
        if not callable(getattr(module, name, None)):
            raise LeftOut(f"{where} has no function {name}")
        function: Callable[..., Any] = getattr(module, name)
        return function

    def _call_function(self) -> tuple[Any, Any, dict[str, Any]]:
        """Call the function with the settings that it has parameters for.

        Return the model, its inputs or None, and the values of those parameters.
        """
        function, name = self._function(), self.spec["name"]
        offered = {key: self.spec[key] for key in SIZES}
        offered.update(shapes=self.spec["shapes"], dtype=self.dtype, ctx=self.ctx, device=self.ctx)
        passed = {}
        for key, parameter in inspect.signature(function).parameters.items():
            has_default = parameter.default is not parameter.empty
            if offered.get(key) is not None:
                passed[key] = offered[key]
            elif key in SIZES:
                passed[key] = parameter.default if has_default else _DEFAULTS[key]
            elif not has_default and parameter.kind < parameter.VAR_POSITIONAL:
                raise Unavailable(f"{name} needs {key}, but can be given only {', '.join(offered)}")
        result = function(**passed)
        model, inputs = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if not callable(model):
            raise Unavailable(
                f"{name} returned {_describe_result(result)}; return (model, inputs), or a "
                "function to time, which may be one that yields tokens"
            )
        return model, inputs, {key: value for key, value in passed.items() if value is not None}

    def _returns_generator(self, call: Callable[[], Any]) -> bool:
        """Return whether a call gives a generator. A process that is measured does not try it."""
        if self.known_tokens is not None:
            return self.known_tokens > 0
        try:
            result = call()
        except Exception:  # it fails again when it is measured, and is reported then
            return False
        return inspect.isgenerator(result) or inspect.isasyncgen(result)

    def _tokens_to_take(self, call: Callable[[], Iterator[Any]], passed: Mapping[str, Any]) -> int:
        """Return the tokens that were asked for, or else the default if it yields so many."""
        name = self.spec["name"]
        if self.spec["new_tokens"] == 0:
            raise Unavailable(f"{name} only generates tokens; set --new-tokens to 1 or more")
        known = self.spec["new_tokens"] or passed.get("new_tokens") or self.known_tokens
        tokens: int = known or sum(1 for _ in itertools.islice(call(), DEFAULT_NEW_TOKENS))
        if not tokens:
            raise Unavailable(f"the generator of {name} yields nothing; yield each token")
        return tokens

    def _refuse_unused(self, passed: Mapping[str, Any]) -> None:
        """Refuse the settings that only the function could apply, if it does not take them."""
        self.refuse({"batch", "length", "shapes"} - passed.keys(), "which has no such parameter")
        if self.ctx != "cpu" and not passed.keys() & {"ctx", "device"}:
            raise Unavailable(f"give {self.spec['name']} a parameter ctx, to run it on {self.ctx}")
        if self.dtype != "float32" and "dtype" not in passed:
            raise Unavailable(f"give {self.spec['name']} a parameter dtype, to use {self.dtype}")

    def _cast(self) -> Any:
        """Return the dtype to convert to. By default the module keeps its own."""
        from paceline.suites.torch.tensors import torch_dtype

        return None if self.dtype == "float32" else torch_dtype(self.dtype)

    def _placed(self, module: Any) -> Any:
        """Return a PyTorch module on the device, ready for inference."""
        from paceline.suites.own_models.torch_modules import use_device

        use_device(self.ctx)
        return (module.to(self.ctx, self._cast()) if self._cast() else module.to(self.ctx)).eval()

    def _with_inputs(self, module: Any, inputs: Any, passed: Mapping[str, Any]) -> TorchModel:
        """Return a PyTorch module with the function's inputs, or floats of the given shapes."""
        from paceline.suites.own_models import torch_modules

        module, shapes = self._placed(module), self.spec["shapes"]
        unused = {*SIZES, *["shapes"] * (inputs is not None)} - passed.keys()
        self.refuse(sorted(unused), "which has no such parameter")
        if inputs is None and not shapes:
            raise Unavailable(
                f"{self.spec['name']} returned a module without inputs; return (module, inputs), "
                "or pass --shape x=1x3x224x224"
            )
        if inputs is None:
            inputs = {
                name: torch_modules.seeded_floats(shape, seed, self.ctx, self.dtype)
                for seed, (name, shape) in enumerate(shapes.items())
            }
            if not inputs.keys() <= inspect.signature(module.forward).parameters.keys():
                inputs = tuple(inputs.values())
        args, kwargs = _as_arguments(torch_modules.moved(inputs, self.ctx, self._cast()))
        return TorchModel(module, args, kwargs)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Return whether a value is of a framework's class, without importing that framework."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _is_transformers_model(value: Any) -> bool:
    return _is_instance(value, "transformers.modeling_utils", "PreTrainedModel")


def _yields(model: Any) -> bool:
    kinds = inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return any(is_of_kind(model) or is_of_kind(type(model).__call__) for is_of_kind in kinds)


def _without_awaiting(call: Callable[[], Any]) -> Callable[[], Iterator[Any]]:
    """Return a call that gives a plain generator, also where `call` gives an asynchronous one."""

    @functools.lru_cache(None)  # one for all calls, since a model may keep tasks on it
    def loop() -> Any:
        return importlib.import_module("asyncio").new_event_loop()

    def items(stream: Any) -> Iterator[Any]:
        try:
            while True:
                yield loop().run_until_complete(stream.__anext__())
        except StopAsyncIteration:
            return
        finally:
            loop().run_until_complete(stream.aclose())

    def generate() -> Iterator[Any]:
        stream = call()
        return items(stream) if inspect.isasyncgen(stream) else iter(stream)

    return generate


def _describe_result(result: Any) -> str:
    """Name the type of what a function returned, or of each item of a short tuple."""
    if isinstance(result, tuple) and len(result) <= _MOST_SHOWN_ITEMS:
        return f"({', '.join(type(each).__name__ for each in result)})"
    return type(result).__name__


def _as_arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return inputs as a call's arguments: a dict's by keyword, and a tuple's by position."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return () if inputs is None else inputs if isinstance(inputs, tuple) else (inputs,), {}


def _described(arguments: Any) -> dict[str, Any]:
    """Return the batch size and the shapes of a call's tensors, unless they are many."""
    shapes = [tuple(each.shape) for each in leaves(arguments) if getattr(each, "shape", None)]
    if not 0 < len(shapes) <= _MOST_SHOWN_SHAPES:
        return {}
    return {"batch": shapes[0][0], "shapes": "+".join("x".join(map(str, s)) for s in shapes)}


def _take_tokens(
    call: Callable[[], Iterator[Any]], count: int, on_token: Callable[[], None]
) -> list[Any]:
    """Take so many tokens from a generator, each as soon as its device has computed it."""
    tokens = []
    for token in itertools.islice(call(), count):
        tokens.append(token.tolist() if hasattr(token, "tolist") else token)
        on_token()
    return tokens
