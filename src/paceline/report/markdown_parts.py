"""Markdown in which users' text stays text."""

import re
from collections.abc import Sequence

from paceline.report import wording

_MAX_TEXT = 400


def code(text: str) -> str:
    """Users' text as a code span, where it is neither markup nor a mention."""
    text = wording.sanitize(text)
    text = text[:_MAX_TEXT] + "…" * (len(text) > _MAX_TEXT)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`" if text.strip() else ""


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def code_block(lines: Sequence[str], language: str) -> str:
    # GitLab runs a line that starts with a slash as a command, and can misjudge a long fence.
    text = "\n".join(" " * line.startswith("/") + line for line in lines)
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(re.sub(r"\\*\|", r"\\|", cell) for cell in cells) + " |"


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
