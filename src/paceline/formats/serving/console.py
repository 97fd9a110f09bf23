"""Reads the tables that the serving benchmarks print, into the fields that their JSON has."""

import re
from collections.abc import Iterator

from paceline.formats.embedded_tables import parse_number
from paceline.formats.records import FormatError
from paceline.formats.source import Source
from paceline.formats.tool_fields import Settings

TITLE = r"= Serving Benchmark Result =+[ \t]*$"
_LATENCY = re.compile(r"(mean|median|p[\d.]+) (ttft|tpot|itl|e2el|e2e latency) \(ms\)")
_NUMBERS = {
    "successful requests": "completed",
    "failed requests": "failed",
    "total input tokens": "total_input_tokens",
    "total generated tokens": "total_output_tokens",
    "request throughput (req/s)": "request_throughput",
    "request goodput (req/s)": "request_goodput",
    "input token throughput (tok/s)": "input_throughput",
    "output token throughput (tok/s)": "output_throughput",
    "total token throughput (tok/s)": "total_token_throughput",
    "total throughput (tok/s)": "total_token_throughput",
    "accept length": "accept_length",
    "acceptance length": "accept_length",
    "acceptance rate (%)": "spec_decode_acceptance_rate",
}
# vLLM prints some of these before the table.
_SETTINGS = {
    "backend": "backend",
    "traffic request rate": "request_rate",
    "request rate configured (rps)": "request_rate",
    "burstiness factor": "burstiness",
    "maximum request concurrency": "max_concurrency",
    "max request concurrency": "max_concurrency",
    "max reqeuest concurrency": "max_concurrency",  # as SGLang spelled it for a time
}
_ARGUMENT = re.compile(r"[( ](\w+)=(?:'([^']*)'|([\w.+-]+))(?=[,)])")
_CONSTANTS = {"None": None, "not": None, "True": True, "False": False}  # "not" begins "not set"


def runs_in_console(source: Source, of_sglang: bool) -> Iterator[tuple[int, Settings]]:
    """Yield the line and fields of each of one tool's tables, with the arguments printed above.

    Only SGLang's table names the backend.
    """
    arguments: Settings = {}
    fields: Settings = {}
    start, has_backend = 0, False
    for line, text in source.lines():
        label, _, value = (" ".join(part.split()) for part in text.partition(":"))
        label = label.casefold()
        if re.search(TITLE, text):
            if start:
                break
            start, has_backend = line, False
        elif start and re.fullmatch(r"\s*={20,}", text):
            if has_backend == of_sglang:
                yield start, {**arguments, **fields}
            start, fields = 0, {}
        elif not start and "Namespace(" in text and "num_prompts=" in text:
            arguments, fields = _parse_arguments(text), {}
        elif label in _SETTINGS and value and (start or label != "backend"):
            fields[_SETTINGS[label]] = _parse_setting(value.split()[0])
            has_backend |= label == "backend"
        elif start and (name := _field_name(label)):
            source.refuse_if_cut(line)
            fields[name] = parse_number(value, line)
    if start:
        raise FormatError("the table of results is cut short", start)


def _field_name(label: str) -> str | None:
    """Return the JSON's name for the number in a row of the table, or None if it is not read."""
    found = _LATENCY.fullmatch(label)
    return f"{found[1]}_{found[2].replace(' ', '_')}_ms" if found else _NUMBERS.get(label)


def _parse_arguments(text: str) -> Settings:
    """Return the plain values in a printed `argparse.Namespace`."""
    return {name: quoted or _parse_setting(word) for name, quoted, word in _ARGUMENT.findall(text)}


def _parse_setting(word: str) -> object:
    """Return a printed setting as a constant or a number if it is one."""
    return float(word) if re.fullmatch(r"\d{1,15}(\.\d+)?", word) else _CONSTANTS.get(word, word)
