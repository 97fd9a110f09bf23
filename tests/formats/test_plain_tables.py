import contextlib
import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.formats.records import UnknownFormat
from paceline.formats.tables.runs import read_rows
from paceline.model.errors import UsageError

WIDE = "name,n,time (ms),memory (MB)\nsort,8,1234.5,2\nsort,64,0.25,3\n"
POINTS = {
    ("sort[n=8]", "time", "s", "lower"): (1.2345,),
    ("sort[n=8]", "memory", "B", "lower"): (2e6,),
    ("sort[n=64]", "time", "s", "lower"): (0.00025,),
    ("sort[n=64]", "memory", "B", "lower"): (3e6,),
}
ROWS = [
    {"name": "sort", "n": 8, "time_ms": 1234.5, "memory_mb": 2},
    {"name": "sort", "n": 64, "time_ms": 0.25, "memory_mb": 3},
]


def gather(content):
    return read_rows(io.BytesIO(content if isinstance(content, bytes) else content.encode()))


def read(content):
    groups = gather(content).groups.values()
    return {(p.name, p.metric, p.unit, p.better): p.samples for g in groups for p in g.points()}


@pytest.mark.parametrize(
    "content",
    [
        WIDE,
        WIDE.encode("utf-16"),
        WIDE.replace("name,n,time (ms),memory (MB)", "NAME,N,TIME (MS),MEMORY (MB)"),
        WIDE.replace("name,n,time (ms),memory (MB)", "Test Case,n,Time [ms],memory in mb"),
        f"Benchmark, run on Friday\nmachine,commit\n\n{WIDE}\nAll times are medians\n",
        "Test;n;Time (ms);Memory (MB)\r\n;;;\r\nsort;8;1.234,5;2\r\nsort;64;0,25;3\r\n",
        "test;n;timeMs;memoryMB\nsort;8;1234.5;2\nsort;64;0.25;3\n",
        "op\tn\ttime\tmemory\tstddev\nsort\t8\t1,2345 s\t2 MB\t1\nsort\t64\t250 ± 3 µs\t3000kB\t1\n",
        "| op | n | time (ms) | memory (MB) |\n|--|--|--|--|\n|sort|8|1234.5|2|\n|sort|64|.25|3|\n",
        "benchmark,n,measure,mean,units\nsort,8,time,1234.5,ms/op\nsort,8,memory,2,MB\n"
        "sort,64,time,250000,ns\nsort,64,memory,3,megabytes\n",
        "name,n,time,memory\n,,ms,MB\nsort,8.0,1234.5,2\nsort,64.0,0.25,3\n",
        json.dumps(ROWS),
        json.dumps({"suite": "all", "results": ROWS}, indent=2),
        "Results\n" + json.dumps(ROWS, indent=2),
        "loading\n" + "\nstep done\n".join(map(json.dumps, ROWS)),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_points(content):
    assert read(content) == POINTS


def test_repeated_rows_are_samples_and_words_are_failures_or_gaps():
    gathered = gather("test,run,latency (us)\na,1,3\na,2,4\na,3,n/a\nb,1,OOM\n")
    [group] = gathered.groups.values()
    assert [point.samples for point in group.points()] == [(3e-6, 4e-6)]
    assert [(miss.benchmark, miss.reason) for miss in group.failures] == [("b", "OOM")]


@pytest.mark.parametrize(
    "content",
    [
        "name,sha,host,time (ms)\nMatMul,abc1234,box,1\nconv,abc1234,box,2\n"
        "MatMul,def5678,box,3\nconv,def5678,box,4\nTotal,,,10\n",
        "SHA,Machine,MatMul (ms),conv (ms)\nabc1234,box,1,2\ndef5678,box,3,4\n",
        "name,host,unit,abc1234,def5678\nMatMul,box,ms,1,3\nconv,box,ms,2,4\n",
    ],
)
def test_a_history_may_have_benchmarks_or_commits_across_the_top(content):
    groups = gather(content).groups
    assert {
        (origin.commit, origin.testbed, point.benchmark, point.metric): point.value
        for origin, group in groups.items()
        for point in group.points()
    } == {
        ("abc1234", "box", "MatMul", "time"): 0.001,
        ("abc1234", "box", "conv", "time"): 0.002,
        ("def5678", "box", "MatMul", "time"): 0.003,
        ("def5678", "box", "conv", "time"): 0.004,
    }


def test_other_rows_settle_what_one_cell_leaves_open():
    gathered = gather('date,name,time (s)\n01/03/2024,a,"1,234"\n13/03/2024,a,0.5\n')
    origin, group = next(iter(gathered.groups.items()))
    assert (origin.date, next(group.points()).value) == (datetime(2024, 3, 1, tzinfo=UTC), 1234)


@pytest.mark.parametrize(
    ("content", "hour"),
    [
        ("name,time (s),date\na,1,45352\n", 0),
        ("name;time (s);timestamp\na;1;45352,75\n", 18),
        ("name,time (s),date\na,1,45352.333333333\nb,1,13/03/2024\n", 8),
        ('{"name": "a", "time_s": 1, "date": 45352.5}', 12),
        ("benchmark,params,metric,value,date,measured\na,,time,1,45352,45352.5\n", 0),
    ],
)
def test_a_date_may_be_a_spreadsheets_serial_number(content, hour):
    assert next(iter(gather(content).groups)).date == datetime(2024, 3, 1, hour, tzinfo=UTC)


def test_odd_cells_and_summary_rows_do_not_change_how_a_history_is_laid_out():
    table = "commit,accuracy,step (s)\nabc1234,０.５,1\nAverage,0.5,1\nTotal,0.5,1\n"
    assert read(table) == {
        ("accuracy", "value", "", "higher"): (0.5,),
        ("step", "time", "s", "lower"): (1,),
    }


def test_a_column_error_is_not_dropped_silently():
    assert "the column 'error'" in next(gather("name,time (s),error\na,1,0.1\n").warnings())


def test_a_size_is_a_param_where_it_tells_rows_apart():
    swept = read("name,size (kB),time (s)\ncopy,1,1\ncopy,2,3\n")
    assert [name for name, *_ in swept] == ["copy[size_kb=1]", "copy[size_kb=2]"]
    assert read("name,size (kB)\nwheel,2\n") == {("wheel", "size", "B", "lower"): (2000,)}


def test_a_missing_unit_is_said_and_not_guessed():
    assert read("name,time\na,12\n") == {("a", "time", "", "lower"): (12,)}
    assert "no unit" in next(gather("name,time\na,12\n").warnings())


def test_rates_and_scores_keep_their_direction():
    table = "model,precision,batch size,images/sec,top1 accuracy\nnet,fp16,32,410,0.76\n"
    assert read(table) == {
        ("net[precision=fp16,batch_size=32]", "images/sec", "images/s", "higher"): (410,),
        ("net[precision=fp16,batch_size=32]", "top1_accuracy", "", "higher"): (0.76,),
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('name,time (s)\na,"1,234"\n', "line 2: '1,234' can be read in two ways"),
        ("name,time (s),date\na,1,01/03/2024\n", "line 2: .* day or its month"),
        ("commit,acc,time (s)\na1,#DIV/0!,1\nb2,0.5,1\n", "line 2: '#DIV/0!' is not a finite"),
        ("name,time (s),date\na,1,12345\n", "line 2: '12345' is not a date"),
        ("name,time (s),date\na,1,240301\n", "line 2: '240301' is not a date"),
        ("name,time (ms)\na,1\nb,3 MB\n", "line 3: .* different units"),
        ("name,time (ms)\na,1\nb,quick\n", "line 3: 'quick' is not a finite number"),
        ("name,n,time (ms)\na,1,2\nb", "line 3: .* cut short"),
        ("name,time (ms)\na,\n", "line 2: none of its rows has a value"),
        ("commit,value\nabc1234,1\n", "line 2: the row has no benchmark"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(content, message):
    with pytest.raises(UsageError, match=message):
        gather(content)


@pytest.mark.parametrize(
    "content", ["Dear all,\nname, if you can, a day.\n", '{"name": "web", "private": true}']
)
def test_other_files_are_not_taken_for_tables(content):
    with pytest.raises(UnknownFormat, match="line 1"):
        gather(content)


@given(
    st.lists(st.integers(1, 10**7), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.booleans(),
)
def test_no_way_of_saving_changes_a_value(hundredths, marks, encoding, case, unit_in_cell):
    delimiter, decimal = marks
    lines = [case(f"name{delimiter}time{'' if unit_in_cell else ' (ms)'}")]
    for n in hundredths:
        lines.append(f"a{delimiter}{n // 100}{decimal}{n % 100:02}{' ms' * unit_in_cell}")
    [samples] = read("\r\n".join(lines).encode(encoding)).values()
    assert samples == pytest.approx([n / 1e5 for n in hundredths], rel=1e-12)


@given(
    st.sampled_from([WIDE, json.dumps(ROWS)]),
    st.integers(0, 120),
    st.integers(0, 8),
    st.text(',;"{}[]:\n±e1 n', max_size=4),
)
def test_no_damage_gives_a_traceback(text, place, length, inserted):
    with contextlib.suppress(UsageError):
        assert all(read(text[:place] + inserted + text[place + length :]).values())
