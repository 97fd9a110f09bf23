"""Imports benchmark files and describes their cases."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from typing import Any, Callable

from paceline.worker.definition import ATTRIBUTE, Definition, declared
from paceline.worker.params import case_name, stable


class Suite:
    def __init__(self, folder: str, package: str) -> None:
        self._package = package
        self.cases: dict[str, tuple[Definition, dict[str, Any]]] = {}
        # Lets a file import a helper beside it by its plain name.
        sys.path.append(folder)

    def load(self, file: str) -> list[dict[str, Any]]:
        """Import `file`, a path below the benchmarks folder, and describe its cases."""
        dotted = file[: -len(".py")].replace("/", ".")
        module = importlib.import_module(f"{self._package}.{dotted}")
        beside = os.path.dirname(module.__file__ or "")
        described: dict[str, dict[str, Any]] = {}
        for name, value in list(vars(module).items()):
            definition = inspect.getattr_static(value, ATTRIBUTE, None)
            if not isinstance(definition, Definition) or _defined_elsewhere(value, module, beside):
                continue
            for choice in definition.choices:
                params = {str(key): stable(item) for key, item in choice.items()}
                case = case_name(f"{dotted}.{name}", params)
                if case in described:
                    raise ValueError(f"two cases are named {case}; give each its own params")
                self.cases[case] = definition, choice
                described[case] = {
                    "benchmark": f"{dotted}.{name}",
                    "params": params,
                    "file": file,
                    "work": {kind: _count(n, choice) for kind, n in definition.work.items()},
                    **definition.options,
                }
        _refuse_hidden(module)
        return list(described.values())


def _refuse_hidden(module: Any) -> None:
    reachable = {
        id(inspect.getattr_static(v, ATTRIBUTE, None)) for v in list(vars(module).values())
    }
    for definition in declared:
        function = definition.function
        if (
            getattr(function, "__module__", None) == module.__name__
            and id(definition) not in reachable
        ):
            raise ValueError(
                f"the benchmark {getattr(function, '__qualname__', function)} would never run; "
                "define it at the top level of its file, under a name of its own"
            )


def _defined_elsewhere(function: Any, module: Any, beside: str) -> bool:
    """A benchmark imported from another benchmark file belongs to that file."""
    home = sys.modules.get(getattr(function, "__module__", ""), module)
    file = getattr(home, "__file__", None) or ""
    return (
        home is not module
        and os.path.basename(file).startswith("bench_")
        and os.path.dirname(file) == beside
    )


def _count(count: float | Callable[..., float], params: dict[str, Any]) -> float:
    if not callable(count):
        return float(count)
    wanted = inspect.signature(count).parameters
    takes_all = any(item.kind is item.VAR_KEYWORD for item in wanted.values())
    return float(count(**{key: item for key, item in params.items() if takes_all or key in wanted}))
