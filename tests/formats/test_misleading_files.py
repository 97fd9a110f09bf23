"""Files that are easy to read wrongly with no error."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.formats.reading import read_results
from paceline.formats.records import FormatError
from paceline.worker.params import case_name


def results(text):
    found = read_results(text.encode()).results
    return {f"{case_name(r.benchmark, r.params)} {r.metric}": r for r in found}


def values(text):
    return {key: r.failure or list(r.samples) for key, r in results(text).items()}


def warned(text):
    return "\n".join(read_results(text.encode()).warnings)


TIMED = "time:   [1.0 s 2.0 s 3.0 s]\n"
LONG = "parse/a_name_that_is_longer_than_the_terminal"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"Performance has improved.\nBenchmarking a/b: Collecting 9 samples ia/b\n  {TIMED}", "a/b"),
        (f"Benchmarking a/b: Warming up for Benchmarking a/b: Analyzinga/b   {TIMED}", "a/b"),
        (f"Benchmarking a/b\nwhat it printed\n  {TIMED}", "a/b"),
        (f"Benchmarking {LONG[:35]}{LONG}\n  {TIMED}", LONG),
        (f"Benchmarking {LONG}\n{LONG}\nBenchmarking next\n  {TIMED}", LONG),
        (f"{LONG}\n  2 (4.00%) high mild\n  {TIMED}", LONG),
    ],
)  # fmt: skip
def test_criterion_is_named_by_its_id_and_never_by_a_remark(text, name):
    assert values(text) == {f"{name} time": [2]}


def test_a_criterion_result_with_no_id_is_refused():
    with pytest.raises(FormatError, match=r"line 3: .*no benchmark's name"):
        results(f"a {TIMED}  No change in performance detected.\n  {TIMED}")


@pytest.mark.parametrize("header", ["name,fill,time (s)", "name,fill (%),time (s)"])
def test_a_fraction_that_tells_rows_apart_is_a_param(header):
    table = f"{header}\nmul,0.5,5\nmul,0.9,1\n"
    assert values(table) == {"mul[fill=0.5] time": [5], "mul[fill=0.9] time": [1]}
    assert "for a param" in warned(table)


def test_the_spelling_of_a_name_or_a_fraction_makes_no_other_case():
    table = "name,fill,time (s)\n\xe9,5E-01,5\ne\u0301,0.9,1\n"
    assert values(table) == {"\xe9[fill=0.5] time": [5], "\xe9[fill=0.9] time": [1]}


@pytest.mark.parametrize("apart", ["run", "n"])
def test_a_fraction_stays_a_metric_where_another_column_tells_rows_apart(apart):
    found = results(f"name,{apart},fill,time (s)\nmul,1,0.5,5\nmul,2,0.9,1\n")
    assert {r.metric for r in found.values()} == {"fill", "time"}


def test_rows_pooled_over_an_ignored_amount_are_said():
    assert "differ only in 'count'" in warned("name,count,time (s)\na,10,1\na,1000,90\n")


@pytest.mark.parametrize(
    ("column", "good", "bad", "reason"),
    [
        ("status", "ok", "timeout", "timeout"),
        ("Status", "", "CUDA OOM", "CUDA OOM"),
        ("result", "PASS", "FAIL", "result: FAIL"),
        ("success", "true", "false", "success: false"),
        ("exit code", "0", "137", "exit code: 137"),
        ("error", "", "no kernel", "error: no kernel"),
    ],
)
@pytest.mark.parametrize("time", ["60", ""])
def test_a_row_that_failed_is_no_measurement(column, good, bad, reason, time):
    table = f"name,time (s),{column}\na,2,{good}\nb,{time},{bad}\n"
    assert values(table) == {"a time": [2], "b time": reason}


def test_a_skipped_row_is_a_gap_and_an_unknown_status_is_said():
    table = "name,time (s),status\na,2,odd\nb,0,skipped\n"
    assert values(table) == {"a time": [2]}
    assert "'odd'" in warned(table)


def operators(*times):
    case = "# Benchmarking PyTorch: add\n# Name: add{}\nForward Execution Time (us) : {}"
    return "\n".join(case.format(*each) for each in enumerate(times))


def verbose(*times):
    return "\n".join(f"dnnl_verbose,exec,cpu,sum,jit,undef,f32,,,8x8,{time}" for time in times)


@pytest.mark.parametrize(
    "text",
    [
        operators("2"),
        operators("12.345", "2"),
        operators("12.340", "25.1"),
        verbose("7.43701", "2"),
        verbose("7.43701", "21."),
        verbose("7.4e-05", "2.5"),
        "name,time (s)\na,1.50\nb,2.25\nc,3.75\nd,1",
    ],
)
def test_a_file_that_stops_inside_a_number_is_refused(text):
    with pytest.raises(FormatError, match="stops inside its last number"):
        results(text)
    assert results(f"{text}\n")


@given(st.lists(st.integers(1, 10**7), min_size=2, max_size=5))
def test_digits_like_the_other_rows_show_that_a_file_is_whole(thousandths):
    times = [f"{n / 1000:.3f}" for n in thousandths]
    for text in (operators(*times), "name,time (s)" + "".join(f"\na,{t}" for t in times)):
        assert values(text) == values(f"{text}\n")
        assert not warned(text)


def test_a_last_number_that_may_be_cut_is_said():
    assert values(verbose("120", "13")) == values(verbose("120") + "\n")
    assert "was left out" in warned(verbose("120", "13"))
    assert "may be cut short" in warned(operators("2.5"))
    assert "may be cut short" in warned("name,time (s)\na,1.25\nb,2")


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("MS/s", ("throughput", (4,), "MS/s", "higher")),
        ("MB/s", ("bandwidth", (4e6,), "B/s", "higher")),
        ("ops/ms", ("throughput", (4e3,), "items/s", "higher")),
        ("cycles/iter", ("cycles", (4,), "count", "lower")),
        ("µs/iter", ("time", (4e-6,), "s", "lower")),
    ],
)
def test_anything_a_second_is_a_rate_in_libtest(typed, expected):
    [r] = results(f"test send ... bench:   4 {typed} (+/- 1)\n").values()
    assert (r.metric, r.samples, r.unit, r.better) == expected


@pytest.mark.parametrize("header", ["GFLOPs", "FLOPs (G)", "GFLOP", "work (GFLOPs)"])
def test_flops_with_a_small_s_are_a_count(header):
    table = f"model,{header}\nnet,4.5\n"
    [r] = results(table).values()
    assert (r.samples, r.unit, r.better) == ((4.5e9,), "FLOP", None)
    assert "count of operations" in warned(table)


@pytest.mark.parametrize("header", ["GFLOPS", "GFLOP/s", "GFLOPs/s", "Throughput (GFLOPs)"])
def test_other_flops_are_a_rate(header):
    [r] = results(f"model,{header}\nnet,4.5\n").values()
    assert (r.samples, r.unit, r.better) == ((4.5e9,), "FLOP/s", "higher")


JMH = """\
Benchmark                      (text)   Mode  Cnt   Score    Error   Units
Sums.loop                   two words   avgt    5  12,500 ±  0,100    s/op
Sums.loop:·gc.alloc.rate    two words   avgt    5   3,000 ?  0,100  MB/sec
Sums.loop:·gc.count         two words   avgt    5     ≈ 0           counts
Sums.fold                         N/A  thrpt        7,000            ops/s
Sums.tail:tail·p0.99                a sample        2,000             s/op
"""


def test_the_table_that_jmh_prints():
    assert values(JMH) == {
        "Sums.loop[text=two words] time": [12.5],
        "Sums.loop[text=two words] gc.alloc.rate": [3e6],
        "Sums.loop[text=two words] gc.count": [0],
        "Sums.fold throughput": [7],
        "Sums.tail[text=a,jmh_mode=sample] p0.99": [2],
    }
    assert results(JMH)["Sums.loop[text=two words] gc.alloc.rate"].better is None
    for end in ("12,5", "s/o"):
        with pytest.raises(FormatError, match=r"line 2: .*cut short"):
            results(JMH[: JMH.index(end) + len(end)])


@pytest.mark.parametrize(
    ("printed", "cases"),
    [
        ("A/size-128 A/size-1024", "A/size-128 A/size-1024"),
        ("A/size-16 A/size-32", "A/size-16 A/size-32"),
        ("A/size-16 B", "A/size-16 B"),
        ("A/size-16-8 A/size-32-8", "A/size-16[gomaxprocs=8] A/size-32[gomaxprocs=8]"),
        ("A/size-16 A/size-16-2", "A/size-16 A/size-16[gomaxprocs=2]"),
        ("A/n=1-2 A/n=1-4", "A[n=1,gomaxprocs=2] A[n=1,gomaxprocs=4]"),
        ("A-2 A-4", "A[gomaxprocs=2] A[gomaxprocs=4]"),
    ],
)
def test_the_whole_file_says_which_endings_are_gomaxprocs(printed, cases):
    text = "".join(f"Benchmark{name} 100 10 ns/op\n" for name in printed.split())
    assert [*values(text)] == [f"Benchmark{case} time" for case in cases.split()]


@pytest.mark.parametrize(
    ("table", "case"),
    [
        ("Method,time (s)\nFoo,1.5\n", "Foo"),
        ("n,Algorithm,Time (s)\n10,Foo,1.5\n", "Foo[n=10]"),
        ("| Method | Mean | Error |\n|---|--:|--:|\n| Foo | 1.5 s | 0.1 s |\n", "Foo"),
        ("commit,Method,time (s)\nabc1234,Foo,1.5\n", "Foo"),
        ("cpu,memory (GB)\nXeon,64\n\nname,time (s)\nFoo,1.5\n", "Foo"),
        ('[{"variant": "Foo", "time_s": 1.5}]', "Foo"),
    ],
)
def test_the_first_column_of_text_names_the_rows(table, case):
    assert values(table) == {f"{case} time": [1.5]}


@pytest.mark.parametrize(
    "table",
    [
        "name,time (s)\na,1.5\nb,2.5\nTotal,4\n",
        "command,mean,stddev,user,system\na,1.5,0,0,0\nb,2.5,0,0,0\nTOTAL,4,0,0,0\n",
        "name,iterations,real_time,cpu_time,time_unit\na,1,2,2,s\nb,1,3,3,s\nGrand total,,5,,\n",
        "Benchmark,Mode,Threads,Samples,Score,Unit\na,avgt,1,1,2,s/op\nb,avgt,1,1,3,s/op\nTotal,,,,5,\n",
    ],
)
def test_a_row_of_totals_is_no_benchmark(table):
    assert {r.benchmark for r in results(table).values()} == {"a", "b"}
    assert "row of totals" in warned(table)


def test_a_benchmark_may_be_named_total():
    assert values("name,time (s)\nload,1\ntotal,9\n") == {"load time": [1], "total time": [9]}


def test_the_marks_of_markdown_are_no_part_of_a_cell():
    hyperfine = "| Command | Mean [s] | Min [s] | Max [s] | Relative |\n|:--|--:|--:|--:|--:|\n"
    assert values(hyperfine + "| `a \\| b` | 2.5 ± 0.1 | 2 | 3 | 1.00 |\n") == {"a | b time": [2.5]}
    assert values("| Way | time (s) |\n|--|--|\n| `a \\| b` | **2.5** |\n") == {"a | b time": [2.5]}


PYTEST = """\
------------------------- benchmark: 3 tests -------------------------
Name (time in ms)           Min            Median  Outliers  OPS (Kops/s)
----------------------------------------------------------------------
test_a[x y] (NOW)    1.0 (1.0)    1,500.0 (>1000.0)     1;2    4.0 (1.0)
test_a[x y] (0001_ab)  1.0 (1.0)      9.0 (1.0)         1;2    4.0 (1.0)
----------------------------------------------------------------------
Legend: 1 2 3 4
"""


def test_the_table_that_pytest_benchmark_prints():
    assert values(PYTEST) == {"test_a[x y] time": [1.5]}
    with pytest.raises(FormatError, match=r"line 4: .*cut"):
        results(PYTEST[: PYTEST.index("500")])


NVBENCH = """\
## copy

