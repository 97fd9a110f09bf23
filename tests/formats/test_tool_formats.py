"""The files in data/formats were written by the real tools, but for those of JMH, NVBench, LNT,
github-action-benchmark, Bencher and hyperfine 2, which follow their documented layouts."""

import contextlib
import gzip
import json
import math
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paceline.formats import normalization, source
from paceline.formats.reading import read_results
from paceline.formats.records import FormatError
from paceline.formats.tool_units import parse_tool_unit
from paceline.model.errors import UsageError
from paceline.worker import asv_names, pytest_names
from paceline.worker.params import case_name

DATA = Path(__file__).parents[1] / "data" / "formats"
ESTIMATES = DATA / "criterion/sum/128/new/estimates.json"
ASV = DATA / "asv/builder/result.json"
FILES = [*sorted(path for path in DATA.iterdir() if path.is_file()), ESTIMATES, ASV]
JSON_FILES = [path for path in FILES if path.suffix == ".json"]
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)


def read(content, path=None):
    if isinstance(content, Path):
        content, path = content.read_bytes(), content
    content = content.encode() if isinstance(content, str) else content
    results = read_results(content, path).results
    return {f"{case_name(r.benchmark, r.params)} {r.metric}": r for r in results}


def figures(results):
    return {
        key: (r.samples, r.unit, r.better, r.processes, r.failure) for key, r in results.items()
    }


LONG = "Vectors/large/fill a vector of a hundred thousand whole numbers with zeros"
GO = "example.invalid/sums.Benchmark"
GROUP = "a rather long group name/sum/128"


@pytest.mark.parametrize(
    ("name", "key", "value", "unit", "better", "by_process"),
    [
        ("google.txt", "BM_fill[n=4096] time", 384e-9, "s", "lower", [3]),
        ("google.txt", "BM_fill[n=4096] bandwidth", 23.0811 * 2**30, "B/s", "higher", [3]),
        ("google.txt", "BM_fill[n=4096] throughput", 6.05057e6, "items/s", "higher", [3]),
        ("google.txt", "BM_pair<int,long>/8 each", 151.298e-9, "s", "lower", [1]),
        ("google-tabular.txt", "BM_fill[n=4096] cache hits", 1500, "", None, [3]),
        ("google-tabular.txt", "BM_pair<int,long>/64 time", 0.455e-6, "s", "lower", [1]),
        ("google.csv", "BM_fill[n=4096] cpu_time", 161.352e-9, "s", "lower", [3]),
        ("go.txt", f"{GO}Make[size=64,gomaxprocs=2] bandwidth", 1021.04e6, "B/s", "higher", [2]),
        ("go.txt", f"{GO}Chatty[gomaxprocs=2] time", 0.9282e-9, "s", "lower", [2]),
        ("go.txt", f"{GO}Chatty[gomaxprocs=2] p99-ns", 1.5e-6, "s", "lower", [2]),
        ("go.jsonl", f"{GO}Make[size=64,gomaxprocs=2] time", 82.03e-9, "s", "lower", [1]),
        ("libtest.txt", "add time", 587.97e-9, "s", "lower", [1]),
        ("libtest.jsonl", "add bandwidth", 1217e6, "B/s", "higher", [1]),
        ("criterion.txt", "fib 20 time", 22.003e-9, "s", "lower", [1]),
        ("criterion.txt", f"{GROUP} bandwidth", 666.28 * 2**20, "B/s", "higher", [1]),
        ("catch2.txt", "Vectors/fill time", 2.7018e-6, "s", "lower", [1]),
        ("catch2.txt", f"{LONG} time", 253.977e-6, "s", "lower", [1]),
        ("catch2.xml", f"{LONG} time", 256134e-9, "s", "lower", [1]),
        ("hyperfine-2.json", "nap time", 0.012, "s", "lower", [1, 1, 1]),
        ("jmh.json", "org.example.Sums.loop[n=64] throughput", 2500, "items/s", "higher", [2, 2]),
        ("jmh.json", "org.example.Sums.loop[n=64] gc.alloc.rate.norm", 24, "B", "lower", [1]),
        ("jmh.json", "org.example.Sums.loop[jmh_mode=sample,jmh_threads=4] time", 7.5e-6, "s", "lower", [1]),
        ("jmh.csv", "org.example.Sums.loop[n=64] time", 12.5e-9, "s", "lower", [1]),
        ("nvbench.json", "copy[Elements=1024,Device=0] gpu_time", 25e-6, "s", "lower", [1]),
        ("lnt-1.json", "dir/sort.c execution_time", 1.6, "s", "lower", [1, 1]),
        ("lnt-2.json", "sort score", 12, "", "higher", [1]),
        ("lnt-2.json", "crash compile_time", 0.5, "s", "lower", [1]),
        ("action.json", "free value", 1.5e6, "B", "higher", [1]),
        ("data.js", "BenchmarkSum[suite=Go] time", 260e-9, "s", "lower", [1]),
        ("bencher.json", "sum time", 88e-9, "s", "lower", [1]),
        ("bencher-1.json", "sum[n=8] time_p99", 120e-9, "s", "lower", [1]),
        (ASV, "sums.track_delay value", 0.0125, "s", "lower", [1]),
    ],
)  # fmt: skip
def test_a_value_comes_out_in_base_units(name, key, value, unit, better, by_process):
    result = read(DATA / name)[key]
    assert median(result.samples) == pytest.approx(value, rel=1e-9, abs=0)
    assert (result.unit, result.better) == (unit, better)
    assert [len(samples) for samples in result.by_process()] == by_process


