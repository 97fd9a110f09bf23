"""One side's profile on the terminal."""

from collections.abc import Iterator

from paceline.model.hot_spots import CaseProfile, HotFunction, HotOperator
from paceline.model.units import format_count, format_duration, format_value, plural
from paceline.report import wording
from paceline.report.streams import align_columns

FUNCTION_HEADER = ("time", "share", "calls", "function", "where", "of which")
OPERATOR_HEADER = ("time", "share", "calls", "operator", "inputs", "kernel")
_MOST_ROWS, _LEAST_SHARE = 15, 0.005
_MOST_INSIDE = 3


def function_cells(function: HotFunction) -> list[str]:
    """Return a function's table row, in the order of `FUNCTION_HEADER`."""
    inside = (
        f"{e.seconds / function.seconds:.0%} {e.name}" for e in function.inside[:_MOST_INSIDE]
    )
    return [
        format_value(function.seconds, "s"),
        f"{function.share:.0%}",
        format_count(function.calls) if function.calls else "",
        function.name,
        function.file + f":{function.line}" * bool(function.line),
        ", ".join(inside),
    ]


def operator_cells(operator: HotOperator, total: float) -> list[str]:
    """Return the row of an operator in a call of `total` seconds, as in `OPERATOR_HEADER`."""
    figures = format_value(operator.seconds, "s"), f"{operator.seconds / total:.0%}"
    return [*figures, format_count(operator.calls), operator.name, operator.shapes, operator.kernel]


def describe_call(profile: CaseProfile) -> str:
    """Say how long a call takes, and what it asks of the operating system if that is anything."""
    parts = [f"A call takes {format_value(profile.seconds, 's')}"]
    if profile.page_faults and profile.page_faults >= 2:
        parts.append(f"with {format_count(profile.page_faults)} page faults")
    if (share := (profile.system_time or 0.0) / profile.seconds) >= 2 * _LEAST_SHARE:
        parts.append(f"and about {share:.0%} of it is system time")
    return ", ".join(parts) + "."


def describe_method(profile: CaseProfile) -> str:
    """Say how many processes and which profilers the profile used, and how long it took."""
    runs, profilers = plural(profile.samples, "run"), " and ".join(profile.profilers)
    return f"{runs}, profiled by {profilers}; took {format_duration(profile.took)}"


def profile_lines(profile: CaseProfile, has_page: bool) -> Iterator[str]:
    """Yield the terminal report of `paceline profile`. `has_page` says that HTML was asked for."""
    yield f"code  {wording.describe_side(profile.side, profile.side)}"
    yield from (f"case  {profile.case}", "")
    shown = [each for each in profile.functions[:_MOST_ROWS] if each.share >= _LEAST_SHARE]
    rows = [list(FUNCTION_HEADER), *map(function_cells, shown)]
    if rest := profile.functions[len(shown) :]:
        seconds = sum(each.seconds for each in rest)
        others = HotFunction(f"{len(rest):,} more", seconds, seconds / profile.seconds, "")
        rows.append(function_cells(others))
    yield from (*align_columns(rows, numeric=(0, 1, 2)), "")
    if operators := profile.operators[:_MOST_ROWS]:
        cells = (operator_cells(each, profile.seconds) for each in operators)
        yield from (*align_columns([OPERATOR_HEADER, *cells], numeric=(0, 1, 2)), "")
    notes = [*profile.notes, *["Add --html FILE for the flame graph."] * (not has_page)]
    yield from (*notes, *[""] * bool(notes))
    yield f"{describe_call(profile)} ({describe_method(profile)})"
