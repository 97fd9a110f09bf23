"""Gives both sides of a pair the same random inputs, even where a benchmark seeds nothing."""

from __future__ import annotations

import importlib.util
import random
import sys
from importlib.machinery import ModuleSpec
from typing import Any, Callable

from paceline.worker import private_api

# The seed for what outlasts a case: params, data made on import, and caches.
FIXED_SEED = 0


def _seed_numpy(module: Any, seed: int) -> None:
    module.seed(seed)
    private_api.seed_numpy_entropy(module, seed)


def _seed_torch(torch: Any, seed: int) -> None:
    if hasattr(torch, "manual_seed"):
        # Seeding devices that are not there walks the stack, and takes milliseconds.
        on_devices = getattr(torch, "accelerator", None) is None or torch.accelerator.is_available()
        (torch if on_devices else torch.default_generator).manual_seed(seed)


_SEEDERS: dict[str, Callable[[Any, int], None]] = {
    "numpy.random": _seed_numpy,
    "torch": _seed_torch,
}


class _SeedOnImport:
    """An import hook that seeds NumPy and PyTorch if a benchmark imports them later."""

    def __init__(self) -> None:
        self.seed = FIXED_SEED
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _SEEDERS or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        loader: Any = spec and spec.loader
        # A loader without that name is shared with other modules, and must not be patched.
        if getattr(loader, "name", None) == name:

            def execute_and_seed(module: Any) -> None:
                del loader.exec_module
                loader.exec_module(module)
                _SEEDERS[name](module, self.seed)

            loader.exec_module = execute_and_seed
        return spec


_hook = _SeedOnImport()


def seed_generators(seed: int) -> None:
    """Seed Python's, NumPy's and PyTorch's random generators, now or as they are imported."""
    _hook.seed = seed
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)
    random.seed(seed)
    for name, seeder in _SEEDERS.items():
        if sys.modules.get(name) is not None:
            seeder(sys.modules[name], seed)
