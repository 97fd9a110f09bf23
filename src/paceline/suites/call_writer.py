"""The base class of what writes a framework's operator calls as source, for `paceline hunt`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from paceline.suites.framework import Form, Framework, LeftOut
from paceline.suites.tensors import Tensor
from paceline.worker.search import nodes
from paceline.worker.search.data import describe_array
from paceline.worker.search.names import find_name
from paceline.worker.search.nodes import Call, Data, Node
from paceline.worker.search.parameters import read_parameters


class CallWriter:
    """Writes the calls of a framework whose operators are plain functions of NumPy arrays."""

    dtypes: tuple[str, ...] = ()  # the only ones worth trying, if not all are

    def __init__(self, framework: Framework, name: str) -> None:
        self.framework, self.name = framework, name

    def dotted_name(self, operator: str) -> str:
        """Return the name by which a user knows an operator."""
        return f"{self.name}.{operator}"

    def function(self, operator: str) -> Node:
        """Return a reference to the operator's function, or raise `LeftOut`."""
        found = find_name(self.framework.target(operator))
        if found is None:
            raise LeftOut("no module offers its function")
        return nodes.named(found.dotted, found.module)

    def contexts(self) -> Sequence[Node]:
        """Return functions that take an operator and its arguments, and return the call to time.

        The first is the plain way to run it. There are none if an operator is called directly.
        """
        return ()

    def compositions(self) -> Sequence[Call]:
        """Return short programs of several operators, such as loops and patterns that are fused."""
        return ()

    def call(self, operator: str, form: Form, arguments: dict[str, Node]) -> Call:
        """Return the call of an operator with these arguments."""
        positional, keywords = form.split(arguments)
        names, name = [each.name for each in form.parameters], self.dotted_name(operator)
        if self.contexts():
            given = [self.function(operator), *positional]
            return self.prepared(
                name, nodes.call(self.contexts()[0], given, keywords, name, ["_", *names])
            )
        node = nodes.call(self.function(operator), positional, keywords, name, names)
        return Call(name, node, dtypes=self.dtypes)

    def prepared(self, name: str, preparing: Node) -> Call:
        """Return the call of whatever function `preparing` returns."""
        return Call(name, nodes.call(preparing), dtypes=self.dtypes, is_operator=True)

    def describe(self, spec: Tensor, label: int) -> Data:
        """Describe the values that a tensor of the built-in suite has."""
        from paceline.suites.numpy_tensors import make_array

        return describe_array(make_array(spec, label), label)

    def literal(self, value: Any) -> Node:
        """Return a setting, with tuples for lists, since many functions need it to be hashable."""
        if isinstance(value, (list, tuple)):
            return nodes.items("tuple", map(self.literal, value))
        return nodes.literal(value)

    def dtype(self, name: str) -> Node:
        return nodes.literal(self.framework.dtype(name))

    def documented_values(self, operator: str) -> Mapping[str, list[Node]]:
        """Return the values that the framework's documentation gives for each parameter."""
        with contextlib.suppress(LeftOut):
            return read_parameters(self.framework.target(operator)).choices
        return {}


def array(*shape: int, dtype: str = "float32", high: float = 1, label: int = 0) -> Node:
    """Return a NumPy array of random numbers from zero to `high`, for a composition."""
    return Node(nodes.DATA, data=Data(nodes.NUMPY, shape, dtype, high=high, label=label))
