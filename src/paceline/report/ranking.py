"""A ranking as lines for the terminal, as Markdown and as CSV."""

import math
from collections.abc import Sequence

from msgspec import Struct

from paceline.formats.exports import encode_csv
from paceline.model.naming import case_name
from paceline.model.rankings import Curve, RankedTime, Ranking, Ratio
from paceline.model.units import first_few, format_change, format_duration, format_value
from paceline.report import markdown_parts
from paceline.report.streams import align_columns
from paceline.report.wording import sanitize_lines

_NUMERIC = ("place", "time", "ratio", "start", "exponent")
_SIZE_MARK = " "  # ends the header of the sizes, since a param may be called "time" too
_BAR_WIDTH = 24
_MOST_NAME, _MOST_NAMED = 70, 3


class _CsvRow(Struct):
    name: str
    seconds: float
    ratio: float
    low: float
    high: float
    place: int
    size: float | None
    curve: str | None


def short_name(name: str) -> str:
    """Return a name on one line, without its middle if it is long."""
    name = "; ".join(line.strip() for line in sanitize_lines(name.strip()))
    half = _MOST_NAME // 2
    return name if len(name) <= _MOST_NAME else f"{name[: half - 2]}...{name[1 - half :]}"


def _shared_params(ranking: Ranking) -> dict[str, object]:
    """Return the params that are the same in all results, if there are several of those."""
    first, *others = ranking.results
    return {
        key: value
        for key, value in first.params.items()
        if others and all(each.params.get(key, ...) == value for each in others)
    }


def shown_name(result: RankedTime, ranking: Ranking) -> str:
    """Return a result's name without its size, and without the params that all results share."""
    left_out = {ranking.size, *_shared_params(ranking)}
    label = result.name.removesuffix(case_name("", result.params))
    own = {key: value for key, value in result.params.items() if key not in left_out}
    return short_name(case_name(label, own))


def format_ratio(ratio: float) -> str:
    """Format a ratio with as many digits as can mean something."""
    return f"{ratio:,.{3 if ratio < 2 else 2 if ratio < 10 else 1 if ratio < 100 else 0}f}×"


def format_size(size: float) -> str:
    return f"{size:,.0f}" if size == round(size) and size < 1e15 else f"{size:g}"


def is_numeric(header: str) -> bool:
    """Return whether a table's column holds numbers, which are aligned to the right."""
    return header in _NUMERIC or header.endswith(_SIZE_MARK)


def _shown_ratio(result: RankedTime, ranking: Ranking) -> Ratio:
    """Return the ratio for a table: to the fastest of its size, unless there is only one curve."""
    has_several = len({each.curve for each in ranking.results}) > 1
    return (
        result.at_size if result.at_size and has_several else Ratio(result.ratio, result.interval)
    )


def describe_change(change: Ratio) -> str:
    """Say how a time has changed since the start, with the interval of that."""
    ends = " to ".join(map(format_change, change.interval))
    if change.is_tie:
        return f"{'too noisy to tell' if change.is_undecided else 'same'} ({ends})"
    return f"{'slower' if change.ratio > 1 else 'faster'}, {format_change(change.ratio)} ({ends})"


def result_rows(ranking: Ranking) -> list[dict[str, str]]:
    """Return the cells of the table of times, by header. Columns that say nothing are left out."""
    rows = []
    for result in ranking.results:
        ratio = _shown_ratio(result, ranking)
        rivals = [each for each in ranking.results if each.size == result.size]
        sharing = [_shown_ratio(each, ranking) for each in rivals if each.place == result.place]
        is_rough = any(each.is_wide for each in sharing)
        mark = "" if len(sharing) == 1 else "? " if is_rough else "tie "
        row = {
            f"{ranking.size}{_SIZE_MARK}": format_size(result.size) if result.size else "",
            "place": f"{mark}{result.place}" * (len(rivals) > 1),
            "name": shown_name(result, ranking),
            "time": format_value(result.seconds, "s"),
            "ratio": format_ratio(ratio.ratio) * (len(ranking.results) > 1),
            "99% interval": " to ".join(map(format_ratio, ratio.interval))
            * (ratio.interval[0] < ratio.interval[1]),
            "start": format_value(result.seconds / result.since_start.ratio, "s")
            if result.since_start
            else "",
            "since the start": describe_change(result.since_start) if result.since_start else "",
        }
        rows.append(row)
    return _without_empty_columns(rows)


def _without_empty_columns(rows: Sequence[dict[str, str]]) -> list[dict[str, str]]:
    return [{key: row[key] for key in row if any(each[key] for each in rows)} for row in rows]


def curve_rows(ranking: Ranking) -> list[dict[str, str]]:
    """Return the cells of the table of curves, by header."""

    def cells(curve: Curve) -> dict[str, str]:
        point = next(each for each in ranking.results if each.curve == curve.name)
        return {
            "name": shown_name(point, ranking),
            "exponent": f"{curve.exponent:z.2f}",
            "99% interval": "{:z.2f} to {:z.2f}".format(*curve.interval),
            "fitted from": f"{ranking.size} = {format_size(curve.since)}",
            "remark": "The curve still bends; add a larger size." * curve.is_bent,
        }

    by_exponent = sorted(ranking.curves, key=lambda each: each.exponent)
    return _without_empty_columns([cells(curve) for curve in by_exponent])