def document(name):
    return json.loads((DATA / name).read_text())


def test_the_median_of_the_samples_is_the_one_that_the_tool_gives():
    [google] = [b for b in document("google.json")["benchmarks"] if b["name"].endswith("_median")]
    for name, key, theirs, by_process in (
        ("google.json", "BM_fill[n=4096] time", google["real_time"] / 1e9, [3]),
        ("pytest.json", "test_sums.py::test_sum[n=10] time", document("pytest.json")["benchmarks"][0]["stats"]["median"], [5]),
        ("hyperfine.json", "sleep 0.001[n=0.001] time", document("hyperfine.json")["results"][0]["median"], [1, 1, 1]),
        ("hyperfine.csv", "sleep 0.001[n=0.001] time", document("hyperfine.json")["results"][0]["median"], [1]),
        (ESTIMATES, f"{GROUP} time", document(ESTIMATES)["median"]["point_estimate"] / 1e9, [10]),
        (ASV, "sums.Sums.time_sum[n=1000,kind=set] time", document(ASV)["results"]["sums.Sums.time_sum"][0][3], [3]),
    ):  # fmt: skip
        result = read(DATA / name)[key]
        assert median(result.samples) == pytest.approx(theirs, rel=1e-9, abs=0)
        assert [len(samples) for samples in result.by_process()] == by_process


def test_pyperf_keeps_its_processes_apart_and_leaves_out_warm_ups():
    runs = document("pyperf.json")["benchmarks"][0]["runs"]
    assert read(DATA / "pyperf.json")["sum time"].by_process() == [run["values"] for run in runs]


@pytest.mark.parametrize(
    ("name", "key", "reason", "skipped"),
    [
        *((f"google{end}", "BM_broken time", 'no "input"', False) for end in (".json", ".csv", ".txt")),
        *((f"catch2{end}", "Broken/throws time", "no input", False) for end in (".xml", ".txt")),
        *((f"go{end}", f"{GO}Broken time", "it failed", False) for end in (".txt", ".jsonl")),
        *((f"libtest{end}", "broken time", "it failed", False) for end in (".txt", ".jsonl")),
        *((f"lnt-{n}.json", "crash execution_time", "its execution_status is FAIL", False) for n in (1, 2)),
        ("nvbench.json", "copy[Elements=0,Device=0] time", "Nothing to copy.", True),
        (ASV, "sums.time_broken time", "it failed under asv", False),
        (ASV, "sums.Sums.time_sum[n=10,kind=set] time", "asv skipped it", True),
    ],
)  # fmt: skip
def test_a_failure_has_its_reason_and_no_numbers(name, key, reason, skipped):
    result = read(DATA / name)[key]
    assert (result.samples, result.failure, result.skipped) == ((), reason, skipped)


@pytest.mark.parametrize(
    "names",
    [
        ("google.json", "google.txt", "google-tabular.txt"),
        ("catch2.xml", "catch2.txt"),
        ("go.txt", "go.jsonl"),
        ("libtest.txt", "libtest.jsonl"),
        ("hyperfine.json", "hyperfine.csv"),
    ],
)
def test_the_layouts_of_one_tool_give_the_same_series(names):
    assert len({frozenset(read(DATA / name)) for name in names}) == 1


