"""A name has one direction, whichever way its values arrive."""

import json

import pytest
from stores import run_document, write_run

from paceline.formats.reading import read_results
from paceline.gate.baseline import baseline
from paceline.gate.compare_files import compare_files
from paceline.history.baselines import group_by_series
from paceline.measure.readings import logged_values
from paceline.model.directions import implied_direction
from paceline.model.errors import UsageError
from paceline.model.runs import Run
from paceline.nightly.detect import detect
from paceline.record.show import show
from paceline.store import files
from paceline.store.spools import parse_logged_values

NAMES = {
    "higher": """accuracy val_acc Top1 top-5 valAccuracy mAP mAP50 F1Score recall@10 success_rate
        throughput request_throughput tokens/s tokens_s TokensPerSecond rows_per_hour ops/us
        memory_bandwidth throughput_at_p99_latency latency_reduction free_memory_mb TFLOPS""",
    "lower": """loss train/loss top1_error latency_p99 first_token_time perplexity fid_score
        errors_per_second page_faults/s time_to_accuracy accuracy_drop mean_ttft_ms map_ms step_s
        time/s ms/token sec_per_step GPUTime total_bytes cycles""",
    None: "widgets glossary map_calls mixed_precision GFLOPs test_cpu_speed_mnist",
}
DIRECTIONS = {name: direction for direction, names in NAMES.items() for name in names.split()}
COMMIT = "abc1234"


def of_file(text):
    [result] = read_results(text.encode()).results
    return result.better


def of_spool(*lines):
    [point], _ = parse_logged_values(json.dumps(line).encode() for line in lines)
    return point.better


def of_benchmark(name):
    entry = {"benchmark": "net", "metric": name, "unit": "", "better": None, "values": [1]}
    [metric] = logged_values([entry])
    return metric.better


def of_counter(name):
    row = {"name": "net", "real_time": 1, "cpu_time": 1, name: 0.5}
    return read_results(json.dumps({"benchmarks": [row]}).encode()).results[-1].better


def asv_file(name):
    return json.dumps({"commit_hash": COMMIT, "params": {}, "results": {name: 0.5}})


