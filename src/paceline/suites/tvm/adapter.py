"""The adapter for TVM, which compiles each operator of Relax alone."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from paceline.suites.framework import (
    Call,
    Entry,
    Form,
    Framework,
    LeftOut,
    Parameter,
    Work,
    forms_from_signature,
    leave_out_if_listed,
)
from paceline.suites.tvm.compiling import Program
from paceline.suites.tvm.families import ARGUMENTS, FAMILIES

_PREFIX = "relax."
_LEFT_OUT = {
    r"(builtin|memory|vm|inspect)\..+|call_\w+|\w+_closure|assert_op|print|null_value|shape_of"
    r"|tensor_to_shape|shape_to_tensor|size|hint_on_device|to_vdevice|wrap_param"
    r"|grad\.(no_grad|\w+_checkpoint)": "it directs the compiler or the virtual machine",
    r"grad\..+": "it is part of a backward pass",
    r"(ccl|dist)\..+": "it needs several devices",
}
# Declared as expressions, but they take plain numbers.
_NUMBERS = r"min|max|axes|begin|end"


class Adapter(Framework):
    """The adapter for TVM, whose operators come from Relax and run on the CPU."""

    families = FAMILIES
    arguments = ARGUMENTS

    def operators(self) -> Iterable[str]:
        names = map(str, tvm.ir.Op.list_op_names())
        return [name[len(_PREFIX) :] for name in names if name.startswith(_PREFIX)]

    def function(self, name: str) -> Any:
        try:
            return functools.reduce(getattr, name.split("."), relax.op)
        except AttributeError:
            raise LeftOut("relax.op has no function for it") from None

    def adopt(self, operator: Any) -> str:
        if isinstance(operator, tvm.ir.Op):
            return str(operator.name)[len(_PREFIX) :]
        return super().adopt(operator)

    def forms(self, name: str) -> Sequence[Form]:
        leave_out_if_listed(name, _LEFT_OUT)
        function = self.target(name)
        declared = inspect.signature(function).parameters
        return [
            Form([_with_kind(each, declared.get(each.name)) for each in form.parameters], form.name)
            for form in forms_from_signature(function)
        ]

    def to_numpy(self, value: Any) -> Any:
        if isinstance(value, tvm.runtime.Tensor):
            return value.numpy()
        return value if isinstance(value, np.ndarray) else None

    def arrays(self, value: Any) -> list[Any]:
        if isinstance(value, tvm.ir.Array):
            return [array for item in value for array in self.arrays(item)]
        return super().arrays(value)

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        variables, inputs = [], []

        def symbolic(value: Any) -> Any:
            """Replace each tensor in `value` with a Relax variable, and note both."""
            if isinstance(value, (list, tuple)):
                return [symbolic(item) for item in value]
            if not isinstance(value, (np.ndarray, tvm.runtime.Tensor)):
                return value
            inputs.append(value)
            kind = relax.TensorType(list(value.shape), str(value.dtype))
            variables.append(relax.Var(f"x{len(inputs)}", kind))
            return variables[-1]

        positional, keywords = form.split({key: symbolic(each) for key, each in arguments.items()})
        builder = relax.BlockBuilder()
        # Before the function is opened: an error inside it would leave the builder in use.
        result = builder.normalize(self.target(name)(*positional, **keywords))
        with builder.function("main", variables):
            builder.emit_func_output(builder.emit(result))
        return Program(builder.get(), inputs).work()

    def peak_memory(self, call: Call) -> int | None:
        return _program(call).peak_memory()

    def compute_seconds(self, call: Call, runs: int) -> float:
        return _program(call).compute_seconds(runs)

    def kernels(self, dtype: str) -> Iterable[Entry]:
        from paceline.suites.tvm.kernels import entries

        return entries(dtype)

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        from paceline.suites.tvm.models import entries

        return list(entries(dtype, files))


def _with_kind(parameter: Parameter, declared: inspect.Parameter | None) -> Parameter:
    """Return `parameter` with the kind that its name or its type annotation implies."""
    annotation = declared.annotation if declared else None
    if annotation in (int, float):
        return parameter._replace(kind=annotation.__name__)
    if parameter.name == "indices" and "[" in str(annotation):
        return parameter._replace(kind="tensors")
    is_expression = annotation in (relax.Expr, "Expr") or parameter.name == "bias"
    if is_expression and not re.fullmatch(_NUMBERS, parameter.name):
        return parameter._replace(kind="tensor")
    return parameter


def _program(call: Any) -> Program:
    """Return the `Program` that made `call`."""
    program: Program = call.program
    return program
