"""Lists the cases of a built-in suite and sets them up, for the worker's server."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from paceline.suites.adapters import open_framework
from paceline.suites.framework import Entry, Framework, LeftOut, Unavailable, Work
from paceline.suites.operators import OperatorSuite
from paceline.suites.own_models import hub
from paceline.suites.own_models.suite import OWN_MODELS, OwnModelSuite, reporting_wrong_usage
from paceline.worker import protocol
from paceline.worker.definition import TIERS, Skipped
from paceline.worker.params import case_name, stable_value
from paceline.worker.platforms import scheduling

_SAMPLES_PER_TENSOR = 128
_MAX_SAMPLES = 2048
_MODEL_TIMEOUT = 600.0


def open_suite(name: str, settings: Mapping[str, Any]) -> BuiltInSuite | OwnModelSuite:
    """Open a framework's suite, or the one of the user's own models."""
    return OwnModelSuite(settings) if name == OWN_MODELS else BuiltInSuite(name, settings)


def fetch_models(settings: Mapping[str, Any], with_weights: bool) -> list[dict[str, Any]]:
    """Return the settings' models, with the revision and the folder of each that is on a hub."""
    with reporting_wrong_usage():
        return [
            {**spec, **hub.fetch(spec, with_weights)} if spec["source"] == "hub" else spec
            for spec in settings["models"]
        ]


class BuiltInSuite:
    """One suite, such as `torch.ops`. The parent sends both sides the same settings."""

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self._name, self._settings = name, settings
        self._threads_pinned = False
        warnings.simplefilter("ignore")  # deprecated operators are measured like the rest
        try:
            self._open(name, settings)
        except Unavailable as error:
            raise protocol.RequestError(protocol.WRONG_USAGE, f"{name}: {error}") from None

    def _open(self, name: str, settings: Mapping[str, Any]) -> None:
        """Load the framework and the user's modules, and create the suite of the right kind."""
        framework, _, kind = name.rpartition(".")
        self._framework = open_framework(framework, settings["ctx"])
        for module in settings["imports"]:
            try:
                importlib.import_module(re.sub(r"^\./|\.py$", "", module).replace("/", "."))
            except ModuleNotFoundError as error:
                raise Unavailable(f"cannot import {module}: {error}") from None
        self._suite: OperatorSuite | EntrySuite
        if kind == "ops":
            given = _configured_inputs(name, settings["inputs"], set(self._framework.operators()))
            self._suite = OperatorSuite(self._framework, {**settings, "inputs": given})
        elif kind == "compile":
            from paceline.suites import compiled_models

            models = compiled_models.entries(settings, self._framework.ctx)
            self._suite = CompiledSuite(self._framework, models, "model")
        elif kind == "kernels":
            self._suite = EntrySuite(
                self._framework, self._framework.kernels(settings["dtype"]), "kernel"
            )
        else:
            entries = self._framework.models(settings["dtype"], settings["onnx"])
            self._suite = EntrySuite(self._framework, entries, "model")
        if (
            settings["profiler"]
            and type(self._framework).compute_seconds is Framework.compute_seconds
        ):
            raise Unavailable("it has no profiler; leave --profiler out")

    def subjects(self, tier: str) -> dict[str, Any]:
        """Return the suite's level, and the operators, kernels or models that it has in `tier`."""
        return {"subjects": self._suite.subjects(tier), "level": self._suite.level}

    def derive(self, subject: str, tier: str, probe: bool) -> list[dict[str, Any]]:
        """Return the cases of one operator, kernel or model, and the reasons for any left out.

        With `probe`, a kernel or model is run once. An operator is always tried out.
        """
        with (
            self._framework.probing()
            if isinstance(self._suite, OperatorSuite)
            else contextlib.nullcontext()
        ):
            found = list(self._suite.derive(subject, tier, probe))
        for each in found:
            if "refused" in each:
                raise protocol.RequestError(
                    protocol.WRONG_USAGE, f"{self._name}: {each['refused']}"
                )
            if "params" in each and self._framework.ctx != "cpu":
                each["params"]["ctx"] = self._framework.ctx
        return found

    def pin_threads(self) -> None:
        """Start the framework's thread pool and keep it off this thread's core, once a process."""
        if (
            not self._threads_pinned
            and self._framework.ctx == "cpu"
            and self._framework.start_pool()
        ):
            scheduling.split_two_cores()
        self._threads_pinned = True

    def build(self, recipe: Mapping[str, Any]) -> Any:
        """Set up the case that `recipe` describes, and return its `Work`."""
        try:
            if "again" in recipe:  # deriving it crashed a worker; repeat that to report the failure
                self.derive(recipe["again"], recipe["tier"], probe=True)
                raise LeftOut(
                    "it crashed while its inputs were tried out, but not when tried again"
                )
            return self._suite.build(recipe)
        except LeftOut as reason:
            raise Skipped(str(reason)) from None

    def peak_memory(self, call: Any) -> int | None:
        """Return a call's peak bytes by the framework's own account, if it keeps one."""
        return self._framework.peak_memory(call)

    def compute_seconds(self, call: Any, runs: int) -> float:
        """Return a call's mean seconds in kernels, by the framework's own profiler."""
        return self._framework.compute_seconds(call, runs)


