"""The peak memory of a call, on the host and on any accelerator that it uses."""

from collections.abc import Sequence

from paceline.measure.kinds import Kind
from paceline.measure.readings import Reading, ReadingRequest
from paceline.model.cases import Case
from paceline.model.metrics import DEVICE_MEMORY, PEAK_MEMORY, Metric
from paceline.system.worker_process import Worker, ask_all


class PeakMemory(Kind):
    is_extra = True
    time_weight = 3.0

    def takes(self, case: Case) -> bool:
        """Take the timed calls. A command's memory is read while the command is timed."""
        return case.memory and case.command is None and case.metric is None

    def expected_metrics(self, case: Case) -> Sequence[Metric]:
        return [PEAK_MEMORY]

    def read(self, workers: Sequence[Worker], request: ReadingRequest) -> Reading:
        case = request.case
        arguments = {"case": case.name, "seed": request.seed, "recipe": case.recipe}
        if case.recipe is not None:  # two thread pools at once would spin for each other's cores
            replies = [worker.ask("memory", case.timeout, **arguments) for worker in workers]
        else:
            replies = ask_all(workers, "memory", case.timeout, **arguments)
        values = [{PEAK_MEMORY: reply["bytes"]} for reply in replies]
        if any(reply["on_devices"] is not None for reply in replies):
            for side, reply in zip(values, replies, strict=True):
                side[DEVICE_MEMORY] = reply["on_devices"] or 0
        unseen = next((reply["unseen"] for reply in replies if reply["unseen"]), None)
        return Reading(values, unseen={PEAK_MEMORY: unseen} if unseen else {})

    def needs_one_sample_only(self, case: Case) -> bool:
        return case.steady  # an operator allocates the same every time


KIND = PeakMemory()
