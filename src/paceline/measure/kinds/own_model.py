"""A model of the user's own, which is measured as a service would run it: alone in its process."""

from collections.abc import Sequence
from typing import Any

from paceline.measure.kinds.built_in_call import BuiltInCall, BuiltInTimer
from paceline.measure.kinds.timed_call import SetUp
from paceline.measure.readings import Reading, ReadingRequest
from paceline.model import own_models
from paceline.model.cases import Case
from paceline.model.metrics import DEVICE_MEMORY, FIRST_CALL, LOAD_TIME, PROCESS_MEMORY, Metric
from paceline.system.worker_process import Worker

_FOOTPRINT = {"load": LOAD_TIME, "memory": PROCESS_MEMORY, "device_memory": DEVICE_MEMORY}


class OwnModel(BuiltInCall):
    precedence = 2
    decides_minor_metrics = True
    is_traceable = False  # a traced reading is repeated, and a second load is not the one to time

    def takes(self, case: Case) -> bool:
        return case.recipe is not None and case.suite == own_models.SUITE

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        return _OwnModelTimer(workers, request).read()

    def own_process_key(self, case: Case) -> str | None:
        return case.name

    def can_be_coarse(self, case: Case) -> bool:
        return False  # starting a pair costs more than a precise reading does


class _OwnModelTimer(BuiltInTimer):
    """Adds the time that the model took to load, and the memory of its whole process."""

    def _time(self, set_up: SetUp) -> Reading:
        """Skip the timed calls if all that is still open has been shown by the set-up."""
        request = self._request
        if not (request.only and request.only <= {LOAD_TIME, FIRST_CALL}):
            return super()._time(set_up)
        nothing: list[dict[Metric, float]] = [{} for _ in self._workers]
        return Reading(nothing, request.calibration, suits=request.cores, is_partial=True)

    def _other_metrics(
        self, worker: Worker, reply: dict[str, Any], reading: Reading
    ) -> dict[Metric, float]:
        footprint = worker.ask("built_in", self._case.timeout, action="footprint")
        if reading.is_partial:  # later calls would have raised the peaks
            footprint = {"load": footprint["load"]}
        own = {_FOOTPRINT[key]: value for key, value in footprint.items() if value is not None}
        return super()._other_metrics(worker, reply, reading) | own


KIND = OwnModel()