WAYS = {
    "a metric's column": lambda name: of_file(f"name,run,{name}\nnet,1,0.5\n"),
    "a history's column": lambda name: of_file(f"commit,date,{name}\n{COMMIT},2024-03-01,0.5\n"),
    "a metric's cell": lambda name: of_file(f"name,metric,value\nnet,{name},0.5\n"),
    "a benchmark's cell": lambda name: of_file(f"name,value\n{name},0.5\n"),
    "an exported row": lambda name: of_file(f"benchmark,params,metric,value\nnet,,{name},0.5\n"),
    "a JSON key": lambda name: of_file(
        json.dumps({"commit": COMMIT, "day": "2024-03-01", name: 0.5})
    ),
    "a key above the rows": lambda name: of_file(
        json.dumps({"metric": name, "results": [{"name": "net", "value": 0.5}]})
    ),
    "github-action-benchmark": lambda name: of_file(
        json.dumps([{"name": name, "unit": "", "value": 0.5}])
    ),
    "Bencher": lambda name: of_file(json.dumps({"net": {name: {"value": 0.5}}})),
    "Google Benchmark": of_counter,
    "log_data in a script": lambda name: of_spool(["net", name, "", None, 0.5]),
    "log_data in a benchmark": of_benchmark,
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_gives_a_name_the_same_direction(way):
    assert {name: WAYS[way](name) for name in DIRECTIONS} == DIRECTIONS


def test_tools_that_take_lower_for_better_do_so_only_where_the_name_says_nothing(repo):
    expected = {name: direction or "lower" for name, direction in DIRECTIONS.items()}
    assert {n: of_file(asv_file(f"accuracy.Suite.track_{n}")) for n in expected} == expected
    assert {n: of_file(json.dumps({n: {"mean": 1, "sigma": 1}})) for n in expected} == expected


def test_the_commands_that_record_agree(repo):
    tracked = {"accuracy": "higher", "val_acc": "higher", "loss": "lower"}
    suite = "".join(f"def track_{name}():\n    return 0.5\n" for name in tracked)
    repo.commit({"asv.conf.json": '{"version": 1, "repo": "."}', "benchmarks/net.py": suite})
    assert repo.plain("run", "--samples", "1").code == 0
    assert repo.plain("log", "throughput", "value", "3").code == 0
    assert {row["benchmark"]: row["better"] for row in repo.export()} == {
        **{f"net.track_{name}": direction for name, direction in tracked.items()},
        "throughput": "higher",
    }


@pytest.mark.parametrize(
    ("metric", "unit", "direction"),
    [
        ("map", "ms", "lower"),
        ("decode", "ms/token", "lower"),
        ("weights", "MiB", "lower"),
        ("free_memory", "B", "higher"),
        ("decode", "tokens/s", "higher"),
        ("parse_errors_fast", "items/s", "higher"),
        ("value", "errors/s", "lower"),
        ("value", "accuracy", "higher"),
        ("flop_count", "FLOP", None),
    ],
)
def test_a_unit_tells_the_direction(metric, unit, direction):
    assert implied_direction(metric, unit) == direction


@pytest.mark.parametrize(
    "text",
    [
        "name,accuracy,better\nnet,0.5,lower\n",
        "commit,accuracy,direction\nabc1234,0.5,minimize\n",
        "name,accuracy,higher_is_better\nnet,0.5,FALSE\n",
        "name,accuracy (lower is better)\nnet,0.5\n",
        "name,accuracy ↓\nnet,0.5\n",
        '{"name": "net", "accuracy": 0.5, "lowerIsBetter": true}',
        '{"better": "lower", "results": [{"name": "net", "accuracy": 0.5}]}',
        '[{"name": "net", "unit": "ops/s", "value": 0.5, "biggerIsBetter": false}]',
        '{"accuracy": {"mean": 0.5, "sigma": 0.1, "better": "lower"}}',
        "Unit accuracy/op better=lower\nBenchmarkNet 1 0.5 accuracy/op\n",
    ],
)
def test_a_stated_direction_wins(text):
    assert of_file(text) == "lower"


def test_a_direction_that_one_call_states_holds_for_all_values_of_the_name():
    assert of_spool(["net", "acc", "", None, 1], ["net", "acc", "", "lower", 2]) == "lower"


def test_a_direction_that_cannot_be_read_is_refused():
    with pytest.raises(UsageError, match="higher_is_better must be true, false or empty"):
        of_file("name,score,higher_is_better\nnet,0.5,maybe\n")


def test_a_halved_throughput_between_two_files_blocks(repo):
    for name, value in (("a.json", 4.5), ("b.json", 1.5)):
        repo.write({name: json.dumps({"date": "2026-01-01", "request_throughput": value})})
    found = compare_files(str(repo.root / "a.json"), str(repo.root / "b.json"), path=repo.root)
    assert (found.exit_code, found.results[0].verdict) == (1, "regressed")


def test_a_baseline_fails_on_the_worse_side_and_keeps_a_stated_direction(repo, monkeypatch):
    entry = {"mean": 0.9, "sigma": 0.1}
    repo.write({"cpu.json": json.dumps({"accuracy": entry, "widgets": entry})})
    monkeypatch.chdir(repo.root)

    def judge(test, mean, **options):
        stats = json.dumps({"mean": mean, "sigma": 0.1})
        found = baseline("cpu.json", test, sample_stats=stats, **options)
        return found.verdict, found.z

    assert [judge("accuracy", 0.7), judge("accuracy", 1.2)] == [("regressed", -2), ("passed", 3)]
    assert judge("accuracy", 0.7, better="lower") == judge("widgets", 0.7) == ("passed", -2)
    judge("widgets", 0.9, better="higher", update=True)
    assert judge("widgets", 0.7) == ("regressed", -2)


@pytest.mark.parametrize(
    ("benchmark", "metric", "recorded", "judged"),
    [
        ("accuracy", "value", [None, None], "higher"),
        ("net.track_accuracy", "value", ["lower", "lower"], "higher"),
        ("net", "widgets", ["lower", "higher"], "higher"),
        ("net", "accuracy", ["lower", "lower"], "lower"),
        ("net.track_widgets", "value", ["lower", "lower"], "lower"),
    ],
)
def test_a_stored_series_that_halves(repo, benchmark, metric, recorded, judged):
    """`recorded` has the direction of the earlier points, and that of the latest."""
    for number in range(16):
        point = {"benchmark": benchmark, "metric": metric, "better": recorded[number == 15]}
        point["samples"] = [0.9 if number < 8 else 0.45]
        document = run_document(number, f"{number:040x}", points=[point])
        write_run(repo.root / ".paceline/store", document)
    found = detect(path=repo.root)
    assert (len(found.alerts), len(found.improvements)) == (
        (1, 0) if judged == "higher" else (0, 1)
    )
    assert show(benchmark, path=repo.root).series[0].better == judged
    [[past]] = group_by_series([files.parse(json.dumps(document).encode(), Run)]).values()
    assert past.point.better == judged
