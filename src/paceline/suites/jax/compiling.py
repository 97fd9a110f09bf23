"""From a function of tensors to a call of its compiled executable."""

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

_WIDE = ("float64", "int64", "uint64", "complex128")
_RELABELLING = {"reshape", "broadcast_in_dim", "constant", "optimization_barrier"}


def precision_of(tensors: Sequence[Any]) -> Any:
    """A context in which JAX does not narrow these to 32 bits, as it silently would."""
    if not any(tensor.dtype.name in _WIDE for tensor in tensors):
        return contextlib.nullcontext()
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


def placed(array: Any, device: Any) -> Any:
    with precision_of([array]):
        return jax.device_put(array, device).block_until_ready()


@contextlib.contextmanager
def _no_disk_cache() -> Iterator[None]:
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
    """Or the first operator of a process would be charged for it."""
    jax.jit(lambda x: x + 1).lower(1.0).compile()


class Program:
    """Traced at once, so that a bad call fails before anything is compiled."""

    def __init__(self, function: Callable[..., Any], tensors: Sequence[Any]) -> None:
        def flat(*given: Any) -> Any:  # a new function each time misses the caches in memory
            return jax.tree_util.tree_leaves(function(*given))

        with _no_disk_cache():
            _start_compiler()
        self._tensors = tuple(tensors)
        start = perf_counter()
        with precision_of(tensors):
            self._lowered = jax.jit(flat).lower(*tensors)
        self._seconds = perf_counter() - start

    def reads_inputs(self) -> bool:
        return "@main(%" in self._lowered.as_text()

    def only_relabels(self) -> bool:
        """Such a program is a copy, made only because an executable owns its outputs."""
        steps = set(re.findall(r'= "?(?:stable|m|c)hlo\.(\w+)', self._lowered.as_text()))
        if not steps <= _RELABELLING:
            return False
        if "broadcast_in_dim" not in steps:
            return True
        outputs = jax.tree_util.tree_leaves(self._lowered.out_info)
        smallest = min(tensor.size for tensor in self._tensors)
        return self.reads_inputs() and all(math.prod(each.shape) <= smallest for each in outputs)

    def work(self) -> Work:
        with _no_disk_cache(), precision_of(self._tensors):
            start = perf_counter()
            compiled = self._lowered.compile()
            seconds = self._seconds + perf_counter() - start
        call = _blocking(compiled, self._tensors)
        call.compiled = compiled  # type: ignore[attr-defined]
        return Work(call, seconds, lambda: implementation_in(compiled.as_text()))


def _blocking(compiled: Any, tensors: tuple[Any, ...]) -> Call:
    def call() -> Any:
        outputs = compiled(*tensors)
        for output in outputs:  # far cheaper than jax.block_until_ready
            output.block_until_ready()
        return outputs

    return call


def _is_inexact(tensor: Any) -> bool:
    return bool(jnp.issubdtype(tensor.dtype, jnp.inexact))


def backward_of(function: Callable[..., Any], tensors: Sequence[Any]) -> Work:
    """The pullback alone, on residuals saved beforehand and cotangents of one."""
    moving = [place for place, tensor in enumerate(tensors) if _is_inexact(tensor)]
    if not moving:
        raise LeftOut("its inputs are not floats, so it has no gradient")
    structure = []

    def saved(*given: Any) -> Any:
        def floats_out(*floats: Any) -> Any:
            mixed = {**dict(enumerate(given)), **dict(zip(moving, floats))}
            outputs = jax.tree_util.tree_leaves(function(*mixed.values()))
            return list(filter(_is_inexact, map(jnp.asarray, outputs)))

        outputs, pullback = jax.vjp(floats_out, *(given[place] for place in moving))
        if not outputs:
            raise LeftOut("its outputs are not floats, so it has no gradient")
        held, tree = jax.tree_util.tree_flatten((pullback, [jnp.ones_like(x) for x in outputs]))
        structure.append(tree)
        return held

    def pulled(*held: Any) -> Any:
        pullback, cotangents = jax.tree_util.tree_unflatten(structure[-1], held)
        return pullback(cotangents)

    with precision_of(tensors):
        program = Program(pulled, Program(saved, tensors).work().call())
    if not program.reads_inputs():
        raise LeftOut("its gradient is zero everywhere")
    return program.work()


def implementation_in(hlo: str) -> str:
    """The library calls, kinds of fusion and unfused products that XLA ended up with."""
    entry = hlo.rpartition("\nENTRY ")[2]
    found = {
        *re.findall(r'custom_call_target="([^"]+)"', hlo),
        *re.findall(r'"kind":"(__\w+)"', hlo),
        *(f"{kind.lower()} fusion" for kind in re.findall(r"\bkind=k(Loop|Input|Output)", entry)),
        *re.findall(r" (dot|convolution)\(", entry),
    }
    return ", ".join(["XLA", *sorted(found)]).replace(",", "", 1)
