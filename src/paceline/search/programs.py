"""Writes a call as a program: a function `set_up` that makes the input and returns the call."""

import builtins
import functools
import keyword
import math
import re
import textwrap

from msgspec import Struct

from paceline.search import trees
from paceline.search.data_source import data_source, is_array, is_as_recorded
from paceline.worker.search import nodes
from paceline.worker.search.nodes import Call, Data, Node

_ALIASES = {"numpy": "np", "pandas": "pd"}
_GENERATORS = {nodes.NUMPY: "np.random.RandomState(0)", "": "random.Random(0)"}
_NOT_FINITE = re.compile(r"(?<![\w.'\"])(?:inf|nan)j?\b")
_RESERVED = {*vars(builtins), *keyword.kwlist, *_ALIASES.values(), "random", "row", "item", "n"}
_LONGEST_INLINE = 60
MOST_INLINE_ITEMS = 6


class ConflictingNames(Exception):
    """Two functions of a call use one variable's name for different values."""


class Program(Struct, frozen=True):
    """The source of one call, in parts."""

    modules: tuple[str, ...]
    statements: tuple[str, ...]  # that make the input
    call: str

    @property
    def imports(self) -> list[str]:
        aliased = {top for name in self.modules if (top := name.partition(".")[0]) in _ALIASES}
        lines = [f"import {name}" for name in self.modules if name not in _ALIASES]
        lines += [f"import {name} as {_ALIASES[name]}" for name in aliased]
        constants = sorted(set(_NOT_FINITE.findall(" ".join([*self.statements, self.call]))))
        return sorted(lines) + [f"from cmath import {', '.join(constants)}"] * bool(constants)

    @property
    def summary(self) -> str:
        """The call or, if the set-up returns a ready function, what prepares that."""
        variable, _, value = "".join(self.statements[-1:]).partition(" = ")
        return value if self.call == f"{variable}()" else self.call

    @property
    def set_up(self) -> str:
        body = "\n".join([*self.statements, f"return lambda: {self.call}"])
        return f"def set_up():\n{textwrap.indent(body, '    ')}\n"

    @property
    def source(self) -> str:
        return "\n".join([*self.imports, "", "", self.set_up])


@functools.lru_cache(maxsize=64)
def write_program(call: Call) -> Program:
    """Return the program of a call. Raises `ConflictingNames` if it cannot be written."""
    writer = _Writer(call.node)
    text = call.finish.format(writer.expression(call.node, is_timed=True))
    return Program(tuple(sorted(writer.modules)), tuple(writer.statements), text)


def argument_text(node: Node) -> str:
    """Return the source of an argument if that is short and needs no set-up, or else dots."""
    writer = _Writer(node)
    text = writer.expression(node)
    return "..." if writer.statements or len(text) > _LONGEST_INLINE else text


