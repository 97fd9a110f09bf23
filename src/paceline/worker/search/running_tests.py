"""Runs a file of tests or benchmarks for the calls that it makes, without a test framework.

It knows the common parts of pytest, unittest, asv and Paceline. A test that needs more is skipped.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.util
import inspect
import os
import pathlib
import random
import re
import sys
import tempfile
import time
import unittest
from collections.abc import Iterator, Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, Callable

from paceline.worker.asv_suites.marks import install_marks
from paceline.worker.definition import ATTRIBUTE, Fresh
from paceline.worker.search.recorder import TEST_MODULE, Recorder
from paceline.worker.search.rewriting import rewrite
from paceline.worker.search.stand_ins import Anything, Fixture, Mark, Param, marks_of
from paceline.worker.search.time_limit import attempt

_TEST = re.compile(r"test|time_|peakmem_|mem_|track_")
_NOT_RUN = ("skip", "slow", "xslow", "network", "xfail")
_IMPORT_SECONDS, _TEST_SECONDS = 10.0, 0.5
_TESTS_PER_SECOND = 100  # more than this many are not even compiled
_MAX_ROUNDS = 12  # of a test that has parameters, each time with others

Test = Callable[[], bool]  # returns whether it has parameters


class FileRunner:
    """Imports test files with their calls rewritten, and runs their tests."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._rng = recorder, random.Random(0)
        self._modules: dict[str, ModuleType] = {}
        self._shared: dict[tuple[int, int], Any] = {}  # the values of fixtures
        install_marks()
        self._rewrite_helper_modules()

    def run(self, path: str, seconds: float, words: Sequence[str]) -> None:
        """Run a file's tests for about `seconds`, first those that mention one of the `words`."""
        conftests = [self._load(each) for each in _conftest_files(path)]
        rank: dict[str, float] = {}
        most = max(10, int(seconds * _TESTS_PER_SECOND))
        module = self._load(path, functools.partial(self._prune, path, words, most, rank))
        deadline = time.monotonic() + seconds
        for name in ("setup_module", "setUpModule"):
            with attempt(_TEST_SECONDS):
                _call_with_optional(getattr(module, name), module)
        tests = sorted(self._tests_of(module, conftests), key=lambda each: rank.get(each[0], 1))
        for _ in range(_MAX_ROUNDS):
            again = []
            for name, test in tests:
                if time.monotonic() < deadline:
                    with attempt(_TEST_SECONDS):
                        again += [(name, test)] * test()
            tests = again
        self._shared.clear()

    def _rewrite_helper_modules(self) -> None:
        """Also rewrite the modules that tests import from their own folders."""
        get_code = SourceFileLoader.get_code

        def get_rewritten_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
            if not TEST_MODULE.search(fullname) or re.search(r"unittest|testing", fullname):
                return get_code(loader, fullname)
            return rewrite(loader.get_source(fullname) or "", loader.path, self._recorder.sites)

        SourceFileLoader.get_code = get_rewritten_code  # type: ignore[method-assign, assignment]

    def _load(self, path: str, prune: Callable[[ast.Module], None] | None = None) -> ModuleType:
        """Import a file. If that fails half way, what it has defined so far is still of use."""
        if path not in self._modules:
            name, root = _module_name(path)
            if root not in sys.path:
                sys.path.append(root)
            module = self._modules[path] = ModuleType(name)
            vars(module).update(__file__=path, __package__=name.rpartition(".")[0])
            sys.modules.setdefault(name, module)
            with attempt(_IMPORT_SECONDS):
                exec(rewrite(_read(path), path, self._recorder.sites, prune), vars(module))
        return self._modules[path]

    def _prune(
        self, path: str, words: Sequence[str], most: int, rank: dict[str, float], tree: ast.Module
    ) -> None:
        """Choose the order of a file's tests, and drop those for which there will be no time."""
        lines = _read(path).splitlines() if words else []
        bodies = [tree.body, *(each.body for each in tree.body if isinstance(each, ast.ClassDef))]
        for node in (each for body in bodies for each in body):
            if isinstance(node, ast.FunctionDef) and _TEST.match(node.name):
                text = "\n".join(lines[node.lineno - 1 : node.end_lineno])
                rank[node.name] = self._rng.random() - any(word in text for word in words)
        dropped = set(sorted(rank, key=rank.__getitem__)[most:])
        for body in bodies:
            body[1:] = [each for each in body[1:] if getattr(each, "name", None) not in dropped]

    def _tests_of(
        self, module: ModuleType, conftests: list[ModuleType]
    ) -> Iterator[tuple[str, Test]]:
        """Yield the name of each test or benchmark of a module, and a function that runs it."""
        for name, value in list(vars(module).items()):
            if inspect.isfunction(value) and hasattr(value, ATTRIBUTE):
                yield name, functools.partial(self._run_benchmark, getattr(value, ATTRIBUTE))
            elif inspect.isfunction(value) and _TEST.match(name):
                yield name, functools.partial(self._run_test, name, None, module, conftests)
            elif inspect.isclass(value) and value.__module__ == module.__name__:
                for method in filter(_TEST.match, dir(value)):
                    yield (
                        method,
                        functools.partial(self._run_test, method, value, module, conftests),
                    )

    def _run_benchmark(self, definition: Any) -> bool:
        work = definition.function(**self._rng.choice(definition.choices))
        timed: Any = next(work) if inspect.isgenerator(work) else work
        timed.call(timed.make()) if isinstance(timed, Fresh) else timed()
        return len(definition.choices) > 1

    def _run_test(
        self, name: str, kind: Any, module: ModuleType, conftests: list[ModuleType]
    ) -> bool:
        """Run a test with one random choice of its parameters, and return whether it has any."""
        instance = kind and (kind(name) if issubclass(kind, unittest.TestCase) else kind())
        owner = module if kind is None else instance
        test = getattr(owner, name)
        if not name.startswith("test"):
            return self._run_asv_benchmark(test, owner)
        marks = [*marks_of(test), *marks_of(kind), *marks_of(module)]
        if any(m.name in _NOT_RUN or (m.name == "skipif" and any(m.args[:1])) for m in marks):
            return False
        scopes = [*map(vars, kind.__mro__[:-1] if kind else ()), vars(module)]
        with contextlib.ExitStack() as stack:
            request = _Request(scopes, conftests, instance, self._shared, self._rng, stack)
            request.choose_parameters(marks)
            if kind is not None:
                self._set_up(kind, instance, test)
            request.use_automatic_fixtures()
            with contextlib.suppress(AssertionError):
                request.call(test)
            return request.has_parameters

    def _set_up(self, kind: Any, instance: Any, test: Any) -> None:
        for name in ("setup_class", "setUpClass"):
            if hasattr(kind, name) and self._shared.setdefault((id(kind), 0), instance) is instance:
                _call_with_optional(getattr(kind, name), kind)
        for name in ("setup_method", "setUp", "setup"):
            if inspect.ismethod(getattr(instance, name, None)):
                _call_with_optional(getattr(instance, name), test)

    def _run_asv_benchmark(self, benchmark: Any, owner: Any) -> bool:
        params = list(getattr(benchmark, "params", getattr(owner, "params", [])))
        grid = params if params and isinstance(params[0], (list, tuple)) else [params]
        chosen = [self._rng.choice(list(each)) for each in grid if each]
        if hasattr(owner, "setup"):
            owner.setup(*chosen)
        benchmark(*chosen)
        return bool(chosen)