def _configured_inputs(suite: str, given: Mapping[str, Any], operators: set[str]) -> dict[str, Any]:
    """Return the config's `[inputs]` for this suite, by operator instead of by benchmark name.

    Raises `Unavailable` for an unknown operator or an empty list.
    """
    inputs = {
        key[len(suite) + 1 :]: rows for key, rows in given.items() if key.startswith(f"{suite}.")
    }
    for name in inputs.keys() - operators:
        similar = difflib.get_close_matches(name, operators, n=1)
        hint = (
            f"did you mean {suite}.{similar[0]}?" if similar else "`paceline list` shows the names"
        )
        raise Unavailable(f"[inputs] names {suite}.{name}, which is no operator; {hint}")
    for name in (name for name, rows in inputs.items() if not rows):
        raise Unavailable(f"[inputs] has an empty list for {suite}.{name}; fill it or remove it")
    return inputs


class EntrySuite:
    """A suite of kernels or of models, which the adapter lists as `Entry` objects."""

    def __init__(self, framework: Framework, entries: Iterable[Entry], level: str) -> None:
        self._framework, self.level = framework, level
        self._entries = {case_name(each.name, stable_value(each.params)): each for each in entries}

    def subjects(self, tier: str) -> dict[str, str]:
        """Return the benchmark name of each entry in `tier` or an earlier one, by case name."""
        last = TIERS.index(tier)
        return {key: e.name for key, e in self._entries.items() if TIERS.index(e.tier) <= last}

    def derive(self, key: str, tier: str, probe: bool) -> Iterator[dict[str, Any]]:
        """Yield the description of an entry's case, or the reason why it is left out.

        With `probe`, run it once, to add the outputs and the implementation that the sides compare.
        """
        entry = self._entries[key]
        case = {
            "params": stable_value(entry.params),
            "tier": entry.tier,
            "work": dict(entry.work),
            "recipe": {"entry": key},
            **({"new_tokens": entry.new_tokens} if entry.new_tokens else {}),
            **({"timeout": _MODEL_TIMEOUT} if self.level == "model" else {}),
        }
        if probe:
            try:
                work = entry.build()
                outputs = self._framework.sample(work.call(), _SAMPLES_PER_TENSOR)[:_MAX_SAMPLES]
                case["outputs"] = {
                    "numbers": [stable_value(n) for n in outputs],
                    "tolerance": entry.tolerance,
                }
                case["implementation"] = work.implementation() if work.implementation else ""
            except LeftOut as reason:
                yield {"left_out": str(reason), "part": key.partition("[")[2].rstrip("]")}
                return
            except Exception:  # it fails again when it is measured, and is reported then
                pass
        yield case

    def build(self, recipe: Mapping[str, Any]) -> Work:
        """Set up the entry that `recipe` names, or raise `LeftOut` if this side lacks it."""
        if recipe["entry"] not in self._entries:
            raise LeftOut("it is not defined on this side")
        return self._entries[recipe["entry"]].build()


class CompiledSuite(EntrySuite):
    """A suite of models that take too long to compile for being run while they are listed."""

    def derive(self, key: str, tier: str, probe: bool) -> Iterator[dict[str, Any]]:
        """Yield an entry's case, whose outputs are compared when it is first measured."""
        for case in super().derive(key, tier, probe=False):
            tolerance = self._entries[key].tolerance
            yield {**case, "check_outputs": tolerance, "timeout": 3 * _MODEL_TIMEOUT}
