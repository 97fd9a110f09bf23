"""Holds the built-in suites that this worker has opened, and their case that is set up."""

from __future__ import annotations

import gc
import importlib
import random
from typing import Any

from paceline.worker.definition import Definition


class BuiltInSuites:
    """The open suites by name. At most one of their cases is set up at a time."""

    def __init__(self) -> None:
        self._suites: dict[str, Any] = {}
        self._suite: Any = None
        self._work: Any = None
        self._padding: list[bytearray] = []

    def __getitem__(self, name: str) -> Any:
        return self._suites[name]

    def open(self, name: str, settings: dict[str, Any]) -> None:
        """Open the suite called `name`, from the module that the parent's settings name.

        That module imports the worker, so the worker does not import it by a fixed name.
        """
        provider = importlib.import_module(settings["provider"])
        self._suites[name] = provider.open_suite(name, settings)
        gc.freeze()  # a framework's own objects would make each collection take 0.1 s

    def definition(self, recipe: dict[str, Any]) -> Definition:
        """Wrap the case that `recipe` describes as a Paceline benchmark."""

        def set_up() -> Any:
            self._suite = self._suites[recipe["suite"]]
            self._suite.pin_threads()
            # An operator's time depends on its buffers' addresses, so each set-up shifts them.
            self._padding = [bytearray(int(2 ** random.uniform(9, 16))) for _ in range(8)]
            self._work = self._suite.build(recipe)
            return self._work.call

        return Definition(
            set_up, [{}], None, {}, {"waits": True} if recipe.get("waits", True) else {}
        )

    def release(self) -> None:
        """Drop the current case, so that its tensors are freed."""
        self._suite = self._work = None

    def compile_seconds(self) -> float | None:
        """Return how long the current case took to compile, if it was compiled."""
        return self._work.compile_seconds if self._work else None

    def fetch_models(self, settings: dict[str, Any], with_weights: bool) -> dict[str, Any]:
        """Download the settings' models that are on a hub, and return where they are now."""
        provider = importlib.import_module(settings["provider"])
        return {"models": provider.fetch_models(settings, with_weights)}

    def footprint(self) -> dict[str, Any]:
        """Return how long the current model took to load, and the memory that the process took."""
        return dict(self._suite.footprint())

    def token_times(self) -> dict[str, Any]:
        """Return the times of the tokens of each call since the last such request."""
        return {"calls": self._work.generation.take_times()}

    def generate(self, tokens: int) -> dict[str, Any]:
        """Have the current model generate so many tokens once, and return their times."""
        self._work.generation.run(tokens)
        return self.token_times()

    def compute_seconds(self, runs: int) -> float:
        """Return the current case's seconds in kernels, by the framework's profiler."""
        return float(self._suite.compute_seconds(self._work.call, runs))

    def peak_memory(self) -> int | None:
        """Return the current case's peak bytes, or None if the framework cannot tell.

        The second call is measured, since what a first call keeps for good is not the case's own.
        """
        if self._work is None:
            return None
        self._work.call()
        peak: int | None = self._suite.peak_memory(self._work.call)
        return peak
