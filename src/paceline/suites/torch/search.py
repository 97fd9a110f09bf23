"""Writes PyTorch's operators as source for `paceline hunt`, alone and in loops and fusions."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Sequence

import torch

from paceline.suites.call_writer import CallWriter
from paceline.suites.tensors import Tensor
from paceline.worker.search import nodes
from paceline.worker.search.data import describe_tensor
from paceline.worker.search.nodes import Call, Data, Node

_MODULES = {"torch": nodes.named("torch")}
_NAMESPACES = ("torch", "torch.nn.functional", "torch.Tensor")
_CONTEXTS = {
    "eagerly": "return lambda: function(*args, **kwargs)",
    "under_vmap": "return lambda: torch.vmap(lambda x: function(x, *args[1:], **kwargs))(args[0])",
    "in_its_backward_pass": (
        "x = args[0].requires_grad_()\n    y = function(x, *args[1:], **kwargs)\n"
        "    return lambda: torch.autograd.grad(y, x, y, retain_graph=True)"
    ),
}
_SCRIPTED = nodes.definition(
    "scripted",
    """
def scripted(source, *args):
    function = torch.jit.CompilationUnit("def f(x, w):\\n" + source).f
    for _ in range(3):  # it is optimised after its first calls
        function(*args)
    return lambda: function(*args)
""",
    _MODULES,
)
_COMPOSITIONS = (
    "  return (torch.exp(-x * x) * x + 1).sum(0)",
    "  return torch.softmax(x @ w @ x.t(), -1) @ x",
    "  h = x[0]\n  for row in x:\n    h = torch.tanh(h @ w + row)\n  return h",
)


class Writer(CallWriter):
    """Writes calls on tensors that PyTorch generates itself, since NumPy may be missing."""

    dtypes = (
        "float32",
        "float64",
        "float16",
        "bfloat16",
        "int64",
        "int32",
        "uint8",
        "bool",
        "complex64",
    )

    def dotted_name(self, operator: str) -> str:
        namespace, _, last = operator.partition("_")
        for name in (*(f"{each}.{operator}" for each in _NAMESPACES), f"torch.{namespace}.{last}"):
            with contextlib.suppress(AttributeError):
                # A function written in Python may take other arguments than the schema's.
                function = functools.reduce(getattr, name.split(".")[1:], torch)
                if inspect.isbuiltin(function) or inspect.ismethoddescriptor(function):
                    return name
        return f"torch.ops.{operator if '.' in operator else f'aten.{operator}'}"

    def function(self, operator: str) -> Node:
        return nodes.named(self.dotted_name(operator))

    def contexts(self) -> Sequence[Node]:
        source = "def {}(function, *args, **kwargs):\n    {}"
        return [
            nodes.definition(n, source.format(n, body), _MODULES) for n, body in _CONTEXTS.items()
        ]

    def compositions(self) -> Sequence[Call]:
        tensors = [
            Node(nodes.DATA, data=Data(nodes.TORCH, shape, "float32"))
            for shape in ((200, 16), (16, 16))
        ]
        return [
            self.prepared(
                "torch.jit.script", nodes.call(_SCRIPTED, [nodes.literal(source), *tensors])
            )
            for source in _COMPOSITIONS
        ]

    def describe(self, spec: Tensor, label: int) -> Data:
        return describe_tensor(self.framework.tensor(spec, label), label)

    def dtype(self, name: str) -> Node:
        return nodes.named(f"torch.{name}")
