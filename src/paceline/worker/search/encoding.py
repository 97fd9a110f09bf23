"""Turns the values that a test passes into nodes, from which any process can make them again.

An object that is no plain data is written as the call that made it, followed by those that changed
it. That works for any library, and for both sides, which a pickle would not.
"""

from __future__ import annotations

import builtins
import contextlib
import enum
import io
import re
import sys
from collections.abc import Mapping
from types import MethodType
from typing import Any, Callable, NamedTuple

from paceline.worker.search import data, nodes
from paceline.worker.search.data import CannotEncode
from paceline.worker.search.names import PublicNames
from paceline.worker.search.nodes import Node
from paceline.worker.search.rewriting import Site, free_names

LITERALS = (type(None), bool, int, float, complex, str, bytes)
_MAX_NODES, _MAX_DEPTH, _MAX_TEXT, _MAX_STEPS = 300, 12, 4000, 20
_LEAST_REPEATS = 3  # of one method with plain arguments, which are then written as a loop


class Step(NamedTuple):
    """A call of a method that has changed its object."""

    time: int
    method: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any]


class Origin(NamedTuple):
    """How an object came to be."""

    value: Any  # held, so that no other object gets its identity
    time: int
    encode: Callable[[Encoder], Node]
    name: str  # of the function or attribute that gave it
    steps: list[Step]


class Defined(NamedTuple):
    """A function or a class of a test, with the variables around its definition."""

    value: Any
    site: Site
    scopes: tuple[Mapping[str, Any], ...]


