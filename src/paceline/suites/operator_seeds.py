"""Turns a framework's schemas into calls from which `paceline hunt` can start.

A built-in case is set up by its adapter, but a finding's script has to run without Paceline. So
each framework has a `CallWriter`, in `suites/NAME/search.py`, that writes its calls as source.
"""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from paceline.suites.adapters import BUILT_IN, open_framework
from paceline.suites.call_writer import CallWriter
from paceline.suites.framework import Form, Unavailable
from paceline.suites.operators import OperatorSuite
from paceline.suites.proposals import proposed_arguments
from paceline.suites.tensors import Tensor
from paceline.worker import protocol
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Node
from paceline.worker.search.parameters import suggested_values

_DTYPE = "float32"
_COMPOSED = "composition "
_BY_KIND: Mapping[str, Sequence[Any]] = {"bool": (True, False), "int": (0, 1, 2), "float": (0.5,)}


class OperatorSeeds:
    """The operators and compositions of one framework, as calls."""

    def __init__(self, name: str) -> None:
        try:
            self._framework = open_framework(name, "cpu")
        except Unavailable as error:
            raise protocol.RequestError(protocol.WRONG_USAGE, f"{name}.ops: {error}") from None
        has_own = name in BUILT_IN and name != "numpy"
        kind = (
            importlib.import_module(f"paceline.suites.{name}.search").Writer
            if has_own
            else CallWriter
        )
        self._writer: CallWriter = kind(self._framework, name)
        self._suite = OperatorSuite(self._framework, {"dtype": _DTYPE, "inputs": {}})

    def names(self) -> dict[str, str]:
        """Return the dotted name of each composition and operator, by its key for `seeds`."""
        composed = {
            f"{_COMPOSED}{n}": c.function for n, c in enumerate(self._writer.compositions())
        }
        return {**composed, **{n: self._writer.dotted_name(n) for n in self._suite.subjects("pr")}}

    def seeds(self, name: str) -> tuple[list[Call], nodes.Options]:
        """Return an operator's calls at two sizes, and other values for its parameters."""
        if name.startswith(_COMPOSED):
            return [self._writer.compositions()[int(name[len(_COMPOSED) :])]], {}
        with self._framework.probing():
            found = self._suite.find_proposal(name)
        calls = []
        for variant in ("medium", "tiny"):
            arguments = proposed_arguments(found, variant, _DTYPE, self._framework)
            calls.append(self._writer.call(name, found.form, self._as_nodes(arguments or {})))
        return calls, {self._writer.dotted_name(name): self._options(name, found.form)}

    def _as_nodes(self, arguments: Mapping[str, Any]) -> dict[str, Node]:
        labels = itertools.count()

        def convert(value: Any) -> Node:
            if not isinstance(value, dict):
                return self._writer.literal(value)
            if "tensors" in value:
                return nodes.items("list", (convert({"tensor": row}) for row in value["tensors"]))
            if "dtype" in value:
                return self._writer.dtype(value["dtype"])
            spec = Tensor(*value["tensor"])
            data = self._writer.describe(spec, next(labels))
            if spec.domain == "index" and spec.bound:
                data = data._replace(low=0, high=spec.bound[0] - 1)
            return Node(nodes.DATA, data=data)

        return {name: convert(value) for name, value in arguments.items()}

    def _options(self, name: str, form: Form) -> dict[str, list[Node]]:
        """Return values for each of the operator's settings, and the contexts it can run in."""
        options = {nodes.CALLEE: list(self._writer.contexts())}
        documented = self._writer.documented_values(name)
        for each in form.parameters:
            if each.kind not in ("tensor", "tensors", "dtype") and "dtype" not in each.name:
                values = suggested_values(each.name, None, "") or _BY_KIND.get(each.kind, ())
                is_list = each.kind == "ints"
                values = [[v] if is_list and isinstance(v, int) else v for v in values]
                options[each.name] = documented.get(each.name) or list(
                    map(self._writer.literal, values)
                )
        return options
