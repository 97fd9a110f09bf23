"""Building blocks of Markdown that keep users' text from being read as markup."""

import re
from collections.abc import Sequence

from paceline.report import wording

_MAX_TEXT = 400


def code(text: str) -> str:
    """Return a user's text as a code span, where it can be neither markup nor a mention."""
    text = wording.sanitize(text)
    text = text[:_MAX_TEXT] + "…" * (len(text) > _MAX_TEXT)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`" if text.strip() else ""


def _fence(text: str, shortest: int) -> str:
    """Return at least `shortest` backquotes, and more than any run of them in `text`."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def code_block(lines: Sequence[str], language: str) -> str:
    """Return the lines as a fenced code block that they cannot break out of."""
    # GitLab runs a line that starts with a slash as a command, and can misjudge a long fence.
    text = "\n".join(" " * line.startswith("/") + line for line in lines)
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def table_row(cells: Sequence[str]) -> str:
    """Join cells into a table row, escaping the pipes in them."""
    return "| " + " | ".join(re.sub(r"\\*\|", r"\\|", cell) for cell in cells) + " |"


def folded(summary: str, body: str) -> str:
    """Return a collapsed `<details>` section around a Markdown body."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
