"""Every use of PyTorch's private API, each with the reason why no public one serves.

Look here first when a new release of PyTorch breaks a suite.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable

import torch


def registered_overloads() -> list[str]:
    """Return every overload that the dispatcher knows, such as `aten::add.Tensor`.

    The public `torch.ops` fills itself as it is used, so it lists only the operators seen so far.
    """
    return list(torch._C._dispatch_get_all_op_names())


def schemas_of(qualified_name: str) -> list[Any]:
    """Return the schemas of an operator such as `aten::add`.

    An operator has no public attribute for its schema, and its function has no signature.
    """
    return list(torch._C._jit_get_schemas_for_operator(qualified_name))


def custom_operator_name(operator: Any) -> str | None:
    """Return `library::name` for a function made by `torch.library.custom_op`, or else None.

    Such an object has no public attribute for its name.
    """
    return getattr(operator, "_qualname", None)


def unwrapped_function(name: str) -> Any:
    """Return the native function behind a Python wrapper in `torch.functional`, or None.

    The public wrapper takes other arguments than the operator's schema, and its Python would be
    timed. The public `torch.ops` has a slower way into the dispatcher than users' calls take.
    """
    return getattr(torch._C._VariableFunctions, name, None)


def nn_function(name: str) -> Any:
    """Return the native function behind one of `torch.nn.functional`, or None.

    Many of the public ones are Python wrappers, which do not serve: see `unwrapped_function`.
    """
    return getattr(torch._C._nn, name, None)


def gradient_call(
    outputs: Sequence[Any], output_gradients: Sequence[Any], inputs: Sequence[Any]
) -> Callable[[], Any]:
    """Return a repeatable call that computes the gradients of `outputs` with respect to `inputs`.

    The public `torch.autograd.grad` makes the same call, after checks in Python that take longer
    than most operators' gradients do.
    """
    keep_graph, create_graph, allow_unused = True, False, True
    return functools.partial(
        torch.autograd.Variable._execution_engine.run_backward,
        tuple(outputs),
        tuple(output_gradients),
        keep_graph,
        create_graph,
        tuple(inputs),
        allow_unused,
        accumulate_grad=False,
    )


def add_to_each_function() -> Callable[..., None]:
    """Return the function that adds a list of tensors to another, in place and in one call.

    Creating a public optimiser imports the compiler, which costs every process a second. The
    functional `sgd` ends in this same call, after regrouping the tensors in Python on each step.
    """
    function: Callable[..., None] = torch._foreach_add_
    return function


def cpu_memory_changes(call: Callable[[], Any]) -> list[int]:
    """Return the bytes that `call` allocates (positive) and frees (negative), in order.

    The public profiler takes 10 ms to start where the legacy one takes microseconds, and the
    legacy one's public form adds the changes up by operator, which hides their peak.
    """
    from torch.autograd.profiler_legacy import profile

    torch.autograd._enable_profiler_legacy(profile(profile_memory=True).config())
    try:
        call()
    finally:
        threads = torch.autograd._disable_profiler_legacy()
    events = [event for thread in threads for event in thread]
    events.sort(key=events[0].cpu_elapsed_us)
    return [event.cpu_memory_usage() for event in events if event.kind() == "memory_alloc"]


def raw_events(profile: Any) -> list[Any]:
    """Return the events of a finished `torch.autograd.profiler.profile`, as they were recorded.

    The public events have times that are relative to the profile's start, so they cannot be lined
    up with other traces, and they fold allocations into their operators.
    """
    return list(profile.kineto_results.events())


def dispatch_mode_class() -> Any:
    """Return `TorchDispatchMode`, whose subclasses see each operator call, backward ones included.

    PyTorch documents the class, but exports it only from a private module. The public
    `TorchFunctionMode` does not see the backward pass.
    """
    from torch.utils._python_dispatch import TorchDispatchMode

    return TorchDispatchMode
