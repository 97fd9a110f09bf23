"""The interface that a framework's adapter implements. See docs/how-to/extend.md."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Callable, ContextManager, NamedTuple

from paceline.suites.families import Family
from paceline.suites.generation import Generation
from paceline.suites.tensors import Summary, Tensor

Call = Callable[[], Any]


class LeftOut(Exception):
    """Raised with the reason why an operator, a kernel or a model is not benchmarked."""


class Unavailable(Exception):
    """Raised when the framework, the device or the dtype is missing, for the user to fix."""


class Parameter(NamedTuple):
    """One parameter of an operator."""

    name: str
    # One of tensor, tensors, int, ints, float, scalar, bool, str and dtype. With "any", the kind is
    # guessed from the name.
    kind: str = "any"
    required: bool = True
    keyword: bool = False  # it cannot be given by position
    nullable: bool = False


class Form(NamedTuple):
    """One way to call an operator, such as an overload."""

    parameters: Sequence[Parameter]
    name: str = ""

    def split(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Split named arguments into positional and keyword ones, by position where possible."""
        positional, keywords = [], dict(arguments)
        for parameter in self.parameters:
            if parameter.keyword or parameter.name not in keywords:
                break
            positional.append(keywords.pop(parameter.name))
        return positional, keywords


class Work(NamedTuple):
    """A call that is set up and ready to be timed."""

    call: Call  # returns only when the device has finished
    compile_seconds: float | None = None
    implementation: Callable[[], str] | None = None  # which kernel the library picks for it
    generation: Generation | None = None  # of a model that generates; `call` runs it in full


class Entry(NamedTuple):
    """One case of a kernel or a model."""

    name: str
    params: dict[str, Any]
    build: Callable[[], Work]  # with fixed seeds; the first call's result is compared across sides
    tier: str = "pr"
    work: Mapping[str, float] = {}  # the items, bytes or flops of one call
    tolerance: float = 1e-3  # relative to the size of the outputs
    new_tokens: int = 0  # that a call generates, if its `Work` has a `generation`


class Framework:
    """The base class of adapters.

    Its defaults suit plain functions whose tensors convert to and from NumPy arrays.
    """

    has_strides = False  # whether `tensor` honours a description's `strided` and `strides`
    families: Sequence[Family] = ()  # tried before the shared ones
    arguments: Mapping[str, Sequence[Any]] = {}  # also tried before the shared ones

    def __init__(self, ctx: str) -> None:
        """Open the framework on `ctx`, which is `cpu` or `cuda:N`, or raise `Unavailable`."""
        self.ctx = ctx
        if ctx != "cpu" and not self.has_device():
            raise Unavailable(f"there is no device {ctx} for it here; use --ctx cpu")
        self.adopted: dict[str, Any] = {}  # the objects given to `run_performance_test`, by name

    def has_device(self) -> bool:
        """Return whether the GPU that `self.ctx` names can be used."""
        return False

    def start_pool(self) -> bool:
        """Start the framework's thread pool, and return whether there is one to pin.

        That must be a single pool of fixed size, in which the calling thread works too.
        """
        return False

    def probing(self) -> ContextManager[object]:
        """Return a context in which to try inputs out.

        Both sides do that at the same time, and nothing is timed meanwhile.
        """
        return contextlib.nullcontext()

    def operators(self) -> Iterable[str]:
        """Return the name of every operator, including those that will be left out."""
        return ()

    def function(self, name: str) -> Any:
        """Return the framework's function for the operator `name`, or raise `LeftOut`."""
        raise LeftOut("it is not a function")

    def adopt(self, operator: Any) -> str:
        """Register an operator object from the user, and return the name to refer to it by."""
        name = str(getattr(operator, "__name__", type(operator).__name__))
        self.adopted[name] = operator
        return name

    def target(self, name: str) -> Any:
        """Return the object adopted under `name`, or else the framework's own function."""
        return self.adopted[name] if name in self.adopted else self.function(name)

    def forms(self, name: str) -> Sequence[Form]:
        """Return the ways to call an operator, the likeliest first, or raise `LeftOut`."""
        return forms_from_signature(self.target(name))

    def tensor(self, spec: Tensor, seed: int) -> Any:
        """Create the tensor that `spec` describes, with values drawn from `seed`."""
        from paceline.suites.numpy_tensors import make_array

        return self.from_numpy(make_array(spec, seed))

    def from_numpy(self, array: Any) -> Any:
        """Convert a NumPy array to a tensor on the device."""
        return array

    def to_numpy(self, value: Any) -> Any:
        """Convert a tensor to a NumPy array. Return None for any other value."""
        import numpy as np

        return np.asarray(value) if hasattr(value, "shape") and hasattr(value, "dtype") else None

    def dtype(self, name: str) -> Any:
        """Return what the framework's `dtype` arguments take for a name such as `float32`."""
        return name

    def forward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        """Set up a call of the operator with `arguments`."""
        positional, keywords = form.split(arguments)
        return Work(functools.partial(self.target(name), *positional, **keywords))

    def backward(self, name: str, form: Form, arguments: dict[str, Any]) -> Work:
        """Set up a call of the backward pass alone, which returns the gradients.

        Raises `LeftOut` if the operator has no gradient.
        """
        raise NotImplementedError

    def summarise(self, result: Any, arguments: dict[str, Any]) -> Summary:
        """Describe an operator's result, to tell whether the call is worth timing."""
        from paceline.suites.numpy_tensors import summarise

        return summarise(self.arrays(result), self.arrays(arguments))

    def sample(self, result: Any, count: int) -> list[float]:
        """Return up to `count` evenly spaced numbers from each tensor of a result."""
        from paceline.suites.numpy_tensors import sample

        return [number for array in self.arrays(result) for number in sample(array, count)]

    def arrays(self, value: Any) -> list[Any]:
        """Return every tensor in a possibly nested value, converted by `to_numpy`."""
        return [array for array in map(self.to_numpy, leaves(value)) if array is not None]

    def peak_memory(self, call: Call) -> int | None:
        """Return the peak bytes that one call allocates, or None to use resident memory instead."""
        return None

    def compute_seconds(self, call: Call, runs: int) -> float:
        """Return the seconds that a call spends in kernels, by the framework's own profiler."""
        raise NotImplementedError

    def kernels(self, dtype: str) -> Iterable[Entry]:
        """Return the cases of the framework's `kernels` suite."""
        return ()

    def models(self, dtype: str, files: Sequence[str]) -> Iterable[Entry]:
        """Return the cases of its `models` suite. `files` are the user's own ONNX files."""
        return ()


def leaves(value: Any) -> Iterator[Any]:
    """Yield the items of nested lists, tuples and dicts, or else `value` itself."""
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def forms_from_signature(function: Any) -> list[Form]:
    """Return the ways to call a function, from its Python signature.

    If it takes `*args` or has no signature, there is a form for each count of up to three tensors.
    """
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


def leave_out_if_listed(name: str, reasons: Mapping[str, str]) -> None:
    """Raise `LeftOut` with the reason of the first pattern that matches all of `name`."""
    for pattern, reason in reasons.items():
        if re.fullmatch(pattern, name):
            raise LeftOut(reason)
