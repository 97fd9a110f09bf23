"""A comparison as one page, with no script and no other file."""

import re
from collections.abc import Iterator, Sequence

from paceline.model.causes import Digest
from paceline.model.metrics import PEAK_MEMORY, TIME
from paceline.model.results import Comparison, Result, Verdict
from paceline.model.units import plural
from paceline.report import html_plot, wording
from paceline.report.advice import advice_lines, unmeasured_line
from paceline.report.changes import change_lines
from paceline.report.explanation import describe_difference
from paceline.report.findings import html_findings
from paceline.report.html_explanation import causes_table
from paceline.report.html_parts import (
    MOST_UNFOLDED,
    code,
    copyable,
    escape,
    fold,
    list_section,
    preformatted,
    render_page,
    with_small_print,
)
from paceline.report.stored import delivery_lines

_IN_A_FOLD = 250  # a browser lays out only the folds that are open
_SIGNS_AND_TONES = {
    "regressed": ("▲", "bad"),
    "failed": ("✕", "bad"),
    "different": ("≠", "bad"),
    "accepted": ("△", "doubt"),
    "inconclusive": ("?", "doubt"),
    "improved": ("✓", "good"),
    "added": ("+", "still"),
    "removed": ("−", "still"),
    "unchanged": ("=", "still"),
}
# The plots carry their own colours, for viewers that strip the style sheet.
_COLOURS = {"bad": "#c0262d", "doubt": "#8a5a00", "good": "#17753a", "still": "#59636e"}
_INTERVAL_KEY = "◆ the estimate, with its 95% interval. Shaded: within the threshold."
_PAIRS_KEY = (
    "○ one measurement of head against base. ● a further one, made to confirm a change. "
    "▷ beyond the axis. "
)
_COMPARE = "paceline compare "
# A quoted word is matched first and kept, so that a flag's name inside one is left alone.
_NOT_FOR_EXPLAIN = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*")| --bound \S+| --full(?= )""")


def _details(result: Result) -> str:
    """Return the HTML below a result's row: its reasons, output and command to reproduce it."""
    cause = result.failure.cause if result.failure else None
    accepted = result.accepted and f"Accepted by {result.accepted}"
    parts = [
        f"<p>{escape(remark)}</p>"
        for remark in dict.fromkeys((cause, accepted, result.reason))
        if remark
    ]
    if lines := wording.failure_output_lines(result):
        parts.append(fold("Output", preformatted(lines)))
    if result.reproduce:
        parts.append(fold("Reproduce", copyable(result.reproduce)))
    return "".join(parts)


def _result_rows(result: Result) -> str:
    """Return a result as a `<tbody>`: one row with its plot, and another for any details."""
    sign, tone = _SIGNS_AND_TONES[wording.verdict_label(result)]
    evidence = ""
    if result.pairs or result.stored_runs:
        evidence = plural(result.pairs or result.stored_runs, "pair" if result.pairs else "run")
    values = " → ".join(filter(None, wording.value_texts(result)))
    change = wording.change_text(result)
    cells = (
        with_small_print(f"<b>{sign} {wording.verdict_text(result)}</b>", evidence),
        with_small_print(
            f"<b>{escape(change)}</b>" if change else escape(values),
            wording.interval_text(result),
        ),
        html_plot.draw_pairs(result, _COLOURS[tone]),
    )
    measured = wording.metric_name(result) + f": {values}" * bool(change)
    name = with_small_print(code(result.case), measured, wording.throughput_text(result))
    remarks = _details(result)
    return (
        f'<tbody class="{tone}"><tr valign="top"><th scope="row" align="left">{name}</th>'
        + "".join(f"<td>{cell}</td>" for cell in cells)
        + "</tr>"
        + (remarks and f'<tr><td colspan="4">{remarks}</td></tr>')
        + "</tbody>\n"
    )


def _results_table(results: Sequence[Result]) -> str:
    titles = ("Case, base → head", "Verdict", "Change, 95% interval", "Head against base")
    head = "".join(f'<th scope="col">{title}</th>' for title in titles)
    return (
        f'<table cellpadding="6" rules="groups"><thead><tr align="left">{head}</tr></thead>\n'
        f"{''.join(map(_result_rows, results))}</table>"
    )


