"""Answers the parent's `search` requests. Each action is a method of `SearchSession`."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import os
import warnings
from typing import TYPE_CHECKING, Any

from paceline.worker.platforms import memory, scheduling
from paceline.worker.search import timing
from paceline.worker.search.names import PublicNames
from paceline.worker.search.time_limit import attempt

if TYPE_CHECKING:
    from paceline.worker.search.recorder import Recorder
    from paceline.worker.search.running_tests import FileRunner
    from paceline.worker.tracing.tracer import Tracer


class SearchSession:
    """The state of a worker that records calls, or that times generated programs."""

    def __init__(self, tracer: Tracer | None) -> None:
        self._tracer = tracer
        self._recorder: Recorder | None = None
        self._files: FileRunner | None = None
        self._documented: dict[str, tuple[Any, str]] = {}
        self._operators: Any = None

    def locate(self, packages: list[str]) -> dict[str, Any]:
        """Import the packages, and return the folder or the file of each."""
        modules = map(importlib.import_module, packages)
        places = (vars(each).get("__path__") or [each.__file__] for each in modules)
        return {"places": [str(place) for each in places for place in each if place]}

    def start(self, packages: list[str], cpu: int | None) -> dict[str, Any]:
        """Move to a core, import the packages, and silence this process."""
        scheduling.pin(cpu)
        memory.keep_freed_memory()
        self.locate(packages)
        warnings.simplefilter("ignore")
        # What thousands of calls print is of no use, but the report of a crash is.
        self._crash_report = os.fdopen(os.dup(2), "w")
        faulthandler.enable(self._crash_report)
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        gc.freeze()
        return {}

    def preload(self, modules: list[str]) -> dict[str, Any]:
        """Import modules that a program needs, which may take longer than its call is allowed."""
        for module in modules:
            with contextlib.suppress(BaseException):
                importlib.import_module(module)
        return {}

    def survey(self, packages: list[str], also: list[str]) -> dict[str, Any]:
        """Prepare to record calls, and return the names that have examples."""
        from paceline.worker.search import examples, recorder, running_tests, stand_ins

        stand_ins.install_stand_ins(packages)
        self._recorder = recorder.Recorder(PublicNames(packages, also))
        self._files = running_tests.FileRunner(self._recorder)
        self._documented = examples.documented(self._recorder.names)
        return {"documented": list(self._documented)}

    def examples(self, names: list[str]) -> dict[str, Any]:
        """Run the examples of these objects, and return the calls that were recorded."""
        from paceline.worker.search.examples import run_examples

        assert self._recorder is not None
        for name in filter(self._documented.__contains__, names):
            run_examples(name, *self._documented[name], self._recorder)
        return self._recorder.take()

    def tests(self, path: str, seconds: float, words: list[str]) -> dict[str, Any]:
        """Run a file of tests for about `seconds`, and return the calls that were recorded."""
        assert self._recorder is not None and self._files is not None
        self._files.run(path, seconds, words)
        return self._recorder.take()

    def open_operators(self, provider: str, framework: str) -> dict[str, Any]:
        """Open a framework, and list its operators and compositions.

        The module `provider` imports the worker, so the worker does not import it by a fixed name.
        """
        self._operators = importlib.import_module(provider).OperatorSeeds(framework)
        return {"operators": self._operators.names()}

    def operators(self, names: list[str]) -> dict[str, Any]:
        """Return valid calls of these operators, made from their schemas."""
        found: dict[str, Any] = {"seeds": [], "options": {}}
        for name in names:
            with attempt(3.0):
                seeds, options = self._operators.seeds(name)
                found["seeds"] += seeds
                found["options"].update(options)
        return found

    def time(self, **program: Any) -> dict[str, Any]:
        """Time a program, with the arguments of `timing.time_program`."""
        return {"timing": timing.time_program(**program)}

    def profile(self, **program: Any) -> dict[str, Any]:
        """Return a program's seconds by function, or none if it fails."""
        with contextlib.suppress(BaseException):
            return {"seconds": timing.profile_program(**program)}
        return {"seconds": {}}

    def enters(self, source: str, modules: list[str], limit: float) -> dict[str, Any]:
        """Return the probes that a program's call hits, apart from its set-up, and any doubt."""
        assert self._tracer is not None
        with contextlib.suppress(BaseException):
            work = timing.load(source, modules)()
            self._tracer.arm()
            self._tracer.take_hits()
            with attempt(limit):
                work()
            return {"hits": sorted(self._tracer.take_hits()), "doubt": self._tracer.take_doubt()}
        return {"hits": [], "doubt": None}
