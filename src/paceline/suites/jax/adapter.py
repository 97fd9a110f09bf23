"""JAX's operators, each compiled ahead of time with its tensors as the only arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Callable

import jax
import numpy as np

from paceline.suites.framework import Call, Entry, Form, Framework, LeftOut, Work, leaves
from paceline.suites.jax import registry
from paceline.suites.jax.compiling import Program, compile_backward, to_device
from paceline.suites.jax.families import ARGUMENTS, FAMILIES
from paceline.suites.tensors import Summary


class Adapter(Framework):
    """The adapter for JAX, whose calls are compiled before they are timed."""

    families = FAMILIES
    arguments = ARGUMENTS

    def __init__(self, ctx: str) -> None:
        super().__init__(ctx)
        self._device = self._find_device()
        self._latest: Program | None = None  # the forward pass that `summarise` is asked about

    def _find_device(self) -> Any:
        """Return JAX's device for `self.ctx`, or None if there is none."""
        platform, _, number = self.ctx.partition(":")
        try:
            return jax.devices(platform)[int(number or 0)]
        except (RuntimeError, IndexError):
            return None

    def has_device(self) -> bool:
        return self._find_device() is not None

    def operators(self) -> Iterable[str]:
        return registry.names()

    def function(self, name: str) -> Any:
        return registry.function(name)

    def forms(self, name: str) -> Sequence[Form]:
        return registry.forms(name, self.target(name))

    def from_numpy(self, array: Any) -> Any:
        return to_device(array, self._device)

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        self._latest = Program(*self._as_function_of_tensors(name, form, arguments))
        return self._latest.work()

    def backward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        self._latest = None
        try:
            return compile_backward(*self._as_function_of_tensors(name, form, arguments))
        except NotImplementedError:
            raise LeftOut("JAX has no gradient for it") from None

    def _as_function_of_tensors(
        self, name: str, form: Form, arguments: dict[str, Any]
    ) -> tuple[Callable[..., Any], list[Any]]:
        """Return the operator as a function of its tensors alone, and those tensors."""
        target = self.target(name)
        tensors = [to_device(leaf, self._device) for leaf in leaves(arguments) if _is_tensor(leaf)]
        if not tensors and form.name:  # it has `*args`, and so other forms that take tensors
            raise TypeError("it was given no tensor")
        if not tensors:
            raise LeftOut("it takes no tensor, so the compiler may make it a constant")

        def function(*given: Any) -> Any:
            remaining = iter(given)

            def substitute(value: Any) -> Any:
                """Replace each tensor in `value` with the next one that `function` was given."""
                if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
                    return tuple(map(substitute, value))  # static arguments have to be hashable
                return next(remaining) if _is_tensor(value) else value

            positional, keywords = form.split({k: substitute(v) for k, v in arguments.items()})
            return target(*positional, **keywords)

        return function, tensors

    def summarise(self, result: Any, arguments: dict[str, Any]) -> Summary:
        only_copies = self._latest is not None and self._latest.only_reshapes()
        return super().summarise(result, {})._replace(views=only_copies)

    def peak_memory(self, call: Call) -> int | None:
        """Return the bytes that XLA planned for the call's outputs and temporaries.

        Without a plan, fall back on the device's memory statistics.
        """
        plan = call.compiled.memory_analysis() if hasattr(call, "compiled") else None
        if plan is not None:
            return int(plan.output_size_in_bytes + plan.temp_size_in_bytes)
        before = self._device.memory_stats()
        if not before:
            return None
        result = call()
        after = self._device.memory_stats()
        del result
        # The device's peak cannot be reset, so it is this call's only if it rose.
        rose = after["peak_bytes_in_use"] > before["peak_bytes_in_use"]
        return int(after["peak_bytes_in_use" if rose else "bytes_in_use"] - before["bytes_in_use"])

    def kernels(self, dtype: str) -> Iterable[Entry]:
        from paceline.suites.jax.kernels import entries

        return entries(self, dtype)

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        from paceline.suites.jax.models import entries

        return entries(self, dtype)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray))
