"""Compiles for this machine's CPU, and wraps the result as work."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import tvm
from tvm import relax

from paceline.suites.framework import Work
from paceline.worker.platforms.memory import PeakMeter


def _cpu() -> str:
    return str(tvm.target.codegen.llvm_get_system_cpu())


def _target() -> Any:
    return tvm.target.Target({"kind": "llvm", "mcpu": _cpu()})


def _implementation() -> str:
    return f"llvm {_cpu()}, untuned"


def _tensor(array: Any) -> Any:
    return array if isinstance(array, tvm.runtime.Tensor) else tvm.runtime.tensor(array)


class Program:
    """A Relax module's `main`, run by the virtual machine."""

    def __init__(self, module: Any, inputs: Sequence[Any]) -> None:
        self._inputs = [_tensor(array) for array in inputs]
        start, target = perf_counter(), _target()
        # The target's own pipeline fuses operators, which `tvm.compile`'s default does not.
        pipeline = relax.get_default_pipeline(target)
        self._compiled = tvm.compile(module, target, relax_pipeline=pipeline)
        self._machine = relax.VirtualMachine(self._compiled, tvm.cpu())  # machine code is made here
        self._seconds = perf_counter() - start

    def work(self) -> Work:
        call: Any = functools.partial(self._machine["main"], *self._inputs)
        call.program = self
        return Work(call, self._seconds, _implementation)

    def peak_memory(self) -> int | None:
        """The usual allocator would serve the call from its pool."""
        main = relax.VirtualMachine(self._compiled, tvm.cpu(), memory_cfg="naive")["main"]
        main(*self._inputs)
        with PeakMeter() as meter:
            held = main(*self._inputs)
        del held
        return meter.bytes

    def compute_seconds(self, runs: int) -> float:
        evaluator = self._machine.time_evaluator("main", tvm.cpu(), number=runs)
        return float(evaluator(*self._inputs).mean)


class Primitive:
    """One compiled function, called directly. It writes into the last of its arguments."""

    def __init__(self, function: Any, arguments: Sequence[Any]) -> None:
        self._arguments = [_tensor(array) for array in arguments]
        start = perf_counter()
        self._module = tvm.compile(function, _target()).jit()
        self._main = self._module["main"]
        self._seconds = perf_counter() - start

    def work(self) -> Work:
        main, arguments = self._main, self._arguments

        def call() -> Any:
            main(*arguments)
            return arguments[-1]

        call.program = self  # type: ignore[attr-defined]
        return Work(call, self._seconds, _implementation)

    def peak_memory(self) -> int | None:
        return None

    def compute_seconds(self, runs: int) -> float:
        evaluator = self._module.time_evaluator("main", tvm.cpu(), number=runs)
        return float(evaluator(*self._arguments).mean)
