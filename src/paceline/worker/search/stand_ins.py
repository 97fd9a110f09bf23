"""Stands in for pytest and other tools that tests and examples import.

An environment that holds a library seldom holds these too. Recording needs only the calls that a
test makes, so nothing here checks a result, and nothing draws a plot.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import sys
import unittest
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import MappingProxyType, ModuleType
from typing import Any, Callable, NamedTuple, NoReturn

MARKS = "pytestmark"
_TOOLS = ("pytest", "_pytest", "hypothesis", "matplotlib", "mpl_toolkits", "pytest_benchmark")


class Anything:
    """Accepts any use, and does nothing."""

    def __getattr__(self, name: str) -> Anything:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *_: Any, **__: Any) -> Anything:
        return self

    __getitem__ = __setitem__ = __enter__ = __or__ = __ror__ = __call__

    def __exit__(self, *_: object) -> None:
        pass

    def __iter__(self) -> Iterator[Anything]:
        return iter((self, self))  # as for `figure, axes = subplots()`

    def __mro_entries__(self, _: object) -> tuple[type, ...]:
        return ()


class Approximately:
    """Equals everything, so that a test goes on after its comparison."""

    __array_ufunc__ = None

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __eq__(self, _: object) -> bool:
        return True

    __hash__ = object.__hash__


class Mark(NamedTuple):
    """A `pytest.mark.NAME`, with any arguments."""

    name: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = MappingProxyType({})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (
            len(args) != 1
            or kwargs
            or not (inspect.isfunction(args[0]) or inspect.isclass(args[0]))
        ):
            return Mark(self.name, (*self.args, *args), {**self.kwargs, **kwargs})
        setattr(args[0], MARKS, [*marks_of(args[0]), self])
        return args[0]


class Param(NamedTuple):
    """A `pytest.param`."""

    values: tuple[Any, ...]


class Fixture(NamedTuple):
    """A function that `pytest.fixture` has decorated."""

    function: Callable[..., Any]
    params: Sequence[Any] | None
    name: str | None
    is_shared: bool  # between tests
    autouse: bool


def marks_of(owner: Any) -> list[Mark]:
    """Return the marks of a test, a class or a module."""
    marks = getattr(owner, MARKS, [])
    return [m for m in ([marks] if not isinstance(marks, list) else marks) if isinstance(m, Mark)]


class _Marks:
    def __getattr__(self, name: str) -> Mark:
        return Mark(name)


def _fixture(function: Any = None, **settings: Any) -> Any:
    def declare(target: Callable[..., Any]) -> Fixture:
        params, is_shared = settings.get("params"), settings.get("scope", "function") != "function"
        params = None if params is None else list(params)
        return Fixture(
            target, params, settings.get("name"), is_shared, bool(settings.get("autouse"))
        )

    return declare(function) if callable(function) else declare


@contextlib.contextmanager
def _ignoring_errors() -> Iterator[Anything]:
    with contextlib.suppress(Exception):
        yield Anything()


def _raises(*args: Any, **_: Any) -> Any:
    """Act as `pytest.raises`. A call that is meant to fail is no seed, so none is made here."""
    return Anything() if len(args) > 1 else _ignoring_errors()


def _skip(*_: Any, **__: Any) -> NoReturn:
    raise unittest.SkipTest("")


_PYTEST = {
    "__version__": "8.0.0",
    "mark": _Marks(),
    "fixture": _fixture,
    "param": lambda *values, **_: Param(values),
    "raises": _raises,
    "approx": Approximately,
    "importorskip": lambda name, *_, **__: importlib.import_module(name),
    **dict.fromkeys(("skip", "xfail", "fail"), _skip),
}


class _StandIns:
    """An import hook that gives a module of `Anything` for some packages and their parts."""

    def __init__(self, packages: Sequence[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_replaced = name.partition(".")[0] in self._packages
        return ModuleSpec(name, self, is_package=True) if is_replaced else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_PYTEST if module.__name__ == "pytest" else {"__version__": "99.0"})
        vars(module)["__getattr__"] = Anything().__getattr__


def install_stand_ins(searched: Sequence[str]) -> None:
    """Have imports of the tools get stand-ins, unless they are among the `searched` packages."""
    tops = {package.partition(".")[0] for package in searched}
    replaced = [tool for tool in _TOOLS if tool not in tops and tool not in sys.modules]
    sys.meta_path.insert(0, _StandIns(replaced))
