"""Compiles a JAX function of tensors, and turns the executable into a call to time."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any, Callable

import jax
import jax.experimental
import jax.numpy as jnp

from paceline.suites.framework import Call, LeftOut, Work
from paceline.worker.devices import is_on_accelerator

_64_BIT_DTYPES = ("float64", "int64", "uint64", "complex128")
_RESHAPING_STEPS = {"reshape", "broadcast_in_dim", "constant", "optimization_barrier"}


def precision_context(tensors: Sequence[Any]) -> Any:
    """Return a context in which JAX keeps these tensors' 64 bits, instead of narrowing them."""
    if not any(tensor.dtype.name in _64_BIT_DTYPES for tensor in tensors):
        return contextlib.nullcontext()
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


def to_device(array: Any, device: Any) -> Any:
    """Copy an array to `device`, keeping its dtype, and wait for the copy."""
    with precision_context([array]):
        return jax.device_put(array, device).block_until_ready()


@contextlib.contextmanager
def _no_disk_cache() -> Iterator[None]:
    """Turn off JAX's persistent compilation cache inside the block."""
    if not (jax.config.jax_compilation_cache_dir and jax.config.jax_enable_compilation_cache):
        yield
        return
    from jax.experimental.compilation_cache.compilation_cache import reset_cache

    jax.config.update("jax_enable_compilation_cache", False)
    reset_cache()  # the setting is read only once
    try:
        yield
    finally:
        jax.config.update("jax_enable_compilation_cache", True)
        reset_cache()


@functools.lru_cache(maxsize=None)
def _start_compiler() -> None:
    """Compile a trivial function, so that no operator's time includes the compiler's start."""
    jax.jit(lambda x: x + 1).lower(1.0).compile()


class Program:
    """A function that is traced at once, so that a bad call fails before anything is compiled."""

    def __init__(self, function: Callable[..., Any], tensors: Sequence[Any]) -> None:
        # A new function each time keeps JAX's in-memory caches from hiding the compile time.
        def flat(*given: Any) -> Any:
            return jax.tree_util.tree_leaves(function(*given))

        with _no_disk_cache():
            _start_compiler()
        self._tensors = tuple(tensors)
        start = perf_counter()
        with precision_context(tensors):
            self._lowered = jax.jit(flat).lower(*tensors)
        self._seconds = perf_counter() - start

    def reads_inputs(self) -> bool:
        """Return whether the traced program uses any of its arguments."""
        return "@main(%" in self._lowered.as_text()

    def only_reshapes(self) -> bool:
        """Return whether the program computes nothing, and only gives its input another shape.

        It still copies, but only because an executable must own its outputs.
        """
        steps = set(re.findall(r'= "?(?:stable|m|c)hlo\.(\w+)', self._lowered.as_text()))
        if not steps <= _RESHAPING_STEPS:
            return False
        if "broadcast_in_dim" not in steps:
            return True
        outputs = jax.tree_util.tree_leaves(self._lowered.out_info)
        smallest = min(tensor.size for tensor in self._tensors)
        return self.reads_inputs() and all(math.prod(each.shape) <= smallest for each in outputs)

    def work(self) -> Work:
        """Compile the program, and return its call and the time that compiling took."""
        with _no_disk_cache(), precision_context(self._tensors):
            start = perf_counter()
            compiled = self._lowered.compile()
            seconds = self._seconds + perf_counter() - start
        call = _blocking(compiled, self._tensors)
        call.compiled = compiled  # type: ignore[attr-defined]
        return Work(call, seconds, lambda: describe_implementation(compiled.as_text()))


def _blocking(compiled: Any, tensors: tuple[Any, ...]) -> Call:
    """Return a call that runs the executable and waits for its outputs."""

    def call() -> Any:
        outputs = compiled(*tensors)
        for output in outputs:  # far cheaper than jax.block_until_ready
            output.block_until_ready()
        return outputs

    if any(map(is_on_accelerator, tensors)):  # the worker then waits once for many calls
        call.launch = functools.partial(compiled, *tensors)  # type: ignore[attr-defined]
    return call


def _is_inexact(tensor: Any) -> bool:
    """Return whether a tensor holds floating-point or complex numbers."""
    return bool(jnp.issubdtype(tensor.dtype, jnp.inexact))


def compile_backward(function: Callable[..., Any], tensors: Sequence[Any]) -> Work:
    """Compile the backward pass of `function` alone, or raise `LeftOut` if it has none.

    It runs on residuals that a forward pass saved beforehand, with cotangents of one.
    """
    float_positions = [position for position, tensor in enumerate(tensors) if _is_inexact(tensor)]
    if not float_positions:
        raise LeftOut("its inputs are not floats, so it has no gradient")
    structure = []

    def forward(*given: Any) -> Any:
        def float_outputs(*floats: Any) -> Any:
            mixed = {**dict(enumerate(given)), **dict(zip(float_positions, floats))}
            outputs = jax.tree_util.tree_leaves(function(*mixed.values()))
            return list(filter(_is_inexact, map(jnp.asarray, outputs)))

        outputs, pullback = jax.vjp(
            float_outputs, *(given[position] for position in float_positions)
        )
        if not outputs:
            raise LeftOut("its outputs are not floats, so it has no gradient")
        residuals, tree = jax.tree_util.tree_flatten(
            (pullback, [jnp.ones_like(x) for x in outputs])
        )
        structure.append(tree)
        return residuals

    def backward(*residuals: Any) -> Any:
        pullback, cotangents = jax.tree_util.tree_unflatten(structure[-1], residuals)
        return pullback(cotangents)

    with precision_context(tensors):
        program = Program(backward, Program(forward, tensors).work().call())
    if not program.reads_inputs():
        raise LeftOut("its gradient is zero everywhere")
    return program.work()


def describe_implementation(hlo: str) -> str:
    """Name the library calls, kinds of fusion and unfused products in XLA's optimised code."""
    entry = hlo.rpartition("\nENTRY ")[2]
    found = {
        *re.findall(r'custom_call_target="([^"]+)"', hlo),
        *re.findall(r'"kind":"(__\w+)"', hlo),
        *(f"{kind.lower()} fusion" for kind in re.findall(r"\bkind=k(Loop|Input|Output)", entry)),
        *re.findall(r" (dot|convolution)\(", entry),
    }
    return ", ".join(["XLA", *sorted(found)]).replace(",", "", 1)
