"""Reads a function's parameters, and the values that its signature and docstring suggest."""

from __future__ import annotations

import inspect
import keyword
import re
from typing import Any, NamedTuple

from paceline.worker.search import nodes
from paceline.worker.search.nodes import Node

_MAX_CHOICES = 24
# Many libraries share these parameters, and seldom list their values.
_BY_NAME = {
    r"axis|dim": (0, 1, -1, None),
    r"axes|dims": ((0,), (1,), (-1,), (0, 1)),
    r"dtype": ("float32", "float64", "int64"),
}


class Parameters(NamedTuple):
    """What is known of a function's parameters."""

    positional: list[str]
    choices: dict[str, list[Node]]  # for every parameter that can be given by keyword


def read_parameters(function: Any) -> Parameters:
    """Return a function's parameters. Without a signature, its docstring's first line is read."""
    doc = getattr(function, "__doc__", None)
    doc = inspect.cleandoc(doc) if isinstance(doc, str) else ""
    try:
        found = list(inspect.signature(function).parameters.values())
    except Exception:
        found = _from_docstring(doc)
    positional = [each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD]
    choices = {
        each.name: list(
            map(nodes.literal, suggested_values(each.name, each.default, _about(each.name, doc)))
        )
        for each in found
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    return Parameters(positional, choices)


def suggested_values(name: str, default: Any, description: str) -> list[Any]:
    """Return values to try for a parameter, from its name, its default and its description."""
    for pattern, values in _BY_NAME.items():
        if re.fullmatch(pattern, name):
            return list(values)
    declared = description.partition("\n")[0]
    if isinstance(default, bool):
        return [not default]
    found: list[Any] = re.findall(r"""(?<!\w)['"]([A-Za-z][\w+-]{0,24})['"]""", description)
    if type(default) is int:
        found += [0, 1, 2, 4 * default]
    elif default is None:
        found += [True] * bool(re.search(r"\bbool", declared))
        found += [2] * bool(re.search(r"\bint\b", declared))
    is_plain = isinstance(default, (str, int))
    return [each for each in dict.fromkeys(found) if not is_plain or each != default][:_MAX_CHOICES]


def _about(name: str, doc: str) -> str:
    """Return a parameter's entry in a docstring of NumPy's, Google's or Sphinx's style."""
    found = re.search(rf"(?m)^( *)(?::param )?{name}(?: ?:| \()(.*(?:\n(?:\1 +.*)?$)*)", doc)
    return found[2] if found else ""


def _from_docstring(doc: str) -> list[inspect.Parameter]:
    """Return the parameters in a first line such as `sum(a, axis=None)`, as compiled code has."""
    header = re.match(r"[\w.]+\((.*?)\)\s*(\n|$|->)", doc, re.S)
    found = re.findall(r"(?:^|[,\[])\s*([A-Za-z]\w*)(?:=(\w*))?", header[1]) if header else []
    defaults = {"True": True, "False": False, "None": None}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [
        inspect.Parameter(name, kind, default=defaults.get(default, inspect.Parameter.empty))
        for name, default in dict(found).items()
        if not keyword.iskeyword(name)
    ]
