"""The built-in suites that this worker has opened, and the case of theirs that is set up."""

from __future__ import annotations

import gc
import importlib
import random
from typing import Any

from paceline.worker.definition import Definition


class BuiltInSuites:
    def __init__(self) -> None:
        self._suites: dict[str, Any] = {}
        self._suite: Any = None
        self._work: Any = None
        self._padding: list[bytearray] = []

    def __getitem__(self, name: str) -> Any:
        return self._suites[name]

    def open(self, name: str, settings: dict[str, Any]) -> None:
        """The parent names the module that provides them, which itself builds on the worker."""
        provider = importlib.import_module(settings["provider"])
        self._suites[name] = provider.BuiltIn(name, settings)
        gc.freeze()  # a framework's own objects would make each collection take 0.1 s

    def definition(self, recipe: dict[str, Any]) -> Definition:
        def set_up() -> Any:
            self._suite = self._suites[recipe["suite"]]
            self._suite.settle_threads()
            # Where its buffers land moves an operator's time, so each set-up draws that anew.
            self._padding = [bytearray(int(2 ** random.uniform(9, 16))) for _ in range(8)]
            self._work = self._suite.build(recipe)
            return self._work.call

        return Definition(set_up, [{}], None, {}, {"waits": True})

    def release(self) -> None:
        self._suite = self._work = None

    def compile_seconds(self) -> float | None:
        return self._work.compile_seconds if self._work else None

    def compute_seconds(self, runs: int) -> float:
        return float(self._suite.compute_seconds(self._work.call, runs))

    def peak_memory(self) -> int | None:
        """Where the framework can tell. What a first call keeps for good is not the case's own."""
        if self._work is None:
            return None
        self._work.call()
        peak: int | None = self._suite.peak_memory(self._work.call)
        return peak
