"""Which built-in suites to measure, and how."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from paceline.model.cases import as_tuple, require_one_of
from paceline.model.errors import UsageError, suggest_nearest
from paceline.model.own_models import FORMS, ModelSpec, parse_shapes
from paceline.suites.adapters import BUILT_IN, COMPILE_SUITE, KINDS, normalise_ctx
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
    models: tuple[ModelSpec, ...] = ()  # the user's own
    profiler: bool = False
    warmup: int | None = None  # calls; where neither is set, Paceline calibrates
    runs: int | None = None
    provider: str = "paceline.suites.catalog"


def parse_suite_name(typed: str) -> str:
    """Return the canonical `FRAMEWORK.KIND` for a suite's name, or raise `UsageError`.

    Another package may supply the framework, so only the worker can refuse that part of the name.
    """
    framework, _, kind = typed.strip().casefold().rpartition(".")
    if f"{_ALIASES.get(framework, framework)}.{kind}" == COMPILE_SUITE:
        return COMPILE_SUITE
    if kind not in KINDS or not re.fullmatch(r"[\w.-]+", framework):
        known = [*(f"{name}.{each}" for name in BUILT_IN for each in KINDS), COMPILE_SUITE]
        forms = f"write FRAMEWORK.ops, FRAMEWORK.kernels, FRAMEWORK.models or {COMPILE_SUITE}"
        guess = f"{kind}.ops" if kind in BUILT_IN else typed
        raise UsageError(f"unknown suite {typed!r}; {suggest_nearest(guess, known, forms)}")
    return f"{_ALIASES.get(framework, framework)}.{kind}"


def built_in_suite_of(case: str) -> str | None:
    """Return the name of the built-in suite that a case belongs to, or None."""
    framework, kind, *_ = *case.split("."), ""
    suite = f"{framework}.{kind}"
    return suite if suite == COMPILE_SUITE or (framework in BUILT_IN and kind in KINDS) else None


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
    models: tuple[ModelSpec, ...] = ()  # if any, they replace the config's
    model_settings: dict[str, Any] = {}  # fields of `ModelSpec`, for every model
    needs_files: bool = True  # false where only an installed library is searched

    def model_flags(self) -> list[str]:
        """Return the flags that name the same models and sizes, as words."""
        words = [word for spec in self.models for word in ("--model", spec.name)]
        for key, value in self.model_settings.items():
            if key == "shapes":
                shapes = (f"{name}={'x'.join(map(str, sizes))}" for name, sizes in value.items())
                words += [word for shape in shapes for word in ("--shape", shape)]
            else:
                words += [f"--{key.replace('_', '-')}", *[str(value)] * (value is not True)]
        return words


def request_suites(
    suites: Sequence[str], dtype: str | None, ctx: str | None, **others: Any
) -> SuiteRequest:
    """Check and normalise the suites and settings that a user named. Unset ones are dropped."""
    settings = {"dtype": dtype and parse_dtype(dtype), "ctx": ctx and parse_ctx(ctx), **others}
    names = tuple(dict.fromkeys(map(parse_suite_name, as_tuple(suites))))
    return SuiteRequest(names, {key: v for key, v in settings.items() if v not in (None, ())})


def with_models(
    request: SuiteRequest,
    names: Sequence[str],
    sizes: Mapping[str, int | None],
    shapes: Mapping[str, str | Sequence[int]],
    trust_remote_code: bool,
) -> SuiteRequest:
    """Add the models that a user named to a request, with the settings that were given for them."""
    names = [str(name).strip() for name in as_tuple(names)]
    if not all(name and "\0" not in name for name in names):
        raise UsageError(f"--model needs {FORMS}")
    settings: dict[str, Any] = {key: size for key, size in sizes.items() if size is not None}
    for key, size in settings.items():
        if not isinstance(size, int) or size < (key != "new_tokens"):
            raise UsageError(f"{key} must be a positive whole number, not {size!r}")
    if COMPILE_SUITE in request.suites and settings.get("new_tokens"):
        raise UsageError(f"{COMPILE_SUITE} times one forward pass; leave out --new-tokens")
    if shapes:
        settings["shapes"] = parse_shapes(shapes)
    if trust_remote_code:
        settings["trust_remote_code"] = True
    dtype = request.settings.get("dtype", "float32")
    for name in (each for each in names if each.lower().endswith(".onnx")):
        if COMPILE_SUITE in request.suites:
            raise UsageError(
                f"{COMPILE_SUITE} takes PyTorch models; measure {name} without --suite"
            )
        if dtype != "float32" and not request.suites:
            raise UsageError(f"{name} runs in the types that it declares; export it in {dtype}")
    models = tuple(map(ModelSpec, dict.fromkeys(names)))
    return structs.replace(request, models=models, model_settings=settings)