def test_aggregates_stand_in_only_where_there_are_no_repetitions():
    rows = {"BM_mean": 1, "BM_a_mean": 2, "BM_a_median": 3, "BM_a_stddev": 4, "BM_a_max": 5}
    table = "".join(f"{name}  {time} ns  {time} ns  9\n" for name, time in rows.items())
    results = read(f"Benchmark  Time  CPU  Iterations\n{table}BM_a_fast  6 ns  6 ns  1000\n")
    times = {r.benchmark: r.samples for r in results.values() if r.metric == "time"}
    assert times == {"BM_mean": (1e-9,), "BM_a": (3e-9,), "BM_a_fast": (6e-9,)}


def test_go_keeps_packages_apart_and_knows_a_new_process():
    run = "BenchmarkA 10 {} ns/op\nPASS\nok  \t{}\t1s\n".format
    results = read(run(1, "x") + run(2, "y") + run(3, "x"))
    assert results["x.BenchmarkA time"].by_process() == [[1e-9], [3e-9]]
    assert results["y.BenchmarkA time"].samples == (2e-9,)


def test_a_history_keeps_each_commit_with_its_date_and_author():
    first, second = read_results((DATA / "data.js").read_bytes()).results
    assert (first.origin.commit, second.origin.commit) == ("1f" * 20, "2e" * 20)
    assert first.origin.date == datetime(2024, 3, 1, 11, tzinfo=UTC)
    assert (first.origin.author, first.origin.subject) == ("Test", "Tune")


def test_only_a_version_that_an_asv_benchmark_sets_is_one():
    results = read(ASV)
    hashed = results["sums.peakmem_zeros peak_memory"]
    assert (hashed.version, len(hashed.definition)) == ("", 12)
    assert results["sums.track_delay value"].version == "2"


def test_asv_version_1_is_read_without_its_neighbours():
    results = {
        "a.time_x": {"params": [["1", "'b'"]], "result": [1, None], "samples": [[1, 1], None]},
        "a.mem_y": 7,
        "a.track_z": "fast",
    }
    read_back = read(json.dumps({"commit_hash": "ab" * 20, "params": {}, "results": results}))
    assert {key: r.samples for key, r in read_back.items()} == {
        "a.time_x[param1=1] time": (1, 1),
        "a.time_x[param1=b] time": (),
        "a.mem_y memory": (7,),
        "a.track_z value": (),
    }


def test_params_are_named_alike_in_every_process():
    reprs = ["1", "1e-05", "True", "'a'", "(1, 2)", "<f at 0x7f1>", "<f at 0x8e2>", "exit()"]
    values = [1, 1e-5, True, "a", "(1, 2)", "<f> (0)", "<f> (1)", "exit()"]
    assert asv_names.param_values(reprs) == values
    live = pytest_names.case_of("test_sums.py::test_pick[least]", {"pick": min})
    assert f"{case_name(*live)} time" in read(DATA / "pytest.json")


@pytest.mark.parametrize(
    ("unit", "base", "scale"),
    [
        ("ns/iter", "s", 1e-9),
        ("ops/us", "items/s", 1e6),
        ("Kelem/s", "items/s", 1e3),
        ("GiB/s", "B/s", 2**30),
        ("MB/sec", "B/s", 1e6),
        ("tokens/ms", "tokens/s", 1e3),
        ("Mb", "Mb", 1),
    ],
)
def test_units_as_tools_spell_them(unit, base, scale):
    assert (parse_tool_unit(unit)[0], float(parse_tool_unit(unit)[1])) == (base, scale)


def in_ci(text):
    lines = ["Compiling...", '{"level": "info"}', *text.splitlines(), "Done in 3 s"]
    return "".join(f"2024-03-01T12:00:00.1234567Z \x1b[32m{line}\x1b[0m\n" for line in lines)


@each_file
def test_a_file_as_it_is_saved_or_logged_gives_the_same_results(path):
    text, clean = path.read_text(), figures(read(path))
    for content in (
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.encode("cp1252"),
        gzip.compress(text.encode()),
        text.rstrip("\n"),
        in_ci(text),
    ):
        assert figures(read(content, path)) == clean


def test_a_csv_may_have_been_through_a_spreadsheet():
    rows = [line.split(",")[::-1] for line in (DATA / "hyperfine.csv").read_text().splitlines()]
    saved = "\n".join(";".join(c if " " in c else c.replace(".", ",") for c in row) for row in rows)
    assert figures(read(f"Results\n\n{saved}\n;;;\n")) == figures(read(DATA / "hyperfine.csv"))


def test_one_log_may_hold_several_tools():
    names = ("libtest.txt", "criterion.txt", "go.txt", "google.txt")
    together = read("".join((DATA / name).read_text() for name in names))
    assert set(together) == {key for name in names for key in read(DATA / name)}


