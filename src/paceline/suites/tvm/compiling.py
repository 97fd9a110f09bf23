"""Compiles TVM modules and functions for this machine's CPU, and turns them into calls to time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import tvm
from tvm import relax

from paceline.suites.framework import Work
from paceline.worker.platforms.memory import PeakMeter


def _cpu_name() -> str:
    return str(tvm.target.codegen.llvm_get_system_cpu())


def _target() -> Any:
    """Return the compilation target for this machine's CPU."""
    return tvm.target.Target({"kind": "llvm", "mcpu": _cpu_name()})


def _describe_implementation() -> str:
    """Name the code generator and the processor that it compiles for."""
    return f"llvm {_cpu_name()}, untuned"


def _to_tvm_tensor(array: Any) -> Any:
    return array if isinstance(array, tvm.runtime.Tensor) else tvm.runtime.tensor(array)


class Program:
    """A compiled Relax module, whose `main` the virtual machine runs."""

    def __init__(self, module: Any, inputs: Sequence[Any]) -> None:
        self._inputs = [_to_tvm_tensor(array) for array in inputs]
        start, target = perf_counter(), _target()
        # The target's own pipeline fuses operators, which `tvm.compile`'s default does not.
        pipeline = relax.get_default_pipeline(target)
        self._compiled = tvm.compile(module, target, relax_pipeline=pipeline)
        self._machine = relax.VirtualMachine(self._compiled, tvm.cpu())  # machine code is made here
        self._seconds = perf_counter() - start

    def work(self) -> Work:
        """Return the call of `main`, and the time that compiling took."""
        call: Any = functools.partial(self._machine["main"], *self._inputs)
        call.program = self
        return Work(call, self._seconds, _describe_implementation)

    def peak_memory(self) -> int | None:
        """Return a call's peak bytes, without the usual allocator's pool, which would hide them."""
        main = relax.VirtualMachine(self._compiled, tvm.cpu(), memory_cfg="naive")["main"]
        main(*self._inputs)
        with PeakMeter() as meter:
            result = main(*self._inputs)
        del result
        return meter.bytes

    def compute_seconds(self, runs: int) -> float:
        """Return the mean seconds of a call, by TVM's own timer."""
        evaluator = self._machine.time_evaluator("main", tvm.cpu(), number=runs)
        return float(evaluator(*self._inputs).mean)


class Primitive:
    """One compiled function, called directly. It writes into the last of its arguments."""

    def __init__(self, function: Any, arguments: Sequence[Any]) -> None:
        self._arguments = [_to_tvm_tensor(array) for array in arguments]
        start = perf_counter()
        self._module = tvm.compile(function, _target()).jit()
        self._main = self._module["main"]
        self._seconds = perf_counter() - start

    def work(self) -> Work:
        """Return the call of the function, and the time that compiling took."""
        main, arguments = self._main, self._arguments

        def call() -> Any:
            main(*arguments)
            return arguments[-1]

        call.program = self  # type: ignore[attr-defined]
        return Work(call, self._seconds, _describe_implementation)

    def peak_memory(self) -> int | None:
        """Return None, so that the process's resident memory is measured instead."""
        return None

    def compute_seconds(self, runs: int) -> float:
        """Return the mean seconds of a call, by TVM's own timer."""
        evaluator = self._module.time_evaluator("main", tvm.cpu(), number=runs)
        return float(evaluator(*self._arguments).mean)