class _Writer:
    """Turns nodes into expressions, and collects the statements and imports that those need."""

    def __init__(self, root: Node) -> None:
        self.statements: list[str] = []
        self.modules: set[str] = set()
        self._taken = set(_RESERVED)
        self._variables: dict[object, str] = {}  # by the data or the generator that each holds
        self._bound: dict[str, Node] = {}  # the names that definitions have or use
        self._owner = ""  # the object whose steps are being written
        self._reserve_names(root)

    def expression(self, node: Node, key: str = "", is_timed: bool = False) -> str:
        """Return the source of a value. If it `is_timed`, its children are made beforehand."""
        if node.data is not None:
            return self._data(node.data, key)
        if node.kind == nodes.NAME:
            self.modules.add(node.name)
            top, dot, rest = node.text.partition(".")
            self.modules.discard("builtins")
            return rest if top == "builtins" else _ALIASES.get(top, top) + dot + rest
        if node.kind == nodes.SELF:
            return self._owner
        if node.kind == nodes.DEFINITION:
            return self._definition(node)
        if node.kind == nodes.STEPS:
            return self._steps(node, key)
        if not node.children and node.kind != nodes.ITEMS:
            return node.text
        texts = [self._child(node, *each, is_timed) for each in trees.keyed_children(node, key)]
        if node.kind == nodes.ITEMS:
            return _container(node.text, texts)
        operands = list(map(_as_operand, node.children, texts))
        if node.kind == nodes.ATTRIBUTE:
            return f"{operands[0]}.{node.text}"
        if node.kind == nodes.EXPRESSION:
            return node.text.format(*operands)
        given = zip(node.keys[1 + node.positional :], texts[1 + node.positional :], strict=True)
        keywords = [_keyword_argument(*each) for each in given]
        return f"{operands[0]}({', '.join([*texts[1 : 1 + node.positional], *keywords])})"

    def _child(self, parent: Node, key: str, node: Node, is_timed: bool) -> str:
        """Return the source of a child, as a variable if making it is work or takes much text."""
        is_callee = parent.kind == nodes.CALL and key == nodes.CALLEE
        is_cheap = node.kind == nodes.ITEMS or (is_callee and node.kind == nodes.ATTRIBUTE)
        text = self.expression(node, key, is_timed and is_cheap)
        is_work = node.kind in (nodes.CALL, nodes.ATTRIBUTE, nodes.EXPRESSION) and not is_cheap
        is_long = len(text) > _LONGEST_INLINE and not (is_callee and is_cheap)
        if (is_timed and is_work) or is_long:
            name = self._new_name(_name_for(node, "call" * is_callee or key))
            self.statements.append(f"{name} = {text}")
            return name
        return text

    def _data(self, data: Data, key: str) -> str:
        if data in self._variables:
            return self._variables[data]
        steps = data_source(data)
        is_short = len(steps) == 1 and math.prod(data.shape) <= MOST_INLINE_ITEMS
        if is_short and is_as_recorded(data) and not is_array(data):
            return steps[0].format()
        self.modules.update([data.container] * is_array(data))
        name = self._variables[data] = self._new_name(key)
        rng = self._generator(data) if data.values != nodes.RECORDED else ""
        self.statements += [f"{name} = {step.format(x=name, rng=rng)}" for step in steps]
        return name

    def _generator(self, data: Data) -> str:
        """Return the variable of the random generator for this data, which is seeded once."""
        kind = data.container * is_array(data)
        if kind not in self._variables:
            self.modules.add(kind or "random")
            name = self._variables[kind] = self._new_name("rng")
            is_global = kind == nodes.TORCH
            self.statements.append(
                "torch.manual_seed(0)" if is_global else f"{name} = {_GENERATORS[kind]}"
            )
        return self._variables[kind]

    def _definition(self, node: Node) -> str:
        if node.name and not self._bind(node.name, node):
            return node.name
        for variable, value in trees.keyed_children(node):
            if value.kind == nodes.DEFINITION and value.name == variable:
                self._definition(value)
            elif self._bind(variable, value):
                text = self.expression(value, variable)
                self.statements += [f"{variable} = {text}"] * (text != variable)
        self.statements += [node.text] * bool(node.name)
        return node.name or node.text

    def _bind(self, name: str, node: Node) -> bool:
        """Give a name to a value, and return whether it still has to be made."""
        is_new = name not in self._bound
        if self._bound.setdefault(name, node) != node:
            raise ConflictingNames(name)
        return is_new

    def _steps(self, node: Node, key: str) -> str:
        made, *steps = node.children
        text, name, outer = (
            self.expression(made, key),
            self._new_name(_name_for(node, key)),
            self._owner,
        )
        self.statements.append(f"{name} = {text}")
        for step in steps:
            self._owner = name
            self.statements.append(self.expression(step))
        self._owner = outer
        return name

    def _reserve_names(self, node: Node) -> None:
        if node.kind == nodes.DEFINITION:
            self._taken.update((node.name, *node.keys))
        elif node.kind == nodes.NAME:
            self._taken.add(node.text.partition(".")[0])
        for child in node.children:
            self._reserve_names(child)

    def _new_name(self, wish: str) -> str:
        stem = wish if wish.isascii() and wish.isidentifier() and wish[0] != "_" else "x"
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}{number}"
        self._taken.add(name)
        return name


def _name_for(node: Node, key: str) -> str:
    """Return a name for a variable: its parameter's, or else one from its type."""
    if node.kind == nodes.DEFINITION:
        return "function"
    made_by = node.children[0].text if node.kind == nodes.CALL else ""
    return key if key.strip("_") else (node.type or made_by).rpartition(".")[2].lower()


def _as_operand(node: Node, text: str) -> str:
    """Put an expression in parentheses if an operator or a dot could split it."""
    is_compound = node.kind == nodes.EXPRESSION and not node.text.endswith(("]", ")"))
    needs_them = is_compound or text.startswith(("lambda", "-"))
    return f"({text})" if needs_them and not text.isidentifier() else text


def _keyword_argument(name: str, text: str) -> str:
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={text}" if is_plain else f"**{{{name!r}: {text}}}"


def _container(kind: str, texts: list[str]) -> str:
    if kind == "dict":
        return "{" + ", ".join(map("{}: {}".format, texts[::2], texts[1::2])) + "}"
    joined = ", ".join(texts)
    if kind == "tuple":
        return f"({joined}{',' * (len(texts) == 1)})"
    return f"[{joined}]" if kind == "list" else f"{{{joined}}}" if texts else "set()"