class Encoder:
    """Encodes the values of one call. It raises `CannotEncode` for one that has no source."""

    def __init__(
        self,
        names: PublicNames,
        origins: Mapping[int, Origin],
        defined: Mapping[int, Defined],
        is_test_module: Callable[[str], bool],
    ) -> None:
        self._names, self._origins, self._defined = names, origins, defined
        self._is_test_module = is_test_module
        self._count = self._depth = 0
        self._time = sys.maxsize  # changes from this time on came after the value was used
        self._data: dict[int, tuple[Any, Node]] = {}

    def __call__(self, value: Any) -> Node:
        self._count += 1
        if self._count > _MAX_NODES or self._depth > _MAX_DEPTH:
            raise CannotEncode
        if type(value) in LITERALS:
            if len(text := repr(value)) > _MAX_TEXT:
                raise CannotEncode
            return Node(nodes.LITERAL, text)
        self._depth += 1
        try:
            with contextlib.suppress(CannotEncode):
                if node := self._by_value(value):
                    return node
            return self._by_name(value) or self._by_origin(value)
        finally:
            self._depth -= 1

    def replay(self, site: Site, scopes: tuple[Mapping[str, Any], ...]) -> Node:
        """Return the call at `site` as the part of its test that leads up to it."""
        source = site.replay_source()
        if source is None:
            raise CannotEncode
        used = set(re.findall(r"\w+", source.partition("\n")[2]))
        parameters = [each.arg for each in site.function.args.args]
        values = [self(scopes[0][name] if name in used else None) for name in parameters]
        replay = nodes.definition("replay", source, self._variables(source, scopes[1:]))
        return nodes.call(nodes.call(replay, values, parameters=parameters))

    def _by_value(self, value: Any) -> Node | None:
        """Encode containers, arrays and the like by what they hold. Return None for all else."""
        kind, np, torch = type(value), sys.modules.get("numpy"), sys.modules.get("torch")
        if id(value) in self._data:
            return self._data[id(value)][1]
        label = len(self._data)
        if kind in (list, tuple, set):
            described = data.describe_container(value, label)
            if described is None:
                return nodes.items(kind.__name__, map(self, value))
        elif np and kind is np.ndarray:
            described = data.describe_array(value, label)
        elif torch and kind is torch.Tensor:
            described = data.describe_tensor(value, label)
        else:
            return self._by_constructor(value) or data.encode_pandas(value, self)
        self._data[id(value)] = value, Node(nodes.DATA, data=described)
        return self._data[id(value)][1]

    def _by_constructor(self, value: Any) -> Node | None:
        """Encode a value of one of the standard types that its constructor can copy."""
        kind, np = type(value), sys.modules.get("numpy")
        if kind is dict:
            keys, values = list(value), list(value.values())
            if len(value) > 2 and all(data.describe_container(each, 0) for each in (keys, values)):
                return nodes.expression("dict(zip({0}, {1}))", self(keys), self(values))
            return nodes.items("dict", (self(each) for pair in value.items() for each in pair))
        if value is Ellipsis:
            return Node(nodes.LITERAL, "...")
        if kind in (slice, range):
            return nodes.call(self(kind), [self(value.start), self(value.stop), self(value.step)])
        if kind in (io.StringIO, io.BytesIO):
            return nodes.call(nodes.named(f"io.{kind.__name__}"), [self(value.getvalue())])
        if kind is MethodType:
            return nodes.attribute(self(value.__self__), value.__name__)
        if isinstance(value, enum.Enum):
            return nodes.attribute(self(kind), value.name)
        if np and isinstance(value, np.generic) and value.dtype.kind in "biufcUmM":
            plain = str(value) if value.dtype.kind == "M" else value.item()
            return nodes.call(self(kind), [self(plain)]) if type(plain) in LITERALS else None
        if np and isinstance(value, np.dtype) and value.names is None:
            return nodes.call(self(np.dtype), [self(str(value))])
        if "jax" in sys.modules and kind.__name__ == "ArrayImpl":
            return nodes.call(nodes.named("jax.numpy.asarray"), [self(np.asarray(value))])  # type: ignore[union-attr]
        return None

    def _by_name(self, value: Any) -> Node | None:
        """Encode a library's object by its name, and a test's function or class by its source."""
        if id(value) in self._defined:
            _, site, scopes = self._defined[id(value)]
            cells = (
                zip(value.__code__.co_freevars, value.__closure__ or ())
                if hasattr(value, "__code__")
                else ()
            )
            closure = {name: cell.cell_contents for name, cell in cells}
            source = site.source()
            variables = self._variables(source, (closure, *scopes))
            return nodes.definition(getattr(site.node, "name", ""), source, variables)
        is_made = id(value) in self._origins and not callable(value)
        name = self._names.own_name(value) if is_made else self._names.name(value)
        if name is None or self._is_test_module(name.module):
            return None
        return nodes.named(name.dotted, name.module)

    def _variables(self, source: str, scopes: tuple[Mapping[str, Any], ...]) -> dict[str, Node]:
        """Encode the variables that some source reads, from the first scope that has each."""
        variables = {}
        for name in free_names(source):
            scope = next((each for each in scopes if name in each), None)
            if scope is not None:
                variables[name] = self(scope[name])
            elif not hasattr(builtins, name):
                raise CannotEncode
        return variables

    def _by_origin(self, value: Any) -> Node:
        """Encode an object as the call that made it, and the calls that have changed it since."""
        origin = self._origins.get(id(value))
        if origin is None or origin.time >= self._time:
            raise CannotEncode
        now, kind = self._time, type(value)
        try:
            self._time = origin.time
            made = origin.encode(self)
            steps = self._steps([step for step in origin.steps if step.time < now])
        finally:
            self._time = now
        node = Node(nodes.STEPS, children=(made, *steps)) if steps else made
        return node._replace(type=f"{kind.__module__}.{kind.__qualname__}")

    def _steps(self, steps: list[Step]) -> list[Node]:
        """Encode the calls that changed an object. A run of like calls becomes a loop over data."""
        found: list[Node] = []
        start = 0
        while start < len(steps):
            step, end = steps[start], start + 1
            while end < len(steps) and steps[end].method == step.method:
                end += 1
            self._time, method = step.time, nodes.attribute(Node(nodes.SELF), step.method)
            rows = [each.arguments for each in steps[start:end]]
            is_run = len(rows) >= _LEAST_REPEATS and not any(s.keywords for s in steps[start:end])
            if is_run and data.describe_container(rows, 0):
                found.append(nodes.expression("for row in {1}: {0}(*row)", method, self(rows)))
                start = end
            else:
                keywords = {key: self(each) for key, each in step.keywords.items()}
                found.append(nodes.call(method, list(map(self, step.arguments)), keywords))
                start += 1
            if len(found) > _MAX_STEPS:
                raise CannotEncode
        return found
