"""What has been learnt from a library's tests, examples and schemas: calls, and values to try."""

import re
from collections.abc import Iterable

from msgspec import Struct

from paceline.search import trees
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Node

_MOST_VALUES = 48  # of one parameter
_MOST_SEEDS = 80  # of one function
# With plain arguments, such a function changes a setting for all later calls, or runs the tests.
_CHANGES_STATE = re.compile(r"\.(_?(re|un)?(set|register)|enable|disable|use|config|seed|test)\w*$")


class Recorded(Struct):
    """A worker's reply with the calls that it has seen."""

    seeds: list[Call] = []
    makers: list[Node] = []
    options: dict[str, dict[str, list[Node]]] = {}


class Corpus:
    """The seeds of a search, by function, and other values for their arguments."""

    def __init__(self) -> None:
        self.seeds: dict[str, dict[Call, None]] = {}
        self.makers: dict[str, list[Node]] = {}  # sized objects, by type
        self.has_numpy = False
        self._by_function: dict[str, dict[str, list[Node]]] = {}
        self._by_parameter: dict[str, list[Node]] = {}

    def add(self, recorded: Recorded) -> list[Call]:
        """Learn from what a worker has recorded, and return the seeds that are new."""
        for function, parameters in recorded.options.items():
            for name, values in parameters.items():
                _extend(self._by_function.setdefault(function, {}), name, values)
        for maker in (each for each in recorded.makers if each.type):
            _extend(self.makers, maker.type, [maker])
        added = []
        for seed in filter(_is_repeatable, recorded.seeds):
            self._learn_values(seed)
            known = self.seeds.setdefault(seed.function, {})
            if seed not in known and len(known) < _MOST_SEEDS:
                known[seed] = None
                added.append(seed)
        return added

    def parameters(self, function: str) -> dict[str, list[Node]]:
        """Return a function's parameters, with the values that are documented or were given."""
        return self._by_function.get(function, {})

    def values_elsewhere(self, parameter: str) -> list[Node]:
        """Return the values that any function was given for a parameter of this name."""
        return self._by_parameter.get(parameter, [])

    def _learn_values(self, seed: Call) -> None:
        for _, node in trees.parts(seed.node):
            self.has_numpy |= node.data is not None and node.data.container == nodes.NUMPY
            given = trees.arguments_of(node) if node.kind == nodes.CALL and node.name else {}
            for name, value in given.items():
                if _is_setting(value) and not trees.is_protected(name, value):
                    _extend(self._by_function.setdefault(node.name, {}), name, [value])
                    _extend(self._by_parameter, name, [value])


def _extend(table: dict[str, list[Node]], key: str, values: Iterable[Node]) -> None:
    table[key] = list(dict.fromkeys([*table.get(key, ()), *values]))[:_MOST_VALUES]


def _is_setting(node: Node) -> bool:
    """Return whether a value is a literal, a name, or a tuple of those."""
    is_tuple = node.kind == nodes.ITEMS and node.text == "tuple"
    return node.kind in (nodes.LITERAL, nodes.NAME) or (
        is_tuple and all(map(_is_setting, node.children))
    )


def _is_repeatable(seed: Call) -> bool:
    """Return whether a call can be made again and again without disturbing the calls after it."""
    if seed.is_operator or not _CHANGES_STATE.search(seed.function):
        return True
    return any(node.type or node.data for _, node in trees.parts(seed.node))
