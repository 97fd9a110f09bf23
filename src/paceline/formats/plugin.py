"""All that another package needs to add a format. The rest of `paceline.formats` may change."""

from paceline.formats.format import Format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source

__all__ = ["Format", "FormatError", "Origin", "Result", "Source"]