@pytest.mark.parametrize("path", [*JSON_FILES, DATA / "data.js", DATA / "catch2.xml"], ids=str)
def test_a_document_that_is_cut_short_is_refused_with_its_line(path):
    text = path.read_text().rstrip()
    for share in (0.3, 0.6, 0.99):
        cut = text[: int(len(text) * share)]
        line = cut.rstrip().count("\n") + 1
        with pytest.raises(FormatError, match=f"{path.name}: line {line}: .*cut short"):
            read(cut, path)


@pytest.mark.parametrize(
    ("name", "until"),
    [
        ("go.txt", "1128 ns"),
        ("go.txt", "49418"),
        ("libtest.txt", "587.9"),
        ("criterion.txt", "[952.23 ns 1.4"),
        ("google.txt", "0.490 us"),
        ("google.csv", "254.644,16"),
        ("catch2.txt", "2.5247 ms"),
    ],
)
def test_a_log_that_stops_within_a_result_is_refused(name, until):
    cut = (DATA / name).read_text().partition(until)[0] + until
    with pytest.raises(FormatError, match=f"line {cut.count(chr(10)) + 1}: .*cut short"):
        read(cut)


def test_nothing_in_a_file_is_executed_or_expanded(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hidden")
    entity = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{secret.as_uri()}">]>\n'
    with pytest.raises(FormatError, match=r"line 2: .*undefined entity"):
        read(entity + '<Catch2TestRun><TestCase name="&e;"/></Catch2TestRun>')
    with pytest.raises(FormatError, match="line 1: not valid JSON"):
        read("window.BENCHMARK_DATA = (() => ({entries: {}}))()")


def test_size_and_nesting_are_limited(monkeypatch):
    for content, cause in (
        ('{"a":' * 100_000, "nested too deep"),
        ("<Catch2TestRun>" + "<a>" * 1000, "nested more than 100"),
        (" \n", "line 1: it is empty"),
    ):
        with pytest.raises(FormatError, match=cause):
            read(content)
    monkeypatch.setattr(normalization, "MAX_RESULTS", 3)
    for path in (DATA / "go.txt", ASV):
        with pytest.raises(FormatError, match="more than 3 results"):
            read(path)
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    with pytest.raises(FormatError, match="unpacks to more"):
        read(gzip.compress(b" " * 2000))


def test_a_long_log_is_detected_by_its_ends_and_read_whole(monkeypatch):
    monkeypatch.setattr(source, "_DETECTION_WINDOW", 100)
    filler = "compiling\n" * 50
    log = f"{filler}BenchmarkA 1 2 ns/op\n{filler}BenchmarkB 1 3 ns/op\n"
    assert set(read(log)) == {"BenchmarkA time", "BenchmarkB time"}


def test_a_format_can_be_forced():
    assert read_results(b"BenchmarkA 10 3 hits\n", format="Go").results[0].samples == (3,)
    with pytest.raises(UsageError, match="did you mean 'hyperfine'"):
        read_results(b"{}", format="hyperfin")
    with pytest.raises(FormatError, match="without a result in the format jmh"):
        read_results((DATA / "go.txt").read_bytes(), format="jmh")


def check_is_sound(content, path):
    with contextlib.suppress(FormatError):
        for result in read(content, path).values():
            assert result.benchmark.encode() and result.metric
            assert bool(result.samples) != bool(result.failure)
            assert all(map(math.isfinite, result.samples))
            assert len(result.processes) in (0, len(result.samples))


@settings(max_examples=300)
@given(
    st.sampled_from(FILES), st.randoms(use_true_random=False), st.binary(max_size=4), st.booleans()
)
def test_damaged_bytes_give_results_or_a_refusal(path, draw, inserted, cut):
    content = path.read_bytes()
    place = draw.randrange(len(content))
    rest = b"" if cut else content[place + draw.randrange(20) :]
    check_is_sound(content[:place] + inserted + rest, path)


ODD = [None, True, -1, 0, 1e308, 10**30, math.nan, math.inf, "", "x", "\ud800", [], [[]], {}]


@settings(max_examples=300)
@given(st.sampled_from(JSON_FILES), st.data(), st.sampled_from(ODD))
def test_a_value_of_another_shape_gives_results_or_a_refusal(path, data, odd):
    root = holder = [json.loads(path.read_text())]
    key = 0
    for _ in range(data.draw(st.integers(1, 7))):
        if isinstance(inner := holder[key], list | dict) and inner:
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            holder, key = inner, data.draw(st.sampled_from(keys))
    holder[key] = odd
    check_is_sound(json.dumps(root[0]), path)
