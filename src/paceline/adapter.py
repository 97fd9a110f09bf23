"""What an outside package needs to add a framework. See docs/how-to/extend.md."""

from paceline.suites.families import Family
from paceline.suites.framework import Entry, Form, Framework, LeftOut, Parameter, Unavailable, Work
from paceline.suites.tensors import Summary, Tensor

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
