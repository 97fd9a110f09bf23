"""Results as JSON, field for field."""

import json

import msgspec

from paceline.model.errors import EXIT_NOT_MEASURED
from paceline.model.results import Verdict


def render_json(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), indent=2) + "\n"


def render_json_error(message: str) -> str:
    """Return the JSON report of a comparison that could not measure anything."""
    return render_json(
        {"verdict": Verdict.FAILED, "exit_code": EXIT_NOT_MEASURED, "results": [], "error": message}
    )
