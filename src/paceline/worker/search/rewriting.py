"""Rewrites tests and examples so that a recorder sees each call that they make.

Only the caller's code changes. So the library runs as it is, and whatever a user can call is seen:
compiled functions, classes, methods, properties and operators.
"""

from __future__ import annotations

import ast
import re
import textwrap
from types import CodeType
from typing import Any, Callable, NamedTuple

RECORDER = "_paceline_recorder"  # the name, among the builtins, that rewritten code calls

# By the syntax tree's name: the function in `operator`, and the source.
OPERATORS = {
    "Add": ("add", "{0} + {1}"),
    "Sub": ("sub", "{0} - {1}"),
    "Mult": ("mul", "{0} * {1}"),
    "Div": ("truediv", "{0} / {1}"),
    "FloorDiv": ("floordiv", "{0} // {1}"),
    "Mod": ("mod", "{0} % {1}"),
    "Pow": ("pow", "{0} ** {1}"),
    "MatMult": ("matmul", "{0} @ {1}"),
    "BitAnd": ("and_", "{0} & {1}"),
    "BitOr": ("or_", "{0} | {1}"),
    "BitXor": ("xor", "{0} ^ {1}"),
    "Eq": ("eq", "{0} == {1}"),
    "NotEq": ("ne", "{0} != {1}"),
    "Lt": ("lt", "{0} < {1}"),
    "LtE": ("le", "{0} <= {1}"),
    "Gt": ("gt", "{0} > {1}"),
    "GtE": ("ge", "{0} >= {1}"),
    "In": ("contains", "{1} in {0}"),
}
_NEED_THEIR_CALLER = {"super", "locals", "globals", "vars", "eval", "exec", "dir", "__import__"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Site(NamedTuple):
    """A call or a definition in a file's source."""

    lines: list[str]
    node: Any
    statement: Any  # that it is part of
    function: Any  # that the statement is in, or None

    def source(self, node: Any = None) -> str:
        """Return the text of the site, or of another node of its file, without its indentation."""
        node = node or self.node
        if isinstance(node, ast.stmt):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            return textwrap.dedent("\n".join(self.lines[first - 1 : node.end_lineno]))
        lines = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        text = b"\n".join(lines).decode()
        return f"({text})" if len(lines) > 1 else text

    def replay_source(self) -> str | None:
        """Return a function `replay` that runs the test up to this call, and returns the call.

        It takes the test's parameters. The test's assertions are left out.
        """
        test = self.function
        if not isinstance(test, ast.FunctionDef) or self.statement.lineno == test.lineno:
            return None
        lines = self.lines[: self.statement.lineno - 1]
        for node in ast.walk(test):
            is_before = isinstance(node, ast.stmt) and (node.end_lineno or 0) <= len(lines)
            is_simple = isinstance(node, (ast.Assert, ast.Expr))
            if is_before and is_simple and re.match(r"[\w.]*(assert|check)", self.source(node)):
                first, last, column = _place_of(node)
                lines[first - 1 : last] = [" " * column + "pass", *[""] * (last - first)]
        body = [line for line in lines[test.body[0].lineno - 1 :] if line.strip()]
        body.append(" " * self.statement.col_offset + f"return lambda: {self.source()}")
        parameters = ", ".join(each.arg for each in test.args.args)
        return "\n".join([f"def replay({parameters}):", *body])


def free_names(source: str) -> list[str]:
    """Return the names that some source reads and never binds, in the order of first use."""
    read: dict[str, None] = {}
    bound: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name):
            read.setdefault(node.id) if isinstance(node.ctx, ast.Load) else bound.add(node.id)
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            bound.add(node.name)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
    return [name for name in read if name not in bound]


def rewrite(
    source: str, file: str, sites: list[Site], prune: Callable[[ast.Module], None] | None = None
) -> CodeType:
    """Compile source whose calls go through the recorder, and add their places to `sites`."""
    tree = ast.parse(source, file)
    if prune is not None:
        prune(tree)
    _Rewriter(re.split(r"\r\n|\r|\n", source), sites).visit(tree)
    return compile(tree, file, "exec", dont_inherit=True)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, lines: list[str], sites: list[Site]) -> None:
        self._lines, self._sites = lines, sites
        self._statement: Any = None
        self._function: Any = None

    def visit(self, node: Any) -> Any:
        kind = type(node).__name__
        if kind in ("Name", "Constant", "Load", "MatchValue", "MatchClass", "MatchMapping"):
            return node
        if isinstance(node, ast.stmt):
            self._statement = node
        return getattr(self, f"_rewrite_{kind.lower()}", self.generic_visit)(node)

    def _site(self, node: Any) -> int:
        self._sites.append(Site(self._lines, node, self._statement, self._function))
        return len(self._sites) - 1

    def _hook(self, place: Any, method: str, *arguments: Any) -> Any:
        """Return a call of the recorder's method, in which plain arguments become constants."""
        at = {name: getattr(place, name) for name in place._attributes}
        given = [a if isinstance(a, ast.AST) else ast.Constant(a, **at) for a in arguments]
        function = ast.Attribute(ast.Name(RECORDER, ast.Load(), **at), method, ast.Load(), **at)
        return ast.Call(function, given, [], **at)  # type: ignore[arg-type]

    def _rewrite_call(self, node: ast.Call) -> Any:
        function, site = node.func, self._site(node)
        node.args = list(map(self.visit, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        if isinstance(function, ast.Attribute) and not _is_mangled(function.attr):
            node.func = self._hook(node, "method", self.visit(function.value), function.attr, site)
        elif getattr(function, "id", None) not in _NEED_THEIR_CALLER:
            node.func = self._hook(node, "function", self.visit(function), site)
        return node

    def _rewrite_attribute(self, node: ast.Attribute) -> Any:
        node.value = self.visit(node.value)
        if isinstance(node.ctx, ast.Load) and not _is_mangled(node.attr):
            return self._hook(node, "attribute", node.value, node.attr)
        return node

    def _rewrite_subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Del):
            node.value = self._hook(node, "indexed", node.value)
        return node

    def _rewrite_binop(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        kind = type(node.op).__name__
        return (
            self._hook(node, "operate", kind, node.left, node.right) if kind in OPERATORS else node
        )

    def _rewrite_compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        kind, operands = type(node.ops[0]).__name__, [node.left, *node.comparators]
        if len(operands) > 2 or kind not in OPERATORS:
            return node
        return self._hook(node, "operate", kind, *operands[:: -1 if kind == "In" else 1])

    def _rewrite_lambda(self, node: ast.Lambda) -> Any:
        registering = self._hook(node, "defined", self._site(node))
        call = ast.Call(registering, [self.generic_visit(node)], [])  # type: ignore[list-item]
        return ast.copy_location(call, node)

    def _rewrite_functiondef(self, node: Any) -> Any:
        site, outer = self._site(node), self._function
        self._function = node
        node.body = [self.visit(statement) for statement in node.body]
        self._function = outer
        node.decorator_list = list(map(self.visit, node.decorator_list))
        first = node.decorator_list[0] if node.decorator_list else node
        node.decorator_list.insert(0, self._hook(first, "defined", site))
        return node

    _rewrite_classdef = _rewrite_functiondef


def _is_mangled(name: str) -> bool:
    """Return whether a class would rename this attribute, so that it cannot be read by its text."""
    return name.startswith("__") and not name.endswith("__")


def _place_of(node: Any) -> tuple[int, int, int]:
    return node.lineno, node.end_lineno, node.col_offset
