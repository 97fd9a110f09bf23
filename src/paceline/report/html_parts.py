"""The style sheet and building blocks of the HTML reports, which need no script or other file."""

import html
import re
from collections.abc import Iterable, Sequence

from paceline.report import wording

MOST_UNFOLDED = 50
_MAX_TEXT, _MAX_ERROR = 2_000, 10_000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

# A page must also be readable without this, since Jenkins strips inline styles.
_STYLE = """
:root { color-scheme: light dark; --page: #fff; --text: #1c2127; --quiet: #59636e; --line: #dde1e6;
  --well: #f4f5f7; --bad: #c0262d; --doubt: #8a5a00; --good: #17753a }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161b; --text: #e6eaef; --quiet: #9ba5b0; --line: #2e353e; --well: #1b2128;
    --bad: #ff8580; --doubt: #e3b341; --good: #5fd083 }
}
.bad { --tone: var(--bad) } .doubt { --tone: var(--doubt) } .good { --tone: var(--good) }
.still { --tone: var(--quiet) }
* { box-sizing: border-box }
body { max-width: 72rem; margin: 0 auto; padding: 2rem 1.25rem 4rem; background: var(--page);
  color: var(--text); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
header { border-left: 5px solid var(--tone); padding-left: 1rem; margin-bottom: 1.75rem }
header p { margin: .15rem 0 }
h1 { margin: 0 0 .3rem; font-size: 1.7rem; line-height: 1.2; color: var(--tone) }
h2 { margin: 2rem 0 .5rem; font-size: 1.05rem }
code, pre { font: .87rem/1.45 ui-monospace, Menlo, Consolas, monospace }
pre { margin: .4rem 0; padding: .5rem .7rem; border-radius: 5px; background: var(--well);
  white-space: pre-wrap }
table.causes thead th + th { width: 13rem }
ins, del { text-decoration: none } ins { color: var(--good) } del { color: var(--bad) }
pre.copy { user-select: all }
small, .quiet { color: var(--quiet); font-size: .85rem }
ul { margin: .4rem 0; padding-left: 1.2rem }
summary { cursor: pointer }
main > details { border-bottom: 1px solid var(--line) }
h2 + p { margin-top: 0 }
main > details > summary { padding: .7rem 0; font-weight: 600 }
table { width: 100%; table-layout: fixed; border-collapse: collapse;
  font-variant-numeric: tabular-nums }
th, td { padding: .6rem 1rem .6rem 0; vertical-align: top; text-align: left; font-weight: 400 }
thead th { padding-bottom: .3rem; color: var(--quiet); font-size: .85rem }
thead th:nth-child(2) { width: 10.5rem } thead th:nth-child(3) { width: 12rem }
thead th:nth-child(4) { width: 320px }
th:last-child, td:last-child { padding-right: 0 }
thead, tbody { border: solid var(--line); border-width: 0 0 1px }
tbody th code { font-weight: 600 }
td b { color: var(--tone) }
tr + tr td { padding-top: 0 }
tr + tr p { margin: 0 0 .2rem }
tr + tr summary { color: var(--quiet); font-size: .85rem }
tr:has(+ tr) > * { padding-bottom: .2rem }
svg { display: block; max-width: 100%; height: auto; overflow: visible }
.marks { color: var(--tone) } .axis { color: var(--quiet) }
@media (max-width: 56rem) {
  body { padding: 1.25rem 1rem 3rem } h1 { font-size: 1.35rem }
  table, tbody { display: block } thead { display: none }
  tbody { padding: .6rem 0 } thead + tbody { border-top-width: 1px }
  tr { display: grid; grid-template-columns: 1fr 1fr; gap: .3rem .75rem }
  th, td, tr:has(+ tr) > * { padding: 0 } tr + tr { margin-top: .3rem } td:empty { display: none }
  tr > :first-child, tr > :last-child { grid-column: 1 / -1 }
  svg { width: 24rem }
}
"""


def escape(given: str) -> str:
    """Sanitize and escape a user's text for HTML, and cut it short if it is very long."""
    return html.escape(wording.sanitize(given[:_MAX_TEXT]) + "…" * (len(given) > _MAX_TEXT))


def code(name: str) -> str:
    """Return a name as a `<code>` element, which may wrap between its params."""
    return "<code>" + re.sub(r"(?<=,)|(?=\[)", "<wbr>", escape(name)) + "</code>"


def preformatted(lines: Iterable[str]) -> str:
    """Escape the lines, and return them as a `<pre>` element."""
    return "<pre>" + "\n".join(map(escape, lines)) + "</pre>"


def copyable(line: str) -> str:
    """Return a line as a block that one click selects. It is never cut, as it may be a command."""
    return f'<pre class="copy">{html.escape(wording.sanitize(line))}</pre>'


def with_small_print(first: str, *rest: str) -> str:
    """Return the HTML `first`, followed by each text of `rest` on a line in small print."""
    return first + "".join(f"<br><small>{escape(line)}</small>" for line in rest if line)


def fold(summary: str, body: str) -> str:
    """Return a collapsed `<details>` element. Both arguments are HTML already."""
    return f"<details><summary>{summary}</summary>{body}</details>"


def list_section(title: str, items: Sequence[str]) -> str:
    """Return a heading over a list of HTML items, folding a long one; empty without items."""

    def bullets(some: Sequence[str]) -> str:
        return "<ul>" + "".join(f"<li>{item}</li>" for item in some) + "</ul>"

    rest = items[MOST_UNFOLDED:]
    more = fold(f"{len(rest):,} more", bullets(rest)) if rest else ""
    return f"<h2>{title}</h2>{bullets(items[:MOST_UNFOLDED])}{more}" if items else ""


def render_page(
    headline: str, tone: str, lead: str, sections: Iterable[str], style: str = ""
) -> str:
    """Return a whole HTML document. `tone` is the CSS class that colours its header."""
    body = "\n".join(filter(None, sections))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<link rel="icon" href="data:,"><title>Paceline: {headline}</title>\n'
        f"<style>{_STYLE}{style}</style></head><body>\n"
        f'<header class="{tone}"><p class="quiet">Paceline</p><h1>{headline}</h1>{lead}</header>\n'
        f"<main>{body}</main></body></html>\n"
    )


def render_html_error(message: str) -> str:
    """Return a page that says that nothing could be measured, and why."""
    return render_page(
        "Could not measure", "bad", "", [preformatted(message[:_MAX_ERROR].splitlines())]
    )
