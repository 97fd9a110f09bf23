"""The functions that Python programs call, such as `paceline.compare`."""

from paceline.gate.check import check
from paceline.gate.compare import compare
from paceline.gate.list_cases import list_cases
from paceline.history.find_changes import find_changes
from paceline.record.query import query
from paceline.record.run import run

__all__ = ["check", "compare", "find_changes", "list_cases", "query", "run"]
