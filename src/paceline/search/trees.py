"""Reads and rebuilds the tree of a call. Paths, addresses and commands in it are never touched."""

import functools
import math
import re
from collections.abc import Callable, Collection, Iterator

from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Data, Node

_RESOURCE_PARAMETER = re.compile(
    r"(^|_)(\w*path|file\w*|fname|fp|dir|dirname|directory|folder|home|root|dest|dst|src|source"
    r"|ur[li]|host(name)?|port|addr(ess)?|endpoint|proxy|cmd|command|argv|exe(cutable)?|program"
    r"|shell|script|code|sql|con|conn(ection)?|pid)s?(_|$)",
    re.IGNORECASE,
)
# A slash, a file's extension or a host's domain, a flag, an account, or a host with a port.
_RESOURCE_TEXT = re.compile(
    r"/|\\\\|~|\w\.[A-Za-z]\w{0,7}\b|(^.|\s)--?[a-z]|@|\d\.\d+\.\d|[a-z]:\d"
)
# These numbers are not sizes, and a large one could start thousands of processes.
_NOT_A_SIZE = re.compile(r"job|worker|thread|proc|cpu|core|seed|random_state|ax[ie]s|dims?$|verbos")
_WHOLE_NUMBER = re.compile(r"\d{1,9}")


@functools.lru_cache(maxsize=4096)
def names_a_resource(parameter: str) -> bool:
    """Return whether a parameter's name suggests a path, an address or a command."""
    return bool(_RESOURCE_PARAMETER.search(parameter))


def is_text(source: str) -> bool:
    return source.endswith(("'", '"'))


def is_protected(key: str, node: Node) -> bool:
    """Return whether the value of the parameter `key` may be a path, an address or a command."""
    texts = node.data.recorded if node.data else [node.text] * (node.kind == nodes.LITERAL)
    return names_a_resource(key) or any(is_text(t) and _RESOURCE_TEXT.search(t) for t in texts)


def keyed_children(node: Node, key: str = "") -> Iterator[tuple[str, Node]]:
    """Yield each child with its parameter, its key in a dict, or else its parent's parameter."""
    is_dict = node.kind == nodes.ITEMS and node.text == "dict"
    for index, child in enumerate(node.children):
        if node.keys:
            yield node.keys[index], child
        elif is_dict and index % 2 and not names_a_resource(key):
            yield node.children[index - 1].text.strip("'\""), child
        else:
            yield key, child


@functools.lru_cache(maxsize=256)
def parts(node: Node) -> tuple[tuple[str, Node], ...]:
    """Return every node of a tree that may be varied, each with its parameter, from the top."""

    def walk(key: str, each: Node) -> Iterator[tuple[str, Node]]:
        if not is_protected(key, each):
            yield key, each
            for child in keyed_children(each, key):
                yield from walk(*child)

    return tuple(walk("", node))


def rebuild(call: Call, change: Callable[[str, Node], Node | None]) -> Call:
    """Return the call with each node replaced for which `change` returns another."""

    def visit(key: str, node: Node) -> Node:
        if is_protected(key, node):
            return node
        if (changed := change(key, node)) is not None:
            return changed
        if not node.children:
            return node
        return node._replace(children=tuple(visit(*each) for each in keyed_children(node, key)))

    return call._replace(node=visit("", call.node))


def substitute(call: Call, old: Node, new: Node) -> Call:
    """Replace a node wherever it occurs, so that one object that is used twice remains one."""
    return rebuild(call, lambda _, node: new if node == old else None)


def change_data(call: Call, chosen: Collection[Data], change: Callable[[Data], Data]) -> Call:
    """Apply `change` to the chosen arrays and containers of a call."""
    return rebuild(
        call,
        lambda _, n: n._replace(data=change(n.data)) if n.data and n.data in chosen else None,
    )


def data_of(call: Call) -> list[Data]:
    """Return a call's different arrays and containers, the largest first."""
    found = dict.fromkeys(node.data for _, node in parts(call.node) if node.data)
    return sorted(found, key=lambda data: -math.prod(data.shape))


def size_in(key: str, node: Node) -> int | None:
    """Return the value of a whole number that may say how large something is."""
    may_be = node.kind == nodes.SIZE or (node.kind == nodes.LITERAL and not _NOT_A_SIZE.search(key))
    return int(node.text) if may_be and _WHOLE_NUMBER.fullmatch(node.text) else None


def numbers_of(call: Call) -> list[int]:
    """Return the whole numbers among a call's arguments that may be sizes."""
    return [size for each in parts(call.node) if (size := size_in(*each))]


def element_count(call: Call) -> int:
    """Return the size of a call's largest input."""
    counts = (int(node.text) for _, node in parts(call.node) if node.kind == nodes.SIZE)
    return max((*counts, *(math.prod(data.shape) for data in data_of(call))), default=0)


def resize(
    call: Call,
    old: int,
    new: int,
    chosen: Collection[Data] | None = None,
    with_numbers: bool = True,
    first_axis_only: bool = False,
) -> Call:
    """Change a length wherever it occurs, since equal lengths usually have to stay equal."""

    def change(key: str, node: Node) -> Node | None:
        data = node.data
        if data and old in data.shape and (chosen is None or data in chosen):
            axes = [axis for axis, length in enumerate(data.shape) if length == old]
            axes = axes[:1] if first_axis_only and not data.structure else axes
            shape = tuple(new if axis in axes else n for axis, n in enumerate(data.shape))
            data = data._replace(shape=shape)
        if data and "int" in data.dtype and (data.low, data.high) == (0, old - 1) and old > 3:
            data = data._replace(high=new - 1)  # indices
        if data:
            return node._replace(data=data)
        if size_in(key, node) == old and (with_numbers or node.kind == nodes.SIZE):
            return node._replace(text=str(new))
        return None

    return rebuild(call, change)


def arguments_of(node: Node) -> dict[str, Node]:
    """Return the arguments of a call whose parameters are known, by name."""
    return {key: child for key, child in keyed_children(node) if key not in (nodes.CALLEE, "_")}


def with_argument(node: Node, key: str, value: Node | None) -> Node:
    """Return a call with one argument set, or with None, without that keyword."""
    index = node.keys.index(key) if key in node.keys else len(node.keys)
    keys, children = list(node.keys), list(node.children)
    keys[index : index + 1] = [] if value is None else [key]
    children[index : index + 1] = [] if value is None else [value]
    return node._replace(keys=tuple(keys), children=tuple(children))


def with_child(node: Node, index: int, child: Node) -> Node:
    return node._replace(children=(*node.children[:index], child, *node.children[index + 1 :]))


def keywords_of(node: Node) -> tuple[str, ...]:
    """Return the names of the arguments that a call gives by keyword."""
    return node.keys[1 + node.positional :] if node.kind == nodes.CALL else ()
