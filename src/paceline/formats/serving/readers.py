"""Makes the readers of a serving benchmark: one for its JSON, and one for its console."""

from collections.abc import Callable, Iterator
from typing import Any

from paceline.formats.format import Format, detect_in_documents, first_item
from paceline.formats.records import Result
from paceline.formats.serving import runs
from paceline.formats.serving.console import TITLE, runs_in_console
from paceline.formats.source import Source
from paceline.formats.tool_fields import Settings

Describe = Callable[[int, Settings], runs.ServingRun]  # from a run's line and fields


def serving_formats(
    name: str,
    is_run: Callable[[Any], bool],
    from_json: Describe,
    from_console: Describe,
    of_sglang: bool,
) -> tuple[Format, Format]:
    """Return a tool's two formats. Only SGLang's table begins with the backend."""

    def read_json(source: Source) -> Iterator[Result]:
        found = runs.runs_in_json(source, is_run)
        return runs.results_of([from_json(*each) for each in found], source)

    def read_console(source: Source) -> Iterator[Result]:
        found = runs_in_console(source, of_sglang=of_sglang)
        return runs.results_of([from_console(*each) for each in found], source)

    is_json = detect_in_documents(lambda document: is_run(first_item(document) or document))
    table = rf"{TITLE}\s*Backend:" if of_sglang else rf"{TITLE}(?!\s*Backend:)"
    return (
        Format(name, is_json, read_json, document=True),
        Format(name, lambda source: source.has(table), read_console, log=True),
    )
