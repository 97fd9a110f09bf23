"""Turns a statement that a user typed for `paceline time` into a benchmark."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import types
from typing import Any, Callable

from paceline.worker import protocol
from paceline.worker.definition import Fresh, benchmark
from paceline.worker.loops import Inlined

_STATEMENT, _SETUP = "<statement>", "<setup>"
# The statement takes the place of each `pass`.
_FUNCTIONS = """
def call():
    pass

def repeat(_paceline_calls):
    for _paceline_call in _paceline_calls:
        pass
"""


def statement_benchmark(
    statement: str, setup: str, variables: dict[str, Any], fresh: bool
) -> Callable[[], object]:
    """Return a benchmark that runs `setup`, with `variables` defined, and times `statement`.

    With `fresh`, the set-up runs again before each call.
    """

    def set_up() -> Inlined:
        # Not on PYTHONPATH, where a user's random.py would hide the module that the worker needs.
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
        body = _parse(statement, _STATEMENT).body
        # As at a prompt, what the set-up defines can be pickled for other processes.
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        names = vars(main)
        names.update(variables)
        exec(compile(_parse(setup, _SETUP), _SETUP, "exec", dont_inherit=True), names)
        return _compile(body, names)

    @benchmark
    def define() -> Inlined | Fresh:
        return Fresh(set_up, lambda work: work.call()) if fresh else set_up()

    return define


def _parse(source: str, label: str) -> ast.Module:
    """Parse a user's code, and keep its lines for tracebacks. Invalid code is wrong usage."""
    linecache.cache[label] = (len(source), None, source.splitlines(True), label)
    try:
        compile(source, label, "exec", dont_inherit=True)  # this also finds a stray `return`
        return ast.parse(source, label)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        what = "the set-up" if label == _SETUP else "the statement"
        cause = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
        advice = "correct it, or pass --shell if it is a command"
        message = f"{what} {source[:200]!r} is not valid Python ({cause}); {advice}"
        raise protocol.RequestError(protocol.WRONG_USAGE, message) from None


def _compile(body: list[ast.stmt], names: dict[str, Any]) -> Inlined:
    """Return the statement as a function that gives its last value, and as a loop."""
    nodes = [node for each in body for node in ast.walk(each)]
    if any(isinstance(node, ast.alias) and node.name == "*" for node in nodes):
        raise protocol.RequestError(protocol.WRONG_USAGE, "move `import *` to the set-up, with -s")
    # Assigning to one of the set-up's names changes it for later calls, as in `x += 1`.
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    annotated = (n.target for n in nodes if isinstance(n, ast.AnnAssign))
    assigned -= {target.id for target in annotated if isinstance(target, ast.Name)}
    shared = [ast.Global([name]) for name in sorted(assigned & names.keys())]
    *earlier, last = body or [ast.Pass()]
    result = ast.copy_location(ast.Return(last.value), last) if isinstance(last, ast.Expr) else last
    module: Any = ast.parse(_FUNCTIONS)
    call, repeat = module.body
    call.body = [*shared, *earlier, result]
    repeat.body[0].body = [*earlier, last]
    repeat.body[:0] = shared
    functions: dict[str, Any] = {}
    code = compile(ast.fix_missing_locations(module), _STATEMENT, "exec", dont_inherit=True)
    exec(code, names, functions)
    return Inlined(functions["call"], functions["repeat"])