def headline(ranking: Ranking) -> str:
    """Return the sentence that names the fastest, or says that there is a tie."""
    last = [each for each in ranking.results if each.size == ranking.results[-1].size]
    best, names = last[0], [shown_name(each, ranking) for each in last]
    where = f" at {ranking.size} = {format_size(best.size or 0)}" if ranking.size else ""
    if len(last) == 1:
        change = f": {describe_change(best.since_start)}" if best.since_start else ""
        return f"{names[0]} takes {format_value(best.seconds, 's')}{where}{change}"
    ratios = [each.at_size or Ratio(each.ratio, each.interval) for each in last]
    if tied := sum(each.place == 1 for each in last) - 1:
        widest = max(ratios[: tied + 1], key=lambda each: each.interval[1])
        listed = first_few(names[: tied + 1], _MOST_NAMED)
        if widest.is_undecided:
            return f"Too noisy to rank{where}: {listed}; raise --budget"
        margin = format_change(widest.interval[1]).lstrip("+")
        advice = "; a larger --budget may tell them apart" * widest.is_rough_tie
        return f"A tie{where}, within {margin}: {listed}{advice}"
    return f"Fastest{where}: {names[0]}. The next takes {format_ratio(ratios[1].ratio)} as long"


def describe_effort(ranking: Ranking) -> str:
    """Say how much was measured, and with which params that the names leave out."""
    shared = case_name("", _shared_params(ranking))
    effort = f"Measured {ranking.repeats} times in {format_duration(ranking.seconds)}"
    return effort + f", all with {shared[1:-1]}" * bool(shared)


def _bars(ranking: Ranking) -> list[str]:
    """Return a bar for each time. Across sizes the scale is logarithmic, so a power is a line."""
    times = [each.seconds for each in ranking.results]
    if ranking.size and max(times) > 2 * min(times):
        times = [math.log(2 * each / min(times)) for each in times]
    return ["━" * max(1, round(_BAR_WIDTH * each / max(times))) for each in times]


def _aligned(rows: Sequence[dict[str, str]]) -> list[str]:
    headers = list(rows[0])
    numeric = [i for i, header in enumerate(headers) if is_numeric(header)]
    return align_columns(
        [[h.strip() for h in headers], *([*row.values()] for row in rows)], numeric
    )


def ranking_lines(ranking: Ranking) -> list[str]:
    """Return the report for a terminal, which ends with the headline."""
    rows = result_rows(ranking)
    if len(rows) > 1 and "since the start" not in rows[0]:
        header = "log scale" if ranking.size else ""
        rows = [row | {header: bar} for row, bar in zip(rows, _bars(ranking), strict=True)]
    lines = _aligned(rows)
    if ranking.curves:
        lines += ["", f"The time grows as this power of {ranking.size}:"]
        lines += _aligned(curve_rows(ranking))
    for each in ranking.not_timed:
        lines += [
            "",
            f"{'Skipped' if each.skipped else 'Failed'} {short_name(each.name)}: {each.cause}",
        ]
        lines += [f"  │ {line}" for line in sanitize_lines(each.detail)]
    lines += [line for note in ranking.notes for line in ("", note)]
    return [*lines, "", f"{headline(ranking)}. {describe_effort(ranking)}."]


def render_ranking_markdown(ranking: Ranking) -> str:
    """Return the report as Markdown."""
    code = markdown_parts.code

    def table(rows: Sequence[dict[str, str]]) -> str:
        headers = [code(key.strip()) if key.endswith(_SIZE_MARK) else key for key in rows[0]]
        rules = ["--:" if is_numeric(key) else "---" for key in rows[0]]
        cells = (
            [code(cell) if key in ("name", "fitted from") else cell for key, cell in row.items()]
            for row in rows
        )
        return "\n".join(map(markdown_parts.table_row, (headers, rules, *cells)))

    parts = [table(result_rows(ranking)), *([table(curve_rows(ranking))] if ranking.curves else [])]
    parts += [
        f"{'Skipped' if each.skipped else 'Failed'} {code(each.name)}: {code(each.cause)}"
        for each in ranking.not_timed
    ]
    remarks = [*ranking.notes, f"{headline(ranking)}. {describe_effort(ranking)}."]
    parts.append(markdown_parts.code_block(sanitize_lines("\n".join(remarks)), "text"))
    return "\n\n".join(parts) + "\n"


def render_ranking_csv(ranking: Ranking) -> str:
    """Return one row for each time, with the ratio that the table shows."""
    rows = [
        _CsvRow(
            each.name, each.seconds, ratio.ratio, *ratio.interval, each.place, each.size, each.curve
        )
        for each, ratio in ((each, _shown_ratio(each, ranking)) for each in ranking.results)
    ]
    return b"".join(encode_csv(_CsvRow, [rows])).decode()
