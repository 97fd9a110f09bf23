"""What reports say about the findings of a search: on the terminal, in a comment and on a page."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from paceline.model.findings import CRASH, HANG, Finding
from paceline.model.metrics import PEAK_MEMORY
from paceline.model.results import Hunt
from paceline.model.units import first_few, format_duration, format_threshold, format_value, plural
from paceline.report import html_parts, markdown_parts
from paceline.report.wording import describe_side, sanitize

_MOST_GROUPS = 30  # that `hunt` prints
MOST_IN_GATE = 5
_MOST_NAMED = 8
TITLE = "Found by a search in changed functions that no benchmark reaches"


def groups_of(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Return the findings by cause, with the worst group first, and the worst first in each."""
    ordered = sorted(findings, key=lambda each: each.group)
    return [list(group) for _, group in itertools.groupby(ordered, lambda each: each.group)]


def summary(finding: Finding) -> str:
    """Return how much worse a finding is, as in "3.1× slower (2.9 to 3.3): 1 ms → 3.1 ms"."""
    if finding.metric in (CRASH, HANG) or finding.ratio is None:
        return f"{'hangs' if finding.metric == HANG else 'crashes'} on head only: {finding.cause}"
    unit, worse = (
        ("B", "as much memory") if finding.metric == PEAK_MEMORY.name else ("s", "as slow")
    )
    interval = " ({} to {})".format(*map(_ratio_text, finding.interval)) if finding.interval else ""
    values = " → ".join(format_value(each or 0, unit) for each in (finding.base, finding.head))
    return f"{_ratio_text(finding.ratio)}× {worse}{interval}: {values}"


def _ratio_text(ratio: float) -> str:
    return f"{ratio:,.{int(ratio < 100)}f}"


def details(group: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each fact about the first finding of a group."""
    first, *others = group
    yield "call", first.call
    if first.input:
        yield "input", first.input
    if first.needs:
        yield "needs", "; ".join(first.needs)
    if first.growth:
        yield "growth", "from n^{:.1f} to n^{:.1f}".format(*first.growth)
    if first.cause and first.ratio:
        yield "time in", first.cause
    if others:
        yield (
            "also",
            first_few([f"{each.function} ({each.ratio:.1f}×)" for each in others], _MOST_NAMED),
        )


def _shown(
    findings: Sequence[Finding], most: int, render: Callable[[list[Finding]], str]
) -> list[str]:
    """Render the first groups, and count the rest."""
    groups = groups_of(findings)
    rest = f"{plural(len(groups) - most, 'more cause')}; the JSON report has them all."
    return [*map(render, groups[:most]), *[rest] * (len(groups) > most)]


def finding_lines(findings: Sequence[Finding], most: int) -> list[str]:
    """Return the terminal's lines for the first `most` groups, with an empty line after each."""

    def render(group: list[Finding]) -> str:
        rows = [*details(group), ("script", group[0].script)]
        lines = [f"{group[0].function}  {summary(group[0])}", *(f"  {a:8} {b}" for a, b in rows)]
        return "\n".join(map(sanitize, lines))

    return [line for text in _shown(findings, most, render) for line in (*text.split("\n"), "")]


def markdown_findings(findings: Sequence[Finding], most: int) -> list[str]:
    """Return a paragraph for each of the first `most` groups, with the code that shows it."""
    code = markdown_parts.code

    def render(group: list[Finding]) -> str:
        facts = "\n".join(f"- {label}: {code(text)}" for label, text in details(group))
        source = markdown_parts.code_block(group[0].code.splitlines()[:60], "python")
        mark = "🔴" if group[0].blocks else "🟠"
        title = f"{mark} {code(group[0].function)} {code(summary(group[0]))}"
        return f"{title}\n\n{facts}\n\n{markdown_parts.folded('The input', source)}"

    return _shown(findings, most, render)


def html_findings(findings: Sequence[Finding]) -> str:
    """Return the section of a comparison's page, which is empty without findings."""
    code, escape = html_parts.code, html_parts.escape

    def render(group: list[Finding]) -> str:
        facts = "".join(f"<li>{label}: {code(text)}</li>" for label, text in details(group))
        source = html_parts.fold("The input", html_parts.preformatted(group[0].code.splitlines()))
        title = f"{code(group[0].function)} <b>{escape(summary(group[0]))}</b>"
        return f"<p>{title}</p><ul>{facts}</ul>{source}"

    return f"<h2>{TITLE}</h2>" * bool(findings) + "".join(_shown(findings, _MOST_GROUPS, render))


def headline(hunt: Hunt) -> str:
    """Return the sentence that says what a search found, and how much it tried."""
    if hunt.nothing_differs:
        return "No finding: no code differs between the sides. To search anyway, add --full."
    tried = f"{plural(hunt.calls, 'call')} of {plural(hunt.functions, 'function')}"
    tried += f", {format_duration(hunt.seconds)}"
    if hunt.findings:
        causes = plural(len(groups_of(hunt.findings)), "cause")
        return f"{plural(len(hunt.findings), 'finding')}, with {causes} ({tried})"
    if hunt.undecided:
        return f"Not decided: the budget ended before the suspects were confirmed ({tried})"
    return (
        f"No finding: nothing that was tried is {format_threshold(hunt.threshold)} worse ({tried})"
    )


def _remarks(hunt: Hunt) -> Iterator[str]:
    yield from hunt.notes
    if hunt.undecided:
        names = first_few(hunt.undecided, _MOST_NAMED)
        yield f"Looked worse, but needs a larger --budget to be confirmed: {names}."
    if hunt.unreached:
        names = first_few(hunt.unreached, _MOST_NAMED)
        how = (
            "in the time that --budget allows"
            if hunt.is_cut_short
            else "among the tests and examples"
        )
        yield f"Changed, but not searched, since no call was found {how}: {names}."
    if hunt.benchmarks:
        yield f"Wrote {hunt.benchmarks}, with a benchmark for each cause."


def hunt_lines(hunt: Hunt) -> list[str]:
    """Return the report of `paceline hunt` for the terminal."""
    sides = [
        f"base  {describe_side(hunt.base, hunt.head)}",
        f"head  {describe_side(hunt.head, hunt.base)}",
    ]
    remarks = list(_remarks(hunt))
    return [
        *sides,
        "",
        *finding_lines(hunt.findings, _MOST_GROUPS),
        *remarks,
        *[""] * bool(remarks),
        headline(hunt),
    ]


def render_hunt_markdown(hunt: Hunt) -> str:
    code = markdown_parts.code
    head, base = describe_side(hunt.head, hunt.base), describe_side(hunt.base, hunt.head)
    sides = f"{code(head)} against {code(base)}"
    remarks = "\n".join(f"- {code(line)}" for line in _remarks(hunt))
    parts = [
        f"### Paceline: {headline(hunt)}",
        sides,
        *markdown_findings(hunt.findings, _MOST_GROUPS),
        remarks,
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
