"""The adapter for ONNX Runtime, which runs each operator of ONNX in a session of its own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from paceline.suites import decoder, shapes
from paceline.suites.framework import Call, Entry, Form, Framework, LeftOut, Work
from paceline.suites.numpy_tensors import numpy_dtype
from paceline.suites.onnx_graphs import listing
from paceline.suites.onnxruntime import cuda, schemas
from paceline.suites.onnxruntime import decoder as onnx_decoder
from paceline.suites.onnxruntime.families import FAMILIES
from paceline.suites.onnxruntime.sessions import Runner, prepare

_NO_WORK = r"Identity|Shape|Size|Constant|Reshape|Flatten|Squeeze|Unsqueeze|Optional\w*"

_TOO_NEW = r"ValidateOpsetForDomain"
_PREAMBLE = (
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |This is an invalid model\. |\S+\.(h|cc):\d+ [^(]*\(.*?\) "
)


class Adapter(Framework):
    """The adapter for ONNX Runtime, whose operators come from ONNX's schemas."""

    families = FAMILIES

    def has_device(self) -> bool:
        return cuda.has_device(int(self.ctx.partition(":")[2]))

    def operators(self) -> Iterable[str]:
        return schemas.registry()

    def function(self, name: str) -> Any:
        if name not in schemas.registry():
            raise LeftOut("this ONNX does not have it")
        return schemas.registry()[name]

    def adopt(self, operator: Any) -> str:
        """Return the name of the operator that a schema describes.

        The schema itself is not kept: `get_schema` gives the newest, which the runtime may not
        load.
        """
        if not isinstance(operator, onnx.defs.OpSchema):
            raise LeftOut('give a schema from onnx.defs, or a name such as "onnxruntime.Add"')
        return str(operator.name)

    def forms(self, name: str) -> Sequence[Form]:
        if re.fullmatch(_NO_WORK, name):
            raise LeftOut("it computes nothing from a tensor's values")
        return [schemas.form_from_schema(self.target(name))]

    def to_numpy(self, value: Any) -> Any:
        if isinstance(value, onnxruntime.OrtValue):
            return value.numpy()
        return value if isinstance(value, np.ndarray) else None

    def dtype(self, name: str) -> Any:
        return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(numpy_dtype(name)))

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        schema = self.target(name)
        try:
            return Work(
                Runner(schemas.single_node_network(schema, arguments), self.ctx).work().call
            )
        except Exception as error:
            if re.search(_TOO_NEW, str(error)):
                raise LeftOut(
                    f"this ONNX Runtime lacks its opset, {schema.since_version}"
                ) from None
            if "is not a registered function" in str(error):
                raise LeftOut("this ONNX Runtime does not have it") from None
            # Reports have room for one line, which the preamble would fill.
            raise RuntimeError(re.sub(_PREAMBLE, "", str(error))) from None

    def peak_memory(self, call: Call) -> int | None:
        return _runner(call).peak_memory()

    def compute_seconds(self, call: Call, runs: int) -> float:
        return _runner(call).compute_seconds(runs)

    def kernels(self, dtype: str) -> Iterable[Entry]:
        return listing.kernel_entries(
            dtype, lambda network: prepare(network, self.ctx)._replace(compile_seconds=None)
        )

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        load = functools.partial(prepare, ctx=self.ctx)
        rows = shapes.models(dtype, ("float16",))
        decoders = decoder.entries(dtype, functools.partial(onnx_decoder.build, self.ctx))
        return [*listing.model_entries(rows, load), *decoders, *listing.file_entries(files, load)]


def _runner(call: Any) -> Runner:
    """Return the `Runner` that made `call`."""
    runner: Runner = call.runner
    return runner
