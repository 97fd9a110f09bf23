"""Tells from a column's header what it holds: its role in a plain table, its unit, or a status."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from paceline.formats.quantities import FULL_WIDTH_TO_ASCII
from paceline.formats.tool_units import OPERATIONS, parse_tool_unit
from paceline.model.directions import implied_direction, names_a_rate
from paceline.model.units import COUNTED_FLOPS

# The usual column names for each role. If several columns fit one, the earliest name here wins.
ROLES = {
    "benchmark": "benchmark benchmark_name bench name test test_name testcase test_case case "
    "case_name workload model model_name operator op op_name operation kernel function task",
    "metric": "metric metric_name measure",
    "value": "value median mean average avg result measurement val",
    "unit": "unit units time_unit",
    "commit": "commit commit_sha commit_hash commit_id sha git_sha git_commit git_hash "
    "git_revision revision rev hash",
    "testbed": "testbed test_bed machine machine_name runner host hostname",
    "date": "date commit_date datetime date_time timestamp run_date created_at day",
    "better": "better direction higher_is_better bigger_is_better greater_is_better "
    "larger_is_better lower_is_better smaller_is_better less_is_better",
    **{name: name for name in ("params", "samples", "reason", "level", "measured", "dirty")},
}
_ROLE_OF = {name: role for role, names in ROLES.items() for name in names.split()}
_SETTING = re.compile(
    r"[bchkmnw]|(\w+_)?(size|shape|length|len|threads|workers|cores|gpus|dim|dtype|seed|depth|rate)"
    r"|bs|batch|device|backend|mode|config|lr|epochs?|width|height|layers|channels|(n|num)_\w+"
)
_MEASURED_SETTING = re.compile(
    r"\w*(model|binary|file|code|heap|error|frame|hit|miss|sample)s?_\w+"
    r"|\w*(success|failure|win|pass|acceptance)_rate"
)
_BOOKKEEPING = re.compile(
    r"|unnamed_\d+|id|index|row|no|run|runs|run_id|trial|repeat|rep|reps|repetitions?|iterations?"
    r"|iters?|rounds?|sample|count|min|max|range|error|err|ci|cv|iqr|mad"
    r"|(\w+_)?(std|stdev|stddev|std_dev|sd|sigma|stderr|variance|deviation)(_\w+)?"
)
_REMARK = re.compile(
    r"notes?|comments?|remarks?|description|extra|author|email|branch|message|subject|url|link"
    r"|version|tag|build|build_id|job|job_id|pr"
)
_BRACKETED = re.compile(r"(.*?)[\s_]*(?:\(([^()]{1,30})\)|\[([^\[\]]{1,30})\])")
_SUFFIXED = re.compile(r"(.+?)(?:[\s_]+in[\s_]+|[\s_,/-]+)([^\W_]+(?:/s|_per_s|_s)?|%)", re.I)
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]|[KMG]B$)")
_BYTES = re.compile(r"([kmgt])(i?)b(/s)?")
_KNOWN_UNITS = ("s", "B", "B/s", "FLOP/s", OPERATIONS, "%")
_NUMBER_WITH_UNIT = re.compile(
    r"[-+]?\.?\d[\d.,]*(?:[eE][-+]?\d+)? ?[^\s\d]{0,8}(?: ?(?:±|\+/?-).*)?"
)
_SPEED = re.compile(r"throughput|speed|perf|rate|achieved", re.IGNORECASE)
_RATES = re.compile(r"\w+(/|[ _]per[ _])(s|sec|second)|qps|fps", re.IGNORECASE)

Status = Literal["ok", "failed", "skipped", "unknown"]

_OK = re.compile(r"ok(ay)?|pass(ed)?|succe\w+|done|complete(d)?|finished|valid|good|[✓✔✅]\W?")
_SKIPPED = re.compile(r"skip.*|ignored|disabled|unsupported|not[ _](run|supported)|pending")
_FAILED = re.compile(
    r"(?!no\b).*(fail|error|exception|\boom|time[d _-]*out|crash|out[ _]of[ _]memory|killed|abort"
    r"|segfault|segv|cancel|invalid|incomplete).*|err|nok|dnf|tle|[✗✘❌]\W?",
    re.DOTALL,
)
_YES, _NO = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
_SUCCESS_FLAG = re.compile(r"(is_)?(ok|success|successful|succeeded|passed|valid)")
_FAILURE_FLAG = re.compile(r"(is_)?(failed|failure|oom|timed_out|crashed|error_occurred)")
_EXIT_CODE = re.compile(r"(exit|return)_?(code|status)|rc")
_ERROR_MESSAGE = re.compile(r"(error|err|exception|failure)(_(message|msg|reason))?")
_MAYBE_STATUS = ("state", "outcome", "result", "verdict")  # these may also be a param or the value


class Column(NamedTuple):
    """A parsed column header."""

    name: str  # in lower case, with underscores, and without the unit
    label: str  # as written, without the unit
    unit: str

    @property
    def role(self) -> str | None:
        """The key of `ROLES` that has this name, such as `benchmark` for `test_name`, or None."""
        return _ROLE_OF.get(self.name)

    @property
    def is_setting(self) -> bool:
        """Whether the name is that of an input, such as `batch_size` or `dtype`."""
        fits = _SETTING.fullmatch(self.name) and not _MEASURED_SETTING.fullmatch(self.name)
        return bool(fits) and not self.unit

    @property
    def is_measure(self) -> bool:
        """Whether the header names something measured, by a unit or a word such as `latency`."""
        return bool(self.unit or implied_direction(self.label)) and not self.is_setting

    @property
    def is_bookkeeping(self) -> bool:
        """Whether the column counts rows or repeats, or is a statistic such as `stddev`."""
        return _BOOKKEEPING.fullmatch(self.name) is not None

    @property
    def is_remark(self) -> bool:
        """Whether the column holds notes or labels that are not stored, such as `comment`."""
        return _REMARK.fullmatch(self.name) is not None


@functools.lru_cache(maxsize=4096)
def parse_column(header: str) -> Column:
    """Split a header into its name and unit.

    `Time (ms)`, `time [ms]`, `time_ms`, `timeMs` and `time in ms` all give `time` and `ms`.
    """
    label, unit = " ".join(header[:300].translate(FULL_WIDTH_TO_ASCII).split()), ""
    if _SPEED.search(label):
        label = COUNTED_FLOPS.sub(r"\1FLOPS", label)
    elif found := re.fullmatch(r"#?(FLOPs) ?[(\[]([KMGT])[)\]]", label):
        label = found[2] + found[1]
    spaced, is_rate = _CAMEL.sub(" ", label), names_a_rate(label)
    if (found := _BRACKETED.fullmatch(label)) and _is_unit(found[2] or found[3], bracketed=True):
        label, unit = found[1] or "value", found[2] or found[3]
    elif _RATES.fullmatch(label) and not _is_unit(label) and (label.isalpha() or is_rate):
        unit = "1/s" if label.isalpha() else re.sub(r"(?i)[ _]per[ _]", "/", label)
    elif COUNTED_FLOPS.fullmatch(label):
        label, unit = "flop count", label
    elif len(label) > 1 and _is_unit(label) and label.casefold() != "bytes":
        label, unit = "value", label
    elif (
        (found := _SUFFIXED.fullmatch(spaced))
        and _is_unit(found[2])
        and not (
            is_rate and parse_tool_unit(normalize_unit_case(found[2]))[0] == "s"
        )  # as in `TokensPerSecond`
    ):
        label, unit = label[: len(found[1])] if spaced == label else found[1], found[2]
    name = re.sub(r"[^\w/%@]+", "_", _CAMEL.sub("_", label).casefold()).strip("_")
    name = name.replace("_isbetter", "_is_better")  # `Is` is too short to be split off above
    return Column(name, label, normalize_unit_case(unit))


def normalize_unit_case(unit: str) -> str:
    """Restore the usual spelling of a unit from a header in one letter case: `mb_s` is `MB/s`."""
    unit = re.sub(r"(?i)(_per)?_s$", "/s", unit.strip())
    size = _BYTES.fullmatch(unit.casefold())
    if size and (size[2] or unit.islower() or unit.isupper() or unit.endswith("B")):
        return f"{size[1].upper()}{size[2]}B{size[3] or ''}"
    return (
        unit if parse_tool_unit(unit)[0] in ("B", "B/s") or not unit.isupper() else unit.casefold()
    )


def _is_unit(text: str, bracketed: bool = False) -> bool:
    """Return whether part of a header is a unit. More words count as units inside brackets."""
    base = parse_tool_unit(normalize_unit_case(text))[0]
    if bracketed:
        others = ("count", "ratio", "x", "cycles", "qps", "fps", "w", "j", "db")
        return base in _KNOWN_UNITS or "/" in base or base.casefold() in others
    # As a last word, these more often mean minimum, height and so on.
    is_word = text.casefold() in ("min", "h", "b", "flops", "ps") and base != OPERATIONS
    return base in _KNOWN_UNITS and not is_word


def merge_unit_row(names: Sequence[str], below: Sequence[str]) -> list[str] | None:
    """Return the names with their units added, if the row below holds units, and None otherwise."""
    units = [cell.strip("()[] ") for cell in below]
    units = [unit if _is_unit(unit, bracketed=True) else "" for unit in units]
    if len(units) < len(names) or not any(units) or re.search(r"\d", "".join(below)):
        return None
    if "unit" in (parse_column(name).role for name in names):
        return None
    pairs = zip(names, units, strict=False)
    return [
        f"{name} ({unit})" if unit and not parse_column(name).unit else name for name, unit in pairs
    ]


def is_text(cell: object) -> bool:
    """Return whether the cell holds text, and not a number with or without a unit."""
    return (
        isinstance(cell, str)
        and bool(cell)
        and not _NUMBER_WITH_UNIT.fullmatch(cell[:100].translate(FULL_WIDTH_TO_ASCII))
    )


def has_name_column(names: Collection[str], first_row: Collection[object]) -> bool:
    """Return whether the first row has a text cell, which can name it, before a measured number.

    This recognises a table whose header has no usual name such as `benchmark`.
    """
    pairs = [
        (parse_column(name), cell) for name, cell in zip(names, first_row, strict=False) if name
    ]
    texts = [at for at, (kind, cell) in enumerate(pairs) if is_text(cell) and not kind.role]
    return len(names) == len(first_row) and any(
        (kind.unit or (texts[0] == 0 and (kind.is_measure or kind.role == "value")))
        and _NUMBER_WITH_UNIT.fullmatch(str(cell)[:100])
        for kind, cell in (pairs[texts[0] :] if texts else ())
    )


def header_score(names: Collection[str]) -> int:
    """Count the usual column names, or return 0 if none is for a benchmark, a commit or a date."""
    columns = [parse_column(name) for name in names if name]
    if len(columns) < 2 or {"benchmark", "commit", "date"}.isdisjoint(c.role for c in columns):
        return 0
    named = [c for c in columns if not c.name[:1].isdigit() and c.name.count("_") < 5]
    return sum(bool(c.role or c.is_measure) for c in named)


def is_status_column(name: str, cells: Sequence[Any]) -> bool:
    """Return whether a column says if each row's run succeeded. `cells` are its filled cells."""
    words = {_normalize_cell(cell) for cell in cells}
    if name == "status" or name.endswith("_status") or _EXIT_CODE.fullmatch(name):
        return True
    if _ERROR_MESSAGE.fullmatch(name):  # an `error` column of numbers is a spread
        return all(word[:1].isalpha() for word in words)
    if _SUCCESS_FLAG.fullmatch(name) or _FAILURE_FLAG.fullmatch(name):
        return words <= {*_YES, *_NO}
    return name in _MAYBE_STATUS and any(_OK.fullmatch(word) for word in words)


def parse_status(name: str, cell: Any) -> Status:
    """Return what a cell of the status column `name` says about its row's run."""
    word = _normalize_cell(cell)
    if _OK.fullmatch(word):
        return "ok"
    if _EXIT_CODE.fullmatch(name):
        return "ok" if word in ("0", "0.0") else "failed"
    if _ERROR_MESSAGE.fullmatch(name) or _FAILURE_FLAG.fullmatch(name):
        return "ok" if word in _NO else "failed"
    if _SUCCESS_FLAG.fullmatch(name) or word in ("true", "false"):
        return "ok" if word in _YES else "failed"
    if _SKIPPED.fullmatch(word):
        return "skipped"
    return "failed" if _FAILED.fullmatch(word) else "unknown"


def _normalize_cell(cell: Any) -> str:
    return str(cell)[:200].strip().casefold()
