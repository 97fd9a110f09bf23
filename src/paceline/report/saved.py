"""Reads and renders a result that `compare` or `check` saved as JSON.

The file may come from a stranger's pull request, so nothing in it is trusted.
"""

import json
import math
import re
from pathlib import Path

import msgspec

from paceline.formats.input_files import read_at_most
from paceline.model.errors import EXIT_NOT_MEASURED, UsageError
from paceline.model.notifications import RenderedReport
from paceline.model.results import Comparison
from paceline.model.texts import decode_text, is_deeper_than
from paceline.report import junit, markdown, wording
from paceline.store.files import FULL_HASH
from paceline.system.secrets import redact

_MAX_BYTES = 64 * 2**20
_MAX_DEPTH = 20
_FORMAT = 1


def read_saved(file: Path) -> Comparison | str:
    """Return the comparison in `file`, or the error message that was saved in its place."""
    try:
        with file.open("rb") as stream:
            raw = read_at_most(stream, _MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    try:
        return _parse(raw)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        problem = "it is nested too deep" if isinstance(error, RecursionError) else str(error)
        raise UsageError(
            f"{file} is not what `compare --json` or `check --json` writes: "
            + wording.sanitize(problem[:200])
        ) from None


def _parse(raw: bytes) -> Comparison | str:
    """Decode a saved comparison or error message, within limits on its size and depth."""
    if len(raw) > _MAX_BYTES:
        raise ValueError("it is larger than 64 MiB")
    if not (text := decode_text(raw).strip()):
        raise ValueError("it is empty")
    document = json.loads(redact(text), parse_float=_parse_finite, parse_constant=_parse_finite)
    if is_deeper_than(document, _MAX_DEPTH):
        raise RecursionError
    if isinstance(document, dict):
        if isinstance(error := document.get("error"), str):
            return error
        if isinstance(version := document.get("format"), int) and version > _FORMAT:
            raise ValueError("it has a newer format; upgrade Paceline")
    return msgspec.convert(document, Comparison)


def _parse_finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"the number {text} is not finite")
    return number


def render_saved(saved: Comparison | str) -> RenderedReport:
    """Render a saved comparison or error message in each format, with secrets redacted."""
    if isinstance(saved, str):
        forms = markdown.render_markdown_error(saved), junit.render_junit_error(saved)
        return RenderedReport("Could not measure", EXIT_NOT_MEASURED, None, *map(redact, forms))
    commit = saved.head.commit if re.fullmatch(FULL_HASH, saved.head.commit or "") else None
    forms = markdown.render_markdown(saved), junit.render_junit(saved)
    return RenderedReport(wording.headline(saved), saved.exit_code, commit, *map(redact, forms))