### [1] A GPU

| T  | Elements | Read    | Samples | CPU Time | Noise | GPU Time | Noise | Elem/s | Samples |
|----|----------|---------|---------|----------|-------|----------|-------|--------|---------|
| U8 | 2^3 = 8  | 1.0 MiB |     10x | 3.000 ms | 1.00% | 2.000 ms | 1.00% | 4.000K |     11x |
"""


def test_the_tables_that_nvbench_prints():
    case = "copy[T=U8,Elements=8,Device=1]"
    expected = {"time": 0.003, "gpu_time": 0.002, "throughput": 4000}
    assert values(NVBENCH) == {f"{case} {metric}": [value] for metric, value in expected.items()}
    with pytest.raises(FormatError, match=r"line 7: .*cut short"):
        results(NVBENCH[:-5])


def test_lnt_format_5_has_a_commit_and_no_units():
    report = (
        '{"format_version": "5", "machine": {"name": "m"}, "commit": {"value": "abc1234"}, '
        '"tests": [{"name": "a", "samples": [{"execution_time": 3}, {"execution_time": 4}]}]}'
    )
    [r] = results(report).values()
    assert (r.samples, r.unit, r.better, r.origin.commit) == ((3, 4), "", "lower", "abc1234")
    assert "no unit" in warned(report)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_stray_byte_in_a_log_does_not_garble_its_names_or_units(start):
    log = start + "größe  time:   [1.0 µs 2.0 µs 3.0 µs]\n".encode() + b"Done \xe2\n"
    [result] = read_results(log).results
    assert (result.benchmark, result.metric, result.samples) == ("größe", "time", (2e-6,))
