"""The message about one alert, as Markdown or as plain text."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote as percent_encode

from paceline.history.alerts import BLAMING
from paceline.model.alerts import Alert, Change, Culprit, Kind, Outcome, Person, Slowdown
from paceline.model.causes import Cause
from paceline.model.links import alert_link
from paceline.model.units import format_change, format_value, plural
from paceline.report import explanation, markdown_parts
from paceline.report.streams import aligned
from paceline.report.wording import sanitize
from paceline.system.secrets import redact

MOST_ROWS = 20
# With these, the longest message is within every service's limit.
_MOST_CULPRITS = _MOST_NAMES = 5
_MOST_CAUSES = 3
_MAX_TEXT, _MAX_COMMAND = 150, 2_000
_HEADER = ("case", "metric", "change", "detail")
_WHAT = {
    Kind.STEP: "got worse",
    Kind.FAILURE: "began to fail",
    Kind.DRIFT: "drifted for the worse, with no single step",
    Kind.ENVIRONMENT: "got worse where the environment changed",
    Kind.DEFINITION: "got worse where the benchmark was edited",
}
_TITLE_ENDS = {
    Kind.DRIFT: " by drift",
    Kind.ENVIRONMENT: " with a new environment",
    Kind.DEFINITION: " with an edit of the benchmark",
}
_EVIDENCE = {
    None: "Not confirmed: this is seen in the stored results, and was not measured again.",
    Outcome.CONFIRMED: "Confirmed: both ends were measured again, in pairs.",
    Outcome.NOT_REPRODUCED: "Not confirmed: it did not show when measured again in pairs.",
    Outcome.UNDECIDED: "Not confirmed: measuring it again in pairs left it undecided.",
    Outcome.UNMEASURABLE: "Not confirmed: it could not be measured again.",
}


class _Style(NamedTuple):
    quote: Callable[[str], str]  # for anything that a user wrote
    table: Callable[[Sequence[Sequence[str]]], str]
    command: Callable[[str], str]
    link: Callable[[str], str]


def clipped(text: str, most: int = _MAX_TEXT) -> str:
    text = sanitize(redact(text))
    return text if len(text) <= most else text[: most - 1] + "…"


def _markdown_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = rows
    return "\n".join(map(markdown_parts.table_row, [header, ["---"] * len(header), *body]))


_MARKDOWN = _Style(
    lambda text: markdown_parts.code(clipped(text)),
    _markdown_table,
    lambda command: markdown_parts.code_block([command], "sh"),
    lambda url: f"[See the chart]({url})",
)
_TEXT = _Style(
    clipped,
    lambda rows: "\n".join(f"  {line}".rstrip() for line in aligned(rows, numeric=(2,))),
    lambda command: f"  {command}",
    lambda url: f"Chart: {url}",
)


def bare(text: str) -> str:
    """For titles and markers, which have no way to quote: nothing that any service acts on."""
    return re.sub(r"[^\w.]+", "_", clipped(text, 60))


def chart_link(alert: Alert, site: str | None) -> str:
    return percent_encode(alert_link(site, alert.id), safe="%/:?#=&@+,~") if site else ""


def accept_command(alert: Alert) -> str:
    return f'paceline alerts accept {bare(alert.id)} --note "why it is intended"'


def _lasting(alert: Alert) -> Sequence[Change]:
    return [change for change in alert.changes if not change.recovered] or alert.changes


def _size(ratio: float | None) -> str:
    return format_change(ratio) if ratio is not None and ratio > 0 else ""


def title(alert: Alert) -> str:
    slowdowns = [slowdown for culprit in alert.culprits for slowdown in culprit.slowdowns]
    found = [(s.logged_as or s.case, s.metric, s.ratio) for s in slowdowns]
    found = found or [(change.benchmark, change.metric, change.ratio) for change in _lasting(alert)]
    if not found:
        return f"Paceline: no results from {', '.join(map(bare, alert.testbeds[:1]))}"
    name, metric, ratio = found[0]
    fails = Kind.FAILURE in (alert.kind, *(change.kind for change in alert.changes))
    what = "fails" if fails else f"{bare(metric)} {_size(ratio) or 'worse'}"
    count = max(len(found), len(_lasting(alert)))
    more = f", and {count - 1:,} more," * (count > 1)
    commit = next((culprit.bad for culprit in alert.culprits), alert.bad)
    end = _TITLE_ENDS.get(alert.kind, f" since {bare(commit[:10])}" if commit else "")
    return f"Paceline: {bare(name.partition('[')[0])} {what}{more}{end}".rstrip(",")


def _row(
    name: str, found: Change | Slowdown, ends: Sequence[float | None], extra: str, style: _Style
) -> list[str]:
    values = " → ".join(format_value(end, found.unit) for end in ends if end is not None)
    detail = ", ".join(filter(None, (values or found.reason, extra)))
    size = _size(found.ratio) or ("worse" if values else "fails")
    return [style.quote(name), style.quote(found.metric), size[:20], style.quote(detail)]


def _slowdown_row(slowdown: Slowdown, style: _Style) -> list[str]:
    interval = " to ".join(map(format_change, slowdown.interval or ()))
    name = slowdown.case + f" ({slowdown.logged_as})" * bool(slowdown.logged_as)
    extra = interval and f"95% interval {interval}"
    return _row(name, slowdown, (slowdown.base, slowdown.head), extra, style)


def _cause_row(cause: Cause, style: _Style) -> list[str]:
    where = "; ".join(filter(None, [explanation.cause_location(cause), *cause.details]))
    return [
        style.quote(cause.name),
        style.quote(where),
        explanation.cause_size(cause)[:20],
        explanation.cause_share(cause)[:8],
    ]


def _table(rows: Sequence[Sequence[str]], total: int, style: _Style) -> Iterator[str]:
    if rows:
        yield style.table([_HEADER, *rows])
    if total > len(rows):
        yield f"And {total - len(rows):,} more."


def _commit(commit: str, style: _Style) -> str:
    """A forge links a hash. Imported results may name a commit with any text."""
    return commit if re.fullmatch(r"[0-9a-f]{7,64}", commit) else style.quote(commit)


def _by(people: Sequence[Person], style: _Style) -> str:
    if len(people) > _MOST_NAMES:
        return f", by {len(people):,} people"
    return ", by " + ", ".join(style.quote(person.name) for person in people) if people else ""


def _where(span: Alert | Culprit, style: _Style) -> str:
    if span.bad is None:
        return ""
    bad, by = _commit(span.bad, style), _by(span.people, style)
    if span.commits == 1:
        return f"Commit {bad} {style.quote(span.subject)}".rstrip() + f"{by}."
    if span.good is None:
        return f"First seen at {bad}."
    count = plural(span.commits, "commit") if span.commits else "commits"
    return f"Within the {count} after {_commit(span.good, style)} up to {bad}{by}."


def _culprits(culprits: Sequence[Culprit], style: _Style) -> Iterator[str]:
    shown = culprits[:_MOST_CULPRITS]
    for culprit in shown:
        why = f" It was not narrowed further: {style.quote(culprit.reason)}"
        yield _where(culprit, style) + why * bool(culprit.reason and not culprit.commit)
        rows = [_slowdown_row(each, style) for each in culprit.slowdowns[: MOST_ROWS // len(shown)]]
        yield from _table(rows, len(culprit.slowdowns), style)
        if culprit is shown[0] and culprit.explanation and culprit.explanation.causes:
            yield f"Why {style.quote(culprit.explanation.case)} got worse:"
            rows = [_cause_row(each, style) for each in culprit.explanation.causes[:_MOST_CAUSES]]
            yield style.table([("cause", "where", "adds", "share"), *rows])
    if len(culprits) > len(shown):
        yield f"Bisection found {plural(len(culprits) - len(shown), 'further step')}."


def _findings(alert: Alert, style: _Style) -> Iterator[str]:
    testbeds = ", ".join(map(style.quote, alert.testbeds[:_MOST_NAMES]))
    reason = f" {style.quote(alert.reason)}" * bool(alert.reason)
    if alert.kind is Kind.SILENCE:
        yield f"The testbed {testbeds} has gone silent:{reason}"
        yield "Until it does, a slowdown there goes unseen. Look at its job and its runner."
        return
    changes = _lasting(alert)
    yield f"{len(changes):,} series on {testbeds} {_WHAT[alert.kind]}.{reason}"
    if alert.remaining:
        yield f"The worst has partly recovered since, and is now at {_size(alert.remaining)}."
    if alert.kind not in BLAMING:
        yield "No commit is blamed."
    else:
        outcome, why = (
            (alert.finding.outcome, alert.finding.reason) if alert.finding else (None, "")
        )
        yield f"{_EVIDENCE[outcome]} {style.quote(why)}".rstrip()
    yield from _culprits(alert.culprits, style) if alert.culprits else [_where(alert, style)]
    if not any(culprit.slowdowns for culprit in alert.culprits):
        several = len(alert.testbeds) > 1
        rows = [
            _row(each.name, each, (each.before, each.after), f"on {each.testbed}" * several, style)
            for each in changes[:MOST_ROWS]
        ]
        yield from _table(rows, len(changes), style)


def _paragraphs(alert: Alert, site: str | None, style: _Style) -> Iterator[str]:
    yield from filter(None, _findings(alert, style))
    if link := chart_link(alert, site):
        yield style.link(link)
    if 0 < len(alert.reproduce) <= _MAX_COMMAND:
        yield "To reproduce it:"
        yield style.command(sanitize(redact(alert.reproduce)))
    yield "If it is intended:"
    yield style.command(accept_command(alert))


def as_text(alert: Alert, site: str | None) -> str:
    return "\n\n".join(_paragraphs(alert, site, _TEXT)) + "\n"


def as_markdown(alert: Alert, site: str | None, logins: Sequence[str]) -> str:
    heading = "### " + title(alert).replace("_", r"\_")
    mentions = " ".join(f"@{login}" for login in logins)
    return "\n\n".join(filter(None, [heading, mentions, *_paragraphs(alert, site, _MARKDOWN)]))
