"""Which built-in suites to measure, and how."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from paceline.model.cases import as_tuple, require_one_of
from paceline.model.errors import UsageError, suggest_nearest
from paceline.suites.adapters import BUILT_IN, KINDS, normalise_ctx
from paceline.suites.framework import Unavailable

DTYPES = ("float32", "float64", "float16", "bfloat16", "int32", "int64", "int8", "uint8")
_ALIASES = {"pytorch": "torch", "np": "numpy", "onnx": "onnxruntime", "ort": "onnxruntime"}


class SuiteSettings(Struct, frozen=True):
    """The settings of built-in suites, which are the same on both sides."""

    dtype: str = "float32"
    ctx: str = "cpu"
    gpu_cache: str = "cleared"  # also for any benchmark that does not choose
    imports: tuple[str, ...] = ()  # modules that register operators
    inputs: dict[str, list[dict[str, Any]]] = {}  # by benchmark
    onnx: tuple[str, ...] = ()
    profiler: bool = False
    warmup: int | None = None  # calls; where neither is set, Paceline calibrates
    runs: int | None = None
    provider: str = "paceline.suites.catalog"


def parse_suite_name(typed: str) -> str:
    """Return the canonical `FRAMEWORK.KIND` for a suite's name, or raise `UsageError`.

    Another package may supply the framework, so only the worker can refuse that part of the name.
    """
    framework, _, kind = typed.strip().casefold().rpartition(".")
    if kind not in KINDS or not re.fullmatch(r"[\w.-]+", framework):
        known = [f"{name}.{each}" for name in BUILT_IN for each in KINDS]
        forms = "write FRAMEWORK.ops, FRAMEWORK.kernels or FRAMEWORK.models"
        guess = f"{kind}.ops" if kind in BUILT_IN else typed
        raise UsageError(f"unknown suite {typed!r}; {suggest_nearest(guess, known, forms)}")
    return f"{_ALIASES.get(framework, framework)}.{kind}"


def built_in_suite_of(case: str) -> str | None:
    """Return the name of the built-in suite that a case belongs to, or None."""
    framework, kind, *_ = *case.split("."), ""
    return f"{framework}.{kind}" if framework in BUILT_IN and kind in KINDS else None


def parse_dtype(typed: str) -> str:
    """Return the canonical name of a dtype, such as `float32` for `torch.float32`."""
    name = typed.strip().casefold().rpartition(".")[2]
    require_one_of("dtype", name, DTYPES)
    return name


def parse_ctx(typed: str) -> str:
    """Return the canonical form of a `--ctx` value, or raise `UsageError`."""
    try:
        return normalise_ctx(typed)
    except Unavailable as error:
        raise UsageError(str(error)) from None


class SuiteRequest(Struct, frozen=True):
    """The suites and settings from the command line, which override the config's."""

    suites: tuple[str, ...] = ()  # if any, only these are measured
    settings: dict[str, Any] = {}


def request_suites(
    suites: Sequence[str], dtype: str | None, ctx: str | None, **others: Any
) -> SuiteRequest:
    """Check and normalise the suites and settings that a user named. Unset ones are dropped."""
    settings = {"dtype": dtype and parse_dtype(dtype), "ctx": ctx and parse_ctx(ctx), **others}
    names = tuple(dict.fromkeys(map(parse_suite_name, as_tuple(suites))))
    return SuiteRequest(names, {key: v for key, v in settings.items() if v not in (None, ())})
