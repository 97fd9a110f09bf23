"""Imports benchmark files and describes their cases."""

from __future__ import annotations

import gc
import importlib
import inspect
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Callable

from paceline.worker import protocol, seeds
from paceline.worker.definition import ATTRIBUTE, Definition, declared
from paceline.worker.params import case_name, stable_value

if TYPE_CHECKING:
    from paceline.worker.asv_suites.cases import AsvCase
    from paceline.worker.pytest_suites.cases import PytestCase


class Suite:
    """The cases that this worker has loaded from benchmark files, by name and by style."""

    def __init__(self, folder: str, package: str) -> None:
        self._package = package
        self.cases: dict[str, tuple[Definition, dict[str, Any]]] = {}
        self.asv_cases: dict[str, AsvCase] = {}
        self.pytest_cases: dict[str, PytestCase] = {}
        self._folder = folder

    def load(self, file: str, terms: dict[str, Any]) -> list[dict[str, Any]]:
        """Import `file`, a path below the suite's folder, and describe its cases."""
        if terms["style"] == protocol.PYTEST:
            from paceline.worker.pytest_suites import cases as tests

            return _register(tests.find_cases(file, terms), self.pytest_cases)
        # Lets a file import a helper beside it by its plain name. In an asv suite, which often
        # has a sparse.py or an io.py, that name must be the library's or nobody's.
        if terms["style"] != protocol.ASV and self._folder not in sys.path:
            sys.path.append(self._folder)
        parts = file[: -len(".py")].split("/")
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if terms["style"] == protocol.ASV:
            from paceline.worker.asv_suites import marks

            marks.install_marks()
        seeds.seed_generators(seeds.FIXED_SEED)
        module = importlib.import_module(".".join([self._package, *parts]))
        described = self._register_decorated(module, terms["prefix"] + ".".join(parts))
        if terms["style"] == protocol.ASV:
            from paceline.worker.asv_suites import cases

            described += _register(cases.find_cases(module, ".".join(parts), terms), self.asv_cases)
            # asv times with the collector off. A pass over a file's data can take half a second.
            gc.freeze()
        return described

    def _register_decorated(self, module: Any, module_name: str) -> list[dict[str, Any]]:
        """Register the cases of a module's `@benchmark` functions, and describe them."""
        module_folder = os.path.dirname(module.__file__ or "")
        described: dict[str, dict[str, Any]] = {}
        for name, value in list(vars(module).items()):
            definition = inspect.getattr_static(value, ATTRIBUTE, None)
            if not isinstance(definition, Definition) or _is_from_another_file(
                value, module, module_folder
            ):
                continue
            for choice in definition.choices:
                params = {str(key): stable_value(item) for key, item in choice.items()}
                case = case_name(f"{module_name}.{name}", params)
                if case in described:
                    raise ValueError(f"two cases are named {case}; give each its own params")
                self.cases[case] = definition, choice
                described[case] = {
                    "benchmark": f"{module_name}.{name}",
                    "params": params,
                    "work": {kind: _work_count(n, choice) for kind, n in definition.work.items()},
                    **definition.options,
                }
        _check_all_reachable(module)
        return list(described.values())


def _register(
    found: Iterable[tuple[str, Any, dict[str, Any]]], cases: dict[str, Any]
) -> list[dict[str, Any]]:
    """Add the `found` cases to `cases` by name, and return their descriptions."""
    described = {}
    for name, case, fields in found:
        cases[name], described[name] = case, fields
    return list(described.values())


def _check_all_reachable(module: Any) -> None:
    """Raise `ValueError` if the module declared a benchmark that no top-level name refers to."""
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


def _is_from_another_file(function: Any, module: Any, module_folder: str) -> bool:
    """Return whether a benchmark was imported from another benchmark file, which owns it."""
    home = sys.modules.get(getattr(function, "__module__", ""), module)
    file = getattr(home, "__file__", None) or ""
    return (
        home is not module
        and os.path.basename(file).startswith("bench_")
        and os.path.dirname(file) == module_folder
    )


def _work_count(count: float | Callable[..., float], params: dict[str, Any]) -> float:
    """Return a case's items, bytes or flops, from a number or from a function of its params."""
    if not callable(count):
        return float(count)
    wanted = inspect.signature(count).parameters
    takes_all = any(item.kind is item.VAR_KEYWORD for item in wanted.values())
    return float(count(**{key: item for key, item in params.items() if takes_all or key in wanted}))
