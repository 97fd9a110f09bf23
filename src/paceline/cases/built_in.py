"""Finds the cases of a built-in suite.

Workers derive them for one subject at a time, such as an operator or a model, so that a crash costs
only that subject.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import msgspec

from paceline.cases.listing import Listing, as_import_failure
from paceline.cases.selection import may_be_selected
from paceline.model import own_models
from paceline.model.cases import Case, Selection
from paceline.model.listing import LeftOut
from paceline.model.sides import Side
from paceline.system.worker_process import Worker, WorkerError
from paceline.system.workspace import Workspace
from paceline.worker import protocol

_SECONDS = {"pr": 60.0, "nightly": 300.0, "weekly": 1800.0}  # for all of one subject's cases


class _SuiteWorker:
    """The worker that derives a suite's cases on one side. It is started again when it dies."""

    def __init__(self, suite: str, side: Side, listing: Listing, workspace: Workspace) -> None:
        self.suite, self.listing, self._side, self._workspace = suite, listing, side, workspace
        self.subjects: dict[str, str] = {}  # the benchmark name of each one to derive
        self.level = ""
        self.derived: list[Case] = []  # the cases of the latest subject
        self._file = protocol.SUITE_MARK + suite
        self.start()

    def start(self) -> None:
        """Start a worker process, and tell it to load the suite."""
        self.process = Worker(self._side, 0, self._workspace)
        self.process.send_load(self._file)

    def await_load(self) -> bool:
        """Wait for the suite to load, and return whether it did. The listing gets any failure."""
        try:
            self.process.receive(self._side.import_timeout)
        except WorkerError as error:
            self.listing.unloaded[self._file] = as_import_failure(error.failure)
            self.subjects = {}
        return self._file not in self.listing.unloaded

    def list_subjects(self, selection: Selection) -> None:
        """Ask for the suite's subjects, and keep those whose cases may be selected."""
        reply = self.process.ask(
            "subjects", self._side.import_timeout, suite=self.suite, tier=selection.tier
        )
        self.level = reply["level"]
        named = {subject: f"{self.suite}.{name}" for subject, name in reply["subjects"].items()}
        self.listing.known.update(named.values())
        if selection.level in (None, self.level):
            given = self._side.suite_settings.inputs
            self.subjects = {
                subject: name
                for subject, name in named.items()
                if may_be_selected(name, selection, has_own_params=name in given)
            }

    def collect(self, subject: str, tier: str, busy: Sequence[Worker]) -> None:
        """Wait for the cases of a subject and list them, while the `busy` workers derive theirs."""
        self.derived = []
        try:
            # Deriving the case of a user's own model may have to download it.
            seconds = _SECONDS["weekly" if self.suite == own_models.SUITE else tier]
            found = self.process.receive(max(seconds, self._side.case_timeout), busy)["found"]
        except WorkerError:  # measuring this stand-in derives it again, and reports how that fails
            found = [{"recipe": {"again": subject, "tier": tier}, "memory": False}]
        for fields in found:
            self._add(self.subjects[subject], fields)
        if not self.process.alive:
            self.start()
            self.await_load()

    def _add(self, benchmark: str, fields: dict[str, Any]) -> None:
        """List one case that the worker described, or its reason for leaving something out."""
        if "left_out" in fields:
            self.listing.left_out.append(
                LeftOut(benchmark, fields["left_out"], fields.get("part", ""))
            )
            return
        identity = {
            "benchmark": benchmark,
            "file": self._file,
            "level": self.level,
        }
        case = msgspec.convert(
            {**fields, **identity, "recipe": {**fields["recipe"], "suite": self.suite}}, Case
        )
        self.listing.cases[case.name] = case
        self.derived.append(case)


def find_built_in_cases(
    suite: str,
    sides: Sequence[tuple[Side, Listing]],
    selection: Selection,
    probe: bool,
    workspace: Workspace,
) -> None:
    """Add the suite's cases that may be selected to each side's listing.

    With `probe`, each model and kernel is run once, to record its outputs.
    """
    with contextlib.ExitStack() as running:
        workers = []
        for side, listing in sides:
            workers.append(_SuiteWorker(suite, side, listing, workspace))
            running.callback(lambda each: each.process.close(), workers[-1])
        for worker in workers:
            if worker.await_load():
                worker.list_subjects(selection)
        subjects = dict.fromkeys(name for worker in workers for name in worker.subjects)
        for done, subject in enumerate(subjects):
            workspace.progress.measuring(done, len(subjects), subject)
            with_subject = [worker for worker in workers if subject in worker.subjects]
            # A model or a kernel uses all its threads, so two would spin for each other's cores.
            if with_subject[0].level == "operator":
                _derive_subject(subject, with_subject, selection.tier, probe)
            else:
                for worker in with_subject:
                    _derive_subject(subject, [worker], selection.tier, probe)
                _replace_stand_ins(with_subject)
    if selection.regexes:
        for _, listing in sides:
            _forget_unasked(listing, selection)


def _forget_unasked(listing: Listing, selection: Selection) -> None:
    """Drop what was left out of subjects that were only tried in case a regex matched them."""
    asked = {case.benchmark for case in listing.cases.values() if selection.includes(case)}
    listing.left_out = [
        each
        for each in listing.left_out
        if each.benchmark in asked or selection.names(each.benchmark, f"{each.benchmark}[")
    ]


def _replace_stand_ins(workers: Sequence[_SuiteWorker]) -> None:
    """Give a side that could not describe a model the other side's case, on which it then fails.

    Under another name, the two would be reported as one removed case and one added.
    """
    derived = [(worker, case) for worker in workers for case in worker.derived]
    stand_ins = [(worker, case) for worker, case in derived if "again" in (case.recipe or {})]
    real = [case for _, case in derived if "again" not in (case.recipe or {})]
    for worker, stand_in in stand_ins if real else ():
        del worker.listing.cases[stand_in.name]
        unread = msgspec.structs.replace(real[0], outputs=None, implementation="")
        worker.listing.cases[unread.name] = unread


def _derive_subject(subject: str, workers: Sequence[_SuiteWorker], tier: str, probe: bool) -> None:
    """Have these workers derive one subject's cases at the same time."""
    for worker in workers:
        worker.process.send("derive", suite=worker.suite, subject=subject, tier=tier, probe=probe)
    for place, worker in enumerate(workers, start=1):
        worker.collect(subject, tier, [each.process for each in workers[place:]])
