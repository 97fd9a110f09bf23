"""The `log` command inside a command benchmark, where values join the running measurement.

This module imports little, because its time counts as the benchmark's.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from paceline.formats.quantities import parse_samples
from paceline.model.errors import UsageError
from paceline.model.metrics import Direction
from paceline.model.naming import case_name, stable_value
from paceline.worker.logged import log_data
from paceline.worker.protocol import LOG_VARIABLE


def log_in_benchmark(
    benchmark: str,
    metric: str,
    values: Sequence[str],
    unit: str | None,
    better: Direction | None,
    params: Mapping[str, Any],
    step: float | None = None,
    summary: str | None = None,
) -> bool:
    """Add the values to the running measurement, and return whether it collects any."""
    samples, unit = parse_samples(values, unit or "")
    name = benchmark.strip() and case_name(benchmark.strip(), stable_value(params))
    if LOG_VARIABLE not in os.environ:
        return False
    try:
        for sample in samples:
            log_data(
                name, metric.strip(), sample, unit=unit, better=better, step=step, summary=summary
            )
    except TypeError:
        raise UsageError("a benchmark and a metric each need a name") from None
    except ValueError as error:
        raise UsageError(str(error)) from None
    return True
