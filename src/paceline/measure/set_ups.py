"""Times an operator over several set-ups in one pair, since each puts its buffers elsewhere."""

import random
import time
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from paceline.measure.readings import Reading
from paceline.measure.timing import time_case
from paceline.measure.turns import Visit
from paceline.model.metrics import TIME
from paceline.stats.paired.rounds import over_set_ups
from paceline.system.worker_process import Worker

_MOST_SET_UPS = 9


def time_set_ups(workers: Sequence[Worker], visit: Visit) -> Reading:
    """As many as the visit's share of time allows. They make one reading, as a pair must."""
    until, draw = min(time.monotonic() + visit.share, visit.deadline), random.Random(visit.seed)
    readings: list[Reading] = []
    while not readings or (len(readings) < _MOST_SET_UPS and time.monotonic() < until):
        plan = readings[-1].plan if readings else visit.plan
        terms: dict[str, Any] = {"plan": plan, "seed": draw.getrandbits(32), "share": 0.0}
        terms["inputs"] = None if readings else visit.inputs
        readings.append(time_case(workers, structs.replace(visit, **terms)))
    times = over_set_ups([[side[TIME] for side in each.values] for each in readings])
    # The first set-up alone shows a first compilation.
    values = [{**side, TIME: each} for side, each in zip(readings[0].values, times, strict=True)]
    error = min(each.error for each in readings)
    return Reading(values, readings[-1].plan, error=error, outputs=readings[0].outputs)
