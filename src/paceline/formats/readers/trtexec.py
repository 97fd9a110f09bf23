"""The log of TensorRT's trtexec, in the layout of version 7 and in that of 8 and later."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import PureWindowsPath
from typing import Any

from paceline.formats.embedded_tables import parse_number
from paceline.formats.format import Format
from paceline.formats.records import FormatError, Origin, Result
from paceline.formats.source import Source
from paceline.model.runs import Environment

_BANNER = re.compile(r"&&&& (RUNNING|PASSED|FAILED) TensorRT\.trtexec[^#]*#?(.*)")
_MESSAGE = re.compile(r"(?:\[(\d\d/\d\d/\d{4}-[\d:]{8})\] )?\[([IE])\] +(.*)")
_FIGURE = re.compile(r"(mean|median|percentile\(99%\)|percentile)(?: =|:) ([^\s,]+) ms( at 99%)?")
_TIMES = {
    "latency": "latency",
    "host latency": "latency",
    "end-to-end host latency": "end_to_end_latency",
    "enqueue time": "enqueue_time",
    "h2d latency": "h2d_latency",
    "gpu compute time": "gpu_compute_time",
    "gpu compute": "gpu_compute_time",
    "d2h latency": "d2h_latency",
}
_TAILS = ("latency", "gpu_compute_time")
_MODELS = ("onnx", "loadEngine", "uff", "deploy", "model")
# The options that change what is measured, not how it is reported.
_OPTIONS = re.compile(
    r"shapes|optShapes|batch|(inf)?[sS]treams|fp16|bf16|fp8|int8|int4|best|noTF32|stronglyTyped"
    r"|sparsity|useCudaGraph|useDLACore|noDataTransfers|builderOptimizationLevel|threads"
)


@dataclass
class _Run:
    """What the log says of one run of trtexec."""

    command: str = ""
    figures: dict[str, dict[str, float]] = field(default_factory=dict)  # by metric and statistic
    fields: dict[str, str] = field(default_factory=dict)
    section: str = ""

    def add_message(self, line: int, message: str) -> None:
        """Record the statistics, or the `key: value` field, in one informational line."""
        key, _, value = (part.strip() for part in message.partition(":"))
        if key.casefold() in _TIMES:
            self.section = _TIMES[key.casefold()]
        elif key.casefold() == "throughput":
            if qps := parse_number(value.partition(" ")[0], line):  # 7 says 0 for explicit batches
                self.figures["throughput"] = {"mean": qps}
        elif key not in ("min", "max", "mean", "median", "percentile"):
            self.section = ""
            self.fields.setdefault(key, value)
        for name, printed, at_99 in _FIGURE.findall(message) if self.section else ():
            if name != "percentile" or at_99:
                statistic = "p99" if name.startswith("percentile") else name
                self.figures.setdefault(self.section, {})[statistic] = parse_number(printed, line)

    def identify(self) -> tuple[str, dict[str, Any]]:
        """Return the model file's name, and as params the options that change what is measured."""
        options = dict(re.findall(r" --(\w+)(?:=(\S+))?", self.command))
        files = [options.get(name) for name in _MODELS] + [self.fields.get("Model"), "trtexec"]
        name = PureWindowsPath(next(filter(None, files)).strip("'\"")).stem
        chosen = sorted(filter(_OPTIONS.fullmatch, options))
        return name, {key: options[key] or True for key in chosen}

    def origin(self) -> Origin:
        """Return the run's date, device and TensorRT version."""
        measured = None
        with contextlib.suppress(KeyError, ValueError):
            measured = datetime.strptime(self.fields["at"], "%m/%d/%Y-%H:%M:%S").replace(tzinfo=UTC)
        device, version = self.fields.get("Selected Device"), self.fields.get("TensorRT version")
        libraries = {"TensorRT": version} if version else {}
        environment = Environment(devices=(device,) if device else (), libraries=libraries)
        return Origin(measured=measured, environment=environment)


def _read_runs(source: Source) -> Iterator[tuple[_Run, bool]]:
    """Yield each run in the log, and whether it failed."""
    run, line = _Run(), 1
    for line, text in source.lines():
        if banner := _BANNER.search(text):
            if banner[1] == "RUNNING":
                yield from [(run, not run.figures)] if run.command or run.figures else ()
                run = _Run(banner[2])
            else:
                run.command = banner[2] or run.command
                yield run, banner[1] == "FAILED"
                run = _Run()
        elif found := _MESSAGE.search(text):
            run.fields.setdefault("at", found[1] or "")
            if found[2] == "E":
                run.fields.setdefault("error", found[3])
            else:
                run.add_message(line, found[3])
    if run.command or (run.figures and "gpu_compute_time" not in run.figures):
        raise FormatError("the log ends before trtexec does; is it cut short?", line)
    yield run, False


def _read(source: Source) -> Iterator[Result]:
    """Yield each run's throughput, its median times and some 99th percentiles, or its failure."""
    origins: dict[tuple[str, ...], Origin] = {}
    for process, (run, failed) in enumerate(_read_runs(source)):
        (name, params), own = run.identify(), run.origin()
        origin = origins.setdefault(own.environment.devices, own)
        if failed:
            cause = run.fields.get("error", "trtexec failed")
            yield Result(name, "latency", params=params, origin=origin, failure=cause)
            continue
        for metric, figures in run.figures.items():
            unit = "1/s" if metric == "throughput" else "ms"
            values = {metric: figures.get("median", figures.get("mean"))}
            values[f"{metric}_p99"] = figures.get("p99") if metric in _TAILS else None
            for each, value in values.items():
                if value:  # the transfers take no time where they are switched off
                    yield Result(name, each, (value,), unit, params, None, origin, (process,))


def _detect(source: Source) -> bool:
    """Return whether the text has trtexec's banner or its line of GPU times."""
    return source.has(r"&&&& \w+ TensorRT\.trtexec") or source.has(r"\[I\] GPU Compute\b")


FORMAT = Format("trtexec", _detect, _read, log=True)