class _Request:
    """The parameters and fixtures of one run of a test, which is also its `request` fixture."""

    def __init__(
        self,
        scopes: Sequence[Any],
        conftests: Sequence[ModuleType],
        instance: Any,
        shared: dict[tuple[int, int], Any],
        rng: random.Random,
        stack: contextlib.ExitStack,
    ) -> None:
        self._own = _fixtures_in(scopes)
        self._conftests, self._instance = conftests, instance
        self._shared, self._rng, self._stack = shared, rng, stack
        self._values: dict[str, Any] = {}
        self._indirect: dict[str, Any] = {}
        self.has_parameters = False

    def choose_parameters(self, marks: Sequence[Mark]) -> None:
        for mark in (each for each in marks if each.name == "parametrize"):
            names, rows = mark.args[:2]
            if isinstance(rows, Iterator):  # it could be read only once
                rows = self._shared.setdefault((id(rows), 0), list(rows))
            row, self.has_parameters = self._rng.choice(list(rows)), True
            is_single = isinstance(names, str) and len(names.replace(",", " ").split()) == 1
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            row = row.values if isinstance(row, Param) else (row,) if is_single else row
            target = self._indirect if mark.kwargs.get("indirect") is True else self._values
            target.update(zip(names, row))

    def use_automatic_fixtures(self) -> None:
        for name in (name for name, fixture in self._own.items() if fixture.autouse):
            self.value(name)

    def call(self, function: Any, **known: Any) -> Any:
        """Call a test or a fixture with the fixtures that its parameters name."""
        parameters = inspect.signature(function).parameters.values()
        needed = (p.name for p in parameters if p.default is p.empty and p.kind in (1, 3))
        return function(
            **{name: known[name] if name in known else self.value(name) for name in needed}
        )

    def value(self, name: str) -> Any:
        if name not in self._values:
            outer = (_fixtures_of_conftest(each).get(name) for each in self._conftests)
            fixture = self._own.get(name) or next(filter(None, outer), None)
            self._values[name] = self._make(name, fixture) if fixture else self._built_in(name)
        return self._values[name]

    def _make(self, name: str, fixture: Fixture) -> Any:
        index = self._rng.randrange(len(fixture.params)) if fixture.params else 0
        param = self._indirect.get(name, fixture.params[index] if fixture.params else None)
        self.has_parameters |= bool(fixture.params)
        key = id(fixture), index
        if fixture.is_shared and key in self._shared:
            return self._shared[key]
        function = fixture.function
        if "self" in function.__code__.co_varnames[:1]:
            function = function.__get__(self._instance)
        value = self.call(
            function, request=self._request(param.values[0] if isinstance(param, Param) else param)
        )
        if inspect.isgenerator(value):
            self._stack.callback(next, value, None)
            value = next(value)
        self._shared[key] = value
        return value

    def _request(self, param: Any = None) -> Any:
        others = dict.fromkeys(("node", "config", "applymarker", "addfinalizer"), Anything())
        return SimpleNamespace(
            param=param, getfixturevalue=self.value, cls=type(self._instance), **others
        )

    def _built_in(self, name: str) -> Any:
        """Return one of pytest's own fixtures. Raises `KeyError` for any that is not known."""
        if name == "tmp_path":
            return pathlib.Path(tempfile.mkdtemp())
        return {
            "request": self._request(),
            "benchmark": lambda function, *args, **kwargs: function(*args, **kwargs),
            **dict.fromkeys(("capsys", "capfd", "caplog", "recwarn"), Anything()),
        }[name]


