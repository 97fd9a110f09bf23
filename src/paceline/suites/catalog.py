"""A built-in suite as the worker's server uses it."""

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
from paceline.suites.operators import Operators
from paceline.worker import protocol
from paceline.worker.definition import TIERS, Skipped
from paceline.worker.params import case_name, stable
from paceline.worker.platforms import scheduling

_OUTPUTS = 128  # of each tensor
_MOST_OUTPUTS = 2048
_MODEL_TIMEOUT = 600.0


class BuiltIn:
    """`name` is such as `torch.ops`. The settings are the same on both sides."""

    def __init__(self, name: str, settings: Mapping[str, Any]) -> None:
        self._name, self._settings = name, settings
        self._settled = False
        warnings.simplefilter("ignore")  # deprecated operators are measured like the rest
        try:
            self._open(name, settings)
        except Unavailable as error:
            raise protocol.RequestError(protocol.WRONG_USAGE, f"{name}: {error}") from None

    def _open(self, name: str, settings: Mapping[str, Any]) -> None:
        framework, _, kind = name.rpartition(".")
        self._framework = open_framework(framework, settings["ctx"])
        for module in settings["imports"]:
            try:
                importlib.import_module(re.sub(r"^\./|\.py$", "", module).replace("/", "."))
            except ModuleNotFoundError as error:
                raise Unavailable(f"cannot import {module}: {error}") from None
        self._suite: Operators | Entries
        if kind == "ops":
            given = _inputs_of(name, settings["inputs"], set(self._framework.operators()))
            self._suite = Operators(self._framework, {**settings, "inputs": given})
        elif kind == "kernels":
            self._suite = Entries(
                self._framework, self._framework.kernels(settings["dtype"]), "kernel"
            )
        else:
            entries = self._framework.models(settings["dtype"], settings["onnx"])
            self._suite = Entries(self._framework, entries, "model")
        if (
            settings["profiler"]
            and type(self._framework).compute_seconds is Framework.compute_seconds
        ):
            raise Unavailable("it has no profiler; leave --profiler out")

    def subjects(self, tier: str) -> dict[str, Any]:
        return {"subjects": self._suite.subjects(tier), "level": self._suite.level}

    def derive(self, subject: str, tier: str, probe: bool) -> list[dict[str, Any]]:
        with (
            self._framework.probing()
            if isinstance(self._suite, Operators)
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

    def settle_threads(self) -> None:
        if not self._settled and self._framework.ctx == "cpu" and self._framework.start_pool():
            scheduling.split_two_cores()
        self._settled = True

    def build(self, recipe: Mapping[str, Any]) -> Any:
        try:
            if "again" in recipe:  # deriving it ended the process, and a failure has to be seen
                self.derive(recipe["again"], recipe["tier"], probe=True)
                raise LeftOut("it does not fail here")
            return self._suite.build(recipe)
        except LeftOut as reason:
            raise Skipped(str(reason)) from None

    def peak_memory(self, call: Any) -> int | None:
        return self._framework.peak_memory(call)

    def compute_seconds(self, call: Any, runs: int) -> float:
        return self._framework.compute_seconds(call, runs)


def _inputs_of(suite: str, given: Mapping[str, Any], operators: set[str]) -> dict[str, Any]:
    """The config's keys are whole benchmark names."""
    own = {
        key[len(suite) + 1 :]: rows for key, rows in given.items() if key.startswith(f"{suite}.")
    }
    for name in own.keys() - operators:
        near = difflib.get_close_matches(name, operators, n=1)
        way_out = f"did you mean {suite}.{near[0]}?" if near else "`paceline list` shows the names"
        raise Unavailable(f"[inputs] names {suite}.{name}, which is no operator; {way_out}")
    for name in (name for name, rows in own.items() if not rows):
        raise Unavailable(f"[inputs] has an empty list for {suite}.{name}; fill it or remove it")
    return own


class Entries:
    def __init__(self, framework: Framework, entries: Iterable[Entry], level: str) -> None:
        self._framework, self.level = framework, level
        self._entries = {case_name(each.name, stable(each.params)): each for each in entries}

    def subjects(self, tier: str) -> dict[str, str]:
        last = TIERS.index(tier)
        return {key: e.name for key, e in self._entries.items() if TIERS.index(e.tier) <= last}

    def derive(self, key: str, tier: str, probe: bool) -> Iterator[dict[str, Any]]:
        """To probe is to run it once, for the outputs and the implementation that sides compare."""
        entry = self._entries[key]
        case = {
            "params": stable(entry.params),
            "tier": entry.tier,
            "work": dict(entry.work),
            "recipe": {"entry": key},
            **({"timeout": _MODEL_TIMEOUT} if self.level == "model" else {}),
        }
        if probe:
            try:
                work = entry.build()
                outputs = self._framework.sample(work.call(), _OUTPUTS)[:_MOST_OUTPUTS]
                case["outputs"] = {
                    "numbers": [stable(n) for n in outputs],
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
        if recipe["entry"] not in self._entries:
            raise LeftOut("it is not defined on this side")
        return self._entries[recipe["entry"]].build()
