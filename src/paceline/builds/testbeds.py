"""Names the testbed of an interpreter and its machine, and describes the environment of a run."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from paceline.config.settings import Config
from paceline.model.errors import UsageError
from paceline.model.naming import MAX_NAME
from paceline.model.runs import Environment
from paceline.model.texts import escape_surrogates
from paceline.sources.projects import Project
from paceline.system.hardware import describe_machine
from paceline.system.installed_packages import installed_flavours
from paceline.system.interpreter import Interpreter
from paceline.system.platform import TESTBED_VARIABLE

_MARKETING_WORDS = re.compile(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-cores?|nvidia|with .*)\b")

# The switches that PyTorch, MXNet and TVM builds take, as variables or as CMake options.
_BUILD_SWITCH = re.compile(
    r"(?:\b|-D)(?:USE_(CUDA|CUDNN|ROCM|XPU|MKL|MKLDNN|ONEDNN|OPENMP)|(?:USE_)?BLAS)(?::\w+)?=(\S+)"
)
_OFF_VALUES = ("0", "off", "no", "false")
_FLAVOUR_BY_DISTRIBUTION = (
    (r"(?:jax|cupy)-cuda(\d\d).*|(?:mxnet|nvidia-cuda-runtime)-cu(\d\d).*", "cuda"),
    (r"(?:onnxruntime|tensorflow)-gpu", "cuda"),
    (r"(?:jax|cupy|onnxruntime)-rocm.*", "rocm"),
    (r"mkl|mxnet-(?:cu\d+)?mkl", "mkl"),
)


class Testbed(Struct, frozen=True):
    """A testbed's name, with the environment and the interpreter that it stands for here."""

    name: str
    environment: Environment
    interpreter: Interpreter


def choose_testbed(
    name: str | None, python: str | None, project: Project, config: Config
) -> Testbed:
    """Return the testbed to measure on, under the name that the user gave or else a derived one."""
    interpreter = project.interpreter(python, config.python)
    found, environment = describe_testbed(interpreter, config, {**os.environ, **config.env})
    return Testbed(explicit_testbed_name(name, config) or found, environment, interpreter)


def explicit_testbed_name(typed: str | None, config: Config) -> str | None:
    """Return the testbed's name from the flag, the environment or the config, or None if unset."""
    name = escape_surrogates(
        typed or os.environ.get(TESTBED_VARIABLE) or config.testbed or ""
    ).strip()
    if len(name) > MAX_NAME:
        raise UsageError(f"a testbed's name may have at most {MAX_NAME:,} characters; shorten it")
    return name or None


def describe_testbed(
    interpreter: Interpreter, config: Config, env: Mapping[str, str]
) -> tuple[str, Environment]:
    """Return the derived name of an interpreter's testbed, and its hardware and software.

    `env` holds the variables that the measured code sees, if it runs on this machine.
    """
    device = interpreter.device
    env = {**device.env, **config.env} if device else env
    with_gpus = env.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    found = device.machine if device else describe_machine(with_gpus)
    gpus = found.gpus if with_gpus else ()
    environment = Environment(
        system=found.system,
        processor=found.processor,
        cores=found.cores,
        memory=found.memory,
        devices=tuple(name for name, _ in gpus),
        driver=gpus[0][1] if gpus else "",
        python=interpreter.version,
        libraries={name: str(version) for name, version in sorted(interpreter.versions().items())},
        threads={
            key: escape_surrogates(env[key]) for key in sorted(env) if key.endswith("_THREADS")
        },
    )
    build = config.build.command or ""
    of_files = device.flavours if device else installed_flavours(interpreter.site_packages)
    words = flavours(environment.libraries, of_files, env, build)
    return derive_testbed_name(found.kind, environment, words), environment


def derive_testbed_name(system: str, environment: Environment, flavours: Sequence[str]) -> str:
    """Derive a testbed's name from its system, hardware, Python version and library flavours.

    The name leaves out what differs between machines of one kind, or changes with routine updates.
    """
    python = ".".join(environment.python.split(".")[:2])
    parts = [system, environment.processor, f"{environment.cores}c"]
    parts += [*sorted(set(environment.devices)), f"py{python}", *flavours]
    words = " ".join(_MARKETING_WORDS.sub(" ", part.casefold()) for part in parts)
    return "-".join(re.findall(r"[a-z0-9_.]+", words))


def flavours(
    libraries: Iterable[str], of_files: Iterable[str], env: Mapping[str, str], build_command: str
) -> list[str]:
    """Return words such as `mkl` and `cuda12` for the builds of the numeric libraries in use.

    They come from the installed distributions' names, from their files (`of_files`), and from the
    switches of the project's build. Ordinary upgrades change none of them.
    """
    found = {
        *_flavours_of_distributions(libraries),
        *of_files,
        *_flavours_of_switches(env, build_command),
    }
    versioned = {word.rstrip("0123456789") for word in found if word[-1].isdigit()}
    return sorted(found - versioned)


def _flavours_of_distributions(names: Iterable[str]) -> Iterator[str]:
    """Yield the flavour that each distribution's name implies, as `cuda12` for `cupy-cuda12x`."""
    for name in names:
        for pattern, word in _FLAVOUR_BY_DISTRIBUTION:
            if found := re.fullmatch(pattern, name):
                yield word + "".join(filter(None, found.groups()))


def _flavours_of_switches(env: Mapping[str, str], build_command: str) -> Iterator[str]:
    """Yield a flavour for each build switch that is set, as `nocuda` for `USE_CUDA=0`."""
    settings = [
        f"{name}={value}" for name, value in env.items() if _BUILD_SWITCH.match(f"{name}={value}")
    ]
    for name, value in _BUILD_SWITCH.findall(
        " ".join([*settings, env.get("CMAKE_ARGS", ""), build_command])
    ):
        value = value.strip("'\"").casefold()
        if word := ("no" * (value in _OFF_VALUES) + name.casefold() if name else value):
            yield word
