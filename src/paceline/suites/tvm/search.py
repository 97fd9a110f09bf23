"""Writes TVM's operators as source for `paceline hunt`, alone and fused with others."""

from __future__ import annotations

from collections.abc import Sequence

from paceline.suites.call_writer import CallWriter
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Node

_COMPILED = nodes.definition(
    "compiled",
    """
def compiled(function, *args, then=lambda y: y, **kwargs):
    variables, tensors = [], []

    def symbolic(value):
        if isinstance(value, (list, tuple)):
            return [symbolic(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        tensors.append(tvm.runtime.tensor(value.copy()))
        kind = relax.TensorType(list(value.shape), str(value.dtype))
        variables.append(relax.Var(f"x{len(tensors)}", kind))
        return variables[-1]

    builder = relax.BlockBuilder()
    result = function(*symbolic(args), **{key: symbolic(each) for key, each in kwargs.items()})
    builder.normalize(result)
    with builder.function("main", variables):
        with builder.dataflow():
            output = builder.emit_output(then(builder.emit(result)))
        builder.emit_func_output(output)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    module = tvm.compile(builder.get(), target, relax_pipeline=relax.get_default_pipeline(target))
    main = relax.VirtualMachine(module, tvm.cpu())["main"]
    return lambda: main(*tensors)
""",
    {
        "tvm": nodes.named("tvm"),
        "relax": nodes.named("tvm.relax", "tvm.relax"),
        "np": nodes.named("numpy"),
    },
)
_FUSED = nodes.definition(
    "fused_with_a_sum",
    "def fused_with_a_sum(*args, **kwargs):\n"
    "    return compiled(*args, then=lambda y: relax.op.sum(y * y, -1), **kwargs)",
    {"compiled": _COMPILED},
)


class Writer(CallWriter):
    """Writes calls that are compiled before they are timed, as in `tvm.ops`."""

    dtypes = ("float32", "float64", "float16", "int64", "int32", "int8")

    def dotted_name(self, operator: str) -> str:
        return f"tvm.relax.op.{operator}"

    def function(self, operator: str) -> Node:
        return nodes.named(self.dotted_name(operator), "tvm.relax")

    def contexts(self) -> Sequence[Node]:
        return [_COMPILED, _FUSED]
