"""Finds the cases of a built-in suite, a subject at a time, so that a crash costs only one."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from paceline.cases.listing import Listing, while_importing
from paceline.model.cases import Case, Selection
from paceline.model.listing import LeftOut
from paceline.model.sides import Side
from paceline.model.spelling import composed
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace
from paceline.worker import protocol

_SECONDS = {"pr": 60.0, "nightly": 300.0, "weekly": 1800.0}  # for all of one subject's cases
_OF_PARAMS = re.compile(
    r"[=,\]]|^(forward|backward|tiny|medium|large|huge|broadcast|strided|training|inference"
    r"|b?float\d+|u?int\d+|\d+x[\dx+]+)$"
)


def may_be_selected(benchmark: str, selection: Selection) -> bool:
    """Before its params are known."""
    benchmark = composed(benchmark)
    return not selection.keywords or any(
        benchmark.endswith(word.partition("[")[0])
        if "[" in word
        else word in benchmark or _OF_PARAMS.search(word)
        for word in map(composed, selection.keywords)
    )


class _Deriver:
    """One side's worker, which is started again when it dies."""

    def __init__(self, suite: str, side: Side, listing: Listing, workspace: Workspace) -> None:
        self.suite, self.listing, self._side, self._workspace = suite, listing, side, workspace
        self.subjects: dict[str, str] = {}
        self.level = ""
        self.start()

    def start(self) -> None:
        self.worker = Worker(self._side, 0, self._workspace)
        self.worker.send_load(protocol.SUITE_MARK + self.suite)

    def loaded(self) -> bool:
        try:
            self.worker.receive(self._side.import_timeout)
        except WorkerError as failure:
            self.listing.unloaded[protocol.SUITE_MARK + self.suite] = while_importing(
                failure.trouble
            )
            self.subjects = {}
        return protocol.SUITE_MARK + self.suite not in self.listing.unloaded

    def list_subjects(self, selection: Selection) -> None:
        reply = self.worker.ask(
            "subjects", self._side.import_timeout, suite=self.suite, tier=selection.tier
        )
        self.level = reply["level"]
        named = {subject: f"{self.suite}.{name}" for subject, name in reply["subjects"].items()}
        self.listing.known.update(named.values())
        if selection.level in (None, self.level):
            self.subjects = {
                s: name for s, name in named.items() if may_be_selected(name, selection)
            }

    def collect(self, subject: str, tier: str, busy: Sequence[Worker]) -> None:
        try:
            found = self.worker.receive(_SECONDS[tier], busy)["found"]
        except WorkerError:  # measuring this case does it again, and reports how it ends
            found = [{"recipe": {"again": subject, "tier": tier}, "memory": False}]
        for fields in found:
            self._add(self.subjects[subject], fields)
        if not self.worker.alive:
            self.start()
            self.loaded()

    def _add(self, benchmark: str, fields: dict[str, Any]) -> None:
        if "left_out" in fields:
            self.listing.left_out.append(
                LeftOut(benchmark, fields["left_out"], fields.get("part", ""))
            )
            return
        own = {
            "benchmark": benchmark,
            "file": protocol.SUITE_MARK + self.suite,
            "level": self.level,
        }
        case = msgspec.convert(
            {**fields, **own, "recipe": {**fields["recipe"], "suite": self.suite}}, Case
        )
        self.listing.cases[case.name] = case


def derive(
    suite: str,
    sides: Sequence[tuple[Side, Listing]],
    selection: Selection,
    probe: bool,
    workspace: Workspace,
) -> None:
    with contextlib.ExitStack() as running:
        derivers = []
        for side, listing in sides:
            derivers.append(_Deriver(suite, side, listing, workspace))
            running.callback(lambda each: each.worker.close(), derivers[-1])
        for deriver in derivers:
            if deriver.loaded():
                deriver.list_subjects(selection)
        for subject in dict.fromkeys(name for deriver in derivers for name in deriver.subjects):
            having = [deriver for deriver in derivers if subject in deriver.subjects]
            # A model or a kernel uses all its threads, so two would spin for each other's cores.
            turns = [having] if having[0].level == "operator" else [[each] for each in having]
            for together in turns:
                _derive_subject(subject, together, selection.tier, probe)


def _derive_subject(subject: str, derivers: Sequence[_Deriver], tier: str, probe: bool) -> None:
    for deriver in derivers:
        deriver.worker.send("derive", suite=deriver.suite, subject=subject, tier=tier, probe=probe)
    for place, deriver in enumerate(derivers, start=1):
        deriver.collect(subject, tier, [each.worker for each in derivers[place:]])
