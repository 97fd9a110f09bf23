"""vLLM's serving benchmark, `vllm bench serve` or `benchmark_serving.py`: its JSON and console."""

import re
from typing import Any

from paceline.formats.format import has_keys
from paceline.formats.serving import runs
from paceline.formats.serving.readers import serving_formats
from paceline.formats.serving.runs import ServingRun, pick_settings
from paceline.formats.tool_fields import Settings

_LOAD = (
    "backend",
    "num_prompts",
    "request_rate",
    "max_concurrency",
    "burstiness",
    "best_of",
    "use_beam_search",
    "ramp_up_strategy",
    "ramp_up_start_rps",
    "ramp_up_end_rps",
)
# The JSON has these only if the user passes them to `--metadata`.
_DATASET = re.compile(r"dataset(_name)?|(\w+_)?(input|output|prefix)_len|[io]sl")
# Fields that differ between runs of the same case.
_NOT_SETTINGS = re.compile(
    r"model(_id)?|endpoint_type|duration|completed|failed|max_output_tokens_per_s"
    r"|max_concurrent_requests|(\w+_)?(date|time|timestamp|version|commit|sha|hash|revision|seed)"
    r"|(run|job|build|pipeline)(_id|_number)?"
)


def _is_run(fields: Any) -> bool:
    """Return whether a JSON value is the result of one run."""
    return (
        has_keys(fields, "completed")
        and not fields.keys().isdisjoint(("request_throughput", "request_inthroughput"))
        and not fields.keys().isdisjoint(("model_id", "total_input_tokens"))
        and "total_output_tokens_retokenized" not in fields  # which is SGLang's
    )


def _from_json(line: int, fields: Settings) -> ServingRun:
    """Describe a run from its JSON, in which the user's metadata stands among the tool's fields."""
    fields = {"backend": fields.get("endpoint_type"), **fields}
    names = list(fields)
    added = [
        name
        for name in names
        if not (name in _LOAD or _NOT_SETTINGS.fullmatch(name) or runs.is_result_field(name))
    ]
    # `vllm bench sweep` writes the settings that it varies after the run's number.
    swept = names[names.index("run_number") :] if "run_number" in names else []
    own = [name for name in added if name in swept or _DATASET.fullmatch(name)]
    # `--metadata` gives only text. A number is something that a later release has measured.
    others = [name for name in added if name not in own and isinstance(fields[name], str)]
    model = str(fields.get("model_id") or runs.UNNAMED_MODEL)
    params = pick_settings(fields, [*_LOAD, *own])
    return ServingRun(line, fields, model, params, pick_settings(fields, others), {})


def _from_console(line: int, fields: Settings) -> ServingRun:
    """Describe a run from its table and arguments, as the case that its JSON would give."""
    model = str(fields.get("model") or runs.UNNAMED_MODEL)
    dataset = pick_settings(fields, list(filter(_DATASET.fullmatch, fields)))
    return ServingRun(line, fields, model, pick_settings(fields, _LOAD), dataset, {})


FORMATS = serving_formats("vllm", _is_run, _from_json, _from_console, of_sglang=False)
