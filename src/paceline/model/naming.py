"""The rules for benchmarks' names, params, levels and tiers.

They are implemented in `worker`, which has to name cases in the same way without this package.
"""

from paceline.worker import asv_names
from paceline.worker.definition import DEFAULT_TIMEOUT, LEVELS, TIERS
from paceline.worker.logged import MAX_NAME
from paceline.worker.params import MAX_CASES, case_name, expand, stable
from paceline.worker.pytest_names import case_of

__all__ = [
    "DEFAULT_TIMEOUT",
    "LEVELS",
    "MAX_CASES",
    "MAX_NAME",
    "TIERS",
    "asv_names",
    "case_name",
    "case_of",
    "expand",
    "stable",
]
