"""What an outside package needs to add a framework. See docs/frameworks.md."""

from paceline.suites.families import Family
from paceline.suites.framework import (
    Entry,
    Form,
    Framework,
    LeftOut,
    Parameter,
    Summary,
    Unavailable,
    Work,
)
from paceline.suites.tensors import Tensor

__all__ = [
    "Entry",
    "Family",
    "Form",
    "Framework",
    "LeftOut",
    "Parameter",
    "Summary",
    "Tensor",
    "Unavailable",
    "Work",
]
