"""Every use of a private API that serves any benchmark, with the reason why no public one does.

The built-in suites have a module like this in their folders.
"""

from __future__ import annotations

import importlib
import os
import random
import sys
from types import FrameType
from typing import Any


def seed_numpy_entropy(numpy_random: Any, seed: int) -> None:
    """Make `default_rng()` and its like repeatable even where they are given no seed.

    The public `numpy.random.seed` reaches only the global generator. Any other draws its entropy
    from the system, through a function that NumPy offers no way to replace.
    """
    if hasattr(getattr(numpy_random, "bit_generator", None), "randbits"):
        numpy_random.bit_generator.randbits = random.Random(seed).getrandbits


def has_jax_started() -> bool:
    """Return whether JAX has started a back end.

    Each public function that lists back ends or devices starts them to find out.
    """
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def jax_call_being_traced() -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Return the function and the arguments of the innermost `jit` call on the stack, if any.

    JAX tells its listeners at most a name, which the user's function may share with an operator.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "jax._src.pjit":
            names = frame.f_locals
            if callable(names.get("fun")) and "args" in names and "kwargs" in names:
                return names["fun"], tuple(names["args"]), dict(names["kwargs"])
        frame = frame.f_back
    return None, (), {}


def _dynamo_utils() -> Any:
    """Return Dynamo's module of counters and records, or None if nothing has imported it."""
    return sys.modules.get("torch._dynamo.utils")


def dynamo_records() -> list[Any]:
    """Return Dynamo's record of each frame that it has compiled, with its time and its reason.

    The public API has only logs and callbacks, and `torch.compiler.reset` drops the callbacks.
    """
    read = getattr(_dynamo_utils(), "get_compilation_metrics", list)
    return [each for each in read() if hasattr(each, "duration_us")]  # which came with 2.6


def has_inductor_run() -> bool:
    """Return whether Inductor has compiled or loaded a graph, which only its counters tell."""
    return bool(_dynamo_utils().counters.get("inductor"))


def keep_all_dynamo_records() -> None:
    """Import Dynamo, and have it keep more than its latest 64 records."""
    importlib.import_module("torch._dynamo")
    _dynamo_utils().set_compilation_metrics_limit(1_000_000)


def clear_dynamo_records_and_caches() -> None:
    """Clear the records, and the kernels that Inductor holds, which the public reset leaves."""
    _dynamo_utils().clear_compilation_metrics()
    inductor = importlib.import_module("torch._inductor.utils")
    (getattr(inductor, "clear_caches", None) or inductor.clear_inductor_caches)()


def graph_break_loggers() -> list[Any]:
    """Return the loggers behind `TORCH_LOGS=graph_breaks`, whose public switch resets all logs."""
    get_logger = sys.modules["torch._logging"].getArtifactLogger
    modules = "symbolic_convert", "convert_frame", "exc"
    return [get_logger(f"torch._dynamo.{module}", "graph_breaks") for module in modules]


def log_repeated_graph_breaks_in_full() -> None:
    """Have the next graph break logged with its traceback, though its place was logged before."""
    _dynamo_utils().reset_graph_break_dup_checker()


def torch_build() -> str:
    """Return a number that tells PyTorch's builds apart, which its version does not."""
    return str(os.stat(str(importlib.import_module("torch._C").__file__)).st_ctime_ns)
