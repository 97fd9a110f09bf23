"""The rules for benchmarks' names, params, levels and tiers.

They are implemented in `worker`, which has to name cases in the same way without this package.
"""

import unicodedata

from paceline.worker import asv_names
from paceline.worker.definition import DEFAULT_TIMEOUT, LEVELS, TIERS
from paceline.worker.logged import MAX_NAME
from paceline.worker.params import MAX_CASES, case_name, expand, stable_value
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
    "stable_value",
]


def normalize_name(name: str) -> str:
    """Return a name in Unicode's composed form, in which names can be compared.

    An accented letter may be one character, or two as macOS writes it. Both spell the same name.
    """
    return unicodedata.normalize("NFC", name)


def name_contains(name: str, part: str) -> bool:
    """Return whether `part` is in `name`, however either spells its accents."""
    return normalize_name(part) in normalize_name(name)
