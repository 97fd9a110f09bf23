"""MXNet's operators, invoked imperatively as `mx.nd` does it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

import mxnet as mx
import numpy as np

from paceline.suites.framework import (
    Call,
    Entry,
    Form,
    Framework,
    LeftOut,
    Work,
    forms_from_signature,
    leaves,
)
from paceline.suites.mxnet import private_api, profiling, registry
from paceline.suites.mxnet.families import ARGUMENTS, FAMILIES
from paceline.suites.mxnet.waiting import blocking, short_message
from paceline.suites.tensors import Tensor


class Adapter(Framework):
    """The adapter for MXNet, whose calls wait for its asynchronous engine."""

    families = FAMILIES
    arguments = ARGUMENTS

    def __init__(self, ctx: str) -> None:
        super().__init__(ctx)
        self.device = mx.cpu() if ctx == "cpu" else mx.gpu(int(ctx.partition(":")[2]))

    def has_device(self) -> bool:
        try:
            return bool(int(self.ctx.partition(":")[2]) < mx.context.num_gpus())
        except mx.MXNetError:  # a CUDA build without a driver
            return False

    def operators(self) -> Iterable[str]:
        return registry.names()

    def adopt(self, operator: Any) -> str:
        """Register an operator object, and return the name to refer to it by.

        A function that MXNet generated gets its name in the registry, which knows its types.
        """
        if private_api.is_generated(operator):
            namespace = operator.__module__.rpartition(".")[2].replace("gen_", "")
            for name in (f"{namespace}.{operator.__name__}", str(operator.__name__)):
                with contextlib.suppress(LeftOut):
                    registry.describe(name)
                    return name
        return super().adopt(operator)

    def forms(self, name: str) -> Sequence[Form]:
        if name in self.adopted:
            return forms_from_signature(self.adopted[name])
        return registry.forms(registry.describe(name))

    def tensor(self, spec: Tensor, seed: int) -> Any:
        if spec.dtype == "bfloat16":
            raise LeftOut("MXNet makes no bfloat16 arrays from NumPy's")
        if "complex" in spec.dtype:
            raise TypeError("MXNet has no complex numbers")
        return super().tensor(spec._replace(shape=spec.shape or [1]), seed)

    def from_numpy(self, array: Any) -> Any:
        # The error of a call that failed would otherwise surface in the next one.
        with contextlib.suppress(mx.MXNetError):
            mx.nd.waitall()
        tensor = mx.nd.array(array, self.device, array.dtype)
        tensor.wait_to_read()
        return tensor

    def to_numpy(self, value: Any) -> Any:
        if not isinstance(value, mx.nd.NDArray):
            return None
        with mx.np_shape(isinstance(value, mx.np.ndarray)):
            return value.asnumpy()

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        return Work(blocking(self._queueing_call(name, form, arguments)))

    def _queueing_call(self, name: str, form: Form, arguments: dict[str, Any]) -> Call:
        """Return a call that queues the operator, without waiting for it."""
        arguments = {
            key: self.from_numpy(value) if isinstance(value, np.ndarray) else value
            for key, value in arguments.items()
        }
        if name in self.adopted:
            return super().forward(name, form, arguments).call
        operator = registry.describe(name)
        known = {each.name: each for each in operator.parameters}
        given = [
            value for key, value in arguments.items() if key in known and not known[key].keyword
        ]
        tensors = [each for each in leaves(given) if each is not None]
        if not all(isinstance(each, mx.nd.NDArray) for each in tensors):
            raise TypeError("a tensor argument is neither a shape nor an NDArray")
        settings = {k: v for k, v in arguments.items() if k not in known or known[k].keyword}
        if form.name == "like":
            like = settings.pop("like")
            implied = {"shape": like.shape, "dtype": np.dtype(like.dtype).name}
            settings = {**{k: v for k, v in implied.items() if k in known}, **settings}
        for key in settings.keys() - known.keys():  # operators with no settings would ignore it
            raise TypeError(f"it has no argument {key}")
        if operator.counter:
            settings[operator.counter] = len(tensors)
        if not tensors and "ctx" in known:
            settings["ctx"] = self.device
        texts = {k: str(tuple(v) if isinstance(v, list) else v) for k, v in settings.items()}
        invoke = private_api.operator_call(operator.handle, tensors, texts, operator.numpy_shapes)
        return mx.util.use_np_shape(lambda: invoke()) if operator.numpy_shapes else invoke

    def backward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        # Running statistics are state, and a label is not learnt.
        learnt = [value for key, value in arguments.items() if not re.match("moving_|label", key)]
        inputs = [each for each in leaves(learnt) if _is_float(each)]
        if not inputs or form.name == "like":
            raise LeftOut("it has no float input, and so no gradient")
        for tensor in inputs:
            tensor.attach_grad()
        invoke = self._queueing_call(name, form, arguments)
        with mx.autograd.record():
            outputs = list(filter(_is_float, leaves(blocking(invoke)())))
        if not outputs:
            raise LeftOut("its outputs are not floats, so it has no gradient")
        # The incoming gradients are not ones, which would give a softmax or a normalisation a
        # gradient of zero.
        numpy_shapes = isinstance(outputs[0], mx.np.ndarray)
        with mx.np_shape(numpy_shapes):
            specs = [Tensor(each.shape, np.dtype(each.dtype).name, "unit") for each in outputs]
            output_gradients = [
                Framework.tensor(self, spec, seed) for seed, spec in enumerate(specs)
            ]
        gradients = [tensor.grad for tensor in inputs]

        def call() -> Any:
            mx.autograd.backward(outputs, output_gradients, retain_graph=True)
            for gradient in gradients:
                gradient.wait_to_read()
            return gradients

        timed = mx.util.use_np_shape(call) if numpy_shapes else call
        try:
            is_all_zero = not any(array.any() for array in self.arrays(timed()))
        except mx.MXNetError as error:
            if "differentia" in str(error):
                raise LeftOut("MXNet has no gradient for it") from None
            raise mx.MXNetError(short_message(error)) from None
        if is_all_zero:
            raise LeftOut("its gradient is zero everywhere")
        timed.gradient_bytes = sum(each.size * np.dtype(each.dtype).itemsize for each in gradients)  # type: ignore[union-attr]
        return Work(timed)

    def peak_memory(self, call: Call) -> int | None:
        """Return the bytes that a call allocates, plus any gradients allocated for it earlier."""
        allocated = profiling.allocated_bytes(call, self.device)
        return None if allocated is None else allocated + getattr(call, "gradient_bytes", 0)

    def compute_seconds(self, call: Call, runs: int) -> float:
        return profiling.kernel_seconds(call, runs)

    def kernels(self, dtype: str) -> Iterable[Entry]:
        from paceline.suites.mxnet.kernels import entries

        return entries(self, dtype)

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        from paceline.suites.mxnet.models import entries

        return entries(self, dtype)


def _is_float(value: Any) -> bool:
    return isinstance(value, mx.nd.NDArray) and np.dtype(value.dtype).kind == "f"
