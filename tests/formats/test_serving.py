"""vLLM's and SGLang's serving benchmarks, on files written here after each tool's source."""

import json
import math
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.formats.reading import read_results
from paceline.formats.records import FormatError
from paceline.gate.compare_files import compare_files
from paceline.model.naming import case_name

MEASURED = {
    "duration": 2.5,
    "completed": 10,
    "total_input_tokens": 1000,
    "total_output_tokens": 500,
    "request_throughput": 4.0,
    "output_throughput": 200.0,
    "mean_ttft_ms": 30.0,
    "std_ttft_ms": 2.0,
    "p99.9_ttft_ms": 80.0,
    "median_tpot_ms": 0.0,
}
VLLM = {
    "date": "20260102-030405",
    "backend": "openai",
    "model_id": "org/net",
    "num_prompts": 10,
    "request_rate": 5.0,
    "burstiness": 1.0,
    "max_concurrency": None,
    **MEASURED,
    "request_goodput:": 3.0,
    "median_e2el_ms": 900.0,
}
VLLM_CONSOLE = """\
Namespace(backend='vllm', model='org/net', tokenizer=None, num_prompts=10, random_input_len=100, max_concurrency=None)
Traffic request rate: 5.0
Burstiness factor: 1.0 (Poisson process)
Maximum request concurrency: None
============ Serving Benchmark Result ============
Successful requests:                     10
Benchmark duration (s):                  2.50
Total input tokens:                      1000
Total generated tokens:                  500
Request throughput (req/s):              4.00
Request goodput (req/s):                 3.00
Output token throughput (tok/s):         200.00
---------------Time to First Token----------------
Mean TTFT (ms):                          30.00
P99.9 TTFT (ms):                         80.00
Median TPOT (ms):                        0.00
Median E2EL (ms):                        900.00
==================================================
"""
SGLANG = {
    "backend": "sglang",
    "dataset_name": "sharegpt",
    "request_rate": math.inf,
    "max_concurrency": 8,
    "sharegpt_output_len": None,
    "random_input_len": 1024,
    "server_info": {"model_path": "org/net", "api_key": "k", "tp_size": 1, "version": "0.5.5"},
    **MEASURED,
    "total_output_tokens_retokenized": 498,
    "median_e2e_latency_ms": 900.0,
    "accept_length": None,
}
SGLANG_CONSOLE = VLLM_CONSOLE[VLLM_CONSOLE.index("====") :].replace(
    "Successful",
    "Backend:   sglang\nTraffic request rate:   inf\nMax request concurrency:  not set\nSuccessful",
)
DETAILS = {"ttfts": [0.02] * 10, "itls": [[0.01]] * 10, "errors": [""] * 10}
SHARED_VALUES = {
    "request_throughput": (4, "items/s", "higher"),
    "output_throughput": (200, "tokens/s", "higher"),
    "mean_ttft": (0.03, "s", "lower"),
    "p99.9_ttft": (0.08, "s", "lower"),
    "median_e2el": (0.9, "s", "lower"),
    "mean_input_len": (100, "tokens", None),
    "mean_output_len": (50, "tokens", None),
}
GOODPUT = {"request_goodput": (3, "items/s", "higher")}
OF_VLLM = (
    "vllm",
    "org/net[num_prompts=10,request_rate=5]",
    {**GOODPUT, "failed_requests": (0, "count", "lower")},
)
COMPLETED = {"completed_requests": (10, "count", "higher")}
OF_SGLANG = "sglang", "org/net[dataset_name=sharegpt,request_rate=inf,max_concurrency=8]", COMPLETED
FILES = [
    (json.dumps(VLLM), *OF_VLLM),
    (json.dumps([VLLM | DETAILS], indent=2), *OF_VLLM),
    (VLLM_CONSOLE, *OF_VLLM),
    (json.dumps(SGLANG), *OF_SGLANG),
    (json.dumps({**SGLANG, "server_info": {"decode": [SGLANG["server_info"]]}}), *OF_SGLANG),
    (
        json.dumps({**SGLANG, "server_info": {"internal_states": [SGLANG["server_info"]]}}),
        *OF_SGLANG,
    ),
    (SGLANG_CONSOLE, "sglang", "serving[request_rate=inf]", GOODPUT | COMPLETED),
]


def lines(*runs):
    return "\n".join(map(json.dumps, runs))


def read(text):
    return read_results(text.encode()).results


def cases(text):
    return list(dict.fromkeys(case_name(r.benchmark, r.params) for r in read(text)))


@pytest.mark.parametrize(("text", "format", "case", "own"), FILES, ids=range(len(FILES)))
def test_each_output_gives_its_values_units_and_directions(text, format, case, own):
    logged = "".join(f"2024-03-01T10:00:00.0Z {line}\r\n" for line in text.split("\n"))
    for content in (text, f"starting\n{logged}done\n"):
        assert (read_results(content.encode()).format, cases(content)) == (format, [case])
        found = {r.metric: (*r.samples, r.unit, r.better) for r in read(content)}
        assert found == SHARED_VALUES | own


