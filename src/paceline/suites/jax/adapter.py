"""JAX's operators, each compiled ahead of time with its tensors as the only arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Callable

import jax
import numpy as np

from paceline.suites.framework import Call, Entry, Form, Framework, LeftOut, Work, leaves
from paceline.suites.jax import registry
from paceline.suites.jax.compiling import Program, backward_of, placed
from paceline.suites.jax.families import ARGUMENTS, FAMILIES
from paceline.suites.tensors import Summary


class Adapter(Framework):
    families = FAMILIES
    arguments = ARGUMENTS

    def __init__(self, ctx: str) -> None:
        super().__init__(ctx)
        self._device = self._find_device()
        self._latest: Program | None = None  # the forward pass that `summarise` is asked about

    def _find_device(self) -> Any:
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
        return placed(array, self._device)

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        self._latest = Program(*self._of_tensors(name, form, arguments))
        return self._latest.work()

    def backward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        self._latest = None
        try:
            return backward_of(*self._of_tensors(name, form, arguments))
        except NotImplementedError:
            raise LeftOut("JAX has no gradient for it") from None

    def _of_tensors(
        self, name: str, form: Form, arguments: dict[str, Any]
    ) -> tuple[Callable[..., Any], list[Any]]:
        """The operator as a function of its tensors alone, and those tensors."""
        target = self.target(name)
        tensors = [placed(leaf, self._device) for leaf in leaves(arguments) if _is_tensor(leaf)]
        if not tensors and form.name:  # it has `*args`, and so other forms that take tensors
            raise TypeError("it was given no tensor")
        if not tensors:
            raise LeftOut("it takes no tensor, so the compiler may make it a constant")

        def function(*given: Any) -> Any:
            supply = iter(given)

            def filled(value: Any) -> Any:
                if isinstance(value, (list, tuple)) and not hasattr(value, "_fields"):
                    return tuple(map(filled, value))  # static arguments have to be hashable
                return next(supply) if _is_tensor(value) else value

            positional, keywords = form.split({k: filled(v) for k, v in arguments.items()})
            return target(*positional, **keywords)

        return function, tensors

    def summarise(self, result: Any, arguments: dict[str, Any]) -> Summary:
        idle = self._latest is not None and self._latest.only_relabels()
        return super().summarise(result, {})._replace(views=idle)

    def peak_memory(self, call: Call) -> int | None:
        """XLA plans every buffer when it compiles, on any device."""
        plan = call.compiled.memory_analysis() if hasattr(call, "compiled") else None
        if plan is not None:
            return int(plan.output_size_in_bytes + plan.temp_size_in_bytes)
        before = self._device.memory_stats()
        if not before:
            return None
        held = call()
        after = self._device.memory_stats()
        del held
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
