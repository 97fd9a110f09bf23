"""Writes MXNet's operators as source for `paceline hunt`, alone and in a queue of several calls."""

from __future__ import annotations

from collections.abc import Sequence

from paceline.suites.call_writer import CallWriter
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Node

_IMPERATIVE = nodes.definition(
    "imperatively",
    """
def imperatively(function, *args, count=1, **kwargs):
    given = [each for arg in args for each in (arg if isinstance(arg, list) else [arg])]
    tensors = [mx.nd.array(each, dtype=each.dtype) for each in given if each is not None]

    def call():
        results = [function(*tensors, **kwargs) for _ in range(count)]
        mx.nd.waitall()
        return results

    return call
""",
    {"mx": nodes.named("mxnet")},
)
_QUEUED = nodes.definition(
    "queued_many_times",
    "def queued_many_times(*args, **kwargs):\n    return imperatively(*args, count=20, **kwargs)",
    {"imperatively": _IMPERATIVE},
)


class Writer(CallWriter):
    """Writes calls of the functions in `mxnet.nd`, which wait for the engine."""

    dtypes = ("float32", "float64", "float16", "int64", "int32", "int8", "uint8")

    def dotted_name(self, operator: str) -> str:
        return f"mxnet.nd.{operator}"

    def function(self, operator: str) -> Node:
        return nodes.named(self.dotted_name(operator))

    def contexts(self) -> Sequence[Node]:
        return [_IMPERATIVE, _QUEUED]
