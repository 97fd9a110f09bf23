"""The JSON Schema of the store's files, generated from the types that read them."""

from typing import Any

import msgspec

from paceline.model.runs import FORMAT, Annotation, Run


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema that a run's or an annotation's file satisfies."""
    kinds, definitions = msgspec.json.schema_components([Run, Annotation])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A file of a Paceline store, format {FORMAT}",
        "anyOf": list(kinds),
        "$defs": definitions,
    }
