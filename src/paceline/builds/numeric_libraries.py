"""Which build of the numeric libraries an environment has, found without importing them."""

import re
from collections.abc import Iterable, Iterator, Mapping

# The switches that PyTorch, MXNet and TVM builds take, as variables or as CMake options.
_SWITCH = re.compile(
    r"(?:\b|-D)(?:USE_(CUDA|CUDNN|ROCM|XPU|MKL|MKLDNN|ONEDNN|OPENMP)|(?:USE_)?BLAS)(?::\w+)?=(\S+)"
)
_OFF = ("0", "off", "no", "false")
_BY_DISTRIBUTION = (
    (r"(?:jax|cupy)-cuda(\d\d).*|(?:mxnet|nvidia-cuda-runtime)-cu(\d\d).*", "cuda"),
    (r"(?:onnxruntime|tensorflow)-gpu", "cuda"),
    (r"(?:jax|cupy|onnxruntime)-rocm.*", "rocm"),
    (r"mkl|mxnet-(?:cu\d+)?mkl", "mkl"),
)


def flavours(
    libraries: Iterable[str], of_files: Iterable[str], env: Mapping[str, str], build_command: str
) -> list[str]:
    """Words such as `mkl` and `cuda12`. Ordinary upgrades change none of them."""
    found = {*_of_distributions(libraries), *of_files, *_of_switches(env, build_command)}
    versioned = {word.rstrip("0123456789") for word in found if word[-1].isdigit()}
    return sorted(found - versioned)


def _of_distributions(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        for pattern, word in _BY_DISTRIBUTION:
            if found := re.fullmatch(pattern, name):
                yield word + "".join(filter(None, found.groups()))


def _of_switches(env: Mapping[str, str], build_command: str) -> Iterator[str]:
    settings = [
        f"{name}={value}" for name, value in env.items() if _SWITCH.match(f"{name}={value}")
    ]
    for name, value in _SWITCH.findall(
        " ".join([*settings, env.get("CMAKE_ARGS", ""), build_command])
    ):
        value = value.strip("'\"").casefold()
        if word := ("no" * (value in _OFF) + name.casefold() if name else value):
            yield word
