"""A call as a tree of plain data, which the worker records and the parent varies.

A tree stands for Python source that needs no Paceline. So the call that is measured is the same one
that a finding's script makes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

# The kinds of node, with what their fields hold.
LITERAL = "literal"  # `text` is its source
SIZE = "size"  # a whole number in `text` that counts items, and so grows with the data
NAME = "name"  # `text` is a dotted name, for which the module `name` is imported
DATA = "data"  # an array, a tensor or a plain container of like items
ITEMS = "items"  # `text` is list, tuple, set or dict, whose keys and values alternate
CALL = "call"  # the function, then its arguments; `name` is what a user calls the function
ATTRIBUTE = "attribute"  # `text` is read from the one child
EXPRESSION = "expression"  # `text` is a format string for the children
STEPS = "steps"  # an object, then the calls that have changed it
SELF = "self"  # that object, within one of those calls
DEFINITION = "definition"  # `text` defines `name`, and uses the children as the variables `keys`

NUMPY, TORCH = "numpy", "torch"
RECORDED, RANDOM = "recorded", "random"
CALLEE = ""  # the key of a call's first child

# By function and parameter, other values that the parameter may take.
Options = Mapping[str, Mapping[str, Sequence["Node"]]]


class Data(NamedTuple):
    """Describes items of one type, so that more of them can be generated."""

    container: str  # numpy, torch, list, tuple or set
    shape: tuple[int, ...]
    dtype: str  # by NumPy's name, or `str`
    recorded: tuple[str, ...] = ()  # the source of its first items, in row-major order
    low: int | float = 0
    high: int | float = 1
    values: str = RANDOM  # `search.data_source` lists the others
    order: str = ""  # sorted or reversed
    layout: str = ""
    structure: str = ""  # of a square matrix: symmetric or lower
    label: int = 0  # tells apart two that are alike but are not the same object


class Node(NamedTuple):
    """One value in a call."""

    kind: str
    text: str = ""
    children: tuple[Node, ...] = ()
    keys: tuple[str, ...] = ()  # for each child, its parameter or variable, where that is known
    positional: int = 0  # how many of a call's arguments are given by position
    name: str = ""
    type: str = ""  # of the object that a call returned
    data: Data | None = None


class Call(NamedTuple):
    """A call to time. The children of its `node` are made first, and are not timed."""

    function: str  # the dotted name that a user calls
    node: Node
    finish: str = "{}"  # a format string that makes a lazy result do its work
    is_fresh: bool = False  # a call uses its input up, so each needs its own
    dtypes: tuple[str, ...] = ()  # the only ones worth trying, if that is known
    is_operator: bool = False  # it is from a framework's schema, and was not recorded


def literal(value: object) -> Node:
    return Node(LITERAL, repr(value))


def named(dotted: str, module: str = "") -> Node:
    """Return a reference to a public object. By default its first part is what is imported."""
    return Node(NAME, dotted, name=module or dotted.partition(".")[0])


def items(container: str, children: Iterable[Node]) -> Node:
    return Node(ITEMS, container, tuple(children))


def attribute(owner: Node, name: str) -> Node:
    return Node(ATTRIBUTE, name, (owner,))


def expression(template: str, *children: Node) -> Node:
    return Node(EXPRESSION, template, children)


def definition(name: str, source: str, variables: Mapping[str, Node]) -> Node:
    """Return a function or a class by its source. A lambda has no name."""
    return Node(DEFINITION, source.strip(), tuple(variables.values()), tuple(variables), name=name)


def call(
    function: Node,
    arguments: Sequence[Node] = (),
    keywords: Mapping[str, Node] | None = None,
    name: str = "",
    parameters: Sequence[str] = (),
) -> Node:
    """Return a call of `function`. `parameters` name the positional arguments, as far as known."""
    keywords = keywords or {}
    keys = [*parameters, *["_"] * len(arguments)][: len(arguments)]
    children = (function, *arguments, *keywords.values())
    return Node(CALL, "", children, (CALLEE, *keys, *keywords), len(arguments), name)
