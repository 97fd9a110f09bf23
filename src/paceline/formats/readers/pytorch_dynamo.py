"""The CSV that PyTorch's benchmarks/dynamo writes, with a row for each run of a model."""

import re
from collections.abc import Iterator
from typing import Any

from paceline.formats.embedded_tables import Row, has_header, read_rows_under
from paceline.formats.format import Format
from paceline.formats.quantities import parse_param_cell
from paceline.formats.records import Result
from paceline.formats.source import Source

_COLUMNS = ("batch_size", "dev", "name")
UNITS = {
    "speedup": "ratio",
    "abs_latency": "ms",
    "compilation_latency": "s",
    "compression_ratio": "ratio",
    "eager_peak_mem": "GB",
    "dynamo_peak_mem": "GB",
    "calls_captured": "count",
    "unique_graphs": "count",
    "graph_breaks": "count",
    "unique_graph_breaks": "count",
    "autograd_captures": "count",
    "autograd_compiles": "count",
    "cudagraph_skips": "count",
}


def _detect(source: Source) -> bool:
    """Return whether the text has the header of a performance or an accuracy run."""
    return any(has_header(source, first, *_COLUMNS) for first in ("speedup", "accuracy"))


def _find_failure(row: Row) -> str:
    """Return why a row's model failed, or "". It then has a word, or zero, for its speedup."""
    status = row.cells.get("speedup", row.cells.get("accuracy", ""))
    if "speedup" not in row.cells:
        return "" if status.startswith("pass") else status
    if re.match(r"[^\W\d]", status):
        return status
    return "" if row.number("speedup") else "it did not run: its speedup is 0"


def _read(source: Source) -> Iterator[Result]:
    """Yield each model's metrics, or its failure."""
    for row in read_rows_under(source, *_COLUMNS, min_cells=4):
        name = row.name("name")
        params: dict[str, Any] = {"device": row.cells["dev"]}
        if batch := parse_param_cell(row.cells["batch_size"]):
            params["batch_size"] = batch
        if row.cells.get("tag"):
            params["tag"] = row.cells["tag"]
        if failure := _find_failure(row):
            metric = "speedup" if "speedup" in row.cells else "accuracy"
            yield Result(name, metric, params=params, failure=failure, skipped="skip" in failure)
            continue
        for metric, unit in UNITS.items():
            value = row.number(metric)
            if value or (value == 0 and unit == "count"):  # rows are padded with zeros
                yield Result(name, metric, (value,), unit, params, processes=(row.line,))


FORMAT = Format("pytorch-dynamo", _detect, _read, log=True)
