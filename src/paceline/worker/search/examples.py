"""Runs the examples in a package's docstrings, for the calls that they make."""

from __future__ import annotations

import contextlib
import doctest
import importlib
import inspect
import re
import sys
import time
from typing import Any

from paceline.worker.search.names import PublicNames
from paceline.worker.search.recorder import Recorder
from paceline.worker.search.rewriting import rewrite
from paceline.worker.search.time_limit import attempt

_EXAMPLE_SECONDS, _DOCSTRING_SECONDS = 0.3, 0.6


def documented(names: PublicNames) -> dict[str, tuple[Any, str]]:
    """Return each public object that has examples, with its docstring, by its dotted name."""
    found: dict[str, tuple[str, Any]] = {}  # by docstring, since classes inherit them
    for name, value in names.objects.items():
        members = [(name, value)]
        for member in dir(value) if inspect.isclass(value) else ():
            with contextlib.suppress(Exception):
                members += [(f"{name}.{member}", getattr(value, member))] * (member[0] != "_")
        for dotted, each in members:
            with contextlib.suppress(Exception):
                if ">>>" in each.__doc__:
                    found.setdefault(each.__doc__, (dotted, each))
    return {dotted: (each, doc) for doc, (dotted, each) in found.items()}


def run_examples(name: str, value: Any, doc: str, recorder: Recorder) -> None:
    """Run a docstring's examples in order. One that fails does not stop the rest."""
    try:
        examples = [each.source for each in doctest.DocTestParser().get_examples(doc)]
    except ValueError:  # it is indented inconsistently
        return
    home = value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", ""))
    scope = {**getattr(home, "__dict__", {}), "__name__": "test_examples"}
    scope.update(_implied_imports("".join(examples), name, scope))
    deadline = time.monotonic() + _DOCSTRING_SECONDS
    for source in examples:
        if time.monotonic() < deadline:
            with attempt(_EXAMPLE_SECONDS):
                exec(rewrite(source, "<example>", recorder.sites), scope)


def _implied_imports(source: str, name: str, scope: dict[str, Any]) -> dict[str, Any]:
    """Guess the modules that examples use without importing them, such as `np` or `pd`."""
    parts = name.split(".")
    packages = [sys.modules.get(".".join(parts[:count])) for count in range(1, len(parts) + 1)]
    implied: dict[str, Any] = {parts[0]: packages[0]}
    for alias, member in re.findall(r"(?<![\w.])([a-z]\w*)\.(\w+)", source):
        if alias == "np":
            with contextlib.suppress(ImportError):
                implied[alias] = importlib.import_module("numpy")
        elif alias not in scope and alias not in implied:
            owner = next((p for p in packages if member in getattr(p, "__dict__", ())), None)
            implied.update({alias: owner} if owner else {})
    return implied