def _folded_tables(results: Sequence[Result], noun: str) -> Iterator[str]:
    """Yield the results as collapsed tables of limited length, titled with a count of `noun`."""
    for start in range(0, len(results), _IN_A_FOLD):
        part = results[start : start + _IN_A_FOLD]
        summary = plural(len(results), noun)
        if len(part) < len(results):
            summary += f": {start + 1:,} to {start + len(part):,}"
        yield fold(summary, _results_table(part))


def _why_section(digest: Digest) -> str:
    """Return the causes of a case's regression, and the notes that say why any are missing."""
    differences = (f"The environments differ: {describe_difference(d)}" for d in digest.environment)
    return (
        f"<h2>Why {code(digest.case)} got worse</h2><p>{escape(digest.summary)}</p>"
        + causes_table(digest.causes)
        + "".join(f"<p>{escape(line)}</p>" for line in (*differences, *digest.notes))
    )


def _how_to_explain(comparison: Comparison) -> str:
    """Return the `explain` command for the first regression that it can profile, if any."""
    repeats = (
        result.reproduce or ""
        for result in comparison.results
        if result.verdict is Verdict.REGRESSED
        and result.metric in (TIME.name, PEAK_MEMORY.name)
        and not result.logged
    )
    if not (repeat := next((line for line in repeats if line.startswith(_COMPARE)), None)):
        return ""
    arguments = _NOT_FOR_EXPLAIN.sub(r"\1", repeat).removeprefix(_COMPARE)
    advice = "To see which functions got worse, with a flame graph, profile the case:"
    if not comparison.explanations:
        advice = f"Add <code>--explain</code> to list the causes on this page. {advice}"
    return f"<p>{advice}</p>" + copyable(f"paceline explain {arguments} --html why.html")


def _sections(comparison: Comparison) -> Iterator[str]:
    """Yield the HTML of the page's sections, in order."""
    results = comparison.results
    yield list_section(
        "This change edits the benchmarks or their settings",
        [f"{code(e.name)}: {escape(wording.describe_edit(e))}" for e in comparison.edits],
    )
    yield html_findings(comparison.findings)
    yield "".join(f"<p>{line}</p>" for line in change_lines(comparison, code))
    yield "<h2>Results</h2>" * bool(results)
    if any(map(wording.shown_interval, results)):
        has_pairs = any(result.readings for result in results)
        yield f'<p class="quiet">{_PAIRS_KEY * has_pairs}{_INTERVAL_KEY}</p>'
    notable = wording.notable_results(results)
    if notable:
        yield _results_table(notable[:MOST_UNFOLDED])
    yield from _folded_tables(notable[MOST_UNFOLDED:], "more result")
    yield from _folded_tables(
        wording.overflow_results(results), "more inconclusive or different result"
    )
    if line := unmeasured_line(comparison):
        yield f"<p>{escape(line)}</p>"
    unchanged = [r for r in results if r.verdict is Verdict.UNCHANGED]
    if not notable and 0 < len(unchanged) <= MOST_UNFOLDED:
        yield _results_table(unchanged)  # otherwise the key above would explain no visible plot
    else:
        yield from _folded_tables(unchanged, "unchanged result")
    yield from _folded_tables(
        [r for r in results if wording.is_undecided_minor(r)], "undecided minor result"
    )

    yield from map(_why_section, comparison.explanations)
    lines = (re.sub("`(.+?)`", r"<code>\1</code>", line) for line in advice_lines(comparison))
    steps = [f"<p>{line}</p>" for line in lines]
    if explaining := _how_to_explain(comparison):
        steps.append(explaining)
    if trailer := wording.accepting_trailer(comparison):
        steps.append(f"<p>{wording.HOW_TO_ACCEPT}</p>{copyable(trailer)}")
    yield "<h2>What to do</h2>" * bool(steps) + "".join(steps)
    notes = (*comparison.notes, *delivery_lines(comparison.delivery))
    yield list_section("Notes", [escape(note) for note in notes])
    yield list_section(
        "Skipped", [f"{code(s.name)}: {escape(s.reason)}" for s in comparison.skipped]
    )


def render_html(comparison: Comparison) -> str:
    base, head = comparison.base, comparison.head
    is_clean = comparison.verdict in (Verdict.UNCHANGED, Verdict.IMPROVED)
    tone = "bad" if comparison.exit_code else "good" if is_clean else "doubt"
    lead = (
        f"<p>{code(wording.describe_side(head, base))} against "
        f"{code(wording.describe_side(base, head))}</p>"
        f'<p class="quiet">{wording.count_summary(comparison)}</p>'
    )
    return render_page(wording.headline(comparison), tone, lead, _sections(comparison))