def _fixtures_in(scopes: Sequence[Any]) -> dict[str, Fixture]:
    """Return the fixtures of classes and modules by name, where the first to have one counts."""
    found = ((name, each) for scope in reversed(scopes) for name, each in list(scope.items()))
    return {each.name or name: each for name, each in found if type(each) is Fixture}


@functools.lru_cache(maxsize=None)
def _fixtures_of_conftest(module: ModuleType) -> dict[str, Fixture]:
    return _fixtures_in([vars(module)])


def _call_with_optional(function: Any, argument: Any) -> None:
    """Call a set-up function, with the argument only if it takes one."""
    function(*[argument][: len(inspect.signature(function).parameters)])


def _read(path: str) -> str:
    return importlib.util.decode_source(pathlib.Path(path).read_bytes())


def _module_name(path: str) -> tuple[str, str]:
    """Return a file's dotted name, and the folder from which that name is imported."""
    folder, parts = os.path.dirname(path), [os.path.basename(path)[: -len(".py")]]
    while os.path.isfile(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return ".".join(parts), folder


def _conftest_files(path: str) -> list[str]:
    """Return the `conftest.py` files that serve a test file, the nearest first."""
    found = []
    for folder in pathlib.Path(path).parents:
        found += [str(each) for each in [folder / "conftest.py"] if each.is_file()]
        is_project = any((folder / name).exists() for name in ("pyproject.toml", ".git"))
        if is_project or folder.name in ("site-packages", "tree"):
            break
    return found
