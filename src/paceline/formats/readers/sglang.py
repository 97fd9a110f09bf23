"""SGLang's serving benchmark, `python -m sglang.bench_serving`: its JSON Lines and console."""

from typing import Any

from paceline.formats.format import first_item, has_keys
from paceline.formats.serving import runs
from paceline.formats.serving.readers import serving_formats
from paceline.formats.serving.runs import ServingRun, pick_settings
from paceline.formats.tool_fields import Settings

_LOAD = ("backend", "dataset_name", "request_rate", "max_concurrency")
_RANDOM_LENGTHS = ("random_input_len", "random_output_len", "random_range_ratio")
# The server reports hundreds of settings, among them its API key and a seed that always differs.
_SERVER = (
    "tp_size",
    "dp_size",
    "pp_size",
    "ep_size",
    "dtype",
    "quantization",
    "kv_cache_dtype",
    "attention_backend",
    "speculative_algorithm",
    "chunked_prefill_size",
    "max_running_requests",
    "disable_radix_cache",
    "disable_cuda_graph",
    "enable_torch_compile",
)


def _is_run(fields: Any) -> bool:
    """Return whether a JSON value is the result of one run."""
    return has_keys(fields, "completed", "total_output_tokens_retokenized")


def _server_info(fields: Settings) -> Settings:
    """Return the server's settings. A router lists those of the servers behind it instead."""
    info = fields.get("server_info")
    if not isinstance(info, dict):
        return {}
    candidates = info, first_item(info.get("decode")), first_item(info.get("internal_states"))
    return next((each for each in candidates if has_keys(each, "model_path")), {})


def _describe(line: int, fields: Settings) -> ServingRun:
    """Describe a run. The lengths of every dataset are recorded, but only its own are params."""
    server, dataset = _server_info(fields), str(fields.get("dataset_name"))
    lengths = (
        _RANDOM_LENGTHS if dataset.startswith(("random", "image")) else ("sharegpt_output_len",)
    )
    model = server.get("model_path") or fields.get("model") or runs.UNNAMED_MODEL
    return ServingRun(
        line,
        fields,
        str(model),
        pick_settings(fields, [*_LOAD, *lengths]),
        pick_settings(fields, ["tag", "num_prompts"]) | pick_settings(server, _SERVER),
        {"sglang": str(server["version"])} if server.get("version") else {},
    )


FORMATS = serving_formats("sglang", _is_run, _describe, _describe, of_sglang=True)
