"""Gives each measured process empty compile caches, so that every compilation is a cold one."""

from __future__ import annotations

import os

_FOLDERS = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TORCH_EXTENSIONS_DIR",
)
# These caches are turned off, since a program may move them or no variable sets their folder.
_SWITCHED_OFF = (
    "JAX_ENABLE_COMPILATION_CACHE",
    "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS",
    "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE",
    "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE",
    "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE",
    "TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE",
)
_REMOVED = ("TRITON_CACHE_MANAGER", "TRITON_REMOTE_CACHE_BACKEND")
VARIABLES = (*_FOLDERS, *_SWITCHED_OFF, *_REMOVED)


def with_caches_in(folder: str, env: dict[str, str]) -> dict[str, str]:
    """Return `env` with every compile cache moved below `folder`, or turned off."""
    return {
        **{name: value for name, value in env.items() if name not in _REMOVED},
        **{name: os.path.join(folder, name.lower()) for name in _FOLDERS},
        **dict.fromkeys(_SWITCHED_OFF, "0"),
    }
