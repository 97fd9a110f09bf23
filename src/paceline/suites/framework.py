"""What an adapter tells Paceline about a framework. See docs/frameworks.md."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Callable, ContextManager, NamedTuple

from paceline.suites.families import Family
from paceline.suites.tensors import Summary, Tensor

Call = Callable[[], Any]


class LeftOut(Exception):
    """Why an operator, or its backward pass, is not benchmarked."""


class Unavailable(Exception):
    """The framework, the device or the dtype is not to be had here."""


class Parameter(NamedTuple):
    name: str
    # tensor, tensors, int, ints, float, scalar, bool, str, dtype; or any, to go by the name
    kind: str = "any"
    required: bool = True
    keyword: bool = False  # it cannot be given by position
    nullable: bool = False


class Form(NamedTuple):
    """One way to call an operator, such as an overload."""

    parameters: Sequence[Parameter]
    name: str = ""

    def split(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """By position as far as that goes, then by keyword."""
        positional, keywords = [], dict(arguments)
        for parameter in self.parameters:
            if parameter.keyword or parameter.name not in keywords:
                break
            positional.append(keywords.pop(parameter.name))
        return positional, keywords


class Work(NamedTuple):
    """Something that is set up and ready to be timed."""

    call: Call  # returns only when the device has finished
    compile_seconds: float | None = None
    implementation: Callable[[], str] | None = None  # which kernel the library picks for it


class Entry(NamedTuple):
    """One case of a kernel or a model."""

    name: str
    params: dict[str, Any]
    build: Callable[[], Work]  # with fixed seeds; the first call's result is compared across sides
    tier: str = "pr"
    work: Mapping[str, float] = {}  # items, bytes or flops a call
    tolerance: float = 1e-3  # of the outputs' size


class Framework:
    """The defaults suit plain functions, on tensors that convert to and from NumPy's."""

    has_strides = False  # whether `tensor` honours a description's `strided` and `strides`
    families: Sequence[Family] = ()  # tried before the shared ones
    arguments: Mapping[str, Sequence[Any]] = {}  # likewise

    def __init__(self, ctx: str) -> None:
        """`ctx` is `cpu` or `cuda:N`. Raises `Unavailable`."""
        self.ctx = ctx
        if ctx != "cpu" and not self.has_device():
            raise Unavailable(f"there is no device {ctx} for it here; use --ctx cpu")
        self.adopted: dict[str, Any] = {}  # operators that `run_performance_test` was handed

    def has_device(self) -> bool:
        return False

    def start_pool(self) -> bool:
        """Start its threads, if it has one fixed pool that the calling thread works in too."""
        return False

    def probing(self) -> ContextManager[object]:
        """Holds while inputs are tried out, which both sides do at once, and nothing is timed."""
        return contextlib.nullcontext()

    def operators(self) -> Iterable[str]:
        """Every name in the registry, with those that will be left out."""
        return ()

    def function(self, name: str) -> Any:
        raise LeftOut("it is not a function")

    def adopt(self, operator: Any) -> str:
        """The name by which the other methods will know an operator object."""
        name = str(getattr(operator, "__name__", type(operator).__name__))
        self.adopted[name] = operator
        return name

    def target(self, name: str) -> Any:
        return self.adopted[name] if name in self.adopted else self.function(name)

    def forms(self, name: str) -> Sequence[Form]:
        """The likeliest first. Raises `LeftOut`."""
        return forms_of(self.target(name))

    def tensor(self, spec: Tensor, seed: int) -> Any:
        from paceline.suites.numpy_tensors import make_array

        return self.from_numpy(make_array(spec, seed))

    def from_numpy(self, array: Any) -> Any:
        return array

    def to_numpy(self, value: Any) -> Any:
        """None for what is not a tensor."""
        import numpy as np

        return np.asarray(value) if hasattr(value, "shape") and hasattr(value, "dtype") else None

    def dtype(self, name: str) -> Any:
        """What the framework's `dtype` arguments take."""
        return name

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        positional, keywords = form.split(arguments)
        return Work(functools.partial(self.target(name), *positional, **keywords))

    def backward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        """The backward pass alone, which returns the gradients. Raises `LeftOut`."""
        raise NotImplementedError

    def summarise(self, result: Any, arguments: dict[str, Any]) -> Summary:
        from paceline.suites.numpy_tensors import summarise

        return summarise(self.arrays(result), self.arrays(arguments))

    def sample(self, result: Any, count: int) -> list[float]:
        """Up to `count` numbers from each tensor of a result, evenly spread."""
        from paceline.suites.numpy_tensors import sample

        return [number for array in self.arrays(result) for number in sample(array, count)]

    def arrays(self, value: Any) -> list[Any]:
        return [array for array in map(self.to_numpy, leaves(value)) if array is not None]

    def peak_memory(self, call: Call) -> int | None:
        """Bytes that one call allocates on `ctx`; None to use the process's resident memory."""
        return None

    def compute_seconds(self, call: Call, runs: int) -> float:
        """One call's time in kernels, without dispatch, by the framework's own profiler."""
        raise NotImplementedError

    def kernels(self, dtype: str) -> Iterable[Entry]:
        return ()

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        """`files` are the user's own ONNX files."""
        return ()


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def forms_of(function: Any) -> list[Form]:
    """From a Python signature; with none to be had, or `*args`, one to three tensors are tried."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        found = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    named = [
        Parameter(each.name, "any", each.default is each.empty, each.kind is each.KEYWORD_ONLY)
        for each in found
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if not any(each.kind is each.VAR_POSITIONAL for each in found):
        return [Form(named)]
    before, after = ([each for each in named if each.keyword is flag] for flag in (False, True))
    return [
        Form(
            [*before, *(Parameter(f"x{n + 1}", "tensor") for n in range(count)), *after], str(count)
        )
        for count in (2, 1, 3, 0)
    ]


def refuse_listed(name: str, reasons: Mapping[str, str]) -> None:
    """`reasons` are by a pattern for the whole name."""
    for pattern, reason in reasons.items():
        if re.fullmatch(pattern, name):
            raise LeftOut(reason)
