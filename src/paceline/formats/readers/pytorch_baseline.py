"""The mean/sigma baseline file of PyTorch's performance tests."""

from collections.abc import Iterator
from typing import Any

from paceline.formats.baseline_file import COMMIT_KEY, direction_of_test, parse_mean_and_sigma
from paceline.formats.format import json_format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.model.errors import UsageError

_NO_UNIT = "it states no unit; the means were read as seconds, as PyTorch's tests wrote them"


def _detect(document: Any) -> bool:
    """Return whether the JSON is an object in which some entry has a mean and a sigma."""
    entries = document.values() if isinstance(document, dict) else ()
    return any(
        {"mean", "sigma"} <= {key.strip().casefold() for key in entry}
        for entry in entries
        if isinstance(entry, dict)
    )


def _read(document: Any, source: Source) -> Iterator[Result]:
    """Yield each test's mean, as a time in seconds unless higher is better."""
    commits = [str(value) for key, value in document.items() if key.casefold() == COMMIT_KEY]
    origin = Origin(commit="".join(commits[:1]).strip())
    for name, entry in document.items():
        if isinstance(entry, dict):
            try:
                mean = parse_mean_and_sigma(entry, repr(name[:80]), needs_sigma=False).mean
                better = direction_of_test(name, entry)
            except UsageError as error:
                raise FormatError(error) from None
            if better == "higher":  # then it is not a time
                yield Result(name, "value", (mean,), better=better, origin=origin)
            else:
                source.warn(_NO_UNIT)
                yield Result(name, "time", (mean,), "s", origin=origin)


FORMAT = json_format("pytorch-baseline", _detect, _read)
