"""oneDNN: the performance report of benchdnn, and the library's verbose log."""

import re
from collections.abc import Iterator
from typing import Any

from paceline.formats.embedded_tables import parse_number
from paceline.formats.format import Format
from paceline.formats.records import FormatError, Result
from paceline.formats.source import Source

_TEMPLATE = re.compile(r"(?:Output template|Template entries): (\S*%\S+%.*)")
_FIGURE = re.compile(r"%([-0+]?)([KMG]?)(time|flops|bw|ops|freq|clocks|[io]?bytes|c\w*time)%")
_FIGURES = {"time": ("time", "ms"), "flops": ("flops", "FLOP/s"), "bw": ("bandwidth", "B/s")}
_SCALES = {"": 1.0, "K": 1e3, "M": 1e6, "G": 1e9}
_PROBLEM_ENTRIES = ("%DESC%", "%desc%", "%prb%")  # they may have commas of their own
_RUN_OPTIONS = re.compile(r"--(mode|mode-modifier|max-ms-per-prb|fix-times-per-prb|engine)=\S+")
_FAILED = re.compile(r"\d+:(FAILED|UNIMPLEMENTED)\b.*?__REPRO: (.*)")
_EVENT = re.compile(
    r"(?:onednn|dnnl|mkldnn)_verbose,(?:v\d+,)?(?:[\d.]+,)?(?:(primitive|graph|ukernel),)?"
    r"(exec|exec:external|create|create:cache_miss),(.*)"
)
_MIN_FIELDS = 6


def _identify_case(name: str, problem: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and params of a benchdnn problem, without the options for how it was run."""
    problem = " ".join(_RUN_OPTIONS.sub("", problem).split())
    found = re.search(r'n"([^"]+)"$', problem) or re.search(r"(?:^| )--(\w+)(?: |$)", problem)
    params = {key: value for key, value in {**settings, "problem": problem}.items() if value}
    return name.strip('"') or (found[1] if found else "benchdnn"), params


def _parse_report_row(template: list[str], text: str, line: int) -> Iterator[Result]:
    """Yield the time, FLOP rate and bandwidth in a row that follows benchdnn's output template."""
    cells = text.split(",")
    extra = len(cells) - len(template)
    problem_at = next(
        (place for place, entry in enumerate(template) if entry in _PROBLEM_ENTRIES), None
    )
    if extra < 0 or (extra and problem_at is None):
        raise FormatError(
            f"{len(cells)} cells for a template of {len(template)}; is it cut short?", line
        )
    if problem_at is not None:
        cells[problem_at : problem_at + extra + 1] = [
            ",".join(cells[problem_at : problem_at + extra + 1])
        ]
    settings, figures = {}, {}
    for entry, cell in zip(template, cells, strict=True):
        if found := _FIGURE.fullmatch(entry):
            if re.fullmatch(r"(min|avg|max)_\w+", cell):  # the row of headers
                return
            if found[3] in _FIGURES:
                figures[found[3], found[1] or "-"] = parse_number(cell, line) * _SCALES[found[2]]
        elif entry.startswith("%") and entry not in ("%impl%", "%idx%"):
            settings["problem" if entry in _PROBLEM_ENTRIES else entry.strip("%")] = cell
    name, params = _identify_case(settings.pop("name", ""), settings.pop("problem", ""), settings)
    for kind, (metric, unit) in _FIGURES.items():
        mean, best = figures.get((kind, "0")), figures.get((kind, "-"))
        if value := mean or best:  # a problem that was skipped has zeros
            yield Result(name, metric, (value,), unit, params)
        if mean and best and kind == "time":
            yield Result(name, "min_time", (best,), unit, params)


def _read_report(source: Source) -> Iterator[Result]:
    """Yield the results and failures in benchdnn's performance report."""
    template: list[str] = []
    for line, whole in source.lines():
        text = whole.strip()
        if found := _TEMPLATE.search(text):
            template = found[1].split(",")
        elif found := _FAILED.match(text):
            engine = re.search(r"--engine=(\w+)", text)
            name, params = _identify_case("", found[2], {"engine": engine[1] if engine else "cpu"})
            yield Result(name, params=params, failure=f"benchdnn says {found[1]}")
        elif template and _is_row(template, text):
            yield from _parse_report_row(template, text, line)


def _is_row(template: list[str], text: str) -> bool:
    """Return whether a line is a row of the report with this template."""
    if not template[0].startswith("%"):
        return text.partition(",")[0] == template[0]
    ends_in_number = re.search(r"(^|,)[\d.e+-]+$", text) is not None
    return ends_in_number and text.count(",") >= len(template) - 1 and "_verbose," not in text


def _identify_primitive(fields: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the kind and params of the primitive in the fields of a verbose line.

    The implementation is not a param, so that a series shows it when the library picks another.
    """
    if fields[0] in ("cpu", "gpu") or fields[0].startswith(("cpu:", "gpu:", "cpu2", "gpu2")):
        engine, kind, _, propagation, memory, *details, problem = fields
    else:  # before version 1
        engine, kind, (propagation, memory, *details, problem) = "cpu", fields[0], fields[-4:]
    params = {
        "engine": engine,
        "problem": problem,
        "propagation": propagation.replace("undef", ""),
        "memory": memory,
        "attributes": " ".join(" ".join(details).split()),
    }
    return kind, {key: value for key, value in params.items() if value}


def _read_verbose(source: Source) -> Iterator[Result]:
    """Yield the time of each execution and creation in oneDNN's verbose log."""
    width = 0
    last_line = source.text.count("\n") + 1
    for line, text in source.lines():
        found = _EVENT.search(text)
        if not found and "_verbose" in text and text.count(",") < 2 * _MIN_FIELDS - 1:
            source.refuse_if_cut(line)
        if not found or found[1] == "ukernel":
            continue
        *fields, time = found[3].split(",")
        if len(fields) < (width if line == last_line else 0) or len(fields) < _MIN_FIELDS - 1:
            raise FormatError("the line is cut short", line)
        if found[1] == "graph":
            name, params = fields[2], {"engine": fields[0], "ops": fields[3]}
            params["tensors"] = "".join(fields[5:6])
        else:
            name, params = _identify_primitive(fields)
            width = min(width or len(fields), len(fields))
        metric = "time" if found[2].startswith("exec") else "create_time"
        yield Result(name, metric, (parse_number(time, line),), "ms", params)


FORMATS = (
    Format("onednn", lambda s: s.has(_TEMPLATE.pattern), _read_report, log=True),
    Format(
        "onednn", lambda s: s.has(r"_verbose,") and s.has(_EVENT.pattern), _read_verbose, log=True
    ),
)
