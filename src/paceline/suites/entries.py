"""The suites of a framework's kernels and models, which its adapter lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from paceline.suites.framework import Entry, Framework, LeftOut, Work
from paceline.worker.definition import TIERS
from paceline.worker.params import case_name, stable

_OUTPUTS = 128  # of each tensor
_MOST_OUTPUTS = 2048
_MODEL_TIMEOUT = 600.0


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