def test_a_sweep_in_one_file_is_told_apart_and_repeats_are_not():
    case = OF_VLLM[1].removesuffix("]")
    repeats = [{**VLLM, "version": f"0.{n}", "total_output_tokens": 440 + 20 * n} for n in range(3)]
    assert cases(lines(*repeats)) == [f"{case}]"]
    assert cases(lines({**VLLM, "tp": "1"}, {**VLLM, "tp": "2"})) == [
        f"{case},tp={n}]" for n in (1, 2)
    ]
    assert cases(lines(VLLM, {**VLLM, "total_input_tokens": 10_230})) == [
        f"{case},rough_input_len={n}]" for n in (128, 1024)
    ]
    assert cases(lines({**VLLM, "input_len": "100", "gpu": "a"})) == [f"{case},input_len=100]"]
    assert cases(lines({**VLLM, "run_number": 1, "max_num_seqs": 4})) == [f"{case},max_num_seqs=4]"]


def test_only_chosen_settings_of_sglangs_server_become_params():
    other = {**SGLANG["server_info"], "tp_size": 2, "api_key": "j", "random_seed": 4}
    results = read(lines(SGLANG, {**SGLANG, "server_info": other}))
    assert {tuple(r.params.items())[3:] for r in results} == {(("tp_size", n),) for n in (1, 2)}
    assert results[0].origin.environment.libraries == {"sglang": "0.5.5"}
    [case] = cases(lines({**SGLANG, "dataset_name": "random"}))
    assert "random_input_len=1024" in case


def test_joined_files_are_separate_processes_and_keep_their_date_and_commit():
    first = read(json.dumps({**VLLM, "commit": "abc1234"}) * 2)[0]
    assert (first.by_process(), first.origin.commit) == ([[4.0], [4.0]], "abc1234")
    assert first.origin.measured == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("run", "change", "code", "blocking"),
    [
        (VLLM, {"mean_ttft_ms": 31.0, "std_ttft_ms": 20.0, "total_output_tokens": 520}, 0, []),
        (VLLM, {"output_throughput": 60.0}, 1, ["output_throughput"]),
        (VLLM, {"completed": 9}, 1, ["failed_requests"]),
        (SGLANG, {"median_e2e_latency_ms": 2700.0}, 1, ["median_e2el"]),
        (SGLANG, {"completed": 7}, 1, ["completed_requests"]),
        (VLLM, {"completed": 0, "errors": ["Traceback:\nrefused\n"]}, 3, ["time"]),
    ],
)
def test_two_files_are_judged(tmp_path, run, change, code, blocking):
    (tmp_path / "a").write_text(json.dumps(run))
    (tmp_path / "b").write_text(json.dumps(run | change))
    found = compare_files(base=str(tmp_path / "a"), head=str(tmp_path / "b"), path=tmp_path)
    assert (found.exit_code, [r.metric for r in found.results if r.blocks]) == (code, blocking)
    assert code != 3 or found.results[0].reason == "no request succeeded: refused"


@pytest.mark.parametrize(("tokens", "notes"), [(520, 0), (50, 1)])
def test_two_files_with_different_loads_are_pointed_out(tmp_path, tokens, notes):
    (tmp_path / "a").write_text(json.dumps(VLLM))
    (tmp_path / "b").write_text(json.dumps(VLLM | {"total_output_tokens": tokens}))
    found = compare_files(base=str(tmp_path / "a"), head=str(tmp_path / "b"), path=tmp_path)
    assert sum(note.startswith("The loads differ") for note in found.notes) == notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VLLM_CONSOLE[:-51], "line 5: the table of results is cut short"),
        (VLLM_CONSOLE[:-60], "line 17: the file is cut short"),
        (lines(VLLM, VLLM)[:-9], "line 2: not valid JSON, or cut short"),
        (lines(VLLM, {**VLLM, "mean_ttft_ms": "slow"}), "line 2: mean_ttft_ms: Expected `float`"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(text, message):
    with pytest.raises(FormatError, match=message):
        read(text)


@given(st.sampled_from([VLLM, SGLANG]), st.data())
def test_any_value_in_any_field_gives_results_or_names_the_field(run, data):
    name = data.draw(st.sampled_from(list(run)))
    value = data.draw(
        st.sampled_from([None, "", "x", -1, 0, math.nan, 1e308, [], [1], {"decode": 1}])
    )
    try:
        results = read(json.dumps({**run, name: value}))
    except FormatError as error:
        results = []
        assert str(error).startswith(f"line 1: {name}: ")
    assert all(result.failure or math.isfinite(result.samples[0]) for result in results)


@pytest.mark.end_to_end
def test_a_serving_benchmark_runs_as_a_command_that_times_itself(repo):
    script = "import sys; open(sys.argv[1], 'a').write(open('result').read())"
    command = json.dumps([sys.executable, "-c", script, "{output}"])
    config = f'[commands.serve]\nrun = {command}\nformat = "vllm"'
    repo.commit({"paceline.toml": config, "result": json.dumps(VLLM)})
    repo.write({"result": json.dumps({**VLLM, "mean_ttft_ms": 120.0})})
    run = repo.compare("HEAD")
    assert (run.code, [r["metric"] for r in run.report["results"] if r["blocks"]]) == (
        1,
        ["mean_ttft"],
    )
